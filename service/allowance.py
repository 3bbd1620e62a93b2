"""Holds each owner to its limit of stored bytes."""

import threading
from collections.abc import Callable

from cachetools import TTLCache

from bayesd.schemas.errors import InputError
from bayesd.schemas.limits import Limits

_FRESH_SECONDS = 10
_OWNERS = 10_000


class Allowance:
    """A sum over an owner's rows costs more than a small fit should pay, if they are many.

    So far from the limit a recent sum will do, with what this process has admitted since.
    """

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        # Each is a list of one, so that adding to it does not renew its time.
        self._used: TTLCache[str, list[int]] = TTLCache(_OWNERS, _FRESH_SECONDS)
        self._lock = threading.Lock()

    def admit(self, owner: str, size: int, measure: Callable[[], int]) -> None:
        """Raises `InputError` unless the owner has room for `size` bytes beyond `measure()`."""
        most = self._limits.max_owner_bytes
        with self._lock:
            if (recent := self._used.get(owner)) and recent[0] + size <= most // 2:
                recent[0] += size
                return
        if (used := measure()) + size > most:
            remedy = "Store less" if size > most else "Delete jobs or datasets that you do not need"
            raise InputError(
                f"This would store about {size:,} bytes beside the {used:,} that you have, which "
                f"is past {self._limits.describe('max_owner_bytes')}. {remedy}, or have it raised."
            )
        with self._lock:
            self._used[owner] = [used + size]
