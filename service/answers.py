"""Answers a question about a fit: here if that is cheap, and otherwise on a worker."""

import time
from asyncio import to_thread
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from fastapi import Request as HttpRequest
from fastapi import Response
from fastapi.responses import FileResponse
from pydantic import ValidationError

from bayesd.inference.analysis.context import QuestionContext
from bayesd.inference.analysis.questions import QUESTIONS
from bayesd.inference.fit import BY_ELEMENT
from bayesd.inference.tables.table import Table
from bayesd.schemas.base import Request
from bayesd.schemas.data import WithData
from bayesd.schemas.errors import ConflictError, DamagedError, JobDeletedError, Problem
from bayesd.schemas.jobs import Job
from bayesd.schemas.results import TABLE_MEDIA_TYPES, Document, TablePatience
from bayesd.service import problems
from bayesd.service.bodies import JsonRoute
from bayesd.service.context import Context, found_job
from bayesd.service.opening import open_fit, open_job, require_rows_of_part, size_of
from bayesd.service.submission import require_room
from bayesd.service.views import job_response
from bayesd.store.backend import IN_ROW_BYTES
from bayesd.store.documents import encode, key_of
from bayesd.store.fits import MAPPED_BYTES
from bayesd.store.integrity import Damage
from bayesd.store.jobs import JobRow
from bayesd.store.logs import log

CHEAP_SECONDS = 0.15
PENDING: dict[int | str, dict[str, Any]] = {
    202: {"model": Job, "description": "Not ready within `wait`; repeat the request."}
}
AS_TABLE: dict[int | str, dict[str, Any]] = {
    200: {"content": {kind.partition(";")[0]: {} for kind in TABLE_MEDIA_TYPES.values()}}
}


class _NoResult(Exception):
    """The reply is something else than the result: a job to wait for, or a worker's failure."""

    def __init__(self, response: Response) -> None:
        self.response = response


class ResultRoute(JsonRoute):
    async def before_turn(self, request: HttpRequest) -> None:
        """New rows are of no use until their fit has ended. The route gets the rest of `wait`."""
        with suppress(ValidationError):  # The route will report it.
            options = dict(request.query_params)
            deadline = time.monotonic() + TablePatience.model_validate(options).wait
            if reference := request.path_params.get("id"):
                row = await found_job(request, reference)
                await finished_fit(request.scope["context"], row, deadline)
                options["wait"] = f"{max(0, deadline - time.monotonic()):f}"
                request.scope["query_string"] = urlencode(options).encode()

    def get_route_handler(self) -> Callable[[HttpRequest], Any]:
        handle = super().get_route_handler()

        async def handle_or_defer(request: HttpRequest) -> Any:
            try:
                return await handle(request)
            except _NoResult as instead:
                return instead.response

        return handle_or_defer


class LargeFile(FileResponse):
    chunk_size = 2**20  # Each is read in another thread.


@dataclass(frozen=True)
class Delegated:
    """A result that a worker computes."""

    fit: JobRow
    result: JobRow


type Work = Document | LargeFile | Delegated


def _require_succeeded(row: JobRow) -> None:
    if row.status == "failed":
        raise ConflictError(f"Job {row.id} failed: {Problem.model_validate(row.error).detail}")
    if row.status == "canceled":
        raise ConflictError(f"Job {row.id} was canceled, so it has no results.")


async def finished_fit(context: Context, row: JobRow, deadline: float) -> JobRow:
    row = await context.settle(row, deadline - time.monotonic())
    if not row.finished:
        raise _NoResult(await job_response(context, row, 202))
    _require_succeeded(row)
    return row


def _key(row: JobRow, route: str, request: Request) -> str:
    return key_of(row.id if row.part is None else f"{row.id} {row.part!r}", route, request)


def obtain(context: Context, row: JobRow, route: str, request: Request) -> Work:
    question, key = QUESTIONS[route], _key(row, route, request)
    table = context.table(request) if isinstance(request, WithData) and request.has_data else None
    question_context = QuestionContext(context.settings, table=table)
    if table:
        require_rows_of_part(context, row, table)
    size = size_of(context, row)
    if size.parts and not question.of_parts:
        open_fit(context, row)  # Which asks for a part.
    is_mapped = BY_ELEMENT in (row.outcome or {}) and (row.file_bytes or 0) > MAPPED_BYTES
    opener = partial(open_fit, context, row)
    if question.seconds(size, request, question_context, opener, is_mapped) > CHEAP_SECONDS:
        result = context.jobs.get(key)
        if result and result.outcome:
            if found := _stored(context, result):
                return found
            result = None
        return Delegated(row, result or _delegate(context, row, key, route, request, table))
    return context.documents.get(
        key, lambda: encode(question.answer(open_job(context, row), request, question_context))
    )


def _delegate(
    context: Context, fit: JobRow, key: str, route: str, request: Request, table: Table | None
) -> JobRow:
    """Rows that came with the request go to the worker packed, as its task."""
    require_room(context)
    sent = None if isinstance(request, WithData) and request.dataset else table
    options = request.model_dump_json(exclude=None if sent else {"data"}, warnings=False)
    task = sent.to_bytes() if sent else b""
    # An answer has a budget of its own, so a full owner can still ask.
    if len(task) > IN_ROW_BYTES:
        context.require_disk(len(task))
    added = context.enqueue(
        key,
        fit.id,
        task,
        route=route,
        request=options,
        queue="results",
        file_bytes=len(task),
        submission={"part": fit.part},
    )
    if result := added or context.jobs.get(key):
        return result
    raise JobDeletedError


def _stored(context: Context, result: JobRow) -> Document | LargeFile | None:
    """A worker's answer. Unless it is known to be intact, it is dropped, to be computed again."""
    assert result.outcome is not None
    media_type, expected = result.outcome["media_type"], result.file_checksum
    if result.file and expected is not None:
        with suppress(Damage, FileNotFoundError):
            path = context.files.verified(result.folder, result.file, expected, result.file_bytes)
            return LargeFile(path, media_type=media_type)
    elif (content := context.jobs.reply(result)) is not None:
        return Document(content, media_type)
    log.warning("A stored answer is damaged, missing or without a checksum, and is dropped.")
    context.jobs.delete(result.id)
    if result.file:
        context.files.remove(result.folder, result.file)
    return None


async def _collect(context: Context, work: Work, deadline: float) -> Document | LargeFile:
    """If a worker computes it: once that has ended, from its row or as its file."""
    if not isinstance(work, Delegated):
        return work
    result = await context.settle(work.result, deadline - time.monotonic())
    if not result.finished:
        raise _NoResult(await job_response(context, work.fit, 202, result))
    if result.outcome is None:
        # The failure is reported once; the same request afterwards is tried afresh.
        await to_thread(context.jobs.delete, result.id)
        raise _NoResult(problems.respond(Problem.model_validate(result.error)))
    if found := await to_thread(_stored, context, result):
        return found
    if (fit := await context.read(context.jobs.get, work.fit.id)) and fit.file:
        raise DamagedError("The stored answer is damaged or missing. Repeat the request.")
    raise JobDeletedError


async def content_of(context: Context, work: Work, deadline: float) -> bytes:
    found = await _collect(context, work, deadline)
    if isinstance(found, Document):
        return found.content
    try:
        return await to_thread(Path(found.path).read_bytes)
    except FileNotFoundError:
        raise JobDeletedError from None


def respond(document: Document) -> Response:
    return Response(document.content, media_type=document.media_type)


async def answer(
    context: Context, row: JobRow, route: str, request: Request, wait: float
) -> Response:
    deadline = time.monotonic() + wait
    row = await finished_fit(context, row, deadline)
    is_stored = route == "summary" and _key(row, route, request) == row.summary_key
    if is_stored and (summary := await context.read(context.jobs.reply, row)):
        return Response(summary, media_type="application/json")
    work = await to_thread(obtain, context, row, route, request)
    found = await _collect(context, work, deadline)
    return respond(found) if isinstance(found, Document) else found
