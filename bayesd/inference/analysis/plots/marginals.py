"""Plots of one parameter at a time."""

from typing import TYPE_CHECKING

import numpy as np

from bayesd.inference import costs
from bayesd.inference.analysis.bands import describe
from bayesd.inference.analysis.plots.canvas import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    Sheet,
    estimate_words,
    number,
)
from bayesd.inference.analysis.plots.context import PlotContext, plot
from bayesd.inference.analysis.plots.curves import (
    Span,
    density_line,
    finite,
    is_whole,
    marginal,
    padded,
    span_of,
    union,
    without_heights,
)
from bayesd.inference.arrays import Array
from bayesd.inference.graph.evaluator import Program
from bayesd.inference.graph.nodes import parameters_of
from bayesd.inference.model.model import Model
from bayesd.inference.model.posterior import Posterior
from bayesd.inference.model.prior import draw_prior

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PRIOR_DRAWS = (200, 4000)
# How many times wider than the posterior a panel may be.
_WIDEST = 6


def _sheet(context: PlotContext, title: str, note: str) -> tuple[Sheet, list[tuple[int, "Axes"]]]:
    places, left_out = context.leading(9)
    sheet = Sheet.wrapped(title, len(places))
    sheet.notes, sheet.left, sheet.gaps, sheet.bottom = [note, *left_out], 0.35, (0.4, 0.65), 0.45
    for place, panel in zip(places, sheet.panels, strict=True):
        panel.set_title(context.name(place))
        without_heights(panel)
    return sheet, list(zip(places, sheet.panels, strict=True))


def _captions(panel: "Axes", lines: list[tuple[str, str]]) -> None:
    """Coloured lines of text, in room made for them above the curves."""
    inches = 1.3 if len(panel.figure.axes) > 3 else 2.3
    step = 0.16 / inches
    panel.set_ylim(0, panel.get_ylim()[1] / max(0.3, 1 - step * len(lines)))
    for row, (text, colour) in enumerate(lines):
        where = {"transform": panel.transAxes, "va": "top"}
        ground = {"facecolor": "white", "edgecolor": "none", "pad": 0.5, "alpha": 0.8}
        panel.text(0, 1 - step * row, text, color=colour, size=8.5, bbox=ground, **where)  # type: ignore[arg-type]


@plot(
    "Each parameter's distribution, mean and interval.",
    *("vars", "ref", "overlay", "prob", "interval"),
    styles=("kde", "hist"),
)
def posterior(context: PlotContext) -> Sheet:
    """Draws each parameter's marginal posterior, with its mean and interval."""
    sheet, panels = _sheet(context, "Posterior", f"The mean and the {context.interval}.")
    for place, panel in panels:
        lines, layers = [], context.draws(place)
        for level, (draws, colour, label) in enumerate(layers):
            shape = marginal(panel, draws, colour, context.query.style)
            if context.overlay:
                sheet.legend[label] = shape
            [[mean, sd, _, *ends]] = describe(draws[None].copy(), context.query)
            up = {"transform": panel.get_xaxis_transform(), "color": colour}
            panel.plot(ends, [0.04 + 0.06 * level] * 2, linewidth=2.5, **up)  # type: ignore[arg-type]
            panel.plot(mean, 0.04 + 0.06 * level, "o", markerfacecolor="white", markersize=5, **up)  # type: ignore[arg-type]
            lines.append((estimate_words(mean, ends[0], ends[1], sd), colour))
        for value in context.references.get(place, [])[:2]:
            lines.append((f"{(layers[0][0] > value).mean():.1%} of draws above {value:g}", GREEN))
        context.mark(sheet, panel, place)
        _captions(panel, lines)
    return sheet


def _without_prior(model: Model) -> set[str]:
    """The quantities whose prior cannot be drawn from, or that depend on such a one."""
    flat: set[str] = set()
    for name, variable in model.variables.items():
        drawable = variable.prior.proper and not variable.unevenly_ordered
        if not drawable or flat.intersection(variable.parents):
            flat.add(name)
    return flat | {n for n, node in model.derived.items() if flat.intersection(parameters_of(node))}


def _prior_curve(
    model: Model, name: str, entry: int, draws: Array, span: Span
) -> tuple[Array, Array] | None:
    """Exact where the entries have fixed priors of their own, and else estimated from draws."""
    variable = model.variables.get(name)
    if not variable or variable.parents or variable.ordered or variable.prior.event:
        return density_line(draws)
    node, grid = variable.node, np.linspace(*span, 300)
    if node.size * len(grid) > costs.PRIOR_PLOT_ENTRIES:
        return density_line(draws)
    values = np.repeat(grid, node.size).reshape(-1, *node.shape)
    [heights] = Program([variable.prior.log_density(node)], model.table)({name: values})
    own = np.broadcast_to(heights[0], values.shape).reshape(len(grid), -1)[:, entry]
    return grid, np.nan_to_num(np.exp(own), posinf=0)


@plot("What the data changed: each prior under its posterior.", "vars", "ref", "seed")
def prior_posterior(context: PlotContext) -> Sheet:
    """Draws each parameter's prior under its posterior, both scaled to the same height."""
    view, model = context.view, context.view.model
    count = int(np.clip(costs.PRIOR_PLOT_ENTRIES // model.size, *_PRIOR_DRAWS))
    values = draw_prior(model.variables.values(), model.table, count, context.rng())
    prior, flat = Posterior.from_values(model, values, chains=1), _without_prior(model)
    note = "Each curve is scaled to fill its panel, and a wide prior is cut off at the sides."
    sheet, panels = _sheet(context, "Prior and posterior", note)
    sheet.notes += ["The priors leave out what 'target +=' adds."] * bool(model.potentials)
    for place, panel in panels:
        after, name = view.posterior.pooled[place], context.owners[place].name
        before = after[:0] if name in flat else finite(prior.pooled[place])
        low, high = padded(span_of(after))
        wide = union((low, high), span_of(before)) if len(before) else (low, high)
        reach = (_WIDEST - 1) / 2 * (high - low)
        span = padded((max(wide[0], low - reach), min(wide[1], high + reach)), 0.02)
        if len(before):
            entry = place - view.posterior.slices[name].start
            curve = None if is_whole(before) else _prior_curve(model, name, entry, before, span)
            sheet.legend["prior"] = _to_peak(panel, curve, before, ORANGE)
        curve = None if is_whole(after) else density_line(after)
        sheet.legend["posterior"] = _to_peak(panel, curve, after, BLUE)
        panel.set_xlim(span)
        context.mark(sheet, panel, place)
        _captions(panel, [(_narrowing(before, after), GREY)])
    return sheet


def _to_peak(panel: "Axes", curve: tuple[Array, Array] | None, draws: Array, colour: str) -> object:
    if curve is None:
        values, counts = np.unique(finite(draws), return_counts=True)
        width = 6 if colour == ORANGE else 2.5
        return panel.vlines(values, 0, counts / counts.max(initial=1), colour, linewidth=width)
    grid, heights = curve[0], curve[1] / (curve[1].max() or 1)
    panel.fill_between(grid, heights, color=colour, alpha=0.15, linewidth=0)
    return panel.plot(grid, heights, color=colour)[0]


def _narrowing(before: Array, after: Array) -> str:
    """By quartiles, which a prior has even where it has no sd."""
    if not len(before):
        return "the prior is flat, or cannot be drawn from"
    ratio = np.divide(*(np.ptp(np.quantile(draws, [0.25, 0.75])) for draws in (before, after)))
    return f"the prior is {number(ratio, ratio)} times as wide" if 0 < ratio < np.inf else ""
