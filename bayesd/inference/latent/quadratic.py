"""A quadratic form in the latent entries, whose matrix depends on a few factors.

The matrix is [Q b; b' c], over (latent, 1). Its Cholesky factor holds both the integral of
exp(-form / 2) over the latent entries and the means to draw them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from bayesd.inference import costs
from bayesd.inference.arrays import LANES, Array
from bayesd.inference.effort import spend
from bayesd.inference.latent.residuals import CrossProducts
from bayesd.inference.numerics import cholesky, kernels, ordering
from bayesd.inference.numerics.lanes import aligned
from bayesd.inference.structure.affine import Basis, TooLarge

_MOST_ENTRIES = 5_000_000


class Change(NamedTuple):
    """A change of basis: each of these columns is replaced by a combination of all columns."""

    columns: Array
    combinations: Array


class Conditional(NamedTuple):
    """What a quadratic form gives for each draw of the factors, by one Cholesky factorisation."""

    log_determinant: Array
    """Of the Cholesky factor of the latent entries' precision, up to a constant."""
    least_squares: Array
    """The form's minimum over the latent entries."""
    precision: Array
    """About the share of the result that has not cancelled: 1 is best."""
    latent: Array
    """(entries, draws)"""


class Quadratic:
    """A sum of squared residuals, with the sparse pattern of its Cholesky factor.

    The columns of `sums` are those of `basis`, after the `changes`. Making one raises `TooLarge` if
    the factor fills in too far.
    """

    def __init__(self, sums: CrossProducts, basis: Basis, changes: Sequence[Change] = ()) -> None:
        self.sums, self.basis, self.changes = sums, basis, changes
        spend(costs.FORM_CELL * len(sums.row))
        self.size = size = len(basis.owners)
        found = ordering.eliminate(sums.row, sums.column, basis.owners, _MOST_ENTRIES)
        if not found:
            raise TooLarge
        self.order, self.rank, lower, starts, rows = found
        row, column = self.rank[sums.row[lower]], self.rank[sums.column[lower]]
        counts = np.diff(starts)
        cells = np.repeat(np.arange(size + 1), counts) * (size + 1) + rows
        places = np.searchsorted(cells, column * (size + 1) + row)
        in_order = np.argsort(places, kind="stable")
        lower = lower[in_order]
        self.pattern = (starts, rows)
        self._assembly = (places[in_order], sums.left[lower], sums.right[lower], sums.value[lower])
        mixed = sum(change.combinations.size for change in changes)
        solving = costs.SOLVE_CELL * len(rows) + costs.SOLVE_COLUMN * size
        solving += costs.MULTIPLY_ADD * mixed
        factoring = costs.MULTIPLY_ADD * found.work + costs.ASSEMBLE_CELL * len(places)
        factoring += costs.FACTOR_COLUMN * size + costs.MULTIPLIER * sums.products.size
        self.cost = float(solving + factoring * sums.products.any())
        """Roughly the nanoseconds that one draw takes."""

    def condition(self, factors: Array, count: int, noise: Array | None = None) -> Conditional:
        """Factors the form for `count` draws, given factors of shape (factors, count or 1).

        Standard normal noise, of shape (size, count), gives latent entries from their conditional
        distribution, and zero noise gives its mean. With no noise, no latent entries are found.
        """
        found = self._condition(factors, count, noise)
        return found if noise is None else found._replace(latent=self.restored(found.latent))

    def _condition(self, factors: Array, count: int, noise: Array | None) -> Conditional:
        """As `condition`, but with the entries left in the columns as they are factored."""
        solved = np.empty((0, count)) if noise is None else _with_one(self.stretched(noise))
        multipliers = self.sums.multipliers(factors if self.sums.products.any() else factors[:, :1])
        found = cholesky.condition(
            *self.pattern, *self._assembly, multipliers, solved, noise is not None
        )
        log_determinant, least_squares, all_squares, least_share = found
        precision = np.minimum(least_share, (1 + least_squares) / (1 + all_squares))
        return Conditional(log_determinant, least_squares, precision, solved)

    def factored(self, factors: Array, count: int = LANES) -> "Factored":
        """Returns Cholesky factors to keep, for `count` columns of factors or one for all.

        `count` must be a multiple of `LANES`.
        """
        multipliers = self.sums.multipliers(np.broadcast_to(factors, (len(factors), count)))
        blocks = count // LANES
        factor = aligned(blocks * self.pattern[0][-1]).reshape(blocks, -1, LANES)
        shares = [
            cholesky.factorise(*self.pattern, *self._assembly, lanes, own)
            for lanes, own in zip(_in_lanes(multipliers), factor, strict=True)
        ]
        return Factored(self, factor, np.hstack(shares))

    def stretched(self, noise: Array) -> Array:
        """Applies the symmetric linear map that noise goes through first; by default, none."""
        return noise

    def as_factored(self, gradient: Array) -> Array:
        """Maps a gradient to the columns as they are factored. It may overwrite its argument."""
        for columns, combinations in self.changes:
            gradient[columns] = combinations @ gradient
        return np.asarray(gradient[self.order])

    def restored(self, solved: Array) -> Array:
        """Maps values of the columns, as they are factored, back to the latent entries."""
        latent: Array = solved[self.rank]
        for columns, combinations in reversed(self.changes):
            own = latent[columns]
            latent[columns] = 0
            latent += combinations.T @ own
        return self.basis.entries(latent[:-1])


def _in_lanes(columns: Array) -> Array:
    return np.ascontiguousarray(columns.reshape(len(columns), -1, LANES).swapaxes(0, 1))


def _side_by_side(blocks: Array) -> Array:
    return blocks.swapaxes(0, 1).reshape(blocks.shape[1], -1)


def _with_one(latent: Array) -> Array:
    return np.concatenate([latent, np.ones((1, latent.shape[1]))])


@dataclass(frozen=True)
class Factored:
    """Cholesky factors that are kept, for a sampler that moves the latent entries under them."""

    form: Quadratic
    factor: Array
    """(draws / LANES, entries, LANES)"""
    shares: Array
    """Each pivot's share of its diagonal, as `cholesky.factorise` gives them."""

    @property
    def diagonal(self) -> Array:
        """The diagonal of each factor, as (size + 1, draws), in the order of elimination."""
        return _side_by_side(self.factor[:, self.form.pattern[0][:-1]])

    @property
    def log_determinant(self) -> Array:
        """As a `Conditional`'s."""
        return np.asarray(kernels.log(self.diagonal[:-1]).sum(axis=0))

    @property
    def precisions(self) -> Array:
        """For each column: about the share of its pivot that has not cancelled."""
        last = (1 + self.diagonal[-1] ** 2) / (1 + self.shares[-1])
        return np.concatenate([self.shares[:-1], last[None]])

    def take_from(self, other: Self, chosen: Array) -> None:
        """Overwrites the draws in a mask by those of other factors of the same form."""
        blocks, lanes = np.divmod(np.flatnonzero(chosen), LANES)
        self.factor[blocks, :, lanes] = other.factor[blocks, :, lanes]
        self.shares[:, chosen] = other.shares[:, chosen]

    def solve(self, x: Array, *, transposed: bool = True) -> Array:
        """Returns inverse(L') x, or inverse(L) x if not `transposed`. It may overwrite x.

        The last row, which stands for the 1, stays as it is.
        """
        blocks = _in_lanes(x)
        for factor, block in zip(self.factor, blocks, strict=True):
            cholesky.solve(*self.form.pattern, factor, block, transposed)
        return _side_by_side(blocks)

    def latent(self, noise: Array) -> Array:
        """Returns the latent entries that standard noise gives. Both are (size, draws)."""
        return self.form.restored(self.solve(_with_one(self.form.stretched(noise))))

    def whiten(self, gradient: Array) -> Array:
        """Turns a gradient in the columns of the form's basis and the 1 into one in the noise.

        It may overwrite its argument.
        """
        return self.form.stretched(
            self.solve(self.form.as_factored(gradient), transposed=False)[:-1]
        )
