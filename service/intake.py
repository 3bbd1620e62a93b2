"""Takes in tables in bounded memory, however many requests bring or name one at once.

A table in use is many times its own size. So a large body arrives in a file, and takes its turn in
memory only when it is whole. A slow or stalled upload therefore holds up no other. The files have
a budget of their own.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile
from typing import Any

from starlette.requests import Request

from bayesd.reading.unpacking import ExpansionError, gunzip
from bayesd.schemas.errors import QueueFullError, TooLargeError, TooSlowError, UnsupportedError
from bayesd.schemas.limits import Limits
from bayesd.store.settings import Settings

SMALL_BYTES = 2**18
_HUGE_BYTES = 2**24
_MOST_SILENT_SECONDS = 60
# Apart, so that a body of a megabyte never queues behind those of a hundred.
_LARGE_TURNS, _HUGE_TURNS = asyncio.Semaphore(4), asyncio.Semaphore(1)

_held: ContextVar[ExitStack] = ContextVar("held")
_spooled: dict[SpooledTemporaryFile[bytes], int] = {}
"""The bytes written to each large body's file, which count until it is closed."""


def _turns(size: int) -> asyncio.Semaphore | None:
    return _HUGE_TURNS if size > _HUGE_BYTES else _LARGE_TURNS if size > SMALL_BYTES else None


async def take_turn(size: int, held: ExitStack) -> None:
    """Waits until a table of this many bytes may be in memory. The turn ends as `held` closes."""
    if turns := _turns(size):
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

    def covers(self, size: int) -> bool:
        """Whether its own turn will do for a table of this many bytes."""
        return size <= self.size or _turns(size) is _turns(self.size)

    async def decode[T](self, decoder: Callable[[bytes], T]) -> T:
        """In a thread, once it is this body's turn."""
        await take_turn(self.size, self.held)
        return await asyncio.to_thread(lambda: decoder(self.read()))

    async def unpack[T](self, reader: Callable[[bytes, Limits], T], limits: Limits) -> T:
        """Like `decode`, for a file that may be compressed, whose size shows only as it is read.

        The reader is held to what the turn allows. If it needs more, the file waits for a larger.
        """
        for most in (SMALL_BYTES, _HUGE_BYTES):
            if self.size <= most < limits.max_body_bytes:
                await take_turn(most, self.held)
                within = limits.model_copy(update={"max_body_bytes": most})
                if found := await asyncio.to_thread(self._attempt, reader, within):
                    return found[0]
                self.held.close()
        await take_turn(limits.max_body_bytes, self.held)
        return await asyncio.to_thread(lambda: reader(self.read(), limits))

    def _attempt[T](self, reader: Callable[[bytes, Limits], T], within: Limits) -> tuple[T] | None:
        self.file.seek(0)
        try:
            found = reader(self.file.read(), within)
        except ExpansionError:
            return None
        self.file.close()
        return (found,)

    def read(self) -> bytes:
        with self.file:
            self.file.seek(0)
            return self.file.read()


def _require_room(file: SpooledTemporaryFile[bytes], size: int, settings: Settings) -> None:
    """A body that is within its own limit always has room alone."""
    others = sum(held for each, held in _spooled.items() if each is not file and not each.closed)
    if others and others + size > settings.waiting_bytes:
        limit = f"the limit of {settings.waiting_bytes:,} bytes (BAYESD_WAITING_BYTES)"
        raise QueueFullError(f"With this one, the large bodies that wait would be past {limit}.")


def file_body(description: str) -> dict[str, Any]:
    """The OpenAPI of a route that takes a file by `received`."""
    content = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
    return {"requestBody": {"description": description, "required": True, "content": content}}


def _is_gzip(request: Request) -> bool:
    coding = request.headers.get("content-encoding", "").lower()
    if coding not in ("", "identity", "gzip", "x-gzip"):
        message = "A body may be compressed only with gzip."
        raise UnsupportedError(message, ("header", "Content-Encoding"))
    return coding.endswith("gzip")


async def _arriving(request: Request, limits: Limits) -> AsyncIterator[bytes]:
    """The parts of the body, unless it takes too long or stalls."""
    now, parts = asyncio.get_running_loop().time, request.stream()
    deadline = now() + limits.max_upload_seconds
    while True:
        until = min(deadline, now() + _MOST_SILENT_SECONDS)
        try:
            async with asyncio.timeout_at(until):
                part = await anext(parts, None)
        except TimeoutError:
            raise TooSlowError(
                f"The body was not whole within {limits.describe('max_upload_seconds')}."
                if until == deadline
                else f"No more of the body came for {_MOST_SILENT_SECONDS} seconds."
            ) from None
        if part is None:
            return
        yield part


async def _unpacked(packed: SpooledTemporaryFile[bytes]) -> AsyncIterator[bytes]:
    with packed:
        packed.seek(0)
        parts = gunzip(packed)
        while part := await asyncio.to_thread(next, parts, b""):
            yield part


@asynccontextmanager
async def _spooling(
    chunks: AsyncIterator[bytes], announced: int, settings: Settings, what: str
) -> AsyncIterator[SpooledTemporaryFile[bytes]]:
    def admit(size: int) -> None:
        if size > settings.max_body_bytes:
            raise TooLargeError(f"{what} is past {settings.describe('max_body_bytes')}.")
        if size > SMALL_BYTES:
            _require_room(file, size, settings)

    # In the data folder, since the temporary one may itself be memory. The file has no name.
    with SpooledTemporaryFile(SMALL_BYTES, dir=str(settings.data_dir)) as file:
        # What is only announced reserves nothing, or idle connections could use up the budget.
        admit(announced)
        try:
            async for chunk in chunks:
                admit(size := file.tell() + len(chunk))
                file.write(chunk)
                if size > SMALL_BYTES:
                    _spooled[file] = size
            yield file
        finally:
            _spooled.pop(file, None)


@asynccontextmanager
async def received(request: Request, settings: Settings) -> AsyncIterator[Body]:
    """The whole body. One that came as gzip is unpacked, and then is like any other."""
    is_gzip, announced = _is_gzip(request), int(request.headers.get("content-length", 0))
    async with AsyncExitStack() as stack:
        spool = stack.enter_async_context
        file = await spool(_spooling(_arriving(request, settings), announced, settings, "The body"))
        if is_gzip:
            _spooled.pop(file, None)  # Or a body that is alone could lack room beside itself.
            file = await spool(_spooling(_unpacked(file), 0, settings, "Unpacked, the body"))
        _held.set(held := stack.enter_context(ExitStack()))
        yield Body(file.tell(), file, held)


def let_go() -> None:
    """Ends the turn of the request in hand, which is about to wait for a job."""
    if held := _held.get(None):
        held.close()
