"""Answers a question about a fit: here if that is cheap, and otherwise on a worker."""

import hashlib
import time
from functools import partial

from fastapi import Response
from fastapi.responses import FileResponse
from starlette.concurrency import run_in_threadpool

from inference.analysis.inquiry import Inquiry
from inference.analysis.questions import QUESTIONS
from inference.fit import Fit
from schemas.base import Request
from schemas.errors import ConflictError, NotFoundError, Problem
from schemas.jobs import Size
from service import problems
from service.context import Context
from service.submission import require_room
from service.views import job_response
from store import netcdf
from store.documents import encode
from store.jobs import JobRow
from store.queue import publish

CHEAP_SECONDS = 0.15


def require_succeeded(row: JobRow) -> None:
    if row.status == "failed":
        raise ConflictError(f"The job failed: {Problem.model_validate(row.error).detail}")
    if row.status == "canceled":
        raise ConflictError("The job was canceled, so it has no results.")


def open_fit(context: Context, row: JobRow) -> Fit:
    def read() -> Fit:
        try:
            return Fit.from_archive(netcdf.read(context.files.path(row.id, row.file or "")))
        except FileNotFoundError:
            raise NotFoundError("The job's files have been deleted.", ("path", "id")) from None

    return context.fits.get(row.id, read)


async def answer(
    context: Context, row: JobRow, route: str, request: Request, wait: float
) -> Response:
    deadline = time.monotonic() + wait
    row = await context.settle(row, wait)
    if not row.finished:
        return job_response(row, 202)
    require_succeeded(row)
    question, text = QUESTIONS[route], request.model_dump_json()
    key = hashlib.sha256(f"{row.id} {route} {text}".encode()).hexdigest()
    assert row.submission is not None
    if question.seconds(Size(**row.submission["size"]), request, Inquiry()) <= CHEAP_SECONDS:
        document = await run_in_threadpool(
            context.documents.get,
            key,
            lambda: encode(question.answer(open_fit(context, row), request)),
        )
        return Response(document.content, media_type=document.media_type)

    result = await run_in_threadpool(partial(_join_or_start, context, row, key, route, text))
    result = await context.settle(result, deadline - time.monotonic())
    if not result.finished:
        return job_response(row, 202)
    if result.file is None or result.outcome is None:
        # The failure is reported once; the same request afterwards is tried afresh.
        await run_in_threadpool(context.jobs.delete, key)
        return problems.respond(Problem.model_validate(result.error))
    return FileResponse(
        context.files.path(row.id, result.file), media_type=result.outcome["media_type"]
    )


def _join_or_start(context: Context, fit: JobRow, key: str, route: str, request: str) -> JobRow:
    if running := context.jobs.get(key):
        return running
    require_room(context)
    if added := context.jobs.add(
        id=key, parent=fit.id, route=route, request=request, queue="results"
    ):
        publish(context.broker, [added])
        return added
    if running := context.jobs.get(key):
        return running
    raise NotFoundError("The job has been deleted.", ("path", "id"))
