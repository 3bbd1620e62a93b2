"""What is done to every request before it is routed."""

import re
import time
import uuid
from collections.abc import Collection
from http import HTTPMethod
from urllib.parse import unquote

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.middleware.gzip import DEFAULT_EXCLUDED_CONTENT_TYPES, GZipMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from bayesd.schemas.errors import UnavailableError
from bayesd.schemas.limits import Limits
from bayesd.schemas.results import TABLE_MEDIA_TYPES
from bayesd.service import problems
from bayesd.service.metrics import Metrics
from bayesd.store import netcdf
from bayesd.store.logs import log, subject

SURPLUS = "surplus"
"""The server sets this in a request's state if its connection is past the limit."""

_REQUEST_ID = re.compile(r"[0-9a-fA-F-]{8,64}")
_PROBES = ("/health", "/ready", "/metrics")
# Full-length floats gain too little to be worth the time.
_LEFT_PLAIN = (
    *DEFAULT_EXCLUDED_CONTENT_TYPES,
    netcdf.MEDIA_TYPE,
    TABLE_MEDIA_TYPES["parquet"],
)


def compress(app: ASGIApp) -> ASGIApp:
    """Gzip for clients that accept it, at the quickest level: digits gain little from others."""
    return GZipMiddleware(app, 1024, compresslevel=1, exclude_content_types=_LEFT_PLAIN)


def share(app: ASGIApp, origins: Collection[str]) -> ASGIApp:
    """Lets the pages of these sites read replies (CORS). They send keys, and never cookies."""
    return CORSMiddleware(
        app,
        origins,
        allow_methods=("GET", "POST", "DELETE"),
        allow_headers=("*",),
        allow_private_network=True,
        expose_headers=("Content-Disposition", "Location", "Retry-After", "X-Request-ID"),
    )


def mount_at(app: ASGIApp, root: str) -> ASGIApp:
    """Serves under a proxy's prefix, whether the proxy passes that on or strips it."""

    async def handle(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            scope["root_path"] = root
            if not f"{scope['path']}/".startswith(f"{root}/"):
                scope["path"] = root + scope["path"]
        await app(scope, receive, send)

    return handle


def keep_escaped_slashes(app: ASGIApp) -> ASGIApp:
    """Leaves `%2F` in its segment, as a job's name may hold a slash. The route unquotes it."""

    async def handle(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            segments = map(unquote, scope["raw_path"].split(b"/"))
            scope["path"] = "/".join(s.replace("%", "%25").replace("/", "%2F") for s in segments)
        await app(scope, receive, send)

    return handle


def shed(app: ASGIApp, limits: Limits) -> ASGIApp:
    """Refuses what comes by a connection too many, except the question whether the API lives."""

    async def handle(scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("state", {}).get(SURPLUS) and not scope["path"].endswith("/health"):
            raise UnavailableError(f"The service is at {limits.describe('max_connections')}.")
        await app(scope, receive, send)

    return handle


def record(app: ASGIApp, metrics: Metrics) -> ASGIApp:
    """Gives each request an id, a reply whatever goes wrong, a line in the log and a count."""

    async def handle(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await app(scope, receive, send)
            return
        given = Headers(scope=scope).get("x-request-id", "")
        request = given if _REQUEST_ID.fullmatch(given) else uuid.uuid4().hex
        subject.set(fields := {"request": request})
        started, status = time.perf_counter(), 0

        async def send_marked(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                ours = [
                    (b"x-request-id", request.encode()),
                    (b"x-content-type-options", b"nosniff"),
                ]
                message["headers"] = [*message.get("headers", ()), *ours]
            await send(message)

        try:
            await app(scope, receive, send_marked)
        except Exception as error:
            reply = problems.respond(problems.explain(error))
            if not status:
                await reply(scope, receive, send_marked)
        # The route's pattern, and not the address, which may hold a name or a column.
        route = getattr(scope.get("route"), "path", "other")
        method = scope["method"] if scope["method"] in HTTPMethod else "other"
        seconds = time.perf_counter() - started
        metrics.count_request(method, route, status, seconds)
        if route not in _PROBES:
            answered = {"method": method, "route": route, "status": status}
            subject.set(fields | answered | {"seconds": round(seconds, 4)})
            log.info("Answered a request.")

    return handle
