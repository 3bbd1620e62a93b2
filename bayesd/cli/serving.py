"""`bayesd serve`, and its two halves."""

import socket
from functools import partial
from importlib import import_module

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


def _serve(settings: Settings, listener: socket.socket) -> None:
    from bayesd.service.server import serve

    serve(settings, listener)


def _work(settings: Settings, queue: Queue) -> None:
    from bayesd.worker.app import work

    work(settings, queue)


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
    parts: dict[str, Part] = {}
    if api:
        # Opened here, so that a port in use is reported at once, and a restart refuses no one.
        parts["api"] = Part(partial(_serve, settings, _listen(settings)), _API_DRAIN_SECONDS)
        log.info("Serving on http://%s:%d; /docs lists the routes.", settings.host, settings.port)
    if workers:
        for queue in QUEUES:
            parts[f"{queue} worker"] = Part(
                partial(_work, settings, queue), after=partial(hand_back, settings, queue)
            )
    # What all parts need is imported once. They import the rest side by side, after the fork.
    import_module("bayesd.inference.analysis.questions")
    supervise(parts)
