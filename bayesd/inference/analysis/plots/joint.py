"""Plots of parameters together, and of draws against the density that they should follow."""

from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np

from bayesd.inference.analysis.plots.canvas import INK, RED, Sheet, array_stats, cloud
from bayesd.inference.analysis.plots.context import PlotContext, plot
from bayesd.inference.analysis.plots.curves import marginal, padded, span_of, union, without_heights
from bayesd.inference.analysis.plots.density_grid import density_grid
from bayesd.inference.arrays import Array
from bayesd.inference.model.posterior import spread_places
from bayesd.schemas.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_POINTS = 4000
_MASSES = (0.95, 0.8, 0.5)
_CONTOURS = "Contours hold 50%, 80% and 95% of the"


def _contours(
    panel: "Axes", x: Array, y: Array, heights: Array, masses: Array, colour: str
) -> object:
    """Around the smallest regions that hold those shares of the mass."""
    order = np.argsort(-heights, axis=None)
    held = np.cumsum(masses.ravel()[order]) / masses.sum()
    levels = np.unique(heights.ravel()[order][np.searchsorted(held, _MASSES)])
    panel.contour(x, y, heights, levels, colors=colour, linewidths=1.1)
    return panel.plot([], [], color=colour, linewidth=1.1)[0]


def _joint(panel: "Axes", x: Array, y: Array, colour: str, style: str | None) -> object:
    kept = np.isfinite(x + y)
    if style == "kde":
        for values in (x, y):
            low, high = span_of(values)
            kept &= (values >= low) & (values <= high)
    x, y = x[kept], y[kept]
    # Values on a line, or only a few different ones, have no density in the plane.
    varied = style == "kde" and min(len(np.unique(x)), len(np.unique(y))) > 20
    if varied and abs(np.corrcoef(x, y)[0, 1]) < 0.9999:
        units = ((values - values.mean()) / values.std() for values in (x, y))
        heights, across, up = array_stats().kde2d(*units, gridsize=(64, 64))
        across, up = across * x.std() + x.mean(), up * y.std() + y.mean()
        return _contours(panel, across, up, heights.T, heights.T, colour)
    at = spread_places(len(x), _MOST_POINTS) if len(x) else np.arange(0)
    return cloud(panel, x[at], y[at], colour)


def _plane(context: PlotContext, sheet: Sheet, panel: "Axes", across: int, up: int) -> None:
    """The draws of two elements, in each fit that has both."""
    xs, ys = context.draws(across), context.draws(up)
    for (x, colour, label), (y, _, _) in zip(xs, ys, strict=False):
        shape = _joint(panel, x, y, colour, context.query.style)
        sheet.legend[label if context.overlay else "draws"] = shape
    diverged = np.flatnonzero(context.view.sample_stats.get("diverging", []))[:_MOST_POINTS]
    if len(diverged):
        x, y = xs[0][0][diverged], ys[0][0][diverged]
        [sheet.legend["divergence"]] = panel.plot(x, y, "x", color=RED, markersize=4)
    context.mark(sheet, panel, across)
    context.mark(sheet, panel, up, upright=False)


def _view(context: PlotContext, place: int, *more: float) -> tuple[float, float]:
    spans = [span_of(draws) for draws, _, _ in context.draws(place)]
    spans += [(value, value) for value in (*context.references.get(place, []), *more)]
    return padded(union(*spans))


@plot("Parameters against one another.", "vars", "ref", "overlay", styles=("scatter", "kde"))
def pair(context: PlotContext) -> Sheet:
    """Draws each pair of a few parameters. Raises `InputError` if there is only one."""
    places, left_out = context.leading(4)
    if len(places) < 2:
        raise InputError("A pair plot needs two parameters. For one, see the posterior plot.")
    side = len(places) - 1
    sheet = Sheet.grid("Pairs", side * side, side, (5.5 if side < 3 else 7) / side)
    sheet.notes = [f"{_CONTOURS} draws."] * (context.query.style == "kde") + left_out
    sheet.gaps, sheet.left, sheet.bottom = (0.2, 0.3), 1.0, 0.75
    views, letters = [_view(context, place) for place in places], 90 // max(side, 2)
    unused = set(sheet.panels)
    for column, row in combinations(range(len(places)), 2):
        panel, across, up = sheet.panels[(row - 1) * side + column], places[column], places[row]
        unused.remove(panel)
        _plane(context, sheet, panel, across, up)
        r = np.corrcoef(context.view.posterior.pooled[[across, up]])[0, 1]
        panel.set_title(f"r = {r:z.2f}" if np.isfinite(r) else "", size=8.5, pad=2, loc="right")
        panel.set(xlim=views[column], ylim=views[row])
        panel.locator_params(nbins=max(2, 6 - side))
        panel.set(xlabel=context.name(across, letters), ylabel=context.name(up, letters))
        panel.label_outer(remove_inner_ticks=True)
    for panel in unused:
        panel.remove()
    sheet.panels = [panel for panel in sheet.panels if panel not in unused]
    return sheet


@plot(
    "The draws over the exact density, for a model of one or two parameters.",
    *("vars", "ref", "overlay"),
    styles=("hist", "kde", "scatter"),
)
def density(context: PlotContext) -> Sheet:
    """Draws the draws over the exact density. Raises `InputError` past two parameters."""
    grid = density_grid(context.view)
    asked = [place for place in context.elements() if place in grid.places]
    if context.query.vars and asked != context.elements():
        message = "Only the model's own parameters have a density here; see the posterior plot."
        raise InputError(message, ("query", "vars"))
    if len(grid.places) == 2 and len(asked) == 1:
        message = "This model's density is of two parameters together: name both, or neither."
        raise InputError(message, ("query", "vars"))
    sheet = Sheet.grid("Draws and the target density", height=3 + len(grid.places))
    sheet.notes = ["The target is the model's own density, normalised on a grid."]
    [panel], places = sheet.panels, asked or grid.places
    axes = [grid.places.index(place) for place in places]
    views = [_view(context, grid.places[axis], *grid.central_span(axis)) for axis in axes]
    if len(places) == 2:
        _plane(context, sheet, panel, *places)
        x, y = grid.points[axes]
        sheet.legend["target"] = _contours(panel, x, y, grid.heights, grid.masses, INK)
        sheet.notes.append(f"{_CONTOURS} mass.")
        panel.set(ylabel=context.name(places[1]), ylim=views[1])
    else:
        for draws, colour, label in context.draws(places[0]):
            shape = marginal(
                panel, draws, colour, "kde" if context.query.style == "kde" else "hist"
            )
            sheet.legend[label if context.overlay else "draws"] = shape
        bars = panel.get_ylim()[1]
        line = "o" if grid.discrete else "-"
        [sheet.legend["target"]] = panel.plot(*grid.points, grid.heights, line, color=INK, ms=4)
        # A density may rise without bound at the end of its range.
        panel.set_ylim(0, max(bars, min(1.05 * grid.heights.max(), 3 * bars)))
        context.mark(sheet, panel, places[0])
        without_heights(panel)
        sheet.left = 0.35
    panel.set(xlabel=context.name(places[0]), xlim=views[0])
    return sheet
