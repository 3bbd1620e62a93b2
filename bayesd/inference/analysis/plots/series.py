"""The fitted rows as series along a time axis, and bands over them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from bayesd.inference.analysis.bands import describe
from bayesd.inference.analysis.plots.canvas import Sheet, short
from bayesd.inference.analysis.plots.context import PlotContext
from bayesd.inference.analysis.plots.predictors import PredictorAxis
from bayesd.inference.analysis.prediction.binding import Population
from bayesd.inference.analysis.prediction.rows import map_new_rows, new_rows
from bayesd.inference.analysis.view.expectation import in_every_row
from bayesd.inference.arrays import Array
from bayesd.inference.graph.nodes import Node, columns_of
from bayesd.inference.model.posterior import spread_places
from bayesd.inference.tables.table import Column, Table
from bayesd.inference.tables.timeline import series_in, times_in
from bayesd.schemas.errors import InputError, did_you_mean, listing

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_USUAL_SERIES, _MOST_SERIES = 4, 8
MOST_ROWS = 3000
"""Of one series, that a plot evaluates."""
# A process is drawn at every step on the way to a row, so long series get fewer draws.
_VALUES, _DRAWS = 8_000_000, (100, 2000)
# In usual steps: a line is broken across a longer gap.
_LONG_GAP = 4.5


@dataclass(frozen=True)
class ShownSeries:
    """The series that a plot has room for."""

    context: PlotContext
    times: Column
    owners: Array
    """Each fitted row's series."""
    labels: dict[int, str]
    """Of those that are shown, by number."""
    notes: list[str]
    long_gap: float = _LONG_GAP

    @classmethod
    def of(cls, context: PlotContext) -> Self:
        """Returns those that `series` names, or the first few.

        Raises `InputError` unless the fit has a time, and the response one number at each.
        """
        table, response = context.view.model.table, context.response
        if not table.time:
            raise InputError(
                'This plot needs a fit that knows its time. Fit again with "time": "column".'
            )
        times = times_in(table, table.time)
        if response.value.rank or response.is_nominal or response.is_circular:
            raise InputError(f"'{response.name}' is not one number on a line; see the ppc plot.")
        if response.rows != times.rows:
            raise InputError(f"'{response.name}' does not have a row for each time.")
        owners, labels = series_in(table, table.series, response.rows)
        chosen, notes = _chosen(context.query.series, labels, table.series), []
        if not context.query.series and len(chosen) < len(labels):
            notes = context.omission(f"Shows {len(chosen)} of {len(labels):,} series", "series")
        named = {
            k: f"{short(table.series)}: {short(labels[k])}" if table.series else "" for k in chosen
        }
        return cls(context, times, owners, named, notes + context.other_responses())

    def rows_of(self, series: int) -> Array:
        """Returns the fitted rows of a series, from the earliest to the latest."""
        rows = np.flatnonzero(self.owners == series)
        return np.asarray(rows[np.argsort(self.times.cells[rows], kind="stable")])

    def draws(self, table: Table, nodes: Sequence[Node], steps: int) -> Array:
        """Returns nodes in a table's rows, which span so many steps: (nodes, rows, draws)."""
        context = self.context
        view = context.view.thinned(int(np.clip(_VALUES // steps, *_DRAWS)))
        population = Population(view, view, context.query.seed)
        nodes = [in_every_row(node, context.response.value) for node in nodes]
        rows = new_rows(population, table, columns_of(*nodes), context.response.name)

        def whole(at: slice, *blocks: Array) -> Array:
            shape = (at.stop - at.start, view.posterior.draws)
            return np.stack([np.broadcast_to(block, shape) for block in blocks])

        return np.concatenate(list(map_new_rows(rows, nodes, whole, context.rng())), axis=1)

    def fitted(self, rows: Array, nodes: Sequence[Node], steps: int) -> Array:
        """Returns `draws` in these fitted rows."""
        return self.draws(self.context.view.model.table.take(rows, len(self.owners)), nodes, steps)

    def band(self, panel: "Axes", x: Array, draws: Array, colour: str, alpha: float) -> object:
        """Draws the interval of (points, draws) at each point, and returns it for a legend."""
        x, (lower, upper) = self._broken(x, describe(draws.copy(), self.context.query).T[3:])
        if len(x) == 1:
            return panel.vlines(x, lower, upper, colour, alpha=alpha, linewidth=6)
        return panel.fill_between(x, lower, upper, color=colour, alpha=alpha, lw=0, zorder=2)

    def line(self, panel: "Axes", x: Array, draws: Array, colour: str) -> object:
        """Draws the mean at each point or, where a tail is too heavy for one, all medians."""
        table = describe(draws.copy(), self.context.query, open_ended=True)
        has_means = (np.isnan(table[:, 0]) == np.isnan(table[:, 2])).all()
        x, [centres] = self._broken(x, table.T[[0 if has_means else 2]])
        style = "o" if len(x) == 1 else "-"
        return panel.plot(
            x, centres, style, color=colour, lw=1.3 if len(x) < 400 else 0.7, zorder=3
        )[0]

    def _broken(self, x: Array, lines: Array) -> tuple[Array, Array]:
        """With NaN in each long gap, across which a band would look as sure as at its ends."""
        apart = np.diff(x)
        gaps = np.flatnonzero(apart > self.long_gap * (np.median(apart) if len(apart) else 1)) + 1
        return np.insert(x, gaps, x[gaps]), np.insert(lines, gaps, np.nan, axis=1)

    def label(self, sheet: Sheet, panel: "Axes", x: Array) -> None:
        """Marks a panel's horizontal axis, which spans these times."""
        name = str(self.context.view.model.table.time)
        PredictorAxis(name, self.times, True, x).label(sheet, panel)
        panel.margins(x=0.04)


def _chosen(asked: Sequence[str], labels: Sequence[str], column: str | None) -> list[int]:
    if not asked:
        return list(range(min(len(labels), _USUAL_SERIES)))
    if not column:
        raise InputError("The fit has only one series.", ("query", "series"))
    names = [name for text in asked for name in ([text] if text in labels else text.split(","))]
    for name in (name for name in names if name not in labels):
        hint = did_you_mean(name, labels[:1000]) or f" There are {listing(labels)}."
        raise InputError(f"'{column}' has no series '{name[:100]}'.{hint}", ("query", "series"))
    if len({*names}) > _MOST_SERIES:
        raise InputError(f"There is room for {_MOST_SERIES} series.", ("query", "series"))
    return [labels.index(name) for name in dict.fromkeys(names)]


def some(rows: Array) -> Array:
    """Returns as many of these rows as a plot evaluates, evenly spread."""
    return np.asarray(rows[spread_places(len(rows), MOST_ROWS)])


def by_time(x: Array, draws: Array, *, mixed: bool = False) -> tuple[Array, Array]:
    """Returns the distinct times in a sorted `x`, and the mean of each one's (rows, draws).

    If `mixed`, each draw is instead that of one of those rows.
    """
    times, starts, counts = np.unique(x, return_index=True, return_counts=True)
    if not mixed:
        return times, np.add.reduceat(draws, starts) / counts[:, None]
    turns = np.arange(draws.shape[1])
    return times, draws[starts[:, None] + turns % counts[:, None], turns]
