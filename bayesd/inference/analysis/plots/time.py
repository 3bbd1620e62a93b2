"""A series with its forecast, and the terms that it is made of."""

import calendar
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from bayesd.inference.analysis.plots.canvas import (
    BLUE,
    COLOURS,
    GREY,
    INK,
    ORANGE,
    RED,
    Sheet,
    cloud,
    short,
)
from bayesd.inference.analysis.plots.context import PlotContext, plot
from bayesd.inference.analysis.plots.predictors import PredictorAxis
from bayesd.inference.analysis.plots.series import MOST_ROWS, ShownSeries, by_time, some
from bayesd.inference.analysis.prediction.time.places import ahead
from bayesd.inference.arrays import Array
from bayesd.inference.graph.evaluator import from_data
from bayesd.inference.graph.nodes import columns_of
from bayesd.inference.model.laws import innermost
from bayesd.inference.model.posterior import spread_places
from bayesd.inference.model.time.lags import defined_rows
from bayesd.inference.structure.components import Component, components_of, is_timed
from bayesd.inference.tables.dating import dated_like
from bayesd.inference.tables.moments import DAY
from bayesd.inference.tables.table import Table, read_json
from bayesd.schemas.errors import InputError, listing
from bayesd.schemas.limits import Limits

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# By default a forecast goes on for this share of the fitted times, and at most so many steps.
_USUAL_SHARE, _USUAL_MOST = 0.2, 90
# The history that is shown: so many horizons, and at least so many times.
_HORIZONS, _FEWEST_TIMES = 8, 400
_MOST_PANELS, _MOST_PHASES = 10, 400
_FUTURE = ("query", "future")


class UnknownFuture(InputError):
    """Raised when a forecast needs later values of some predictors."""

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__(
            f"The forecast needs later values of {listing(map(repr, names), 20)}. Give each one "
            f"value, as in future={names[0]}:1, or one for each step, as in "
            f"future={names[0]}:1,0,1. With horizon=0, only the history is drawn.",
            _FUTURE,
        )
        self.names = names


@plot(
    "Each series with its fitted band, and its forecast.",
    *("horizon", "future", "series", "response", "prob", "interval", "seed"),
)
def forecast(context: PlotContext) -> Sheet:
    """Draws each series and its next steps. Raises `InputError` if those lack a predictor."""
    shown, response = ShownSeries.of(context), context.response
    usual = np.clip(_USUAL_SHARE * len(np.unique(shown.times.cells)), 1, _USUAL_MOST)
    horizon = int(usual) if context.query.horizon is None else context.query.horizon
    notes = []
    try:
        later = _later(shown, horizon) if horizon else {}
    except InputError as error:
        if not context.in_report:
            raise
        later = {}
        if isinstance(error, UnknownFuture):
            notes.append(f"A forecast would need later values of {listing(error.names)}.")
    title = f"Forecast of {short(response.name)}" if later else f"{short(response.name)} over time"
    sheet = Sheet.grid(title, len(shown.labels), height={1: 4, 2: 2.8}.get(len(shown.labels), 2.2))
    sheet.gaps, sheet.right, spans = (0, 0.6), 0.5, []
    most = min(max(_FEWEST_TIMES, _HORIZONS * horizon), MOST_ROWS) if later else MOST_ROWS
    for panel, (series, label) in zip(sheet.panels, shown.labels.items(), strict=True):
        rows = shown.rows_of(series)
        times = np.unique(shown.times.cells[rows])
        if len(times) > most:
            notes.append(f"Shows the last {most:,} fitted times.")
        spans.append(times := times[-most:])
        _history(shown, sheet, panel, some(rows[shown.times.cells[rows] >= times[0]]))
        if later:
            x, draws = later[series]
            _bands(shown, sheet, panel, x, draws, "forecast", ORANGE)
            spans.append(x)
        panel.set(title=label, ylabel=short(response.name, 24))
        panel.locator_params(axis="both", nbins=6)
    for panel in sheet.panels:
        _along(shown, sheet, panel, np.concatenate(spans))
    if context.view.has_history:
        notes.append("Each fitted row is given the rows before it, and any latent process.")
    if later and context.query.future:
        notes.append(f"It takes as given: {short('; '.join(context.query.future), 100)}.")
    sheet.notes = [f"Bands are {context.interval}s.", *dict.fromkeys(notes), *shown.notes]
    return sheet


def _along(shown: ShownSeries, sheet: Sheet, panel: "Axes", x: Array) -> None:
    """All panels span the same times, and only the last names them."""
    panel.update_datalim([(x.min(), 0), (x.max(), 0)], updatey=False)
    shown.label(sheet, panel, x)
    if panel is not sheet.panels[-1]:
        panel.set_xlabel("")


def _future(context: PlotContext) -> Table:
    """The table of `future`. A value runs up to a comma, and a column's name up to its colon."""
    model, cells = context.view.model, dict[str, list[str]]()
    for text in context.query.future:
        name = None
        for part in text.split(","):
            own = next((n for n in model.columns if part.startswith(f"{n}:")), None)
            if not (name := own or name):
                raise InputError(
                    f"'{part[:100]}' does not begin with a column and a colon, as price:3 does. "
                    f"The model reads {listing(model.columns)}.",
                    _FUTURE,
                )
            cells.setdefault(name, []).append(part.removeprefix(f"{name}:").strip())
    if known := cells.keys() & {model.table.time, model.table.series, *model.responses}:
        raise InputError(f"'{min(known)}' is no predictor that can be set.", _FUTURE)
    data = {name: own if own[1:] else own[0] for name, own in cells.items()}
    return dated_like(read_json(data, Limits()), model.table)


def _later(shown: ShownSeries, horizon: int) -> dict[int, tuple[Array, Array]]:
    """The times of each series' next steps, and draws of the mean and of new values at those."""
    context, model = shown.context, shown.context.view.model
    table = ahead(model, _future(context), horizon, Limits(), list(shown.labels))
    nodes = [context.response.mean(), context.response.draw()]
    if lacking := [name for name in columns_of(*nodes) if name not in table]:
        raise UnknownFuture(lacking)
    try:
        draws = shown.draws(table, nodes, horizon * len(shown.labels))
    except InputError as error:  # A column that only a lag reads is missed when a step needs it.
        if error.loc[:1] == ("data",) and error.loc[1:] and str(error.loc[1]) not in table:
            raise UnknownFuture([str(error.loc[1])]) from None
        raise
    x = table[str(model.table.time)].cells.reshape(-1, horizon)
    return dict(
        zip(shown.labels, zip(x, np.split(draws, len(x), axis=1), strict=True), strict=True)
    )


def _history(shown: ShownSeries, sheet: Sheet, panel: "Axes", rows: Array) -> None:
    response, x = shown.context.response, shown.times.cells[rows]
    y = response.observed(rows)
    is_held = ~shown.context.view.model.table[response.name].missing()[rows]
    is_bound = is_held & (response.censoring(rows) != 0)
    sheet.legend["data"] = cloud(panel, x[is_held & ~is_bound], y[is_held & ~is_bound], INK)
    if is_bound.any():
        sheet.legend["censored, at its bound"] = cloud(panel, x[is_bound], y[is_bound], RED)
    if len(rows := rows[_has_lags(shown, rows)]):
        draws = shown.fitted(rows, [response.mean(), response.draw()], len(rows))
        _bands(shown, sheet, panel, shown.times.cells[rows], draws, "fitted", BLUE)


def _has_lags(shown: ShownSeries, rows: Array) -> Array:
    """A mask of the rows that have a prediction, as a series' first ones may not."""
    known = defined_rows(shown.context.response.law.nodes)
    return np.ones(len(rows), dtype=bool) if known is None else known[rows]


def _bands(
    shown: ShownSeries, sheet: Sheet, panel: "Axes", x: Array, draws: Array, name: str, colour: str
) -> None:
    means = by_time(x, draws[0])
    if np.isfinite(means[1]).any():
        band = shown.band(panel, *means, colour, 0.35)
        sheet.legend[f"{name} mean"] = band, shown.line(panel, *means, colour)
    if shown.context.response.law.traits.categories != "binary":
        news = shown.band(panel, *by_time(x, draws[1], mixed=True), colour, 0.17)
        sheet.legend["new observations" if colour == BLUE else "later observations"] = news


@plot(
    "What the trend, each season and every other term add, over time.",
    *("series", "response", "prob", "interval", "seed"),
)
def components(context: PlotContext) -> Sheet:
    """Draws each part of the linear predictor. Raises `InputError` if none is a term in time."""
    shown, response = ShownSeries.of(context), context.response
    table = context.view.model.table
    arguments = innermost(response.law).inputs()
    if not (timed := next((own for own in arguments if is_timed(own.node)), None)):
        raise InputError(
            f"'{response.name}' has no term in time, such as trend(), season(), ar() or lag()."
        )
    found = components_of(timed.node, table.series)
    parts, title = found[:_MOST_PANELS], f"Components of {short(response.name)}"
    if not is_timed(response.mean()):
        title = f"Components of the {timed.name} of {short(response.name)}"
    sheet = Sheet.grid(title, len(parts), height=1.75)
    sheet.height, sheet.gaps, sheet.right = max(sheet.height, 3), (0, 0.6), 0.5
    spans = [shown.times.cells[shown.rows_of(series)[[0, -1]]] for series in shown.labels]
    for panel, part in zip(sheet.panels, parts, strict=True):
        panel.set_title(short(part.name, 70))
        if part.season:
            _cycle(replace(shown, long_gap=np.inf), sheet, panel, part)
        else:
            _course(shown, sheet, panel, part)
            _along(shown, sheet, panel, np.concatenate(spans))
        if np.prod(panel.get_ylim()) < 0:
            panel.axhline(0, color=GREY, linewidth=0.6, zorder=0)
    sheet.notes = [f"Bands are {context.interval}s."]
    sheet.notes += [f"These are the terms of {timed.name}, before any link."]
    sheet.notes += [f"Shows {len(parts)} of {len(found)} terms."] * (len(parts) < len(found))
    if max(len(shown.rows_of(series)) for series in shown.labels) > MOST_ROWS:
        sheet.notes.append(f"Shows {MOST_ROWS:,} evenly spaced rows of a series.")
    sheet.notes += shown.notes
    return sheet


def _course(shown: ShownSeries, sheet: Sheet, panel: "Axes", part: Component) -> None:
    """A line for each series, or one in all if the term is the same in every series."""
    table, response = shown.context.view.model.table, shown.context.response
    read = columns_of(part.value)
    is_shared = len(shown.labels) > 1 and {*read} <= {table.time}
    lines = [(np.argsort(shown.times.cells), "all series", INK)] * is_shared or [
        (shown.rows_of(series), label, colour)
        for (series, label), colour in zip(shown.labels.items(), COLOURS, strict=False)
    ]
    for rows, label, colour in lines:
        steps = len(np.unique(shown.times.cells[rows]))
        rows = rows[_has_lags(shown, rows)]
        rows = some(rows[~response.gaps(rows)] if response.name in read else rows)
        if len(rows):
            [draws] = shown.fitted(rows, [part.value], steps)
            own = by_time(shown.times.cells[rows], draws)
            band = shown.band(panel, *own, colour, 0.25)
            line = shown.line(panel, *own, colour)
            sheet.legend |= {label: (band, line)} if len(shown.labels) > 1 else {}


def _cycle(shown: ShownSeries, sheet: Sheet, panel: "Axes", part: Component) -> None:
    """All rows are folded onto the last period, which alone may have gaps."""
    table, times = shown.context.view.model.table, part.season
    assert times
    cells = from_data(times, table)
    back = np.round((cells.max() - cells) / times.period % 1, 7) % 1
    rows = np.unique(-back, return_index=True)[1]
    rows = rows[spread_places(len(rows), _MOST_PHASES)]
    [draws], x = (
        shown.fitted(rows, [part.value], len(rows)),
        cells.max() - back[rows] * times.period,
    )
    colour = INK if len(shown.labels) > 1 else BLUE
    shown.band(panel, x, draws, colour, 0.25)
    shown.line(panel, x, draws, colour)
    column = table[times.columns[0]]
    PredictorAxis(times.columns[0], column, True, x).label(sheet, panel)
    panel.set_title(f"{short(part.name, 70)}, over one period")
    panel.set_xlabel("" if times.columns[0] == table.time else short(times.columns[0]))
    panel.margins(x=0.04)
    if column.calendar and times.period == 7:
        days = np.unique(np.round(column.calendar.moments(x) / DAY, 4) // 1)
        names = [calendar.day_abbr[int(day + calendar.THURSDAY) % 7] for day in days]
        panel.set_xticks(column.calendar.days(days * DAY), names)
