"""Gradients and Hessians by central differences."""

from functools import cache

import numpy as np

from bayesd.inference.arrays import Array


@cache
def _pairs(dimension: int) -> tuple[Array, ...]:
    return np.triu_indices(dimension, 1)


@cache
def stencil(dimension: int) -> Array:
    """Returns the offsets at which `derivatives` needs a function, of shape (points, dimension).

    They are unit steps along each axis and each pair of axes, and then the same steps backward. The
    array is shared, and must not be changed.
    """
    axes, (first, second) = np.eye(dimension), _pairs(dimension)
    half = np.concatenate([axes, axes[first] + axes[second]])
    return np.concatenate([half, -half])


def derivatives(changes: Array, dimension: int) -> tuple[Array, Array]:
    """Returns the gradients and the negative Hessians of functions, in units of one step.

    Each row of `changes` holds one function's values over the `stencil`, less that at the centre.
    The shapes are (rows, dimension) and (rows, dimension, dimension).
    """
    forward, backward = np.split(changes, 2, axis=1)
    second_differences = -(forward + backward)
    own, (first, second) = second_differences[:, :dimension], _pairs(dimension)
    negative_hessian = own[:, :, None] * np.eye(dimension)
    mixed = (second_differences[:, dimension:] - own[:, first] - own[:, second]) / 2
    negative_hessian[:, first, second] = negative_hessian[:, second, first] = mixed
    return (forward[:, :dimension] - backward[:, :dimension]) / 2, negative_hessian
