"""Word from a worker to the API processes that a job has ended.

A notice only saves time. One that is lost is made up for by a look at the job table.
"""

import uuid
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Protocol

from bayesd.store import pipes


class Notices(Protocol):
    def announce(self, number: int) -> None:
        """Tells all who listen that the row with this number has ended."""

    def receive(self, seconds: float) -> list[int]:
        """Numbers announced since the last call, after waiting up to `seconds` for one."""


class PipedNotices:
    """On one machine: a folder with a named pipe for each listener."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def announce(self, number: int) -> None:
        with suppress(OSError):
            for pipe in self._folder.iterdir():
                if not pipe.suffix and not pipes.send(pipe, b"%d " % number):
                    pipe.unlink(missing_ok=True)

    @cached_property
    def _listener(self) -> int | None:
        self._folder.mkdir(exist_ok=True)
        # It gets its name only once it is open, or it would be taken for a dead process's.
        listener = pipes.listen(draft := self._folder / f"{uuid.uuid4().hex}.part")
        if listener is not None:
            draft.rename(draft.with_suffix(""))
        return listener

    def receive(self, seconds: float) -> list[int]:
        return list(map(int, pipes.receive([self._listener], seconds).split()))
