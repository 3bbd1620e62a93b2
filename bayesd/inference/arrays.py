"""The array type of the statistics, and its convention for log densities."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Shape = tuple[int, ...]
type Values = Mapping[str, Array]
"""A batch of draws: for each parameter, an array of shape (draws, *the parameter's shape)."""

LANES = 8
"""How many draws or chains compiled code works on at once, on any processor."""


def or_impossible(log_density: Array) -> Array:
    """Returns log densities with -inf in the place of any that is NaN or has overflown to +inf."""
    return np.where(log_density < np.inf, log_density, -np.inf)
