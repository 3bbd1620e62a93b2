"""Streams: flat vectors of numbers, and the few operations that make them.

Rows, shapes and distributions are gone at this level. What is left is elementwise arithmetic,
`take` and its adjoint `scatter`, sums, products with a fixed matrix, and calls of NumPy. So each
needs just one rule for its derivative, and one for its machine code.

A stream of length 1 stands for that value at any length.
"""

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayesd.inference.arrays import Array
from bayesd.inference.graph.nodes import walk
from bayesd.inference.numerics import kernels

type Places = range | Array
type Operand = Stream | float

FUNCTIONS: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "<": np.less,
    "<=": np.less_equal,
    "==": np.equal,
    "!=": np.not_equal,
    "and": np.logical_and,
    "or": np.logical_or,
    "not": np.logical_not,
    "where": np.where,
    **{name: getattr(np, name) for name in ("negative", "abs", "floor", "minimum", "maximum")},
    **{name: getattr(np, name) for name in ("sqrt", "exp", "expm1", "log", "log1p", "logaddexp")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tanh", "arctan", "arctan2")},
    **{name: getattr(special, name) for name in ("erf", "erfcx", "log_ndtr", "gammaln", "psi")},
    "softplus": kernels.softplus,
    "invlogit": special.expit,
    # These three are for positive numbers only, which makes them quick.
    "erfcx_of_positive": special.erfcx,
    "log_gamma": special.gammaln,
    "digamma": special.psi,
    # A product that is zero wherever its first factor is, even if the second is undefined.
    "chain": lambda a, b: np.where(a == 0, 0, a * b),
}
"""Every elementwise operation, as NumPy computes it."""
TESTS = ("<", "<=", "==", "!=", "and", "or", "not")
"""Those whose value is 1 or 0."""


class Stream:
    """An operation on other streams. Make them with the functions of this module."""

    __slots__ = ("data", "length", "operands", "operation")

    def __init__(
        self, operation: str, operands: tuple["Stream", ...], length: int, data: Any = None
    ) -> None:
        self.operation, self.operands, self.length, self.data = operation, operands, length, data

    @property
    def is_constant(self) -> bool:
        """Whether its values are known, and are its `data`."""
        return self.operation == "constant"

    def is_number(self, number: float) -> bool:
        """Whether it is known to be this number everywhere."""
        return self.operation == "constant" and self.length == 1 and self.data[0] == number

    def __add__(self, other: Operand) -> "Stream":
        return apply("+", self, other)

    def __radd__(self, other: float) -> "Stream":
        return apply("+", other, self)

    def __sub__(self, other: Operand) -> "Stream":
        return apply("-", self, other)

    def __rsub__(self, other: float) -> "Stream":
        return apply("-", other, self)

    def __mul__(self, other: Operand) -> "Stream":
        return apply("*", self, other)

    def __rmul__(self, other: float) -> "Stream":
        return apply("*", other, self)

    def __truediv__(self, other: Operand) -> "Stream":
        return apply("/", self, other)

    def __rtruediv__(self, other: float) -> "Stream":
        return apply("/", other, self)

    def __neg__(self) -> "Stream":
        return apply("negative", self)

    def __lt__(self, other: Operand) -> "Stream":
        return apply("<", self, other)

    def __gt__(self, other: Operand) -> "Stream":
        return apply("<", other, self)


@dataclass(frozen=True)
class Routine:
    """Work that is left to NumPy. Its arrays have the shape (length, draws or 1)."""

    compute: Callable[..., Array]
    pull_back: Callable[..., Array] | None = None
    """(k, adjoint, result, *operands): the adjoint of the k-th operand."""


def constant(values: Any) -> Stream:
    """Returns known values as a stream, of length 1 if they are all the same."""
    data = np.array(values, dtype=float, ndmin=1, copy=None)
    if len(data) > 1 and data[0] == data[-1] and (data == data[0]).all():
        data = data[:1].copy()
    return Stream("constant", (), len(data), data)


def variable(name: str, length: int) -> Stream:
    """Returns an input, whose values differ from draw to draw."""
    return Stream("input", (), length, name)


def apply(operation: str, *given: Operand) -> Stream:
    """Returns one of `FUNCTIONS` of streams of one length, with constants folded."""
    operands = tuple(each if isinstance(each, Stream) else constant(each) for each in given)
    known = [operand.data for operand in operands if operand.operation == "constant"]
    if len(known) == len(operands):
        with np.errstate(all="ignore"):
            return constant(FUNCTIONS[operation](*known))
    simpler = _simplified(operation, *operands) if known or operation == "/" else None
    return simpler or Stream(operation, operands, max(each.length for each in operands))


def _simplified(
    operation: str, a: Stream, b: Stream | None = None, c: Stream | None = None
) -> Stream | None:
    if b is None:
        return None
    match operation:
        case "+" | "*" | "and" | "or" | "minimum" | "maximum" if a.is_constant:
            return apply(operation, b, a)
        case "+" | "-" | "or" if b.is_number(0):
            return a
        case "*" | "^" | "and" if b.is_number(1):
            return a
        case "*" if b.is_number(-1):
            return -a
        case "/" if b.is_constant or b.length < a.length:  # One division, not one for each entry.
            return a * (1 / b)
        case "^" if b.is_number(0.5):
            return apply("sqrt", a)
        case "^" if b.length == 1 and b.is_constant and b.data[0] in (-2, -1, -0.5, 2, 3, 4):
            power = float(b.data[0])
            return 1 / apply("^", a, -power) if power < 0 else a * apply("^", a, power - 1)
        case "where" if a.is_constant and a.length == 1:
            return b if a.data[0] else c
    return None


def where(test: Operand, then: Operand, otherwise: Operand) -> Stream:
    """Returns the first choice where the test is not zero, and the second elsewhere."""
    return apply("where", test, then, otherwise)


def add(terms: Iterable[Stream]) -> Stream:
    """Returns the elementwise sum of the terms, which is 0 if there are none."""
    result = constant(0)
    for term in terms:
        result = result + term
    return result


def evenly_spaced(places: Places) -> Places:
    """Returns the places as a range if they rise in equal steps."""
    if isinstance(places, range):
        return places
    first, count = int(places[0]), len(places)
    step = int(places[1]) - first if count > 1 else 1
    if step > 0 and places[-1] == first + step * (count - 1) and (np.diff(places) == step).all():
        return range(first, first + step * count, step)
    return places


def as_array(places: Places) -> Array:
    """Returns the places as an array of integers."""
    if isinstance(places, range):
        return np.arange(places.start, places.stop, places.step)
    return places


def take(source: Stream, places: Places) -> Stream:
    """Returns the entries at these places."""
    if source.length == 1:
        return source
    if not isinstance(places, range) and places[0] == places[-1] and (places == places[0]).all():
        places = places[:1]
    places = evenly_spaced(places)
    if isinstance(places, range) and places == range(source.length):
        return source
    if source.is_constant:
        return constant(source.data[as_array(places)])
    if source.operation == "take":
        return take(source.operands[0], as_array(source.data)[as_array(places)])
    return Stream("take", (source,), len(places), places)


def scatter(length: int, parts: Sequence[tuple[Stream, Places]]) -> Stream:
    """Returns zeros of this length, with each part's values added at its places."""
    streams, places = zip(*parts, strict=True)
    return Stream("scatter", streams, length, tuple(map(evenly_spaced, places)))


def at_length(stream: Stream, length: int) -> Stream:
    """Returns a stream with a value of length 1 written out."""
    return stream if stream.length == length else scatter(length, [(stream, range(length))])


def total(stream: Stream, length: int) -> Stream:
    """Returns the sum of a stream, taken at this length."""
    if stream.length == 1:
        return stream * length
    return constant(stream.data.sum()) if stream.is_constant else Stream("sum", (stream,), 1)


def product(matrix: Array, vector: Stream) -> Stream:
    """Returns a fixed matrix times a vector. The matrix is not copied, whatever its strides."""
    rows, columns = matrix.shape
    if vector.is_constant:
        return constant(matrix @ np.broadcast_to(vector.data, columns))
    return Stream("product", (at_length(vector, columns),), rows, matrix)


def cumulative(stream: Stream, length: int, run: int, *, backward: bool = False) -> Stream:
    """Returns the cumulative sums within each run of that many entries."""
    if stream.is_constant:
        runs = np.broadcast_to(stream.data, length).reshape(-1, run)[:, :: 1 - 2 * backward]
        return constant(runs.cumsum(axis=1)[:, :: 1 - 2 * backward].ravel())
    return Stream("cumulative", (at_length(stream, length),), length, (run, backward))


def call(routine: Routine, operands: Sequence[Stream], length: int) -> Stream:
    """Returns what a routine computes from the operands."""
    return Stream("call", tuple(operands), length, routine)


def in_order(outputs: Iterable[Stream], known: Container[Stream] = ()) -> list[Stream]:
    """Returns the streams that these are made from, after their operands, down to known ones."""
    found = walk(outputs, lambda stream: () if stream in known else stream.operands)
    return [stream for stream in found if stream not in known]
