"""Polynomials that stand in for special functions in compiled code."""

from collections.abc import Callable

from numpy.polynomial import Chebyshev, Polynomial
from scipy import special

from bayesd.inference.arrays import Array


def fitted(function: Callable[[Array], Array], degree: int, *ends: float) -> list[float]:
    """Returns the coefficients, lowest first, of a polynomial near a function between two ends."""
    series = Chebyshev.interpolate(function, degree, ends).convert(kind=Polynomial)
    return [float(coefficient) for coefficient in series.coef]


ERFCX = fitted(lambda t: special.erfcx(4 * (1 + t) / (1 - t)) * 2 / (1 - t), 22, -1, 1)
"""Of erfcx(x) / s in 1 - 2 s, where s = 4 / (x + 4) and x >= 0."""
