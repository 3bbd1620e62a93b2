"""Bounds the PostgreSQL connections of a machine's job processes, however many there are.

A process connects only while it has a slot: a lock on a file, which ends if the process does. The
first processes keep theirs. The others take turns at the last few, and connect for each statement.
"""

import fcntl
import time
from pathlib import Path
from typing import IO, Any

import sqlalchemy as sa
from sqlalchemy.pool import ConnectionPoolEntry

_MOST_PASSED_ON = 8
_LOOK_SECONDS = 0.005
_PATIENCE_SECONDS = 30


class Slots:
    """One process's view of the `count` slots in a folder."""

    def __init__(self, folder: Path, count: int) -> None:
        self._folder = folder
        self._count = count
        self._kept = count - min(_MOST_PASSED_ON, (count + 1) // 2)
        self._lock: IO[bytes] | None = None
        self._keeps = False

    def govern(self, engine: sa.Engine) -> None:
        """The engine's pool must hold one connection."""
        sa.event.listen(engine, "do_connect", self._connect)
        sa.event.listen(engine, "checkin", self._check_in)

    def _connect(
        self, dialect: sa.Dialect, _: ConnectionPoolEntry, arguments: Any, options: Any
    ) -> Any:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not (self._lock or any(map(self._take, range(self._count)))):
            if time.monotonic() > deadline:
                raise TimeoutError("All of BAYESD_WORKER_CONNECTIONS stayed in use.")
            time.sleep(_LOOK_SECONDS)
        try:
            return dialect.connect(*arguments, **options)
        except BaseException:
            self._give_up()
            raise

    def _check_in(self, _: object, entry: ConnectionPoolEntry) -> None:
        if not self._keeps:
            entry.close()
            self._give_up()

    def _take(self, slot: int) -> bool:
        self._folder.mkdir(exist_ok=True)
        lock = (self._folder / str(slot)).open("ab")
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.close()
            return False
        self._lock, self._keeps = lock, slot < self._kept
        return True

    def _give_up(self) -> None:
        if self._lock:
            self._lock.close()
        self._lock, self._keeps = None, False
