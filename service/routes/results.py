"""The questions that can be asked of one fit."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import create_model

from bayesd.inference.analysis.questions import QUESTIONS
from bayesd.schemas import criticism, evidence, prediction, results
from bayesd.schemas.base import Reply, Request
from bayesd.schemas.results import Patience, TablePatience, TableQuery
from bayesd.service.answers import AS_TABLE, PENDING, ResultRoute, answer
from bayesd.service.context import FoundJob, Shared, narrowed

router = APIRouter(prefix="/jobs/{id}", tags=["results"], route_class=ResultRoute)


def _responses(request: type[Request]) -> dict[int | str, dict[str, Any]]:
    return PENDING | AS_TABLE if issubclass(request, TableQuery) else PENDING


def _get(route: str, reply: type[Reply] | None, summary: str, also: str | None = None) -> None:
    """Adds a route whose options are those of its question, and `wait`."""
    request = QUESTIONS[route].request
    options: Any = create_model(request.__name__, __base__=(Patience, request))

    async def endpoint(
        context: Shared, row: FoundJob, query: Annotated[options, Query()]
    ) -> Response:
        given = dict(query)
        seconds, _ = given.pop("wait"), given.pop("part")
        return await answer(context, row, route, request.model_construct(**given), seconds)

    router.add_api_route(
        f"/{route}",
        endpoint,
        name=route,
        summary=summary,
        response_model=reply,
        responses=_responses(request) | ({200: {"content": {also: {}}}} if also else {}),
        **({} if reply else {"response_class": Response}),  # type: ignore[arg-type]
    )


def _post(route: str, reply: type[Reply], summary: str) -> None:
    """Adds a route whose body is its question. No body is an empty one."""
    request: Any = QUESTIONS[route].request
    required = any(field.is_required() for field in request.model_fields.values())
    default = ... if required else request()
    options: Any = TablePatience if issubclass(request, TableQuery) else Patience

    async def endpoint(
        context: Shared,
        row: FoundJob,
        query: Annotated[options, Query()],
        body: request = default,
    ) -> Response:
        if isinstance(query, TableQuery) and query.format != "json":
            body = body.model_copy(update={"format": query.format})
        row = narrowed(row, body.part)
        return await answer(context, row, route, body, dict(query)["wait"])

    router.add_api_route(
        f"/{route}",
        endpoint,
        methods=["POST"],
        name=route,
        summary=summary,
        response_model=reply,
        responses=_responses(request),
    )


_get("summary", results.Summary, "Estimates and intervals, with the verdict")
_get("diagnostics", results.Diagnostics, "How well the sampler did")
_get("waic", results.Waic, "Predictive accuracy by WAIC")
_get("loo", results.Loo, "Predictive accuracy by leave-one-out cross-validation")
_get("ppc", results.Ppc, "Data simulated from the fit, against the real data")
_get("draws", results.Draws, "The draws, by chain")
_get("netcdf", None, "The fit as InferenceData, for ArviZ", also="application/x-netcdf")
_get("sensitivity", criticism.Sensitivity, "How far each result leans on the prior")
_get("evidence", evidence.Evidence, "The marginal likelihood")
_get("bayes-factor", evidence.BayesFactor, "The evidence against a point null")
_post("predict", prediction.Predictions, "Predictions for new rows")
_post("query", prediction.QueryResults, "The posterior of any expression")
_post("effects", prediction.Effects, "Average predictions, contrasts and slopes")
_post("survival", prediction.SurvivalCurves, "Survival curves and median times")
_post("kfold", criticism.Kfold, "Predictive accuracy by refitting")
_post("backtest", criticism.Backtest, "The accuracy of forecasts from the past alone")
