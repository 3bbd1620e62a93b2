"""The order of elimination, against SuperLU's own factor and against counts that are known."""

import numpy as np
from scipy import sparse, spatial
from scipy.sparse import linalg

from bayesd.inference.numerics import ordering


def bordered(left, right, size, dense):
    """The cells of a graph, with `dense` full rows after it; the last is that of the 1."""
    every = np.arange(size + dense)
    left = np.r_[left, every, np.repeat(every[size:], len(every))]
    right = np.r_[right, every, np.tile(every, dense)]
    return sparse.find(
        sparse.csr_array((np.ones(2 * len(left)), (np.r_[left, right], np.r_[right, left])))
    )


def test_a_map_with_an_intercept_fills_no_more_than_by_minimum_degree():
    corners = spatial.Delaunay(np.random.default_rng(0).random((3000, 2))).simplices
    edges = corners.ravel(), np.roll(corners, 1, axis=1).ravel()
    row, column, _ = bordered(*edges, 3000, 2)
    found = ordering.eliminate(row, column, np.arange(3001) // 3000, 10**5)
    inner = np.maximum(row, column) < 3000
    matrix = sparse.csc_array(
        (np.where(row == column, 99.0, -1)[inner], (row[inner], column[inner]))
    )
    reference = linalg.splu(matrix, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0).L.nnz
    assert len(found.rows) < 1.1 * reference + 2 * 3000
    assert sorted(found.order) == list(range(3002)) and list(found.order[-2:]) == [3000, 3001]
    searches = ordering._minimum_degree.cache_info().misses
    ordering.eliminate(row, column, np.arange(3001) // 3000, 10**5)
    assert ordering._minimum_degree.cache_info().misses == searches
    assert ordering.eliminate(row, column, np.arange(3001) // 3000, 10**4) is None


def test_a_shuffled_chain_does_not_fill():
    chain = np.random.default_rng(0).permutation(50_000)
    row, column, _ = bordered(chain[1:], chain[:-1], 50_000, 3)
    found = ordering.eliminate(row, column, np.zeros(50_002, dtype=int), 10**6)
    assert len(found.rows) == len(found.lower)


def test_crossed_groups_go_whole_and_the_larger_first():
    rng = np.random.default_rng(0)
    row, column, _ = bordered(rng.integers(60, size=2000), rng.integers(60, 460, 2000), 460, 1)
    found = ordering.eliminate(row, column, 1 * (np.arange(460) >= 60), 10**6)
    assert found.order[:400].min() == 60
