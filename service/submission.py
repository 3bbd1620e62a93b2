"""Accepts a fit as a job."""

import uuid

from bayesd.inference import engine
from bayesd.inference.model.model import Model
from bayesd.inference.preparation import Task
from bayesd.schemas.errors import InputError, QueueFullError
from bayesd.service.context import Context
from bayesd.service.submitted import submission_of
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


def submit(
    context: Context,
    task: Task,
    model: Model,
    name: str | None,
    key: str | None = None,
    fingerprint: str | None = None,
    callback: str | None = None,
) -> JobRow:
    sampling = task.recipe.sampling
    engine.check(model, sampling)
    packed, submission = task.to_bytes(), submission_of(task.recipe, model)
    expected_bytes = len(packed) + 8 * submission.size.parameters * submission.size.draws
    context.require_disk(expected_bytes)
    row = context.enqueue(
        job := uuid.uuid4().hex,
        parent=None,
        task=packed,
        file_bytes=expected_bytes,
        route=FIT,
        queue="quick" if engine.expected_seconds(model, sampling) <= QUICK_SECONDS else "long",
        name=name,
        idempotency_key=key,
        fingerprint=fingerprint,
        submission=submission.model_dump(),
        **owing(callback),
    )
    if row is None:  # A retry with the same key came in between.
        context.files.remove_all(job)
        return earlier_job(context, key, fingerprint) or submit(
            context, task, model, name, key, fingerprint, callback
        )
    note(job=job)
    return row
