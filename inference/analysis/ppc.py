"""Posterior predictive checks: do data simulated from the fit look like the real ones?"""

from collections.abc import Callable

import numpy as np

from inference.analysis.expectation import expected, fitted_values
from inference.analysis.responses import responses
from inference.analysis.summary import require_sendable
from inference.arrays import Array, Values
from inference.fit import Fit
from inference.model.compaction import fused
from inference.model.evaluator import Program, from_data
from inference.model.graph import Node
from inference.model.laws import Censored
from inference.model.table import Table
from schemas.results import Caution, Ppc, PpcQuery, TestStatistic

COVERAGES = (0.5, 0.8, 0.9, 0.95)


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


def ppc(fit: Fit, query: PpcQuery) -> Ppc:
    model, chosen = fit.model, responses(fit.model, query.response)
    values = fit.posterior.spread(query.draws)
    count = min(query.draws, fit.posterior.draws)
    require_sendable(count * sum(o.rows * o.value.size for o in chosen), "Ask for fewer draws.")
    reply = Ppc(
        converged=fit.converged,
        observed={},
        draws={},
        labels={},
        statistics={},
        coverage={},
        residuals={},
        warnings=[],
    )
    for observation in chosen:
        name = observation.name
        observed = from_data(observation.value, model.table).astype(float)
        replicated = simulate(
            observation.draw(), model.table, values, fit.rng(f"ppc {name}", query.seed)
        )
        shape = model.table[name].cells.shape or (1,)
        reply.observed[name] = observed.reshape(shape).tolist()
        reply.draws[name] = replicated.swapaxes(0, 1).reshape(count, *shape).tolist()
        reply.residuals[name] = (
            (observed - fitted_values(fit, expected(observation))).reshape(shape).tolist()
        )
        if observation.categories:
            reply.labels[name] = list(observation.categories.labels)
        if isinstance(observation.law, Censored):
            reply.warnings.append(_censoring_caution(name))
        cells = observed.reshape(-1, 1)
        copies = np.moveaxis(replicated, 1, -1).reshape(-1, count)
        with np.errstate(all="ignore"):
            reply.statistics[name] = {
                key: _test(float(statistic(cells)[0]), statistic(copies))
                for key, statistic in STATISTICS.items()
            }
        reply.coverage[name] = _coverage(cells, copies)
    return reply


def _censoring_caution(name: str) -> Caution:
    return Caution(
        code="censored",
        message=f"The replicates of '{name}' are not censored, but some observed values are, so "
        "the two differ even under a correct model.",
        remedy="Censor the replicates as the study did before you compare them.",
    )
