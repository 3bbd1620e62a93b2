"""Slopes and curvatures by central differences."""

from functools import cache

import numpy as np

from bayesd.inference.arrays import Array


@cache
def _pairs(dimension: int) -> tuple[Array, ...]:
    return np.triu_indices(dimension, 1)


@cache
def stencil(dimension: int) -> Array:
    """Unit steps along each axis and each pair of axes, and then the same steps backward."""
    axes, (first, second) = np.eye(dimension), _pairs(dimension)
    half = np.concatenate([axes, axes[first] + axes[second]])
    return np.concatenate([half, -half])


def derivatives(changes: Array, dimension: int) -> tuple[Array, Array]:
    """For each row of changes over the stencil: the gradient and minus the Hessian, per step."""
    forward, backward = np.split(changes, 2, axis=1)
    hessian = -(forward + backward)
    own, (first, second) = hessian[:, :dimension], _pairs(dimension)
    curvature = own[:, :, None] * np.eye(dimension)
    mixed = (hessian[:, dimension:] - own[:, first] - own[:, second]) / 2
    curvature[:, first, second] = curvature[:, second, first] = mixed
    return (forward[:, :dimension] - backward[:, :dimension]) / 2, curvature
