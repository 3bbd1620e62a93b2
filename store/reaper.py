"""Finds work that has been forgotten, and clears what is no longer needed."""

import logging
import threading
from itertools import count

from store.backend import Backend
from store.queue import publish

_PERIOD_SECONDS = 0.5
_SWEEP_EVERY = 120
_RESULT_SPARED_SECONDS = 120
_STRAY_SPARED_SECONDS = 600
_log = logging.getLogger("bayesd")


def reap_until(stop: threading.Event, backend: Backend) -> None:
    for turn in count():
        try:
            if (overdue := backend.jobs.overdue()) and publish(backend.broker, overdue):
                backend.jobs.reminded(overdue)
            if turn % _SWEEP_EVERY == 0:
                _sweep(backend)
        except Exception:
            _log.exception("The reaper failed, and will try again.")
        if stop.wait(_PERIOD_SECONDS):
            return


def _sweep(backend: Backend) -> None:
    backend.files.remove_strays(backend.jobs.fit_ids(), _STRAY_SPARED_SECONDS)
    for row in backend.jobs.evict_results(backend.settings.result_bytes, _RESULT_SPARED_SECONDS):
        if row.file:
            backend.files.remove(row.folder, row.file)
