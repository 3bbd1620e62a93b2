"""Builds nodes from nodes: works out shapes and labels, and folds constants."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bayesd.inference.arrays import Array, Shape
from bayesd.inference.graph.budget import charge
from bayesd.inference.graph.nodes import (
    Across,
    Apply,
    Constant,
    GraphError,
    Node,
    Position,
    constant,
)
from bayesd.inference.graph.operations import NUMPY, OPERATIONS
from bayesd.inference.graph.stable_forms import stable_form
from bayesd.inference.tables.factors import Factor

# The outer function undoes the inner one, over all of the inner one's domain.
_UNDOES = {("logit", "invlogit"), ("tan_half", "inv_tan_half"), ("negative", "negative")}
# No value needs more entries in one row and draw; a short model could otherwise ask for terabytes.
LARGEST_VALUE = 50_000_000
_MOST_AXES = 8


def operate(
    operation: str,
    operands: Sequence[Node],
    shape: Shape,
    factors: Mapping[int, Factor] | None = None,
    **options: Any,
) -> Node:
    """Returns the node of an operation with this result shape, folded if it is constant.

    Raises `GraphError` if the result is too large or exceeds the open budget.
    """
    node = Apply(
        operation,
        options,
        shape=shape,
        rows=common_rows(operands),
        factors=factors or {},
        operands=tuple(operands),
        varies=any(operand.varies for operand in operands),
    )
    _pay_for(node)
    values = [operand.value[None, None] for operand in operands if isinstance(operand, Constant)]
    if len(values) < len(operands):
        return node
    with np.errstate(all="ignore"):
        value = OPERATIONS[operation](NUMPY, *values, **options)[0, 0]
    return replace(constant(value), factors=node.factors)


def _pay_for(node: Apply) -> None:
    size, rows = node.size, node.rows
    if size > LARGEST_VALUE:
        raise GraphError(f"this is {node.describe()}, past the limit of {LARGEST_VALUE:,} entries.")
    if node.rank > _MOST_AXES:
        raise GraphError(f"this has {node.rank} axes, past the limit of {_MOST_AXES}.")
    if size == 1 and not rows:
        return
    work = max(part.entries for part in (node, *node.operands))
    if node.operation in ("dot", "cholesky", "solve", "stationary"):
        # Each entry is a sum of products, at which the matrix libraries are many times quicker.
        work += node.entries * node.operands[0].shape[-1] // 8
    charge("work", work)
    if size > 1 and (node.varies or not rows):
        charge("draw" if node.varies else "constants", size)
    if rows and node.varies:
        charge("columns", sum(o.entries for o in node.operands if o.rows and not o.varies))
    elif rows and size > 1:
        charge("columns", node.entries)


def common_rows(nodes: Sequence[Node]) -> int | None:
    """Returns the nodes' number of rows, or None. Raises `GraphError` if two differ."""
    lengths = {node.rows for node in nodes if node.rows}
    if len(lengths) > 1:
        raise GraphError("this combines columns of {} and {} rows.".format(*sorted(lengths)))
    return lengths.pop() if lengths else None


def apply(operation: str, *operands: Node | float) -> Node:
    """Returns an elementwise operation on broadcast operands, with identities simplified away.

    So `log(exp(x))` and `x * 1` are `x` itself, and `log(1 + exp(x))` takes its `stable_form`.
    Raises `GraphError` if the operands' shapes, rows or labels do not fit together.
    """
    nodes = align([x if isinstance(x, Node) else constant(x) for x in operands])
    first, last = nodes[0], nodes[-1]
    if isinstance(first, Apply) and (operation, first.operation) in _UNDOES:
        return first.operands[0]
    if operation == "^" and is_number(last, 2):
        return apply("square", first)
    if operation in ("*", "/", "^") and is_number(last, 1):
        return first
    if operation in ("+", "-") and is_number(last, 0):
        return first
    if (operation == "*" and is_number(first, 1)) or (operation == "+" and is_number(first, 0)):
        return last
    shape = common_shape([node.shape for node in nodes])
    if stable := stable_form(apply, operation, nodes):
        return pad(stable, len(shape))
    # A vector with one level that is stretched over many entries does not label them.
    factors = {a: f for a, f in common_factors(nodes).items() if len(f.levels) == shape[a]}
    return operate(operation, [pad(n, len(shape)) for n in nodes], shape, factors)


def add(terms: Sequence[Node]) -> Node:
    """Returns the elementwise sum of the terms, which is 0 if there are none."""
    total: Node = constant(0)
    for term in terms:
        total = apply("+", total, term)
    return total


def is_number(node: Node, number: float) -> bool:
    """Whether a node is a scalar constant equal to this number."""
    return isinstance(node, Constant) and not node.shape and bool(node.value == number)


def common_shape(shapes: Sequence[Shape]) -> Shape:
    """Returns the shape that these broadcast to. Raises `GraphError` if there is none."""
    if not any(shapes):
        return ()
    distinct = list(dict.fromkeys(filter(None, shapes)))
    try:
        return np.broadcast_shapes(*distinct) if distinct[1:] else distinct[0]
    except ValueError:
        sizes = " and ".join(str(list(shape)) for shape in distinct)
        raise GraphError(f"values of shapes {sizes} cannot be combined.") from None


def common_factors(nodes: Sequence[Node]) -> dict[int, Factor]:
    """Returns the labels of all the nodes' axes. Raises `GraphError` if two disagree on an axis."""
    factors: dict[int, Factor] = {}
    for node in nodes:
        for axis, factor in node.factors.items():
            other = factors.setdefault(axis, factor)
            if other is not factor and other.levels != factor.levels:
                raise GraphError(
                    f"this combines a vector over '{other.name}' with one over '{factor.name}'. "
                    "Index each by a column."
                )
    return factors


def align(nodes: Sequence[Node]) -> list[Node]:
    """Returns the nodes, with each vector that is as long as the table paired with its rows."""
    rows = common_rows(nodes)
    rank = max((node.rank for node in nodes if node.rows), default=0)
    return [by_row(n, rows) if rows and n.rank > rank else n for n in nodes]


def by_row(node: Node, rows: int) -> Node:
    """Returns a node with one entry of its first axis in each row, if that axis has `rows` entries.

    Any other node is returned as it is. Raises `GraphError` if the axis has labels, as levels must
    not be paired with rows by position.
    """
    if node.rows or node.shape[0] != rows:
        return node
    if factor := node.factors.get(-node.rank):
        raise GraphError(
            f"this pairs the levels of '{factor.name}' with rows by position. "
            f"Write name[{factor.name}] to give each row its own level's value."
        )
    return gather(node, Position((), rows=rows))


def labelled(node: Node, factors: Mapping[int, Factor]) -> Node:
    """Returns the same value with other labels on its axes.

    It is a reshape and not a copy, as a parameter must stay one node.
    """
    return operate("reshape", [node], node.shape, factors, rank=node.rank, to=node.shape)


def pad(node: Node, rank: int) -> Node:
    """Returns the node with leading axes of length 1, up to that rank."""
    if node.rank >= rank:
        return node
    axes = tuple(range(-rank, -node.rank))
    return operate("expand", [node], (1,) * len(axes) + node.shape, node.factors, axes=axes)


def append_axis(node: Node) -> Node:
    """Returns the node with a new last axis of length 1."""
    factors = {axis - 1: factor for axis, factor in node.factors.items()}
    return operate("expand", [node], (*node.shape, 1), factors, axes=(-1,))


def reshape(node: Node, shape: Shape) -> Node:
    """Returns the node with each value in this shape. A change of shape drops the labels."""
    return (
        node if node.shape == shape else operate("reshape", [node], shape, rank=node.rank, to=shape)
    )


def broadcast(node: Node, shape: Shape) -> Node:
    """Returns the node with each value broadcast to this shape."""
    if node.shape == shape:
        return node
    zeros = constant(np.broadcast_to(0.0, shape))
    return operate("+", [pad(node, len(shape)), zeros], shape, node.factors)


def reduce(operation: str, node: Node, axes: int | None = None) -> Node:
    """Returns the `sum`, `min` or `max` over the last `axes` axes of each value, by default all."""
    axes = node.rank if axes is None else axes
    if not axes:
        return node
    factors = {axis + axes: factor for axis, factor in node.factors.items() if axis < -axes}
    return operate(operation, [node], node.shape[:-axes], factors, axes=tuple(range(-axes, 0)))


def sum_by(vector: Node, owners: Array, size: int) -> Node:
    """Returns `size` sums of a vector without rows. Each entry goes to the one that owns it."""
    if np.array_equal(owners, np.arange(size)):
        return vector
    return operate("sum_by", [vector], (size,), owners=owners, size=size)


def along_last(operation: str, node: Node) -> Node:
    """Returns the `softmax`, `cumsum` or `sort` of each value along its last axis."""
    return operate(operation, [node], node.shape, node.factors)


def stack(items: Sequence[Node], *, last: bool = False) -> Node:
    """Returns the items, broadcast together, along a new first axis or a new last one."""
    items = align(items)
    shape = common_shape([item.shape for item in items])
    padded = [pad(item, len(shape)) for item in items]
    if last:
        return operate("stack", padded, (*shape, len(items)), axis=-1)
    return operate("stack", padded, (len(items), *shape), axis=-len(shape) - 1)


def join(vectors: Sequence[Node]) -> Node:
    """Returns the vectors concatenated along the last axis."""
    if len(vectors) == 1:
        return vectors[0]
    return operate("join", vectors, (*vectors[0].shape[:-1], sum(v.shape[-1] for v in vectors)))


def select(node: Node, places: Any, axis: int = -1) -> Node:
    """Returns the entries at fixed places along a negative axis, as NumPy's `take` would."""
    chosen = np.asarray(places, dtype=int)
    before, after = node.shape[:axis], node.shape[node.rank + axis + 1 :]
    shift = 1 - chosen.ndim
    factors = {a + shift * (a < axis): f for a, f in node.factors.items() if a != axis}
    shape = before + chosen.shape + after
    return operate(
        "select", [node], shape, factors, places=chosen if chosen.ndim else int(chosen), axis=axis
    )


def part(node: Node, start: int, stop: int) -> Node:
    """Returns the slice `start:stop` of the last axis."""
    return operate("part", [node], (*node.shape[:-1], stop - start), start=start, stop=stop)


def gather(source: Node, places: Node) -> Node:
    """Returns the entries of the first axis at places that may depend on the row and the draw."""
    inner = source.rank - 1
    factors = {axis: factor for axis, factor in source.factors.items() if axis >= -inner}
    factors |= {axis - inner: factor for axis, factor in places.factors.items()}
    shape = places.shape + source.shape[1:]
    return operate("gather", [source, places], shape, factors, rank=source.rank)


class Multiple(NamedTuple):
    """One number for each draw, times a value that no parameter affects."""

    scalar: Node
    fixed: Node


def as_multiple(node: Node) -> Multiple | None:
    """Splits a value such as `tau^2 * K` into its scalar and its fixed part, or returns None.

    Matrix algebra is done on the fixed part, and so once instead of in every draw.
    """
    factors = []
    while node.varies:
        if not isinstance(node, Apply) or node.operation not in ("*", "/"):
            return None
        rest, scalar = node.operands
        if node.operation == "*" and scalar.entries > 1:
            rest, scalar = scalar, rest
        if scalar.rows or scalar.size > 1 or rest.entries == 1:
            return None
        factors.append((node.operation, scalar))
        node = rest
    product: Node = constant(1)
    for operation, scalar in factors:
        product = apply(operation, product, reshape(scalar, ()))
    return Multiple(product, node) if factors else None


def swap(node: Node, first: int = -2, second: int = -1) -> Node:
    """Returns the node with two negative axes exchanged; by default, its transpose."""
    if scaled := as_multiple(node):
        return apply("*", scaled.scalar, swap(scaled.fixed, first, second))
    shape = list(node.shape)
    shape[first], shape[second] = shape[second], shape[first]
    moved = {first: second, second: first}
    factors = {moved.get(axis, axis): factor for axis, factor in node.factors.items()}
    return operate("swap", [node], tuple(shape), factors, axes=(first, second))


def dot(left: Node, right: Node) -> Node:
    """Returns the matrix product, of which only the left side may have rows.

    Raises `GraphError` if the shapes do not match.
    """
    if not (0 < left.rank < 4 and right.rank in (1, 2) and left.shape[-1] == right.shape[0]):
        raise GraphError(f"'@' cannot multiply {left.describe()} by {right.describe()}.")
    if right.rank == 2 and (scaled := as_multiple(right)):
        return apply("*", dot(left, scaled.fixed), scaled.scalar)
    kept = right.rank - 1
    factors = {axis + 1 - kept: f for axis, f in left.factors.items() if axis < -1}
    factors |= {axis: factor for axis, factor in right.factors.items() if axis >= -kept}
    return operate(
        "dot", [left, right], left.shape[:-1] + right.shape[1:], factors, rank=right.rank
    )


def side_of(matrix: Node) -> int:
    """Returns the order n of an n-by-n matrix. Raises `GraphError` for any other value."""
    if matrix.rank < 2 or matrix.shape[-1] != matrix.shape[-2]:
        raise GraphError(f"a square matrix is needed here, not {matrix.describe()}.")
    return matrix.shape[-1]


def diagonal(matrix: Node) -> Node:
    """Returns the diagonal of a square matrix, as a vector."""
    side = side_of(matrix)
    return select(reshape(matrix, (*matrix.shape[:-2], side**2)), np.arange(side) * (side + 1))


def cholesky(matrix: Node) -> Node:
    """Returns the lower Cholesky factor, which is NaN where a matrix is not positive definite."""
    side_of(matrix)
    if (scaled := as_multiple(matrix)) and isinstance(fixed := scaled.fixed, Constant):
        factor = cholesky(fixed)
        assert isinstance(factor, Constant)
        # Any other matrix keeps its form, in which the checks of a model will find it.
        is_symmetric = np.allclose(fixed.value, fixed.value.swapaxes(-1, -2), atol=0)
        if is_symmetric and np.isfinite(factor.value).all():
            return apply("*", apply("sqrt", scaled.scalar), factor)
    return operate("cholesky", [matrix], matrix.shape, matrix.factors)


def inverse(matrix: Node) -> Node:
    """Returns the inverse of a square matrix, which is NaN where it is singular."""
    if scaled := as_multiple(matrix):
        return apply("/", inverse(scaled.fixed), scaled.scalar)
    identity = pad(constant(np.eye(side_of(matrix))), matrix.rank)
    return operate("solve", [matrix, identity], matrix.shape, matrix.factors)


def total(node: Node, at: Array | None = None, counts: Array | None = None) -> Node:
    """Returns the sum over all entries and fitted rows, or the rows `at`, each `counts` times."""
    node = reduce("sum", node)
    if not node.rows:
        return node
    return Across(True, at, counts, operands=(node,), varies=node.varies)
