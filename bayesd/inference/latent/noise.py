"""The noise from which latent entries are made: standard normal, unless the posterior is skewed.

Each group's posterior is a little skewed, and over hundreds of groups these errors add up until no
proposal is accepted. A quadratic map of each entry of the noise removes their leading term.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.numerics import kernels

# The quadratic map goes on straight beyond this many sds. With the limit on skew, it always rises.
_QUADRATIC_WITHIN, _MOST_SKEW = 3, 0.1
# A likelihood's tails may be longer than its normal approximation's. If so, some entries of the
# noise are stretched: by this much, and up to this many in a draw.
_STRETCH, _MOST_STRETCHES = 2.5, 2.0


@dataclass(frozen=True)
class Noise:
    """A distribution of `size` independent entries: normal, but for any skew and longer tails."""

    size: int
    coefficients: Array | None = None
    """The quadratic map's shift, scale and skew, each of shape (size, 1); None for no map."""
    stretches: float = 0
    """About how many entries of a draw are stretched into a tail."""

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Returns draws of shape (size, count), and the log density of each.

        The log density is less that of a standard normal at zero.
        """
        plain = kernels.standard_normal(rng, (self.size, count))
        log_density = self._stretch(plain, rng) if self.stretches else -half_squares(plain)
        if self.coefficients is None:
            return plain, log_density
        noise, derivative = self.transformed(plain)
        return noise, log_density - kernels.log(derivative).sum(axis=0)

    def _stretch(self, plain: Array, rng: np.random.Generator) -> Array:
        """Stretches some entries in place, and returns the log density of the result.

        The more skewed an entry, the more often it is stretched; and then mostly into its long
        tail.
        """
        skew = np.broadcast_to(self._coefficients()[2], (self.size, 1))
        need = np.square(skew / _MOST_SKEW) + 0.02
        share = np.minimum(0.3, self.stretches * need / need.sum())
        lean = 0.9 * np.clip(3 * skew / _MOST_SKEW, -1, 1)
        chance = rng.random(plain.shape, dtype=np.float32)
        chosen = chance < share
        upward = (chance < share * (1 + lean) / 2)[chosen]
        plain[chosen] = np.abs(plain[chosen]) * np.where(upward, _STRETCH, -_STRETCH)
        up, down = (np.log(share * (1 + way) / (1 - share) / _STRETCH) for way in (lean, -lean))
        odds = np.where(plain > 0, up, down) + (1 - _STRETCH**-2) / 2 * np.square(plain)
        mixed = kernels.softplus(odds).sum(axis=0) + np.log1p(-share).sum()
        return np.asarray(mixed - half_squares(plain))

    def _coefficients(self) -> Array:
        return (
            np.array([0.0, 1, 0]).reshape(3, 1, 1)
            if self.coefficients is None
            else self.coefficients
        )

    def transformed(self, plain: Array) -> tuple[Array, Array]:
        """Returns plain noise after the quadratic map, and the map's derivative at each entry."""
        shift, scale, skew = self._coefficients()
        inner = np.clip(plain, -_QUADRATIC_WITHIN, _QUADRATIC_WITHIN)
        turn = inner * (scale * skew)
        derivative = scale + 2 * turn
        return plain * derivative - turn * inner + (shift - scale * skew), derivative

    def refitted(self, plain: Array, log_weight_gradient: Array) -> Self:
        """Returns the noise with its map moved toward the posterior.

        The gradient is that of the log weight at `transformed(plain)`; both are (size, draws). What
        the map leaves of it is regressed on Hermite polynomials. That gives a Newton step toward
        the map nearest to the posterior, in the sense of variational inference.
        """
        shift, scale, skew = self._coefficients()
        noise, derivative = self.transformed(plain)
        log_jacobian_gradient = 2 * scale * skew * (np.abs(plain) < _QUADRATIC_WITHIN) / derivative
        left = ((log_weight_gradient - noise) * derivative + log_jacobian_gradient + plain)[
            ..., None
        ]
        basis = np.stack([np.ones_like(plain), plain, np.square(plain) - 1], axis=1)
        inverse = np.linalg.inv(basis @ basis.swapaxes(1, 2))
        found = inverse @ (basis @ left)
        unexplained = (left - basis.swapaxes(1, 2) @ found).var(axis=1, keepdims=True)
        doubt = unexplained * np.diagonal(inverse, axis1=1, axis2=2)[..., None]
        trusted = np.nan_to_num(found**3 / (found**2 + 2 * doubt))
        moved, widened, skewed = np.clip(trusted, -0.5, 0.5).swapaxes(0, 1)
        skew = np.clip(skew + skewed / 3, -_MOST_SKEW, _MOST_SKEW)
        coefficients = np.stack([shift + scale * moved, scale * np.exp(widened / 2), skew])
        return replace(self, coefficients=coefficients)

    def longer_tailed(self) -> Self:
        """Returns the noise with more entries stretched in each draw, up to a limit."""
        stretches = np.clip(2.5 * self.stretches, _MOST_STRETCHES / 4, _MOST_STRETCHES)
        return replace(self, stretches=float(stretches))


def half_squares(vectors: Array) -> Array:
    """Returns half the squared length of each column."""
    return np.asarray(0.5 * np.einsum("ij,ij->j", vectors, vectors))
