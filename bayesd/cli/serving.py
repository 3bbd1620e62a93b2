"""`bayesd serve`, and its two halves."""

import os
import socket
from collections.abc import Callable
from functools import partial
from importlib import import_module

from bayesd.cli import host
from bayesd.cli.supervisor import Part, supervise
from bayesd.schemas.errors import ForbiddenError
from bayesd.store.allocator import keep_freed_memory
from bayesd.store.database import connect
from bayesd.store.jobs import QUEUES, Queue
from bayesd.store.keys import Keys
from bayesd.store.logs import log, start_logging
from bayesd.store.migrations import upgrade
from bayesd.store.settings import Settings
from bayesd.worker.presence import hand_back

_API_DRAIN_SECONDS = 2


def _serve(settings: Settings, listener: socket.socket, started: Callable[[], None]) -> None:
    from bayesd.service.server import serve

    serve(settings, listener, started)


def _work(settings: Settings, queue: Queue, started: Callable[[], None]) -> None:
    from bayesd.worker.app import work

    work(settings, queue, started)


def _track_semaphores() -> None:
    """A spawned pool's semaphores have names, and last until a reboot unless this removes them."""
    from billiard import semaphore_tracker

    # It reports them as leaked, though a kill is how a worker is meant to stop.
    filters = (os.environ.get("PYTHONWARNINGS"), "ignore:semaphore_tracker")
    os.environ["PYTHONWARNINGS"] = ",".join(filter(None, filters))
    semaphore_tracker.ensure_running()


def _listen(settings: Settings) -> socket.socket:
    database = connect(settings)
    has_keys = any(not key.revoked for key in Keys(database).all())
    database.dispose()
    if settings.is_exposed and not has_keys:
        raise ForbiddenError(
            f"Other machines could reach {settings.host}, so the service needs an API key first. "
            "Run `bayesd keys add OWNER`."
        )
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    return socket.create_server((settings.host, settings.port), family=family, backlog=2048)


def run(settings: Settings, *, api: bool, workers: bool) -> None:
    keep_freed_memory()
    start_logging(settings.log_level)
    upgrade(settings)
    host.provide_caches(settings.data_dir / "cache")
    forks = settings.start_method == "fork"
    parts: dict[str, Part] = {}
    if api:
        # Opened here, so that a port in use is reported at once, and a restart refuses no one.
        parts["api"] = Part(partial(_serve, settings, _listen(settings)), _API_DRAIN_SECONDS)
        log.info("Serving on http://%s:%d; /docs lists the routes.", settings.host, settings.port)
    if workers:
        for queue in QUEUES:
            parts[f"{queue} worker"] = Part(
                partial(_work, settings, queue),
                before=None if forks else _track_semaphores,
                after=partial(hand_back, settings, queue),
            )
    if forks:  # What all parts need is imported once. They import the rest side by side.
        import_module("bayesd.inference.analysis.questions")
    supervise(settings, parts)
