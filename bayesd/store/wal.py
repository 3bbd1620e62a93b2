"""Checkpoints of SQLite's write-ahead log that no write can overlap.

Before 3.51.3, a checkpoint that starts just as another connection begins the log anew can lose
committed changes (sqlite.org/wal.html#walresetbug). Automatic checkpoints take no write lock, and
even a FULL one goes on without it after a wait. So here a second connection holds that lock.
"""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

LOG_BYTES = 2**22
_WAIT_SECONDS = 1


class WalConnection(sqlite3.Connection):
    """For a database in WAL mode. Its user calls `checkpoint_if_due` between transactions."""

    def __init__(self, database: str, *arguments: Any, **options: Any) -> None:
        super().__init__(database, *arguments, **options)
        self._path, self._changes = database, 0
        self.execute("PRAGMA wal_autocheckpoint=0")
        # The file is cut back when the log begins anew, so its size says when the next is due.
        self.execute(f"PRAGMA journal_size_limit={LOG_BYTES}")

    def checkpoint_if_due(self) -> None:
        """It never fails, as the change before it has been made. The next change tries again."""
        with suppress(sqlite3.Error, OSError):
            before, self._changes = self._changes, self.total_changes
            if self._changes != before and Path(f"{self._path}-wal").stat().st_size > LOG_BYTES:
                with closing(sqlite3.connect(self._path, timeout=_WAIT_SECONDS)) as writer:
                    writer.execute("BEGIN IMMEDIATE")
                    self.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
