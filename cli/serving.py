"""`bayesd serve`, and its two halves."""

import socket
from functools import partial

from cli.supervisor import Part, supervise
from schemas.errors import ForbiddenError
from service.access import is_exposed
from service.app import serve
from store.database import connect
from store.jobs import QUEUES
from store.keys import Keys
from store.logs import log, start_logging
from store.migrations import upgrade
from store.settings import Settings
from worker.app import hand_back, work

_API_DRAIN_SECONDS = 2


def _listen(settings: Settings) -> socket.socket:
    database = connect(settings)
    has_keys = any(not key.revoked for key in Keys(database).all())
    database.dispose()
    if is_exposed(settings) and not has_keys:
        raise ForbiddenError(
            f"Other machines could reach {settings.host}, so the service needs an API key first. "
            "Run `bayesd keys add OWNER`."
        )
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    return socket.create_server((settings.host, settings.port), family=family, backlog=2048)


def run(settings: Settings, *, api: bool, workers: bool) -> None:
    start_logging(settings.log_level)
    upgrade(settings)
    parts: dict[str, Part] = {}
    if api:
        # Opened here, so that a port in use is reported at once, and a restart refuses no one.
        parts["api"] = Part(partial(serve, settings, _listen(settings)), _API_DRAIN_SECONDS)
        log.info("Serving on http://%s:%d; /docs lists the routes.", settings.host, settings.port)
    if workers:
        for queue in QUEUES:
            parts[f"{queue} worker"] = Part(
                partial(work, settings, queue), after=partial(hand_back, settings, queue)
            )
    supervise(parts)
