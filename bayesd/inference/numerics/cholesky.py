"""Sparse Cholesky factors of many matrices that share one pattern.

Eight matrices are factored side by side, one in each lane of the processor's vectors, so the cost
of following the pattern is paid once for all of them. A factor is stored by columns, each with its
diagonal first, as an array of shape (entries, LANES). The method is left-looking and supernodal
(Ng and Peyton 1993).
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
# So many columns are updated together, and fit in the cache together.
_PANEL = 16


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
def _panel_end(first: int, starts: Any, rows: Any) -> int:
    """Where the run of columns ends that have the same rows below it: a part of a supernode."""
    end, limit = first + 1, min(first + _PANEL, len(starts) - 1)
    while end < limit and starts[end] - starts[end - 1] == starts[end + 1] - starts[end] + 1:
        if rows[starts[end - 1] + 1] != end:
            break
        end += 1
    return end


@inlined
def _update(
    starts: Any, rows: Any, factor: Any, first: int, end: int, top: int, place_of: Any, offset: int
) -> None:
    """Takes the finished columns of one panel from a later column.

    That column is the row of entry `top` in the panel's first. Its own entry in each row is at
    `place_of` that row, plus `offset`.
    """
    stop, k = starts[first + 1], first
    while k + 4 <= end:  # Four at a time make a quarter of the stores.
        a, b = starts[k + 1] - stop, starts[k + 2] - stop
        c, d = starts[k + 3] - stop, starts[k + 4] - stop
        by_a, by_b = load(factor, a + top), load(factor, b + top)
        by_c, by_d = load(factor, c + top), load(factor, d + top)
        for entry in range(top, stop):
            at = offset + place_of[np.uint64(rows[np.uint64(entry)])]
            left = load(factor, at) - load(factor, a + entry) * by_a
            left = left - load(factor, b + entry) * by_b - load(factor, c + entry) * by_c
            store(factor, at, left - load(factor, d + entry) * by_d)
        k += 4
    while k < end:
        a = starts[k + 1] - stop
        by_a = load(factor, a + top)
        for entry in range(top, stop):
            at = offset + place_of[np.uint64(rows[np.uint64(entry)])]
            _subtract_product(factor, at, factor, a + entry, by_a)
        k += 1


@inlined
def _finish(j: int, starts: Any, factor: Any, shares: Any) -> None:
    """Divides a column by the root of its pivot, and turns its diagonal in `shares` to a share."""
    diagonal, is_last = starts[j], j == len(shares) - 1
    for lane in range(LANES):
        pivot, whole = factor[np.uint64(diagonal), lane], shares[np.uint64(j), lane]
        if pivot > _NOISE * whole:
            continue
        if is_last:  # It is a sum of squared residuals, which may well be zero.
            factor[diagonal, lane] = max(pivot, 0.0)
        else:  # A lost pivot is made huge, so that it spoils none of the later ones.
            factor[diagonal, lane], shares[j, lane] = 1e30 * max(whole, 1e-200), np.inf
    if not is_last:
        store(shares, j, load(factor, diagonal) / load(shares, j))
    roots = root(load(factor, diagonal))
    store(factor, diagonal, roots)
    for entry in range(diagonal + 1, starts[j + 1]):
        store(factor, entry, load(factor, entry) / roots)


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


@compiled(INTEGERS, INTEGERS)
def postorder(starts: Array, rows: Array) -> Array:
    """Returns all columns but the last, with each subtree of the elimination tree together.

    That order has the same fill, and the columns of each supernode are next to each other in it.
    """
    last = len(starts) - 2
    parents, sizes = np.full(last, last), np.ones(last + 1, dtype=np.int64)
    for j in range(last):
        if starts[j + 1] - starts[j] > 1:
            parents[j] = rows[starts[j] + 1]
        sizes[parents[j]] += sizes[j]
    order, free_below = np.empty(last, dtype=np.int64), np.full(last + 1, last)
    for j in range(last - 1, -1, -1):
        free_below[j] = free_below[parents[j]] - 1
        free_below[parents[j]] -= sizes[j]
        order[free_below[j]] = j
    return order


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
    # A finished panel, known by its first column, waits in the list of the next row that it has.
    lists = np.full((5, size), -1)
    place_of, waiting, behind, next_entry, ends = lists[0], lists[1], lists[2], lists[3], lists[4]
    first = 0
    while first < size:
        end = ends[first] = _panel_end(first, starts, rows)
        stop = starts[first + 1]
        for entry in range(starts[first], stop):
            place_of[np.uint64(rows[np.uint64(entry)])] = entry
        for j in range(first, end):
            k = waiting[j]
            while k >= 0:
                following, top, last = behind[k], next_entry[k], starts[k + 1]
                while top < last and rows[top] < end:
                    offset = starts[rows[top] + 1] - stop
                    _update(starts, rows, factor, k, ends[k], top, place_of, offset)
                    top += 1
                if top < last:
                    next_entry[k], behind[k], waiting[rows[top]] = top, waiting[rows[top]], k
                k = following
        for j in range(first, end):
            top = starts[first] + j - first
            _update(starts, rows, factor, first, j, top, place_of, starts[j + 1] - stop)
            _finish(j, starts, factor, shares)
        top = starts[first] + end - first
        if top < stop:
            next_entry[first], behind[first], waiting[rows[top]] = top, waiting[rows[top]], first
        first = end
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
