"""A posterior with its latent Gaussian part integrated out.

What is left is a density over the hyperparameters, such as scales, with no funnel in it. Given
them, the latent entries are drawn from their conditional normal distribution.
"""

from collections.abc import Mapping
from copy import copy
from typing import Self, override

import numpy as np

from bayesd.inference.arrays import Array, or_impossible
from bayesd.inference.latent.decomposition import Decomposition
from bayesd.inference.latent.noise import Noise
from bayesd.inference.latent.quadratic import Conditional, Factored, Quadratic
from bayesd.inference.model.target import Declined, Target

# A result in which fewer digits than this survive counts as zero density, and draws that come near
# to that edge fail the route.
UNUSABLE, _DOUBTFUL = 1e-11, 1e-9
_PRECISION = "\0precision"
LOG_WEIGHT = "\0log weight"
"""Beside the latent variables that `weigh` draws: the log joint density that its weights imply."""


class Collapsed(Target):
    """The marginal posterior of the hyperparameters, by a form that is accurate near one point.

    A latent prior that is not normal enters each draw's weight, so the target stays exact.
    It never changes; `LatentModel.collapsed` makes one that is anchored elsewhere.
    """

    is_graph = False

    def __init__(self, decomposition: Decomposition, form: Quadratic) -> None:
        self.model, self.space = decomposition.model, decomposition.space
        self.decomposition, self.form, self.noise = decomposition, form, Noise(decomposition.size)

    def replaced(self, *, form: Quadratic | None = None, noise: Noise | None = None) -> Self:
        """Returns a copy that draws the latent entries by another form, or from other noise."""
        other = copy(self)
        other.form, other.noise = form or self.form, noise or self.noise
        return other

    @property
    @override
    def hidden(self) -> int:
        return self.decomposition.size

    @property
    @override
    def exact(self) -> bool:
        return not self.decomposition.corrections

    @property
    @override
    def cost(self) -> float:
        return self.form.cost + self.decomposition.cost

    @override
    def sketch(self) -> Target:
        return self

    def conditional(self, points: Array, noise: Array | None) -> tuple[Array, Conditional]:
        """Returns each point's marginal log density, and the latent entries given it.

        Noise has the shape (hidden, points); zeros give the conditional mean, and None no entries.
        """
        density, factors = self.decomposition.factors(points)
        found = self.form.condition(factors, len(points), noise)
        marginal = density - found.least_squares / 2 - found.log_determinant
        return np.where(found.precision > UNUSABLE, marginal, -np.inf), found

    def mean(self, point: Array) -> Array:
        """Returns the latent entries' conditional mean at one point, as (hidden, 1)."""
        return self.conditional(point[None], np.zeros((self.hidden, 1)))[1].latent

    @override
    def _log_density(self, points: Array) -> Array:
        return self.conditional(points, None)[0]

    def mean_log_weight(self, points: Array, noise: Array) -> Array:
        """Returns each point's log weight less a constant, averaged over these columns of noise.

        Unlike the weights themselves, it is a smooth function of the point.
        """
        means, count, whole = np.empty(len(points)), noise.shape[1], self.decomposition
        step = max(1, self.batch // count)
        for start in range(0, len(points), step):
            own = np.repeat(points[start : start + step], count, axis=0)
            marginal, found = self.conditional(own, np.tile(noise, len(own) // count))
            log_weights = whole.joint(own, whole.named(found.latent)) - found.log_determinant
            log_weights = np.where(marginal > -np.inf, log_weights, -np.inf)
            means[start : start + step] = log_weights.reshape(-1, count).mean(axis=1)
        return means

    @override
    def weigh(self, points: Array, rng: np.random.Generator) -> tuple[Array, dict[str, Array]]:
        noise, log_noise = self.noise.draw(len(points), rng)
        marginal, found = self.conditional(points, noise)
        latent = self.decomposition.named(found.latent)
        density = or_impossible(self._log_weight(points, latent, marginal, found, log_noise))
        implied = density + found.log_determinant + log_noise
        return density, {**latent, _PRECISION: found.precision, LOG_WEIGHT: implied}

    def _log_weight(
        self,
        points: Array,  # noqa: ARG002
        latent: Mapping[str, Array],
        marginal: Array,
        found: Conditional,  # noqa: ARG002
        log_noise: Array,  # noqa: ARG002
    ) -> Array:
        return marginal + self.decomposition.correction(latent)

    def log_weight_gradient(
        self, points: Array, factors: Array, factored: Factored, latent: Array
    ) -> Array:
        """Returns the gradient of each draw's log weight in its noise, as (hidden, draws).

        The log weight is that of the posterior over the proposal. Undefined parts count as zero.
        """
        gradient = self._likelihood_gradient(points, factors, latent)
        self.decomposition.correction_gradient(latent, gradient)
        return factored.whiten(np.nan_to_num(gradient, nan=0, posinf=0, neginf=0))

    def _likelihood_gradient(self, points: Array, factors: Array, latent: Array) -> Array:  # noqa: ARG002
        """The gradient of the likelihood that the form leaves out, in the entries and the 1."""
        return np.zeros((self.hidden + 1, len(points)))

    @override
    def verify(self, points: Array, drawn: Mapping[str, Array]) -> None:
        if np.mean(drawn[_PRECISION] < _DOUBTFUL) > 1e-3:
            raise Declined("its arithmetic lost too many digits")
        few, whole = np.linspace(0, len(points) - 1, 12).astype(int), self.decomposition
        latent = {v.name: drawn[v.name][few] for v in whole.structure.latent}
        whole.require_agreement(points[few], latent, drawn[LOG_WEIGHT][few])
        whole.require_wide_priors(drawn)
