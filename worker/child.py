"""A process of a worker's pool: how it gets ready, and the one task that it runs.

A forked child has all that its parent has loaded. A spawned one is a new interpreter, which is
given only the Celery app's configuration, and imports this module. So its `Role` travels in that.
"""

import gc
import logging
import os
import signal
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from celery import current_app, shared_task, signals

from bayesd.inference import engine
from bayesd.inference.analysis.plots import canvas
from bayesd.store.allocator import Trimmer, keep_freed_memory
from bayesd.store.backend import Backend
from bayesd.store.confinement import allow_memory, allow_open_files
from bayesd.store.database import OUTAGES
from bayesd.store.jobs import Queue
from bayesd.store.logs import log_failure_to_start, start_logging
from bayesd.store.queue import TASK
from bayesd.store.settings import Settings
from bayesd.store.slots import Slots
from bayesd.worker import tasks
from bayesd.worker.presence import wait_for_quick_worker

# A batch holds a file open for each of its shares, of which there may be 256.
_OPEN_FILES = 1024

_trim = Trimmer()


@dataclass(frozen=True)
class Role:
    """What a worker and its children serve."""

    settings: Settings
    queue: Queue
    name: str
    warmed: Any
    """A pipe to the parent, on which a child sends its process id once it can run a job."""


@cache
def _role() -> Role:
    role: Role = current_app.conf.bayesd_role
    return role


@cache
def _backend() -> Backend:
    settings = _role().settings
    folder = Path(tempfile.gettempdir(), "connections")  # Common to all of a supervisor's workers.
    return Backend(settings, Slots(folder, settings.worker_connections))


def load_libraries(settings: Settings, queue: Queue) -> None:
    """Loads what the queue's first job would wait for: before a fork, or else in each child."""
    if queue == "quick":
        engine.warm_up()
        tasks.rehearse()
    elif settings.preload:
        wait_for_quick_worker(settings)
        engine.warm_up()
        if queue == "results":
            canvas.warm_up()
    gc.freeze()  # A collection in a child would copy the memory that it shares, and stall a job.
    gc.enable()


def _contain_memory(settings: Settings) -> None:
    """A job that takes too much ends alone: by the cap if there is one, or else by the kernel."""
    with suppress(OSError):  # Only Linux has this file.
        Path("/proc/self/oom_score_adj").write_text("1000")
    if settings.job_memory_bytes:
        allow_memory(settings.job_memory_bytes)


def _get_ready(settings: Settings, queue: Queue, name: str) -> None:
    if settings.start_method == "spawn":
        gc.disable()
        keep_freed_memory()
        start_logging(settings.log_level)
        load_libraries(settings, queue)
    elif queue == "quick":  # Its first fit would otherwise pay for copying the parent's pages.
        tasks.rehearse()
    with suppress(*OUTAGES):
        _backend().jobs.rehearse()
        _backend().leases.rehearse()
        tasks.call_next(_backend(), queue, name)  # A cancel may have ended the last child.
    allow_open_files(_OPEN_FILES)
    _contain_memory(settings)
    _trim()


@signals.worker_process_init.connect  # type: ignore[untyped-decorator]
def _on_start(**_: Any) -> None:
    # An init system sends this to every process at once, and that is no crash of the job's.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    role = _role()
    try:
        _get_ready(role.settings, role.queue, role.name)
    except Exception as error:  # Celery would go on, and give this child jobs.
        log_failure_to_start(error)
        os._exit(1)
    role.warmed.send(os.getpid())


@signals.setup_logging.connect  # type: ignore[untyped-decorator]
def _on_logging(**_: Any) -> None:
    """Since this is connected, Celery leaves our log alone."""
    # These report each child that ends as an error, though a cancel may have ended it.
    for logger in ("multiprocessing", "celery.worker.request"):
        logging.getLogger(logger).disabled = True


@shared_task(name=TASK)  # type: ignore[untyped-decorator]
def run(ticket: str) -> None:
    tasks.run(_backend(), ticket, _role().queue, _role().name)
    _trim()
