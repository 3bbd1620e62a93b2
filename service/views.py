"""A row of the job table as a reply."""

from datetime import UTC, datetime

from fastapi import Response

from inference.analysis.questions import QUESTIONS
from schemas.jobs import Job, Progress
from store.jobs import JobRow


def job_view(row: JobRow) -> Job:
    outcome = dict(row.outcome or {})
    timings = {}
    if row.started_at:
        timings = {"queued": row.started_at - row.created_at, **outcome.get("timings", {})}
    if row.finished_at:
        timings["total"] = row.finished_at - row.created_at
    progress = Progress(stage=row.status, fraction=float(row.status == "succeeded"))
    address = f"/jobs/{row.id}"
    return Job(
        **(row.submission or {}),
        **outcome | {"timings": timings},
        id=row.id,
        name=row.name,
        status=row.status,
        progress=row.progress if row.progress and row.status == "running" else progress,
        error=row.error,
        created_at=datetime.fromtimestamp(row.created_at, UTC),
        links={
            "self": address,
            **{route: f"{address}/{route}" for route in ("cancel", *QUESTIONS)},
        },
    )


def job_response(row: JobRow, status: int) -> Response:
    headers = {"Location": f"/jobs/{row.id}"} | ({"Retry-After": "1"} if status == 202 else {})
    return Response(job_view(row).model_dump_json(), status, headers, "application/json")
