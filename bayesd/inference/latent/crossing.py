"""Decides whether a model's groupings cross so widely that their form is better split."""

import numpy as np
from scipy import sparse

from bayesd.inference import costs
from bayesd.inference.arrays import Array
from bayesd.inference.latent.decomposition import Decomposition
from bayesd.inference.latent.quadratic import Quadratic
from bayesd.inference.latent.residuals import CrossProducts, Design
from bayesd.inference.structure.affine import TooLarge

# A part with fewer entries than this costs little to keep whole with the largest.
_FEW = 32


def crossed_parts(whole: Decomposition) -> Array | None:
    """Returns a part's number for each latent entry; None if the whole is cheaper to factor."""
    if (
        whole.constraints
        or sum(variable.node.size >= _FEW for variable in whole.structure.latent) < 2
    ):
        return None
    sums = Design(whole.residuals).cross_products()
    if not (parts := _nests(whole, sums)).any():
        return None
    steps = costs.HAMILTONIAN_CELL * len(sums.row) + costs.HAMILTONIAN_ENTRY * whole.size
    return parts if factoring_cost(whole, sums) > steps else None


def factoring_cost(whole: Decomposition, sums: CrossProducts | None = None) -> float:
    """Returns the nanoseconds of one draw from the whole form; infinite if that is too large."""
    try:
        return Quadratic(
            sums or Design(whole.residuals).cross_products(), whole.expansion.basis
        ).cost
    except TooLarge:
        return np.inf


def _nests(whole: Decomposition, sums: CrossProducts) -> Array:
    """Numbers each entry's part. Nested effects share one, and all small ones join the largest."""
    latent = whole.structure.latent
    sizes = np.array([variable.node.size for variable in latent])
    levels = np.array([(*variable.node.shape, 1)[0] for variable in latent])
    owners = whole.expansion.basis.owners
    by_owner = sparse.csr_array((np.ones(whole.size), (np.arange(whole.size), owners)))
    cells = sparse.csr_array((np.ones(len(sums.row), dtype=bool), (sums.row, sums.column)))
    meetings = (by_owner.T @ cells[: whole.size, : whole.size] @ by_owner).toarray()
    meetings /= np.outer(sizes / levels, sizes / levels)
    # In a nest, each level of the finer grouping meets one level of the coarser.
    nested = (meetings > 0) & (meetings <= np.maximum.outer(levels, levels))
    nests = sparse.csgraph.connected_components(nested & np.outer(levels > 1, levels > 1))[1]
    entries = np.bincount(nests, sizes)
    flat = np.bincount(nests, [not variable.prior.proper for variable in latent])
    apart = (entries >= _FEW) & (flat == 0)
    apart[entries.argmax()] = False
    return np.asarray((apart * np.cumsum(apart))[nests][owners])
