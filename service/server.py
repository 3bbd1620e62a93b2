"""The HTTP server around the application."""

import socket
import sys
from importlib.abc import MetaPathFinder
from typing import cast

import uvicorn
from fastapi import FastAPI
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from bayesd.schemas.errors import Fault, Problem
from bayesd.service import problems
from bayesd.service.app import create_app
from bayesd.store.settings import Settings


class _WithoutPandas(MetaPathFinder):
    """pyarrow loads pandas if it can, for 35 MB and half a second, though no reader needs it."""

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


class _Protocol(HttpToolsProtocol):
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
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        cast(FastAPI, self.config.app).state.context.watcher.release()
        await super().shutdown(sockets)


def serve(settings: Settings, listener: socket.socket) -> None:
    """Answers requests until SIGTERM."""
    sys.meta_path.insert(0, _WithoutPandas())
    config = uvicorn.Config(
        create_app(settings),
        http=_Protocol,
        lifespan="on",  # By default a failure there is ignored, and no reaper would run.
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        ws="none",
        timeout_keep_alive=30,
        timeout_graceful_shutdown=1,
    )
    _Server(config).run([listener])
