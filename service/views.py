"""A row of the job table as a reply."""

from collections.abc import Sequence
from datetime import UTC, datetime
from urllib.parse import urlencode

from fastapi import Response

from bayesd.inference.analysis.questions import QUESTIONS
from bayesd.schemas.jobs import Job, PageQuery, Progress, Waiting
from bayesd.service.context import Context
from bayesd.store.jobs import JobRow


def job_view(context: Context, row: JobRow, waiting: Waiting | None = None) -> Job:
    outcome = dict(row.outcome or {})
    timings = {}
    if row.started_at:
        timings = {"queued": row.started_at - row.created_at, **outcome.get("timings", {})}
    if row.finished_at:
        timings["total"] = row.finished_at - row.created_at
    progress = Progress(stage=row.status, fraction=float(row.status == "succeeded"))
    address = context.address(f"/jobs/{row.id}")
    chosen = "" if row.part is None else f"?{urlencode({'part': row.part})}"
    return Job(
        **(row.submission or {}) | outcome | {"timings": timings},
        id=row.id,
        name=row.name,
        status=row.status,
        progress=row.progress if row.progress and row.status == "running" else progress,
        waiting=waiting,
        error=row.error,
        created_at=datetime.fromtimestamp(row.created_at, UTC),
        callback=row.callback,
        links={
            "self": address + chosen,
            **{route: f"{address}/{route}" for route in ("cancel", "events")},
            **{route: f"{address}/{route}{chosen}" for route in ("export", *QUESTIONS)},
        },
    )


async def current_view(context: Context, row: JobRow, awaited: JobRow | None = None) -> Job:
    """With what the job waits for; or what `awaited` does, which is a result of it."""
    awaited = awaited or row
    waiting = await context.read(context.waits.of, awaited) if awaited.status == "queued" else None
    return job_view(context, row, waiting)


async def job_response(
    context: Context, row: JobRow, status: int, awaited: JobRow | None = None
) -> Response:
    job = await current_view(context, row, awaited)
    headers = {"Location": job.links["self"]} | ({"Retry-After": "1"} if status == 202 else {})
    return Response(job.model_dump_json(), status, headers, "application/json")


def next_page(context: Context, path: str, query: PageQuery, numbers: Sequence[int]) -> str | None:
    """`numbers` are those of the rows found, of which one more than a page were asked for."""
    if len(numbers) <= query.limit:
        return None
    options = query.model_dump(exclude_none=True) | {"before": numbers[query.limit - 1]}
    return context.address(f"{path}?{urlencode(options)}")
