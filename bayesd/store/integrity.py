"""Tells whether stored bytes are still those that were written.

A row holds the CRC-32 of each file and blob that it refers to, so a file is checked whole before
anything parses it, and stays a plain file of its own format. Rows that release 0.1 wrote have none.
"""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bayesd.schemas.errors import BayesdError, DamagedError, Location
from bayesd.store.logs import log

_STRIDE_BYTES = 2**18


class Damage(Exception):
    """Stored bytes have changed. `reported` turns it into an error for the user."""


def checksum(content: bytes | Path) -> int:
    """The CRC-32 of the bytes, or of the file, which is read in constant memory."""
    if not isinstance(content, Path):
        return zlib.crc32(content)
    total = 0
    with content.open("rb", buffering=0) as file:
        while part := file.read(_STRIDE_BYTES):
            total = zlib.crc32(part, total)
    return total


def verify[T: (bytes, Path)](content: T, expected: int | None, size: int | None = None) -> T:
    """Returns the content, or raises `Damage` if it lacks the checksum or size that is given."""
    length = content.stat().st_size if isinstance(content, Path) else len(content)
    if size not in (None, length) or (expected is not None and checksum(content) != expected):
        raise Damage
    return content


@contextmanager
def decoding() -> Iterator[None]:
    """For content with no checksum: a failure to decode it is raised as `Damage`."""
    try:
        yield
    except Exception as error:
        is_the_systems = isinstance(error, MemoryError) or getattr(error, "errno", None)
        if is_the_systems or isinstance(error, BayesdError):
            raise
        raise Damage from error


@contextmanager
def reported(what: str, remedy: str, loc: Location = ()) -> Iterator[None]:
    """Logs damage or a missing file, and raises it as a `DamagedError` about `what`."""
    try:
        yield
    except (Damage, FileNotFoundError) as error:
        fault = f"{what} is {'damaged' if isinstance(error, Damage) else 'missing'}."
        log.error("%s", fault)
        raise DamagedError(f"{fault} {remedy}", loc) from None
