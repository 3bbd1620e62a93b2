"""A Celery worker for one queue."""

import logging
import os
import socket
import threading
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

from celery import signals
from celery.exceptions import SecurityWarning

from inference import engine
from store.backend import Backend
from store.jobs import Jobs, Queue
from store.queue import TASK, celery_app
from store.settings import Settings
from store.sqlite_broker import fork_lock
from worker import tasks

_POLLING_SECONDS: dict[Queue, float] = {"quick": 0.002, "results": 0.005, "long": 0.01}
# Long jobs yield the cores to the work that someone is waiting for.
_LONG_NICENESS = 10
_log = logging.getLogger("bayesd")


class _Parent:
    """What the process that holds the pool tells the job table."""

    def __init__(self, settings: Settings, queue: Queue, name: str) -> None:
        self._backend = Backend(settings)
        self._queue = queue
        self._name = name
        self._stopping = threading.Event()

    def _tell(self, change: Callable[[Jobs], None]) -> None:
        with fork_lock:
            try:
                change(self._backend.jobs)
            except Exception:
                _log.exception("The job table cannot be reached.")
            finally:
                self._backend.engine.dispose()

    def _beat(self) -> None:
        while True:
            self._tell(lambda jobs: jobs.report_alive(self._name, self._queue))
            if self._stopping.wait(self._backend.settings.lease_seconds / 4):
                return

    def on_ready(self, **_: Any) -> None:
        threading.Thread(target=self._beat, daemon=True).start()

    def on_failure(self, args: tuple[str], **_: Any) -> None:
        """A task catches its own errors, so this is the death of the child that ran it."""
        self._tell(lambda jobs: jobs.record_crash(args[0], self._name))

    def on_shutdown(self, **_: Any) -> None:
        """Each child then finds its lease gone, and stops. This runs in a signal handler."""
        self._stopping.set()
        threading.Thread(target=self.leave).start()

    def leave(self) -> None:
        self._tell(lambda jobs: jobs.hand_back(self._name))
        self._tell(lambda jobs: jobs.report_gone(self._name))


def work(settings: Settings, queue: Queue) -> None:
    """Serves the queue until SIGTERM."""
    name = f"{queue}-{os.getpid()}@{socket.gethostname()}"
    app = celery_app(settings, _POLLING_SECONDS[queue])
    backend = cache(lambda: Backend(settings))  # Opened in each child, after the fork.

    @app.task(name=TASK)  # type: ignore[untyped-decorator]
    def run(job: str) -> None:
        tasks.run(backend(), job, queue, name)

    # Celery's warning about root is about pickled messages, and ours are ids in JSON.
    warnings.filterwarnings("ignore", category=SecurityWarning)
    if queue == "long":
        os.nice(_LONG_NICENESS)
    engine.warm_up(with_pymc=queue == "long")
    parent = _Parent(settings, queue, name)
    signals.worker_ready.connect(parent.on_ready)
    signals.task_failure.connect(parent.on_failure)
    signals.worker_shutting_down.connect(parent.on_shutdown)
    app.conf.update(
        worker_proc_alive_timeout=60, worker_lost_wait=1, worker_hijack_root_logger=False
    )
    app.Worker(
        hostname=name,
        queues=[queue],
        pool="prefork",
        concurrency=settings.workers if queue == "long" else max(2, settings.workers),
        # A last resort, for native code that keeps the lease's thread from running at all.
        time_limit=settings.max_job_seconds + 30,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
        quiet=True,
        redirect_stdouts=False,
        loglevel="WARNING",
    ).start()
    parent.leave()
