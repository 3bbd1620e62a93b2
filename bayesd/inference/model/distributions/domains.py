"""The sets in which values and arguments lie."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesd.inference.arrays import Array


@dataclass(frozen=True, eq=False)
class Domain:
    """A set of numbers, vectors or matrices, with the words that describe it in a message."""

    words: str
    contains: Callable[[Array], Any]
    """Tells whether each value belongs. One value takes up the last `rank` axes."""
    lower: float | None = None
    upper: float | None = None
    discrete: bool = False
    rank: int = 0
    atoms: tuple[float, ...] = ()
    """The values that have a mass of their own, among others that have a density."""


def _whole(x: Array) -> Any:
    return np.isfinite(x) & (x == np.floor(x))


def _simplex(x: Array) -> Any:
    return (x >= 0).all(axis=-1) & (np.abs(x.sum(axis=-1) - 1) < 1e-6)


def _correlation(x: Array) -> Any:
    unit = np.abs(np.diagonal(x, axis1=-2, axis2=-1) - 1) < 1e-8
    return unit.all(axis=-1) & (np.abs(x - x.swapaxes(-1, -2)) < 1e-8).all(axis=(-2, -1))


def _triangle(x: Array) -> Any:
    positive = (np.diagonal(x, axis1=-2, axis2=-1) > 0).all(axis=-1)
    return positive & (np.triu(x, 1) == 0).all(axis=(-2, -1))


REAL = Domain("a finite number", np.isfinite)
BOUND = Domain("a number or inf", lambda x: ~np.isnan(x))
POSITIVE = Domain("a positive number", lambda x: (x > 0) & (x < np.inf), 0)
NON_NEGATIVE = Domain("zero or more", lambda x: (x >= 0) & (x < np.inf), 0)
ZERO_OR_POSITIVE = Domain("zero or more", NON_NEGATIVE.contains, 0, atoms=(0,))
PROBABILITY = Domain("between 0 and 1", lambda x: (x >= 0) & (x <= 1), 0, 1)
FRACTION = Domain("strictly between 0 and 1", lambda x: (x > 0) & (x < 1), 0, 1)
SIGNED_FRACTION = Domain("strictly between -1 and 1", lambda x: np.abs(x) < 1, -1, 1)
ZERO_OR_FRACTION = Domain(
    "zero or more, and below 1", lambda x: (x >= 0) & (x < 1), 0, 1, atoms=(0,)
)
FRACTION_OR_END = Domain("between 0 and 1", PROBABILITY.contains, 0, 1, atoms=(0, 1))
ANGLE = Domain("an angle from -pi to pi", lambda x: np.abs(x) <= np.pi, -np.pi, np.pi)
"""On a circle, so that means and intervals must be circular."""

INTEGER = Domain("a whole number", _whole, discrete=True)
COUNT = Domain("a whole number, zero or more", lambda x: _whole(x) & (x >= 0), 0, discrete=True)
BINARY = Domain("0 or 1", lambda x: (x == 0) | (x == 1), 0, 1, discrete=True)

VECTOR = Domain("a vector of finite numbers", lambda x: np.isfinite(x).all(axis=-1), rank=1)
POSITIVES = Domain("a vector of positive numbers", lambda x: (x > 0).all(axis=-1), rank=1)
INCREASING = Domain("an increasing vector", lambda x: (np.diff(x) >= 0).all(axis=-1), rank=1)
SIMPLEX = Domain("a vector of probabilities that add to 1", _simplex, rank=1)
COUNTS = Domain(
    "a vector of whole numbers, zero or more",
    lambda x: COUNT.contains(x).all(axis=-1),
    0,
    discrete=True,
    rank=1,
)

TRANSITIONS = Domain("a matrix whose rows add to 1", lambda x: _simplex(x).all(axis=-1), rank=2)
CORRELATION = Domain("a correlation matrix", _correlation, rank=2)
CHOLESKY = Domain("the lower Cholesky factor of a positive definite matrix", _triangle, rank=2)
