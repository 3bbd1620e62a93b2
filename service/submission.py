"""Accepts a fit as a job."""

import uuid
from typing import NamedTuple, Self

from bayesd.inference import engine
from bayesd.inference.many.division import divide
from bayesd.inference.model.model import Model
from bayesd.inference.preparation import Task, prepare
from bayesd.inference.tables.table import Table
from bayesd.schemas.errors import InputError, QueueFullError
from bayesd.schemas.fit import FitRequest
from bayesd.schemas.jobs import Submission
from bayesd.schemas.limits import Limits
from bayesd.service.context import Context
from bayesd.service.submitted import submission_of, submission_of_parts
from bayesd.store.callbacks import owing
from bayesd.store.jobs import FIT, JobRow
from bayesd.store.logs import note

QUICK_SECONDS = 1


def earlier_job(context: Context, key: str | None, fingerprint: str | None) -> JobRow | None:
    row = context.jobs.by_key(key) if key else None
    if row and row.fingerprint != fingerprint:
        message = (
            "This Idempotency-Key was used with another request. A new request needs a new key."
        )
        raise InputError(message, ("header", "Idempotency-Key"))
    return row


def require_room(context: Context) -> None:
    if context.jobs.count_queued() >= context.settings.max_queued_jobs:
        raise QueueFullError(f"You are at {context.settings.describe('max_queued_jobs')}.")


class Accepted(NamedTuple):
    """Work that has passed every check."""

    task: bytes
    submission: Submission
    seconds: float
    """A first guess."""

    @classmethod
    def of(cls, task: Task, model: Model) -> Self:
        engine.check(model, sampling := task.recipe.sampling)
        seconds = engine.expected_seconds(model, sampling)
        return cls(task.to_bytes(), submission_of(task.recipe, model), seconds)

    @classmethod
    def of_request(cls, request: FitRequest, table: Table, limits: Limits) -> Self:
        if request.by:
            divided = divide(request, table, limits)
            seconds = divided.parts.division.share_seconds * len(divided.parts.division.shares)
            work = cls(divided.parts.to_bytes(), submission_of_parts(divided), seconds)
        else:
            work = cls.of(*prepare(request, table, limits))
        work.submission.source = request.source
        work.submission.dropped_lines = table.lines_of(work.submission.dropped_rows)
        return work

    def following(self, earlier: JobRow) -> Self:
        """As an update of that job. Rows that it drops itself are in no line of that source."""
        before = Submission.model_validate(earlier.submission)
        self.submission.source = before.source
        if earlier.part is None and self.submission.dropped_rows == before.dropped_rows:
            self.submission.dropped_lines = before.dropped_lines
        return self


def submit(
    context: Context,
    work: Accepted,
    name: str | None,
    key: str | None = None,
    fingerprint: str | None = None,
    callback: str | None = None,
) -> JobRow:
    packed, submission, seconds = work
    expected_bytes = len(packed) + 8 * submission.size.parameters * submission.size.draws
    context.require_disk(expected_bytes)
    row = context.enqueue(
        job := uuid.uuid4().hex,
        parent=None,
        task=packed,
        file_bytes=expected_bytes,
        route=FIT,
        queue="quick" if seconds <= QUICK_SECONDS else "long",
        name=name,
        idempotency_key=key,
        fingerprint=fingerprint,
        submission=submission.model_dump(),
        **owing(callback),
    )
    if row is None:  # A retry with the same key came in between.
        context.files.remove_all(job)
        return earlier_job(context, key, fingerprint) or submit(
            context, work, name, key, fingerprint, callback
        )
    note(job=job)
    return row
