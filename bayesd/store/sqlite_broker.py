"""A kombu transport on one SQLite file, so that one machine needs no broker server.

An idle worker sleeps on a named pipe that each publisher writes a byte to, so it starts on a
message at once and costs next to nothing meanwhile.
"""

import os
import sqlite3
import threading
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from queue import Empty
from typing import Any, ClassVar

from kombu.transport import virtual
from kombu.utils import json

from bayesd.store import pipes
from bayesd.store.wal import WalConnection

# An idle worker looks this often even if nothing wakes it.
_LOOK_SECONDS = 0.25
# A busy one looks this often for a free child, which a job sent right after another waits for.
_BUSY_SECONDS = 0.003

# SQLite must not be in use, nor even open, when a process forks; Celery's pool forks at any time.
# Whatever else uses SQLite in such a process holds this lock, and closes the file under it.
fork_lock = threading.RLock()
_connections: dict[str, WalConnection] = {}


def _before_fork() -> None:
    fork_lock.acquire()
    while _connections:
        _connections.popitem()[1].close()


os.register_at_fork(
    before=_before_fork, after_in_parent=fork_lock.release, after_in_child=fork_lock.release
)


def _open(path: str) -> WalConnection:
    connection = WalConnection(path, timeout=10, isolation_level=None, check_same_thread=False)
    # Two processes that switch a new file to WAL at once are not made to wait; one of them wins.
    with suppress(sqlite3.OperationalError):
        connection.execute("PRAGMA journal_mode=WAL")
    connection.executescript(
        # A lost message is sent again from the job table, so none need wait for the disk.
        "PRAGMA synchronous=NORMAL;"
        "CREATE TABLE IF NOT EXISTS messages (id INTEGER PRIMARY KEY, queue TEXT, payload TEXT);"
        "CREATE INDEX IF NOT EXISTS messages_queue ON messages (queue, id);"
    )
    return connection


_listen = cache(pipes.listen)


class Channel(virtual.Channel):  # type: ignore[misc]
    def _execute(self, statement: str, *values: object) -> list[Any]:
        path = self.connection.client.transport_options["path"]
        with fork_lock:
            if path not in _connections:
                _connections[path] = _open(path)
            rows = _connections[path].execute(statement, values).fetchall()
            _connections[path].checkpoint_if_due()
            return rows

    def pipe(self, queue: str) -> Path:
        return Path(f"{self.connection.client.transport_options['path']}.{queue}")

    def _put(self, queue: str, message: object, **_: object) -> None:
        self._execute("INSERT INTO messages VALUES (NULL, ?, ?)", queue, json.dumps(message))
        pipes.send(self.pipe(queue))

    def _get(self, queue: str, timeout: float | None = None) -> Any:  # noqa: ARG002 (kombu's call)
        # Looking first keeps an idle worker from taking the write lock at each poll.
        for (oldest,) in self._execute(
            "SELECT id FROM messages WHERE queue = ? ORDER BY id LIMIT 1", queue
        ):
            taken = "DELETE FROM messages WHERE id = ? AND queue = ? RETURNING payload"
            for (payload,) in self._execute(taken, oldest, queue):
                return json.loads(payload)
        raise Empty

    def _size(self, queue: str) -> int:
        return int(self._execute("SELECT count(*) FROM messages WHERE queue = ?", queue)[0][0])

    def _purge(self, queue: str) -> int:
        return len(self._execute("DELETE FROM messages WHERE queue = ? RETURNING id", queue))


class Transport(virtual.Transport):  # type: ignore[misc]
    Channel = Channel
    driver_type = driver_name = "sqlite"
    connection_errors: ClassVar = (*virtual.Transport.connection_errors, sqlite3.OperationalError)

    def drain_events(self, _: object, timeout: float | None = None) -> None:
        """Delivers a message, or waits a while and times out; Celery then calls again."""
        deadline = time.monotonic() + _LOOK_SECONDS
        while not self.client.transport_options["has_room"]():
            if time.monotonic() > deadline:
                raise TimeoutError
            time.sleep(_BUSY_SECONDS)
        try:
            self.cycle.get(self._deliver, timeout=timeout)
        except Empty:
            own = [_listen(c.pipe(queue)) for c in self.channels for queue in c._active_queues]
            pipes.receive(own, _LOOK_SECONDS)
            raise TimeoutError from None
