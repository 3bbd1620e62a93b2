"""Finds the job that takes its whole machine or container down, and spares those beside it.

A machine that dies leaves no word of the cause, so all the jobs that it ran are held, and run
again one at a time. One that is lost a second time fails. If jobs that were never lost before went
down with it, it first waits for them, and is cleared unless they all succeed.
"""

import time
from collections import defaultdict

from bayesd.schemas.errors import FitError
from bayesd.store.jobs import QUEUES, SHARE, JobRow, Jobs
from bayesd.store.workers import Workers, machine_of

MOST_LOSSES = 2
_VERDICT = FitError(
    f"The machine or container that ran the job went down {MOST_LOSSES} times, most likely as the "
    "job took all its memory. Try fewer draws or a smaller model."
)


def requeue_silent(jobs: Jobs, workers: Workers, lease_seconds: float) -> None:
    """Takes back the jobs whose leases have run out, and lets held ones have their turns."""
    now = time.time()
    # A machine's leases end moments apart, so those that are halfway there are looked at too.
    if silent := jobs.due_by(now + lease_seconds / 2):
        living = workers.starts(seen_since=now - lease_seconds / 2)
        lost = defaultdict(list)
        for row in silent:
            assert row.worker and row.started_at and row.due_at
            # A container that was started again has workers of the same names.
            if living.get(row.worker, now) > row.started_at:
                lost[machine_of(row.worker)].append(row)
            elif row.due_at < now:
                jobs.interrupt(row)
        for rows in lost.values():
            if all((row.due_at or 0) < now for row in rows):
                jobs.hold(rows, now)
    for numbers in {tuple(row.lost_with or ()) for row in jobs.held()}:
        _review(jobs, list(numbers))


def _place(row: JobRow) -> tuple[bool, int, int]:
    """Shares go first, as their job would wait for them; and then what is soonest done."""
    return row.route != SHARE, QUEUES.index(row.queue), row.number


def _review(jobs: Jobs, numbers: list[int]) -> None:
    """Takes the next step with the jobs of one loss. Reapers that do so together take the same."""
    rows = [row for row in jobs.numbered(numbers) if row.lost_with == numbers]
    unfinished = [row for row in rows if not row.finished]
    if not all(row.is_held for row in unfinished):
        return
    if waiting := [row for row in unfinished if row.losses < MOST_LOSSES]:
        jobs.release(min(waiting, key=_place))
        return
    for accused in unfinished:
        if sum(row.status == "succeeded" for row in rows) == len(numbers) - 1:
            jobs.fail_held(accused, _VERDICT.problem())
        else:
            jobs.release(accused)
