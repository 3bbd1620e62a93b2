"""`Cox(mu, baseline, strata=)`, and the splines that it learns from its response."""

from dataclasses import asdict, replace
from itertools import repeat
from typing import Any

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.graph.budget import charge
from bayesd.inference.graph.nodes import Codes, GraphError, Node, constant
from bayesd.inference.language import syntax
from bayesd.inference.model.building.arguments import bind
from bayesd.inference.model.building.expressions import Translator
from bayesd.inference.model.building.scope import Scope
from bayesd.inference.model.laws import Censored, Cox, Law, Truncated, innermost
from bayesd.inference.model.laws.law import finite
from bayesd.inference.model.model import Observation
from bayesd.inference.numerics.follow_up import FollowUp
from bayesd.inference.numerics.hazards import LEAST_SIZE, HazardBasis
from bayesd.inference.numerics.ties import Ties
from bayesd.inference.tables.factors import fixed_factor
from bayesd.inference.tables.names import spell

MOST_SPLINES = 100
# With fewer events to a stratum, on average, the baselines' own errors bias the coefficients.
_LEAST_EVENTS = 10
_FEW_STRATA = 4
# As in brms, the hazard starts this share of the range before the first time.
_MARGIN = 0.02


def cox(translator: Translator, call: syntax.Call) -> Law:
    """Returns the law of a call, which is yet to be given its splines by `with_baseline`."""
    bound = bind(call, ["mu", "baseline"], ["mu", "baseline", "strata"])
    if not bound.keys() >= {"mu", "baseline"}:
        raise GraphError("write Cox(exp(b * x), baseline), with a Dirichlet vector as baseline.")
    mu, baseline = translator.node(bound["mu"]), translator.node(bound["baseline"])
    if mu.rank or baseline.rank != 1 or not LEAST_SIZE <= baseline.size <= MOST_SPLINES:
        raise GraphError(
            f"Cox takes one number, and a vector of {LEAST_SIZE} to {MOST_SPLINES} weights."
        )
    strata = _strata(translator.scope, bound["strata"]) if "strata" in bound else constant(0)
    return Cox(mu, baseline, strata)


def _strata(scope: Scope, listed: syntax.Expression) -> Node:
    items = listed.items if isinstance(listed, syntax.Vector) else [listed]
    columns = [name for item in items if (name := scope.column_named(item))]
    if len(columns) < len(items) or any(scope.table[c].cells.ndim != 1 for c in columns):
        raise GraphError("strata= takes a column, or a list of columns.")
    factor = fixed_factor(scope.table, columns, [None] * len(columns), scope.levels)
    return Codes(tuple(columns), factor, rows=scope.table[columns[0]].rows)


def with_baseline(observation: Observation, scope: Scope) -> Observation:
    """Returns an observation whose `Cox` law, if it has one, has its splines. They are frozen.

    Raises `GraphError` for data from which no baseline can be learnt.
    """
    if not isinstance(law := innermost(observation.law), Cox):
        return observation
    if observation.scale or observation.value.rank:
        raise GraphError("the response of Cox is one column of times, with no transformation.")
    key = f"the baseline hazard of {spell(observation.name)}"
    if key not in scope.frozen:
        charge("work", 20 * observation.rows * law.baseline.size)
        scope.frozen[key] = _learn(observation, law, scope) | {"relearn": True}
    learnt = scope.frozen[key]
    bases = [HazardBasis(**each) for each in learnt["bases"]]
    law = replace(law, bases=bases, ties=learnt["ties"] and Ties(**learnt["ties"]))
    return replace(observation, law=_around(observation.law, law))


def _around(law: Law, core: Law) -> Law:
    if isinstance(law, Censored | Truncated):
        return replace(law, base=_around(law.base, core))
    return core


def _learn(observation: Observation, cox: Cox, scope: Scope) -> dict[str, Any]:
    def cells(node: Node) -> Array:
        if node.varies:
            raise GraphError("under Cox, the times of entry must follow from the data alone.")
        return np.broadcast_to(scope.cells(node), observation.rows).astype(float)

    law, time = observation.law, cells(observation.value)
    low, high, entry = time, time, np.full(len(time), -np.inf)
    if isinstance(law, Censored):
        low, high = (
            np.where(cells(law.count()), cells(e), time) for e in law.range_of(observation.value)
        )
        law = law.base
    if isinstance(law, Truncated):
        if finite(law.upper) or law.base is not cox:
            raise GraphError("Cox can be truncated only once, and from below, for delayed entry.")
        entry = np.where(cells(law.lower) > 0, cells(law.lower), entry)
    events, low = np.isfinite(high), np.maximum(low, np.maximum(entry, 0))
    weights = cells(observation.weights or constant(1))
    # The middle of an interval is near enough for placing knots.
    rows = FollowUp(entry, np.where(events, (low + high) / 2, time), events, weights)
    counted, ends = weights > 0, np.where(events, high, time)
    if not events[counted].any():
        raise GraphError("every row is censored, so there is no event to learn a hazard from.")
    strata = cells(cox.stratum).astype(int)
    _require_enough_events(strata.max() + 1, float(weights @ events))
    members = [strata == code for code in range(strata.max() + 1)]
    exact = counted & ((low == high) | ~events)
    ties = Ties.among(rows[exact], [own[exact] for own in members])
    opened = low - ties.windows(low) * (low == high) if ties else low
    spans = [(_first_time(opened[own], entry[own]), float(ends[own].max())) for own in members]
    if not all(0 < last > first for first, last in spans):
        raise GraphError("no time passes in these rows, or in one of their strata.")
    rows, members = rows[counted], [own[counted] for own in members]
    clocks = ties.clocks(rows, members, np.min(spans), np.max(spans)) if ties else repeat(None)
    bases = (
        HazardBasis.learn(rows[own], cox.baseline.size, *span, clock)
        for own, span, clock in zip(members, spans, clocks, strict=False)
    )
    return {"bases": list(map(asdict, bases)), "ties": ties and asdict(ties)}


def _first_time(times: Array, entry: Array) -> float:
    """Where the hazard starts: at the first entry, or else a little before the first time."""
    margin = _MARGIN * np.ptp(times) or np.inf
    start = entry.min() if entry.min() > 0 else max(times.min() - margin, 0)
    return float(min(start, times.min()))


def _require_enough_events(strata: int, events: float) -> None:
    if strata > _FEW_STRATA and events < _LEAST_EVENTS * strata:
        raise GraphError(
            f"{strata:,} strata share {events:,.0f} events, and each needs about {_LEAST_EVENTS} "
            "for a baseline of its own. Use a group effect, such as (1|g), or fewer strata."
        )
