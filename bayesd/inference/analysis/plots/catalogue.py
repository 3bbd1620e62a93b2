"""Draws any kind of plot. A kind is one function in these modules, marked with `@plot`."""

from bayesd.inference.analysis.context import QuestionContext
from bayesd.inference.analysis.plots import (
    chains,
    checks,
    joint,
    marginals,
    regression,
    replication,
    rows,
    shapes,
    survival,
    time,
)
from bayesd.inference.analysis.plots.canvas import Sheet, drawing
from bayesd.inference.analysis.plots.context import KINDS, PlotContext
from bayesd.inference.analysis.view.fit import FitView
from bayesd.schemas.errors import InputError, NotFoundError, did_you_mean, listing
from bayesd.schemas.plots import PlotQuery, PlotRequest
from bayesd.schemas.results import Document

__all__ = [
    "KINDS",
    "chains",
    "checks",
    "joint",
    "marginals",
    "regression",
    "replication",
    "rows",
    "shapes",
    "survival",
    "time",
]

_NOT_CONVERGED = "NOT CONVERGED: {} draws failed their checks and cannot be trusted."


def require_valid(kind: str, query: PlotQuery) -> None:
    """Raises `NotFoundError` for an unknown kind, and `InputError` for an option that it lacks.

    It needs no fit, so that a request can be refused before one is opened.
    """
    if kind not in KINDS:
        hint = did_you_mean(kind, KINDS) or f" There are {listing(KINDS, len(KINDS))}."
        raise NotFoundError(f"There is no plot '{kind[:100]}'.{hint}", ("path", "kind"))
    taken, styles = KINDS[kind].options, KINDS[kind].styles
    for name, field in PlotQuery.model_fields.items():
        if name not in taken and getattr(query, name) != field.default:
            message = f"The {kind} plot takes no '{name}'. It takes {listing(taken, len(taken))}."
            raise InputError(message, ("query", name))
    if query.style and query.style not in styles:
        raise InputError(
            f"The styles of the {kind} plot are {listing(styles)}.", ("query", "style")
        )


def sheet_of(context: PlotContext) -> Sheet:
    """Draws the plot that is asked for, marked if a fit did not converge. Needs `drawing`."""
    if compared := context.query.comparison:
        sheet = rows.comparison(compared)
        sheet.alarm = "" if compared.converged else _NOT_CONVERGED.format("some models'")
        return sheet
    sheet = KINDS[context.query.kind].paint(context)
    if not context.view.converged:
        sheet.alarm = _NOT_CONVERGED.format("these")
    elif context.overlay and not context.overlay.converged:
        sheet.alarm = _NOT_CONVERGED.format("the overlaid")
    return sheet


def draw(view: FitView, request: PlotRequest, context: QuestionContext) -> Document:
    """Returns the image of a plot. Raises `InputError` if that kind does not suit the fit."""
    overlay = None
    if request.overlay:
        assert context.other_fit is not None
        overlay = FitView(context.other_fit(request.overlay))
    with drawing():
        return sheet_of(PlotContext(view, request, overlay)).encode(request.format)
