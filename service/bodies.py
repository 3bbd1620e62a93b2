"""Request bodies: read up to the limit, and as JSON whatever their Content-Type."""

import hashlib
import io
import re
from asyncio import to_thread
from collections.abc import Awaitable, Callable
from typing import Any

import orjson
from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic_core import from_json
from starlette.datastructures import MutableHeaders

from schemas.errors import InputError, TooLargeError
from schemas.limits import Limits

_PARSED_INLINE_BYTES = 2**18
_STRIDE_BYTES = 2**16
_NOT_A_NUMBER = re.compile(rb"[\[,:]\s*(NaN|-?Infinity)")


async def read_body(request: Request, limits: Limits) -> bytes:
    def refuse_past(size: int) -> None:
        if size > limits.max_body_bytes:
            raise TooLargeError(f"The body is past {limits.describe('max_body_bytes')}.")

    refuse_past(int(request.headers.get("content-length", 0)))
    body = io.BytesIO()  # It grows in place, and gives up its bytes without a copy.
    async for chunk in request.stream():
        refuse_past(body.tell() + len(chunk))
        body.write(chunk)
    return body.getvalue()


def _parse(body: bytes, limits: Limits) -> Any:
    if len(body) > 2 * limits.max_rows and _has_too_many_rows(body, limits.max_rows):
        raise InputError(f"The data are past {limits.describe('max_rows')}.", ("data",))
    try:
        # It is as quick as orjson, in half the memory, and it keeps one copy of each label.
        parsed = from_json(body.removeprefix(b"\xef\xbb\xbf"), allow_inf_nan=False)
    except ValueError as error:
        hint = " Write null for a missing value." if _NOT_A_NUMBER.search(body) else ""
        raise InputError(f"The body is not JSON that can be read: {error}.{hint}") from None
    # Validation spends a kilobyte on each wrong value, and only the table is spared it.
    if isinstance(parsed, dict):
        others = {name: value for name, value in parsed.items() if name != "data"}
        limits.enforce("max_other_values", sum(map(_count_values, others.items())))
    return parsed


def _count_values(field: tuple[str, Any]) -> int:
    try:
        return orjson.dumps(field).count(b",")
    except orjson.JSONEncodeError:
        message = f"{field[0][:200]}: holds a whole number past 2^64."
        raise InputError(message, (field[0],)) from None


def _has_too_many_rows(body: bytes, most: int) -> bool:
    """Told from the punctuation, as parsing takes many times the body's size in memory."""
    cells = 0
    for start in range(0, len(body), _STRIDE_BYTES):
        part = body[start : start + _STRIDE_BYTES]
        is_within_one_list = not any(bracket in part for bracket in b"[]{}")
        cells = cells + part.count(b",") if is_within_one_list else 0
        if cells > most:
            return True
    return body.count(b"{") > most and body.count(b"},{") + body.count(b"}, {") > most


class _ParsedRequest(Request):
    """It keeps no bytes, as a request may go on to wait for an hour."""

    has_body: bool
    parsed: Any

    async def parse(self, limits: Limits) -> None:
        body = await read_body(self, limits)
        self.has_body = bool(body)
        if "idempotency-key" in self.headers:
            self.state.fingerprint = hashlib.sha256(body).hexdigest()
        if len(body) > _PARSED_INLINE_BYTES:
            self.parsed = await to_thread(_parse, body, limits)
        elif body:
            self.parsed = _parse(body, limits)

    async def body(self) -> bytes:
        return b"..." if self.has_body else b""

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
            await request.parse(original.scope["context"].settings)
            return await handle(request)

        return handle_json
