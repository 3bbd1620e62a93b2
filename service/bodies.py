"""Request bodies as JSON, whatever their Content-Type."""

import hashlib
import re
from collections.abc import Awaitable, Callable
from typing import Any

import orjson
from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic_core import from_json
from starlette.datastructures import MutableHeaders

from bayesd.schemas.errors import InputError
from bayesd.schemas.limits import Limits
from bayesd.service.context import Context
from bayesd.service.intake import Body, received, take_turn

_STRIDE_BYTES = 2**16
_NOT_A_NUMBER = re.compile(rb"[\[,:]\s*(NaN|-?Infinity)")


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
    parsed: Any = None

    async def parse(self, body: Body, limits: Limits) -> None:
        def decode(content: bytes) -> None:
            if "idempotency-key" in self.headers:
                self.state.fingerprint = hashlib.sha256(content).hexdigest()
            self.parsed = _parse(content, limits) if content else None

        self.has_body = bool(body.size)
        if body.is_small:  # A thread would cost more than the parsing does.
            decode(body.read())
        else:
            await body.decode(decode)
            body.held.callback(self._drop_data)

    def _drop_data(self) -> None:
        """A retry joins its job without reading its data, and must not keep them as it waits."""
        if isinstance(self.parsed, dict) and isinstance(self.parsed.get("data"), dict | list):
            self.parsed["data"].clear()

    async def body(self) -> bytes:
        return b"..." if self.has_body else b""

    async def json(self) -> Any:
        return self.parsed


async def _named_bytes(context: Context, request: _ParsedRequest) -> int:
    """The size of the dataset that a request names. A wrong name is the route's to report."""
    dataset = request.parsed.get("dataset") if isinstance(request.parsed, dict) else None
    return await context.read(context.datasets.size, dataset) if isinstance(dataset, str) else 0


class JsonRoute(APIRoute):
    async def before_turn(self, request: Request) -> None:
        """What a request with a large table must wait for before that is in memory."""

    def get_route_handler(self) -> Callable[[Request], Any]:
        handle: Callable[[Request], Awaitable[Response]] = super().get_route_handler()
        if self.body_field is None:
            return handle

        async def handle_json(original: Request) -> Response:
            MutableHeaders(scope=original.scope)["content-type"] = "application/json"
            context: Context = original.scope["context"]
            async with received(original, context.settings) as body:
                if not body.is_small:
                    await self.before_turn(original)
                request = _ParsedRequest(original.scope, original.receive)
                await request.parse(body, context.settings)
                if not body.covers(size := await _named_bytes(context, request)):
                    if body.is_small:
                        await self.before_turn(original)
                    await take_turn(size, body.held)
                return await handle(request)

        return handle_json
