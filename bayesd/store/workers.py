"""The table in which workers say that they are alive."""

import time

import sqlalchemy as sa

from bayesd.store.database import workers
from bayesd.store.jobs import QUEUES, Queue

_FORGOTTEN_SECONDS = 3600


def machine_of(worker: str) -> str:
    return worker.partition("@")[2]


class Workers:
    def __init__(self, engine: sa.Engine, lease_seconds: float) -> None:
        self._engine = engine
        self._lease_seconds = lease_seconds

    def report_alive(self, worker: str, queue: Queue, started_at: float = 0) -> None:
        now = time.time()
        times = {"seen_at": now, "started_at": started_at}
        with self._engine.connect() as connection:
            known = workers.update().where(workers.c.name == worker).values(times)
            if not connection.execute(known).rowcount:
                forgotten = workers.c.seen_at < now - _FORGOTTEN_SECONDS
                connection.execute(workers.delete().where(forgotten))
                connection.execute(workers.insert().values(name=worker, queue=queue, **times))

    def remove(self, worker: str) -> None:
        with self._engine.connect() as connection:
            connection.execute(workers.delete().where(workers.c.name == worker))

    def starts(self, seen_since: float) -> dict[str, float]:
        """When each worker started, of those that have been seen since then."""
        query = sa.select(workers.c.name, workers.c.started_at)
        with self._engine.connect() as connection:
            rows = connection.execute(query.where(workers.c.seen_at > seen_since))
            return {name: started_at or 0 for name, started_at in rows}

    def unserved_queues(self, host: str | None = None) -> list[Queue]:
        """Those with no living worker, or with none on that host."""
        alive = workers.c.seen_at > time.time() - self._lease_seconds
        if host:
            alive &= workers.c.name.endswith(f"@{host}", autoescape=True)
        with self._engine.connect() as connection:
            served = set(connection.scalars(sa.select(workers.c.queue).where(alive)))
        return [queue for queue in QUEUES if queue not in served]
