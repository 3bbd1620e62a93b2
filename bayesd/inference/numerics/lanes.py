"""Arithmetic on a whole row of lanes at once, for numba, which would go lane by lane.

An array of shape (rows, LANES) holds one draw or chain in each lane.
"""

import operator
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from bayesd.inference.arrays import LANES, Array
from bayesd.inference.numerics.jit import INTEGER, INTEGERS, MATRIX_OUT, compiled, inlined

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_FLOATS = types.CPointer(types.float64)
# A product's columns are taken this many at a time, so that their rows stay in the nearest cache.
_TILE = 256


class _RowType(types.Type):  # type: ignore[misc]
    pass


_ROW = _RowType("row of lanes")
register_model(_RowType)(lambda dmm, kind: models.PrimitiveModel(dmm, kind, _VECTOR))


def _address(context: Any, builder: Any, kind: Any, rows: Any, place: Any) -> Any:
    start = rows if kind == _FLOATS else context.make_array(kind)(context, builder, rows).data
    return builder.gep(builder.bitcast(start, _VECTOR.as_pointer()), [place])


@intrinsic  # type: ignore[untyped-decorator]
def load(_: Any, rows: Any, place: Any) -> Any:  # noqa: ARG001
    """Returns one row of a contiguous array, or of the floats at a pointer."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, rows, *values), align=8)

    return _ROW(rows, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def store(_: Any, rows: Any, place: Any, row: Any) -> Any:  # noqa: ARG001
    """Sets one row of a contiguous array, or of the floats at a pointer."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, rows, *values[:2]), align=8)

    return types.void(rows, types.int64, row), generate


@intrinsic  # type: ignore[untyped-decorator]
def splat(_: Any, number: Any) -> Any:  # noqa: ARG001
    """Returns a row with this number in every lane."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), values[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return _ROW(types.float64), generate


@intrinsic  # type: ignore[untyped-decorator]
def root(_: Any, row: Any) -> Any:
    """Returns the square root of each lane."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        kind, name = ir.FunctionType(_VECTOR, [_VECTOR]), f"llvm.sqrt.v{LANES}f64"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)

    return _ROW(row), generate


def _define(symbol: Any, instruction: str) -> None:
    @intrinsic  # type: ignore[untyped-decorator]
    def combine(_: Any, a: Any, b: Any) -> Any:
        def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
            return getattr(builder, instruction)(*values, flags=["contract"])

        return _ROW(a, b), generate

    overload(symbol)(lambda a, b: (lambda a, b: combine(a, b)) if a == b == _ROW else None)


for _symbol, _instruction in {
    "add": "fadd",
    "sub": "fsub",
    "mul": "fmul",
    "truediv": "fdiv",
}.items():
    _define(getattr(operator, _symbol), _instruction)


@intrinsic  # type: ignore[untyped-decorator]
def call(_: Any, function: Any, argument: Any) -> Any:  # noqa: ARG001
    """Calls the machine code at an address with another address."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [ir.IntType(64)])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), [values[1]])

    return types.void(types.int64, types.int64), generate


def aligned(rows: int) -> Array:
    """Returns zeros of shape (rows, LANES), with each row in one cache line."""
    cells = np.zeros((rows + 1) * LANES)
    first = -cells.ctypes.data % (8 * LANES) // 8
    return cells[first : first + rows * LANES].reshape(rows, LANES)


@intrinsic  # type: ignore[untyped-decorator]
def _first(_: Any, array: Any) -> Any:
    """A pointer to an array's entries, which is indexed with no test for negative places."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return context.make_array(array)(context, builder, values[0]).data

    return _FLOATS(array), generate


@inlined
def _multiply(
    result: Any, vector: Any, matrix: Any, rows: int, columns: int, down: int, across: int
) -> None:
    """Four rows at a time, so that each entry of the vector is read once for all of them."""
    for i in range(rows):
        store(result, i, splat(0.0))
    for start in range(0, columns, _TILE):
        stop = min(start + _TILE, columns)
        for i in range(0, rows - 3, 4):
            a, b, c, d = (
                load(result, i),
                load(result, i + 1),
                load(result, i + 2),
                load(result, i + 3),
            )
            for j in range(start, stop):
                entry, at = load(vector, j), i * down + j * across
                a = a + splat(matrix[at]) * entry
                b = b + splat(matrix[at + down]) * entry
                c = c + splat(matrix[at + 2 * down]) * entry
                d = d + splat(matrix[at + 3 * down]) * entry
            store(result, i, a)
            store(result, i + 1, b)
            store(result, i + 2, c)
            store(result, i + 3, d)
        for i in range(rows - rows % 4, rows):
            a = load(result, i)
            for j in range(start, stop):
                a = a + splat(matrix[i * down + j * across]) * load(vector, j)
            store(result, i, a)


@numba.cfunc(types.void(_FLOATS, _FLOATS, _FLOATS, *[INTEGER] * 4), cache=True)  # type: ignore[untyped-decorator]
def _product(
    result: Any, vector: Any, matrix: Any, rows: int, columns: int, down: int, across: int
) -> None:
    _multiply(result, vector, matrix, rows, columns, down, across)


@compiled(MATRIX_OUT, MATRIX_OUT, MATRIX_OUT, types.boolean)
def multiply(result: Array, matrix: Array, vector: Array, transposed: bool) -> None:
    """Sets the first rows of `result` to a matrix, or its transpose, times rows of lanes."""
    rows, columns = matrix.shape
    sizes = (columns, rows, 1, columns) if transposed else (rows, columns, columns, 1)
    _multiply(result, vector, _first(matrix), sizes[0], sizes[1], sizes[2], sizes[3])


@numba.cfunc(types.void(_FLOATS, _FLOATS, *[INTEGER] * 3), cache=True)  # type: ignore[untyped-decorator]
def _cumulative(result: Any, terms: Any, length: int, run: int, backward: int) -> None:
    for start in range(0, length, run):
        total = splat(0.0)
        for step in range(run):
            at = start + (run - 1 - step if backward else step)
            total = total + load(terms, at)
            store(result, at, total)


@compiled(INTEGER, INTEGER, types.float64[:, :, ::1], MATRIX_OUT, MATRIX_OUT, INTEGERS, MATRIX_OUT)
def run_each(
    function: int,
    argument: int,
    given: Array,
    into: Array,
    memory: Array,
    places: Array,
    found: Array,
) -> None:
    """Calls machine code once for each set of rows that is `given`, which is copied `into` place.

    After each call, these rows of its memory become the next `LANES` rows of `found`.
    """
    for run in range(len(given)):
        for i in range(len(into)):
            store(into, i, load(given, run * len(into) + i))
        call(function, argument)
        for lane in range(LANES):
            for k in range(len(places)):
                found[run * LANES + lane, k] = memory[places[k], lane]


ADDRESSES = {"product": _product.address, "cumulative": _cumulative.address}
"""Of the routines that compiled kernels call."""
