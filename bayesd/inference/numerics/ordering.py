"""Chooses the order in which a sparse Cholesky factorisation eliminates, so that it fills little.

Nested and crossed groups need only a sort by degree. A map or a band takes multiple minimum degree
(Liu 1985), from SuperLU.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from bayesd.inference.arrays import Array
from bayesd.inference.numerics.cholesky import fill_pattern, postorder

# With fewer entries of fill than this, no better order repays the search for it.
_SLIGHT_FILL = 200
# A row with this many times sqrt(size) entries is dense, as in AMD (Amestoy, Davis and Duff 1996).
_DENSE = 10


class Elimination(NamedTuple):
    """An order of elimination, and the pattern of the Cholesky factor in that order."""

    order: Array
    """The matrix's rows, from the first that is eliminated to the last."""
    rank: Array
    """Each row's place in `order`."""
    lower: Array
    """Which of the matrix's cells then lie in its lower triangle, by rows."""
    starts: Array
    rows: Array
    """With `starts`, the factor's pattern as `fill_pattern` gives it."""

    @property
    def work(self) -> int:
        """About twice the multiplications that one factorisation takes."""
        counts = np.diff(self.starts)
        return int(counts @ counts)


def eliminate(row: Array, column: Array, groups: Array, most: int) -> Elimination | None:
    """Returns a fill-reducing order for a symmetric matrix; None if the factor is over `most`.

    `row` and `column` list the cells of both triangles, and may repeat. `groups` has the number of
    the variable that each row belongs to. The matrix has one more row, which is eliminated last.
    """
    size = len(groups)
    # Eliminating the least connected first keeps nested and crossed groups sparse. Each
    # variable goes whole: two crossed ones that took turns would fill in five times as much.
    degrees = np.bincount(row, minlength=size + 1)[:size]
    typical = (np.bincount(groups, degrees) / np.bincount(groups))[groups]
    by_degree = np.lexsort((degrees, groups, typical))
    slight = min(most, len(row) + size + _SLIGHT_FILL)
    plain = _in_order(by_degree, row, column, slight)
    if plain and len(plain.rows) - len(plain.lower) < _SLIGHT_FILL:
        return plain
    owners = np.append(groups, -1)
    within = (owners[row] == owners[column]) & (row != column)
    # The fill is then that of crossed groups, which minimum degree is slow to find no cure for.
    if not within.any() or _is_cliques(_graph(row[within], column[within], size)):
        return plain or _in_order(by_degree, row, column, most)
    inner = np.maximum(row, column) < size
    graph = _graph(row[inner], column[inner], size)
    # Minimum degree would pass over a dense row, such as an intercept's, at every step.
    is_dense = np.diff(graph.indptr) > _DENSE * np.sqrt(size)
    others = np.flatnonzero(~is_dense)
    graph = graph[others][:, others]
    first = _minimum_degree(*(a.astype(np.intc).tobytes() for a in (graph.indptr, graph.indices)))
    other = _in_order(np.r_[others[first], by_degree[is_dense[by_degree]]], row, column, most)
    if other:
        other = _in_order(other.order[postorder(other.starts, other.rows)], row, column, most)
        assert other
        most = min(most, 2 * len(other.rows))
    plain = plain or _in_order(by_degree, row, column, most)
    return min(filter(None, [plain, other]), key=lambda each: each.work, default=None)


def _in_order(order: Array, row: Array, column: Array, most: int) -> Elimination | None:
    order = np.append(order, len(order))
    rank = np.argsort(order)
    lower = np.flatnonzero(rank[row] >= rank[column])
    lower = lower[np.argsort(rank[row[lower]], kind="stable")]
    row_starts = np.searchsorted(rank[row[lower]], np.arange(len(order) + 1))
    starts, rows = fill_pattern(row_starts, rank[column[lower]], most)
    return Elimination(order, rank, lower, starts, rows) if len(starts) else None


def _graph(row: Array, column: Array, size: int) -> Any:
    """The adjacency matrix of these cells, in which each row is also its own neighbour."""
    cells = np.ones(len(row), dtype=bool), (row, column)
    return sparse.csr_array(cells, shape=(size, size)) + sparse.eye_array(size, dtype=bool)


def _is_cliques(graph: Any) -> bool:
    """Whether each connected part of a graph is complete, as one group's correlated effects are."""
    parts = sparse.csgraph.connected_components(graph, directed=False)[1]
    return bool(graph.nnz == np.square(np.bincount(parts)).sum())


@lru_cache(maxsize=4)  # A fit asks again at each new anchor.
def _minimum_degree(starts: bytes, neighbours: bytes) -> Array:
    """SuperLU's order for a graph, whose compressed rows are bytes so that they can be a key.

    SciPy gives it only with a factor, so it is asked for an incomplete one that drops everything.
    """
    indptr, indices = (np.frombuffer(each, np.intc).copy() for each in (starts, neighbours))
    size = len(indptr) - 1
    if not size:
        return np.zeros(0, dtype=int)
    values = np.where(indices == np.repeat(np.arange(size), np.diff(indptr)), 1, 1e-9)
    factor = linalg.spilu(
        sparse.csc_array((values, indices, indptr), shape=(size, size)),
        drop_tol=1,
        fill_factor=1,
        permc_spec="MMD_AT_PLUS_A",
        diag_pivot_thresh=0,
        options={"SymmetricMode": True},
    )
    return np.argsort(factor.perm_c)
