"""Every error is answered as `application/problem+json`."""

from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic_core import ErrorDetails
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from schemas.errors import BayesdError, Fault, Problem

MEDIA_TYPE = "application/problem+json"
_MOST_FAULTS = 20


def described(description: str) -> dict[str, Any]:
    """An OpenAPI response that is a problem."""
    schema = {"$ref": "#/components/schemas/Problem"}  # A job holds one, so it is always there.
    return {"description": description, "content": {MEDIA_TYPE: {"schema": schema}}}


def respond(problem: Problem, headers: dict[str, str] | None = None) -> Response:
    retry = {"Retry-After": "5"} if problem.status in (429, 503) else {}
    return Response(problem.model_dump_json(), problem.status, retry | (headers or {}), MEDIA_TYPE)


def _fault(error: ErrorDetails) -> Fault:
    """The input is left out: it may be huge, or a NaN that JSON cannot hold."""
    loc = list(error["loc"][1:] if error["loc"][:1] == ("body",) else error["loc"])
    place = ".".join(map(str, loc))[:200] or "The body"
    reason = "there is no such field" if error["type"] == "extra_forbidden" else error["msg"]
    return Fault(loc=loc, message=f"{place}: {reason.removeprefix('Value error, ').rstrip('.')}.")


def install(app: FastAPI) -> None:
    @app.exception_handler(BayesdError)
    async def ours(_: Request, error: BayesdError) -> Response:
        return respond(error.problem())

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        return respond(Problem.of(422, [_fault(each) for each in error.errors()[:_MOST_FAULTS]]))

    @app.exception_handler(HTTPException)
    async def http(_: Request, error: HTTPException) -> Response:
        fault = Fault(loc=[], message=f"{error.detail}. /docs lists the routes.")
        return respond(Problem.of(error.status_code, [fault]), dict(error.headers or {}))

    @app.exception_handler(ClientDisconnect)
    async def abandoned(_: Request, __: ClientDisconnect) -> Response:
        return respond(Problem.of(400, [Fault(loc=[], message="The body was cut short.")]))

    @app.exception_handler(Exception)
    async def unexpected(_: Request, __: Exception) -> Response:
        return respond(
            BayesdError("The service met an internal fault; its log has more.").problem()
        )
