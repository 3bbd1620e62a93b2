"""A job, as a client sees it."""

import json
from datetime import datetime
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from bayesd.schemas.base import Label, Reply, Request
from bayesd.schemas.errors import Problem
from bayesd.schemas.fit import Response

Status = Literal["queued", "running", "succeeded", "failed", "canceled"]
UNFINISHED: tuple[Status, ...] = ("queued", "running")
LONGEST_WAIT = 3600


def _as_text(value: object) -> object:
    return json.dumps(value) if isinstance(value, int | float) else value


PartLabel = Annotated[str, BeforeValidator(_as_text), Field(max_length=4000)]


class Progress(Reply):
    stage: str
    fraction: float = Field(description="Of this stage, from 0 to 1.")


class Waiting(Reply):
    """Why work that is queued has not started."""

    reason: Literal["no_worker", "own_jobs", "busy", "recovery", "dispatch"]
    message: str


class Size(Reply):
    rows: int = Field(description="Fitted rows. Responses of one length share theirs.")
    cases: int | None = Field(None, description="What they stand for, if weights repeat them.")
    steps: int | None = Field(None, description="Of all series, if rows depend on earlier ones.")
    parameters: int = Field(description="Entries of the summary.")
    draws: int = Field(description="Over all chains.")
    parts: int | None = Field(None, description="With `by`. The rows and parameters are of all.")


class Submission(Reply):
    """What is known of a job when it is accepted."""

    seed: int
    statements: list[str]
    dropped_rows: list[int] = Field(description="Counted from 0.")
    dropped_lines: list[int] = Field([], description="Theirs in a text file or workbook, from 1.")
    source: str | None = Field(None, description="Where the table came from, if the request said.")
    responses: dict[str, Response] = Field({}, description="How each observed column was read.")
    predictors: dict[str, float | str] = Field(
        {}, description="The other columns that the model uses, each with its first value."
    )
    variables: list[str] = Field([], description="The columns for /effects to change, best first.")
    time: str | None = Field(None, description="The column that orders the rows.")
    by: list[str] = Field([], description="The columns whose parts are each fitted apart.")
    survival: bool = Field(False, description="Whether a response is a time to an event.")
    size: Size


class Outcome(Reply):
    """What is known of a job only when it has succeeded."""

    method: str | None = Field(None, description="The one that was used.")
    plan: str | None = Field(None, description="What was done and why.")
    converged: bool | None = None
    timings: dict[str, float] = Field({}, description="Seconds, by stage.")


class Delivery(Reply):
    """How far a job's callback has come."""

    status: Literal["pending", "delivered", "failed"] = "pending"
    attempts: int = 0
    error: str | None = Field(None, description="Why the last attempt failed.")


class SigningSecret(Reply):
    secret: str = Field(description="`whsec_` and then the key, in base64.")


class Job(Outcome, Submission):
    id: str
    name: str | None
    status: Status
    progress: Progress
    waiting: Waiting | None = Field(
        None, description="While the job is queued; in the 202 of a result, also while that is."
    )
    error: Problem | None
    created_at: datetime
    callback: Delivery | None = None
    links: dict[str, str]


class WaitQuery(Request):
    wait: float = Field(0, ge=0, le=LONGEST_WAIT, description="Seconds to wait for the job's end.")


class PartQuery(Request):
    part: PartLabel | None = Field(None, description="One part of a fit that was made with `by`.")


class JobQuery(WaitQuery, PartQuery):
    pass


class ImportQuery(Request):
    name: Label | None = Field(None, description="As in /fit.")


class PageQuery(Request):
    limit: int = Field(100, ge=1, le=1000)
    before: int | None = Field(None, ge=0, lt=2**63, description="As `next` gives it.")


class JobsQuery(PageQuery):
    name: str | None = None
    status: Status | None = None


class JobPage(Reply):
    jobs: list[Job] = Field(description="Newest first.")
    next: str | None = Field(description="The address of the next page, if there is one.")


class Health(Reply):
    status: Literal["ok"] = "ok"
