"""Warns where the priors, and not the data, decide an estimate. This does not fail a fit."""

from collections.abc import Mapping

import numpy as np
from scipy import special

from bayesd.inference.arrays import Array
from bayesd.inference.checks.convergence import MOST_NAMED
from bayesd.inference.model.model import Model, Variable
from bayesd.inference.model.posterior import element_names
from bayesd.inference.model.prior import draw_prior
from bayesd.inference.priors.relaxation import Relaxed
from bayesd.schemas.errors import listing
from bayesd.schemas.results import Caution

# The chance of an estimate so far out that makes a conflict, shared among a parameter's entries.
_SURPRISE = 0.002
# In standard errors. A prior that is surprised but gives way, as a heavy tail does, does no harm.
_HARMFUL_PULL = 0.5
_PRIOR_DRAWS, _PRIOR_VALUES = 4000, 2**20
# Beyond this many sds, the normal CDF is 0 or 1.
_CERTAIN = 8
_OF_INTERCEPTS = (
    " An intercept is the value where every predictor is zero, not at their means as in brms: "
    "centre the predictors, as in center(year), or leave it its default prior."
)


def check(model: Model, relaxed: Mapping[str, Relaxed], rng: np.random.Generator) -> list[Caution]:
    """Returns warnings of separation and of prior-data conflict, from what `relax` has found."""
    separated: list[str] = []
    conflicts = []
    for name in filter(relaxed.__contains__, model.order):
        variable, own = model.variables[name], relaxed[name]
        names = np.array(element_names(name, variable.node))
        separated += names[own.unbounded & own.linear].tolist()
        for place in np.flatnonzero(
            own.held_back | _surprising(model, variable, own, rng)
        ).tolist():
            conflicts.append((str(names[place]), _words(own, place), own.linear))
    return [_separation(separated)] * bool(separated) + _conflict(conflicts)


def _surprising(model: Model, variable: Variable, own: Relaxed, rng: np.random.Generator) -> Array:
    """Box's (1980) check: how rarely the prior would lead to such an estimate."""
    harmed = (own.pull > _HARMFUL_PULL) & ~(own.unbounded & own.linear)
    if not harmed.any():
        return harmed
    count = int(np.clip(_PRIOR_VALUES // len(harmed), 100, _PRIOR_DRAWS))
    prior = draw_prior([variable], model.table, count, rng)[variable.name].reshape(count, -1)
    # Entries with one prior pool their draws, which reaches as far out as they are many.
    alike = not variable.ordered and all(node.size == 1 for node in variable.prior.nodes)
    estimates, errors = own.likelihood.mean(axis=0), own.likelihood.std(axis=0)
    for place in np.flatnonzero(harmed)[np.argsort(-own.pull[harmed])][MOST_NAMED:]:
        harmed[place] = False
    for place in np.flatnonzero(harmed):
        values = prior if alike else prior[:, place]
        gaps = (values - estimates[place]) / errors[place]
        near = gaps[~(np.abs(gaps) > _CERTAIN)]
        above = (special.ndtr(near).sum() + np.count_nonzero(gaps > _CERTAIN)) / gaps.size
        harmed[place] = 2 * min(above, 1 - above) < _SURPRISE / len(harmed)
    return harmed


def _words(own: Relaxed, place: int) -> str:
    fitted, alone = own.posterior[:, place], own.likelihood[:, place]
    if own.linear:
        return (
            f"the data alone put it at {alone.mean():.4g} (standard error {alone.std():.2g}), and "
            f"the prior holds it at {fitted.mean():.4g}"
        )
    if own.held_back[place]:
        return f"the fit has it at {fitted.mean():.4g}, far from where the data alone put it"
    return f"the data push it far into the tail of the prior, to {fitted.mean():.4g}"


def _conflict(found: list[tuple[str, str, bool]]) -> list[Caution]:
    if not found:
        return []
    (first, words, _), (names, _, linear) = found[0], zip(*found, strict=True)
    others = f" So do the priors of {listing(names[1:])}." * (len(names) > 1)
    return [
        Caution(
            code="prior_data_conflict",
            message=f"The prior of {first} conflicts with the data: {words}.{others} Estimates "
            "that depend on it are moved too.",
            parameters=list(names[:MOST_NAMED]),
            remedy="Check that the prior is on the scale of the data, and widen it unless you mean "
            "it." + _OF_INTERCEPTS * any(linear),
        )
    ]


def _separation(names: list[str]) -> Caution:
    return Caution(
        code="separation",
        message=f"The data bound {listing(names)} from one side only, as when a predictor "
        "separates the outcomes or a level has no events. Beyond that bound, the prior alone "
        "decides the estimate and its interval.",
        parameters=names[:MOST_NAMED],
        remedy="Report the sign and the near end of the interval, or the probabilities and means "
        "from /effects. For a size, give a prior that you can defend, or merge rare levels.",
    )
