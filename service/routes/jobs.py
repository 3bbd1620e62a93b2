"""Starting, finding, stopping and removing jobs."""

from asyncio import to_thread
from collections.abc import AsyncIterable
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.sse import EventSourceResponse

from bayesd.schemas.errors import ConflictError, InputError, JobDeletedError, NotFoundError
from bayesd.schemas.fit import FitRequest
from bayesd.schemas.jobs import Job, JobPage, JobQuery, JobsQuery, WaitQuery
from bayesd.service.bodies import JsonRoute
from bayesd.service.callbacks import allowed_url
from bayesd.service.context import FoundJob, Shared
from bayesd.service.opening import as_part
from bayesd.service.submission import Accepted, earlier_job, require_room, submit
from bayesd.service.views import current_view, job_response, job_view, next_page
from bayesd.store.jobs import JobRow

_EVENT_SECONDS = 0.25

router = APIRouter(tags=["jobs"], route_class=JsonRoute)


@router.post(
    "/fit",
    status_code=202,
    response_model=Job,
    responses={200: {"model": Job, "description": "The job ended within `wait`."}},
)
async def fit(
    context: Shared,
    body: FitRequest,
    request: Request,
    query: Annotated[WaitQuery, Query()],
    idempotency_key: Annotated[
        str | None, Header(max_length=255, description="A retry with the same key starts nothing.")
    ] = None,
) -> Response:
    """Check a model against its data, and start a job that fits it."""

    def accept() -> JobRow:
        fingerprint = request.state.fingerprint if idempotency_key else None
        if earlier := earlier_job(context, idempotency_key, fingerprint):
            return earlier
        if body.callback:
            allowed_url(body.callback, context.settings)
        require_room(context)
        work = Accepted.of_request(body, context.table(body), context.settings)
        key = idempotency_key or None
        return submit(context, work, body.name, key, fingerprint, body.callback)

    row = await context.settle(await to_thread(accept), query.wait)
    return await job_response(context, row, 200 if query.wait and row.finished else 202)


@router.get("/jobs")
def list_jobs(context: Shared, query: Annotated[JobsQuery, Query()]) -> JobPage:
    """List jobs, newest first."""
    rows = context.jobs.page(query.name, query.status, query.before, query.limit + 1)
    following = next_page(context, "/jobs", query, [row.number for row in rows])
    shown = [job_view(context, row, context.waits.of(row)) for row in rows[: query.limit]]
    return JobPage(jobs=shown, next=following)


@router.get("/jobs/{id}")
async def get_job(context: Shared, row: FoundJob, query: Annotated[JobQuery, Query()]) -> Job:
    """The job's status, progress and plan; with `part`, once it has succeeded, that part's."""
    row = await context.settle(row, query.wait)
    if row.part is not None and row.status == "succeeded":
        row = await to_thread(as_part, context, row)
    return await current_view(context, row)


@router.get("/jobs/{id}/events", response_class=EventSourceResponse)
async def events(context: Shared, row: FoundJob) -> AsyncIterable[Job]:
    """The job as it is now and after each change, as server-sent events, until it has ended."""
    yield (shown := await current_view(context, row))
    with suppress(NotFoundError):  # It was deleted.
        while not (row.finished or context.watcher.released):
            row = await context.settle(row, _EVENT_SECONDS)
            if (job := await current_view(context, row)) != shown:
                yield (shown := job)


def _require_whole(row: JobRow) -> None:
    if row.part is not None:
        raise InputError("This applies to a whole job, and not to one part.", ("query", "part"))


@router.post("/jobs/{id}/cancel")
def cancel(context: Shared, row: FoundJob) -> Job:
    """Stop a job that is queued or running."""
    _require_whole(row)
    after = context.jobs.cancel(row.id)
    if after is None:
        raise JobDeletedError
    if after.status != "canceled":
        raise ConflictError(f"The job has already {after.status}, so it cannot be canceled.")
    context.files.remove_all(row.id)
    return job_view(context, after)


@router.delete("/jobs/{id}", status_code=204)
def delete_job(context: Shared, row: FoundJob) -> None:
    """Remove a job with all its files, and stop it if it is running."""
    _require_whole(row)
    context.metrics.count_ended([context.jobs.cancel(row.id) or row])
    context.delete_job(row.id)
