"""Collapses a latent Gaussian model where its posterior lies, and finds the modes."""

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.attempt import Attempt, Improper
from bayesd.inference.checks.identification import not_identified
from bayesd.inference.graph.evaluator import Program
from bayesd.inference.latent.bases import Singular
from bayesd.inference.latent.collapsed import Collapsed
from bayesd.inference.latent.decomposition import Decomposition, normal_value
from bayesd.inference.latent.latent_model import LatentModel
from bayesd.inference.latent.multimodality import require_one_mode
from bayesd.inference.latent.refinement import refined
from bayesd.inference.model.target import Declined
from bayesd.inference.optimise.mode_search import ModeSearch
from bayesd.inference.optimise.newton import Mode, climb
from bayesd.inference.optimise.pooling import SLIGHT_SHARE, has_rivals, pooled_search
from bayesd.inference.optimise.propriety import improper
from bayesd.inference.structure.latent_gaussian import is_gaussian, multiplied
from bayesd.schemas.errors import listing
from bayesd.schemas.results import Caution

# The squared sds within which an anchor is near enough.
_ANCHORED, _MOST_ANCHORS = 9, 6
_POOR_PRECISION = 1e-5


def search(attempt: Attempt, model: LatentModel) -> ModeSearch[Collapsed]:
    """Returns the hyperparameters' modes, with a target that is ready to weigh proposals.

    Raises `Improper`, or `Declined` if the latent entries have no single mode.
    """
    try:
        return _approximate(attempt, model) if model.likelihoods else _integrate(attempt, model)
    except Singular as singular:
        raise _explain(model.decomposition, singular) from None


def _integrate(attempt: Attempt, model: LatentModel) -> ModeSearch[Collapsed]:
    middle, spread = model.decomposition.middle(attempt.run.rng)
    guess = middle + spread / 3  # Not at zero, where a factor such as sin(w * x) vanishes.
    found = attempt.search(model.collapsed(guess) if model.parts is None else _follow(model, guess))
    if not found.modes:
        return found
    # The form was made accurate near a guess, which may have been far off.
    point = found.modes[0].point
    if again := found.target.conditional(point[None], None)[1].precision[0] < _POOR_PRECISION:
        found = attempt.search(model.collapsed(point))
    is_suspect = found.modes and (again or not found.peaks)
    if is_suspect and (exact := _noiseless(found.target, found.modes[0])):
        raise Improper(_no_noise(exact))
    return found


def _follow(model: LatentModel, point: Array) -> Collapsed:
    """Collapses a split form at its own mode. It is right only near its anchor, so that moves."""
    target, factor = model.collapsed(point), None
    for _ in range(_MOST_ANCHORS if target.dimension else 0):
        modes = climb(target, point[None], factor)
        if not modes or modes[0].squared_distances(point[None])[0] < _ANCHORED:
            break
        point, factor = modes[0].point, modes[0].factor
        target = model.collapsed(point)
    return target


def _approximate(attempt: Attempt, model: LatentModel) -> ModeSearch[Collapsed]:
    rng = attempt.run.rng
    attempt.run.monitor.report("searching", 0)
    whole = model.decomposition.model
    pooled = pooled_search(whole, rng) if has_rivals(whole, model.decomposition.structure) else None
    if pooled and pooled.shares[1:].sum() > SLIGHT_SHARE:
        raise Declined("it has several modes")
    known = (
        pooled.target.space.constrain(pooled.peaks[0].point[None])
        if pooled and pooled.peaks
        else {}
    )
    peak = model.settle(*model.first_guess(known, rng))
    target = peak.target if model.is_log_concave(peak) else require_one_mode(attempt, model, peak)
    return refined(model, attempt.search(target), rng)


def _explain(whole: Decomposition, singular: Singular) -> Exception:
    columns, latent = np.arange(whole.size), whole.structure.latent
    involved = [
        v
        for v in latent
        if np.isin(columns[whole.expansion.slices[v.name]], singular.columns).any()
    ]
    names, flat = [v.name for v in involved], [v.name for v in latent if v.prior.flat]
    # Where hyperparameters multiply the flat coefficients, the design differs at other points.
    laws = (observation.law for observation in whole.model.observations.values())
    varies = any(multiplied(node, flat) for law in laws for node in law.nodes)
    if set(names) <= set(flat) and not varies:
        return Improper(improper(names), not_identified(names))
    return Declined(f"the data do not tell {listing(names)} apart")


def _noiseless(target: Collapsed, mode: Mode) -> list[str]:
    """The normal responses that are fitted exactly, so that their scale runs off to zero."""
    values = target.decomposition.values(mode.point[None], target.mean(mode.point))
    names = []
    for o in filter(is_gaussian, target.model.observations.values()):
        value, mean, scale = Program([normal_value(o), *o.law.nodes], target.model.table)(values)
        size = np.ptp(value) or np.abs(value).max() or 1
        # Rounding errors may stop the climb, as if they were noise.
        runs_off = not mode.settled or (o.law.nodes[1].varies and scale.max() < 1e-12 * size)
        if runs_off and np.abs(value - mean).max() <= 1e-8 * size:
            names.append(o.name)
    return names


def _no_noise(responses: list[str]) -> Caution:
    return Caution(
        code="improper",
        message=f"There is no posterior: the model fits {listing(responses)} with no error at all, "
        "so the density rises without end as the noise scale goes to zero.",
        remedy="Check that no predictor is a copy of the response. For made-up data, add noise or "
        "give the scale as a number.",
    )
