"""The table in which workers say that they are alive."""

import time

import sqlalchemy as sa

from bayesd.store.database import workers
from bayesd.store.jobs import QUEUES, Queue

_FORGOTTEN_SECONDS = 3600


class Workers:
    def __init__(self, engine: sa.Engine, lease_seconds: float) -> None:
        self._engine = engine
        self._lease_seconds = lease_seconds

    def report_alive(self, worker: str, queue: Queue) -> None:
        now = time.time()
        with self._engine.connect() as connection:
            known = workers.update().where(workers.c.name == worker).values(seen_at=now)
            if not connection.execute(known).rowcount:
                forgotten = workers.c.seen_at < now - _FORGOTTEN_SECONDS
                connection.execute(workers.delete().where(forgotten))
                connection.execute(workers.insert().values(name=worker, queue=queue, seen_at=now))

    def remove(self, worker: str) -> None:
        with self._engine.connect() as connection:
            connection.execute(workers.delete().where(workers.c.name == worker))

    def unserved_queues(self, host: str | None = None) -> list[Queue]:
        """Those with no living worker, or with none on that host."""
        alive = workers.c.seen_at > time.time() - self._lease_seconds
        if host:
            alive &= workers.c.name.endswith(f"@{host}", autoescape=True)
        with self._engine.connect() as connection:
            served = set(connection.scalars(sa.select(workers.c.queue).where(alive)))
        return [queue for queue in QUEUES if queue not in served]
