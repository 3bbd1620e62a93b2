"""What a worker's parent processes tell the job table: that it lives, or that it has died."""

import socket
import threading
import time
from collections.abc import Callable
from functools import cache

import sqlalchemy as sa

from store.database import connect
from store.jobs import Jobs, Queue
from store.logs import log
from store.settings import Settings
from store.sqlite_broker import fork_lock


def worker_name(queue: Queue, pid: int) -> str:
    return f"{queue}-{pid}@{socket.gethostname()}"


@cache
def _database(settings: Settings) -> sa.Engine:
    return connect(settings, durable=False)


def tell(settings: Settings, change: Callable[[Jobs], None]) -> None:
    """Changes the job table from a process that forks, and so must not keep it open."""
    with fork_lock:
        database = _database(settings)
        try:
            change(Jobs(database, settings.lease_seconds))
        except Exception:
            log.exception("The job table cannot be reached.")
        finally:
            database.dispose()


def start_beating(settings: Settings, queue: Queue, name: str) -> None:
    def beat() -> None:
        while True:
            tell(settings, lambda jobs: jobs.report_alive(name, queue))
            time.sleep(settings.lease_seconds / 4)

    threading.Thread(target=beat, daemon=True).start()


def hand_back(settings: Settings, queue: Queue, pid: int) -> None:
    """Requeues the jobs of a worker that is dead, with no wait for their leases to run out."""
    tell(settings, lambda jobs: jobs.retire(worker_name(queue, pid)))
