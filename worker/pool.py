"""Celery's prefork pool, made to outlive the death of an idle child.

With a broker that is polled, as SQLite is, the children share one pipe for their tasks, and an idle
one holds its lock. billiard's lock is a semaphore, which stays taken if that child is killed, and
then no job of the queue ever starts again. Redis's pool has a pipe for each child.
"""

import fcntl
import os
import tempfile

from billiard.connection import Connection
from celery.concurrency import prefork


class _MortalLock:
    """A lock among processes, which the kernel releases when its holder dies."""

    def __init__(self) -> None:
        with tempfile.TemporaryFile() as file:
            self._file = Connection(os.dup(file.fileno()))  # So it can reach a spawned child.

    def acquire(self) -> None:
        fcntl.lockf(self._file, fcntl.LOCK_EX)

    def __enter__(self) -> None:
        self.acquire()

    def __exit__(self, *_: object) -> None:
        fcntl.lockf(self._file, fcntl.LOCK_UN)


class _BlockingPool(prefork.TaskPool.BlockingPool):  # type: ignore[misc]
    def _setup_queues(self) -> None:
        super()._setup_queues()
        self._inqueue._rlock, self._outqueue._wlock = _MortalLock(), _MortalLock()


class Pool(prefork.TaskPool):  # type: ignore[misc]
    BlockingPool = _BlockingPool
