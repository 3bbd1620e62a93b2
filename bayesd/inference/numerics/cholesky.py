"""Sparse Cholesky factors of many matrices that share one pattern.

Eight matrices are factored side by side, one in each lane of the processor's vectors, so the cost
of following the pattern is paid once for all of them. A factor is stored by columns, each with its
diagonal first, as an array of shape (entries, LANES).
"""

from typing import Any

import numpy as np

from bayesd.inference.arrays import LANES, Array
from bayesd.inference.numerics.jit import (
    BOOLEAN,
    FLOATS,
    INTEGER,
    INTEGERS,
    MATRIX,
    MATRIX_OUT,
    compiled,
    inlined,
)
from bayesd.inference.numerics.lanes import aligned, load, root, splat, store

# A pivot that has cancelled to this share of its diagonal is rounding noise.
_NOISE = 1e-15


_aligned = inlined(aligned)


@inlined
def _subtract_product(into: Any, at: int, factor: Any, entry: int, by: Any) -> None:
    store(into, at, load(into, at) - load(factor, entry) * by)


@inlined
def _take_lanes(lanes: Any, columns: Any, first: int) -> None:
    """Past the end, the last column is repeated."""
    last = columns.shape[1] - 1
    for row in range(len(lanes)):
        for lane in range(LANES):
            lanes[row, lane] = columns[row, np.uint64(min(first + lane, last))]


@inlined
def _put_lanes(columns: Any, lanes: Any, first: int) -> None:
    for row in range(len(lanes)):
        for lane in range(min(LANES, columns.shape[1] - first)):
            columns[row, np.uint64(first + lane)] = lanes[row, lane]


@inlined
def _enlist(k: int, stops: Any, rows: Any, waiting: Any, behind: Any, next_entry: Any) -> None:
    next_entry[k] += 1
    if next_entry[k] < stops[k]:
        row = rows[next_entry[k]]
        behind[k], waiting[row] = waiting[row], k


@inlined
def _update_corner(k: int, corner: int, starts: Any, rows: Any, factor: Any) -> Any:
    """Takes a finished column from all the full columns at the end, while it is still in the cache.

    Gives the first of its entries that this has dealt with.
    """
    first = stop = starts[k + 1]
    while rows[np.uint64(first - 1)] >= corner:
        first -= 1
        column = rows[np.uint64(first)]
        offset, by = starts[np.uint64(column)] - column, load(factor, first)
        for entry in range(first, stop):
            _subtract_product(factor, offset + rows[np.uint64(entry)], factor, entry, by)
    return first


@inlined
def _summarise(starts: Any, factor: Any, shares: Any, summary: Any) -> None:
    last = len(starts) - 2
    for lane in range(LANES):
        log_determinant, product, least = 0.0, 1.0, 1.0
        for j in range(last):
            product *= factor[starts[j], lane]
            least = min(least, shares[j, lane])
            if not 1e-100 < product < 1e100:
                log_determinant, product = log_determinant + np.log(product), 1.0
        pivot = factor[starts[last], lane] ** 2
        summary[0, lane], summary[1, lane] = log_determinant + np.log(product), pivot
        summary[2, lane], summary[3, lane] = shares[last, lane], least


@compiled(INTEGERS, INTEGERS, INTEGER)
def fill_pattern(row_starts: Array, columns: Array, most: int) -> tuple[Array, Array]:
    """Returns the symbolic factorisation: where each column starts, and each entry's row.

    The input is the pattern of a lower triangle, by rows. Row i of the factor is found by climbing
    the elimination tree from the entries of row i (Liu 1990). Both arrays are empty if there would
    be more than `most` entries.
    """
    size = len(row_starts) - 1
    parent = np.full(size, -1)
    starts = np.zeros(size + 1, dtype=np.int64)
    rows = np.empty(0, dtype=np.int64)
    for filling in (False, True):
        visited = np.full(size, -1)
        counts, total = np.zeros(size, dtype=np.int64), 0
        for i in range(size):
            for entry in range(row_starts[i] - 1, row_starts[i + 1]):
                j = i if entry < row_starts[i] else columns[entry]
                while visited[j] != i:
                    visited[j] = i
                    if filling:
                        rows[starts[j] + counts[j]] = i
                    counts[j] += 1
                    total += 1
                    if j < i:
                        parent[j] = i if parent[j] < 0 else parent[j]
                        j = parent[j]
            if total > most:
                return rows, rows
        if not filling:
            starts[1:] = np.cumsum(counts)
            rows = np.empty(starts[-1], dtype=np.int64)
    return starts, rows


@compiled(INTEGERS, INTEGERS, INTEGERS, INTEGERS, INTEGERS, FLOATS, MATRIX, MATRIX_OUT)
def factorise(
    starts: Array,
    rows: Array,
    places: Array,
    left: Array,
    right: Array,
    values: Array,
    multipliers: Array,
    factor: Array,
) -> Array:
    """Assembles LANES matrices and writes their Cholesky factors into `factor`.

    Term e adds `values[e] * multipliers[left[e]] * multipliers[right[e]]` at `places[e]` in the
    pattern. Returns each pivot as a share of its diagonal, of shape (size, LANES), which tells how
    many digits have cancelled; for the last pivot, the diagonal itself.
    """
    size = len(starts) - 1
    factor[:] = 0
    for e in range(len(values)):
        term = splat(values[e]) * load(multipliers, right[e]) * load(multipliers, left[e])
        store(factor, places[e], load(factor, places[e]) + term)
    shares = np.empty((size, LANES))
    for j in range(size):
        store(shares, j, load(factor, starts[j]))
    place_of = np.empty(size, dtype=np.int64)
    # Each finished column waits in the list of the next row in which it has an entry.
    waiting, behind, next_entry = np.full(size, -1), np.full(size, -1), starts[:-1].copy()
    stops, corner = starts[1:].copy(), size
    while corner and starts[corner] - starts[corner - 1] == size - corner + 1:
        corner -= 1
    for j in range(size):
        diagonal, stop = starts[j], starts[j + 1]
        for entry in range(diagonal, stop):
            place_of[rows[entry]] = entry
        k = waiting[j]
        while k >= 0:
            following, top = behind[k], next_entry[k]
            by = load(factor, top)
            for entry in range(top, starts[k + 1]):
                row = rows[np.uint64(entry)]
                _subtract_product(factor, place_of[np.uint64(row)], factor, entry, by)
            _enlist(k, stops, rows, waiting, behind, next_entry)
            k = following
        for lane in range(LANES):
            pivot, whole = factor[np.uint64(diagonal), lane], shares[np.uint64(j), lane]
            if pivot > _NOISE * whole:
                continue
            if j < size - 1:  # A lost pivot is made huge, so that it spoils none of the later ones.
                factor[diagonal, lane], shares[j, lane] = 1e30 * max(whole, 1e-200), np.inf
            else:  # The last one is a sum of squared residuals, which may well be zero.
                factor[diagonal, lane] = max(pivot, 0.0)
        if j < size - 1:
            store(shares, j, load(factor, diagonal) / load(shares, j))
        roots = root(load(factor, diagonal))
        store(factor, diagonal, roots)
        for entry in range(diagonal + 1, stop):
            store(factor, entry, load(factor, entry) / roots)
        if j < corner:
            stops[j] = _update_corner(j, corner, starts, rows, factor)
        _enlist(j, stops, rows, waiting, behind, next_entry)
    return shares


@compiled(INTEGERS, INTEGERS, MATRIX, MATRIX_OUT, BOOLEAN)
def solve(starts: Array, rows: Array, factor: Array, x: Array, transposed: bool) -> None:
    """Overwrites x, of shape (size, LANES), by inverse(L) x or by inverse(L') x. x[-1] stays."""
    size = len(starts) - 1
    for step in range(size - 1):
        j = size - 2 - step if transposed else step
        own = load(x, j)
        if transposed:
            for entry in range(starts[j] + 1, starts[j + 1]):
                own = own - load(factor, entry) * load(x, rows[entry])
        own = own / load(factor, starts[j])
        store(x, j, own)
        if not transposed:
            for entry in range(starts[j] + 1, starts[j + 1]):
                if rows[entry] < size - 1:
                    _subtract_product(x, rows[entry], factor, entry, own)


@compiled(INTEGERS, INTEGERS, FLOATS, INTEGERS, INTEGERS, MATRIX, MATRIX)
def multiply(
    starts: Array,
    others: Array,
    values: Array,
    places: Array,
    products: Array,
    multipliers: Array,
    x: Array,
) -> Array:
    """Returns each column of x times the symmetric matrix that its column of multipliers gives.

    The matrix is held as sparse rows (`starts`, `others`, `values`) over atoms. Atom a stands for
    entry `places[a]` of x times multiplier `products[a]`.
    """
    result = np.empty(x.shape)
    totals = _aligned(len(places))
    own, by, found = _aligned(len(x)), _aligned(len(multipliers)), _aligned(len(x))
    for first in range(0, x.shape[1], LANES):
        _take_lanes(own, x, first)
        _take_lanes(by, multipliers, first)
        totals[:] = found[:] = 0
        for a in range(len(places)):
            atom = load(own, places[a]) * load(by, products[a])
            for e in range(starts[a], starts[a + 1]):
                other, value = others[np.uint64(e)], values[np.uint64(e)]
                store(totals, other, load(totals, other) + splat(value) * atom)
        for a in range(len(places)):
            store(
                found, places[a], load(found, places[a]) + load(totals, a) * load(by, products[a])
            )
        _put_lanes(result, found, first)
    return result


@compiled(INTEGERS, INTEGERS, INTEGERS, INTEGERS, INTEGERS, FLOATS, MATRIX, MATRIX_OUT, BOOLEAN)
def condition(
    starts: Array,
    rows: Array,
    places: Array,
    left: Array,
    right: Array,
    values: Array,
    multipliers: Array,
    noise: Array,
    solving: bool,
) -> Array:
    """Factors the matrix of each column of multipliers, or the only one, and summarises it.

    If `solving`, each column of `noise` is overwritten as by `solve` with the transpose. The result
    has a column for each of those, and four rows: the log determinant of the factor without its
    last row, the last pivot, the last diagonal, and the least share that any other pivot has kept.
    """
    size, count = len(starts) - 1, noise.shape[1]
    found = np.empty((4, count))
    factor = _aligned(starts[-1])
    lanes, x = np.empty((len(multipliers), LANES)), np.empty((size, LANES))
    summary = np.empty((4, LANES))
    for first in range(0, count, LANES):
        if first == 0 or multipliers.shape[1] > 1:
            _take_lanes(lanes, multipliers, first)
            shares = factorise(starts, rows, places, left, right, values, lanes, factor)
            _summarise(starts, factor, shares, summary)
        _put_lanes(found, summary, first)
        if solving:
            _take_lanes(x, noise, first)
            solve(starts, rows, factor, x, True)
            _put_lanes(noise, x, first)
    return found
