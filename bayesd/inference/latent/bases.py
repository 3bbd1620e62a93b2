"""Changes of basis that make a quadratic form accurate, and cheap."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from bayesd.inference import costs
from bayesd.inference.arrays import LANES, Array
from bayesd.inference.latent.quadratic import Change, Quadratic
from bayesd.inference.latent.residuals import CrossProducts, Design, Residuals
from bayesd.inference.latent.split import Split
from bayesd.inference.structure.affine import Basis, TooLarge

_ILL_CONDITIONED, _VERY_ILL_CONDITIONED = 1e-5, 1e-8
_FEW_COLUMNS = 16
_MOST_PASSES = 5
_MOST_CELLS = 1e8
# A column of which less than this is left, in squared length, is a combination of the others.
_SINGULAR = 1e-26
_MOST_DIAGONALISED = 4000
_MOST_KINDS = 12


class Singular(Exception):
    """Some combination of these latent entries has no effect on any residual."""

    def __init__(self, columns: Array) -> None:
        self.columns = columns


def _weighted(sums: CrossProducts, factors: Array) -> Array:
    multipliers = sums.multipliers(factors)[:, 0]
    return np.asarray(sums.value * multipliers[sums.left] * multipliers[sums.right])


def accurate_form(
    residuals: Sequence[Residuals], basis: Basis, factors: Array, parts: Array | None = None
) -> Quadratic:
    """Returns the sum of squared residuals, in columns that keep their digits near these factors.

    Squaring loses digits where a column is nearly a combination of others, as with a huge offset.
    Such a column is replaced by what is left of it, row by row, and the squares are taken again.
    This is Gram-Schmidt, so it is as accurate as a QR decomposition, and its determinant is 1.

    A form that is split into `parts` is right only at zero, so its minimum is moved there.

    Raises `Singular` if a column is a combination of others, and `TooLarge` past the size limits.
    """
    changes: list[Change] = []
    size, lengths = len(basis.owners), []
    while True:
        sums = Design(residuals).cross_products()
        made = sums, basis, tuple(changes)
        form = Quadratic(*made) if parts is None else Split(*made, parts)
        factored = form.factored(factors)
        lengths.append(
            np.bincount(sums.row, _weighted(sums, factors) * (sums.row == sums.column), size + 1)
        )
        if len(gone := np.flatnonzero(lengths[-1][:size] <= _SINGULAR * lengths[0][:size])):
            direction = np.abs(form.restored(1.0 * (form.order == gone[0])[:, None])[:, 0])
            effect = direction * np.sqrt(np.where(lengths[0][:size] > 0, lengths[0][:size], 1))
            raise Singular(np.flatnonzero(effect > 1e-9 * effect.max()))
        shares, diagonal = factored.precisions[:, 0], factored.diagonal[:, 0]
        least = None
        if isinstance(form, Split):
            least = form.minimiser(factored, factors)
            shares[-1] = least is None
        poor = np.flatnonzero(shares <= _ILL_CONDITIONED)
        if len(poor) > _FEW_COLUMNS:  # Each one fills a row of the factor.
            poor = np.flatnonzero(shares <= _VERY_ILL_CONDITIONED)
        if not len(poor) or not np.isfinite(shares).all() or len(changes) == _MOST_PASSES:
            return form
        if len(poor) * sum(each.count for each in residuals) > _MOST_CELLS:
            raise TooLarge
        combinations = np.zeros((len(poor), size + 1, LANES))
        combinations[np.arange(len(poor)), poor] = np.where(poor < size, diagonal[poor], 1)[:, None]
        solved = np.stack([factored.solve(each)[form.rank, 0] for each in combinations])
        if least is not None:
            solved[-1] = least
        changes.append(Change(form.order[poor], solved))
        residuals = [each.substituted(*changes[-1]) for each in residuals]


def cheapest_form(form: Quadratic, factors: Array) -> Quadratic:
    """Returns the form, with a dense block diagonalised if it is a weighted sum of two matrices.

    A wide regression is such: the likelihood's matrix and the prior's. Two symmetric matrices have
    a basis that makes both diagonal, and in it a draw costs the square of the width, not the cube.
    """
    sums, size = form.sums, form.size
    if form.cost < costs.CHEAP_FORM or size > _MOST_DIAGONALISED or not sums.products.any():
        return form
    pairs = np.minimum(sums.left, sums.right) * len(sums.products) + np.maximum(
        sums.left, sums.right
    )
    pairs, kinds = np.unique(pairs, return_inverse=True)
    if len(pairs) > _MOST_KINDS:
        return form
    inner = (sums.row < size) & (sums.column < size)
    on_diagonal = inner & (sums.row == sums.column)
    two = np.argsort(-np.bincount(kinds[on_diagonal], minlength=len(pairs)), kind="stable")[:2]
    block = np.setdiff1d(np.arange(size), sums.row[on_diagonal & ~np.isin(kinds, two)])
    within = np.isin(sums.row, block) & np.isin(sums.column, block)
    if (
        within.sum() < len(block) ** 2 / 4
        or len(block) < size / 2
        or not np.isin(kinds[within], two).all()
    ):
        return form

    def matrix(values: Array) -> Array:
        return np.bincount(sums.row * (size + 1) + sums.column, values, (size + 1) ** 2).reshape(
            size + 1, -1
        )

    square = np.ix_(block, block)
    weighted = _weighted(sums, factors)
    _, basis = linalg.eigh(matrix(weighted * (kinds == two[-1]))[square], matrix(weighted)[square])
    cells = []
    for kind, pair in enumerate(pairs):
        turned = matrix(sums.value * (kinds == kind))
        turned[block] = basis.T @ turned[block]
        turned[:, block] = turned[:, block] @ basis
        turned[square] *= np.eye(len(block))
        row, column = np.nonzero(turned)
        left, right = (np.full(len(row), each) for each in divmod(pair, len(sums.products)))
        cells.append((row, column, left, right, turned[row, column]))
    combinations = np.zeros((len(block), size + 1))
    combinations[:, block] = basis.T
    diagonal = CrossProducts(
        sums.products, *(np.concatenate(part) for part in zip(*cells, strict=True))
    )
    return Quadratic(diagonal, form.basis, [*form.changes, Change(block, combinations)])
