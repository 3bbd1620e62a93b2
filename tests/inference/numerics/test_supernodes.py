"""The supernodal Cholesky factor, in the order that is chosen for it, against dense algebra."""

import numpy as np
import pytest

from bayesd.inference.arrays import LANES
from bayesd.inference.numerics import cholesky, ordering
from tests.statistical.forms.curves import lattice


def grid(rng):
    side = int(rng.integers(15, 25))
    return side * side, *np.array(lattice(side))


def scattered(rng):
    size = int(rng.integers(2, 200))
    return size, *rng.integers(size, size=(2, int(rng.integers(1, 4 * size))))


def dense(rng):
    size = int(rng.integers(2, 60))
    return size, *np.triu_indices(size, 1)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("graph", [grid, scattered, dense])
def test_each_lane_holds_the_dense_factor(graph, seed):
    rng = np.random.default_rng(seed)
    size, a, b = graph(rng)
    ties = np.zeros((size, size))
    ties[a, b] = rng.normal(size=len(a))
    ties += ties.T
    matrix = ties + np.diag(1 + 2 * np.abs(ties).sum(axis=1))
    row, column = np.nonzero(matrix)
    found = ordering.eliminate(row, column, np.zeros(size - 1, dtype=int), 10**6)
    columns = np.repeat(np.arange(size), np.diff(found.starts))
    ordered = matrix[np.ix_(found.order, found.order)]
    places, scales = np.arange(len(columns)), rng.uniform(0.5, 2, (1, LANES))
    terms = places, 0 * places, 0 * places, ordered[found.rows, columns]
    factor = np.empty((len(places), LANES))
    cholesky.factorise(found.starts, found.rows, *terms, scales, factor)
    lower = np.zeros((size, size, LANES))
    lower[found.rows, columns] = factor
    assert np.allclose(lower, np.linalg.cholesky(ordered)[..., None] * scales[0], atol=1e-12)


def test_the_work_on_a_map_is_in_wide_supernodes():
    a, b = np.array(lattice(40))
    own = np.arange(1601)
    found = ordering.eliminate(np.r_[a, b, own], np.r_[b, a, own], np.zeros(1600, dtype=int), 10**6)
    counts = np.diff(found.starts)
    goes_on = counts[:-1] == counts[1:] + 1
    assert np.square(counts[:-1])[goes_on].sum() > 0.7 * found.work
