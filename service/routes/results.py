"""The results of a fit."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import Field, create_model

from inference.analysis.questions import QUESTIONS
from schemas import results
from schemas.base import Reply
from schemas.jobs import Job
from service.answers import answer
from service.bodies import JsonRoute
from service.context import LONGEST_WAIT, FoundJob, Shared

router = APIRouter(prefix="/jobs/{id}", tags=["results"], route_class=JsonRoute)

DEFAULT_WAIT = 30
PENDING: dict[int | str, dict[str, Any]] = {
    202: {"model": Job, "description": "Not ready within `wait`; repeat the request."}
}


def _get(route: str, reply: type[Reply] | None, summary: str, also: str | None = None) -> None:
    """Adds a route whose options are those of its question, and `wait`."""
    request = QUESTIONS[route].request
    wait = Field(DEFAULT_WAIT, ge=0, le=LONGEST_WAIT, description="Seconds to wait for the result.")
    options = create_model(request.__name__, __base__=request, wait=(float, wait))

    async def endpoint(
        context: Shared, row: FoundJob, query: Annotated[options, Query()]
    ) -> Response:  # type: ignore[valid-type]
        given = dict(query)
        seconds = given.pop("wait")
        return await answer(context, row, route, request.model_construct(**given), seconds)

    router.add_api_route(
        f"/{route}",
        endpoint,
        name=route,
        summary=summary,
        response_model=reply,
        responses=PENDING | ({200: {"content": {also: {}}}} if also else {}),
        **({} if reply else {"response_class": Response}),  # type: ignore[arg-type]
    )


_get("summary", results.Summary, "Estimates and intervals, with the verdict", also="text/csv")
_get("diagnostics", results.Diagnostics, "How well the sampler did")
_get("waic", results.Waic, "Predictive accuracy by WAIC")
_get("loo", results.Loo, "Predictive accuracy by leave-one-out cross-validation")
_get("ppc", results.Ppc, "Data simulated from the fit, against the real data")
_get("draws", results.Draws, "The draws, by chain", also="text/csv")
_get("netcdf", None, "The fit as InferenceData, for ArviZ", also="application/x-netcdf")
