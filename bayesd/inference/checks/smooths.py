"""Warns where the data follow a finer curve than a smooth's basis can draw.

It is a score test, at the posterior mean, of what three times as many cosines would add.
"""

from contextlib import suppress

import numpy as np
from scipy import special

from bayesd.inference.arrays import Array
from bayesd.inference.checks.scores import SURPRISE, rows_by_curve, scores_of
from bayesd.inference.graph.evaluator import from_data
from bayesd.inference.model.building.calls.smooths import MOST_COLUMNS, Smooth
from bayesd.inference.model.model import Model
from bayesd.inference.model.posterior import Posterior
from bayesd.inference.structure.smooth_terms import SmoothTerm, smooth_terms
from bayesd.schemas.results import Caution

_FINER = 3
# Of a direction's squared length: less than this outside the basis adds nothing worth a test.
_LEAST_NEW = 0.1
_MOST_ROWS = 50_000


def check(model: Model, posterior: Posterior) -> list[Caution]:
    """Returns a warning for each smooth whose basis is too small."""
    found = {}
    for observation in model.observations.values() if model.frozen else ():
        for term in smooth_terms(observation.law.nodes):
            if not isinstance(smooth := term.function, Smooth):
                continue
            with suppress(np.linalg.LinAlgError, ValueError), np.errstate(all="ignore"):
                scores, variances = scores_of(model, posterior, observation, term)
                if _p_value(model, smooth, term, scores, variances) < SURPRISE:
                    found[smooth.text] = _caution(smooth)
    return list(found.values())


def _caution(smooth: Smooth) -> Caution:
    larger = [2 * k for k in smooth.basis["k"]]
    return Caution(
        code="small_basis",
        message=f"The data follow a finer curve than the basis {smooth.text} can draw, so the fit "
        "may miss peaks and troughs. Errors that are correlated along it do this too.",
        remedy=f"Fit again with a larger k, such as k={larger if larger[1:] else larger[0]}.",
    )


def _cosines(x: Array, count: int) -> Array:
    """Those of the lowest frequencies, in coordinates halfway between the values and the ranks."""
    ranks = np.stack([np.searchsorted(np.sort(own), own) for own in x.T], axis=1) / len(x)
    angles = np.pi * (ranks + (x - x.min(axis=0)) / np.ptp(x, axis=0)) / 2
    side = int(2 * count ** (1 / x.shape[1]))
    orders = np.indices((side,) * x.shape[1]).reshape(x.shape[1], -1)
    orders = orders[:, np.argsort(np.square(orders).sum(axis=0), kind="stable")[1 : count + 1]]
    pairs = zip(angles.T, orders, strict=True)
    return np.prod(
        [np.cos(np.outer(own, np.arange(k.max() + 1)))[:, k] for own, k in pairs], axis=0
    )


def _p_value(
    model: Model, smooth: Smooth, term: SmoothTerm, scores: Array, variances: Array
) -> float:
    points, count = from_data(term.points, model.table), _FINER * sum(smooth.basis["widths"])
    statistic = freedom = 0.0
    for rows in rows_by_curve(model, term, variances):
        own = rows[:: len(scores) // _MOST_ROWS + 1]
        if not np.ptp(points[own], axis=0).all():
            continue
        finer = _cosines(points[own], min(count, MOST_COLUMNS))
        known = np.hstack([np.ones((len(own), 1)), smooth(points[own])])
        # Rows differ in their information, which the scores show only when smoothed.
        plain = np.linalg.qr(known).Q
        noisy = np.log(variances[own] + variances[own].mean() / 100)
        weights = np.exp(plain @ (plain.T @ noisy) / 2)[:, None]
        whole = np.linalg.qr(known * weights).Q
        added = finer / np.linalg.norm(finer, axis=0) * weights / weights.mean()
        added -= whole @ (whole.T @ added)
        squares, turn = np.linalg.eigh(added.T @ added)
        columns = added @ turn[:, squares > _LEAST_NEW] / weights
        spread = columns.T @ (columns * variances[own, None])
        totals = columns.T @ scores[own]
        statistic += totals @ np.linalg.lstsq(spread, totals)[0]
        freedom += len(totals)
    return float(special.chdtrc(freedom, statistic))
