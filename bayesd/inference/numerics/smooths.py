"""Penalised regression splines (Wood 2017), written as mixed models.

A smooth's columns are some that are not penalised, and then blocks whose coefficients are normal
with one sd each. Each block is scaled as mgcv scales its penalty, so that sd means what it does in
brms. All that defines a basis is held in plain lists, which can be stored as JSON.
"""

import math
from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import combinations_with_replacement, product
from typing import Any, NamedTuple

import numpy as np

from bayesd.inference.arrays import Array

type Basis = dict[str, Any]

# More centres change a thin-plate basis of k columns very little, and each costs time in each row.
_LEAST_CENTRES, _CENTRES_PER_COLUMN = 200, 8
_LEARNT_FROM, _ROWS_AT_ONCE = 20_000, 2048
# The lengths of the usual cycles: of the calendar, the clock and the circle.
_CYCLES = (4, 7, 12, 31, 52, 53, 365, 366, 24, 48, 60, 96, 168, 1440, 1, 2 * math.pi, 360)


class _Penalised(NamedTuple):
    basis: Basis
    penalty: Array
    free: int
    """The dimension of the penalty's null space."""


def null_dimension(dimension: int) -> int:
    """Returns how many polynomials a thin-plate penalty leaves free, with the constant."""
    return len(_monomials(dimension))


def evaluate(basis: Mapping[str, Any], x: Array) -> Array:
    """Returns a basis at points of shape (rows, dimension), as (rows, columns)."""
    x = (x - basis["shift"]) / basis["scale"]
    coefficients = np.asarray(basis["coefficients"])
    if "knots" in basis:
        return _cubic(basis["knots"], coefficients, x[:, 0], cyclic=basis["cyclic"])
    if "margins" in basis:
        return (
            _tensor([evaluate(m, x[:, [j]]) for j, m in enumerate(basis["margins"])]) @ coefficients
        )
    centres, found = np.asarray(basis["centres"]), np.empty((len(x), coefficients.shape[1]))
    for start in range(0, len(x), _ROWS_AT_ONCE):
        own = x[start : start + _ROWS_AT_ONCE]
        found[start : start + len(own)] = _radial(own, centres) @ coefficients[: len(centres)]
    return np.asarray(found + _polynomials(x) @ coefficients[len(centres) :])


def learn(
    x: Array, kinds: Sequence[str], k: Sequence[int], ends: Sequence[float] = (), *, centred: bool
) -> Basis:
    """Returns the basis of a smooth of these points, with the `widths` of its blocks.

    A kind is "tp", "cr" or "cc". With one and a `k` for each column, it is a tensor product.
    `ends` are those of a cycle. If `centred`, the columns add up to zero over the points.
    Raises `LinAlgError` if the points are too nearly on a line.
    """
    bounds = [x.min(axis=0).tolist(), x.max(axis=0).tolist()]
    x = _sample(x)
    if k[1:]:
        basis, blocks, design = _tensor_product(x, kinds, k, centred=centred)
    else:
        basis, penalty, free = _marginal(x, kinds[0], k[0], ends)
        design = evaluate(basis, x)
        penalty *= np.linalg.norm(design, np.inf) ** 2 / np.linalg.norm(penalty, 1)
        kept = _null_space(design.mean(axis=0)[None]) if centred else np.eye(len(penalty))
        parts = _diagonalised(design @ kept, kept.T @ penalty @ kept, free - centred)
        blocks = [kept @ part for part in parts]
    blocks[0] = _as_trends(blocks[0], design, x, centred=centred)
    coefficients = np.asarray(basis["coefficients"]) @ np.hstack(blocks)
    widths = [block.shape[1] for block in blocks]
    sizes = [float(np.linalg.norm(design @ block)) / math.sqrt(len(x)) for block in blocks]
    return basis | {
        "coefficients": coefficients.tolist(),
        "widths": widths,
        "sizes": sizes,
        "range": bounds,
    }


def _sample(x: Array) -> Array:
    """The rows in an order of their own, and only so many, so that their order changes nothing."""
    rows = np.sort(x, axis=0) if x.shape[1] == 1 else x[np.lexsort(x.T[::-1])]
    return _evenly(rows, _LEARNT_FROM)


def _evenly(rows: Array, count: int) -> Array:
    if len(rows) <= count:
        return rows
    places = np.linspace(0, len(rows) - 1, count)
    if rows.shape[1] > 1:  # On a grid, a fixed stride could keep to a few of its lines.
        golden = np.arange(count) * (math.sqrt(5) - 1) / 2 % 1
        places = (np.arange(count) + golden) * len(rows) / count - 0.5
    return np.asarray(rows[np.unique(places.round().astype(int).clip(0, len(rows) - 1))])


def _ends_of_cycle(x: Array) -> Sequence[float]:
    """Returns a cycle's ends if the values stop one step short of it, as months and hours do.

    To close it at the least and the greatest value would make December the same as January.
    """
    values = np.unique(x)
    step = float(np.diff(values).min())
    if not np.isclose(np.ptp(values) + step, _CYCLES, rtol=0, atol=step / 100).any():
        return ()
    return values[0] - step / 2, values[-1] + step / 2


def _marginal(x: Array, kind: str, k: int, ends: Sequence[float] = ()) -> _Penalised:
    shift = x.mean(axis=0)
    scale = float(np.abs(x - shift).max())
    z = (x - shift) / scale
    distinct, frame = np.unique(z, axis=0), {"shift": shift.tolist(), "scale": scale}
    if kind == "tp":
        centres = _evenly(distinct, max(_LEAST_CENTRES, _CENTRES_PER_COLUMN * k))
        own, penalty, free = _thin_plate(z, centres, k)
        return _Penalised(frame | own, penalty, free)
    is_cyclic = kind == "cc"
    ends = ends or (_ends_of_cycle(x) if is_cyclic else ())
    knots = np.quantile(distinct, np.linspace(0, 1, k))
    knots = (np.linspace(ends[0], ends[1], k) - shift) / scale if ends else knots
    values = np.eye(k - 1)[np.arange(k) % (k - 1)] if is_cyclic else np.eye(k)
    bends = _spline(knots, values, cyclic=is_cyclic)(knots, 2)
    # The integral of the square of a second derivative that is linear between the knots.
    gaps, sums = np.diff(knots)[:, None] / 6, bends[1:] + bends[:-1]
    penalty = np.sum([part.T @ (gaps * part) for part in (bends[1:], bends[:-1], sums)], axis=0)
    own = {"knots": knots.tolist(), "coefficients": values.tolist(), "cyclic": is_cyclic}
    return _Penalised(frame | own, penalty, 2 - is_cyclic)


def _thin_plate(z: Array, centres: Array, k: int) -> _Penalised:
    """The best approximation of rank k to a thin-plate spline (Wood 2003)."""
    radial, polynomials = _radial(centres, centres), _polynomials(centres)
    if np.linalg.matrix_rank(polynomials, rtol=1e-9) < polynomials.shape[1]:
        raise np.linalg.LinAlgError
    values, vectors = np.linalg.eigh(radial)
    largest = np.sort(np.argsort(-np.abs(values))[:k])
    values, vectors, free = values[largest], vectors[:, largest], polynomials.shape[1]
    allowed = _null_space(polynomials.T @ vectors)
    coefficients, penalty = np.zeros((len(centres) + free, k)), np.zeros((k, k))
    coefficients[:-free, :-free], coefficients[-free:, -free:] = vectors @ allowed, np.eye(free)
    penalty[:-free, :-free] = allowed.T * values @ allowed
    basis = {"centres": centres.tolist(), "coefficients": coefficients}
    if z.shape[1] == 1:  # It is a natural cubic spline, which costs the same for any centres.
        at_knots = np.hstack([radial, polynomials]) @ coefficients
        basis = {"knots": centres[:, 0].tolist(), "coefficients": at_knots, "cyclic": False}
    sizes = np.sqrt(np.square(evaluate(basis | {"shift": 0, "scale": 1}, z)).mean(axis=0))
    basis["coefficients"] = (basis["coefficients"] / sizes).tolist()
    return _Penalised(basis, penalty / np.outer(sizes, sizes), free)


def _tensor_product(
    x: Array, kinds: Sequence[str], k: Sequence[int], *, centred: bool
) -> tuple[Basis, list[Array], Array]:
    """One block for each product of the margins' free and penalised parts (Wood et al. 2013)."""
    margins, designs, bent = [], [], []
    for column, kind, size in zip(np.hsplit(x, len(k)), kinds, k, strict=True):
        basis, penalty, free = _marginal(column, kind, size)
        design = evaluate(basis, column)
        values, vectors = np.linalg.eigh(penalty)
        trends = _as_trends(vectors[:, :free], design, column, centred=False)
        parts = [trends, vectors[:, free:] / np.sqrt(values[free:])]
        change = np.hstack([part / np.sqrt(np.square(design @ part).mean()) for part in parts])
        margins.append(basis | {"coefficients": (basis["coefficients"] @ change).tolist()})
        designs.append(design @ change)
        bent.append(np.arange(len(change)) >= free)
    design, places = _tensor(designs), np.array(list(product(*bent)))
    # The first column is the constant.
    change = np.eye(len(places))
    change[0] -= design.mean(axis=0) * centred
    blocks = [change[:, (places == own).all(axis=1)] for own in product((0, 1), repeat=len(k))]
    norm = np.linalg.norm(design, np.inf)
    blocks = [
        blocks[0][:, int(centred) :],
        *(block / norm for block in blocks[:0:-1] if block.size),
    ]
    frame = {"shift": 0, "scale": 1, "margins": margins, "coefficients": np.eye(len(places))}
    return frame, blocks, design


def _diagonalised(design: Array, penalty: Array, free: int) -> list[Array]:
    """The free coefficients, and those with a unit penalty, whose columns are all orthogonal."""
    gram = design.T @ design
    root = np.linalg.inv(np.linalg.cholesky(gram + penalty * (gram.trace() / penalty.trace())))
    vectors = root.T @ np.linalg.eigh(root @ gram @ root.T)[1][:, ::-1]
    rough = vectors[:, free:]
    return [vectors[:, :free], rough / np.sqrt(np.einsum("ij,ik,kj->j", rough, penalty, rough))]


def _as_trends(free: Array, design: Array, x: Array, *, centred: bool) -> Array:
    """The same functions, with a mean square of 1: any constant first, then the slopes in turn."""
    if not free.size:
        return free
    columns, triangle = np.linalg.qr(design @ free)
    wanted = np.hstack([np.ones((len(x), 1 - centred)), x - x.mean(axis=0)])
    turn, along = np.linalg.qr(columns.T @ wanted, mode="complete")
    turn[:, : min(along.shape)] *= np.where(along.diagonal() < 0, -1, 1)
    return np.asarray(free @ np.linalg.solve(triangle, turn) * math.sqrt(len(x)))


def _null_space(constraints: Array) -> Array:
    return np.linalg.qr(constraints.T, mode="complete").Q[:, len(constraints) :]


def _spline(knots: Any, values: Array, *, cyclic: bool) -> Any:
    from scipy.interpolate import CubicSpline  # It takes 0.2 s to load, and few models need it.

    return CubicSpline(knots, values, bc_type="periodic" if cyclic else "natural")


def _cubic(knots: Sequence[float], values: Array, x: Array, *, cyclic: bool) -> Array:
    """Beyond its knots it repeats, or goes on as a straight line."""
    spline = _spline(knots, values, cyclic=cyclic)
    inside = x if cyclic else x.clip(knots[0], knots[-1])
    found = np.asarray(spline(inside))
    beyond = np.flatnonzero(x != inside)
    found[beyond] += spline(inside[beyond], 1) * (x - inside)[beyond, None]
    return found


def _radial(x: Array, centres: Array) -> Array:
    """The thin-plate kernel of the lowest order that has a continuous gradient."""
    squares = sum(np.square(x[:, [j]] - centres[:, j]) for j in range(x.shape[1]))
    squares = np.asarray(squares) + 1e-300
    return np.asarray(squares * (np.log(squares) if x.shape[1] == 2 else np.sqrt(squares)))


def _monomials(dimension: int) -> list[tuple[int, ...]]:
    degrees = range((dimension + 1) // 2 + 1)
    return [own for d in degrees for own in combinations_with_replacement(range(dimension), d)]


def _polynomials(x: Array) -> Array:
    return np.stack([x[:, list(own)].prod(axis=1) for own in _monomials(x.shape[1])], axis=1)


def _tensor(designs: Sequence[Array]) -> Array:
    return reduce(lambda a, b: (a[:, :, None] * b[:, None]).reshape(len(a), -1), designs)
