"""The algebra of a graph of neighbours, in time near linear in its size."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayesd.inference.arrays import Array

# Up to these sizes, variances and eigenvalues are computed one by one.
_EXACT_VARIANCES, _EXACT_EIGENVALUES = 256, 500
# The least 1 - rho at which a determinant is matched.
_NEAREST = 1e-7


def _factored(matrix: Any) -> Any:
    from scipy.sparse.linalg import splu  # Few models need it.

    symmetric = {"SymmetricMode": True}
    return splu(matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=symmetric)


def _log_determinant(factor: Any) -> float:
    return float(np.log(factor.U.diagonal()).sum())


@dataclass(frozen=True, eq=False)
class Graph:
    """An undirected graph, whose Laplacian is `D - W`: the degrees less the adjacency."""

    size: int
    edges: Array
    """Of shape (2, count), with each edge once."""

    @cached_property
    def degrees(self) -> Array:
        """How many neighbours each vertex has."""
        return np.bincount(self.edges.ravel(), minlength=self.size)

    @cached_property
    def incidence(self) -> Any:
        """The sparse matrix that gives the difference along each edge."""
        from scipy import sparse

        count = self.edges.shape[1]
        cells = np.tile(np.arange(count), 2), self.edges.ravel()
        return sparse.csr_array((np.repeat([1.0, -1], count), cells), shape=(count, self.size))

    @cached_property
    def components(self) -> Array:
        """The number of each vertex's connected component."""
        from scipy.sparse.csgraph import connected_components

        return np.asarray(connected_components(self._with_diagonal(1, 0), directed=False)[1])

    @cached_property
    def counts(self) -> Array:
        """How many vertices each component has."""
        return np.bincount(self.components)

    def _with_diagonal(self, weight: float, diagonal: Array | float) -> Any:
        from scipy import sparse

        own = sparse.diags_array(np.broadcast_to(diagonal, self.size).astype(float))
        return weight * (self.incidence.T @ self.incidence) + own

    @cached_property
    def _grounded(self) -> Any:
        """The factor of the Laplacian, with one vertex of each component tied to zero."""
        firsts = np.unique(self.components, return_index=True)[1]
        return _factored(self._with_diagonal(1, np.isin(np.arange(self.size), firsts)))

    @property
    def log_pseudo_determinant(self) -> float:
        """The log of the product of the Laplacian's eigenvalues other than zero."""
        return _log_determinant(self._grounded) + float(np.log(self.counts).sum())

    def _centred(self, x: Array) -> Array:
        sums = np.zeros((len(self.counts), x.shape[1]))
        np.add.at(sums, self.components, x)
        return np.asarray(x - (sums / self.counts[:, None])[self.components])

    def solve(self, right: Array) -> Array:
        """Returns the Laplacian's pseudo-inverse times columns of shape (size, count)."""
        return self._centred(self._grounded.solve(self._centred(right)))

    def typical_variances(self) -> Array:
        """Returns the geometric mean of the pseudo-inverse's diagonal, by component; 1 if alone.

        In a large component it is taken over evenly spaced vertices, and is right to about 1%.
        """
        order = np.argsort(self.components, kind="stable")
        turns = np.arange(min(self.counts.max(), _EXACT_VARIANCES))
        taken = np.minimum(self.counts, len(turns))[:, None]
        places = ((turns * 2 + 1) * self.counts[:, None] // (2 * taken)).clip(
            max=self.counts[:, None] - 1
        )
        # Components do not meet, so one solve serves a vertex of each.
        vertices = order[(np.cumsum(self.counts) - self.counts)[:, None] + places]
        units = np.zeros((self.size, len(turns)))
        units[vertices, turns] = 1
        variances = np.where(taken > 1, self.solve(units)[vertices, turns], 1)
        return np.asarray(np.exp(np.log(variances).mean(axis=1, where=turns < taken)))

    def solve_proper(self, rho: float, right: Array) -> Array:
        """Returns the x with `(D - rho W) x = right`, where a vertex alone has a degree of 1."""
        return np.asarray(self._proper(rho).solve(right))

    def _proper(self, rho: float) -> Any:
        return _factored(
            self._with_diagonal(rho, np.where(self.degrees, (1 - rho) * self.degrees, 1))
        )

    def spectrum(self) -> tuple[Array, Array]:
        """Returns values v and weights w: `log det(D - rho W) = log det D + w @ log(1 - rho v)`.

        For a small graph they are its eigenvalues. For a large one they are matched to sparse
        determinants, which leaves an error under 0.001.
        """
        degrees = self.degrees.clip(1)
        if self.size <= _EXACT_EIGENVALUES:
            adjacency = -self._with_diagonal(1, -self.degrees).toarray()
            values = np.linalg.eigvalsh(adjacency / np.sqrt(np.outer(degrees, degrees)))
            return values.clip(max=1), np.ones(self.size)
        rhos = np.append(
            np.linspace(0.05, 0.5, 6, endpoint=False), 1 - np.geomspace(0.5, _NEAREST, 42)
        )
        logs = (
            np.array([_log_determinant(self._proper(rho)) for rho in rhos]) - np.log(degrees).sum()
        )
        values = np.append(1 - np.geomspace(2, _NEAREST, 60), 1)
        weights = np.linalg.lstsq(np.log1p(-np.outer(rhos, values)), logs, rcond=1e-11)[0]
        return values, weights
