"""Traces products, Cholesky factors and solutions of linear systems.

Small matrices are written out entry by entry, and large ones are left to LAPACK.
"""

from typing import Any

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.graph.flat import streams
from bayesd.inference.graph.flat.layout import MOST_CELLS, Laid
from bayesd.inference.graph.flat.streams import Stream
from bayesd.inference.graph.flat.tracer import Tracer, by_numpy, stacked, unstacked
from bayesd.inference.graph.operations import NUMPY

# Up to this many terms of a product are written out, and so join the loop over the rows.
_FEW_TERMS = 8
_SMALL_SIDE = 6


def dot_last(left: Any, right: Any, rank: int) -> Any:
    """Traces the product of left's last axis with the first of right's `rank` axes."""
    if rank == 1:
        return _times_vector(left, right)
    if right.shape[-1] <= MOST_CELLS:
        return stacked([_times_vector(left, column) for column in unstacked(right)])
    shape = (*left.shape[:-1], right.shape[-1])
    if left.size == left.shape[-1]:
        return _times_vector(right.swapaxes(-1, -2), left.reshape(1, 1, -1)).reshape(shape)

    def pull_back(k: int, adjoint: Array, _: Array, a: Array, b: Array) -> Array:
        return np.asarray(a.swapaxes(-1, -2) @ adjoint if k else adjoint @ b.swapaxes(-1, -2))

    rows = left.reshape(1, 1, -1, left.shape[-1])
    return by_numpy(np.matmul, pull_back, [rows, right], (*rows.shape[:3], shape[-1])).reshape(
        shape
    )


def _times_vector(left: Any, vector: Any) -> Any:
    terms = left.shape[-1]
    if isinstance(left, Tracer) or not isinstance(vector, Tracer):
        return (left * vector.reshape((1,) * (left.ndim - 1) + (terms,))).sum(-1)
    return Tracer(Laid(left.shape[:-1], [_design_product(left.reshape(-1, terms), vector.stream)]))


def _design_product(matrix: Array, vector: Stream) -> Stream:
    """Columns that are mostly zero, as those of dummies and splines are, cost only their cells."""
    terms, filled = [], matrix != 0
    is_dense = 2 * filled.sum(axis=0) > len(matrix)
    filled &= ~is_dense
    most = filled.sum(axis=1).max()
    if most > _FEW_TERMS or 3 * most > np.count_nonzero(~is_dense):
        is_dense[:] = True
    else:
        rows = np.arange(len(matrix))
        if len(unused := np.flatnonzero(~is_dense & ~filled.any(axis=0))):
            # An undefined entry makes the product undefined, even in a column of zeros.
            terms.append(streams.total(streams.take(vector, unused), len(unused)) * 0)
        for _ in range(most):
            columns = filled.argmax(axis=1)
            values = streams.constant(matrix[rows, columns] * filled[rows, columns])
            terms.append(streams.take(vector, columns) * values)
            filled[rows, columns] = False
    dense = np.flatnonzero(is_dense)
    if len(dense) > _FEW_TERMS:
        own = matrix if is_dense.all() else matrix[:, dense]
        return streams.add(
            [streams.product(own.astype(float, copy=False), streams.take(vector, dense)), *terms]
        )
    for k in dense:
        column = streams.constant(np.ascontiguousarray(matrix[:, k]))
        terms.append(streams.take(vector, range(k, k + 1)) * column)
    return streams.add(terms)


def cholesky(matrix: Tracer) -> Any:
    """Traces the lower Cholesky factor, which is NaN unless the matrix is positive definite."""
    side = matrix.shape[-1]
    if side > _SMALL_SIDE:
        return by_numpy(NUMPY.cholesky, _cholesky_adjoint, [matrix], matrix.shape)
    zero = np.zeros((1,) * (matrix.ndim - 2))
    factor: list[list[Any]] = [[zero] * side for _ in range(side)]
    for i in range(side):
        for j in range(i + 1):
            left = matrix[..., i, j] - sum(factor[i][k] * factor[j][k] for k in range(j))
            factor[i][j] = np.sqrt(left) if i == j else left / factor[j][j]
    # A pivot that fails spoils all later ones, so the last speaks for the matrix.
    fault = np.where(factor[-1][-1] > 0, 0, np.nan)
    entries = stacked([each if each is zero else each + fault for row in factor for each in row])
    return entries.reshape(matrix.shape)


def _cholesky_adjoint(_: int, adjoint: Array, factor: Array, __: Array) -> Array:
    """Murray (2016), equation 9, for a routine that reads only the lower triangle."""
    halved = np.tri(factor.shape[-1]) - np.eye(factor.shape[-1]) / 2
    inverse = NUMPY.solve(factor, np.eye(factor.shape[-1]))
    inner = inverse.swapaxes(-1, -2) @ (factor.swapaxes(-1, -2) @ adjoint * halved) @ inverse
    return np.asarray((inner + inner.swapaxes(-1, -2)) * halved)


def solve(matrix: Any, right: Any) -> Tracer:
    """Traces the solution of `matrix @ x = right`."""

    def pull_back(k: int, adjoint: Array, x: Array, a: Array, _: Array) -> Array:
        of_right: Array = NUMPY.solve(a.swapaxes(-1, -2), adjoint)
        return of_right if k else -of_right @ x.swapaxes(-1, -2)

    lead = np.broadcast_shapes(matrix.shape[:-2], right.shape[:-2])
    return by_numpy(NUMPY.solve, pull_back, [matrix, right], lead + right.shape[-2:])


def whitened(gap: Any, factor: Any) -> Any:
    """Traces the z with `factor @ z = gap`, for a lower triangular factor."""
    side = factor.shape[-1]
    gap = gap + np.zeros(side)
    if side <= _SMALL_SIDE:
        z: list[Any] = []
        for i in range(side):
            known = sum(factor[..., i, j] * z[j] for j in range(i))
            z.append((gap[..., i] - known) / factor[..., i, i])
        return stacked(z)
    if factor.size > side**2:
        return solve(factor, gap[..., None])[..., 0]
    one = factor.reshape(1, 1, side, side)
    if not isinstance(factor, Tracer):
        return dot_last(gap, np.linalg.inv(one).swapaxes(-1, -2), 2)
    columns = gap.reshape(1, 1, -1, side).swapaxes(-1, -2)
    return solve(one, columns).swapaxes(-1, -2).reshape(gap.shape)
