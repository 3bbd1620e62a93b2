"""Residuals that are affine in the latent entries, and their sufficient statistics.

An atom is a pair of a column and a product of factors. Once the cross-products of the atoms have
been summed over all residuals, no row is ever read again.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bayesd.inference.arrays import Array, Shape
from bayesd.inference.structure.affine import Term, TooLarge

_DENSE_ROWS = 32
_BLOCK_ROWS = 8192
# Up to this many cells, SciPy's sparse arrays take longer to set up than dense ones to multiply.
_SMALL = 20_000
_MOST_PRODUCTS = 1e9
# Pairs of atoms that meet in a residual; each takes about 100 bytes on the way to a form.
_MOST_PAIRS = 1e7

type _Cells = tuple[Array, Array, Array]
"""Rows, columns and values."""


@dataclass(frozen=True)
class Residuals:
    """A vector of `count` residuals, as a sum of terms whose arrays have that length, or 1."""

    count: int
    terms: Sequence[Term]

    @classmethod
    def of(cls, terms: Sequence[Term], shape: Shape) -> "Residuals":
        """Returns the residuals of terms that broadcast to `shape`, flattened."""

        def flat(array: Array) -> Array:
            return (
                array.reshape(1) if array.size == 1 else np.broadcast_to(array, shape).reshape(-1)
            )

        return cls(int(np.prod(shape)), [term.map(flat) for term in terms])

    def substituted(self, columns: Array, combinations: Array) -> "Residuals":
        """Returns them with each of these columns replaced by a combination of all columns."""
        kept = []
        sums: dict[tuple[bytes, ...], tuple[tuple[Array, ...], Any]] = {}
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
            _, total = sums.get(key, ((), 0))
            sums[key] = term.factors, total + combinations[:, term.column] * term.value
        new = [
            Term(column[None], value, factors)
            for factors, total in sums.values()
            for column, value in zip(columns, total, strict=True)
            if value.any()
        ]
        return Residuals(self.count, kept + new)


class CrossProducts(NamedTuple):
    """A symmetric matrix: each entry adds value * left product * right product to its cell."""

    products: Array
    """For each product: its factors."""
    row: Array
    column: Array
    left: Array
    right: Array
    value: Array

    def multipliers(self, factors: Array) -> Array:
        """Returns each product's value, as (products, draws), from factors as (factors, draws)."""
        return np.ascontiguousarray(factors[self.products].prod(axis=1))


class Design:
    """Residuals as a matrix of atoms: those that fill a column are kept dense, the rest sparse.

    Making one raises `TooLarge` if its cross-products would take too much time or memory.
    """

    def __init__(self, residuals: Sequence[Residuals]) -> None:
        self._products, atoms, self._columns, self._multipliers = _atoms(residuals)
        self._dense: list[tuple[slice, Mapping[int, Array]]] = []
        following, start = iter(atoms), 0
        scattered: list[Any] = [np.zeros((3, 0), dtype=int)]
        for each in residuals:
            dense: dict[int, Array] = {}
            for term, own in zip(each.terms, following, strict=False):
                if own.size == 1 and each.count >= _DENSE_ROWS:
                    dense[own[0]] = dense[own[0]] + term.value if own[0] in dense else term.value
                else:
                    scattered.append(
                        np.broadcast_arrays(np.arange(start, start + each.count), own, term.value)
                    )
            if dense:
                self._dense.append((slice(start, start + each.count), dense))
            start += each.count
        rows, columns, values = (np.concatenate(part) for part in zip(*scattered, strict=True))
        self._has_scattered = np.bincount(rows, minlength=start) > 0
        shape = (start, len(self._columns))
        self._scattered: Any
        if start * shape[1] < _SMALL:
            self._scattered = np.bincount(
                rows * shape[1] + columns, values, start * shape[1]
            ).reshape(shape)
        else:
            self._scattered = sparse.csr_array((values.astype(float), (rows, columns)), shape=shape)
            self._scattered.eliminate_zeros()
            widths = np.diff(self._scattered.indptr)
            if np.square(widths, dtype=float).sum() > _MOST_PRODUCTS:
                raise TooLarge
            # An atom meets at least all the atoms of its widest residual.
            partners = np.zeros(shape[1])
            np.maximum.at(partners, self._scattered.indices, np.repeat(widths, widths))
            if partners.sum() > _MOST_PAIRS:
                raise TooLarge

    def cross_products(self) -> CrossProducts:
        """Returns the cross-products of the atoms, summed over all residuals."""
        pieces = [_cells(self._scattered.T @ self._scattered)]
        for rows, dense in self._dense:
            pieces += self._with_dense(rows, dense)
        first, second, values = (np.concatenate(part) for part in zip(*pieces, strict=True))
        columns, multipliers = self._columns, self._multipliers
        return CrossProducts(
            self._products,
            columns[first],
            columns[second],
            multipliers[first],
            multipliers[second],
            values.astype(float),
        )

    def _with_dense(self, rows: slice, dense: Mapping[int, Array]) -> list[_Cells]:
        own = np.array(list(dense))
        inner, mixed = np.zeros((len(own), len(own))), np.zeros((len(self._columns), len(own)))
        for first in range(rows.start, rows.stop, _BLOCK_ROWS):
            last = min(first + _BLOCK_ROWS, rows.stop)
            block = _block(dense, first - rows.start, last - rows.start)
            inner += block @ block.T
            if self._has_scattered[first:last].any():
                mixed += self._scattered[first:last].T @ block.T
        i, j, within = _cells(inner)
        other, place, between = _cells(mixed)
        return [
            (own[i], own[j], within),
            (other, own[place], between),
            (own[place], other, between),
        ]

    def pull_back(self, gradient: Array, factors: Array, size: int) -> Array:
        """Turns a gradient in the residuals, (rows, draws), into one in the columns.

        The result has the shape (size + 1, draws): the latent entries, and then the 1.
        """
        by_atom = self._scattered.T @ gradient
        for rows, dense in self._dense:
            for atom, value in dense.items():
                own = value if value.size > 1 else np.full(rows.stop - rows.start, value[0])
                by_atom[atom] += own @ gradient[rows]
        by_atom *= factors[self._products].prod(axis=1)[self._multipliers]
        # Atoms are numbered column by column.
        present, starts = np.unique(self._columns, return_index=True)
        by_column = np.zeros((size + 1, gradient.shape[1]))
        by_column[present] = np.add.reduceat(by_atom, starts)
        return by_column


def _block(dense: Mapping[int, Array], first: int, last: int) -> Array:
    block = np.empty((len(dense), last - first))
    for row, value in zip(block, dense.values(), strict=True):
        row[:] = value[first:last] if value.size > 1 else value
    return block


def _cells(matrix: Array) -> _Cells:
    if sparse.issparse(matrix):
        return sparse.find(matrix)  # type: ignore[no-any-return]
    rows, columns = np.nonzero(matrix)
    return rows, columns, matrix[rows, columns]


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
