"""The paths and queries that the commands ask for."""

from collections.abc import Sequence
from urllib.parse import quote

from bayesd.cli.outcomes import Refused

type Pairs = Sequence[tuple[str, str]]


def segment(text: str) -> str:
    """As one part of a path, whatever it holds: a slash or a dot too."""
    if not text:
        raise Refused("A job or a plot cannot be named by an empty argument.")
    return quote(text, safe="@").replace(".", "%2E")


def address(job: str, route: str = "") -> str:
    return f"/jobs/{segment(job)}{route}"
