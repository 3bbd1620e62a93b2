"""A family's own formula in PyTensor, by way of its streams, for a distribution that PyMC lacks.

A stream becomes a matrix with a column for each value in the batch.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import wrap_py

from bayesd.inference.arrays import Array, Shape
from bayesd.inference.graph.flat import streams
from bayesd.inference.graph.flat.derivatives import gradients
from bayesd.inference.graph.flat.lowering import traced_formula
from bayesd.inference.graph.flat.streams import TESTS, Stream, as_array
from bayesd.inference.samplers.pymc.special import log_ndtr

type Tensor = Any

# The elementwise operations that PyTensor does not have under the same name.
_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "+": pt.add,
    "-": pt.sub,
    "*": pt.mul,
    "/": pt.true_div,
    "^": pt.pow,
    "<": pt.lt,
    "<=": pt.le,
    "==": pt.eq,
    "!=": pt.neq,
    "and": lambda a, b: pt.neq(a, 0) & pt.neq(b, 0),
    "or": lambda a, b: pt.neq(a, 0) | pt.neq(b, 0),
    "not": lambda a: pt.eq(a, 0),
    "negative": pt.neg,
    "invlogit": pt.sigmoid,
    "log_ndtr": log_ndtr,
    "log_gamma": pt.gammaln,
    "erfcx_of_positive": pt.erfcx,
    "chain": lambda a, b: pt.where(pt.eq(a, 0), 0, a * b),
}


def by_formula(
    formula: Callable[..., Array], operands: Sequence[Tensor], shapes: Sequence[Shape]
) -> Tensor:
    """Returns a NumPy formula's number for each value in the batch of these operands.

    `shapes` gives the last axes of each operand that make up one value. The gradient is that of
    the streams, as PyTensor's own would let in a NaN from the other branch of a `where`.
    """
    variables = [streams.variable(str(k), math.prod(shape)) for k, shape in enumerate(shapes)]
    result = traced_formula(formula, variables, shapes)
    slopes = gradients(result, variables)

    def pullback(inputs: list[Tensor], _: object, cotangents: list[Tensor]) -> list[Tensor]:
        own = _translated(slopes, dict(zip(variables, inputs, strict=True)))
        chained = (_FUNCTIONS["chain"](cotangents[0], slope) for slope in own)
        return [pt.zeros_like(x) + slope for x, slope in zip(inputs, chained, strict=True)]

    pairs = [(pt.as_tensor(x).astype("float64"), s) for x, s in zip(operands, shapes, strict=True)]
    batch = pt.add(0.0, *(pt.zeros_like(x[(..., *(0 for _ in shape))]) for x, shape in pairs))
    columns = [
        (x + pt.shape_padright(batch, len(shape))).reshape((-1, math.prod(shape))).T
        for x, shape in pairs
    ]
    inputs = [each.type() for each in columns]
    [value] = _translated([result], dict(zip(variables, inputs, strict=True)))
    row = value[0] + pt.zeros_like(inputs[0][0])
    found = OpFromGraph(inputs, [row], pullback=pullback, inline=True)(*columns)
    return pt.specify_shape(found.reshape(batch.shape), batch.type.shape)


def _translated(outputs: Sequence[Stream], inputs: dict[Stream, Tensor]) -> list[Tensor]:
    tensors, width = dict(inputs), next(iter(inputs.values())).shape[1]
    for stream in streams.in_order(outputs, inputs):
        tensor = _tensor(stream, [tensors[operand] for operand in stream.operands], width)
        tensors[stream] = pt.specify_shape(tensor, (stream.length, None))
    return [tensors[output] for output in outputs]


def _tensor(stream: Stream, operands: Sequence[Tensor], width: Tensor) -> Tensor:
    data = stream.data
    match stream.operation:
        case "constant":
            return pt.constant(data[:, None], dtype="float64")
        case "take":
            return operands[0][as_array(data)]
        case "sum":
            return operands[0].sum(axis=0, keepdims=True)
        case "scatter":
            total = pt.zeros((stream.length, width))
            for part, places in zip(operands, data, strict=True):
                total = total[as_array(places)].inc(pt.broadcast_to(part, (len(places), width)))
            return total
        case "product":
            return pt.dot(data, operands[0])
        case "cumulative":
            run, step = data[0], -1 if data[1] else 1
            runs = operands[0].reshape((stream.length // run, run, -1))
            return runs[:, ::step].cumsum(axis=1)[:, ::step].reshape((stream.length, -1))
        case "call":

            def compute(*values: Array) -> Array:
                with np.errstate(all="ignore"):
                    return np.array(data.compute(*values), dtype=float)

            full = [pt.broadcast_to(each, (each.shape[0], width)) for each in operands]
            return wrap_py([each.type for each in full], [pt.dmatrix])(compute)(*full)
    value = (_FUNCTIONS.get(stream.operation) or getattr(pt, stream.operation))(*operands)
    return value.astype("float64") if stream.operation in TESTS else value
