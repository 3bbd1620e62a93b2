"""A quadratic form with a few more squares that each hold many entries, as a sum to zero does.

Their cells would fill the Cholesky factor. They are left out of it, and enter as an update of low
rank in the standard noise from which the latent entries are made.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self, override

import numpy as np

from bayesd.inference import costs
from bayesd.inference.arrays import LANES, Array
from bayesd.inference.latent.quadratic import Conditional, Factored, Quadratic


class Constraints(NamedTuple):
    """Residuals that no hyperparameter affects."""

    rows: Array
    """Of shape (columns and the 1, residuals)."""
    signs: Array
    """1 where a square is added, and -1 where one that the sparse form holds is taken back."""


class Constrained(Quadratic):
    """A sparse form and some constraints, in the same columns."""

    def __init__(self, sparse: Quadratic, constraints: Constraints) -> None:
        vars(self).update(vars(sparse))
        self.rows, self.signs = self.as_factored(constraints.rows.copy()), constraints.signs
        solving = costs.SOLVE_CELL * len(self.pattern[1]) + costs.SOLVE_COLUMN * self.size
        self.cost += solving * (len(self.signs) + 1)

    @override
    def factored(self, factors: Array, count: int = LANES) -> "_Updated":
        plain = super().factored(factors, count)
        return _Updated(self, plain.factor, plain.shares)

    @override
    def condition(self, factors: Array, count: int, noise: Array | None = None) -> Conditional:
        summary = np.empty((3, count))
        latent = np.empty((0 if noise is None else self.size, count))
        for start in range(0, count, LANES):
            own = np.arange(start, start + LANES).clip(max=count - 1)
            factored = self.factored(factors[:, own % factors.shape[1]])
            summary[:, own] = (
                factored.log_determinant,
                factored.diagonal[-1] ** 2 + factored.update.squares,
                factored.precisions.min(axis=0),
            )
            if noise is not None:
                latent[:, own] = factored.latent(noise[:, own])
        return Conditional(summary[0], summary[1], summary[2], latent)


class _Update(NamedTuple):
    """What the constraints make of standard noise. Each array's first axis is the draws'."""

    axes: Array
    """Orthonormal, as (draws, constraints, size)."""
    precisions: Array
    means: Array
    """Along each of the axes."""
    squares: Array
    """What they add to the form's minimum."""


@dataclass(frozen=True)
class _Updated(Factored):
    form: Constrained

    @cached_property
    def update(self) -> _Update:
        rows, signs, count = self.form.rows, self.form.signs, self.shares.shape[1]
        columns = (np.repeat(row[:, None], count, axis=1) for row in rows.T)
        white = np.stack([self.solve(each, transposed=False)[:-1].T for each in columns], axis=1)
        centre = np.zeros((len(rows), count))
        centre[-1] = 1
        gaps = self.solve(centre).T @ rows
        gram = white @ white.swapaxes(1, 2)
        # A draw whose factor has failed is given up by its precision, and must not stop the rest.
        is_sound = np.isfinite(gram).all(axis=(1, 2))[:, None, None]
        lengths, turn = np.linalg.eigh(np.where(is_sound, gram, np.eye(len(signs))))
        roots = np.sqrt(np.maximum(lengths, 1e-16 * lengths[:, -1:]))[:, None]
        gains, within = np.linalg.eigh((turn * roots).swapaxes(1, 2) * signs @ (turn * roots))
        pulls = np.einsum("dk,dkj->dj", signs * gaps, turn * roots @ within)
        means = -pulls / (1 + gains)
        squares = gaps**2 @ signs + (pulls * means).sum(axis=1)
        return _Update((turn / roots @ within).swapaxes(1, 2) @ white, 1 + gains, means, squares)

    @property
    @override
    def log_determinant(self) -> Array:
        return np.asarray(super().log_determinant + np.log(self.update.precisions).sum(axis=1) / 2)

    @override
    def take_from(self, other: Self, chosen: Array) -> None:
        for own, others in zip(self.update, other.update, strict=True):
            own[chosen] = others[chosen]
        super().take_from(other, chosen)

    def _shrunk(self, noise: Array, means: Array | int) -> Array:
        axes, precisions, *_ = self.update
        along = np.einsum("dkn,nd->dk", axes, noise)
        return np.asarray(
            noise + np.einsum("dkn,dk->nd", axes, means + (precisions**-0.5 - 1) * along)
        )

    @override
    def latent(self, noise: Array) -> Array:
        return super().latent(self._shrunk(noise, self.update.means))

    @override
    def whiten(self, gradient: Array) -> Array:
        return self._shrunk(super().whiten(gradient), 0)
