"""The table in which workers say that they are alive."""

import time
from dataclasses import dataclass

import sqlalchemy as sa

from bayesd.store.database import workers
from bayesd.store.jobs import QUEUES, Queue
from bayesd.store.settings import Settings

_FORGOTTEN_SECONDS = 3600
# Where a job may run for an hour, each worker keeps a process that no one owner can fill.
SPARE: dict[Queue, int] = {"quick": 0, "results": 1, "long": 1}


def pool_size(settings: Settings, queue: Queue) -> int:
    """The processes of a worker. An owner can use two at least, so that no job blocks a queue."""
    several = max(2, settings.workers)
    # A quick job spends a good part of its time waiting for the disk.
    return (2 * several if queue == "quick" else several) + SPARE[queue]


@dataclass(frozen=True)
class Capacity:
    """What the living workers of a queue can run at once."""

    processes: int
    share: int
    """How many of them one owner may use."""


def machine_of(worker: str) -> str:
    return worker.partition("@")[2]


class Workers:
    def __init__(self, engine: sa.Engine, lease_seconds: float) -> None:
        self._engine = engine
        self._lease_seconds = lease_seconds

    def report_alive(
        self, worker: str, queue: Queue, started_at: float = 0, processes: int = 0
    ) -> None:
        now = time.time()
        state = {"seen_at": now, "started_at": started_at, "processes": processes}
        with self._engine.connect() as connection:
            known = workers.update().where(workers.c.name == worker).values(state)
            if not connection.execute(known).rowcount:
                forgotten = workers.c.seen_at < now - _FORGOTTEN_SECONDS
                connection.execute(workers.delete().where(forgotten))
                connection.execute(workers.insert().values(name=worker, queue=queue, **state))

    def remove(self, worker: str) -> None:
        with self._engine.connect() as connection:
            connection.execute(workers.delete().where(workers.c.name == worker))

    def starts(self, seen_since: float) -> dict[str, float]:
        """When each worker started, of those that have been seen since then."""
        query = sa.select(workers.c.name, workers.c.started_at)
        with self._engine.connect() as connection:
            rows = connection.execute(query.where(workers.c.seen_at > seen_since))
            return {name: started_at or 0 for name, started_at in rows}

    def _alive(self, since: float = 0) -> sa.ColumnElement[bool]:
        return workers.c.seen_at > max(since, time.time() - self._lease_seconds)

    def capacity(self, queue: Queue, without: str = "") -> Capacity:
        query = sa.select(workers.c.processes).where(workers.c.queue == queue, self._alive())
        with self._engine.connect() as connection:
            pools = list(filter(None, connection.scalars(query.where(workers.c.name != without))))
        return Capacity(sum(pools), sum(pools) - SPARE[queue] * len(pools))

    def unserved_queues(self, host: str | None = None, since: float = 0) -> list[Queue]:
        """Those with no living worker, or with none on that host or heard from since then."""
        alive = self._alive(since)
        if host:
            alive &= workers.c.name.endswith(f"@{host}", autoescape=True)
        with self._engine.connect() as connection:
            served = set(connection.scalars(sa.select(workers.c.queue).where(alive)))
        return [queue for queue in QUEUES if queue not in served]
