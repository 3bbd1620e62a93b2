"""Moves a Laplace proposal from the mode toward the bulk of a skewed posterior."""

from dataclasses import replace
from functools import partial

import numpy as np

from bayesd.inference import costs
from bayesd.inference.arrays import LANES, Array
from bayesd.inference.latent.collapsed import Collapsed
from bayesd.inference.latent.laplace import LaplaceProposal
from bayesd.inference.latent.latent_model import LatentModel
from bayesd.inference.optimise.mode_search import ModeSearch
from bayesd.inference.optimise.newton import climb
from bayesd.inference.parallel import in_threads
from bayesd.inference.samplers.adaptive_importance import pilot
from bayesd.inference.samplers.proposals import Proposal

# With more latent entries, taking them all at their mean misplaces the hyperparameters by sds.
_MANY_ENTRIES = 300
_NEARLY_EXACT = 0.9
_AVERAGED_PAIRS = 24
_SKEW_DRAWS = 6 * LANES


def refined(
    model: LatentModel, found: ModeSearch[Collapsed], rng: np.random.Generator
) -> ModeSearch[Collapsed]:
    """Returns the search with a better Laplace proposal as its target, and its modes moved.

    The sites are averaged over the proposal's draws. If that is too little, the noise is skewed.
    """
    for _ in range(2):
        if found.target.dimension and not found.peaks:
            return found
        proposal = Proposal.at_modes(found.peaks, found.target.dimension)
        if pilot(found.target, proposal, rng, 128).efficiency > _NEARLY_EXACT:
            return found
        found = _recentred(_averaged(model, found, rng), rng)
    target = found.target
    assert isinstance(target, LaplaceProposal)
    for _ in range(2):
        target = _skewed(target, found, rng)
    found = replace(found, target=target.longer_tailed() or target)
    return _recentred(found, rng) if target.hidden > _MANY_ENTRIES else found


def _averaged(
    model: LatentModel, found: ModeSearch[Collapsed], rng: np.random.Generator
) -> ModeSearch[Collapsed]:
    """The search with its sites averaged over the proposal's own draws.

    That is a step toward the Gaussian nearest to the posterior (Opper and Archambeau 2009).
    Antithetic draws cancel most of the noise.
    """
    target = found.target
    pairs = max(4, _AVERAGED_PAIRS // max(len(each.predictors) for each in model.likelihoods))
    points = np.tile(_near_peak(found, pairs, rng), (2, 1))
    noise = rng.standard_normal((target.hidden, pairs))
    latent = target.conditional(points, np.concatenate([noise, -noise], axis=1))[1].latent
    anchor = found.peaks[0].point if found.peaks else np.zeros(0)
    values = model.decomposition.values(points, latent)
    return replace(found, target=model.collapsed(anchor, values))


def _skewed(
    target: LaplaceProposal, found: ModeSearch[Collapsed], rng: np.random.Generator
) -> LaplaceProposal:
    """The proposal with its noise fitted to the skew that no Gaussian can have."""
    size = _SKEW_DRAWS if target.cost * _SKEW_DRAWS < costs.WORTH_A_THREAD else LANES
    plain = rng.standard_normal((_SKEW_DRAWS // size, target.hidden, size))

    def gradient(batch: tuple[Array, Array]) -> Array:
        points, noise = batch[0], target.noise.transformed(batch[1])[0]
        factors = target.decomposition.factors(points)[1]
        factored = target.form.factored(factors, size)
        return target.log_weight_gradient(points, factors, factored, factored.latent(noise))

    batches = [(_near_peak(found, size, rng), each) for each in plain]
    gradients = in_threads(gradient, batches, cost=3 * size * target.cost)
    return target.replaced(
        noise=target.noise.refitted(np.hstack(list(plain)), np.hstack(gradients))
    )


def _recentred(found: ModeSearch[Collapsed], rng: np.random.Generator) -> ModeSearch[Collapsed]:
    """The search with its modes found again, once the sites or the noise have changed."""
    target, noise = found.target, np.zeros((found.target.hidden, 1))
    if target.hidden > _MANY_ENTRIES:
        plain = rng.standard_normal(noise.shape)
        noise = target.noise.transformed(np.c_[plain, -plain])[0]
    density = partial(target.mean_log_weight, noise=noise)
    modes = [mode for peak in found.peaks for mode in climb(density, peak.point[None], peak.factor)]
    return replace(found, modes=modes)


def _near_peak(found: ModeSearch[Collapsed], count: int, rng: np.random.Generator) -> Array:
    """Points in the bulk of the hyperparameters' posterior, if there are any."""
    if not found.peaks:
        return np.zeros((count, 0))
    mode = found.peaks[0]
    noise = rng.standard_normal((count, len(mode.point)))
    return np.asarray(mode.point + 0.7 * noise @ mode.factor.T)
