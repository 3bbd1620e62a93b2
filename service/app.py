"""The FastAPI application."""

import asyncio
import gc
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from importlib.metadata import version

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from bayesd.service import middleware, problems
from bayesd.service.access import Guard
from bayesd.service.callbacks import deliver_for_ever
from bayesd.service.context import Context
from bayesd.service.description import describe
from bayesd.service.rehearsal import rehearse
from bayesd.service.routes import ROUTERS
from bayesd.service.watcher import LOOK_SECONDS
from bayesd.store import reaper
from bayesd.store.allocator import Trimmer
from bayesd.store.logs import log
from bayesd.store.queue import rehearse_publishing
from bayesd.store.settings import Settings

_RETRY_SECONDS = 0.5
# For `to_thread`, which costs less than Starlette's pool. Most would be waiting for storage.
_THREADS = 40


def _repeat(chore: Callable[[], None], seconds: float, stop: threading.Event) -> None:
    while not stop.is_set():
        try:
            chore()
        except Exception:
            log.exception("A chore failed, and will be tried again.")
            stop.wait(_RETRY_SECONDS)
        stop.wait(seconds)


@asynccontextmanager
async def _background(app: FastAPI) -> AsyncIterator[None]:
    context: Context = app.state.context
    stop, loop = threading.Event(), asyncio.get_running_loop()
    loop.set_default_executor(ThreadPoolExecutor(_THREADS))
    chores: list[tuple[Callable[[], None], float]] = [
        (partial(context.watcher.listen, loop), 0),
        (partial(context.watcher.look, loop), LOOK_SECONDS),
        (reaper.Reminder(context), 0.5),
        (partial(reaper.expire, context), 60),
        (partial(reaper.clear_orphans, context), 3600),
        (context.metrics.count_ended, 5),
        (Trimmer(while_busy=True), 1),
    ]
    for chore, seconds in chores:
        threading.Thread(target=_repeat, args=(chore, seconds, stop), daemon=True).start()
    threading.Thread(target=rehearse_publishing, args=(context.broker,), daemon=True).start()
    await rehearse(app, context)
    gc.freeze()  # A full collection over all that was imported would stall a request.
    gc.enable()
    delivering = context.settings.callback_hosts and asyncio.create_task(deliver_for_ever(context))
    yield
    stop.set()
    if delivering:
        delivering.cancel()


def create_app(settings: Settings) -> FastAPI:
    app: FastAPI = FastAPIOffline(
        title="bayesd",
        version=version("bayesd"),
        summary="Send a Bayesian model and data as JSON; get checked answers.",
        redoc_url=None,
        lifespan=_background,
        swagger_ui_parameters={"validatorUrl": None},
        # It would hand addresses and the text of exceptions to any tracer that is installed.
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.state.context = context = Context(settings)
    problems.install(app)
    # The last to be added is the first to see a request.
    app.add_middleware(middleware.compress)
    app.add_middleware(Guard, context)
    if settings.root_path:
        app.add_middleware(middleware.mount_at, settings.root_path)
    app.add_middleware(middleware.keep_escaped_slashes)
    app.add_middleware(middleware.shed, settings)
    app.add_middleware(middleware.record, context.metrics)
    if settings.allowed_origins:  # Outermost, so that a page can read errors too.
        app.add_middleware(middleware.share, settings.allowed_origins)
    # Not by `include_router`, which builds each route again when a request first passes it.
    app.router.routes += (route for router in ROUTERS for route in router.routes)
    describe(app)
    return app
