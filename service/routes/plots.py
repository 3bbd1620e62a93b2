"""Plots and the report. A worker draws them, so this process never loads a plotting library."""

import time
from datetime import UTC, datetime
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import APIRouter, Path, Query, Response

from bayesd.inference.analysis.plots import catalogue
from bayesd.schemas.criticism import CompareRequest, Comparison
from bayesd.schemas.errors import InputError, NotFoundError
from bayesd.schemas.plots import (
    MEDIA_TYPES,
    ComparePlotRequest,
    PlotOffer,
    PlotQuery,
    PlotRequest,
    Plots,
    ReportRequest,
)
from bayesd.schemas.results import IntervalQuery, Patience, TablePatience
from bayesd.service.answers import PENDING, ResultRoute, answer, finished_fit
from bayesd.service.context import Context, FoundJob, Shared, narrowed
from bayesd.service.routes.workflow import compare
from bayesd.store.jobs import JobRow

router = APIRouter(tags=["plots"], route_class=ResultRoute)


class PlotOptions(Patience, PlotQuery):  # type: ignore[misc, unused-ignore]
    pass


class ReportOptions(Patience, IntervalQuery):  # type: ignore[misc, unused-ignore]
    pass


def _replying(*media_types: str) -> dict[str, Any]:
    content: dict[str, Any] = {media_type: {} for media_type in media_types}
    return {"response_class": Response, "responses": PENDING | {200: {"content": content}}}


@router.get("/jobs/{id}/plots")
def plots(context: Shared, row: FoundJob) -> Plots:
    """The kinds of plot, with their options."""
    chosen = "" if row.part is None else f"?{urlencode({'part': row.part})}"
    kinds = {
        name: PlotOffer(
            about=kind.about,
            options=list(kind.options),
            address=context.address(f"/jobs/{row.id}/plots/{name}{chosen}"),
        )
        for name, kind in catalogue.KINDS.items()
    }
    return Plots(plots=kinds)


@router.get("/jobs/{id}/plots/{kind}", **_replying(*MEDIA_TYPES.values()))
async def plot(
    context: Shared,
    row: FoundJob,
    kind: Annotated[str, Path(json_schema_extra={"enum": list(catalogue.KINDS)})],
    query: Annotated[PlotOptions, Query()],
) -> Response:
    """One picture of a fit."""
    catalogue.require_valid(kind, query)
    deadline, options = time.monotonic() + query.wait, query.model_dump(exclude={"wait", "part"})
    if query.overlay:
        other = await _overlaid(context, row, query.overlay)
        await finished_fit(context, other, deadline)
        named = row.name != other.name
        labels = [(named and each.name) or each.id for each in (row, other)]
        options |= {"overlay": other.id, "labels": labels}
    request = PlotRequest(kind=kind, **options)
    return await answer(context, row, "plots", request, deadline - time.monotonic())


async def _overlaid(context: Context, row: JobRow, reference: str) -> JobRow:
    try:
        other = await context.read(context.find, reference)
    except NotFoundError as error:
        raise NotFoundError(error.message, ("query", "overlay")) from None
    if other.id == row.id:
        raise InputError("The overlay is this same job.", ("query", "overlay"))
    return other


@router.post("/compare/plot", **_replying(*MEDIA_TYPES.values()))
async def compare_plot(
    context: Shared, body: ComparePlotRequest, query: Annotated[Patience, Query()]
) -> Response:
    """The reply of /compare as a picture."""
    deadline = time.monotonic() + query.wait
    asked = CompareRequest(**body.model_dump(exclude={"format"}, exclude_unset=True))
    reply = await compare(context, asked, TablePatience(wait=query.wait, part=query.part))
    compared = Comparison.model_validate_json(bytes(reply.body))
    request = PlotRequest(kind="comparison", format=body.format, comparison=compared)
    best = await context.read(context.find, compared.models[0].job)
    best = narrowed(narrowed(best, query.part), body.part) if best.has_parts else best
    return await answer(context, best, "plots", request, deadline - time.monotonic())


@router.get("/jobs/{id}/report", **_replying("text/html"))
async def report(
    context: Shared, row: FoundJob, query: Annotated[ReportOptions, Query()]
) -> Response:
    """One HTML file that needs no network: the verdict, estimates, model and checks."""
    request = ReportRequest(
        **query.model_dump(exclude={"wait", "part"}),
        job=row.id,
        name=row.name if row.part is None else f"{row.name or row.id}, part {row.part}",
        created_at=datetime.fromtimestamp(row.created_at, UTC),
    )
    return await answer(context, row, "report", request, query.wait)
