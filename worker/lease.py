"""A worker's hold on the job that it runs."""

import logging
import os
import threading
import time
from typing import Self

from inference.methods.run import NeedsLongQueue
from schemas.errors import FitError
from schemas.jobs import Progress
from store.backend import Backend
from store.jobs import JobRow
from store.queue import publish

RENEWAL_SECONDS = 0.5
# Work that goes on this long after it was told to stop is in native code: its process is ended.
GRACE_SECONDS = 0.7
# A job that was taken for a quick one, and is still running after this, makes way for others.
QUICK_SECONDS = 5
_log = logging.getLogger("bayesd")


class LeaseLost(BaseException):
    """The job was canceled, or is another attempt's now. No `except Exception` may swallow this."""


class Lease:
    """While it is entered, a thread renews the lease and ends the work if the lease is lost."""

    def __init__(self, backend: Backend, row: JobRow) -> None:
        self._backend = backend
        self._row = row
        self._progress = ("starting", 0.0)
        self._lost = False
        self._ended = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._keep, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()

    def report(self, stage: str, fraction: float) -> None:
        if self._lost:
            raise LeaseLost
        self._progress = (stage, fraction)

    def expect_long(self) -> None:
        if self._row.queue != "long":
            raise NeedsLongQueue

    def move_to_long_queue(self) -> None:
        publish(self._backend.broker, self._backend.jobs.move(self._row, "long"))

    def _keep(self) -> None:
        started = time.monotonic()
        while not self._ended.wait(RENEWAL_SECONDS):
            try:
                self._lost = not self._renew(time.monotonic() - started)
            except Exception:
                _log.exception("The lease of job %s could not be renewed.", self._row.id)
            if self._lost and not self._ended.wait(GRACE_SECONDS):
                os._exit(1)

    def _renew(self, elapsed: float) -> bool:
        settings, jobs, row = self._backend.settings, self._backend.jobs, self._row
        if elapsed > settings.max_job_seconds:
            message = f"The job ran past {settings.describe('max_job_seconds')}."
            jobs.fail(row, FitError(message).problem())
        elif row.queue == "quick" and elapsed > QUICK_SECONDS:
            self.move_to_long_queue()
        stage, fraction = self._progress
        return jobs.renew(row, Progress(stage=stage, fraction=fraction))
