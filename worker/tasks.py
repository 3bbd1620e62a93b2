"""Runs one row of the job table: a fit, or a costly result of one."""

import errno
import logging
import time
from typing import Any

from inference import engine
from inference.analysis.inquiry import Inquiry
from inference.analysis.questions import QUESTIONS
from inference.fit import Fit
from inference.methods.run import NeedsLongQueue
from inference.preparation import Task
from schemas.errors import BayesdError, FitError, NotFoundError
from schemas.jobs import Outcome
from store import netcdf
from store.backend import TASK_FILE, Backend
from store.documents import encode
from store.jobs import FIT, JobRow, Queue
from worker.lease import Lease, LeaseLost

_log = logging.getLogger("bayesd")


def run(backend: Backend, job: str, queue: Queue, worker: str) -> None:
    row = backend.jobs.claim(job, queue, worker)
    if row is None:
        return
    # No other attempt writes to this name, so no reader can ever meet a file that changes.
    stem = f"{row.id}-{row.number}-"
    file = f"{stem}{row.attempt}{'.nc' if row.route == FIT else ''}"
    if row.attempt > 1:
        backend.files.remove_starting(row.folder, stem)
    with Lease(backend, row) as lease:
        try:
            outcome = (_fit if row.route == FIT else _answer)(backend, row, file, lease)
            size = backend.files.path(row.folder, file).stat().st_size
        except LeaseLost:
            return
        except NeedsLongQueue:
            lease.move_to_long_queue()
            return
        except Exception as error:  # A MemoryError that left the task would end the whole worker.
            problem = _explain(error).problem()
            # A job that was canceled or deleted has lost its files, and that is no fault.
            if backend.jobs.fail(row, problem) and problem.status == 500:
                _log.exception("Job %s failed.", row.id)
            return
        if not backend.jobs.succeed(row, file, size, outcome):
            backend.files.remove(row.folder, file)
        elif row.route == FIT:
            backend.files.remove(row.id, TASK_FILE)


def _fit(backend: Backend, row: JobRow, file: str, lease: Lease) -> dict[str, Any]:
    started = time.perf_counter()
    fit = engine.fit(Task.from_bytes(backend.files.path(row.id, TASK_FILE).read_bytes()), lease)
    fitted = time.perf_counter()
    lease.report("storing", 0)
    with backend.files.writing(row.id, file) as path:
        netcdf.write(fit.to_archive(), path)
    timings = {"fitting": fitted - started, "storing": time.perf_counter() - fitted}
    verdict = fit.verdict
    outcome = Outcome(
        method=verdict.method, plan=verdict.plan, converged=fit.converged, timings=timings
    )
    return outcome.model_dump()


def _answer(backend: Backend, row: JobRow, file: str, lease: Lease) -> dict[str, Any]:
    parent = backend.jobs.get(row.folder)
    if parent is None or parent.file is None:
        raise NotFoundError("The job has been deleted.")
    question = QUESTIONS[row.route]
    fit = Fit.from_archive(netcdf.read(backend.files.path(parent.id, parent.file)))
    request = question.request.model_validate_json(row.request or "{}")
    document = encode(question.answer(fit, request, Inquiry.of(request, backend.settings, lease)))
    backend.files.write(parent.id, file, document.content)
    return {"media_type": document.media_type}


def _explain(error: Exception) -> BayesdError:
    if isinstance(error, BayesdError):
        return error
    if isinstance(error, MemoryError):
        return FitError("The job ran out of memory. Try fewer draws or a smaller model.")
    if isinstance(error, OSError) and error.errno == errno.ENOSPC:
        return FitError("The service's data folder is full, so the result could not be stored.")
    return BayesdError(f"The job met an internal fault ({type(error).__name__}); the log has more.")
