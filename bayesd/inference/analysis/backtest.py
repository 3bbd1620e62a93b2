"""Tests forecasts as they would have been made: from the past alone, at rolling origins."""

from typing import NamedTuple

import numpy as np

from bayesd.inference import engine
from bayesd.inference.analysis.context import QuestionContext, RefitMonitor
from bayesd.inference.analysis.criteria import log_mean_likelihood
from bayesd.inference.analysis.prediction.binding import Population
from bayesd.inference.analysis.prediction.inputs import as_new_rows, outline_of
from bayesd.inference.analysis.prediction.rows import map_new_rows, new_rows
from bayesd.inference.analysis.prediction.time.places import require_plain_horizon
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.analysis.view.response import ResponseView
from bayesd.inference.arrays import Array
from bayesd.inference.graph.nodes import columns_of
from bayesd.inference.preparation import Task, prepare_again
from bayesd.inference.statistics.forecasts import covered, crps
from bayesd.inference.statistics.sums import standard_error
from bayesd.inference.tables.timeline import Timeline
from bayesd.schemas.criticism import Accuracy, Backtest, BacktestRequest, HorizonAccuracy
from bayesd.schemas.errors import BayesdError, InputError, listing
from bayesd.schemas.limits import UNLIMITED
from bayesd.schemas.results import Caution

DEFAULT_ORIGINS = 10
# The share of the steps that the first origin has before it, unless the origins would coincide.
_FIRST_SHARE = 0.5
_FEWEST_STEPS = 3


class Scored(NamedTuple):
    """The forecasts of some rows, each of one case, against what happened."""

    rows: Array
    origin: Array
    ahead: Array
    elpd: Array
    crps: Array
    error: Array
    """Of the median."""
    covered: Array


def _origins(timeline: Timeline, horizon: int, asked: int | None) -> Array:
    """The last rank that each forecast knows. Their horizons overlap only if they must."""
    held = np.unique(timeline.ranks)
    known = held[(held <= -horizon) & (np.arange(len(held)) >= _FEWEST_STEPS - 1)]
    known = known[held[np.searchsorted(held, known) + 1] <= known + horizon]
    late = known[known >= held[int(_FIRST_SHARE * (len(held) - 1))]]
    k = asked or max(1, min(DEFAULT_ORIGINS, len(late)))
    if k > len(known):
        raise InputError(
            f"With a horizon of {horizon:,} steps of {timeline.unit.words}, these data allow "
            f"{len(known):,} origins, not {k:,}.",
            ("k" if len(known) else "horizon",),
        )
    spacing = np.clip((len(late) - 1) // max(k - 1, 1), 1, horizon)
    return np.asarray(known[::-spacing][:k][::-1])


def _response(view: FitView, name: str | None) -> ResponseView:
    response, *others = view.predictable(name)
    if others:
        raise InputError(f"Choose one of {listing(view.responses)}.", ("response",))
    if response.rows != view.model.table[str(view.model.table.time)].rows:
        raise InputError(f"'{response.name}' does not have a row for each time.", ("response",))
    return response


def _past(view: FitView, rows: Array, number: int) -> Task:
    """Nothing is kept that later rows had a part in: no frozen value, and no default prior."""
    recipe, outline, table = view.task.recipe, outline_of(view), view.model.table
    categories = {n: o.categories for n, o in view.responses.items() if o.categories}
    needed = (d for d in outline.definitions if d in outline.in_density)
    seed = int(view.rng(f"origin {number}").integers(2**31))
    changes = {
        "statements": [definition.statement.source.text for definition in needed],
        "levels": recipe.levels | {name: list(own.labels) for name, own in categories.items()},
        "sampling": recipe.sampling.model_copy(update={"seed": seed}),
        "frozen": {},
    }
    past = as_new_rows(table.take(rows, len(Timeline.of(table).steps)))
    return prepare_again(recipe.model_copy(update=changes), past, UNLIMITED)[0]


def _scored(
    view: FitView, name: str, origin: int, request: BacktestRequest, monitor: RefitMonitor
) -> tuple[Scored, bool]:
    timeline, fitted = Timeline.of(view.model.table), view.responses[name]
    past = timeline.ranks <= origin
    refit = FitView(engine.fit(_past(view, np.flatnonzero(past), monitor.number), monitor))
    # A series that begins later has no past to be forecast from.
    is_later = ~past & np.isin(timeline.owners, timeline.owners[past])
    at = np.flatnonzero(is_later & (timeline.ranks <= origin + request.horizon))
    response, table = refit.responses[name], as_new_rows(view.model.table.take(at, len(past)))
    if not len(at):
        return Scored(at, at, at, *np.empty((4, 0))), refit.converged
    nodes = [response.case_log_likelihood(), response.draw()]
    rows = new_rows(Population(refit, refit, any_level=True), table, columns_of(*nodes), name)
    observed, rng = fitted.observed(at), refit.rng("backtest")
    is_number = not (response.value.rank or response.is_nominal or response.is_circular)
    is_exact = (fitted.censoring(at) == 0).reshape(len(at), -1).all(axis=1)

    def score(run: slice, terms: Array, draws: Array) -> Array:
        found = np.full((len(terms), 4), np.nan)
        found[:, 0] = log_mean_likelihood(terms)
        if is_number:
            ordered, truth = np.sort(draws, axis=1), observed[run]
            found[:, 1], found[:, 3] = crps(ordered, truth), covered(ordered, truth, request.prob)
            found[:, 2] = np.abs(ordered[:, ordered.shape[1] // 2] - truth)
        return found

    found = np.concatenate(list(map_new_rows(rows, nodes, score, rng)))
    found[~is_exact, 1:] = np.nan
    number = np.full(len(at), monitor.number)
    scored = Scored(at, number, timeline.ranks[at] - origin, *found.T)
    return Scored(*(own[~table[name].missing()] for own in scored)), refit.converged


def _accuracy(scored: Scored, cases: Array, weights: Array) -> Accuracy:
    def mean(values: Array) -> float:
        has = ~np.isnan(values)
        return (
            float(np.average(values[has], weights=weights[has])) if weights[has].any() else np.nan
        )

    return Accuracy(
        rows=len(cases),
        elpd=float(cases @ scored.elpd),
        crps=mean(scored.crps),
        mae=mean(scored.error),
        coverage=mean(scored.covered),
    )


def backtest(view: FitView, request: BacktestRequest, context: QuestionContext) -> Backtest:
    """Returns the accuracy of forecasts from `k` origins, each refitted to the rows up to it.

    The predictors of the forecast rows are taken as known. Raises `InputError` if the fit has no
    time, or some origin cannot be fitted or forecast from.
    """
    if not view.model.table.time:
        raise InputError(
            'A backtest needs a fit that knows its time. Fit again with "time": "column".'
        )
    view.require_draws()
    require_plain_horizon(view.model)
    timeline, response = Timeline.of(view.model.table), _response(view, request.response)
    origins, parts, failed = _origins(timeline, request.horizon, request.k).tolist(), [], []
    rows = np.array([np.argmax(timeline.ranks == origin) for origin in origins])
    monitors = context.refits(view, len(origins), "origin")
    for monitor, origin, step in zip(monitors, origins, timeline.steps[rows], strict=True):
        try:
            part, converged = _scored(view, response.name, origin, request, monitor)
        except BayesdError as error:
            place = f"{timeline.time} {timeline.unit.name(step)}"
            raise InputError(f"No forecast can be made from {place}. {error.message}") from None
        parts.append(part)
        failed += [] if converged else [timeline.unit.name(step)]
    scored = Scored(*map(np.concatenate, zip(*parts, strict=True)))
    weights = response.stated_weights()[scored.rows]
    cases = np.sign(weights) if response.cases.has_shares else weights
    by_horizon = [
        HorizonAccuracy(
            horizon=ahead,
            **dict(_accuracy(Scored(*(each[own] for each in scored)), cases[own], weights[own])),
        )
        for ahead in np.unique(scored.ahead).tolist()
        if (own := scored.ahead == ahead).any()
    ]
    # Forecasts that share their steps are not independent, so they count as one.
    blocks = (np.array(origins) - origins[-1])[scored.origin] // -request.horizon
    lists = {"elpd": cases * scored.elpd, "cases": cases, "group": blocks, "horizon": scored.ahead}
    lists["row"] = np.array(view.request_rows(scored.rows))
    return Backtest(
        **view.verdict_with([_unconverged(failed)] if failed else [])
        | {"converged": view.converged and not failed},
        **dict(_accuracy(scored, cases, weights)),
        se=standard_error(lists["elpd"], cases, blocks),
        horizon=request.horizon,
        k=len(origins),
        prob=request.prob,
        origins=timeline.unit.written(timeline.times.take(rows)),
        by_horizon=by_horizon,
        pointwise={key: own.tolist() for key, own in lists.items()} if request.pointwise else None,
    )


def _unconverged(origins: list[str]) -> Caution:
    return Caution(
        code="refit_not_converged",
        message=f"The fit did not converge on the rows up to {listing(origins)}.",
        remedy="Use fewer origins, so that each has more rows before it, or fit with more draws.",
    )
