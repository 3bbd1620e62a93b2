"""Survival curves: those of the fit by group, and the check of a censored response."""

import numpy as np

from bayesd.inference.analysis.blockwise import map_fitted_rows
from bayesd.inference.analysis.plots.canvas import BLUE, COLOURS, INK, Sheet, number, short
from bayesd.inference.analysis.plots.context import PlotContext, plot
from bayesd.inference.analysis.plots.curves import padded
from bayesd.inference.analysis.plots.predictors import PredictorAxis
from bayesd.inference.analysis.view.cases import by_weight
from bayesd.inference.analysis.view.lifetime import Lifetime
from bayesd.inference.arrays import Array
from bayesd.inference.graph.nodes import columns_of, constant
from bayesd.inference.numerics.follow_up import FollowUp
from bayesd.inference.statistics.intervals import interval
from bayesd.schemas.errors import InputError

COMPLETED = "Each censored value is drawn from the fit, given its bound."
_STEPS = 400
_MOST_GROUPS, _BINS = 6, 3
_TIMES, _DRAWS, _MOST_ROWS = 50, 200, 300


@plot(
    "Survival curves by the levels of a predictor, beside Kaplan-Meier estimates.",
    *("response", "x", "prob", "interval"),
)
def survival(context: PlotContext) -> Sheet:
    """Draws each group's mean curve. Raises `InputError` if no response has a CDF."""
    view, query = context.view, context.query
    lifetimes = Lifetime.among(view, query.response, ("query", "response"))
    lifetime = max(lifetimes, key=lambda each: each.response.is_timed)
    response, follow_up = lifetime.response, lifetime.follow_up()
    name, groups = _groups(context, lifetime)
    sheet = Sheet.grid(
        f"Survival of {short(response.name)}{name and f', by {short(name)}'}", height=3.8
    )
    [panel], whole = sheet.panels, response.law.support.discrete
    is_staggered = follow_up is not None and response.is_truncated_by_row
    for (label, rows), colour in zip(groups.items(), COLOURS, strict=False):
        own = follow_up and follow_up[rows]
        times = _times(lifetime, rows, own if is_staggered else None)
        curves = _mean_curves(context, lifetime, rows, times, own if is_staggered else None)
        lower, upper = interval(np.sort(curves, axis=1), query).T
        panel.fill_between(
            times, lower, upper, color=colour, alpha=0.2, lw=0, step="post" if whole else None
        )
        style = "steps-post" if whole else "default"
        [sheet.legend[label]] = panel.plot(
            times, curves.mean(axis=1), colour, lw=2, drawstyle=style
        )
        if own:
            ends, shares = own.kaplan_meier()
            steps = np.r_[times[0], ends, own.exit.max()], np.r_[1, shares, shares.min(initial=1)]
            panel.step(*steps, colour, where="post", linewidth=0.9)
    among = "those at risk at each time" if is_staggered else "the group's own rows"
    sheet.notes = [
        f"Each thick line is the fit's mean over {among}, with its {context.interval}. The groups "
        "may differ in other predictors too."
    ]
    if follow_up:
        [sheet.legend["Kaplan-Meier"]] = panel.plot([], [], INK, linewidth=0.9)
        sheet.notes.append("If the model describes the data, the thin steps stay near it.")
    sheet.notes += context.other_responses(response)
    panel.set(xlabel=short(response.name, 60), ylabel="share that lasts longer", ylim=(0, 1.02))
    return sheet


def _groups(context: PlotContext, lifetime: Lifetime) -> tuple[str, dict[str, Array]]:
    """The column that is asked for, or else a predictor of few levels; and each group's rows."""
    view, response = context.view, lifetime.response
    table, counted = view.model.table, np.flatnonzero(response.cases.weights)
    columns = columns_of(lifetime.known_times[1], *lifetime.law.nodes)  # Strata come first.
    few = (
        name
        for name in columns
        if table[name].cells.ndim == 1 and 1 < len(np.unique(table[name].cells)) <= _MOST_GROUPS
    )
    if not (name := context.query.x or next(few, "")):
        return "", {"all rows": counted}
    axis = PredictorAxis.named(view, response, name)
    places, (codes, labels) = axis.positions[counted], axis.column.categories
    if len(levels := np.unique(places)) <= _MOST_GROUPS:
        members = [counted[places == level] for level in levels]
        return name, {short(labels[codes[rows[0]]]): rows for rows in members}
    if axis.column.labels:
        message = (
            f"'{name}' has {len(levels):,} levels, and up to {_MOST_GROUPS} can be told apart."
        )
        raise InputError(message, ("query", "x"))
    values, weights = axis.column.cells[counted], response.cases.weights[counted]
    cuts = np.quantile(values, np.arange(1, _BINS) / _BINS, method="inverted_cdf", weights=weights)
    bins, groups = np.searchsorted(cuts, values), {}
    for own in (bins == each for each in np.unique(bins)):
        ends, calendar = np.array([values[own].min(), values[own].max()]), axis.column.calendar
        words = calendar.labels(ends) if calendar else [number(end, values.std()) for end in ends]
        groups[" to ".join(words)] = counted[own]
    return name, groups


def _times(lifetime: Lifetime, rows: Array, staggered: FollowUp | None) -> Array:
    """From the start to the group's last time: evenly, and closely where its values lie."""
    values, whole = lifetime.response.observed(rows), lifetime.law.support.discrete
    start = values.min() - max(0.02 * np.ptp(values), whole)
    if 0 <= values.min() < np.ptp(values) and not whole:
        start = 0
    if staggered and np.isfinite(staggered.entry.min()):
        start = staggered.entry.min()
    shares = np.linspace(0, 1, _TIMES)
    times = np.r_[start + shares * (values.max() - start), np.quantile(values, shares)]
    return np.asarray(np.unique(np.floor(times) if whole else np.minimum(times, values.max())))


def _mean_curves(
    context: PlotContext, lifetime: Lifetime, rows: Array, times: Array, staggered: FollowUp | None
) -> Array:
    """The curve that the Kaplan-Meier estimate of these rows is of: (times, draws)."""
    view, weights = context.view, lifetime.response.cases.weights[rows]
    at = np.arange(len(rows))
    if len(rows) > _MOST_ROWS:
        order = np.argsort(lifetime.response.observed(rows), kind="stable")
        at, weights = order[by_weight(weights[order], _MOST_ROWS)], np.ones(_MOST_ROWS)
    nodes = [lifetime.log_survival(constant(time)) for time in lifetime.on_scale(times)]
    values = view.posterior.spread(_DRAWS)
    blocks = map_fitted_rows(
        nodes, view.model.table, values, lambda _, *own: np.stack(own), at=rows[at]
    )
    logs = np.concatenate(blocks, axis=1)
    if not staggered:
        return np.asarray(weights @ np.exp(logs) / weights.sum())
    # Rows come and go, so each step down is the mean one of those who are at risk during it.
    begun, ended = times[:-1, None], times[1:, None]
    entered = np.clip((ended - staggered.entry[at]) / (ended - begun), 0, 1)
    at_risk = weights * entered * (staggered.exit[at] > begun)
    with np.errstate(all="ignore"):
        lost = np.nan_to_num(-np.expm1(np.diff(logs, axis=0)))
        steps = np.nan_to_num(np.einsum("tr,trd->td", at_risk, lost) / at_risk.sum(axis=1)[:, None])
    return np.cumprod(np.vstack([np.ones(steps.shape[1]), 1 - steps]), axis=0)


def survival_check(
    title: str, observed: Array, side: Array, copies: Array, *, whole: bool
) -> Sheet:
    """Draws the Kaplan-Meier estimate over the copies' own curves, for censoring on one side."""
    from scipy import stats

    sign = side[side != 0][0]  # Censoring on the left is the same, seen in a mirror.
    # A count of at least k is one of more than k - 1.
    lasted = sign * observed - (whole & (side != 0))
    estimate = stats.ecdf(stats.CensoredData.right_censored(lasted, side != 0)).sf
    start = padded((lasted.min(), lasted.max()), 0.02)[0]
    grid = np.linspace(start, lasted.max(), _STEPS)
    shares = [1 - np.searchsorted(np.sort(sign * c), grid, "right") / len(c) for c in copies]
    sheet = Sheet.grid(title, height=3.5)
    [panel] = sheet.panels
    lines = panel.step(sign * grid, np.transpose(shares), BLUE, where="post", alpha=0.25, lw=0.8)
    [own] = panel.step(sign * grid, estimate.evaluate(grid), INK, where="post", linewidth=2)
    sheet.legend = {"observed (Kaplan-Meier)": own, f"{len(copies)} simulated data sets": lines[0]}
    sheet.notes = [
        "If the model describes the data, the dark line looks like one of the others. It allows "
        "for censoring, and is less sure where few rows are left."
    ]
    panel.set(ylabel=f"share {'above' if sign > 0 else 'below'} this value", ylim=(0, 1.02))
    return sheet
