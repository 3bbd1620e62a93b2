"""Runs a fit with `by`: its parts are dealt into shares, which any workers fit.

The job's own worker posts a few shares at a time as rows of the job table, fits others itself, and
at last joins their files. It takes back what no one has started, so it never waits for a free
worker. A finished share keeps its row until the job ends, so a new attempt resumes from those.
"""

import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import starmap
from pathlib import Path

import orjson

from bayesd.inference.analysis.parts import default_summary, part_summary
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.fit import Fit
from bayesd.inference.many.batch import Batch
from bayesd.inference.many.division import Parts
from bayesd.inference.many.fitting import STAGE, fit_parts
from bayesd.inference.run import Monitor
from bayesd.schemas.archive import Archive
from bayesd.schemas.errors import FitError, JobDeletedError, Problem
from bayesd.schemas.results import SummaryQuery
from bayesd.store import netcdf
from bayesd.store.backend import Backend
from bayesd.store.documents import key_of
from bayesd.store.integrity import Damage, verify
from bayesd.store.jobs import SHARE, JobRow, Queue
from bayesd.store.logs import log
from bayesd.worker.lease import Lease
from bayesd.worker.storing import MOST_SUMMARISED, Columns, explain, fresh_name, store

_QUICK_SHARE_SECONDS = 2
_PAUSE_SECONDS = (0.005, 0.25)
_TOP_UP_SECONDS = 0.05
_SUMMARIES = "summaries"


def fit_share(backend: Backend, row: JobRow, task: bytes, file: str, lease: Lease) -> Columns:
    archive = _fitted(backend, parts := Parts.from_bytes(task), lease)
    return store(backend, lease, archive, row.folder, file) | {"outcome": _outcome(archive, parts)}


def fit_batch(backend: Backend, row: JobRow, task: bytes, file: str, lease: Lease) -> Columns:
    started, parts = time.perf_counter(), Parts.from_bytes(task)
    if len(parts.division.shares) > 1:
        archives = _Spread(backend, row, parts, lease).archives()
    else:
        archives = [_fitted(backend, parts, lease)]
    batch, fitted = Batch.joined([*map(Batch.from_archive, archives)]), time.perf_counter()
    batch = replace(batch, dropped_rows=parts.division.dropped_rows)
    if not batch.fitted:
        raise FitError(batch.failure(list(batch.entries)).message)
    lease.report("storing", 0)
    columns = store(backend, lease, batch.to_archive(), row.id, file)
    if batch.parameters <= MOST_SUMMARISED:
        summaries = (orjson.loads(own.attributes[_SUMMARIES]) for own in archives)
        encoded = {label: text for own in summaries for label, text in own.items()}
        columns["reply"] = default_summary(batch, encoded).content
        columns["summary_key"] = key_of(row.id, "summary", SummaryQuery())
    timings = {"fitting": fitted - started, "storing": time.perf_counter() - fitted}
    return columns | {"outcome": batch.outcome(timings)}


def _fitted(backend: Backend, parts: Parts, monitor: Monitor) -> Archive:
    """A share's batch. It carries its summaries, which cost least while each fit is in memory."""
    request, summaries, query = parts.division.request, {}, SummaryQuery()

    def summarised[T: Fit | Problem](label: str, fit: T) -> tuple[str, T]:
        view = FitView(fit) if isinstance(fit, Fit) else fit
        summaries[label] = part_summary(view, query).model_dump_json()
        return label, fit

    results = starmap(summarised, fit_parts(parts, backend.settings, monitor, _problem))
    archive = Batch.of(request.by, request.sampling.seed or 0, results).to_archive()
    archive.attributes[_SUMMARIES] = orjson.dumps(summaries).decode()
    return archive


def _outcome(archive: Archive, parts: Parts) -> dict[str, int]:
    sampling = parts.division.request.sampling
    return {"values": Batch.from_archive(archive).parameters * sampling.chains * sampling.draws}


def _problem(error: Exception) -> Problem:
    if (problem := explain(error).problem()).status == 500:
        log.error("A part met an internal fault.", exc_info=error)
    return problem


@dataclass(frozen=True)
class _Progress:
    """Shows one share's progress as that of all, and does what must go on `meanwhile`."""

    whole: Monitor
    done: int
    count: int
    meanwhile: Callable[[], None]

    def report(self, stage: str, fraction: float) -> None:  # noqa: ARG002
        self.whole.report(STAGE, (self.done + fraction) / self.count)
        self.meanwhile()

    def expect_long(self) -> None:
        self.whole.expect_long()


class _Spread:
    """The shares of one job, by number: those that have a row, and those `left`."""

    def __init__(self, backend: Backend, job: JobRow, parts: Parts, lease: Lease) -> None:
        self._backend, self._job, self._parts, self._lease = backend, job, parts, lease
        self._count, self._seconds = len(parts.division.shares), parts.division.share_seconds
        earlier = lease.patiently(lambda: backend.jobs.shares_of(job.id))
        self._rows = {int(row.request or 0): row for row in earlier}
        self._left = deque(number for number in range(self._count) if number not in self._rows)
        self._done: dict[int, Archive] = {}
        self._values, self._posted_at = 0, 0.0

    def archives(self) -> list[Archive]:
        """Each share's, once all have been fitted. Raises `FitError` if one has failed."""
        started, patiently = time.monotonic(), self._lease.patiently
        while patiently(self._collect) < self._count:
            progress = _Progress(self._lease, len(self._done), self._count, self._top_up)
            self._lease.report(STAGE, len(self._done) / self._count)
            patiently(self._post)
            if not self._left:
                patiently(self._take_back)
            if self._left:
                self._fit(self._left.popleft(), progress)
            else:
                least, most = _PAUSE_SECONDS
                time.sleep(min(max(least, (time.monotonic() - started) / 200), most))
        return [self._done[number] for number in range(self._count)]

    def _id(self, number: int) -> str:
        return f"{self._job.id}-share{number:04}"

    def _collect(self) -> int:
        """Opens the shares that have ended, and returns how many are done."""
        jobs = self._backend.jobs
        for number in list(self._rows):
            row = self._rows[number]
            now = row if row.finished else jobs.get(row.id)
            if now and now.error:
                raise FitError(Problem.model_validate(now.error).detail)
            if now and not now.finished:
                continue
            if now and (archive := self._opened(now)):
                self._done[number] = archive
                self._values += (now.outcome or {}).get("values", 0)
            else:
                jobs.delete(row.id)
                self._left.append(number)
            del self._rows[number]
        self._backend.settings.enforce("max_stored_values", self._values, ("by",))
        return len(self._done)

    def _opened(self, row: JobRow) -> Archive | None:
        def read(path: Path) -> Archive:
            return netcdf.read(verify(path, row.file_checksum, row.file_bytes), mapped=True)

        try:
            return self._backend.files.load(row.folder, row.file or "", read)
        except (Damage, FileNotFoundError):
            log.warning("A share's file is damaged or missing, so its parts are fitted again.")
            return None

    def _post(self) -> None:
        queue: Queue = "quick" if self._seconds < _QUICK_SHARE_SECONDS else "long"
        capacity = self._backend.workers.capacity(queue)
        # A worker of quick jobs has two processes for each core.
        helpers = capacity.processes // 2 if queue == "quick" else capacity.share - 1
        rows = (self._backend.jobs.get(row.id) for row in self._rows.values() if not row.finished)
        busy = sum(not row.finished for row in rows if row)
        self._posted_at = time.monotonic()
        for _ in range(min(len(self._left) - 1, helpers - busy)):
            number = self._left[-1]
            task = self._parts.share(number).to_bytes()
            values = {"route": SHARE, "queue": queue, "request": str(number)}
            self._keep(
                number, self._backend.enqueue(self._id(number), self._job.id, task, **values)
            )
            self._left.pop()

    def _top_up(self) -> None:
        """Gives helpers that have finished their next shares, so that none waits for this one."""
        if time.monotonic() - self._posted_at > _TOP_UP_SECONDS:
            with suppress(Exception):  # It is no part's fault, and `archives` will meet it too.
                self._post()

    def _take_back(self) -> None:
        for number, row in self._rows.items():
            if self._backend.jobs.withdraw(row):
                del self._rows[number]
                self._left.append(number)
                return

    def _fit(self, number: int, progress: _Progress) -> None:
        backend, job, started = self._backend, self._job, time.monotonic()
        archive = _fitted(backend, self._parts.share(number), progress)
        self._seconds = time.monotonic() - started
        columns = store(backend, self._lease, archive, job.id, fresh_name(self._id(number), ".nc"))
        columns |= {"id": self._id(number), "parent": job.id, "request": str(number)}
        columns |= {"outcome": _outcome(archive, self._parts), "route": SHARE}
        self._lease.patiently(lambda: self._keep(number, backend.jobs.add_succeeded(**columns)))

    def _keep(self, number: int, added: JobRow | None) -> None:
        """A row may be there already, if the reply to adding it was lost."""
        if not (row := added or self._backend.jobs.get(self._id(number))):
            raise JobDeletedError
        self._rows[number] = row
