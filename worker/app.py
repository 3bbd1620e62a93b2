"""A Celery worker for one queue.

It has no orderly shutdown. A job survives a kill at any moment, so a worker is stopped by killing
it and handing its jobs back; Celery's own way waits for those jobs, or takes four seconds if idle.
"""

import gc
import os
import signal
import threading
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import billiard
from celery import Celery, signals
from celery.exceptions import SecurityWarning, WorkerLostError
from celery.worker import state

from bayesd.store.jobs import Queue
from bayesd.store.logs import log
from bayesd.store.queue import broker_fault, celery_app, wake
from bayesd.store.settings import Settings
from bayesd.store.workers import pool_size
from bayesd.worker import child
from bayesd.worker.pool import Pool
from bayesd.worker.presence import record_crash, start_beating, worker_name

# Long jobs yield the cores to the work that someone is waiting for. At 10 they would starve.
_LONG_NICENESS = 5
_LOOK_SECONDS = 0.1


def _has_room(children: int) -> bool:
    return len(state.reserved_requests) < children


def _warms_up(pool: Any, warmed: Any) -> bool:
    """Waits until every child can run a job. False if their replacements die at the start too."""
    seen: set[int] = set()
    warm: set[int] = set()
    while True:
        seen |= (current := set(pool.info["processes"]))
        while warmed.poll():
            warm.add(warmed.recv())
        if current and current <= warm:
            return True
        if len(seen - current - warm) > pool.limit:
            return False
        warmed.poll(_LOOK_SECONDS)


def _connect_signals(role: child.Role, warmed: Any, started: Callable[[], None]) -> None:
    def watch(app: Celery, pool: Any) -> None:
        if not _warms_up(pool, warmed):
            log.error("The %s worker's processes end as soon as they start.", role.queue)
            os._exit(1)
        started()
        # Only now, so that the service is ready only when a first job would start at once.
        start_beating(role.settings, role.queue, role.name)
        # Each owner's share has grown by that, so jobs that had to wait can now be claimed.
        wake(app, [role.queue] * pool.limit)
        while True:  # Later children report too, and would block on a full pipe.
            warmed.recv()

    def on_ready(sender: Any, **_: Any) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        threading.Thread(target=watch, args=(sender.app, sender.pool), daemon=True).start()

    def on_failure(args: tuple[str], exception: BaseException, **_: Any) -> None:
        if isinstance(exception, WorkerLostError):
            record_crash(role.settings, args[0], role.name)
        else:
            log.error("An attempt at a job broke off.", exc_info=exception)

    signals.worker_ready.connect(on_ready, weak=False)
    signals.task_failure.connect(on_failure, weak=False)


def work(settings: Settings, queue: Queue, started: Callable[[], None]) -> None:
    """Serves the queue until it is killed. Calls `started` once its children can run jobs."""
    name = worker_name(queue, os.getpid())
    children = pool_size(settings, queue)
    app = celery_app(settings, has_room=partial(_has_room, children))
    # Celery's own setting leaves billiard's default in force, unless it says "spawn".
    billiard.set_start_method(settings.start_method, force=True)
    warmed, report = billiard.Pipe(duplex=False)
    role = child.Role(settings, queue, name, report)
    app.conf.update(bayesd_role=role, imports=[child.__name__])

    if settings.broker_url and (fault := broker_fault(app)):
        log.error("%s", fault)  # Celery will keep trying, but its lines do not give the cause.
    # Celery's warning about root is about pickled messages, and ours are tickets in JSON.
    warnings.filterwarnings("ignore", category=SecurityWarning)
    if queue == "long":
        os.nice(_LONG_NICENESS)
    if settings.start_method == "fork":
        child.load_libraries(settings, queue)
    gc.enable()
    _connect_signals(role, warmed, started)
    app.conf.update(worker_proc_alive_timeout=300, worker_lost_wait=1)
    app.Worker(
        hostname=name,
        queues=[queue],
        pool=Pool,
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
