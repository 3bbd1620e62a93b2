"""The limit on what a compressed file may become."""

import gzip
import io
import zlib
from collections.abc import Iterator
from typing import IO

from bayesd.schemas.errors import InputError
from bayesd.schemas.limits import Limits

CELL_BYTES = 8
_STRIDE_BYTES = 2**18


class ExpansionError(InputError):
    """Under a higher limit, the file might have been read."""


def refuse_expansion(size: int, limits: Limits) -> None:
    """A table may be as large unpacked as it could have been sent."""
    if size > limits.max_body_bytes:
        limit = limits.describe("max_body_bytes")
        raise ExpansionError(f"Unpacked, the table takes {size:,} bytes or more, past {limit}.")


def gunzip(packed: IO[bytes]) -> Iterator[bytes]:
    """The content in small parts, so that a caller can stop at its limit."""
    try:
        with gzip.GzipFile(fileobj=packed, mode="rb") as file:
            while part := file.read(_STRIDE_BYTES):
                yield part
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError("The body is not gzip, or is damaged or cut short.") from None


def gunzipped(content: bytes, limits: Limits) -> bytes:
    unpacked = io.BytesIO()
    for part in gunzip(io.BytesIO(content)):
        refuse_expansion(unpacked.tell() + len(part), limits)
        unpacked.write(part)
    return unpacked.getvalue()
