"""A quadratic form that is factored in parts, for when large groupings cross.

The Cholesky factor of crossed effects fills in, at a cost that is cubic in their levels. With the
cells between them left out, it stays linear, and is still close enough for Hamiltonian steps to
follow: these need only products with the whole matrix. What the parts miss most is that they can
trade a common level among themselves. Those few directions are found, and the noise is stretched
along them.
"""

from collections.abc import Sequence
from copy import copy
from typing import Self, override

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from bayesd.inference import costs
from bayesd.inference.arrays import LANES, Array
from bayesd.inference.latent.quadratic import Change, Conditional, Factored, Quadratic
from bayesd.inference.latent.residuals import CrossProducts
from bayesd.inference.numerics import cholesky
from bayesd.inference.structure.affine import Basis

# A gradient in the noise with less length than this is as good as none.
_LEVEL = 0.01
_DIRECTIONS, _POWERS = 4 * LANES, 12
# Steps cope with a curvature that is within this of the parts' own.
_NEAR = 0.5


class Split(Quadratic):
    """A quadratic form of which only the cells within each part are factored.

    `parts` has the number of each latent entry's part.
    """

    def __init__(
        self, sums: CrossProducts, basis: Basis, changes: Sequence[Change], parts: Array
    ) -> None:
        first, second = (np.append(parts, -1)[each] for each in (sums.row, sums.column))
        kept = (first == second) | (np.minimum(first, second) < 0)
        super().__init__(CrossProducts(sums.products, *(a[kept] for a in sums[1:])), basis, changes)
        size = self.size
        shape = (size + 1, len(sums.products))
        sides = (sums.row, sums.left), (sums.column, sums.right)
        left, right = (np.ravel_multi_index((self.rank[at], by), shape) for at, by in sides)
        atoms, rows = np.unique(left, return_inverse=True)
        whole = sparse.csr_array((sums.value, (rows, np.searchsorted(atoms, right))))
        self._cells = whole.indptr.astype(np.int64), whole.indices.astype(np.int64), whole.data
        self._atoms = np.divmod(atoms, shape[1])
        self.cost += costs.PRODUCT_CELL * whole.nnz
        self._directions, self._stretches = np.zeros((size, 0)), np.zeros((0, 1))

    @override
    def stretched(self, noise: Array) -> Array:
        return noise + self._directions @ (self._stretches * (self._directions.T @ noise))

    @override
    def condition(self, factors: Array, count: int, noise: Array | None = None) -> Conditional:
        """Conditions by the parts' factor; with no noise, `least_squares` is the whole form's.

        That is taken at the parts' minimum. Far from zero, the parts' own least value may be too
        low, which the whole form there never is.
        """
        if noise is not None:
            return super().condition(factors, count, noise)
        found = self._condition(factors, count, np.zeros((self.size, count)))
        return found._replace(least_squares=self._whole(found.latent, factors)[0])

    def _whole(self, solved: Array, factors: Array) -> tuple[Array, Array]:
        """The whole form, and half its gradient."""
        multipliers = self.sums.multipliers(factors)
        half_gradient = cholesky.multiply(*self._cells, *self._atoms, multipliers, solved)
        return np.einsum("ij,ij->j", solved, half_gradient), half_gradient

    def _half_gradient(self, factored: Factored, factors: Array, noise: Array, one: float) -> Array:
        """Half the whole form's gradient in the noise."""
        half_gradient = self._whole(_solved(factored, noise, one), factors)[1]
        return factored.solve(half_gradient, transposed=False)[:-1]

    def squares(self, factored: Factored, factors: Array, noise: Array) -> Array:
        """Returns the whole form at the entries that noise gives."""
        return self._whole(_solved(factored, self.stretched(noise), 1), factors)[0]

    def gradient(self, factored: Factored, factors: Array, noise: Array) -> Array:
        """Returns that of the log of the whole form's Gaussian density over the noise's own."""
        half_gradient = self._half_gradient(factored, factors, self.stretched(noise), 1)
        return noise - self.stretched(half_gradient)

    def minimiser(self, factored: Factored, factors: Array) -> Array | None:
        """Returns the whole form's minimum, over the entries and the 1, by conjugate gradients.

        Returns None if the parts' own minimum is as good.
        """

        def half_gradient(noise: Array, one: float = 0) -> Array:
            return self._half_gradient(factored, factors, np.tile(noise[:, None], LANES), one)[:, 0]

        start = half_gradient(np.zeros(self.size), 1)
        if not np.linalg.norm(start) > _LEVEL:
            return None
        operator = linalg.LinearOperator((self.size, self.size), half_gradient, dtype=float)
        noise = linalg.cg(operator, -start, rtol=1e-10, atol=_LEVEL / 4, maxiter=200)[0]
        least = factored.solve(np.tile(np.append(noise, 1)[:, None], LANES))
        return np.asarray(least[self.rank, 0])

    def preconditioned(self, factors: Array, rng: np.random.Generator) -> Self:
        """Returns the form with its noise stretched where the parts miss most of the curvature.

        Those directions are found by power iteration.
        """
        factored = self.factored(factors, _DIRECTIONS)
        errors = rng.standard_normal((self.size, _DIRECTIONS))
        for _ in range(_POWERS):
            basis = np.linalg.qr(errors).Q
            errors = self._half_gradient(factored, factors, basis, 0) - basis
        gaps, turns = np.linalg.eigh(basis.T @ errors)
        far = np.abs(gaps) > _NEAR
        other = copy(self)
        other._directions = basis @ turns[:, far]
        other._stretches = np.maximum(1 + gaps[far, None], 1e-12) ** -0.5 - 1
        return other


def _solved(factored: Factored, noise: Array, one: float) -> Array:
    return factored.solve(np.concatenate([noise, np.full((1, noise.shape[1]), one)]))
