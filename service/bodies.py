"""Request bodies: read up to the limit, and as JSON whatever their Content-Type."""

from collections.abc import Awaitable, Callable
from typing import Any

import orjson
from fastapi import Request, Response
from fastapi.routing import APIRoute
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders

from schemas.errors import InputError, TooLargeError
from schemas.limits import Limits

_PARSED_INLINE_BYTES = 2**18
_STRIDE_BYTES = 2**16


async def read_body(request: Request, limits: Limits) -> bytes:
    def refuse_past(size: int) -> None:
        if size > limits.max_body_bytes:
            raise TooLargeError(f"The body is past {limits.describe('max_body_bytes')}.")

    refuse_past(int(request.headers.get("content-length", 0)))
    chunks, size = [], 0
    async for chunk in request.stream():
        chunks.append(chunk)
        refuse_past(size := size + len(chunk))
    return b"".join(chunks)


def parse_json(body: bytes) -> Any:
    try:
        return orjson.loads(body.removeprefix(b"\xef\xbb\xbf"))
    except orjson.JSONDecodeError as error:
        near = error.doc[error.pos : error.pos + 9]
        hint = " Write null for a missing value." if near.startswith(("NaN", "Inf", "-Inf")) else ""
        place = f"line {error.lineno}, column {error.colno}"
        raise InputError(f"The body is not JSON: {error.msg}, at {place}.{hint}") from None


def _parse_large(body: bytes, limits: Limits) -> Any:
    if len(body) > 2 * limits.max_rows and _has_too_many_rows(body, limits.max_rows):
        raise InputError(f"The data are past {limits.describe('max_rows')}.", ("data",))
    parsed = parse_json(body)
    # Validation spends a kilobyte on each wrong value, and only the table is spared it.
    if isinstance(parsed, dict):
        try:
            others = orjson.dumps({name: v for name, v in parsed.items() if name != "data"})
        except orjson.JSONEncodeError:
            raise InputError("The body is nested too deeply.") from None
        limits.enforce("max_other_values", others.count(b","))
    return parsed


def _has_too_many_rows(body: bytes, most: int) -> bool:
    """Told from the punctuation, as parsing takes up to twenty times the body's size in memory."""
    cells = 0
    for start in range(0, len(body), _STRIDE_BYTES):
        part = body[start : start + _STRIDE_BYTES]
        is_within_one_list = not any(bracket in part for bracket in b"[]{}")
        cells = cells + part.count(b",") if is_within_one_list else 0
        if cells > most:
            return True
    return body.count(b"{") > most and body.count(b"},{") + body.count(b"}, {") > most


class _ParsedRequest(Request):
    content: bytes
    parsed: Any

    async def body(self) -> bytes:
        return self.content

    async def json(self) -> Any:
        return self.parsed


class JsonRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Any]:
        handle: Callable[[Request], Awaitable[Response]] = super().get_route_handler()
        if self.body_field is None:
            return handle

        async def handle_json(original: Request) -> Response:
            MutableHeaders(scope=original.scope)["content-type"] = "application/json"
            request = _ParsedRequest(original.scope, original.receive)
            limits = original.app.state.context.settings
            request.content = body = await read_body(original, limits)
            if len(body) > _PARSED_INLINE_BYTES:
                request.parsed = await run_in_threadpool(_parse_large, body, limits)
            elif body:
                request.parsed = parse_json(body)
            return await handle(request)

        return handle_json
