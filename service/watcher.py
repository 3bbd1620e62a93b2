"""Lets any number of requests wait for their jobs, at the cost of one query."""

import asyncio
import threading
import time
from contextlib import suppress

from store.jobs import Jobs

# The pause between looks is this share of the time that the newest request has waited, so that
# waiting adds little to a job of any length. It is longer when many wait, as a look costs more.
_PAUSE_SHARE = 0.02
_PAUSE_SECONDS = (0.002, 0.05)


class Watcher:
    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs
        self._waiting: dict[asyncio.Event, tuple[str, float]] = {}
        self._wanted = threading.Event()
        self.released = False

    def release(self) -> None:
        """Ends every wait now, so that a stopping service answers rather than hangs up."""
        self.released = True
        for ended in self._waiting:
            ended.set()

    async def wait(self, job: str, seconds: float) -> None:
        """Returns when the job has ended or is gone, or when the time is up."""
        ended = asyncio.Event()
        self._waiting[ended] = (job, time.monotonic())
        self._wanted.set()
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(ended.wait(), seconds)
        finally:
            del self._waiting[ended]

    def watch_until(self, stop: threading.Event, loop: asyncio.AbstractEventLoop) -> None:
        while not stop.is_set():
            self._wanted.clear()
            waiting = self._waiting.copy()
            if not waiting:
                self._wanted.wait(0.2)
                continue
            unfinished = self._jobs.unfinished({job for job, _ in waiting.values()})
            for ended, (job, _) in waiting.items():
                if job not in unfinished:
                    loop.call_soon_threadsafe(ended.set)
            waited = time.monotonic() - max(since for _, since in waiting.values())
            shortest, longest = _PAUSE_SECONDS
            self._wanted.wait(min(max(waited * _PAUSE_SHARE, shortest * len(waiting)), longest))
