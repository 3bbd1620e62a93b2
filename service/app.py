"""The FastAPI application."""

import asyncio
import socket
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

import uvicorn
from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from service import problems
from service.context import Context
from service.routes import ROUTERS
from store.reaper import reap_until
from store.settings import Settings


@asynccontextmanager
async def _background(app: FastAPI) -> AsyncIterator[None]:
    context: Context = app.state.context
    stop, loop = threading.Event(), asyncio.get_running_loop()
    threading.Thread(target=context.watcher.watch_until, args=(stop, loop), daemon=True).start()
    threading.Thread(target=reap_until, args=(stop, context), daemon=True).start()
    yield
    stop.set()


def create_app(settings: Settings) -> FastAPI:
    app: FastAPI = FastAPIOffline(
        title="bayesd",
        version=version("bayesd"),
        summary="Send a Bayesian model and data as JSON; get checked answers.",
        redoc_url=None,
        lifespan=_background,
        responses=problems.DESCRIBED,
    )
    app.state.context = Context(settings)
    problems.install(app)
    for router in ROUTERS:
        app.include_router(router)
    return app


def serve(settings: Settings, listener: socket.socket) -> None:
    """Answers requests until SIGTERM."""
    config = uvicorn.Config(
        create_app(settings),
        log_config=None,
        access_log=False,
        timeout_keep_alive=30,
        timeout_graceful_shutdown=1,
    )
    uvicorn.Server(config).run([listener])
