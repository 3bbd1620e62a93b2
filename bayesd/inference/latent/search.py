"""Anchors a collapsed target where its posterior lies, and finds its modes."""

from dataclasses import replace

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.attempt import Attempt, Improper
from bayesd.inference.checks.identification import not_identified
from bayesd.inference.latent.bases import Singular
from bayesd.inference.latent.collapsed import Collapsed
from bayesd.inference.latent.laplace import MANY_ENTRIES, Approximation
from bayesd.inference.latent.multimodality import require_one_mode
from bayesd.inference.latent.pooling import pooled_mode
from bayesd.inference.model.target import Declined
from bayesd.inference.optimise.mode_search import ModeSearch
from bayesd.inference.optimise.newton import climb
from bayesd.inference.optimise.propriety import improper
from bayesd.inference.samplers.adaptive_importance import pilot
from bayesd.inference.samplers.proposals import Proposal
from bayesd.schemas.errors import listing
from bayesd.schemas.results import Caution

_NEARLY_EXACT = 0.9
# The squared sds within which an anchor is near enough.
_ANCHORED, _MOST_ANCHORS = 9, 6


def search(attempt: Attempt, approximation: Approximation) -> ModeSearch:
    """The collapsed target is then ready to weigh proposals."""
    target = approximation.target
    try:
        if approximation.responses:
            return _approximate(attempt, approximation)
        return _integrate(attempt, target)
    except Singular as singular:
        raise _explain(target, singular) from None


def _explain(target: Collapsed, singular: Singular) -> Exception:
    columns = np.arange(target.hidden)
    involved = [
        v
        for v in target.structure.latent
        if np.isin(columns[target.expansion.slices[v.name]], singular.columns).any()
    ]
    names = [variable.name for variable in involved]
    if all(variable.prior.flat for variable in involved) and not target.has_varying_design:
        return Improper(improper(names), not_identified(names))
    return Declined(f"the data do not tell {listing(names)} apart")


def _integrate(attempt: Attempt, target: Collapsed) -> ModeSearch:
    middle, spread = target.middle(attempt.run.rng)
    target.anchor(middle + spread / 3)  # Not at zero, where a factor such as sin(w * x) vanishes.
    if target.parts is not None:
        _follow_anchor(target, middle + spread / 3)
    found = attempt.search(target)
    # The form was made accurate near a guess, which may have been far off.
    if again := bool(found.modes) and _precision(target, found.modes[0].point) < 1e-5:
        target.anchor(found.modes[0].point)
        found = attempt.search(target)
    if found.modes and (again or not found.peaks) and (exact := target.noiseless(found.modes[0])):
        raise Improper(_no_noise(exact))
    return found


def _precision(target: Collapsed, point: Array) -> float:
    return float(target.conditional(point[None], None)[1].precision[0])


def _follow_anchor(target: Collapsed, point: Array) -> None:
    """A split form is right only near its anchor, so that is moved to the mode, and again."""
    factor = None
    for _ in range(_MOST_ANCHORS if target.dimension else 0):
        if not (modes := climb(target, point[None], factor)):
            return
        distance = modes[0].squared_distances(point[None])[0]
        point, factor = modes[0].point, modes[0].factor
        if distance < _ANCHORED:
            return
        target.anchor(point)


def _no_noise(responses: list[str]) -> Caution:
    return Caution(
        code="improper",
        message=f"There is no posterior: the model fits {listing(responses)} with no error at all, "
        "so the density rises without end as the noise scale goes to zero.",
        remedy="Check that no predictor is a copy of the response. For made-up data, add noise or "
        "give the scale as a number.",
    )


def _approximate(attempt: Attempt, approximation: Approximation) -> ModeSearch:
    target, rng = approximation.target, attempt.run.rng
    attempt.afford(attempt.draws * target.joint_cost)
    attempt.run.monitor.report("searching", 0)
    start = approximation.first_guess(pooled_mode(attempt, target.structure), rng)
    point, latent = approximation.settle(*start)
    if not approximation.is_concave(point, latent):
        require_one_mode(attempt, approximation, point, latent)
    found = attempt.search(target)
    if target.parts is not None:
        approximation.average(found.peaks[0] if found.peaks else None, rng)
        return replace(found, modes=approximation.recentred(found.peaks, rng))
    for _ in range(2):
        peaks = found.peaks
        if target.dimension and not peaks:
            break
        proposal = Proposal.at_modes(peaks, target.dimension)
        if pilot(target, proposal, rng, 128).efficiency > _NEARLY_EXACT:
            break
        approximation.average(peaks[0] if peaks else None, rng)
        found = replace(found, modes=approximation.recentred(peaks, rng))
    else:
        for _ in range(2):
            approximation.bend(found.peaks[0] if found.peaks else None, rng)
        target.lengthen_tails()
        if target.hidden > MANY_ENTRIES:
            found = replace(found, modes=approximation.recentred(found.peaks, rng))
    return found
