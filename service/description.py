"""The OpenAPI description, in a form from which clients can be generated."""

from collections.abc import Iterator
from typing import Any

from fastapi import FastAPI
from fastapi.routing import APIRoute

from bayesd.service import problems

type _Json = dict[str, Any]

_PROBLEM: dict[int | str, _Json] = {
    "4XX": problems.described("A problem (RFC 9457) that names the cause.")
}


def describe(app: FastAPI) -> None:
    """Completes what FastAPI says of the routes. An operation is named as its route is."""
    for route in app.routes:
        if isinstance(route, APIRoute):
            route.operation_id = route.name.replace("-", "_")
            route.responses = _PROBLEM | route.responses
    generate = app.openapi

    def completed() -> _Json:
        description = generate()
        for media_type, content in _replies(description):
            # That is of OpenAPI 3.2, though the file says 3.1. There some readers take the schema
            # to be the whole stream's, and others each event's, so it gives no type.
            if content.pop("itemSchema", None):
                content["schema"] = {"description": "Events, whose `data` is a Job in JSON."}
            binary = {} if media_type.startswith("text/") else {"format": "binary"}
            content.setdefault("schema", {"type": "string", **binary})
        # What `Guard` enforces.
        description["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        return description | {"security": [{"key": []}, {}]}

    app.openapi = completed  # type: ignore[method-assign]


def _replies(description: _Json) -> Iterator[tuple[str, _Json]]:
    for operations in description["paths"].values():
        for operation in operations.values():
            for reply in operation["responses"].values():
                yield from reply.get("content", {}).items()
