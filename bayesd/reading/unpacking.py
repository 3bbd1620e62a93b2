"""The limit on what a compressed file may become."""

from bayesd.schemas.errors import InputError
from bayesd.schemas.limits import Limits

CELL_BYTES = 8


class ExpansionError(InputError):
    """Under a higher limit, the file might have been read."""


def refuse_expansion(size: int, limits: Limits) -> None:
    """A table may be as large unpacked as it could have been sent."""
    if size > limits.max_body_bytes:
        limit = limits.describe("max_body_bytes")
        raise ExpansionError(f"Unpacked, the table takes {size:,} bytes or more, past {limit}.")
