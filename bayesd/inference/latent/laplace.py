"""A Laplace approximation to the latent entries, as a proposal that the exact likelihood weighs."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Self, override

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.latent.collapsed import Collapsed
from bayesd.inference.latent.decomposition import Decomposition
from bayesd.inference.latent.quadratic import Conditional, Quadratic
from bayesd.inference.latent.residuals import Design
from bayesd.inference.latent.sites import Sites


class LaplaceProposal(Collapsed):
    """A collapsed posterior whose form holds sites in place of likelihoods that are not normal.

    Its density is Laplace's approximation, which serves to find the modes. Its weights are exact.
    """

    def __init__(
        self, decomposition: Decomposition, form: Quadratic, sites: Sequence[Sites]
    ) -> None:
        super().__init__(decomposition, form)
        self._sites = sites

    @property
    @override
    def exact(self) -> bool:
        return False

    @property
    @override
    def cost(self) -> float:
        return super().cost + self.decomposition.joint_cost

    @override
    def longer_tailed(self) -> Self | None:
        noise = self.noise.longer_tailed()
        return self.replaced(noise=noise) if noise.stretches > self.noise.stretches else None

    @override
    def _log_density(self, points: Array) -> Array:
        return self.mean_log_weight(points, np.zeros((self.hidden, 1)))

    @override
    def _log_weight(
        self,
        points: Array,
        latent: Mapping[str, Array],
        marginal: Array,
        found: Conditional,
        log_noise: Array,
    ) -> Array:
        exact = self.decomposition.joint(points, latent) - found.log_determinant - log_noise
        return np.where(marginal > -np.inf, exact, -np.inf)

    @override
    def _likelihood_gradient(self, points: Array, factors: Array, latent: Array) -> Array:
        values = self.decomposition.values(points, latent)
        errors = [each.likelihood.gradient_error(each, values, points) for each in self._sites]
        stacked = np.concatenate([error.reshape(-1, len(points)) for error in errors])
        return self._design.pull_back(stacked, factors, self.hidden)

    @cached_property
    def _design(self) -> Design:
        return Design([each for sites in self._sites for each in sites.likelihood.predictors])
