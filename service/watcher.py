"""Lets any number of requests wait for their jobs."""

import asyncio
from contextlib import suppress

from cachetools import FIFOCache

from bayesd.store.jobs import Jobs
from bayesd.store.notices import Notices

LOOK_SECONDS = 0.2
_REMEMBERED = 1000


class Watcher:
    """It knows rows by their numbers. `listen` and `look` run in threads, the rest in the loop."""

    def __init__(self, jobs: Jobs, notices: Notices) -> None:
        self._jobs = jobs
        self._notices = notices
        self._waiting: dict[asyncio.Event, int] = {}
        # A job may end after a request has read its row, and before that request waits.
        self._ended: FIFOCache[int, None] = FIFOCache(_REMEMBERED)
        self.released = False

    def release(self) -> None:
        """Ends every wait now, so that a stopping service answers rather than hangs up."""
        self.released = True
        for ended in self._waiting:
            ended.set()

    async def wait(self, number: int, seconds: float) -> None:
        """Returns when the job has ended or is gone, or when the time is up."""
        if self.released or number in self._ended:
            return
        self._waiting[ended := asyncio.Event()] = number
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(ended.wait(), seconds)
        finally:
            del self._waiting[ended]

    def listen(self, loop: asyncio.AbstractEventLoop) -> None:
        if numbers := set(self._notices.receive(seconds=5)):
            loop.call_soon_threadsafe(self._wake, numbers)

    def look(self, loop: asyncio.AbstractEventLoop) -> None:
        """Finds, in one query, the jobs whose end no worker has announced."""
        waited = set(self._waiting.copy().values())
        if numbers := waited and waited - self._jobs.unfinished(waited):
            loop.call_soon_threadsafe(self._wake, numbers)

    def _wake(self, numbers: set[int]) -> None:
        self._ended.update(dict.fromkeys(numbers))
        for ended, number in self._waiting.items():
            if number in numbers:
                ended.set()
