"""A Celery worker for one queue.

It has no orderly shutdown. A job survives a kill at any moment, so a worker is stopped by killing
it and handing its jobs back; Celery's own way waits for those jobs, or takes four seconds if idle.
"""

import gc
import logging
import os
import resource
import signal
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from celery import signals
from celery.exceptions import SecurityWarning, WorkerLostError
from celery.worker import state

from bayesd.inference import engine
from bayesd.inference.analysis.plots import canvas
from bayesd.store.allocator import Trimmer
from bayesd.store.backend import Backend
from bayesd.store.database import OUTAGES
from bayesd.store.jobs import Queue
from bayesd.store.logs import log
from bayesd.store.queue import TASK, broker_fault, celery_app
from bayesd.store.settings import Settings
from bayesd.store.workers import pool_size
from bayesd.worker import tasks
from bayesd.worker.presence import record_crash, start_beating, wait_for_quick_worker, worker_name

# Long jobs yield the cores to the work that someone is waiting for. At 10 they would starve.
_LONG_NICENESS = 5


def _contain_memory(settings: Settings) -> None:
    """A job that takes too much ends alone: by the cap if there is one, or else by the kernel."""
    with suppress(OSError):  # These files are Linux's.
        Path("/proc/self/oom_score_adj").write_text("1000")
        if settings.job_memory_bytes:
            pages = int(Path("/proc/self/statm").read_text().split()[5])
            cap = pages * resource.getpagesize() + settings.job_memory_bytes
            resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))


def _connect_signals(
    settings: Settings, queue: Queue, name: str, backend: Callable[[], Backend], trim: Trimmer
) -> None:
    def on_ready(**_: Any) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def on_child_start(**_: Any) -> None:
        # An init system sends this to every process at once, and that is no crash of the job's.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        with suppress(*OUTAGES):
            backend().jobs.rehearse()
            backend().leases.rehearse()
            tasks.call_next(backend(), queue, name)  # A cancel may have ended the last child.
        if queue == "quick":  # Its first fit would otherwise pay for copying the parent's pages.
            tasks.rehearse()
        _contain_memory(settings)
        trim()

    def on_failure(args: tuple[str], exception: BaseException, **_: Any) -> None:
        if isinstance(exception, WorkerLostError):
            record_crash(settings, args[0], name)
        else:
            log.error("An attempt at a job broke off.", exc_info=exception)

    # These report each child that ends as an error, though a cancel may have ended it.
    for logger in ("multiprocessing", "celery.worker.request"):
        logging.getLogger(logger).disabled = True
    signals.setup_logging.connect(lambda **_: None, weak=False)  # Celery then leaves ours alone.
    signals.worker_ready.connect(on_ready, weak=False)
    signals.worker_process_init.connect(on_child_start, weak=False)
    signals.task_failure.connect(on_failure, weak=False)


def _beat_once_warm(settings: Settings, queue: Queue, name: str, children: int) -> None:
    """So that the service is ready only when a first job would start at once."""
    reading, writing = os.pipe()
    os.set_blocking(writing, False)

    def on_child_start(**_: Any) -> None:
        with suppress(BlockingIOError):
            os.write(writing, b"!")

    def wait() -> None:
        for _ in range(children):
            os.read(reading, 1)
        start_beating(settings, queue, name)

    def on_ready(**_: Any) -> None:
        threading.Thread(target=wait, daemon=True).start()

    signals.worker_process_init.connect(on_child_start, weak=False)
    signals.worker_ready.connect(on_ready, weak=False)


def _load_libraries(settings: Settings, queue: Queue) -> None:
    if queue != "quick":
        wait_for_quick_worker(settings)
    engine.warm_up(with_pymc=queue == "long")
    if queue == "quick":
        tasks.rehearse()
    if queue == "results":
        canvas.warm_up()


def work(settings: Settings, queue: Queue) -> None:
    """Serves the queue until it is killed."""
    name = worker_name(queue, os.getpid())
    children = pool_size(settings, queue)
    app = celery_app(settings, has_room=lambda: len(state.reserved_requests) < children)
    backend = cache(lambda: Backend(settings))  # Opened in each child, after the fork.
    trim = Trimmer()

    @app.task(name=TASK)  # type: ignore[untyped-decorator]
    def run(ticket: str) -> None:
        tasks.run(backend(), ticket, queue, name)
        trim()

    if settings.broker_url and (fault := broker_fault(app)):
        log.error("%s", fault)  # Celery will keep trying, but its lines do not give the cause.
    # Celery's warning about root is about pickled messages, and ours are tickets in JSON.
    warnings.filterwarnings("ignore", category=SecurityWarning)
    if queue == "long":
        os.nice(_LONG_NICENESS)
    if settings.preload or queue == "quick":
        _load_libraries(settings, queue)
    gc.freeze()  # A collection in a child would copy the memory that it shares, and stall a job.
    gc.enable()
    _connect_signals(settings, queue, name, backend, trim)
    _beat_once_warm(settings, queue, name, children)
    app.conf.update(worker_proc_alive_timeout=60, worker_lost_wait=1)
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
