"""What a worker's parent processes tell the tables: that it lives, or that it has died."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import sqlalchemy as sa

from bayesd.store.database import connect
from bayesd.store.jobs import Jobs, Queue
from bayesd.store.logs import log
from bayesd.store.settings import Settings
from bayesd.store.sqlite_broker import fork_lock
from bayesd.store.workers import Workers, pool_size

_MOST_HEAD_START_SECONDS = 5
_LOOK_SECONDS = 0.1
# An API that has just started is not ready until it has heard from the workers.
_MOST_SILENT_SECONDS = 2.5


def worker_name(queue: Queue, pid: int) -> str:
    return f"{queue}-{pid}@{socket.gethostname()}"


@cache
def _database(settings: Settings) -> sa.Engine:
    return connect(settings, durable=False)


@contextmanager
def _tables(settings: Settings) -> Iterator[tuple[Jobs, Workers]]:
    """For a process that forks, and so must not keep them open. A failure is only logged."""
    with fork_lock:
        database = _database(settings)
        try:
            yield Jobs(database, settings.lease_seconds), Workers(database, settings.lease_seconds)
        except Exception:
            log.exception("The job table cannot be reached.")
        finally:
            database.dispose()


def start_beating(settings: Settings, queue: Queue, name: str) -> None:
    """Reports the worker alive before it returns, and from then on."""
    started_at = time.time()

    def report() -> None:
        with _tables(settings) as (_, workers):
            workers.report_alive(name, queue, started_at, pool_size(settings, queue))

    def beat() -> None:
        while True:
            time.sleep(min(settings.lease_seconds / 4, _MOST_SILENT_SECONDS))
            report()

    report()
    threading.Thread(target=beat, daemon=True).start()


def wait_for_quick_worker(settings: Settings) -> None:
    """Leaves the cores to it and to the API, so that small fits can run as soon as may be."""
    deadline = time.monotonic() + _MOST_HEAD_START_SECONDS
    while time.monotonic() < deadline:
        with _tables(settings) as (_, workers):
            if "quick" not in workers.unserved_queues(socket.gethostname()):
                return
        time.sleep(_LOOK_SECONDS)


def record_crash(settings: Settings, ticket: str, name: str) -> None:
    with _tables(settings) as (jobs, _):
        if jobs.record_crash(ticket, name):
            log.error("A process of worker %s has died, with the job that it ran.", name)


def hand_back(settings: Settings, queue: Queue, pid: int, orderly: bool) -> None:
    """Requeues the jobs of a worker that is dead, with no wait for their leases to run out."""
    with _tables(settings) as (jobs, workers):
        jobs.take_back(name := worker_name(queue, pid), orderly=orderly)
        workers.remove(name)
