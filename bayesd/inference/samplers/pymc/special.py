"""Special functions in logs for PyTensor, with gradients that hold as far out as the values."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph

type Tensor = Any

_STEP = 1e-6


def log_ndtr(z: Tensor) -> Tensor:
    """Returns the log of the standard normal distribution function.

    Both branches are finite for any z, so that neither leaks a NaN into the gradient.
    """
    distance = pt.where(z < 0, -z, z) * np.sqrt(0.5)
    tail = pt.log(pt.erfcx(distance) / 2) - pt.square(distance)
    return pt.where(z < 0, tail, pt.log1p(-pt.exp(tail)))


def by_differences(function: Callable[..., Tensor], *operands: Tensor) -> Tensor:
    """Applies an elementwise function of logs, with its gradient taken by central differences.

    PyTensor's own gradients of the incomplete gamma and beta functions are series that underflow.
    """

    def pullback(inputs: list[Tensor], _: object, cotangents: list[Tensor]) -> list[Tensor]:
        # All steps lie along one new axis, as each copy of the function is slow to compile.
        steps = _STEP * np.kron(np.eye(len(inputs)), [1, -1])
        moved = function(*(x[..., None] + own for x, own in zip(inputs, steps, strict=True)))
        gradient = (moved[..., ::2] - moved[..., 1::2]) / (2 * _STEP)
        return [cotangents[0] * gradient[..., k] for k in range(len(inputs))]

    full = pt.broadcast_arrays(*(pt.as_tensor(x).astype("float64") for x in operands))
    inputs = [operand.type() for operand in full]
    return OpFromGraph(inputs, [function(*inputs)], pullback=pullback, inline=True)(*full)
