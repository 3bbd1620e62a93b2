"""What each row says a fitted curve should have been: the residuals of any family."""

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.evaluator import Program, from_data
from bayesd.inference.graph.nodes import Parameter, rewrite
from bayesd.inference.model.model import Model, Observation
from bayesd.inference.model.posterior import Posterior
from bayesd.inference.structure.smooth_terms import SmoothTerm

SURPRISE = 0.001
"""How often a right model may be warned of."""
_DRAWS, _MOST_GROUPS = 200, 20
_SHIFT = "\0shift"


def scores_of(
    model: Model, posterior: Posterior, observation: Observation, term: SmoothTerm
) -> tuple[Array, Array]:
    """Returns each row's derivative of the log likelihood in a term's value, and its variance.

    They are taken at the posterior mean. The variance is the score's own square, so that a test
    holds for any family and weights.
    """
    draws, use = posterior.spread(_DRAWS, model.variables), term.parts[0]
    values = {
        name: np.repeat(
            own[:1] if model.variables[name].discrete else own.mean(axis=0)[None], 2, axis=0
        )
        for name, own in draws.items()
    }
    few = {name: own[:8] for name, own in draws.items()}
    step = 1e-3 * Program([use], model.table)(few)[0].std(axis=1).mean()
    shifted = apply("+", use, Parameter(_SHIFT))
    [moved] = rewrite([observation.log_likelihood()], lambda node: shifted if node is use else node)
    [both] = Program([moved], model.table)(values | {_SHIFT: np.array([step, -step])})
    scores = (both[:, 0] - both[:, 1]) / (2 * step)
    counts = observation.weights_in(model.table) if observation.frequencies else 1
    return scores, scores**2 / np.maximum(counts, 1)


def rows_by_curve(model: Model, term: SmoothTerm, variances: Array) -> list[Array]:
    """Returns the rows that bear on each of a term's first few curves."""
    codes = from_data(term.groups, model.table) if term.groups else np.zeros(len(variances))
    telling = variances > 0
    return [
        np.flatnonzero(telling & (codes == code))
        for code in np.unique(codes[telling])[:_MOST_GROUPS]
    ]
