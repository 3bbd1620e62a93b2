"""The HTTP server around the application."""

import asyncio
import socket
import sys
from collections.abc import Callable
from functools import partial
from importlib.abc import MetaPathFinder
from typing import Any, cast

import uvicorn
from fastapi import FastAPI
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from bayesd.schemas.errors import Fault, Problem
from bayesd.schemas.limits import Limits
from bayesd.service import problems
from bayesd.service.app import create_app
from bayesd.service.middleware import SURPLUS
from bayesd.store.confinement import allow_open_files
from bayesd.store.logs import log
from bayesd.store.settings import Settings

# For which a connection may stay open without a whole request line and headers.
_IDLE_SECONDS, _SURPLUS_SECONDS = 30, 2
# Open files other than connections: the database, fits, and connections that are being refused.
_OTHER_FILES = 128


class _WithoutPandas(MetaPathFinder):
    """pyarrow loads pandas if it can, for 35 MB and half a second, though no reader needs it."""

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


class _Protocol(HttpToolsProtocol):
    """Bounds the number of connections, and how long a client can keep one that it does not use.

    uvicorn's own limit answers in plain text, and refuses the connections that it had admitted.
    """

    def __init__(self, limits: Limits, admitted: set["_Protocol"], **options: Any) -> None:
        super().__init__(**options)
        self._limits, self._admitted = limits, admitted
        self._timers: dict[str, asyncio.TimerHandle] = {}

    def _start(self, timer: str, seconds: float, end: Callable[[], None]) -> None:
        self._stop(timer)
        self._timers[timer] = self.loop.call_later(seconds, end)

    def _stop(self, timer: str) -> None:
        if handle := self._timers.pop(timer, None):
            handle.cancel()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        if len(self._admitted) < self._limits.max_connections:
            self._admitted.add(self)
            self._start(
                "head", min(_IDLE_SECONDS, self._limits.max_upload_seconds), transport.close
            )
        else:
            self.app_state = self.app_state | {SURPLUS: True}
            self._start("surplus", _SURPLUS_SECONDS, transport.abort)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._admitted.discard(self)
        for timer in list(self._timers):
            self._stop(timer)

    def on_headers_complete(self) -> None:
        self._stop("head")
        super().on_headers_complete()
        if self not in self._admitted and self.cycle:
            self.cycle.keep_alive = False

    def on_response_complete(self) -> None:
        super().on_response_complete()
        if self.cycle.response_complete:  # uvicorn's timer would stop at the next byte, for good.
            self._start("head", _IDLE_SECONDS, self.transport.close)

    def pause_writing(self) -> None:
        super().pause_writing()
        self._start("reply", self._limits.max_upload_seconds, self.transport.abort)

    def resume_writing(self) -> None:
        super().resume_writing()
        self._stop("reply")

    def send_400_response(self, _: str) -> None:
        """A request that is not HTTP never reaches the application, but gets a problem too."""
        fault = Fault(
            loc=[], message="The request is not valid HTTP, or its address is past 64 KB."
        )
        reply = problems.respond(Problem.of(400, [fault]), {"Connection": "close"})
        lines = (b"HTTP/1.1 400 Bad Request", *map(b": ".join, reply.raw_headers), b"", reply.body)
        self.transport.write(b"\r\n".join(lines))
        self.transport.close()


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, on_start: Callable[[], None]) -> None:
        super().__init__(config)
        self._on_start = on_start

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if self.started:
            self._on_start()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        cast(FastAPI, self.config.app).state.context.watcher.release()
        await super().shutdown(sockets)


def _within_open_files(settings: Settings) -> Settings:
    """Raises the limit on open files, or else lowers that on connections."""
    # A connection may also hold the file of its body or of its reply.
    needed = 2 * settings.max_connections + _OTHER_FILES
    if (allowed := allow_open_files(needed)) == needed:
        return settings
    most = max(1, (allowed - _OTHER_FILES) // 2)
    log.warning("The limit on open files (ulimit -Hn) allows only %d connections.", most)
    return settings.model_copy(update={"max_connections": most})


def serve(settings: Settings, listener: socket.socket, started: Callable[[], None]) -> None:
    """Answers requests until SIGTERM. Calls `started` once it can."""
    sys.meta_path.insert(0, _WithoutPandas())
    settings = _within_open_files(settings)
    config = uvicorn.Config(
        create_app(settings),
        http=cast(type[_Protocol], partial(_Protocol, settings, set())),
        lifespan="on",  # By default a failure there is ignored, and no reaper would run.
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        ws="none",
        timeout_keep_alive=_IDLE_SECONDS,
        timeout_graceful_shutdown=1,
    )
    _Server(config, started).run([listener])
