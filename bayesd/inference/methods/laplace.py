"""Laplace's approximation: a normal distribution at the mode, in unconstrained space.

Group effects and long vectors of coefficients are integrated out first where they can be, and
drawn given the rest (Rue, Martino and Chopin 2009): a joint mode lies far from their bulk.
"""

from typing import Any

import numpy as np

from bayesd.inference.attempt import Attempt
from bayesd.inference.methods import approximation, marginal
from bayesd.inference.methods.refusals import refusal, require_continuous, require_small
from bayesd.inference.model.model import Model
from bayesd.inference.model.target import Declined, non_centred_target
from bayesd.inference.optimise import optimum
from bayesd.inference.optimise.mode_search import MOST_DIMENSIONS, ModeSearch
from bayesd.inference.routes.formulations import LatentPart
from bayesd.inference.routes.planner import proposal_routes
from bayesd.inference.routes.route import ProposalRoute
from bayesd.inference.run import Run, Trace
from bayesd.schemas.errors import FitError, listing
from bayesd.schemas.fit import Sampling


def _nested_routes(model: Model) -> list[ProposalRoute[Any]]:
    whole = non_centred_target(model)
    if not whole.space.non_centred and whole.dimension <= MOST_DIMENSIONS:
        return []
    found = proposal_routes(model)
    return [
        r for r in found if isinstance(r.formulation, LatentPart) and not r.formulation.reweighted
    ]


def check(model: Model, _: Sampling) -> None:
    """Raises `InputError` for a discrete parameter, a Cox baseline, or too many dimensions."""
    require_continuous(model, "laplace")
    if model.baselines:
        raise refusal(
            "laplace",
            "the weights of a Cox model's baseline are far from normal",
            "Use the method 'auto', or 'map' for estimates and standard errors.",
        )
    if not _nested_routes(model):
        require_small(model, "laplace")


def sample(run: Run) -> Trace:
    """Draws from a normal distribution at the mode, and judges it by importance weights.

    Raises `FitError` if there is no smooth peak, or no posterior.
    """
    attempt = Attempt.by_name(run)
    try:
        try:
            return marginal.first_to_serve(
                attempt, _nested_routes(run.model), lambda found: _around_mode(run, found)
            )
        except Declined:
            whole = non_centred_target(run.model)
            if whole.dimension > optimum.MOST_OPTIMISED:
                raise
            return _around_mode(run, optimum.search(run, whole))
    except Declined as reason:
        raise FitError(f"Laplace's method failed: {reason}. Use the method 'auto'.") from None


def _around_mode(run: Run, found: ModeSearch) -> Trace:
    target = found.target
    centre, factor = np.zeros(0), np.zeros((0, 0))
    if target.dimension:
        if cautions := found.impropriety():
            raise FitError(f"{cautions[0].message} {cautions[0].remedy}")
        if not found.peaks:
            raise Declined("the posterior has no smooth peak")
        mode = optimum.polish(optimum.watched(run, target), found.peaks[0]).mode
        centre, factor = mode.point, mode.factor
    values, log_weights = approximation.draw_normal(run, target, centre, factor)
    sentences = []
    if own := listing(target.space.variables):
        sentences.append(f"A normal distribution was fitted at the mode of {own}, unconstrained.")
    if rest := listing(name for name in run.model.variables if name not in target.space.variables):
        sentences.append(f"The draws of {rest} are from their conditional normal distribution.")
    run.plan.taken("laplace", " ".join(sentences), dimension=target.dimension)
    words = "a normal approximation at the mode"
    return approximation.judged(run, "laplace", words, values, log_weights, found)
