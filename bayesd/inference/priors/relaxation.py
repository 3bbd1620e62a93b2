"""What the data say of the parameters once their fixed priors are lifted.

It starts from a finished fit, and only where the draws show that a prior bears on them. Linear
coefficients climb from there to the likelihood's own peak, which Newton's method finds however far
away it lies, or finds not to exist. Other parameters are judged from their draws, and from the
likelihood along their own axis.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from bayesd.inference import costs
from bayesd.inference.arrays import Array, Values
from bayesd.inference.attempt import declining
from bayesd.inference.checks.identification import with_fixed_priors
from bayesd.inference.graph import algebra
from bayesd.inference.graph.evaluator import Program, from_data
from bayesd.inference.graph.nodes import constant
from bayesd.inference.model.distributions.location_scale import LOG_NORMAL, NORMAL
from bayesd.inference.model.laws import Distribution
from bayesd.inference.model.model import Model, Variable
from bayesd.inference.model.pinning import pinned
from bayesd.inference.model.posterior import Posterior
from bayesd.inference.model.target import Declined
from bayesd.inference.structure.latent_gaussian import find_latent_gaussian, normal_parts

if TYPE_CHECKING:
    from bayesd.inference.latent.latent_model import LatentModel

_DRAWS, _FEWEST_DRAWS = 500, 100
# The sd of a log prior over the draws bounds how many sds it moves any estimate. A default prior is
# looked into from the first of these, and one that the user chose from the second.
_DEFAULT_PULL, _CHOSEN_PULL = 0.12, 0.5
# Normal priors can be divided out of the draws if they give at most this share of the precision in
# every direction, and if there are this many draws for each entry.
_DIVISIBLE_SHARE, _DRAWS_PER_ENTRY = 0.7, 40
# A lifted prior is this many times as wide as the posterior's reach: next to none, but proper.
_WIDE = 1e4
# More group effects than this are held at their means, as factoring them may cost their cube.
_MOST_GROUP_EFFECTS = 2000
# How far the likelihood is followed beyond a peak: in Newton's last steps, or in posterior sds.
_FAR = 10
_MOST_ENTRIES_TRIED = 20
# A group sd whose log varies by more over the draws is tried at these multiples too.
_LOOSE, _GROWTHS = 0.5, np.exp([0, 1, 2, 3, 5, 7, 10])
# A change of the log likelihood that the data can tell.
_TELLING = 3


@dataclass(frozen=True)
class Relaxed:
    """What the data alone say of one parameter, beside its posterior.

    Draws have the axes (draws, entries), and the other arrays (entries,).
    """

    posterior: Array
    likelihood: Array
    """Draws without the prior. If the parameter is not linear, those of the posterior stand in."""
    pull: Array
    """How many standard errors the prior moves the estimate."""
    unbounded: Array
    """Where the likelihood does not fall again, however far the entry goes to one side."""
    held_back: Array
    """Where the likelihood is far higher at values that the prior all but rules out."""
    linear: bool

    @classmethod
    def of_coefficient(cls, posterior: Array, likelihood: Array, unbounded: Array) -> "Relaxed":
        """Returns that of a linear coefficient, from its draws with and without the prior."""
        posterior, likelihood, unbounded = _flat(posterior), _flat(likelihood), unbounded.ravel()
        pull = np.abs(likelihood.mean(axis=0) - posterior.mean(axis=0)) / likelihood.std(axis=0)
        return cls(posterior, likelihood, pull, unbounded, np.zeros_like(unbounded), linear=True)


def relax(
    model: Model,
    posterior: Posterior,
    defaults: Collection[str],
    rng: np.random.Generator,
    prior_pull: float = np.inf,
) -> dict[str, Relaxed]:
    """Returns, by name, what the data alone say of the parameters whose fixed priors matter.

    It is empty if the priors have no say, as is usual and quick to see. `defaults` names the priors
    that a formula chose, which are looked into sooner. `prior_pull` is as a trace's.
    """
    if not model.observations or posterior.draws < _FEWEST_DRAWS:
        return {}
    if prior_pull < _DEFAULT_PULL:  # Then only a bound that the user chose can matter.
        chosen = (v for v in model.variables.values() if v.name not in defaults)
        bounded = (v for v in chosen if any(v.prior.bounds()))
        if not any(
            v.parents or _bounds_met(model, v, posterior.values[v.name]).any() for v in bounded
        ):
            return {}
    if not (fixed := [v for v in with_fixed_priors(model) if v.prior.proper and not v.prior.event]):
        return {}
    draws = posterior.spread(_DRAWS, [variable.name for variable in fixed])
    log_priors = Program([v.log_densities for v in fixed], model.table)(draws)
    felt = {}
    for variable, [log_prior] in zip(fixed, log_priors, strict=True):
        name, pull = variable.name, _flat(log_prior).sum(axis=1).std()
        if name in defaults:
            is_felt = pull > _DEFAULT_PULL
        else:
            is_felt = pull > _CHOSEN_PULL or _bounds_met(model, variable, draws[name]).any()
        if is_felt:
            felt[name] = _flat(log_prior).std(axis=0)
    if not felt:
        return {}
    draws = posterior.spread(_DRAWS, model.variables)
    if not all(np.isfinite(own).all() for own in draws.values()):
        return {}
    found: dict[str, Relaxed] = {}
    if not any(variable.discrete for variable in model.variables.values()):
        structure = find_latent_gaussian(model, reweight=True, approximate=True)
        linear = {v.name for v in structure.latent} & {v.name for v in fixed}
        if coefficients := [model.variables[name] for name in felt if name in linear]:
            found = {} if structure.predictors else _divided(model, coefficients, posterior)
            with suppress(Declined), declining():
                found = found or _climbed(model, linear, draws, rng)
    for name in filter(lambda name: name not in found, felt):
        found[name] = own = _along_axes(model, model.variables[name], draws, felt[name])
        if name not in defaults and _is_loose_scale(model, name, own):
            with suppress(Declined), declining():
                outgrown = _outgrown(model, model.variables[name], draws)
                found[name] = replace(own, held_back=own.held_back | outgrown)
    return found


def _flat(draws: Array) -> Array:
    return draws.reshape(len(draws), -1)


def _bounds_met(model: Model, variable: Variable, draws: Array) -> Array:
    """For each entry: -1 or 1 if its draws lie against the prior's lower or upper bound, else 0."""
    sides = np.zeros(variable.node.shape)
    for side, bound in zip((-1, 1), variable.prior.bounds(), strict=True):
        if bound:
            gaps = np.abs(draws - from_data(bound, model.table))
            # Where the likelihood rises through a bound, the gap is about exponential.
            sides = np.where(gaps.mean(axis=0) < 1.2 * gaps.std(axis=0), side, sides)
    return sides.ravel()


def _divided(
    model: Model, variables: Sequence[Variable], posterior: Posterior
) -> dict[str, Relaxed]:
    """Divides normal priors out of a normal posterior's draws; empty if that would not hold."""
    sizes = [variable.node.size for variable in variables]
    if _DRAWS_PER_ENTRY * sum(sizes) > posterior.draws:
        return {}
    priors = []
    for variable in variables:
        if not (parts := normal_parts(variable.prior)):
            return {}
        cells = (np.broadcast_to(from_data(p, model.table)[0], variable.node.shape) for p in parts)
        priors.append([each.ravel() for each in cells])
    centres, scales = np.hstack(priors)
    draws = np.hstack([_flat(posterior.values[variable.name]) for variable in variables])
    standard = (draws - centres) / scales
    mean = standard.mean(axis=0)
    shares, axes = np.linalg.eigh(np.atleast_2d(np.cov(standard, rowvar=False)))
    if shares[-1] > _DIVISIBLE_SHARE:
        return {}
    alone = (mean @ axes / (1 - shares) + (standard - mean) @ axes / np.sqrt(1 - shares)) @ axes.T
    cuts = np.cumsum(sizes)[:-1]
    pairs = zip(*(np.hsplit(each, cuts) for each in (draws, centres + scales * alone)), strict=True)
    return {
        variable.name: Relaxed.of_coefficient(fitted, free, np.zeros(free.shape[1], dtype=bool))
        for variable, (fitted, free) in zip(variables, pairs, strict=True)
    }


def _climbed(
    model: Model, names: Collection[str], draws: Values, rng: np.random.Generator
) -> dict[str, Relaxed]:
    """Relaxes these linear coefficients together, by a climb. Raises `Declined` if that fails."""
    # These load numba, which the API process does without.
    from bayesd.inference.latent.bases import Singular
    from bayesd.inference.latent.latent_model import LatentModel

    lifted = _lifted(model, names, draws)
    structure = find_latent_gaussian(lifted, reweight=True, approximate=True)
    latent_model = LatentModel.of(lifted, structure)
    whole = latent_model.decomposition
    start = np.hstack([_flat(draws[v.name]) for v in structure.latent])
    points = whole.space.unconstrain(draws)
    try:
        point, peak, target = latent_model.newton(points.mean(axis=0), start.mean(axis=0)[:, None])
        if target.dimension and target.cost < costs.CHEAP_DENSITY:
            with suppress(Declined):
                point, peak, _ = latent_model.settle(point, peak)
        target = latent_model.collapsed(point, whole.values(point[None], peak))
        noise = rng.standard_normal(start.T.shape)
        spread = target.conditional(point + points - points.mean(axis=0), noise)[1].latent
        endless = whole.named(_endless(latent_model, point, peak, start.std(axis=0)[:, None]))
    except Singular:
        raise Declined("the likelihood has no single peak") from None
    alone = whole.named(peak + spread - spread.mean(axis=1, keepdims=True))
    return {
        name: Relaxed.of_coefficient(draws[name], alone[name], endless[name])
        for name in filter(names.__contains__, alone)
    }


def _lifted(model: Model, names: Collection[str], draws: Values) -> Model:
    variables = dict(model.variables)
    for name in names:
        mean, sd = draws[name].mean(axis=0), draws[name].std(axis=0)
        wide = {"mu": constant(mean), "sigma": constant(_WIDE * (np.abs(mean) + sd))}
        variables[name] = replace(variables[name], prior=Distribution(NORMAL, wide))
    latent = find_latent_gaussian(model, reweight=True, approximate=True).latent
    effects = [variable for variable in latent if variable.name not in names]
    if sum(variable.node.size for variable in effects) <= _MOST_GROUP_EFFECTS:
        effects = []
    held = {v.name: constant(draws[v.name].mean(axis=0)) for v in effects}
    return pinned(replace(model, variables=variables), held)


def _endless(model: "LatentModel", point: Array, peak: Array, sds: Array) -> Array:
    """Which entries run off to infinity (Albert and Anderson 1984).

    Where the climb has all but ceased to gain, only those still move. Far along their way the
    likelihood is as high as here, and as far back it is much lower.
    """
    if not model.likelihoods:
        return np.zeros(peak.shape, dtype=bool)
    way = _FAR * (model.newton(point, model.newton(point, peak).latent).latent - peak)
    trials = peak + way * np.array([0, 1, _FAR, -1, -_FAR])
    heights = model.log_joint(point, trials)
    ahead, behind = (heights[1:] - heights[0]).reshape(2, -1)
    is_one_sided = ((ahead > -_TELLING) & (behind < ahead - 2 * _TELLING)).any()
    return np.asarray(is_one_sided & (np.abs(way) > sds))


def _along_axes(model: Model, variable: Variable, draws: Values, pull: Array) -> Relaxed:
    """Moves each entry near and far to both sides, and past any bound that it lies against."""
    name, own = variable.name, _flat(draws[variable.name])
    sides = _bounds_met(model, variable, draws[name])
    tried = np.lexsort((pull, np.abs(sides)))[-_MOST_ENTRIES_TRIED:]
    central, steps = _central(own), _FAR * np.array([0, -1, 1, -1 / 3, 1 / 3])[:, None]
    middle, sds = own[central, tried], own.std(axis=0)[tried]
    places = middle + steps * sds
    if variable.prior.support.lower == 0 and own.min() > 0:
        places = middle * np.exp(steps * np.log(own).std(axis=0)[tried])
    places = np.vstack([places, middle + _FAR * sds * sides[tried]])
    moved = np.tile(own[central], (*places.shape, 1))
    moved[:, np.arange(len(tried)), tried] = places
    values = {key: value[[central] * places.size] for key, value in draws.items()}
    values[name] = moved.reshape(places.size, *variable.node.shape)
    groups = [other.log_prior() for other in model.variables.values() if other.parents]
    [[heights]] = Program([algebra.add([model.log_likelihood(), *groups])], model.table)(values)
    heights = np.broadcast_to(heights, places.size).reshape(places.shape)
    gains = heights[1:] - heights[0]
    unbounded, held_back = np.zeros((2, own.shape[1]), dtype=bool)
    unbounded[tried] = (gains[:2] > -_TELLING).any(axis=0)
    held_back[tried] = (gains > 2 * _TELLING + np.log(own.shape[1])).any(axis=0)
    return Relaxed(own, own, pull, unbounded, held_back, linear=False)


def _central(draws: Array) -> int:
    distances = np.square((draws - np.median(draws, axis=0)) / draws.std(axis=0))
    return int(np.argmin(distances.sum(axis=1)))


def _is_loose_scale(model: Model, name: str, own: Relaxed) -> bool:
    """Whether it may scale group effects, and the fit has learnt little of it."""
    scale, others = model.variables[name], [v for v in model.variables.values() if v.name != name]
    return bool(
        scale.prior.support.lower == 0
        and scale.prior.support.upper is None
        and not scale.prior.traits.meanless  # Its tail gives way to the data.
        and scale.node.size <= _MOST_ENTRIES_TRIED
        and any(other.node.size > 1 for other in others)
        and not any(other.discrete for other in others)
        and np.log(own.posterior).std(axis=0).max() > _LOOSE
    )


def _outgrown(model: Model, variable: Variable, draws: Values) -> Array:
    """Which entries of a group sd the data want far larger, once the effects are integrated out.

    A prior on the wrong scale shrinks the effects to nothing, and with them any sign of conflict.
    """
    from bayesd.inference.latent.bases import Singular
    from bayesd.inference.latent.latent_model import LatentModel

    name, size = variable.name, variable.node.size
    flat = Distribution(LOG_NORMAL, {"mu": constant(0), "sigma": constant(_WIDE)})
    lifted = replace(model, variables={**model.variables, name: replace(variable, prior=flat)})
    structure = find_latent_gaussian(lifted, reweight=True, approximate=True)
    if not structure.latent or name not in {other.name for other in structure.hyperparameters}:
        raise Declined("it has no linear effects")
    latent_model, central = LatentModel.of(lifted, structure), _central(_flat(draws[name]))
    space, values = (
        latent_model.decomposition.space,
        {key: own[[central]] for key, own in draws.items()},
    )
    point = space.unconstrain(values)[0]
    points = np.tile(point, (len(_GROWTHS), size, 1))
    points[:, :, space.slices[name]] += np.log(_GROWTHS)[:, None, None] * np.eye(size)
    try:
        target = latent_model.collapsed(point, values)
        heights = target(points.reshape(-1, len(point))).reshape(-1, size)
    except Singular:
        raise Declined("the likelihood has no single peak") from None
    return np.asarray(heights.max(axis=0) - heights[0] > 2 * _TELLING + np.log(size))
