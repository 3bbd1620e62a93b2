"""A response against one predictor, with what the fit expects and what it predicts."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bayesd.inference import costs
from bayesd.inference.analysis.bands import describe
from bayesd.inference.analysis.plots.canvas import (
    COLOURS,
    INK,
    RED,
    Sheet,
    cloud,
    estimate_words,
    short,
)
from bayesd.inference.analysis.plots.context import PlotContext, plot
from bayesd.inference.analysis.plots.curves import (
    binned_means,
    finite,
    logarithmic,
    padded,
    suits_logarithms,
    union,
)
from bayesd.inference.analysis.plots.predictors import MOST_LABELS, PredictorAxis
from bayesd.inference.analysis.prediction.binding import Binding, Population
from bayesd.inference.analysis.prediction.intervention import (
    holding_groups,
    own_name,
)
from bayesd.inference.analysis.row_inputs import row_inputs
from bayesd.inference.analysis.view.cases import by_weight, or_all
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.analysis.view.response import ResponseView
from bayesd.inference.arrays import Array
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.compaction import fused
from bayesd.inference.graph.evaluator import from_data
from bayesd.inference.graph.nodes import Node, columns_of, walk_rows
from bayesd.inference.model.building.calls.times import Times
from bayesd.inference.model.posterior import spread_places
from bayesd.inference.model.time.history import is_carried
from bayesd.inference.model.time.lags import lags_under
from bayesd.inference.statistics.circular import direction, wrapped
from bayesd.inference.statistics.intervals import interval
from bayesd.inference.tables.dating import dated_like
from bayesd.inference.tables.table import Column, Table
from bayesd.schemas.errors import InputError, listing

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINTS = 60
_MOST_LEVELS = 1000
_MOST_WRITTEN = 4
_DRAWS = 600
_MOST_DRAWS = 4000
_COPIES = 3
_MOST_RANKED = 50_000


@dataclass(frozen=True)
class Curves:
    """Draws of a response's mean, and new values of it, at each point of a predictor."""

    means: Array
    """(outcomes, points, draws)"""
    news: Array
    """(points, simulated values)"""

    def unbroken(self) -> "Curves":
        """Returns angles moved by whole turns, so that no band or line breaks at π."""
        path = np.unwrap(direction(self.news, 1))[:, None]
        path += wrapped(middle := path[len(path) // 2]) - middle
        return Curves(path + wrapped(self.means - path), path + wrapped(self.news - path))


def _columns(response: ResponseView) -> list[str]:
    return columns_of(response.coded_mean(), response.coded_draw())


def _trials(response: ResponseView) -> Node | None:
    """Successes out of differing numbers of trials are comparable only as shares."""
    trials = response.trials
    return trials if trials and trials.rows else None


def _as_shown(node: Node, response: ResponseView) -> Node:
    return apply("/", node, trials) if (trials := _trials(response)) else node


def _categories(response: ResponseView) -> dict[str, Node]:
    """For a response of more than two categories, which has no one line."""
    return by_label if len(by_label := response.probabilities()) > 2 else {}


def _over_time(view: FitView, response: ResponseView) -> dict[str, str]:
    """The columns that cannot be set in one row alone, each with the reason."""
    table, nodes = view.model.table, response.law.nodes
    found = {
        name: f"'{name}' acts on later steps too, so no one curve is its effect. See the "
        "components plot, and /effects."
        for name in columns_of(*(lag.source for lag in lags_under(nodes)))
    }
    has_past = any(map(is_carried, walk_rows(nodes)))
    is_timed = has_past or any(isinstance(own, Times) for own in row_inputs(*nodes))
    along = [table.time] * is_timed + [table.series] * has_past
    for name in filter(None, along):
        found[name] = f"For '{response.name}' by '{name}', see the forecast and components plots."
    return found


def _predictor(context: PlotContext) -> PredictorAxis:
    view, response, asked = context.view, context.response, context.query.x
    if response.value.rank:
        raise InputError(f"'{response.name}' has several values in each row; see the ppc plot.")
    usable = [n for n in _columns(response) if view.model.table[n].cells.ndim == 1]
    if asked in (refusal := _over_time(view, response)):
        raise InputError(refusal[asked], ("query", "x"))
    usable = [name for name in usable if name not in refusal]
    if asked:
        predictor = PredictorAxis.named(view, response, asked)
        if asked not in usable:
            message = f"'{response.name}' does not depend on '{asked}' in this model, but on: "
            raise InputError(f"{message}{listing(usable) or 'no column'}.", ("query", "x"))
        return predictor
    # What is in the mean alone comes first, and a number of trials is no predictor.
    in_mean = columns_of(response.coded_mean())
    counted = columns_of(trials) if (trials := _trials(response)) else []
    found = [PredictorAxis.named(view, response, name) for name in usable if name not in counted]
    if not found:
        raise InputError(f"'{response.name}' has no predictor column to be plotted against.")
    return min(
        found,
        key=lambda p: (p.name not in in_mean, not p.continuous, len(p.examples) > MOST_LABELS),
    )


def _evaluate(rows: Binding, nodes: list[Node], rng: np.random.Generator) -> Array:
    """(nodes, rows, draws)"""
    found = np.empty((len(nodes), rows.length, rows.population.view.posterior.draws))
    program = rows.program([rows(node) for node in nodes])
    if rows.newcomers:
        raise InputError("The overlaid fit has not seen all these levels.", ("query", "overlay"))
    for at, blocks in program.blocks(rows.values(), rng):
        for own, block in zip(found, blocks, strict=True):
            own[at] = block
    return found


def _spread(weights: Array, most: int) -> Array:
    """Up to that many places, evenly spread, among which each has its share of the weight."""
    return by_weight(weights, most if np.ptp(weights) else min(most, len(weights)))


def curves(
    view: FitView, response: ResponseView, name: str, points: Column, rng: np.random.Generator
) -> Curves:
    """Returns the curves with the column `name` at each point, averaged over the fitted rows."""
    count, others = len(points.cells), [n for n in _columns(response) if n != name]
    means = [*_categories(response).values()] or [_as_shown(response.coded_mean(), response)]
    nodes = [*means, _as_shown(response.coded_draw(), response)]
    nodes = fused(holding_groups(view, nodes, name))
    thinned, read = view.thinned(_DRAWS if others else _MOST_DRAWS), columns_of(*nodes)
    population, few = (Population(own, view) for own in (thinned, view.thinned(20)))
    if view.has_history:  # Each row stays at its place in its series.
        others = [
            *{*others, *filter(None, (view.model.table.time, view.model.table.series))} - {name}
        ]
    points = dated_like(Table({name: points}), view.model.table)[name]

    def at(point: int, rows: Array, population: Population = population) -> Binding:
        columns = {other: view.model.table[other].take(rows) for other in others}
        if own_name(name) in read:
            columns[own_name(name)] = view.model.table[name].take(rows)
        columns[name] = points.take(np.full(len(rows), point))
        return Binding(population, Table(columns), len(rows))

    rows = np.zeros(_COPIES, dtype=int)
    if others:
        # Rows spread evenly over the ranks of their means stand for all, with little error.
        weights = response.averaging_weights()
        rows, times = np.unique(_spread(weights, _MOST_RANKED), return_counts=True)
        [rough] = _evaluate(at(count // 2, rows, few), nodes[:1], rng)
        room = int(np.clip(costs.REGRESSION_ENTRIES // (count * _DRAWS * len(means)), 10, 400))
        order = np.argsort(rough.mean(axis=1))
        rows = rows[order][_spread(times[order], room)]
        rows = np.unique(rows) if view.has_history else rows  # A step has one course.
    # The same random numbers at every point make a band smooth.
    seed, averages, news = rng.integers(2**63), [], []
    for point in range(count):
        found = _evaluate(at(point, rows), nodes, np.random.default_rng(seed))
        averages.append(
            direction(found[:-1], 1) if response.is_circular else found[:-1].mean(axis=1)
        )
        news.append(found[-1].flatten())
    whole = Curves(np.stack(averages, axis=1), np.stack(news))
    return whole.unbroken() if response.is_circular else whole


def _points(view: FitView, predictor: PredictorAxis) -> tuple[Array, Column]:
    if predictor.continuous:
        cells = view.counted_cells(predictor.column.cells)
        x = np.linspace(cells.min(), cells.max(), _POINTS)
        if (cells == np.round(cells)).all():  # It may be a count or an index.
            x = np.unique(np.round(x))
        return x, Column(x, calendar=predictor.column.calendar)
    if len(predictor.examples) > _MOST_LEVELS:
        message = f"'{predictor.name}' has more than {_MOST_LEVELS:,} levels. Choose another x."
        raise InputError(message, ("query", "x"))
    return np.arange(len(predictor.examples)), predictor.column.take(predictor.examples)


@plot(
    "The data against a predictor, with bands for the mean and for new observations.",
    *("x", "lines", "overlay", "response", "prob", "interval", "seed"),
)
def regression(context: PlotContext) -> Sheet:
    """Draws the data against a predictor, with bands for the mean and for new observations.

    Raises `InputError` if the response has no such predictor, or several values in a row.
    """
    response, predictor = context.response, _predictor(context)
    sheet = Sheet.grid(f"{short(response.name)} against {short(predictor.name)}", height=4.4)
    [panel], (x, points) = sheet.panels, _points(context.view, predictor)
    predictor.label(sheet, panel)
    if others := [short(n, 20) for n in _columns(response) if n != predictor.name]:
        sheet.notes.append(f"The bands average over the other columns ({listing(others, 4)}).")
    sheet.notes += context.other_responses()
    if _categories(response):
        _probabilities(context, sheet, predictor, x, points)
        return sheet
    observed = from_data(
        _as_shown(response.value, response), context.view.model.table, context.rows
    )
    if response.is_circular:  # Each row is drawn on the turn that is nearest to the fit's curve.
        path = curves(context.view, response, predictor.name, points, context.rng()).news.mean(1)
        near = np.interp(predictor.positions[or_all(context.rows)], x, path)
        observed = near + wrapped(observed - near)
    _data(context, sheet, predictor, observed.astype(float))
    positive = response.scale or response.law.support.lower == 0
    if positive and suits_logarithms(finite(observed)):
        logarithmic(panel)
        sheet.notes.append("The axis and the intervals are on a logarithmic scale.")
    whole = [finite(observed)]
    for view, colour, label in context.layers:
        [own] = view.predictable(response.name, ("query", "overlay"))
        if _categories(own) or own.value.rank or bool(_trials(own)) != bool(_trials(response)):
            message = f"The overlaid fit models '{own.name}' as another kind of value."
            raise InputError(message, ("query", "overlay"))
        found = curves(view, own, predictor.name, points, context.rng())
        whose = f"{label}: " * bool(context.overlay)
        if not _is_binary(response):
            band = _band(context, panel, predictor, x, found.news, colour, 0.14)
            sheet.legend[f"{whose}new observations, {context.interval}"] = band
        if np.isfinite(found.means).any():
            mean = _mean(context, panel, predictor, x, found.means[0], colour)
            sheet.legend[f"{whose}mean, {context.interval}"] = mean
            whole.append(finite(_ends(context, panel, found.means[0])))
            if not (predictor.continuous or context.overlay) and len(x) <= _MOST_WRITTEN:
                _write_means(context, panel, found.means[0])
        else:
            sheet.notes.append(f"{whose}The model's tails are too heavy for it to have a mean.")
    _frame(panel, np.concatenate(whole))
    return sheet


def _centres(context: PlotContext, draws: Array) -> tuple[Array, Array, Array]:
    """The means, their sds and their intervals. Where a tail is too heavy, medians stand in."""
    table = describe(draws.copy(), context.query, open_ended=context.response.is_open_ended)
    means, sds, medians = table.T[:3]
    return medians if np.isnan(means).any() else means, sds, table[:, 3:]


def _write_means(context: PlotContext, panel: "Axes", draws: Array) -> None:
    """Above each level, since widely spread data leave the means' bands too thin to read."""
    centres, sds, ends = _centres(context, draws)
    above = {"transform": panel.get_xaxis_transform(), "ha": "center", "size": 8.5}
    for level, (centre, sd, (lower, upper)) in enumerate(zip(centres, sds, ends, strict=True)):
        words = estimate_words(centre, lower, upper, np.fmin(sd, upper - lower))
        panel.text(level, 1.02, words, color=COLOURS[0], **above)  # type: ignore[arg-type]


def _frame(panel: "Axes", whole: Array) -> None:
    """Shows all these heights. Only a band of new values may be cut, whose tail can dwarf them."""
    span = whole.min(), whole.max()
    if panel.get_yscale() == "log":
        panel.set_ylim(span[0] / 2, span[1] * 2)
    else:
        low, high = np.clip(panel.get_ylim(), *padded(span, 0.6))
        panel.set_ylim(union(padded(span), (low, high)))


def _is_binary(response: ResponseView) -> bool:
    return response.law.traits.categories == "binary" or len(response.probabilities()) == 2


def _data(context: PlotContext, sheet: Sheet, predictor: PredictorAxis, y: Array) -> None:
    [panel], response = sheet.panels, context.response
    at, rng = or_all(context.rows), context.rng()
    x = predictor.positions[at]
    # Rows of the same few values would hide one another.
    distinct = np.unique(x)
    spread = 0.15 * np.diff(distinct).min() if predictor.continuous else 0.3
    crowded = len(distinct) <= min(15, len(x) / 10) or not predictor.continuous
    across = x + crowded * rng.uniform(-spread, spread, len(x))
    binary, name = _is_binary(response), short(response.name, 44)
    up, bound = (
        y + binary * rng.uniform(-0.03, 0.03, len(y)),
        response.censoring(context.rows) != 0,
    )
    sheet.legend["data"] = cloud(panel, across[~bound], up[~bound])
    if bound.any():
        sheet.legend["censored, at its bound"] = cloud(panel, across[bound], up[bound], RED)
    if binary and len(y) >= 30:
        sheet.legend["local share"] = panel.plot(*binned_means(x, y)[:2], "D", color=INK, ms=3.5)[0]
    if binary and response.categories:
        name = f"probability that {short(response.name, 20)} is "
        name += short(response.categories.labels[-1], 20)
    panel.set_ylabel(f"{name}, as a share of trials" if _trials(response) else name)


def _ends(context: PlotContext, panel: "Axes", draws: Array) -> Array:
    """(points, 2)"""
    ordered = np.sort(draws, axis=1)
    if panel.get_yscale() == "log":  # The narrowest interval depends on the scale.
        return np.asarray(np.exp(interval(np.log(ordered.clip(1e-300)), context.query)))
    return interval(ordered, context.query)


def _band(
    context: PlotContext,
    panel: "Axes",
    predictor: PredictorAxis,
    x: Array,
    draws: Array,
    colour: str,
    alpha: float,
) -> object:
    lower, upper = _ends(context, panel, draws).T
    if predictor.continuous:
        return panel.fill_between(x, lower, upper, color=colour, alpha=alpha, lw=0, zorder=2)
    corners = (x[:, None] + [-0.38, 0.38, np.nan]).ravel()
    ends = np.repeat(lower, 3), np.repeat(upper, 3)
    return panel.fill_between(corners, *ends, color=colour, alpha=alpha, lw=0, zorder=2)


def _mean(
    context: PlotContext,
    panel: "Axes",
    predictor: PredictorAxis,
    x: Array,
    draws: Array,
    colour: str,
) -> object:
    band = _band(context, panel, predictor, x, draws, colour, 0.4)
    centres = _centres(context, draws)[0]
    if not predictor.continuous:
        return band, panel.hlines(centres, x - 0.38, x + 0.38, colour, zorder=3)
    if lines := context.query.lines:
        chosen = draws[:, spread_places(draws.shape[1], lines)]
        panel.plot(x, chosen, color=colour, linewidth=0.5, alpha=min(0.6, 2 / lines**0.5))
    return band, panel.plot(x, centres, color=colour, linewidth=1.8, zorder=3)[0]


def _probabilities(
    context: PlotContext, sheet: Sheet, predictor: PredictorAxis, x: Array, points: Column
) -> None:
    """A line for each category, with its share among the rows nearby."""
    view, response, [panel] = context.view, context.response, sheet.panels
    if context.overlay:
        raise InputError("A response of several categories takes no overlay.", ("query", "overlay"))
    labels = list(_categories(response))
    observed = from_data(response.value, view.model.table, context.rows)
    found = curves(view, response, predictor.name, points, context.rng())
    for code, (label, colour) in enumerate(zip(labels, COLOURS, strict=False)):
        sheet.legend[short(label)] = _mean(context, panel, predictor, x, found.means[code], colour)
        shares = binned_means(predictor.positions[or_all(context.rows)], (observed == code) * 1.0)[
            :2
        ]
        panel.plot(*shares, "o", color=colour, markersize=4)
    sheet.notes.append(f"Bands are the {context.interval}; points are shares in the data.")
    if len(labels) > len(COLOURS):
        sheet.notes.append(f"Shows the first {len(COLOURS)} of {len(labels)} categories.")
    panel.set(ylabel=f"probability of each {short(response.name)}", ylim=(0, None))
