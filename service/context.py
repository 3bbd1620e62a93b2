"""What the routes share, and how they find a job."""

import threading
import time
from asyncio import to_thread
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from typing import Annotated
from urllib.parse import unquote

from cachetools import LRUCache
from fastapi import Depends, Path, Request

from bayesd.inference.analysis.context import table_of
from bayesd.inference.many.batch import Stored
from bayesd.inference.tables.table import Table
from bayesd.schemas.data import WithData
from bayesd.schemas.errors import InputError, JobDeletedError, NotFoundError
from bayesd.schemas.results import Document
from bayesd.service import intake
from bayesd.service.allowance import Allowance
from bayesd.service.metrics import Metrics
from bayesd.service.waiting import Waits
from bayesd.service.watcher import Watcher
from bayesd.store.backend import Backend
from bayesd.store.jobs import JobRow
from bayesd.store.logs import note
from bayesd.store.settings import Settings


class Cache[T]:
    """The most recently used values, up to a number of bytes."""

    def __init__(self, budget: int, size: Callable[[T], int]) -> None:
        self._values: LRUCache[Hashable, T] = LRUCache(budget, size)
        self._pending: dict[Hashable, Future[T]] = {}
        self._lock = threading.Lock()

    def get(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Those who ask for a key while it is being computed share that computation."""
        own: Future[T] = Future()
        with self._lock:
            if (value := self._values.get(key)) is not None:
                return value
            pending = self._pending.setdefault(key, own)
        if pending is not own:
            return pending.result()
        try:
            own.set_result(value := compute())
            with self._lock, suppress(ValueError):  # One that is over the budget is not kept.
                self._values[key] = value
            return value
        except BaseException as error:
            own.set_exception(error)
            raise
        finally:
            with self._lock:
                del self._pending[key]

    def drop(self, key: Hashable) -> None:
        with self._lock:
            self._values.pop(key, None)


class Context(Backend):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.started_at = time.time()
        self.waits = Waits(self.jobs, self.workers)
        self._allowance = Allowance(settings)
        self.watcher = Watcher(self.jobs, self.notices)
        self.metrics = Metrics(self.jobs, self.workers)
        self.fits: Cache[Stored] = Cache(settings.cache_bytes, lambda fit: fit.nbytes)
        # Any of these is quickly computed again from an open fit.
        self.documents: Cache[Document] = Cache(
            settings.cache_bytes // 4, lambda d: len(d.content) + 1000
        )

    def address(self, path: str) -> str:
        """A route's path as clients reach it, which is under any proxy's prefix."""
        return self.settings.root_path + path

    def require_disk(self, size: int) -> None:
        """Raises `InputError` unless the owner may store this many bytes more."""
        self._allowance.admit(
            self.owner, size, lambda: self.jobs.stored_bytes() + self.datasets.stored_bytes()
        )

    def delete_job(self, job: str) -> None:
        super().delete_job(job)
        self.fits.drop(job)  # A file that is mapped keeps its room on the disk.

    def table(self, request: WithData) -> Table:
        """It empties `data`, which is many times the table's size and may be held for an hour."""
        table = table_of(request, self.settings, self.datasets.read)
        request.data.clear()
        return table

    async def read[A, T](self, look_up: Callable[[A], T], argument: A) -> T:
        """One row by its key. SQLite makes no reader wait, and is quicker than a thread."""
        if self.settings.database_url:
            return await to_thread(look_up, argument)
        return look_up(argument)

    def find(self, reference: str) -> JobRow:
        """The fit that an id or an `@name` stands for."""
        if reference.startswith("@"):
            if row := self.jobs.newest_converged(reference[1:]):
                return row
            raise NotFoundError(f"No job named '{reference[1:200]}' has converged.", ("path", "id"))
        if (row := self.jobs.get(reference)) and row.parent is None:
            return row
        raise NotFoundError(f"There is no job '{reference[:200]}'.", ("path", "id"))

    async def settle(self, row: JobRow, seconds: float) -> JobRow:
        """The row once it has ended, or as it is when the time is up."""
        if row.finished or seconds <= 0:
            return row
        intake.let_go()
        await self.watcher.wait(row.number, seconds)
        if later := await self.read(self.jobs.get, row.id):
            return replace(later, part=row.part)
        raise JobDeletedError


async def _context(request: Request) -> Context:
    context: Context = request.scope["context"]
    return context


Shared = Annotated[Context, Depends(_context)]


async def found_job(
    request: Request,
    reference: Annotated[
        str, Path(alias="id", description="An id, or `@name` for the newest converged of a name.")
    ],
) -> JobRow:
    context = await _context(request)
    row = await context.read(context.find, unquote(reference))
    note(job=row.id)
    return narrowed(row, request.query_params.get("part"))


def narrowed(row: JobRow, part: str | None) -> JobRow:
    """The row with the part that a request has chosen, in its address or in its body."""
    if part is None or part == row.part:
        return row
    if row.part is not None:
        raise InputError("The address and the body name different parts.", ("part",))
    if not row.has_parts:
        raise InputError("The fit was made without 'by', so it has no parts.", ("part",))
    return replace(row, part=part)


FoundJob = Annotated[JobRow, Depends(found_job)]
