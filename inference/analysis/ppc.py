"""Posterior predictive checks: do data simulated from the fit look like the real ones?"""

from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np

from inference.analysis.calibration import FEWEST_DRAWS, calibration
from inference.analysis.expectation import expected, fitted_values
from inference.analysis.responses import responses
from inference.analysis.summary import require_sendable
from inference.arrays import Array, Values
from inference.fit import Fit
from inference.model.compaction import fused
from inference.model.evaluator import Program, from_data
from inference.model.graph import Node
from inference.model.model import Observation
from inference.model.table import Table
from inference.posterior import spread_places
from schemas.results import Caution, Ppc, PpcQuery, RSquared, TestStatistic

COVERAGES = (0.5, 0.8, 0.9, 0.95)
_BLOCK_ENTRIES = 2**16
# Rows times replicates that are spent beyond those asked for, so that a p-value means something.
_SPARE_ENTRIES = 2**23


def _skewness(x: Array) -> Array:
    centred = x - x.mean(axis=0)
    squares = np.square(centred)
    return np.asarray((squares * centred).mean(axis=0) / squares.mean(axis=0) ** 1.5)


# Each reduces the rows, which are the first axis.
STATISTICS: dict[str, Callable[[Array], Array]] = {
    "mean": lambda x: x.mean(axis=0),
    "sd": lambda x: np.sqrt(x.var(axis=0) * len(x) / np.float64(len(x) - 1)),
    "min": lambda x: x.min(axis=0),
    "max": lambda x: x.max(axis=0),
    "skewness": _skewness,
    "zeros": lambda x: (x == 0).mean(axis=0),
}


def simulate(node: Node, table: Table, values: Values, rng: np.random.Generator) -> Array:
    """A node with rows, for the fitted ones: (rows, draws, *shape)."""
    program = Program(fused([node]), table)
    simulated = np.empty((program.length, len(next(iter(values.values()))), *node.shape))
    for rows, [block] in program.blocks(values, rng):
        simulated[rows] = block
    return simulated


def _test(observed: float, replicated: Array) -> TestStatistic:
    defined = replicated[~np.isnan(replicated)]
    if np.isnan(observed) or not len(defined):
        return TestStatistic(observed=observed, mean=None, lower=None, upper=None, p_value=None)
    lower, upper = np.quantile(defined, [0.025, 0.975])
    p_value = (defined > observed).mean() + (defined == observed).mean() / 2
    return TestStatistic(
        observed=observed, mean=defined.mean(), lower=lower, upper=upper, p_value=p_value
    )


def _coverage(observed: Array, replicated: Array) -> dict[str, float | None]:
    """Each row's rank among its replicates is a range, wide where there are ties.

    Counting the part of that range inside the interval is unbiased, for counts too.
    """
    slots = replicated.shape[1] + 1
    start = (replicated < observed).sum(axis=1) / slots
    end = ((replicated <= observed).sum(axis=1) + 1) / slots
    inside = {p: np.minimum(end, (1 + p) / 2) - np.maximum(start, (1 - p) / 2) for p in COVERAGES}
    return {
        str(p): float((np.maximum(part, 0) / (end - start)).mean()) for p, part in inside.items()
    }


def check_statistics(observed: Array, replicated: Array) -> dict[str, TestStatistic]:
    """The observed cells are one column, and each replicate is another."""
    step = max(1, _BLOCK_ENTRIES // len(observed))
    parts = (replicated[:, at : at + step] for at in range(0, replicated.shape[1], step))
    with np.errstate(all="ignore"):
        own, *others = (
            [statistic(block) for statistic in STATISTICS.values()]
            for block in map(np.asfortranarray, chain([observed], parts))
        )
        rows = zip(STATISTICS, own, np.concatenate(others, axis=1), strict=True)
        return {key: _test(float(value[0]), replicates) for key, value, replicates in rows}


def ppc(fit: Fit, query: PpcQuery) -> Ppc:
    chosen, count = responses(fit.model, query.response), min(query.draws, fit.posterior.draws)
    require_sendable(count * sum(o.value.entries for o in chosen), "Ask for fewer draws.")
    checks = {o.name: _check(fit, o, count, fit.rng(f"ppc {o.name}", query.seed)) for o in chosen}
    fields = checks[chosen[0].name]
    return Ppc(
        converged=fit.converged,
        labels={o.name: list(o.categories.labels) for o in chosen if o.categories},
        warnings=[_censoring_caution(o.name) for o in chosen if o.censored],
        **{field: {name: own[field] for name, own in checks.items()} for field in fields},
    )


def _check(
    fit: Fit, observation: Observation, count: int, rng: np.random.Generator
) -> dict[str, Any]:
    table = fit.model.table
    shape = table[observation.name].cells.shape or (1,)
    observed = from_data(observation.value, table).astype(float)
    values = fit.posterior.spread(max(count, min(FEWEST_DRAWS, _SPARE_ENTRIES // observed.size)))
    replicated = simulate(observation.draw(), table, values, rng)
    cells = observed.reshape(-1, 1)
    copies = np.moveaxis(replicated, 1, -1).reshape(len(cells), -1)
    pit, r2 = calibration(fit, observation, count, rng)
    lower, upper = np.quantile(r2, [0.025, 0.975])
    return {
        "observed": observed.reshape(shape).tolist(),
        "draws": copies.T[spread_places(copies.shape[1], count)].reshape(count, *shape).tolist(),
        "statistics": check_statistics(cells, copies),
        "coverage": _coverage(cells, copies),
        "residuals": (observed - fitted_values(fit, expected(observation))).reshape(shape).tolist(),
        "loo_pit": pit.reshape(shape).tolist(),
        "r2": RSquared(mean=r2.mean(), sd=r2.std(), lower=lower, upper=upper),
    }


def _censoring_caution(name: str) -> Caution:
    return Caution(
        code="censored",
        message=f"The replicates of '{name}' are not censored, but some observed values are, so "
        "the two differ even under a correct model.",
        remedy="Censor the replicates as the study did before you compare them.",
    )
