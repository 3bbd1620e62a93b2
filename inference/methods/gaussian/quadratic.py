"""A sum of squared residuals, each affine in the latent entries, reduced to its sufficient statistics.

Once the cross-products of the terms are taken, no row is ever read again. For given factors, they
make the matrix [Q b; b' c] of the quadratic form in (latent, 1). Its Cholesky factor holds both the
integral of exp(-form / 2) over the latent entries, and the means to draw them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from inference.arrays import Array, Shape
from inference.methods.gaussian import cholesky
from inference.methods.gaussian.terms import Term, TooLarge

_MOST_ENTRIES = 10_000_000
_DENSE_ROWS = 32
_BLOCK_ROWS = 8192
# Squaring loses digits, so a column that nearly repeats the earlier ones is first freed of them.
_ILL_CONDITIONED = 1e-5
_MOST_PASSES = 5
# A column of which less is left than this, in squared length, is a combination of the others.
_SINGULAR = 1e-26


class Singular(Exception):
    """Some combination of these latent entries has no effect on any residual."""

    def __init__(self, columns: Array) -> None:
        self.columns = columns


@dataclass(frozen=True)
class Residuals:
    """Terms whose arrays are flat: each has `count` entries, or one."""

    count: int
    terms: Sequence[Term]

    @classmethod
    def of(cls, terms: Sequence[Term], shape: Shape) -> "Residuals":
        def flat(array: Array) -> Array:
            return (
                array.reshape(1) if array.size == 1 else np.broadcast_to(array, shape).reshape(-1)
            )

        return cls(int(np.prod(shape)), [term.map(flat) for term in terms])

    def substituted(self, columns: Array, combinations: Array) -> "Residuals":
        """With each of these columns replaced by a combination of all columns."""
        kept, sums = [], {}
        for term in self.terms:
            replaced = (
                np.isin(term.column, columns)
                if term.column.size > 1
                else (term.column == columns).any(keepdims=True)
            )
            if not replaced.all():
                value = np.where(replaced, 0, term.value) if replaced.any() else term.value
                kept.append(Term(term.column, value, term.factors))
            key = tuple(factor.tobytes() for factor in term.factors)
            _, total = sums.get(key, (None, 0))
            sums[key] = term.factors, total + combinations[:, term.column] * term.value
        new = [
            Term(column[None], value, factors)
            for factors, total in sums.values()
            for column, value in zip(columns, total, strict=True)
            if value.any()
        ]
        return Residuals(self.count, kept + new)


class Conditional(NamedTuple):
    log_determinant: Array
    """Of the Cholesky factor of the latent entries' precision."""
    least_squares: Array
    precision: Array
    """About the share of the result's digits that has not cancelled: 1 is best."""
    latent: Array
    """(entries, draws)"""


class Quadratic:
    def __init__(
        self, residuals: Sequence[Residuals], size: int, changes: Sequence[tuple[Array, Array]] = ()
    ) -> None:
        self.size = size
        self._residuals = residuals
        self._changes = changes
        self._products, atoms, columns, multipliers = _atoms(residuals)
        first, second, self._values = _cross_products(residuals, atoms, len(columns))
        # Eliminating the least connected first keeps nested and crossed groups sparse.
        links = np.unique(columns[first] * (size + 1) + columns[second])
        degrees = np.bincount(links // (size + 1), minlength=size + 1)
        self._order = np.append(np.argsort(degrees[:size], kind="stable"), size)
        self._rank = np.argsort(self._order)
        row, column = self._rank[columns[first]], self._rank[columns[second]]
        lower = row >= column
        row, column, self._values = row[lower], column[lower], self._values[lower]
        by_row = np.argsort(row, kind="stable")
        row_starts = np.searchsorted(row[by_row], np.arange(size + 2))
        starts, rows = cholesky.fill_pattern(row_starts, column[by_row], _MOST_ENTRIES)
        if not len(starts):
            raise TooLarge
        counts = np.diff(starts)
        cells = np.repeat(np.arange(size + 1), counts) * (size + 1) + rows
        places = np.searchsorted(cells, column * (size + 1) + row)
        self._pattern = (starts, rows)
        self._assembly = (
            places,
            multipliers[first[lower]],
            multipliers[second[lower]],
            self._values,
        )
        self.cost = float(
            0.15 * counts @ counts
            + 0.5 * len(places)
            + len(rows)
            + 5 * size
            + 2 * self._products.size
        )
        """Roughly the nanoseconds that one set of factors takes."""

    def _multipliers(self, factors: Array) -> Array:
        return np.ascontiguousarray(factors[self._products].prod(axis=1))

    def condition(self, factors: Array, count: int, noise: Array | None = None) -> Conditional:
        """For factors of shape (entries, count or 1). With no noise, no latent entries are found.

        Standard normal noise, of shape (size, count), gives draws from the conditional
        distribution; zero noise gives its mean.
        """
        latent = (
            np.empty((0, count)) if noise is None else np.concatenate([noise, np.ones((1, count))])
        )
        multipliers = self._multipliers(factors)
        found = cholesky.condition(
            *self._pattern, *self._assembly, multipliers, latent, noise is not None
        )
        log_determinant, least_squares, all_squares, least_share = found
        precision = np.minimum(least_share, (1 + least_squares) / (1 + all_squares))
        return Conditional(
            log_determinant,
            least_squares,
            precision,
            latent if noise is None else self.restored(latent)[:-1],
        )

    def restored(self, solved: Array) -> Array:
        """From the columns as they are factored to the latent entries themselves, and a last 1."""
        latent = solved[self._rank]
        for columns, combinations in reversed(self._changes):
            own = latent[columns]
            latent[columns] = 0
            latent += combinations.T @ own
        return latent  # type: ignore[no-any-return]

    def refined(self, factors: Array) -> "Quadratic":
        """The same form, in columns that keep their digits near these factors.

        The constant column becomes the residuals at the conditional mean, and a column that is
        nearly a combination of others becomes what is left of it. This is Gram-Schmidt on the rows
        themselves, so it is as accurate as a QR decomposition, and its determinant is 1.
        """
        form, left = self, np.ones(self.size + 1)
        for _ in range(_MOST_PASSES):
            factor = np.empty((form._pattern[0][-1], cholesky.LANES))
            lanes = np.repeat(form._multipliers(factors), cholesky.LANES, axis=1)
            shares = cholesky.factorise(*form._pattern, *form._assembly, lanes, factor)[:, 0]
            diagonal = factor[form._pattern[0][:-1], 0]
            shares[-1] = (1 + diagonal[-1] ** 2) / (1 + shares[-1])
            poor = np.flatnonzero(~(shares > _ILL_CONDITIONED))
            if not len(poor) or not np.isfinite(shares).all():
                break
            if len(poor) * max(each.count for each in self._residuals) > 10 * _MOST_ENTRIES:
                raise TooLarge
            columns = form._order[poor]
            combinations = np.stack([form._freed(factor, place, diagonal[place]) for place in poor])
            left[columns] *= np.maximum(shares[poor], 1e-16)
            if (gone := np.flatnonzero((left[columns] < _SINGULAR) & (columns < self.size))).size:
                whole = np.abs(form.restored(combinations[gone[0]][form._order, None])[:-1, 0])
                raise Singular(np.flatnonzero(whole > 1e-9 * whole.max()))
            residuals = [each.substituted(columns, combinations) for each in form._residuals]
            form = Quadratic(residuals, self.size, [*form._changes, (columns, combinations)])
        return form

    def _freed(self, factor: Array, place: int, diagonal: float) -> Array:
        """The combination that is one column less its projection on those before it."""
        x = np.zeros((self.size + 1, cholesky.LANES))
        x[place] = diagonal if place < self.size else 1
        cholesky.solve(*self._pattern, factor, x, True)
        return x[self._rank, 0]


def _atoms(residuals: Sequence[Residuals]) -> tuple[Array, list[Array], Array, Array]:
    """Numbers each distinct pair of a column and a product of factors.

    Gives the factors of each product; each term's atoms; and each atom's column and product.
    """
    terms = [term for each in residuals for term in each.terms]
    depth = max(1, *(len(term.factors) for term in terms))
    lengths = [max(array.size for array in (term.column, *term.factors)) for term in terms]
    ends = np.cumsum(lengths)
    table = np.zeros((depth + 1, ends[-1]), dtype=np.int64)
    for term, length, end in zip(terms, lengths, ends, strict=True):
        for level, array in enumerate((term.column, *term.factors)):
            table[level, end - length : end] = array
    products = np.zeros(ends[-1], dtype=np.int64)
    for level in table[1:]:
        _, examples, products = np.unique(
            products * (level.max() + 1) + level, return_index=True, return_inverse=True
        )
    keys, atoms = np.unique(table[0] * len(examples) + products, return_inverse=True)
    return table[1:, examples].T, np.split(atoms, ends[:-1]), *np.divmod(keys, len(examples))


def _cross_products(
    residuals: Sequence[Residuals], atoms: Sequence[Array], count: int
) -> tuple[Array, Array, Array]:
    """The sum over all residuals of each pair of atoms' values: the pair, both ways round, and the sum."""
    following = iter(atoms)
    pieces, scattered, blocks = [], [], []
    offset = 0
    for each in residuals:
        dense: dict[int, Array] = {}
        for term, own in zip(each.terms, following, strict=False):
            if own.size == 1 and each.count >= _DENSE_ROWS:
                dense[own[0]] = dense[own[0]] + term.value if own[0] in dense else term.value
            else:
                scattered.append(
                    np.broadcast_arrays(term.value, offset + np.arange(each.count), own)
                )
        if dense:
            blocks.append((offset, each.count, dense))
        offset += each.count
    values, rows, columns = (
        np.concatenate([cells[i] for cells in scattered] or [np.zeros(0, int)]) for i in range(3)
    )
    if offset * count < 20_000:  # SciPy's sparse arrays take longer to set up than this to compute.
        matrix = np.zeros((offset, count))
        np.add.at(matrix, (rows, columns), values)
        gram = matrix.T @ matrix
        pieces.append((*np.nonzero(gram), gram[gram != 0]))
    else:
        matrix = sparse.csr_array((values.astype(float), (rows, columns)), shape=(offset, count))
        matrix.eliminate_zeros()
        if np.square(np.diff(matrix.indptr), dtype=float).sum() > 100 * _MOST_ENTRIES:
            raise TooLarge
        gram = (matrix.T @ matrix).tocoo()
        pieces.append((*gram.coords, gram.data))
    for start, length, dense in blocks:
        own = np.array(list(dense))
        inner, mixed = np.zeros((len(own), len(own))), np.zeros((count, len(own)))
        has_scattered = ((rows >= start) & (rows < start + length)).any()
        for first in range(0, length, _BLOCK_ROWS):
            last = min(first + _BLOCK_ROWS, length)
            block = np.empty((len(own), last - first))
            for row, value in zip(block, dense.values(), strict=True):
                row[:] = value[first:last] if value.size > 1 else value
            inner += block @ block.T
            if has_scattered:
                mixed += matrix[start + first : start + last].T @ block.T
        pieces.append((np.repeat(own, len(own)), np.tile(own, len(own)), inner.ravel()))
        other, place = np.nonzero(mixed)
        pieces += [
            (other, own[place], mixed[other, place]),
            (own[place], other, mixed[other, place]),
        ]
    first, second, sums = (np.concatenate(part) for part in zip(*pieces, strict=True))
    return first.astype(np.int64), second.astype(np.int64), sums.astype(float)
