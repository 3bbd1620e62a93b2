"""How well a fit predicts each row without it (LOO-PIT), and how much it explains (R²)."""

import numpy as np

from inference.analysis.expectation import expected
from inference.arrays import Array, Values
from inference.fit import Fit
from inference.model.compaction import fused
from inference.model.evaluator import Program, from_data
from inference.model.laws import Censored
from inference.model.model import Observation
from inference.model.table import Table
from inference.statistics import pareto

# Rows times draws that are spent, unless more replicates are asked for; and the fewest draws.
ENTRIES = 2**19
FEWEST_DRAWS = 100
# Weights that lie within this factor of one another have no tail worth smoothing.
_EVEN = np.log(10)


def calibration(
    fit: Fit, observation: Observation, draws: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Each cell's LOO-PIT value, and each draw's R² (Gelman, Goodrich, Gabry and Vehtari 2019)."""
    table, cells = fit.model.table, observation.rows * observation.value.size
    values = fit.posterior.spread(max(draws, ENTRIES // cells, FEWEST_DRAWS))
    with np.errstate(all="ignore"):
        return _loo_pit(observation, table, values, rng), _r_squared(observation, table, values)


def _loo_pit(
    observation: Observation, table: Table, values: Values, rng: np.random.Generator
) -> Array:
    """The share of replicates below each value, with ties and censoring settled at random."""
    observed, draws = from_data(observation.value, table), len(next(iter(values.values())))
    below, up_to = np.empty((2, *observed.shape))
    program = Program(fused([observation.draw(), observation.log_likelihood()]), table)
    for rows, [replicates, log_likelihood] in program.blocks(values, rng):
        weights = _leave_out_weights(np.broadcast_to(log_likelihood, replicates.shape[:2]))
        own = observed[rows, None]
        below[rows] = np.einsum("rd,rd...->r...", weights, replicates < own)
        up_to[rows] = np.einsum("rd,rd...->r...", weights, replicates <= own)
    if isinstance(law := observation.law, Censored):
        below = np.where(from_data(law.left, table).T, 0, below.T).T
        up_to = np.where(from_data(law.right, table).T, 1, up_to.T).T
    # The value itself counts as one more draw, which makes its rank exactly uniform.
    ranks = draws * below + rng.random(below.shape) * (draws * (up_to - below) + 1)
    return np.asarray(ranks / (draws + 1))


def _leave_out_weights(log_likelihood: Array) -> Array:
    least = log_likelihood.min(axis=1, keepdims=True)
    weights = np.exp(least - log_likelihood)
    if (uneven := log_likelihood.max(axis=1) - least[:, 0] > _EVEN).any():
        weights[uneven] = pareto.smooth(-log_likelihood[uneven])[0]
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def _r_squared(observation: Observation, table: Table, values: Values) -> Array:
    """var(expected) / (var(expected) + var(residuals)), as brms has it."""
    draws = len(next(iter(values.values())))
    if observation.value.rank or observation.censored or observation.law.name == "Categorical":
        return np.full(draws, np.nan)
    observed = from_data(observation.value, table).astype(float)
    shares = np.ones(len(observed))
    if observation.weights:
        shares = shares * from_data(observation.weights, table)
    shares /= shares.sum()
    centre = shares @ observed
    sums, squares = np.zeros((2, 2, draws))
    for rows, [means] in Program(fused([expected(observation)]), table).blocks(values):
        own = observed[rows, None]
        for part, block in enumerate((means - np.full_like(own, centre), own - means)):
            sums[part] += shares[rows] @ block
            squares[part] += shares[rows] @ np.square(block)
    explained, left = np.maximum(squares - sums**2, 0)
    return np.asarray(explained / (explained + left))
