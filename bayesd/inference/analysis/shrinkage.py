"""How far a hierarchical fit pulls each group from its own data toward the population."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from bayesd.inference import costs
from bayesd.inference.analysis.row_inputs import row_inputs
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.analysis.view.response import ResponseView
from bayesd.inference.arrays import Array
from bayesd.inference.graph import algebra
from bayesd.inference.graph.compaction import merge_rows
from bayesd.inference.graph.evaluator import Program, Rows, from_data
from bayesd.inference.graph.nodes import Apply, Codes, Node, parameters_of, walk
from bayesd.inference.model.model import Variable
from bayesd.inference.model.time.errors import ErrorPart
from bayesd.inference.model.time.history import meanings
from bayesd.inference.model.time.latent import Path
from bayesd.schemas.results import GroupEstimate, Pooling

# The share varies little from draw to draw, so a few suffice.
_DRAWS = (8, 1000)
_STEP = 0.05


def shrinkage(view: FitView) -> list[Pooling]:
    """Returns a table for each response and each column by which its rows take a pooled effect."""
    model, tables, skipped = view.model, [], view.unpredictable
    pooled = sorted(view.group_effects, key=lambda variable: model.order.index(variable.name))
    for response in view.responses.values() if pooled else ():
        if response.value.rank or response.is_nominal or response.name in skipped:
            continue
        mean = response.mean()
        # A series' own process takes up what pooling leaves, so its mean would look unpooled.
        paths = meanings([mean], Path)
        if meanings([mean], ErrorPart) or any(own.prior.timeline.series for own in paths):
            continue
        used = set(parameters_of(mean)) - _related(mean, pooled)
        indices = [reading for reading in row_inputs(mean) if isinstance(reading, Codes)]
        fitted = None
        for codes in {codes.columns: codes for codes in indices}.values():
            own = [v for v in pooled if v.node.factors[-v.node.rank] == codes.factor]
            own = [v for v in own if v.name in used and not v.discrete]
            # With `attack[home] - defence[away]`, a row belongs to no one group.
            if own and all(c.columns == codes.columns for c in indices if c.factor == codes.factor):
                fitted = view.fitted_values(response) if fitted is None else fitted
                tables.append(_table(view, response, codes, own[0], fitted))
    return tables


def _related(mean: Node, pooled: Sequence[Variable]) -> set[str]:
    """The effects whose levels a matrix mixes. Their relatives pull them too, by no one share."""
    products = (n for n in walk([mean]) if isinstance(n, Apply) and n.operation == "dot")
    mixed = [n.operands[1] for n in products if not n.operands[0].varies and not n.rows]
    factors = [node.factors.get(-node.rank) for node in mixed]
    return {v.name for v in pooled if v.node.factors[-v.node.rank] in factors}


def _table(
    view: FitView, response: ResponseView, codes: Codes, variable: Variable, fitted: Array
) -> Pooling:
    table, labels = view.model.table, codes.factor.labels
    groups, cases = codes.read(table), response.cases

    def total(cells: Array | int) -> Array:
        return np.bincount(groups, cells * cases.weights, len(labels))

    trials = response.trials
    sizes = total(from_data(trials, table) if trials else 1)

    def mean(cells: Array) -> Array:
        if response.is_circular:
            return np.asarray(
                np.arctan2(total(np.sin(cells)) / sizes, total(np.cos(cells)) / sizes)
            )
        return np.asarray(total(cells) / sizes)

    with np.errstate(all="ignore"):
        raw, pooled = mean(response.observed()), mean(fitted)
        shares = _prior_shares(view, response, variable, groups)
    counts = np.bincount(groups, cases.counts, len(labels)).astype(int)
    columns = zip(labels, *(c.tolist() for c in (counts, raw, pooled, shares)), strict=True)
    return Pooling(
        response=response.name,
        by=list(codes.columns),
        parameter=variable.name,
        groups={
            label: GroupEstimate(rows=count, raw=own, pooled=estimate, shrinkage=share)
            for label, count, own, estimate, share in columns
        },
    )


def _prior_shares(
    view: FitView, response: ResponseView, variable: Variable, groups: Array
) -> Array:
    """The population's share of the precision of each group's effect.

    A precision is the curvature of a log density, on a scale where the effect has no bounds. This
    gives the classical weights exactly: (σ²/n) / (σ²/n + τ²) for normal means, (a + b) / (a + b +
    n) for beta-binomial rates, and b / (b + n) for gamma-Poisson ones.
    """
    table, term, levels = view.model.table, response.row_log_likelihood(), variable.node.shape[0]
    merged = merge_rows([term], table)
    at, counts = (merged.at, merged.counts) if merged else (None, np.ones(len(groups)))
    groups = groups if at is None else groups[at]
    values = view.posterior.spread(int(np.clip(costs.SHRINKAGE_ENTRIES // len(groups), *_DRAWS)))
    effects = _nudged(variable, values[variable.name], view.posterior.values[variable.name])
    values = {name: np.concatenate([draws] * 3) for name, draws in values.items()}
    values[variable.name] = effects

    def curvature(heights: Array) -> Array:
        before, middle, after = np.split(heights, 3, axis=1)
        return np.asarray(2 * middle - before - after)

    from_rows = np.zeros((levels, len(effects) // 3))
    for rows, [block] in Program([term], table, Rows(table, at)).blocks(values):
        np.add.at(from_rows, groups[rows], counts[rows, None] * curvature(block))
    density = variable.log_densities
    [heights] = Program([algebra.reduce("sum", density, density.rank - 1)], table)(values)
    heights = heights[0] + _log_slope(variable, effects.reshape(len(effects), levels, -1)[..., 0])
    from_prior = np.maximum(curvature(heights.T), 0)
    shares = from_prior / (from_prior + np.maximum(from_rows, 0))
    return np.asarray(np.nansum(shares, axis=1) / np.isfinite(shares).sum(axis=1))


def _nudged(variable: Variable, effects: Array, everything: Array) -> Array:
    """The draws three times: with each level's first entry a step lower, as it is, and higher."""
    nudged = np.stack([effects.reshape(*effects.shape[:2], -1)] * 3)
    first, steps = nudged[..., 0], _STEP * np.array([-1, 0, 1])[:, None, None]
    support = variable.prior.support
    if support.lower is None:
        first += steps * everything[:100].reshape(-1, *nudged.shape[2:])[..., 0].std(axis=0)
    elif support.upper is None:
        first *= np.exp(steps)
    else:
        first[:] = special.expit(special.logit(first) + steps)
    return nudged.reshape(-1, *effects.shape[1:])


def _log_slope(variable: Variable, effects: Array) -> Array | int:
    """The Jacobian of that scale. A logarithm's is a straight line, which has no curvature."""
    return 0 if variable.prior.support.upper is None else np.log(effects * (1 - effects))
