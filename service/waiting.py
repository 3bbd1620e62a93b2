"""What a queued job waits for."""

from collections import Counter
from contextlib import suppress
from threading import Condition

from cachetools import TTLCache, cached

from bayesd.schemas.jobs import Waiting
from bayesd.store.database import OUTAGES
from bayesd.store.jobs import JobRow, Jobs, Queue
from bayesd.store.workers import Capacity, Workers

# However many clients follow their jobs, the tables are read only this often.
_FRESH_SECONDS = 0.25
_WORK: dict[Queue, str] = {"quick": "quick fits", "results": "costly results", "long": "long jobs"}


class Waits:
    def __init__(self, jobs: Jobs, workers: Workers) -> None:
        @cached(TTLCache(len(_WORK), _FRESH_SECONDS), condition=Condition())
        def state(queue: Queue) -> tuple[Capacity, Counter[str]]:
            return workers.capacity(queue), jobs.count_running(queue)

        self._state = state

    def of(self, row: JobRow) -> Waiting | None:
        """None unless the row is queued. It never fails, as the job has been accepted."""
        if row.status == "queued":
            with suppress(*OUTAGES):
                return _explain(row, *self._state(row.queue))
        return None


def _explain(row: JobRow, capacity: Capacity, running: Counter[str]) -> Waiting:
    work, own = _WORK[row.queue], running[row.owner]
    if row.is_held:
        message = "Waiting for the jobs that were lost with it, which run again one by one."
        return Waiting(reason="recovery", message=message)
    if not capacity.processes:
        message = f"Waiting for a worker for {work}: none is running, or warm yet."
        return Waiting(reason="no_worker", message=message)
    if own >= capacity.share:
        message = f"Waiting for one of your {own} running {work} to end."
        return Waiting(reason="own_jobs", message=message)
    if running.total() >= capacity.processes:
        message = f"Waiting for its turn: all {capacity.processes} processes for {work} are busy."
        return Waiting(reason="busy", message=message)
    return Waiting(reason="dispatch", message="Waiting for the broker to wake a free worker.")
