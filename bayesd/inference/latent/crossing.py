"""Decides whether a model's groupings cross so widely that their form is better split."""

import numpy as np
from scipy import sparse

from bayesd.inference.arrays import Array
from bayesd.inference.latent.collapsed import Collapsed
from bayesd.inference.latent.laplace import Approximation
from bayesd.inference.latent.quadratic import Quadratic
from bayesd.inference.latent.residuals import CrossProducts, Design
from bayesd.inference.structure.affine import TooLarge

# A part with fewer entries than this costs little to keep whole with the largest.
_FEW = 32
# What Hamiltonian steps spend on as good a draw: nanoseconds, and evaluations of the likelihood.
_EACH_CELL, _EACH_ENTRY, _EVALUATIONS = 5, 350, 12


def crossed_parts(approximation: Approximation) -> Array | None:
    """A part's number for each latent entry; None if the whole form is the cheaper to factor."""
    target = approximation.target
    if sum(variable.node.size >= _FEW for variable in target.structure.latent) < 2:
        return None
    predictors = [each for response in approximation.responses for each in response.predictors]
    sums = Design([*target.residuals, *predictors]).cross_products()
    if not (parts := _nests(target, sums)).any():
        return None
    steps: float = _EACH_CELL * len(sums.row) + _EACH_ENTRY * target.hidden
    steps += _EVALUATIONS * target.joint_cost if predictors else 0
    try:
        return parts if Quadratic(sums, target.expansion.owners).cost > steps else None
    except TooLarge:
        return parts


def _nests(target: Collapsed, sums: CrossProducts) -> Array:
    """Effects that are nested in one another share a part. All small ones join the largest."""
    latent = target.structure.latent
    sizes = np.array([variable.node.size for variable in latent])
    levels = np.array([(*variable.node.shape, 1)[0] for variable in latent])
    owners = target.expansion.owners
    by_owner = sparse.csr_array((np.ones(target.hidden), (np.arange(target.hidden), owners)))
    cells = sparse.csr_array((np.ones(len(sums.row), dtype=bool), (sums.row, sums.column)))
    meetings = (by_owner.T @ cells[: target.hidden, : target.hidden] @ by_owner).toarray()
    meetings /= np.outer(sizes / levels, sizes / levels)
    # In a nest, each level of the finer grouping meets one level of the coarser.
    nested = (meetings > 0) & (meetings <= np.maximum.outer(levels, levels))
    nests = sparse.csgraph.connected_components(nested & np.outer(levels > 1, levels > 1))[1]
    entries = np.bincount(nests, sizes)
    flat = np.bincount(nests, [not variable.prior.proper for variable in latent])
    apart = (entries >= _FEW) & (flat == 0)
    apart[entries.argmax()] = False
    return np.asarray((apart * np.cumsum(apart))[nests][owners])
