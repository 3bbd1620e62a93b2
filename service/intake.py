"""Takes in tables in bounded memory, however many requests bring or name one at once.

A table in use is many times its own size. So a large body arrives in a file, and takes its turn in
memory only when it is whole. A slow or stalled upload therefore holds up no other.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile

from starlette.requests import Request

from schemas.errors import TooLargeError
from store.settings import Settings

SMALL_BYTES = 2**18
_HUGE_BYTES = 2**24
# Apart, so that a body of a megabyte never queues behind those of a hundred.
_LARGE_TURNS, _HUGE_TURNS = asyncio.Semaphore(4), asyncio.Semaphore(1)

_held: ContextVar[ExitStack] = ContextVar("held")


async def take_turn(size: int, held: ExitStack) -> None:
    """Waits until a table of this many bytes may be in memory. The turn ends as `held` closes."""
    if size > SMALL_BYTES:
        turns = _HUGE_TURNS if size > _HUGE_BYTES else _LARGE_TURNS
        await turns.acquire()
        held.callback(turns.release)


@dataclass(frozen=True)
class Body:
    size: int
    file: SpooledTemporaryFile[bytes]
    held: ExitStack
    """Closed by `let_go`, or else with the reply."""

    @property
    def is_small(self) -> bool:
        return self.size <= SMALL_BYTES

    async def decode[T](self, decoder: Callable[[bytes], T]) -> T:
        """In a thread, once it is this body's turn."""
        await take_turn(self.size, self.held)
        return await asyncio.to_thread(lambda: decoder(self.read()))

    def read(self) -> bytes:
        with self.file:
            self.file.seek(0)
            return self.file.read()


@asynccontextmanager
async def received(request: Request, settings: Settings) -> AsyncIterator[Body]:
    def refuse_past(size: int) -> None:
        if size > settings.max_body_bytes:
            raise TooLargeError(f"The body is past {settings.describe('max_body_bytes')}.")

    refuse_past(int(request.headers.get("content-length", 0)))
    # In the data folder, since the temporary one may itself be memory. The file has no name.
    folder = str(settings.data_dir)
    with SpooledTemporaryFile(SMALL_BYTES, dir=folder) as file, ExitStack() as held:
        async for chunk in request.stream():
            refuse_past(file.tell() + len(chunk))
            file.write(chunk)
        _held.set(held)
        yield Body(file.tell(), file, held)


def let_go() -> None:
    """Ends the turn of the request in hand, which is about to wait for a job."""
    if held := _held.get(None):
        held.close()
