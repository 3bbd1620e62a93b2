"""Collapses a latent Gaussian model near any point, and climbs to its joint mode."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from bayesd.inference import costs
from bayesd.inference.arrays import Array, Values
from bayesd.inference.effort import spend
from bayesd.inference.latent.bases import accurate_form, cheapest_form
from bayesd.inference.latent.collapsed import Collapsed
from bayesd.inference.latent.constrained import Constrained
from bayesd.inference.latent.decomposition import Decomposition
from bayesd.inference.latent.laplace import LaplaceProposal
from bayesd.inference.latent.sites import RowLikelihood
from bayesd.inference.model.model import Model
from bayesd.inference.model.prior import draw_prior
from bayesd.inference.model.target import Declined
from bayesd.inference.optimise.newton import climb
from bayesd.inference.structure.latent_gaussian import LatentGaussian

_LINE_SEARCH = np.array([0, 1, 2, 0.5, 0.2, 0.05, 0.01, 1e-3, 1e-4, 1e-6, 1e-9])
_MOST_NEWTON_STEPS = 40
_MOST_ROUNDS = 12
_SETTLED = 0.02


class Peak(NamedTuple):
    """Where a climb has ended, and the posterior as it was collapsed there."""

    point: Array
    """The hyperparameters' coordinates."""
    latent: Array
    """(entries, 1)"""
    target: Collapsed


@dataclass(frozen=True)
class LatentModel:
    """A model's decomposition, and the likelihoods for which sites must stand in."""

    decomposition: Decomposition
    likelihoods: Sequence[RowLikelihood]
    parts: Array | None = None
    """A number for each latent entry, if the form is to be `Split`. Only Hamiltonian steps may
    then draw from it."""

    @classmethod
    def of(cls, model: Model, structure: LatentGaussian) -> Self:
        """Reads the model's rows once. Raises `TooLarge` if its predictors have too many terms."""
        whole = Decomposition(model, structure)
        observed = [model.observations[name] for name in structure.predictors]
        return cls(whole, [RowLikelihood(whole, observation) for observation in observed])

    def collapsed(self, point: Array, values: Values | None = None) -> Collapsed:
        """Returns the collapsed posterior, accurate near a point of the hyperparameters.

        If there are likelihoods, it is a `LaplaceProposal` with their sites averaged over
        `values`, which are draws of every variable. Raises `Singular` if the data and priors leave
        a combination of latent entries free, and `Declined` if the form is too large or not smooth.
        """
        whole = self.decomposition
        spend(
            costs.ANCHOR_CALLS
            + costs.ANCHOR_EVALUATIONS * whole.joint_cost * bool(self.likelihoods)
        )
        sites = [likelihood.sites(values or {}, point) for likelihood in self.likelihoods]
        residuals = [*whole.residuals, *(each for site in sites for each in site.residuals)]
        factors = whole.factors(point[None])[1]
        form = accurate_form(residuals, whole.expansion.basis, factors, self.parts)
        form = cheapest_form(form, factors) if self.parts is None else form
        form = Constrained(form, whole.constraints) if whole.constraints else form
        return LaplaceProposal(whole, form, sites) if sites else Collapsed(whole, form)

    def log_joint(self, point: Array, latent: Array) -> Array:
        """Returns the joint log density at one point, with each column of latent entries."""
        whole = self.decomposition
        return whole.joint(np.tile(point, (latent.shape[1], 1)), whole.named(latent))

    def is_log_concave(self, peak: Peak) -> bool:
        """Whether every likelihood is log-concave in its predictors, which leaves only one mode."""
        values = self.decomposition.values(peak.point[None], peak.latent)
        return all(likelihood.is_log_concave(values) for likelihood in self.likelihoods)

    def start(self, rng: np.random.Generator, *, scattered: bool = False) -> Array:
        """Returns latent entries to climb from, as (entries, 1).

        They are zero, or mid-prior where the prior is bounded; with `scattered`, a prior draw.
        """
        model = self.decomposition.model
        prior = draw_prior(model.variables.values(), model.table, 33, rng)
        parts = []
        for variable in self.decomposition.structure.latent:
            draws = prior[variable.name].reshape(33, -1)
            middle = np.where(any(variable.prior.bounds()), np.median(draws, axis=0), 0)
            parts.append(np.where(scattered & np.isfinite(draws[0]), draws[0], middle))
        return np.concatenate(parts).reshape(-1, 1)

    def first_guess(self, known: Values, rng: np.random.Generator) -> tuple[Array, Array]:
        """Returns a point and latent entries: mid-prior, or at the `known` values if better."""
        whole = self.decomposition
        plain = whole.middle(rng)[0], self.start(rng)
        if not known:
            return plain
        values = {**whole.values(plain[0][None], plain[1]), **known}
        latent = np.concatenate([values[v.name].ravel() for v in whole.structure.latent])
        guess = whole.space.unconstrain(values)[0], latent[:, None]
        return max(plain, guess, key=lambda start: self.log_joint(*start)[0])

    def newton(self, point: Array, latent: Array) -> Peak:
        """Climbs in the latent entries alone, by iteratively reweighted least squares.

        Raises `Declined` if that does not settle.
        """
        for _ in range(_MOST_NEWTON_STEPS):
            target = self.collapsed(point, self.decomposition.values(point[None], latent))
            trials = latent + (target.mean(point) - latent) * _LINE_SEARCH
            heights = self.log_joint(point, trials)
            best = int(np.argmax(heights))
            latent = np.array(trials[:, best : best + 1])
            if heights[best] - heights[0] < _SETTLED:
                return Peak(point, latent, target)
        raise Declined("its mode could not be found")

    def settle(self, point: Array, latent: Array) -> Peak:
        """Climbs in the latent entries and in the hyperparameters by turns.

        Raises `Declined` if that does not settle.
        """
        factor = None
        for _ in range(_MOST_ROUNDS):
            _, latent, target = peak = self.newton(point, latent)
            if not target.dimension:
                return peak
            before = target(point[None])[0]
            if not (modes := climb(target, point[None], factor)):
                break
            point, factor = modes[0].point, modes[0].factor
            latent = target.mean(point)
            if modes[0].log_density - before < 5 * _SETTLED:
                return Peak(point, latent, target)
        raise Declined("its mode could not be found")
