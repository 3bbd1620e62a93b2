"""Looks for a second mode in the latent entries, which sites anchored at the first would hide."""

from dataclasses import dataclass

import numpy as np

from bayesd.inference.arrays import LANES, Array
from bayesd.inference.attempt import Attempt
from bayesd.inference.checks.convergence import multimodal
from bayesd.inference.checks.second_modes import Scanner
from bayesd.inference.latent.collapsed import Collapsed
from bayesd.inference.latent.latent_model import LatentModel, Peak
from bayesd.inference.model.posterior import Posterior
from bayesd.inference.model.target import Declined
from bayesd.schemas.results import Caution

_OTHER_STARTS = 3
# Shares of the way to a draw of the prior. The last are for predictors far from zero, as years are.
_TOWARD_PRIOR = 0.6 ** np.r_[:12, 14:36:3]
# In log density: a mode this far below another holds too little to matter.
_SLIGHT = 4
# The share of a second mode that rules out sites. It is low, as all else is held still.
_SLIGHT_SHARE = 0.005
_DEEPEST, _SHALLOW = 30, 5
"""How far below the peak a start may lie, in log density for each row."""


@dataclass(frozen=True)
class _LatentModes:
    """Two modes of the latent entries, to which the draws of later routes are held."""

    entries: dict[str, slice]
    modes: Array
    """(entries, 2)"""
    sds: Array
    required: Array
    """Which of the two matter."""

    def faults(self, posterior: Posterior, *, mixed: bool) -> list[Caution]:
        """Counts each draw for the nearer mode, as the modes move with the hyperparameters."""
        gap = (self.modes[:, 1] - self.modes[:, 0]) / self.sds
        # Only the entries that tell the modes apart; the rest would add noise.
        normal = np.where(np.abs(gap) >= min(2, np.abs(gap).max()), gap / self.sds, 0)
        places = sum(
            posterior.values[name].reshape(posterior.draws, -1) @ normal[own]
            for name, own in self.entries.items()
        )
        nearer = places > normal @ self.modes.mean(axis=1)
        reached = np.isin(np.flatnonzero(self.required), nearer).all()
        if reached and (mixed or not self.required.all()):
            return []
        return [multimodal([name for name, own in self.entries.items() if normal[own].any()])]


def _climb(model: LatentModel, point: Array, starts: Array, height: float) -> Array:
    """Climbs from the first start that is not absurdly deep, as under exp() of a vague prior."""
    depths = (height - model.log_joint(point, starts)) / model.decomposition.model.rows

    def start(deepest: float) -> Array:
        sane = depths < deepest
        return starts[:, [int(sane.argmax()) if sane.any() else -1]]

    try:
        return model.newton(point, start(_DEEPEST)).latent
    except Declined:  # There a mean may round to 1, which leaves no gradient to follow.
        return model.newton(point, start(_SHALLOW)).latent


def require_one_mode(attempt: Attempt, model: LatentModel, peak: Peak) -> Collapsed:
    """Returns the posterior, collapsed at this peak, once no other has been found.

    Raises `Declined` unless climbs from draws of the prior, and a scan of each entry, agree.
    """
    (point, latent, target), whole, rng = peak, model.decomposition, attempt.run.rng
    height = model.log_joint(point, latent)[0]
    points = np.tile(point, (2 * LANES, 1))
    draws = target.conditional(points, rng.standard_normal((target.hidden, 2 * LANES)))[1].latent
    for _ in range(_OTHER_STARTS):
        starts = latent + (model.start(rng, scattered=True) - latent) * _TOWARD_PRIOR
        other = _climb(model, point, starts, height)
        along = model.log_joint(point, latent + (other - latent) * np.linspace(0, 1, 9))
        tops = along[[0, -1]]
        if along.min() < tops.min() - 0.5:
            modes, required = np.c_[latent, other], tops > tops.max() - _SLIGHT
            found = _LatentModes(whole.expansion.slices, modes, draws.std(axis=1), required)
            attempt.findings.append(found)
        # Even a low mode shows a multimodal density, whose highest mode may not have been found.
        if along[-1] > height + 1 or along.min() < along[-1] - 0.5:
            raise Declined("it has several modes")
    # A climb in all the entries at once may step over a second mode in one of them.
    scanner, mode = (
        Scanner(target.model, whole.values(points, draws)),
        whole.values(point[None], latent),
    )
    for scan in scanner.scans(whole.structure.latent, singly=True):
        if (scan.second_modes(mode).share > _SLIGHT_SHARE).any():
            raise Declined("it has several modes")
    return model.newton(point, latent).target
