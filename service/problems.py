"""Every error is answered as `application/problem+json`."""

from contextlib import suppress
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic_core import ErrorDetails
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from bayesd.schemas.errors import BayesdError, Fault, Problem, UnavailableError
from bayesd.store.database import DAMAGED_TABLES, OUTAGES, is_damage
from bayesd.store.logs import log

MEDIA_TYPE = "application/problem+json"
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    415: {"Accept-Encoding": "gzip"},
    429: {"Retry-After": "5"},
    503: {"Retry-After": "5"},
}
_MOST_FAULTS = 20
_REASONS = {
    "extra_forbidden": "there is no such field; /docs lists those that there are",
    "missing": "this is required",
    "model_attributes_type": "must be a JSON object",
    "dict_type": "must be a JSON object",
}


def described(description: str) -> dict[str, Any]:
    """An OpenAPI response that is a problem."""
    schema = {"$ref": "#/components/schemas/Problem"}  # A job holds one, so it is always there.
    return {"description": description, "content": {MEDIA_TYPE: {"schema": schema}}}


def respond(problem: Problem, headers: dict[str, str] | None = None) -> Response:
    headers = _HEADERS.get(problem.status, {}) | (headers or {})
    return Response(problem.model_dump_json(), problem.status, headers, MEDIA_TYPE)


def explain(error: Exception) -> Problem:
    """Only our own messages are sent, as any other may hold a path or a password."""
    if isinstance(error, BayesdError):
        return error.problem()
    log.error("A request could not be carried out.", exc_info=error)
    if is_damage(error):
        return UnavailableError(DAMAGED_TABLES).problem()
    if isinstance(error, OUTAGES):
        return UnavailableError("The service's storage is full or cannot be reached.").problem()
    if isinstance(error, MemoryError):
        return UnavailableError("The service has too little memory for this request now.").problem()
    return BayesdError("The service met an internal fault; its log has more.").problem()


def _place(error: ErrorDetails, body: Any) -> list[str | int]:
    """The path to the fault, without the names that pydantic gives to the members of a union."""
    source, *steps = error["loc"]
    if source != "body":
        return [source, *steps]
    place = []
    for step in steps:
        with suppress(LookupError, TypeError):
            body = body[step]
            place.append(step)
    return place + steps[-1:] if error["type"] == "missing" else place


def _faults(invalid: RequestValidationError) -> list[Fault]:
    """The input is left out: it may be huge, or a NaN that JSON cannot hold."""
    # A misspelt field comes first, as it is often why another one is missing.
    errors = sorted(invalid.errors(), key=lambda error: error["type"] != "extra_forbidden")
    faults = []
    for error in errors[:_MOST_FAULTS]:
        loc = _place(error, invalid.body)
        reason = _REASONS.get(error["type"], error["msg"]).removeprefix("Value error, ")
        place = ".".join(map(str, loc))[:200] or "The body"
        faults.append(Fault(loc=loc, message=f"{place}: {reason.rstrip('.')}."))
    return faults


def install(app: FastAPI) -> None:
    @app.exception_handler(BayesdError)
    async def ours(_: Request, error: BayesdError) -> Response:
        return respond(error.problem())

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        return respond(Problem.of(422, _faults(error)))

    @app.exception_handler(HTTPException)
    async def http(_: Request, error: HTTPException) -> Response:
        fault = Fault(loc=[], message=f"{error.detail}. /docs lists the routes.")
        return respond(Problem.of(error.status_code, [fault]), dict(error.headers or {}))

    @app.exception_handler(ClientDisconnect)
    async def abandoned(_: Request, __: ClientDisconnect) -> Response:
        return respond(Problem.of(400, [Fault(loc=[], message="The body was cut short.")]))
