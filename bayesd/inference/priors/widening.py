"""Keeps a formula's default priors from overruling the data.

No scale that is blind to the response suits every design: a response may turn within a sliver of a
predictor's range, or at the lowest of doses that span decades. So a finished fit is set against
what the data say without these priors, and one that holds them back is widened for another fit.
"""

from collections.abc import Mapping

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.formulas.defaults import scaled_defaults
from bayesd.inference.formulas.priors import scale_text
from bayesd.inference.graph.evaluator import from_data
from bayesd.inference.model.distributions.traits import Traits
from bayesd.inference.model.model import Model, Variable
from bayesd.inference.priors.relaxation import Relaxed
from bayesd.schemas.fit import Recipe

# How far a prior may move the estimates, in their sds; and how far one that is widened will.
_TOLERATED_PULL, _WIDENED_PULL = 0.15, 0.05
# An estimate this many standard errors from its prior's centre is one that the data have settled.
_SETTLED = 2
# A standard error of this many prior sds leaves the prior a tenth of the precision.
_VAGUE = 1 / 3
# Where the data bound an estimate from one side only, the prior must do the rest. It is widened
# only if they push the posterior this many of its sds out.
_FARTHEST_UNBOUNDED = 2.5
# A widened prior's sd is at least this many times the estimate's distance from its centre.
_ROOM = 2


def widened(recipe: Recipe, model: Model, relaxed: Mapping[str, Relaxed]) -> dict[str, str]:
    """Returns wider priors, as text by parameter, for the defaults that hold the data back."""
    defaults = {n: d for n, d in scaled_defaults(recipe).items() if n in relaxed} if relaxed else {}
    factors, pushed, vague = {}, {}, []
    for name in defaults:
        variable, own = model.variables[name], relaxed[name]
        left_alone = _left_alone(variable.prior.traits)
        likelihood = _in_scales(model, variable, own.likelihood)
        factors[name] = _factor(
            likelihood, _in_scales(model, variable, own.posterior), own, left_alone
        )
        if own.linear and (likelihood.std(axis=0)[~own.unbounded] > _VAGUE).any():
            vague.append(name)
        # Near separation the likelihood's peak is too lopsided for its standard error to tell.
        one_sided = own.unbounded | (likelihood.std(axis=0) > 1)
        if one_sided.any():
            distances = np.abs(_in_scales(model, variable, own.posterior).mean(axis=0))
            if not left_alone:
                pushed[name] = distances[one_sided].max()
            elif (distance := distances[one_sided].max()) > _FARTHEST_UNBOUNDED:
                # A shape that runs off, as with no overdispersion, must stay within a float.
                factors[name] = max(factors[name], np.ceil(distance / left_alone))
    # Coefficients that separate the outcomes run off together, so they need room together.
    if (farthest := max(pushed.values(), default=0)) > _FARTHEST_UNBOUNDED:
        factors |= {name: max(factors[name], _ROOM * farthest) for name in pushed}
    # A larger noise or group sd blurs the coefficients, whose priors would then feign precision.
    sds = (factors[name] for name in defaults if model.variables[name].prior.traits.folded)
    blurring = max(sds, default=1)
    factors |= {name: max(factors[name], blurring) for name in vague}
    found = {}
    for name, default in defaults.items():
        if factors[name] > 1:
            [scale] = from_data(model.variables[name].prior.nodes[-1], model.table)
            start = default.text[default.call.start : default.call.arguments[-1].start]
            found[name] = f"{start}{scale_text(scale * factors[name])})"
    return found


def _in_scales(model: Model, variable: Variable, draws: Array) -> Array:
    """The draws' distances from their prior's centre, in its scales."""
    law = variable.prior
    first, scale = (from_data(law.nodes[place], model.table)[0] for place in (0, -1))
    centre = 0 if law.traits.folded else first
    distances = (np.log(draws) if law.traits.of_log else draws) - centre
    return np.asarray(distances / np.broadcast_to(scale, variable.node.shape).ravel())


def _factor(likelihood: Array, posterior: Array, own: Relaxed, left_alone: float) -> float:
    """How many times wider a prior must be for the entries that the data settle."""
    distances = np.abs(likelihood.mean(axis=0))
    least = np.maximum(_SETTLED * likelihood.std(axis=0), left_alone)
    settled = ~own.unbounded & ~_has_shelf(likelihood, posterior) & (distances > least)
    # To first order, no estimate moves by more of its sds than the log prior's sd over the draws.
    pull = np.square(likelihood[:, settled]).sum(axis=1).std() / 2
    if not pull > _TOLERATED_PULL:
        return 1
    # A power of two, so that the noise of the draws seldom shows in the prior.
    needed = max(np.sqrt(pull / _WIDENED_PULL), _ROOM * distances[settled].max())
    return float(2 ** np.ceil(np.log2(needed)))


def _has_shelf(likelihood: Array, posterior: Array) -> Array:
    """Where the posterior reaches well past the likelihood's peak, away from the prior's centre.

    The likelihood then levels off there, as when no extra zeros would do nearly as well as a few.
    A wider prior would only move the posterior out onto that shelf.
    """
    reach, expected = (np.quantile(np.abs(own), 0.975, axis=0) for own in (posterior, likelihood))
    return np.asarray(reach > expected + likelihood.std(axis=0))


def _left_alone(traits: Traits) -> float:
    """The distance, in a prior's scales, within which it is not widened.

    There it pulls a scale or a shape no harder than a flat prior on the logarithm would.
    """
    return 1.5 if traits.heavy_tailed or traits.of_log else 0.5 if traits.folded else 0
