"""Mixtures of multivariate t distributions, fitted to a posterior by importance sampling."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from bayesd.inference.arrays import Array
from bayesd.inference.graph.operations import logsumexp
from bayesd.inference.numerics import kernels
from bayesd.inference.optimise.newton import Mode
from bayesd.inference.samplers.warps import Warp

# Each component has a rare, wide and very heavy-tailed twin, which keeps the weights bounded far
# out, and goes looking for mass that the fit has missed (Hesterberg 1995).
_DEFENSIVE_SHARE = 0.04
_DEFENSIVE_FREEDOM = 2.5
_DEFENSIVE_WIDTH = 2.0
_EM_STEPS = 4


@dataclass(frozen=True)
class Proposal:
    """A mixture of multivariate t distributions, each with a rare and wide defensive twin."""

    shares: Array
    centres: Array
    """(components, dimension)"""
    factors: Array
    """(components, dimension, dimension); each times its transpose is a scale matrix."""
    freedom: float
    """The degrees of freedom of every component."""
    warp: Warp | None = None
    """If there is one, the mixture is of the coordinates that it maps from."""

    @classmethod
    def at_modes(cls, modes: Sequence[Mode], dimension: int) -> "Proposal":
        """Returns a mixture with a component at each mode; with no modes, one of no dimensions."""
        if not modes:
            return cls(np.ones(1), np.zeros((1, 0)), np.zeros((1, 0, 0)), 1)
        # A mode's mass is only a guess so far, so each gets enough proposals to measure it.
        shares = 0.8 * special.softmax([mode.log_mass for mode in modes]) + 0.2 / len(modes)
        centres, factors = np.array([m.point for m in modes]), np.array([m.factor for m in modes])
        return cls(shares, centres, factors, freedom=8 + 4 * dimension)

    @property
    def dimension(self) -> int:
        """How many coordinates a draw has."""
        return int(self.centres.shape[1])

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Returns independent draws, of shape (count, dimension)."""
        noise = kernels.standard_normal(rng, (self.dimension, count))
        precisions = rng.chisquare(self.freedom, count) / self.freedom
        defensive = np.flatnonzero(rng.random(count) < _DEFENSIVE_SHARE)
        wide = rng.chisquare(_DEFENSIVE_FREEDOM, len(defensive)) / _DEFENSIVE_FREEDOM
        precisions[defensive] = wide / _DEFENSIVE_WIDTH**2
        noise *= 1 / np.sqrt(precisions)
        points = self.factors[0] @ noise + self.centres[0, :, None]
        if len(self.shares) > 1:
            chosen = np.searchsorted(np.cumsum(self.shares)[:-1], rng.random(count))
            for k in range(1, len(self.shares)):
                points = np.where(
                    chosen == k, self.factors[k] @ noise + self.centres[k, :, None], points
                )
        return self.warp.forward(points.T) if self.warp else np.asarray(points.T)

    def _unwarped(self, points: Array) -> tuple[Array, Array | float]:
        return self.warp.inverse(points) if self.warp else (points, 0)

    @cached_property
    def _whitening(self) -> tuple[Array, Array]:
        log_shares = np.log(self.shares) - np.linalg.slogdet(self.factors)[1]
        return np.linalg.inv(self.factors), log_shares[:, None]

    def _squares(self, points: Array) -> Array:
        whitened = self._whitening[0] @ (points.T - self.centres[:, :, None])
        return np.asarray(np.einsum("kdn,kdn->kn", whitened, whitened))

    def _log_t(self, squares: Array, freedom: float, width: float = 1) -> Array:
        power = (freedom + self.dimension) / 2
        log_constant = special.gammaln(power) - special.gammaln(freedom / 2)
        log_constant -= self.dimension / 2 * np.log(freedom * np.pi * width**2)
        return np.asarray(
            self._whitening[1]
            + log_constant
            - power * kernels.log(1 + squares / (freedom * width**2))
        )

    def log_density(self, points: Array) -> Array:
        """Returns the normalised log density at points of shape (count, dimension)."""
        points, log_jacobian = self._unwarped(points)
        squares = self._squares(points)
        main = self._log_t(squares, self.freedom) + np.log1p(-_DEFENSIVE_SHARE)
        defensive = self._log_t(squares, _DEFENSIVE_FREEDOM, _DEFENSIVE_WIDTH) + np.log(
            _DEFENSIVE_SHARE
        )
        return logsumexp(np.concatenate([main, defensive]), axis=0) - log_jacobian

    def warped(self, points: Array, weights: Array) -> "Proposal":
        """Returns a proposal of one component, under a warp that follows these weighted draws."""
        unit = np.eye(self.dimension)[None]
        return Proposal(
            np.ones(1), 0 * unit[0, :1], unit, self.freedom, Warp.fitted(points, weights)
        )

    def split(self, points: Array, weights: Array) -> "Proposal":
        """Returns it with its largest component cut in two, across the direction of most skew."""
        points, k = self._unwarped(points)[0], int(np.argmax(self.shares))
        whitened = np.clip(self._whitening[0][k] @ (points - self.centres[k]).T, -4, 4)
        whitened -= (whitened @ weights)[:, None]
        skew = whitened @ (weights * np.square(whitened).sum(axis=0))
        direction = skew / np.linalg.norm(skew)
        step = 0.6 * self.factors[k] @ direction
        shares = np.append(self.shares, self.shares[k] / 2)
        shares[k] /= 2
        centres = np.concatenate([self.centres, [self.centres[k] + step]])
        centres[k] -= step
        factors = np.concatenate([self.factors, [self.factors[k]]])
        factors[k] -= np.outer(step, direction) / 2
        return replace(self, shares=shares, centres=centres, factors=factors)

    def refitted(self, points: Array, weights: Array) -> "Proposal":
        """Returns it refitted by EM to draws whose weights add to 1 (Cappé et al. 2008).

        The old fit counts as a few draws too.
        """
        points, weights = self._unwarped(points[weights > 0])[0], weights[weights > 0]
        old = (2 + self.dimension) * np.square(weights).sum()
        fitted = self
        for _ in range(_EM_STEPS if len(self.shares) > 1 else 1):
            squares = fitted._squares(points)
            log_parts = fitted._log_t(squares, self.freedom)
            own = weights * kernels.exp(log_parts - logsumexp(log_parts, axis=0))
            pull = own * (self.freedom + self.dimension) / (self.freedom + squares)
            centres = (pull @ points + old * self.centres) / (pull.sum(axis=1) + old)[:, None]
            # In the old fit's whitened coordinates, so that badly scaled ones keep their digits.
            gaps = self._whitening[0] @ (points.T - centres[:, :, None])
            scatter = (gaps * pull[:, None]) @ gaps.swapaxes(1, 2) + old * np.eye(self.dimension)
            totals = own.sum(axis=1)
            factors = self.factors @ np.linalg.cholesky(scatter / (totals + old)[:, None, None])
            shares = np.maximum(totals, 0.02 / len(totals))
            fitted = replace(self, shares=shares / shares.sum(), centres=centres, factors=factors)
        return fitted

    def widened(self, by: float) -> "Proposal":
        """Returns it with the scale of every component multiplied by a number."""
        return replace(self, factors=self.factors * by)

    def heavier(self) -> "Proposal":
        """Returns it with fewer degrees of freedom, so that its tails reach further."""
        return replace(self, freedom=max(1, min(self.freedom / 3, 2 + self.dimension)))
