"""A Celery worker for one queue.

It has no orderly shutdown. A job survives a kill at any moment, so a worker is stopped by killing
it and handing its jobs back; Celery's own way waits for those jobs, or takes four seconds if idle.
"""

import gc
import logging
import os
import signal
import socket
import threading
import time
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

from celery import signals
from celery.exceptions import SecurityWarning
from celery.worker import state

from inference import engine
from store.backend import Backend
from store.database import connect
from store.jobs import Jobs, Queue
from store.queue import TASK, celery_app
from store.settings import Settings
from store.sqlite_broker import fork_lock
from worker import tasks

# How often a worker whose children are all busy looks whether one has become free.
_POLLING_SECONDS: dict[Queue, float] = {"quick": 0.002, "results": 0.005, "long": 0.05}
# Long jobs yield the cores to the work that someone is waiting for.
_LONG_NICENESS = 10
_log = logging.getLogger("bayesd")


def _name(queue: Queue, pid: int) -> str:
    return f"{queue}-{pid}@{socket.gethostname()}"


def _tell(settings: Settings, change: Callable[[Jobs], None]) -> None:
    """Changes the job table from a process that forks, and so must not keep it open."""
    with fork_lock:
        database = connect(settings.data_dir)
        try:
            change(Jobs(database, settings.lease_seconds))
        except Exception:
            _log.exception("The job table cannot be reached.")
        finally:
            database.dispose()


def hand_back(settings: Settings, queue: Queue, pid: int) -> None:
    """Requeues the jobs of a worker that is dead, with no wait for their leases to run out."""
    _tell(settings, lambda jobs: jobs.retire(_name(queue, pid)))


def _connect_signals(settings: Settings, queue: Queue, name: str) -> None:
    def beat() -> None:
        while True:
            _tell(settings, lambda jobs: jobs.report_alive(name, queue))
            time.sleep(settings.lease_seconds / 4)

    def on_ready(**_: Any) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        threading.Thread(target=beat, daemon=True).start()

    def on_child_start(**_: Any) -> None:
        # An init system sends this to every process at once, and that is no crash of the job's.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)

    def on_failure(args: tuple[str], **_: Any) -> None:
        # A task catches its own errors, so this is the death of the child that ran it.
        _tell(settings, lambda jobs: jobs.record_crash(args[0], name))

    signals.worker_ready.connect(on_ready, weak=False)
    signals.worker_process_init.connect(on_child_start, weak=False)
    signals.task_failure.connect(on_failure, weak=False)


def work(settings: Settings, queue: Queue) -> None:
    """Serves the queue until it is killed."""
    name = _name(queue, os.getpid())
    children = settings.workers if queue == "long" else max(2, settings.workers)
    app = celery_app(
        settings, _POLLING_SECONDS[queue], has_room=lambda: len(state.reserved_requests) < children
    )
    backend = cache(lambda: Backend(settings))  # Opened in each child, after the fork.

    @app.task(name=TASK)  # type: ignore[untyped-decorator]
    def run(job: str) -> None:
        tasks.run(backend(), job, queue, name)

    # Celery's warning about root is about pickled messages, and ours are ids in JSON.
    warnings.filterwarnings("ignore", category=SecurityWarning)
    if queue == "long":
        os.nice(_LONG_NICENESS)
    engine.warm_up(with_pymc=queue == "long")
    gc.freeze()  # A collection in a child would copy the memory that it shares, and stall a job.
    _connect_signals(settings, queue, name)
    # A first query is slow, and no job should pay for it.
    signals.worker_process_init.connect(lambda **_: backend().jobs.get(""), weak=False)
    app.conf.update(
        worker_proc_alive_timeout=60, worker_lost_wait=1, worker_hijack_root_logger=False
    )
    app.Worker(
        hostname=name,
        queues=[queue],
        pool="prefork",
        concurrency=children,
        # A last resort, for native code that keeps the lease's thread from running at all.
        time_limit=settings.max_job_seconds + 30,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
        quiet=True,
        redirect_stdouts=False,
        loglevel="WARNING",
    ).start()
