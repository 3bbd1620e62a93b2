"""How a message writes the options and the lines that it speaks of."""

import re
from collections.abc import Sequence
from urllib.parse import quote

from bayesd.schemas.errors import listing


def option(name: str, value: str) -> str:
    """`name=value`, and its form in a URL where that would otherwise lose part of the value."""
    encoded = (
        f" (in a URL, {name}={quote(value, safe='')})" if re.search(r"[\s#%&+]", value) else ""
    )
    return f"{name}={value}{encoded}"


def name_lines(lines: Sequence[int]) -> str:
    return f"Line{'s' * (len(lines) > 1)} {listing(lines)}"
