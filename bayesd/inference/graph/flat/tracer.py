"""A stand-in for a NumPy array that records what is computed from it, as streams.

So the operations of the graph and the formulas of the distributions are written once, for arrays.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NoReturn, override

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.mixins import NDArrayOperatorsMixin

from bayesd.inference.arrays import Array, Shape
from bayesd.inference.graph.flat import streams
from bayesd.inference.graph.flat.layout import MOST_CELLS, Laid, rearranged
from bayesd.inference.graph.flat.streams import Routine, Stream
from bayesd.inference.numerics.tracing import Traced

RULES: dict[str, Callable[..., Any]] = {}
"""How to trace each of NumPy's and SciPy's functions, and each primitive, by its name."""


class Untraceable(Exception):
    """A formula does what cannot be compiled. The reason completes "a density with"."""


class Tracer(Traced, NDArrayOperatorsMixin):
    """An array of one draw that depends on parameters. Its axes are (rows or 1, 1, *its own).

    Its values are not known. So without an axis, `any` is true and `all` is false, and `min` and
    `max` are infinite: a formula that takes a shortcut for some values then takes the general way.
    """

    def __init__(self, laid: Laid) -> None:
        self.laid = laid.in_cells()
        self.shape, self.ndim, self.size = laid.shape, len(laid.shape), math.prod(laid.shape)
        self._broadcasts = {self.shape: self.laid}

    @property
    def stream(self) -> Stream:
        """All its entries, in C order."""
        return streams.at_length(self.laid.in_cells(1).cells[0], self.size)

    def broadcast(self, shape: Shape) -> Laid:
        """Returns its cells at a larger shape."""
        if shape not in self._broadcasts:
            self._broadcasts[shape] = self.laid.broadcast(shape)
        return self._broadcasts[shape]

    @override
    def primitive(self, name: str, *operands: Any, **options: Any) -> Any:
        if name not in RULES:
            raise Untraceable(f"the function {name}")
        return RULES[name](*operands, **options)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **_: Any) -> Any:
        # What would be computed in place is returned as a new value.
        return self.primitive(ufunc.__name__ if method == "__call__" else method, *operands)

    def __array_function__(self, function: Any, _: Any, operands: Any, options: Any) -> Any:
        return self.primitive(function.__name__, *operands, **options)

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise Untraceable("a need for a parameter's value")

    def __bool__(self) -> NoReturn:
        raise Untraceable("a branch on a parameter")

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> "Tracer":
        return moved(lambda entries: entries[key], self)

    def reshape(self, *shape: Any) -> "Tracer":
        """As an array's."""
        return Tracer(Laid(np.empty(self.shape, dtype=[]).reshape(*shape).shape, self.laid.cells))

    def swapaxes(self, first: int, second: int) -> "Tracer":
        """As an array's."""
        return moved(lambda entries: entries.swapaxes(first, second), self)

    def astype(self, *_: Any, **__: Any) -> "Tracer":
        """Returns itself, as it is always of floats. As an index, it must be whole already."""
        return self

    def sum(self, axis: Any) -> "Tracer":
        """As an array's."""
        laid, count, shape = self._last(axis)
        if len(laid.cells) % count == 0:
            groups = [laid.cells[at : at + count] for at in range(0, len(laid.cells), count)]
            return Tracer(Laid(shape, [streams.add(group) for group in groups]))
        terms, size = streams.add(laid.cells), math.prod(shape)
        if size == 1:
            return Tracer(Laid(shape, [streams.total(terms, laid.length)]))
        owners = np.arange(size).repeat(laid.length // size)
        return Tracer(Laid(shape, [streams.scatter(size, [(terms, owners)])]))

    def min(self, axis: Any = None) -> Any:
        """As an array's along an axis, and else -inf."""
        return -np.inf if axis is None else -(-self).max(axis)

    def max(self, axis: Any = None) -> Any:
        """As an array's along an axis, and else inf."""
        if axis is None:
            return np.inf
        laid, count, shape = self._last(axis)
        rows: Any = Tracer(Laid((*shape, count), laid.cells))
        while count > MOST_CELLS:  # The halves of an odd count overlap, which does no harm.
            count = (count + 1) // 2
            rows = np.maximum(rows[..., :count], rows[..., -count:])
        return reduce(np.maximum, unstacked(rows))

    def any(self, axis: Any = None) -> Any:
        """As an array's along an axis, and else true."""
        return axis is None or self.sum(axis) > 0

    def all(self, axis: Any = None) -> Any:
        """As an array's along an axis, and else false."""
        return axis is not None and (~self).sum(axis) == 0

    def _last(self, axis: Any) -> tuple[Laid, int, Shape]:
        """With these axes last; how many entries they hold; and the shape without them."""
        axes = sorted(normalize_axis_tuple(axis, self.ndim))
        last = range(self.ndim - len(axes), self.ndim)
        own = self if axes == list(last) else moved(lambda a: np.moveaxis(a, axes, last), self)
        return own.laid, math.prod(own.shape[last.start :]), own.shape[: last.start]


def laid_out(value: Any, shape: Shape | None = None) -> Laid:
    """Returns a tracer, an array or a number in streams, broadcast to a shape if one is given."""
    if isinstance(value, Tracer):
        return value.broadcast(value.shape if shape is None else shape)
    return Laid.of(np.asarray(value, dtype=float), shape)


def moved(move: Callable[..., Array], *values: Any) -> Tracer:
    """Traces a NumPy function that only moves or copies the entries of these values."""
    return Tracer(rearranged(move, [laid_out(value) for value in values]))


def mapped(function: Callable[..., Stream], *values: Any) -> Tracer:
    """Traces an elementwise function of streams, with NumPy's broadcasting."""
    shapes = {getattr(value, "shape", ()) for value in values} - {()}
    shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
    cells = zip(*(laid_out(value, shape).cells for value in values), strict=True)
    return Tracer(Laid(shape, [function(*each) for each in cells]))


def unstacked(value: Any) -> list[Any]:
    """Returns the entries along the last axis."""
    return [value[..., k] for k in range(value.shape[-1])]


def stacked(values: Sequence[Any], axis: int = -1) -> Any:
    """Returns the values, broadcast together, along a new axis."""

    def stack(*entries: Array) -> Array:
        return np.stack(np.broadcast_arrays(*entries), axis)

    is_traced = any(isinstance(value, Tracer) for value in values)
    return moved(stack, *values) if is_traced else stack(*values)


def by_numpy(
    compute: Callable[..., Array],
    pull_back: Callable[..., Array],
    values: Sequence[Any],
    shape: Shape,
) -> Tracer:
    """Traces a call that NumPy makes at run time, for many draws along the second axis.

    `pull_back` takes an operand's number, the adjoint, the result and the operands, and returns
    that operand's adjoint, which may still be broadcast.
    """
    shapes = [value.shape for value in values]

    def forward(*flat: Array) -> Array:
        return _flattened(compute(*map(_shaped, flat, shapes)), shape)

    def backward(k: int, *flat: Array) -> Array:
        return _flattened(pull_back(k, *map(_shaped, flat, [shape, shape, *shapes])), shapes[k])

    operands = [Tracer(laid_out(value)).stream for value in values]
    result = streams.call(Routine(forward, backward), operands, math.prod(shape))
    return Tracer(Laid(shape, [result]))


def _shaped(flat: Array, shape: Shape) -> Array:
    return np.moveaxis(flat.reshape(shape[0], *shape[2:], -1), -1, 1)


def _flattened(array: Array, shape: Shape) -> Array:
    spread = tuple(axis for axis, size in enumerate(shape) if axis != 1 and size == 1)
    return np.moveaxis(array.sum(axis=spread, keepdims=True), 1, -1).reshape(math.prod(shape), -1)
