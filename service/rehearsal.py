"""Takes the first steps of a job's trip at start-up, so that the first job is as quick as any.

Parsers are built, statements compiled and routes inspected when they are first used.
"""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import orjson
from fastapi import FastAPI
from fastapi.middleware.asyncexitstack import AsyncExitStackMiddleware
from starlette.types import Message

from bayesd.schemas.errors import BayesdError
from bayesd.service.context import Context
from bayesd.store.database import OUTAGES
from bayesd.store.jobs import NO_ROW, JobRow

_DATA = {"y": [1, 3, 2, 5], "x": [1, 2, 3, 4], "g": ["a", "b", "a", "b"]}
_STATEMENTS = ["y ~ Normal(b * x, s)", "b ~ Normal(0, 1)", "s ~ HalfNormal(1)"]
_REQUESTS: list[tuple[str, str, object]] = [
    ("POST", "/fit", {"model": {"statements": _STATEMENTS}, "data": _DATA}),
    ("POST", "/fit", {"model": {"formula": "y ~ x + (1|g)"}, "data": _DATA}),
    ("GET", "/jobs/-", None),
    ("GET", "/jobs/-/summary", None),
    ("POST", "/jobs/-/predict", {"data": _DATA}),
]


class _Stage(Context):
    """It has the real connections, but its one job is neither stored nor run."""

    def __init__(self, context: Context) -> None:
        vars(self).update(vars(context))

    def enqueue(self, job: str, parent: str | None, task: bytes, **values: Any) -> JobRow:
        self.jobs.add(id=None, parent=parent, task=task, **values)  # Refused for want of an id.
        values |= {"id": job, "status": "queued", "created_at": 0}
        self._row = replace(NO_ROW, **values)
        return self._row

    def find(self, _: str) -> JobRow:
        return self._row


async def rehearse(app: FastAPI, context: Context) -> None:
    stage = _Stage(context)
    with suppress(BayesdError, *OUTAGES):  # The queue may be full, or a limit very low.
        context.keys.all()
        context.jobs.rehearse()
        for method, path, body in _REQUESTS:
            scope = {"type": "http", "method": method, "path": path, "query_string": b"wait=0"}
            await _send(app, scope | {"headers": [], "context": stage}, orjson.dumps(body))


async def _send(app: FastAPI, scope: dict[str, Any], body: bytes) -> None:
    """Straight to the routes, so that it is neither logged nor counted."""

    async def receive() -> Message:
        return {"type": "http.request", "body": body}

    async def ignore(_: Message) -> None:
        pass

    await AsyncExitStackMiddleware(app.router)(scope, receive, ignore)
