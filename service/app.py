"""The FastAPI application."""

import asyncio
import gc
import socket
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import cast

import uvicorn
from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from service import middleware, problems
from service.context import Context
from service.routes import ROUTERS
from store.queue import rehearse
from store.reaper import reap_until
from store.settings import Settings


@asynccontextmanager
async def _background(app: FastAPI) -> AsyncIterator[None]:
    context: Context = app.state.context
    stop, loop = threading.Event(), asyncio.get_running_loop()
    threading.Thread(target=context.watcher.watch_until, args=(stop, loop), daemon=True).start()
    threading.Thread(target=reap_until, args=(stop, context), daemon=True).start()
    threading.Thread(target=rehearse, args=(context.broker,), daemon=True).start()
    yield
    stop.set()


def create_app(settings: Settings) -> FastAPI:
    app: FastAPI = FastAPIOffline(
        title="bayesd",
        version=version("bayesd"),
        summary="Send a Bayesian model and data as JSON; get checked answers.",
        redoc_url=None,
        lifespan=_background,
        swagger_ui_parameters={"validatorUrl": None},
        responses={"4XX": problems.described("A problem (RFC 9457) that names the cause.")},
    )
    app.state.context = Context(settings)
    problems.install(app)
    app.add_middleware(middleware.keep_escaped_slashes)
    app.add_middleware(middleware.refuse_other_sites)
    for router in ROUTERS:
        app.include_router(router)
    return app


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        cast(FastAPI, self.config.app).state.context.watcher.release()
        await super().shutdown(sockets)


def serve(settings: Settings, listener: socket.socket) -> None:
    """Answers requests until SIGTERM."""
    config = uvicorn.Config(
        create_app(settings),
        log_config=None,
        access_log=False,
        timeout_keep_alive=30,
        timeout_graceful_shutdown=1,
    )
    gc.freeze()  # A full collection over all that was imported would stall a request.
    _Server(config).run([listener])
