"""Who may do what. It is decided before routing, so that no route can be left out.

A path needs a key, and a method other than GET needs a full one, unless it is listed here.
"""

import re
import time
from asyncio import to_thread
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from bayesd.inference.analysis.questions import QUESTIONS
from bayesd.schemas.errors import ForbiddenError, UnauthorizedError
from bayesd.service.context import Context
from bayesd.store.database import LOCAL_OWNER
from bayesd.store.keys import KeyRow, digest_of
from bayesd.store.logs import note
from bayesd.store.settings import is_loopback

# These hold nothing of any user's, and a browser or a health check comes to them with no key.
PUBLIC = re.compile(r"/(|health|ready|docs|openapi\.json|(static|static-offline-docs)/.*)")
# These are posted only because they have a body.
_ONLY_READS = re.compile(
    rf"/(check|datasets/read|compare(/plot)?|jobs/[^/]+/({'|'.join(QUESTIONS)}))"
)
# Whoever reads this can sign a callback.
_SECRET = "/callbacks/secret"
_HOST = re.compile(r"(\[(?P<bracketed>[^]]*)\]|(?P<plain>[^:]*))(:\d+)?")
_NOBODY = ""
# How long a process may take to notice that a key was revoked, or that the first was added.
_STALE_SECONDS = 1


def _refuse_other_sites(headers: Headers, allowed: Collection[str]) -> None:
    """With no key to lack, any web page could use the service through a visitor's browser."""
    host = headers.get("host", "localhost")
    name = _HOST.fullmatch(host)
    if not name or not is_loopback(name["bracketed"] or name["plain"] or ""):
        raise ForbiddenError(
            "A service with no API keys answers only as localhost, 127.0.0.1 or [::1]. "
            "To reach it by another name, run `bayesd keys add`.",
            ("header", "Host"),
        )
    if (origin := headers.get("origin")) in allowed and origin != "*":
        return
    is_foreign = origin not in (None, f"http://{host}", f"https://{host}")
    # An image or a script sends no Origin. A link that the user follows does no harm.
    is_embedded = headers.get("sec-fetch-site") in ("cross-site", "same-site") and (
        headers.get("sec-fetch-dest") != "document"
    )
    if is_foreign or is_embedded:
        raise ForbiddenError(
            "A page of another site may use this service only if BAYESD_ALLOWED_ORIGINS names it.",
            ("header", "Origin"),
        )


@dataclass
class Guard:
    """Refuses a request, or puts in its scope a context that can reach only what is its owner's."""

    app: ASGIApp
    context: Context

    def __post_init__(self) -> None:
        self._view = lru_cache(1000)(self.context.of)
        self._load()

    def _load(self) -> None:
        self._known = {row.digest: row for row in self.context.keys.all()}
        self._loaded_at = time.monotonic()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            scope["context"] = self._view(await self._admit(scope))
        await self.app(scope, receive, send)

    async def _admit(self, scope: Scope) -> str:
        headers, reads = Headers(scope=scope), scope.get("method") in ("GET", "HEAD")
        path = scope["path"].removeprefix(self.context.settings.root_path)
        is_public = reads and PUBLIC.fullmatch(path)
        # The health checks must answer while the database does not.
        if not is_public and time.monotonic() > self._loaded_at + _STALE_SECONDS:
            await to_thread(self._load)
        if not self._known and not self.context.settings.is_exposed:
            _refuse_other_sites(headers, self.context.settings.allowed_origins)
            return LOCAL_OWNER
        if is_public:
            return _NOBODY
        key = await self._key(headers)
        note(key=key.id)
        asks = scope.get("method") == "POST" and _ONLY_READS.fullmatch(path)
        if key.read_only and (path == _SECRET or not (reads or asks)):
            raise ForbiddenError("This key is read-only.", ("header", "Authorization"))
        return key.owner

    async def _key(self, headers: Headers) -> KeyRow:
        scheme, _, secret = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not secret.strip():
            message = "Send an API key, as `Authorization: Bearer KEY`."
            raise UnauthorizedError(message, ("header", "Authorization"))
        digest = digest_of(secret.strip())
        if digest not in self._known:  # It may have been made a moment ago.
            await to_thread(self._load)
        if (key := self._known.get(digest)) is None or key.revoked:
            raise UnauthorizedError("The key is unknown or revoked.", ("header", "Authorization"))
        return key
