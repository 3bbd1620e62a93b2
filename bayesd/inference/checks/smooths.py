"""Warns where the data follow a finer curve than a smooth's basis can draw.

It is a score test, at the posterior mean, of what three times as many cosines would add.
"""

from contextlib import suppress

import numpy as np
from scipy import special

from bayesd.inference.arrays import Array
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.evaluator import Program, from_data
from bayesd.inference.graph.nodes import Node, Parameter, rewrite
from bayesd.inference.model.building.calls.smooths import MOST_COLUMNS, Smooth
from bayesd.inference.model.model import Model
from bayesd.inference.model.posterior import Posterior
from bayesd.inference.structure.smooth_terms import SmoothTerm, smooth_terms
from bayesd.schemas.results import Caution

_SURPRISE = 0.001
_FINER = 3
# Of a direction's squared length: less than this outside the basis adds nothing worth a test.
_LEAST_NEW = 0.1
_DRAWS, _MOST_ROWS, _MOST_GROUPS = 200, 50_000, 20
_SHIFT = "\0shift"


def check(model: Model, posterior: Posterior) -> list[Caution]:
    """Returns a warning for each smooth whose basis is too small."""
    found = {}
    for observation in model.observations.values() if model.frozen else ():
        for term in smooth_terms(observation.law.nodes):
            if not isinstance(smooth := term.function, Smooth):
                continue
            with suppress(np.linalg.LinAlgError, ValueError), np.errstate(all="ignore"):
                scores = _scores(model, posterior, observation.log_likelihood(), term.parts[0])
                counts = observation.weights_in(model.table) if observation.frequencies else 1
                if _p_value(model, smooth, term, scores, counts) < _SURPRISE:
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


def _scores(model: Model, posterior: Posterior, likelihood: Node, use: Node) -> Array:
    """Each row's derivative of the log likelihood in the smooth's value."""
    draws = posterior.spread(_DRAWS, model.variables)
    values = {
        name: np.repeat(
            own[:1] if model.variables[name].discrete else own.mean(axis=0)[None], 2, axis=0
        )
        for name, own in draws.items()
    }
    few = {name: own[:8] for name, own in draws.items()}
    step = 1e-3 * Program([use], model.table)(few)[0].std(axis=1).mean()
    shifted = apply("+", use, Parameter(_SHIFT))
    [moved] = rewrite([likelihood], lambda node: shifted if node is use else node)
    [both] = Program([moved], model.table)(values | {_SHIFT: np.array([step, -step])})
    return np.asarray((both[:, 0] - both[:, 1]) / (2 * step))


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
    model: Model, smooth: Smooth, term: SmoothTerm, scores: Array, counts: Array | int
) -> float:
    """With the scores' own variance, so that it holds for any family and weights."""
    kept = slice(None, None, len(scores) // _MOST_ROWS + 1)
    x, basis = from_data(term.points, model.table)[kept], smooth.basis
    variances = (scores**2 / np.maximum(counts, 1))[kept]
    codes = from_data(term.groups, model.table)[kept] if term.groups else np.zeros(len(x))
    finer = _cosines(x, min(_FINER * sum(basis["widths"]), MOST_COLUMNS))
    known = np.hstack([np.ones((len(x), 1)), smooth(x)])
    statistic = freedom = 0.0
    for code in np.unique(codes)[:_MOST_GROUPS]:
        own = codes == code
        # Rows differ in their information, which the scores show only when smoothed.
        plain = np.linalg.qr(known[own]).Q
        noisy = np.log(variances[own] + variances[own].mean() / 100)
        weights = np.exp(plain @ (plain.T @ noisy) / 2)[:, None]
        whole = np.linalg.qr(known[own] * weights).Q
        added = finer[own] / np.linalg.norm(finer[own], axis=0) * weights / weights.mean()
        added -= whole @ (whole.T @ added)
        squares, turn = np.linalg.eigh(added.T @ added)
        columns = added @ turn[:, squares > _LEAST_NEW] / weights
        spread = columns.T @ (columns * variances[own, None])
        totals = columns.T @ scores[kept][own]
        statistic += totals @ np.linalg.lstsq(spread, totals)[0]
        freedom += len(totals)
    return float(special.chdtrc(freedom, statistic))
