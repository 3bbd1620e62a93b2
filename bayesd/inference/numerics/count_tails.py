"""The tails of small counts, as sums of their terms.

That is plain arithmetic, which the compiler can differentiate. The incomplete beta and gamma
functions call back to NumPy instead, which makes a gradient fifty times slower.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.numerics.special import log_complement

MOST_SUMMED = 20
# An upper tail below this share is summed itself, as one minus the rest has lost its digits.
_FAR = 1e-5


@dataclass(frozen=True)
class CountTerms:
    """The masses of a count from zero up. Each function takes the distribution's arguments last."""

    log_mass: Callable[..., Any]
    """(x, *arguments)."""
    log_zero: Callable[..., Any]
    """(*arguments): the log mass at zero, with all its digits."""
    growth: Callable[..., tuple[Any, Any]]
    """(*arguments): a and b, where the mass at k is (b + a (k - 1)) / k times that at k - 1."""

    def log_tail(self, xp: Any, upper: bool, x: Array, *arguments: Any) -> Any:
        """Returns the log of P(X > x) if `upper`, and else of P(X <= x), for x to `MOST_SUMMED`."""
        x, most = np.floor(x), int(x.max())
        log_zero, (a, first) = self.log_zero(*arguments), self.growth(*arguments)
        # The masses from 1 to x are in units of that at zero times scale^x, so that none overflows.
        shrink = 1 / (1 + first)
        term: Any = 1.0
        total: Any = 0.0
        for k in range(1, most + 1):
            term = term * ((first + a * (k - 1)) * shrink) * (1 / k)
            counts = k <= x
            total = (
                total * shrink + term
                if counts.all()
                else np.where(counts, total * shrink + term, total)
            )
        log_scale, log_some = x * xp.log1p(first), log_complement(xp, log_zero)
        left = 1 - total * xp.exp(log_zero + log_scale - log_some)

        def far(x: Array, *arguments: Any) -> Any:
            (a, first), series = self.growth(*arguments), 1.0
            for k in range(2 * most + 4, 1, -1):
                series = 1 + series * np.minimum((first + a * (x + k - 1)) * (1 / (x + k)), 1)
            return self.log_mass(x + 1, *arguments) + xp.log(series)

        above = log_some + xp.log(np.maximum(left, _FAR))
        above = xp.patched(above, ~(left > _FAR), far, x, *arguments)
        if upper:
            return above
        below = log_zero + log_scale + xp.log(total + xp.exp(-log_scale))
        return np.where(above < -1, xp.log1p(-xp.exp(np.minimum(above, -1))), below)
