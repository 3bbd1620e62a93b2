"""What is done to every request before it is routed."""

from urllib.parse import unquote

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from schemas.errors import ForbiddenError
from service import problems


def keep_escaped_slashes(app: ASGIApp) -> ASGIApp:
    """Leaves `%2F` in its segment, as a job's name may hold a slash. The route unquotes it."""

    async def handle(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            segments = map(unquote, scope["raw_path"].split(b"/"))
            scope["path"] = "/".join(s.replace("%", "%25").replace("/", "%2F") for s in segments)
        await app(scope, receive, send)

    return handle


def refuse_other_sites(app: ASGIApp) -> ASGIApp:
    """Any body is read as JSON, so without this a form on any web page could start jobs here."""
    error = ForbiddenError("A page of another site may not change anything in this service.")

    async def handle(scope: Scope, receive: Receive, send: Send) -> None:
        changes = scope["type"] == "http" and scope["method"] not in ("GET", "HEAD", "OPTIONS")
        if changes and Headers(scope=scope).get("sec-fetch-site") in ("cross-site", "same-site"):
            await problems.respond(error.problem())(scope, receive, send)
        else:
            await app(scope, receive, send)

    return handle
