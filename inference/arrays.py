"""The array type of the statistics."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

type Array = NDArray[Any]
type Shape = tuple[int, ...]
type Values = Mapping[str, Array]
"""A batch of draws: for each parameter, an array of shape (draws, *the parameter's shape)."""
