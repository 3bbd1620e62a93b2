"""`bayesd serve`, and its two halves."""

import logging
import socket
from functools import partial

from cli.supervisor import Part, supervise
from service.app import serve
from store.jobs import QUEUES
from store.migrations import upgrade
from store.settings import Settings
from worker.app import hand_back, work

_API_DRAIN_SECONDS = 2
_log = logging.getLogger("bayesd")


def run(settings: Settings, *, api: bool, workers: bool) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    _log.setLevel(logging.INFO)
    upgrade(settings.data_dir)
    parts: dict[str, Part] = {}
    if api:
        # Opened here, so that a port in use is reported at once, and a restart refuses no one.
        family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        listener = socket.create_server((settings.host, settings.port), family=family, backlog=2048)
        parts["api"] = Part(partial(serve, settings, listener), _API_DRAIN_SECONDS)
        _log.info("Serving on http://%s:%d; /docs lists the routes.", settings.host, settings.port)
    if workers:
        for queue in QUEUES:
            parts[f"{queue} worker"] = Part(
                partial(work, settings, queue), after=partial(hand_back, settings, queue)
            )
    supervise(parts)
