"""The job table. It is the truth about every job; the broker only wakes a worker.

Each change of state is one conditional statement, so that two processes cannot both make it.
"""

import time
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import sqlalchemy as sa

from bayesd.schemas.errors import FitError, Problem
from bayesd.schemas.jobs import UNFINISHED, Progress, Status
from bayesd.store.database import LOCAL_OWNER, jobs
from bayesd.store.integrity import checksum
from bayesd.store.turns import NEXT

type Queue = Literal["quick", "results", "long"]
QUEUES: tuple[Queue, ...] = ("quick", "results", "long")

FIT, SHARE = "fit", "share"
"""The routes of a job, and of some of its parts. Any other row is a result."""
MOST_CRASHES = 2
MOST_INTERRUPTIONS = 20
# A queued job's message is repeated after a quarter of its age, within these seconds.
REMINDER_SECONDS = (3.0, 20.0)
# Only the head of a queue is reminded, so that a backlog does not flood the broker.
REMINDED_AT_ONCE = 100
ANY_NUMBER = 2**30


@dataclass(frozen=True, slots=True)
class JobRow:
    number: int
    id: str
    owner: str
    parent: str | None
    route: str
    request: str | None
    name: str | None
    idempotency_key: str | None
    fingerprint: str | None
    submission: dict[str, Any] | None
    status: Status
    queue: Queue
    worker: str | None
    attempt: int
    crashes: int
    interruptions: int
    losses: int
    lost_with: list[int] | None
    due_at: float | None
    created_at: float
    started_at: float | None
    finished_at: float | None
    progress: dict[str, Any] | None
    error: dict[str, Any] | None
    outcome: dict[str, Any] | None
    converged: bool | None
    file: str | None
    file_bytes: int | None
    summary_key: str | None
    file_checksum: int | None
    reply_checksum: int | None
    task_checksum: int | None
    callback_url: str | None
    callback: dict[str, Any] | None
    callback_due_at: float | None
    ticket: str | None
    task: bytes | None = None
    """Only a claim reads it. Without it, the task is a file."""
    part: str | None = None
    """No column: the part of the fit that a request has chosen."""

    @property
    def has_parts(self) -> bool:
        return self.route == FIT and bool((self.submission or {}).get("size", {}).get("parts"))

    @property
    def finished(self) -> bool:
        return self.status not in UNFINISHED

    @property
    def is_held(self) -> bool:
        """Whether it waits for other jobs that were lost with its machine."""
        return self.status == "queued" and self.due_at is None

    @property
    def folder(self) -> str:
        """A result's file lies with those of its fit."""
        return self.parent or self.id


def _ending(status: Status, **values: Any) -> dict[str, Any]:
    released = dict.fromkeys(("due_at", "task", "file_bytes"))
    return {"status": status, "finished_at": time.time(), **released, **values}


def _failure(problem: Problem) -> dict[str, Any]:
    return _ending("failed", error=problem.model_dump())


def _attempts(*rows: JobRow) -> sa.ColumnElement[bool]:
    """These rows, unless they have been claimed again since they were read."""
    pairs = [(row.number, row.attempt) for row in rows]
    return sa.tuple_(jobs.c.number, jobs.c.attempt).in_(pairs)


def _requeued(**values: Any) -> dict[str, Any]:
    return {"status": "queued", "due_at": time.time(), "worker": None, "progress": None, **values}


_COLUMNS = [column for column in jobs.c if column.name not in ("reply", "task")]
_parents = jobs.alias("parents")
_SELECT = sa.select(*_COLUMNS)
NO_ROW = JobRow(*[None] * len(_COLUMNS))  # type: ignore[arg-type]

# What every job runs is built once, as building a statement costs more than running it.
# An insert or an update takes the columns that it sets as further parameters.
_ADD = jobs.insert().returning(*_COLUMNS)
_OWN = _SELECT.where(jobs.c.owner == sa.bindparam("whose"))
_GET = _OWN.where(jobs.c.id == sa.bindparam("job"))
_BY_KEY = _OWN.where(jobs.c.idempotency_key == sa.bindparam("key"))
_NEWEST = (
    _OWN.where(jobs.c.name == sa.bindparam("named"), jobs.c.converged)
    .order_by(jobs.c.number.desc())
    .limit(1)
)
_OWN_IN_QUEUES = sa.or_(*(jobs.c.queue == queue for queue in QUEUES)) & (
    jobs.c.owner == sa.bindparam("whose")
)
# The parent comes first, since an index has it, and so a fit's row need not be read.
_IS_SHARE = jobs.c.parent.is_not(None) & (jobs.c.route == SHARE)
_COUNT_QUEUED = sa.select(sa.func.count()).where(
    jobs.c.status == "queued", _OWN_IN_QUEUES, ~_IS_SHARE
)
_STORED_BYTES = sa.select(sa.func.sum(jobs.c.file_bytes)).where(_OWN_IN_QUEUES)
_REPLY = sa.select(jobs.c.reply).where(jobs.c.number == sa.bindparam("row"))
_UNFINISHED = sa.select(jobs.c.number).where(
    jobs.c.number.in_(sa.bindparam("among", expanding=True)), jobs.c.finished_at.is_(None)
)
_FINISHED_SINCE = _SELECT.where(jobs.c.finished_at > sa.bindparam("since"))
_OVERDUE = _SELECT.where(jobs.c.status == "queued", jobs.c.due_at <= sa.bindparam("now")).limit(1)
_DUE_BY = _SELECT.where(jobs.c.status == "running", jobs.c.due_at < sa.bindparam("moment"))
_IS_HELD = (jobs.c.status == "queued") & jobs.c.due_at.is_(None)
_HELD = _SELECT.where(_IS_HELD)
_CLAIM = (
    jobs.update()
    .where(jobs.c.number == NEXT.scalar_subquery())
    # The choice may be out of date by the time that PostgreSQL has locked the row.
    .where(jobs.c.status == "queued", jobs.c.queue == sa.bindparam("from_queue"))
    .where(jobs.c.due_at.is_not(None))
    .values(status="running", attempt=jobs.c.attempt + 1)
    .returning(*_COLUMNS, jobs.c.task)
)
_UPDATE_HELD = (
    jobs.update()
    .where(jobs.c.number == sa.bindparam("row"), jobs.c.attempt == sa.bindparam("by_attempt"))
    .where(jobs.c.status == "running")
    .returning(*_COLUMNS)
)


class Jobs:
    """What the API adds, finds or removes is one owner's. Workers and the reaper see every row."""

    def __init__(self, engine: sa.Engine, lease_seconds: float, owner: str = LOCAL_OWNER) -> None:
        self._engine = engine
        self._lease_seconds = lease_seconds
        self._owner = owner

    def _rows(self, statement: sa.Executable, **parameters: Any) -> list[JobRow]:
        with self._engine.connect() as connection:
            return [JobRow(*row) for row in connection.execute(statement, parameters)]

    def _one(self, statement: sa.Executable, **parameters: Any) -> JobRow | None:
        return next(iter(self._rows(statement, **parameters)), None)

    def _update(self, where: sa.ColumnElement[bool], values: dict[str, Any]) -> list[JobRow]:
        return self._rows(jobs.update().where(where).values(values).returning(*_COLUMNS))

    def _update_held(self, row: JobRow, values: dict[str, Any]) -> JobRow | None:
        """Changes nothing unless this attempt is still the current one."""
        return self._one(_UPDATE_HELD, row=row.number, by_attempt=row.attempt, **values)

    def rehearse(self) -> None:
        """Runs the statements of a job's life on no job, as each is compiled on its first use."""
        self.get("")
        self.count_queued()
        self.claim("", "quick", "", share=0)
        self.succeed(NO_ROW, "", 0, {})
        self.reply(NO_ROW)

    # What the API does.

    def add(self, **values: Any) -> JobRow | None:
        """None if the id or the idempotency key is taken, or the parent is gone."""
        now = time.time()
        queued = {"status": "queued", "created_at": now, "due_at": now + REMINDER_SECONDS[0]}
        try:
            return self._one(_ADD, owner=self._owner, **queued | values)
        except sa.exc.IntegrityError:
            return None

    def add_succeeded(
        self, outcome: dict[str, Any], route: str = FIT, **values: Any
    ) -> JobRow | None:
        """Like `add`, for work that is done and whose file is stored."""
        values = _ending("succeeded", outcome=outcome, converged=outcome.get("converged"), **values)
        now = values["finished_at"]
        return self.add(route=route, queue="quick", created_at=now, started_at=now, **values)

    def get(self, job: str) -> JobRow | None:
        return self._one(_GET, whose=self._owner, job=job)

    def by_key(self, idempotency_key: str) -> JobRow | None:
        return self._one(_BY_KEY, whose=self._owner, key=idempotency_key)

    def newest_converged(self, name: str) -> JobRow | None:
        return self._one(_NEWEST, whose=self._owner, named=name)

    def page(
        self, name: str | None, status: Status | None, before: int | None, limit: int
    ) -> list[JobRow]:
        query = _OWN.where(jobs.c.parent.is_(None))
        if name is not None:
            query = query.where(jobs.c.name == name)
        if status is not None:
            query = query.where(jobs.c.status == status)
        if before is not None:
            query = query.where(jobs.c.number < sa.literal(before, sa.BigInteger))
        return self._rows(query.order_by(jobs.c.number.desc()).limit(limit), whose=self._owner)

    def unfinished(self, among: Collection[int]) -> set[int]:
        with self._engine.connect() as connection:
            return set(connection.scalars(_UNFINISHED, {"among": list(among)}))

    def reply(self, row: JobRow) -> bytes | None:
        """The reply that is kept in the row, or None unless it is known to be intact."""
        with self._engine.connect() as connection:
            reply = connection.scalar(_REPLY, {"row": row.number})
        return reply if isinstance(reply, bytes) and checksum(reply) == row.reply_checksum else None

    def record_checksum(self, row: JobRow, file_checksum: int) -> None:
        self._update(jobs.c.number == row.number, {"file_checksum": file_checksum})

    def count_queued(self) -> int:
        """Of the rows that the owner has asked for, and so no shares."""
        with self._engine.connect() as connection:
            return int(connection.execute(_COUNT_QUEUED, {"whose": self._owner}).scalar_one())

    def stored_bytes(self) -> int:
        """Those of fits and results, with what the unfinished ones are expected to take."""
        with self._engine.connect() as connection:
            return int(connection.scalar(_STORED_BYTES, {"whose": self._owner}) or 0)

    def count_running(self, queue: Queue) -> Counter[str]:
        """By owner, for all of them."""
        query = sa.select(jobs.c.owner).where(jobs.c.status == "running", jobs.c.queue == queue)
        with self._engine.connect() as connection:
            return Counter(connection.scalars(query))

    def cancel(self, job: str) -> JobRow | None:
        self._update(self._own(job) & jobs.c.status.in_(UNFINISHED), _ending("canceled"))
        if (row := self.get(job)) and row.has_parts:
            self.drop_spent_shares()
        return row

    def release_file(self, job: str) -> None:
        """Begins a deletion, so that no reader takes the file for one that has gone missing."""
        self._update(self._own(job), {"file": None})

    def delete(self, job: str) -> None:
        self._rows(jobs.delete().where(self._own(job)).returning(*_COLUMNS))

    def _own(self, job: str) -> sa.ColumnElement[bool]:
        return (jobs.c.id == job) & (jobs.c.owner == self._owner)

    # What the metrics read.

    def count_unfinished(self) -> dict[tuple[Queue, Status], tuple[int, float]]:
        """How many there are, and when the oldest was accepted."""
        kind = (jobs.c.queue, jobs.c.status)
        query = sa.select(*kind, sa.func.count(), sa.func.min(jobs.c.created_at))
        with self._engine.connect() as connection:
            rows = connection.execute(query.where(jobs.c.status.in_(UNFINISHED)).group_by(*kind))
            return {(queue, status): (count, oldest) for queue, status, count, oldest in rows}

    def finished_since(self, moment: float) -> list[JobRow]:
        return self._rows(_FINISHED_SINCE, since=moment)

    # What a worker does.

    def claim(
        self, ticket: str, queue: Queue, worker: str, share: int = ANY_NUMBER
    ) -> JobRow | None:
        """Takes the row whose turn it is, if any, of an owner with fewer than `share` running."""
        while True:
            now = time.time()
            lease = {"worker": worker, "started_at": now, "due_at": now + self._lease_seconds}
            row = self._one(_CLAIM, from_queue=queue, share=share, ticket=ticket, **lease)
            if row or not self.has_claimable(queue, share):  # Or another was quicker to that row.
                return row

    def has_claimable(self, queue: Queue, share: int) -> bool:
        with self._engine.connect() as connection:
            return connection.scalar(NEXT, {"from_queue": queue, "share": share}) is not None

    def renew(self, row: JobRow, progress: Progress) -> bool:
        values = {"due_at": time.time() + self._lease_seconds, "progress": progress.model_dump()}
        return bool(self._update_held(row, values))

    def succeed(
        self,
        row: JobRow,
        file: str | None,
        file_bytes: int,
        outcome: dict[str, Any],
        reply: bytes | None = None,
        summary_key: str | None = None,
        file_checksum: int | None = None,
    ) -> JobRow | None:
        values = _ending("succeeded", file=file, file_bytes=file_bytes, outcome=outcome)
        values |= {"reply": reply, "summary_key": summary_key, "file_checksum": file_checksum}
        values |= {"reply_checksum": None if reply is None else checksum(reply)}
        return self._update_held(row, values | {"converged": outcome.get("converged")})

    def fail(self, row: JobRow, problem: Problem) -> bool:
        return bool(self._update_held(row, _failure(problem)))

    def move(self, row: JobRow, queue: Queue) -> JobRow | None:
        return self._update_held(
            row, _requeued(queue=queue, due_at=time.time() + REMINDER_SECONDS[0])
        )

    def shares_of(self, job: str) -> list[JobRow]:
        return self._rows(_SELECT.where(jobs.c.parent == job, jobs.c.route == SHARE))

    def withdraw(self, row: JobRow) -> bool:
        """Removes a row that no worker has; even a held one, which may wait for its own job."""
        waiting = (jobs.c.number == row.number) & (jobs.c.status == "queued")
        return bool(self._rows(jobs.delete().where(waiting).returning(*_COLUMNS)))

    def drop_spent_shares(self) -> None:
        """Removes the shares of jobs that have ended, which stops any that are running."""
        ended = sa.exists().where(_parents.c.id == jobs.c.parent, _parents.c.finished_at > 0)
        self._rows(jobs.delete().where(_IS_SHARE, ended).returning(*_COLUMNS))

    def record_crash(self, ticket: str, worker: str) -> bool:
        """The process that took this message has died. False if that was only to stop its job."""
        held = (jobs.c.ticket == ticket) & (jobs.c.worker == worker)
        running = held & (jobs.c.status == "running")
        message = (
            f"The job ended its worker process {MOST_CRASHES} times, most likely by running out of "
            "memory. Try fewer draws or a smaller model."
        )
        return self._retry(running, "crashes", MOST_CRASHES, message)

    def take_back(self, worker: str, *, orderly: bool = False) -> None:
        """The worker is gone. If it was told to stop, that does not count against its jobs."""
        if orderly:
            self._update((jobs.c.worker == worker) & (jobs.c.status == "running"), _requeued())
        else:
            self._interrupt(jobs.c.worker == worker)

    def _interrupt(self, which: sa.ColumnElement[bool], **values: Any) -> None:
        message = f"The job was interrupted {MOST_INTERRUPTIONS} times, as its workers kept dying."
        running = which & (jobs.c.status == "running")
        self._retry(running, "interruptions", MOST_INTERRUPTIONS, message, **values)

    def _retry(
        self, which: sa.ColumnElement[bool], counter: str, most: int, message: str, **values: Any
    ) -> bool:
        count = jobs.c[counter] + 1
        failed = self._update(
            which & (count >= most), _failure(FitError(message).problem()) | {counter: count}
        )
        return bool(failed + self._update(which, _requeued(**{counter: count}, **values)))

    # What the reaper does.

    def due_by(self, moment: float) -> list[JobRow]:
        """The running jobs whose leases end before then."""
        return self._rows(_DUE_BY, moment=moment)

    def interrupt(self, row: JobRow) -> None:
        """Requeues the job, unless its lease has been renewed."""
        self._interrupt(_attempts(row) & (jobs.c.due_at < time.time()))

    def hold(self, rows: Sequence[JobRow], now: float) -> None:
        """Queues the jobs that were lost with one machine, but for no worker to claim yet."""
        # If several had been lost before, this loss does not tell them apart.
        losses = jobs.c.losses + 1 if sum(row.losses > 0 for row in rows) == 1 else 1
        values = {"losses": losses, "lost_with": [row.number for row in rows], "due_at": None}
        self._interrupt(_attempts(*rows) & (jobs.c.due_at < now), **values)

    def held(self) -> list[JobRow]:
        return self._rows(_HELD)

    def numbered(self, numbers: Collection[int]) -> list[JobRow]:
        return self._rows(_SELECT.where(jobs.c.number.in_(numbers)))

    def release(self, row: JobRow) -> None:
        """Lets a held job be claimed, with one loss against it."""
        self._update(_attempts(row) & _IS_HELD, _requeued(losses=1))

    def fail_held(self, row: JobRow, problem: Problem) -> None:
        self._update(_attempts(row) & _IS_HELD, _failure(problem))

    def has_overdue(self) -> bool:
        return bool(self._one(_OVERDUE, now=time.time()))

    def overdue(self, queues: Iterable[Queue]) -> Sequence[JobRow]:
        """The queued jobs that need a message again."""
        now, due = time.time(), []
        for queue in queues:
            queued = (jobs.c.status == "queued") & (jobs.c.queue == queue) & ~_IS_HELD
            oldest = sa.select(jobs.c.number).where(queued).order_by(jobs.c.number)
            head = self._rows(_SELECT.where(jobs.c.number.in_(oldest.limit(REMINDED_AT_ONCE))))
            due += [row for row in head if (row.due_at or 0) <= now]
        return due

    def reminded(self, rows: Sequence[JobRow]) -> None:
        now, (soonest, latest) = time.time(), REMINDER_SECONDS
        pause = min(max((now - max(row.created_at for row in rows)) / 4, soonest), latest)
        waiting = jobs.c.id.in_([row.id for row in rows]) & (jobs.c.status == "queued")
        self._update(waiting, {"due_at": now + pause})

    def evict_results(self, budget_bytes: int, spare_seconds: float) -> list[JobRow]:
        """Removes the oldest results past the budget, but none that may be about to be fetched."""
        # A row counts for something even without a file, so that failures are bounded too.
        size = sa.func.coalesce(jobs.c.file_bytes, 0) + 2**16
        spent = sa.func.sum(size).over(order_by=jobs.c.number.desc()).label("spent")
        results = (
            sa.select(jobs.c.id, spent)
            .where(jobs.c.parent.is_not(None), jobs.c.route != SHARE)
            .subquery()
        )
        past = jobs.c.id.in_(sa.select(results.c.id).where(results.c.spent > budget_bytes))
        stale = jobs.c.finished_at < time.time() - spare_seconds
        return self._rows(jobs.delete().where(past, stale).returning(*_COLUMNS))

    def ended_before(self, moment: float, limit: int) -> list[JobRow]:
        """Old fits, but none that an `@name` points to."""
        named = jobs.alias()
        newest = (
            sa.select(sa.func.max(named.c.number))
            .where(named.c.name.is_not(None), named.c.converged)
            .group_by(named.c.owner, named.c.name)
        )
        old = _SELECT.where(jobs.c.parent.is_(None), jobs.c.finished_at < moment)
        return self._rows(old.where(jobs.c.number.not_in(newest)).limit(limit))

    def in_folders(self, folders: Collection[str]) -> list[JobRow]:
        return self._rows(_SELECT.where(jobs.c.id.in_(folders) | jobs.c.parent.in_(folders)))
