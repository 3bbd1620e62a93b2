"""A worker's hold on the job that it runs."""

import os
import threading
import time
from collections.abc import Callable
from contextvars import copy_context
from typing import Self

from bayesd.inference.run import NeedsLongQueue
from bayesd.schemas.errors import FitError
from bayesd.schemas.jobs import Progress
from bayesd.store.backend import Backend
from bayesd.store.database import OUTAGES
from bayesd.store.jobs import JobRow
from bayesd.store.logs import log
from bayesd.store.queue import publish

RENEWAL_SECONDS = 0.5
# Work that goes on this long after it was told to stop is in native code: its process is ended.
GRACE_SECONDS = 0.7
# A job that was taken for a quick one, and is still running after this, makes way for others.
QUICK_SECONDS = 5
# How long work that needs the storage waits for it to come back, or to have room again.
PATIENCE_SECONDS = 60
_WAITING = "waiting for storage"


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
        threading.Thread(target=copy_context().run, args=(self._keep,), daemon=True).start()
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
        if moved := self._backend.jobs.move(self._row, "long"):
            publish(self._backend.broker, [moved])

    @property
    def is_stranded(self) -> bool:
        return self._progress[0] == _WAITING

    def patiently[T](self, step: Callable[[], T]) -> T:
        """Repeats a step through an outage, so that what has been computed is not thrown away."""
        deadline, before = time.monotonic() + PATIENCE_SECONDS, self._progress
        while True:
            try:
                result = step()
            except OUTAGES as error:
                if isinstance(error, FileNotFoundError):
                    self._progress = before
                    raise
                if time.monotonic() > deadline:
                    raise
                self.report(_WAITING, 0)
                time.sleep(RENEWAL_SECONDS)
            else:
                self._progress = before
                return result

    def _keep(self) -> None:
        started = time.monotonic()
        while not self._ended.wait(RENEWAL_SECONDS):
            try:
                self._lost = not self._renew(time.monotonic() - started)
            except Exception:
                log.exception("The lease could not be renewed.")
            if self._lost and not self._ended.wait(GRACE_SECONDS):
                os._exit(1)

    def _renew(self, elapsed: float) -> bool:
        settings, jobs, row = self._backend.settings, self._backend.jobs, self._row
        if elapsed > settings.max_job_seconds:
            message = f"The job ran past {settings.describe('max_job_seconds')}."
            jobs.fail(row, FitError(message).problem())
        elif row.queue == "quick" and elapsed > QUICK_SECONDS and not self.is_stranded:
            self.move_to_long_queue()
        stage, fraction = self._progress
        return self._backend.leases.renew(row, Progress(stage=stage, fraction=fraction))
