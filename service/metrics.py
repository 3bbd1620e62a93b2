"""Prometheus metrics. Those of jobs come from the job table, so workers need no port."""

import threading
import time
from collections.abc import Iterable

from cachetools import TTLCache
from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)

from bayesd.schemas.jobs import UNFINISHED
from bayesd.store.jobs import QUEUES, SHARE, JobRow, Jobs
from bayesd.store.workers import Workers

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 900, 3600)
# A row can appear a little after the time that it gives, so each look reaches back this far.
_OVERLAP_SECONDS = 2


class Metrics:
    def __init__(self, jobs: Jobs, workers: Workers) -> None:
        self._jobs = jobs
        self._workers = workers
        self._started_at = self._looked_at = time.time()
        self._counted: TTLCache[int, bool] = TTLCache(10**6, ttl=60)
        self._lock = threading.Lock()
        self._registry = registry = CollectorRegistry()
        disable_created_metrics()  # type: ignore[no-untyped-call]
        ProcessCollector(registry=registry)

        def gauge(name: str, meaning: str) -> Gauge:
            return Gauge(f"bayesd_{name}", meaning, ["queue"], registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"bayesd_{name}", meaning, labels, registry=registry)

        def histogram(name: str, meaning: str, label: str) -> Histogram:
            return Histogram(
                f"bayesd_{name}", meaning, [label], registry=registry, buckets=_SECONDS
            )

        self._depth = {
            "queued": gauge("queue_depth", "Jobs that are waiting."),
            "running": gauge("jobs_running", "Jobs that are running."),
        }
        self._age = gauge("queue_oldest_seconds", "The age of the oldest job that is waiting.")
        self._served = gauge("queue_served", "1 if a worker serves the queue.")
        self._outcomes = counter("jobs", "Jobs that have ended.", "route", "outcome")
        self._retries = counter("job_retries", "Lost attempts of jobs that have ended.", "cause")
        self._waits = histogram("job_wait_seconds", "From acceptance to the last start.", "queue")
        self._durations = histogram("job_duration_seconds", "From that start to the end.", "queue")
        self._requests = counter("requests", "Requests answered.", "method", "route", "status")
        self._latencies = histogram("request_duration_seconds", "Waiting included.", "route")

    def count_request(self, method: str, route: str, status: int, seconds: float) -> None:
        self._requests.labels(method, route, status).inc()
        self._latencies.labels(route).observe(seconds)

    def count_ended(self, about_to_go: Iterable[JobRow] = ()) -> None:
        """Counts each job that has ended since the last look, once."""
        with self._lock:
            now, since = time.time(), max(self._looked_at - _OVERLAP_SECONDS, self._started_at)
            for row in about_to_go or self._jobs.finished_since(since):
                if (row.finished_at or 0) > since and row.number not in self._counted:
                    self._counted[row.number] = True
                    self._count(row)
            self._looked_at = self._looked_at if about_to_go else now

    def _count(self, row: JobRow) -> None:
        if row.route == SHARE:  # Its job counts for it, and most are gone before they are seen.
            return
        self._outcomes.labels(
            row.route, "unconverged" if row.converged is False else row.status
        ).inc()
        self._retries.labels("crash").inc(row.crashes)
        self._retries.labels("interruption").inc(row.interruptions)
        if row.started_at and row.finished_at:
            self._waits.labels(row.queue).observe(row.started_at - row.created_at)
            self._durations.labels(row.queue).observe(row.finished_at - row.started_at)

    def render(self) -> bytes:
        self.count_ended()
        now, counts = time.time(), self._jobs.count_unfinished()
        unserved = self._workers.unserved_queues()
        for queue in QUEUES:
            for status in UNFINISHED:
                self._depth[status].labels(queue).set(counts.get((queue, status), (0, now))[0])
            self._age.labels(queue).set(now - counts.get((queue, "queued"), (0, now))[1])
            self._served.labels(queue).set(queue not in unserved)
        return generate_latest(self._registry)
