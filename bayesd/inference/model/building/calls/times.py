"""`season(t, period)` and `autoregression(partials)`."""

import math
from dataclasses import dataclass, replace

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.nodes import GraphError, LocalDays, Node, Numbers, constant
from bayesd.inference.language.syntax import Call, Expression, Text
from bayesd.inference.model.building.arguments import bind
from bayesd.inference.model.building.calls.call import Options, SpecialCall
from bayesd.inference.model.building.indexing import IndexContext
from bayesd.inference.model.time.processes import MOST_ORDER, from_partials
from bayesd.inference.tables.calendar import Calendar
from bayesd.inference.tables.factors import listed_factor
from bayesd.inference.tables.moments import DAY
from bayesd.inference.tables.steps import Months, Steps, steps_of
from bayesd.inference.tables.timeline import series_in, times_in

# In days, with the usual number of harmonics.
_PERIODS = {"day": (1, 4), "week": (7, 3), "month": (365.2425 / 12, 3), "year": (365.2425, 10)}
_USUAL_HARMONICS, _MOST_HARMONICS = 10, 100
_LEAST_CYCLES = 0.9


class Times(Numbers):
    """A column of times, as a term reads it that is made to be continued past the fitted ones."""


@dataclass(frozen=True, eq=False, repr=False)
class LocalTimes(LocalDays, Times):
    """The same for a season, each as its writer's clock showed it."""

    period: float = 0
    """The usual length of one cycle, in the column's numbers."""


def times_of(translator: IndexContext, written: Expression | None, kind: type[Times]) -> Node:
    """Returns an argument that is a time in each row. Raises `GraphError` for any other."""
    node = translator.node(written) if written else None
    if not node or node.varies or node.rank or not node.rows:
        raise GraphError("this needs a column of times: numbers, or dates.")
    return kind(node.columns, rows=node.rows) if isinstance(node, Numbers) else node


@dataclass(frozen=True)
class _InMonths:
    """Counts days as months since 1970: whole ones, or with the share of the last."""

    calendar: Calendar
    whole: bool

    def __call__(self, days: Array) -> Array:
        moments = self.calendar.moments(days) + self.whole * DAY / 8  # A clock may run behind.
        months = moments.astype("M8[ms]").astype("M8[M]")
        first, last = (
            (months + np.timedelta64(k, "M")).astype("M8[ms]").astype(float) for k in (0, 1)
        )
        return np.asarray(
            months.astype(float) + (not self.whole) * (moments - first) / (last - first)
        )


def _season(translator: IndexContext, call: Call) -> Node:
    """Sines and cosines of each harmonic, in columns that are frozen at the fit."""
    scope, text = translator.scope, translator.source.quote(call)
    given = bind(call, ["t", "period", "k"], ["t", "period", "k"])
    times = times_of(translator, given.get("t"), LocalTimes)
    column = scope.column_named(given["t"])
    calendar = scope.table[column].calendar if column else None
    if text not in scope.frozen:
        scope.frozen[text] = _cycle(Options(translator, given), times, column)
    cycle = scope.frozen[text]
    if isinstance(times, LocalTimes):
        unit = _PERIODS["month"][0] if cycle["months"] else 1
        times = replace(times, period=cycle["period"] * unit)
    if cycle["months"]:
        assert calendar
        times = algebra.operate(
            "computed", [times], (), function=_InMonths(calendar, cycle["whole"])
        )
    turns = apply("/", apply("-", times, cycle["origin"]), cycle["period"])
    harmonics = np.arange(cycle["width"]) // 2 + 1
    # A cosine comes first, as the sine of a harmonic with two steps to a cycle is always zero.
    phases = np.arange(cycle["width"]) % 2 * np.pi / 2
    angles = apply("*", algebra.append_axis(turns), constant(2 * np.pi * harmonics))
    return apply("cos", apply("-", angles, constant(phases)))


def _cycle(options: Options, times: Node, column: str | None) -> dict[str, float]:
    scope, written = options.translator.scope, options.given.get("period")
    calendar = scope.table[column].calendar if column else None
    name = options.choice("period", _PERIODS) if isinstance(written, Text) else None
    if name and not (calendar and (name == "day" or not calendar.is_clock)):
        raise GraphError(f'a period of "{name}" needs dates. For numbers, give it as a number.')
    period, usual = _PERIODS[name] if name else (options.numbers("period", 0)[0], _USUAL_HARMONICS)
    if period <= 0:
        raise GraphError('give period="week", "year", "month", "day", or a positive number.')
    cells, unit = scope.cells(times), None
    if column:
        own = times_in(scope.table, column)
        unit = steps_of(own, series_in(scope.table, None, len(cells))[0])
    steps = round(period / unit.span, 6) if unit else math.inf
    if calendar and unit and not name:
        _require_days_meant(period, unit)
    if steps < 2:
        assert unit
        raise GraphError(f"with steps of {unit.words}, so short a season cannot be seen.")
    if np.ptp(cells) + (unit.span if unit else 0) < _LEAST_CYCLES * period:
        raise GraphError("the times span less than one period, so this season is unknown.")
    # Five working days, like a cycle of five steps, can show only four columns beside a constant.
    phases = len(np.unique(np.round((cells - cells.min()) / period % 1, 6) % 1))
    shown = min(steps, max(phases, 2))
    [k] = options.numbers("k", min(usual, shown // 2))[:1]
    if k % 1 or not 1 <= k <= (most := min(_MOST_HARMONICS, steps / 2)):
        raise GraphError(f"k is a whole number of harmonics, here from 1 to {int(most)}.")
    whole, origin = isinstance(unit, Months) and name == "year", cells.min()
    if months := whole or name == "month":
        assert calendar
        period, origin = 12 if whole else 1, _InMonths(calendar, whole)(origin)
    width = int(2 * k - (2 * k in (steps, shown)))
    return {
        "period": period,
        "origin": float(origin),
        "width": width,
        "months": months,
        "whole": whole,
    }


def _require_days_meant(period: float, unit: Steps) -> None:
    """Elsewhere a period counts steps, so 52 for weekly rows is a year, and 24 for hourly a day."""
    for name in ("day", "week", "year") if unit.span != 1 else ():
        if (steps := _PERIODS[name][0] / unit.span) >= 2 and abs(period - steps) < 1:
            raise GraphError(
                f"for dates a period counts days, and not steps of {unit.words}. Write "
                f'period="{name}" for {period:g} steps. For a season of {period:g} days, give the '
                "times as numbers."
            )


def _autoregression(translator: IndexContext, call: Call) -> Node:
    given = bind(call, ["partials"], ["partials"])
    partials = algebra.pad(translator.node(given["partials"]), 1) if given else None
    if not partials or partials.rank > 1 or partials.size > MOST_ORDER:
        raise GraphError(f"this takes a vector of up to {MOST_ORDER} partial autocorrelations.")
    found = from_partials([algebra.select(partials, k) for k in range(partials.size)])
    orders = listed_factor("lag", [str(k + 1) for k in range(partials.size)])
    return replace(algebra.stack(found), factors={-1: orders})


SEASON = SpecialCall("season", _season)
AUTOREGRESSION = SpecialCall("autoregression", _autoregression)
