"""Runs one row of the job table: a fit, or a costly result of one."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

from bayesd.inference import engine
from bayesd.inference.analysis.context import QuestionContext
from bayesd.inference.analysis.questions import QUESTIONS
from bayesd.inference.coherence import is_coherent, is_plausible
from bayesd.inference.fit import Fit
from bayesd.inference.many.batch import Stored, selected, single, stored_in
from bayesd.inference.numerics import kernels
from bayesd.inference.preparation import Task
from bayesd.inference.run import NeedsLongQueue, Unwatched
from bayesd.inference.tables.table import Table
from bayesd.schemas.errors import JobDeletedError
from bayesd.store.backend import IN_ROW_BYTES, Backend, task_file
from bayesd.store.database import OUTAGES
from bayesd.store.documents import encode, key_of
from bayesd.store.fits import read_fit
from bayesd.store.integrity import Damage, checksum, decoding, reported, verify
from bayesd.store.jobs import ANY_NUMBER, FIT, SHARE, JobRow, Queue
from bayesd.store.logs import log, note, subject
from bayesd.store.queue import wake
from bayesd.store.workers import SPARE, pool_size
from bayesd.worker.batches import fit_batch, fit_share
from bayesd.worker.lease import Lease, LeaseLost
from bayesd.worker.storing import MOST_SUMMARISED, NO_ROOM, Columns, explain, fresh_name, store

_KEPT_OPEN_BYTES = 2**28
_last_opened: dict[str | None, Stored] = {}


def run(backend: Backend, ticket: str, queue: Queue, worker: str) -> None:
    """Answers a message by running the row whose turn it is, if there is one."""
    subject.set({})
    try:
        if row := backend.leases.claim(ticket, queue, worker, _share(backend, queue, worker)):
            note(job=row.folder, route=row.route, queue=queue, attempt=row.attempt)
            started = time.perf_counter()
            with Lease(backend, row) as lease:
                ending = _attempt(backend.of(row.owner), row, lease)
            note(outcome=ending, seconds=round(time.perf_counter() - started, 4))
            log.info("Ended an attempt.")
            call_next(backend, queue, worker)
    except OUTAGES:
        log.exception("The storage cannot be reached. The reaper will send the job again.")


def call_next(backend: Backend, queue: Queue, worker: str) -> None:
    """A process is free, so a row that had to wait for its owner's share gets a new message."""
    if SPARE[queue] and backend.leases.has_claimable(queue, _share(backend, queue, worker)):
        wake(backend.broker, [queue])


def _share(backend: Backend, queue: Queue, worker: str) -> int:
    """How many rows of the queue one owner may run at once, on all machines together."""
    if not SPARE[queue]:
        return ANY_NUMBER
    own = pool_size(backend.settings, queue) - SPARE[queue]  # It may not have reported yet.
    return own + backend.workers.capacity(queue, without=worker).share


def rehearse() -> None:
    """Fits, summarises and encodes a job of no one's, as the first time costs most."""
    periods = {"y": 7, "x": 11, "g": 36}
    data = {name: [row % period for row in range(600)] for name, period in periods.items()}
    task = engine.made_up_task({"formula": "y ~ x + (1|g)"}, data)
    fit = engine.fit(Task.from_bytes(task.to_bytes()), Unwatched())
    _summary(fit, "")
    encode(fit.to_archive())


def _attempt(backend: Backend, row: JobRow, lease: Lease) -> str:
    file, after = fresh_name(row.id, ".nc" * (row.route in (FIT, SHARE))), None
    work = {FIT: fit_batch if row.has_parts else _fit, SHARE: fit_share}.get(row.route, _answer)
    try:
        stored = work(backend, row, _task(backend, row, lease), file, lease)
        after = lease.patiently(lambda: backend.jobs.succeed(row, **stored))
    except LeaseLost:
        pass
    except NeedsLongQueue:
        lease.move_to_long_queue()
    except Exception as error:  # A MemoryError that left the task would end the whole worker.
        if lease.is_stranded and getattr(error, "errno", None) not in NO_ROOM:
            raise
        problem = explain(error).problem()
        # A job that was canceled or deleted has lost its files, and that is no fault.
        if backend.jobs.fail(row, problem) and problem.status == 500:
            log.exception("The job met an internal fault.")
    # Read again, since a change whose reply was lost has still been made.
    after = after or backend.jobs.get(row.id)
    _tidy(backend, row, after, file)
    if after and after.finished:
        backend.notices.announce(after.number)
    return after.status if after else "deleted"


def _tidy(backend: Backend, row: JobRow, after: JobRow | None, file: str) -> None:
    """Removes the files that are no longer needed, now that the row is as `after`."""
    kept = after and after.file
    if kept != file:
        backend.files.remove(row.folder, file)
    if after and not after.finished:
        return
    if row.has_parts:
        backend.jobs.drop_spent_shares()
    if (row.route == FIT and not kept) or (not after and _is_forsaken(backend, row)):
        backend.files.remove_all(row.folder)
    elif row.task is None or row.attempt > 1 or row.has_parts:
        for name in set(backend.files.names(row.folder)) - {kept}:
            if name.startswith((task_file(row.id, row.parent), row.id)):
                backend.files.remove(row.folder, name)


def _is_forsaken(backend: Backend, row: JobRow) -> bool:
    """Whether the row's fit is gone or has ended with no file, so that its folder is of no use."""
    fit = backend.jobs.get(row.folder)
    return not fit or (fit.finished and not fit.file)


def _task(backend: Backend, row: JobRow, lease: Lease) -> bytes:
    name, expected = task_file(row.id, row.parent), row.task_checksum
    with reported("The stored copy of the request", "Send it again, as a new request."):
        if row.task is not None:
            packed = verify(row.task, expected)
        else:
            packed = lease.patiently(lambda: backend.files.read(row.folder, name, expected))
        if expected is None and row.route == FIT:
            with decoding():
                if not is_plausible(Task.from_bytes(packed).data):
                    raise Damage
    return packed


def _fit(backend: Backend, row: JobRow, task: bytes, file: str, lease: Lease) -> Columns:
    started = time.perf_counter()
    fit = engine.fit(Task.from_bytes(task), lease)
    fitted = time.perf_counter()
    lease.report("storing", 0)
    archive = fit.to_archive()
    with ThreadPoolExecutor(1) as meanwhile:  # Storing mostly waits for the disk.
        summary = meanwhile.submit(_summary, fit, row.id)
        columns = store(backend, lease, archive, row.id, file) | summary.result()
    timings = {"fitting": fitted - started, "storing": time.perf_counter() - fitted}
    return columns | {"outcome": fit.outcome(timings)}


def _summary(fit: Fit, job: str) -> Columns:
    """Nearly every client asks for it next, and it costs least while the fit is in memory."""
    if len(fit.posterior.matrix) <= MOST_SUMMARISED:
        question = QUESTIONS["summary"]
        request = question.request()
        with suppress(Exception):  # The fit is still good, and that route will report the fault.
            content = encode(question.answer(fit, request)).content
            return {"reply": content, "summary_key": key_of(job, "summary", request)}
    return {}


def _open(backend: Backend, row: JobRow) -> Stored:
    """The last one stays open, as questions about a fit tend to come together."""
    if row.file in _last_opened:
        return _last_opened[row.file]
    _last_opened.clear()
    fit = read_fit(backend, row, stored_in, is_coherent)
    if fit.nbytes <= _KEPT_OPEN_BYTES:
        _last_opened[row.file] = fit
    return fit


def _answer(backend: Backend, row: JobRow, table: bytes, file: str, lease: Lease) -> Columns:
    part = (row.submission or {}).get("part")

    def open_job(job: str) -> Stored:
        found = lease.patiently(lambda: backend.jobs.get(job))
        if found is None or found.parent:
            raise JobDeletedError
        return selected(lease.patiently(lambda: _open(backend, found)), part)

    def other_fit(job: str) -> Fit:
        return single(open_job(job))

    def dataset(name: str) -> bytes:
        return lease.patiently(lambda: backend.datasets.read(name))

    kernels.accelerate()  # Without `preload`, nothing has done so yet.
    question = QUESTIONS[row.route]
    request = question.request.model_validate_json(row.request or "{}")
    context = QuestionContext.of(request, backend.settings, lease, other_fit, dataset)
    if table:
        context = replace(context, table=Table.from_bytes(table))
    document = encode(question.answer(open_job(row.folder), request, context))
    stored = {"file_bytes": len(document.content), "outcome": {"media_type": document.media_type}}
    if len(document.content) <= IN_ROW_BYTES:
        return {**stored, "file": None, "reply": document.content}
    lease.patiently(lambda: backend.files.write(row.folder, file, document.content))
    return {**stored, "file": file, "file_checksum": checksum(document.content)}
