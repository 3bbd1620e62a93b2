"""Rejection sampling (von Neumann 1951): exact, independent draws under an envelope.

The envelope is a mixture of t distributions times the greatest ratio of the density to it. That
ratio is sought near the posterior and far out in its tails, and every proposal tests it again.
"""

from dataclasses import dataclass, replace

import numpy as np

from bayesd.inference import costs
from bayesd.inference.arrays import Array, or_impossible
from bayesd.inference.attempt import Attempt, Improper
from bayesd.inference.methods.refusals import refusal
from bayesd.inference.model.model import Model
from bayesd.inference.model.target import Declined, Target, non_centred_target
from bayesd.inference.optimise.mode_search import search_cost
from bayesd.inference.optimise.newton import climb
from bayesd.inference.run import Run, Trace
from bayesd.inference.samplers.adaptive_importance import (
    first_proposal,
    pilot,
    proposal_cost,
    tune,
    weigh,
)
from bayesd.inference.samplers.proposals import Proposal
from bayesd.inference.structure.enumeration import Enumerated, can_enumerate
from bayesd.schemas.errors import FitError
from bayesd.schemas.fit import Sampling

MOST_DIMENSIONS = 6
_MARGIN = 0.05
_LEAST_RATE, _GOOD_RATE = 0.005, 0.15
_RAYS = 48
# In the proposal's scales. A ratio that is still high past `_FAR` is taken to have no bound.
_DISTANCES, _FAR = np.geomspace(0.5, 1e5, 30), 1e3
_MOST_RESTARTS = 2


@dataclass(frozen=True)
class Envelope:
    """A proposal, with a bound on the log of the target's density over the proposal's."""

    proposal: Proposal
    log_bound: float
    rate: float
    """The share of proposals that it is expected to accept."""


def _target(model: Model) -> Target:
    discrete = any(variable.discrete for variable in model.variables.values())
    if discrete and not can_enumerate(model):
        raise refusal("rejection", "its discrete parameters have too many values to sum over")
    target = Enumerated(model) if discrete else non_centred_target(model)
    if target.dimension > MOST_DIMENSIONS:
        raise refusal(
            "rejection",
            f"its bound can be trusted in up to {MOST_DIMENSIONS} dimensions, and this model has "
            f"{target.dimension}",
        )
    return target


def check(model: Model, sampling: Sampling) -> None:
    """Raises `InputError` if the model has too many dimensions or values, or no envelope.

    The envelope is sought here only where that is quick.
    """
    target = _target(model)
    if max(search_cost(target), 1000 * target.cost) <= costs.ENVELOPE_CHECK:
        run = Run(model, sampling, np.random.default_rng(sampling.seed or 0))
        try:
            with np.errstate(all="ignore"):
                _best_envelope(Attempt.by_name(run), target)
        except (Declined, Improper, np.linalg.LinAlgError) as error:
            raise refusal("rejection", _reason(error)) from None


def _reason(error: Exception) -> str:
    if isinstance(error, Improper):
        return "the posterior is improper, so nothing bounds it"
    return f"no bound on the density can be trusted, as {error}"


def _best_envelope(attempt: Attempt, target: Target) -> Envelope:
    """Tries envelopes with ever heavier tails until one accepts enough, or raises `Declined`."""
    run = attempt.run
    fitted = tune(run, target, first_proposal(attempt.search(target)))[0]
    if not target.dimension:
        return Envelope(fitted, target(np.zeros((1, 0)))[0], 1)
    found = []
    for proposal in (fitted, fitted.heavier(), replace(fitted, freedom=1)):
        found.append(_envelope(target, proposal, run.rng))
        if found[-1].rate > _GOOD_RATE:
            break
    best = max(found, key=lambda envelope: envelope.rate)
    if not best.rate > _LEAST_RATE:
        raise Declined("the posterior has a spike, a ridge or a tail that no envelope covers")
    return best


def _envelope(target: Target, proposal: Proposal, rng: np.random.Generator) -> Envelope:
    def log_ratio(points: Array) -> Array:
        ratios = target(points) - proposal.log_density(points)
        return or_impossible(ratios)

    tried, factor = pilot(target, proposal, rng, 2000), proposal.factors[0]
    directions = rng.standard_normal((_RAYS, target.dimension)) @ factor.T
    # A scale's tail runs along its own coordinate, or along the line that the others follow it on.
    covariance = factor @ factor.T
    spread = np.sqrt(np.diag(covariance))
    directions = np.concatenate([directions, np.diag(spread), covariance / spread[:, None]])
    rays = proposal.centres[0] + _DISTANCES[:, None, None] * np.r_[directions, -directions]
    along = log_ratio(rays.reshape(-1, target.dimension))
    points = np.concatenate([tried.points, rays.reshape(-1, target.dimension)])
    ratios = np.concatenate([tried.log_weights, along])
    tops = climb(log_ratio, points[np.argsort(-ratios)[:8]], factor)
    bound = max([ratios.max(), *(top.log_density for top in tops)]) + _MARGIN
    if along.reshape(len(rays), -1)[_DISTANCES > _FAR].max() > bound - 1:
        return Envelope(proposal, np.inf, 0)
    return Envelope(proposal, bound, float(np.nan_to_num(np.exp(tried.log_weights - bound).mean())))


def sample(run: Run) -> Trace:
    """Returns exact, independent draws. Raises `FitError` if no bound can be trusted."""
    attempt, target = Attempt.by_name(run), _target(run.model)
    try:
        values, rate = _draw(attempt, target, _best_envelope(attempt, target))
    except (Declined, Improper, np.linalg.LinAlgError) as error:
        raise FitError(refusal("rejection", _reason(error)).message) from None
    reason = "Rejection sampling found no proposal above its bound."
    run.plan.taken("rejection", reason, acceptance_rate=rate)
    trace = attempt.trace("rejection", values)
    return replace(trace, independent=True, acceptance_rates={"all": np.full(run.chains, rate)})


def _draw(attempt: Attempt, target: Target, envelope: Envelope) -> tuple[dict[str, Array], float]:
    """The accepted draws, and the acceptance rate.

    A proposal above the bound voids the draws so far, which start again under a higher one.
    """
    rng, bound = attempt.run.rng, envelope.log_bound
    attempt.afford(attempt.draws / envelope.rate * proposal_cost(target))
    parts: list[dict[str, Array]] = []
    kept = restarts = 0
    while kept < attempt.draws:
        attempt.report(kept / attempt.draws)
        weighted, drawn = weigh(target, envelope.proposal, target.batch, rng)
        if (highest := weighted.log_weights.max()) > bound + 1e-9:
            if restarts == _MOST_RESTARTS or highest > bound + 1:
                raise Declined("proposals kept on rising above it")
            parts, kept, restarts, bound = [], 0, restarts + 1, highest + 0.5
            continue
        accepted = bound - weighted.log_weights <= rng.standard_exponential(target.batch)
        values = target.space.constrain(weighted.points) | drawn
        parts.append({name: value[accepted] for name, value in values.items()})
        kept += int(accepted.sum())
    draws = {n: np.concatenate([part[n] for part in parts])[: attempt.draws] for n in parts[0]}
    return draws, kept / (len(parts) * target.batch)
