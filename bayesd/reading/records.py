"""JSON files. They say what is a number and what is text, as the `data` of a request does."""

import re

import orjson

from bayesd.schemas.errors import InputError


def parse_records(content: bytes) -> object:
    # JSON Lines has a record on each line.
    if re.match(rb"\s*\{[^\r\n]*\}\s*[\r\n]\{", content[:100_000]):
        content = b"[%s]" % re.sub(rb"\} *[\r\n](?=\s*\{)", b"},\n", content)
    try:
        return orjson.loads(content)
    except orjson.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        found = error.doc[error.pos : error.pos + 12].partition("\n")[0]
        hint = " Write null for a missing value." * found.startswith(("NaN", "Inf", "-Inf"))
        message = f"The file is not JSON: {error.msg}, at {place} ('{found}').{hint}"
        raise InputError(message) from None
