"""Importance sampling, Pareto-smoothed and resampled (Rubin 1988; Vehtari et al. 2024)."""

from dataclasses import dataclass

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.attempt import Attempt
from bayesd.inference.graph.operations import logsumexp
from bayesd.inference.methods import approximation, marginal
from bayesd.inference.methods.refusals import refusal
from bayesd.inference.model.model import Model, improper_priors
from bayesd.inference.model.posterior import Posterior
from bayesd.inference.model.target import Declined, Target
from bayesd.inference.optimise.mode_search import MOST_DIMENSIONS, ModeSearch
from bayesd.inference.routes.planner import proposal_routes
from bayesd.inference.run import Run, Trace
from bayesd.inference.samplers.adaptive_importance import (
    Weighted,
    first_proposal,
    improved,
    tune,
    weigh_in_batches,
)
from bayesd.inference.samplers.proposals import Proposal
from bayesd.inference.statistics import psis
from bayesd.schemas.errors import FitError
from bayesd.schemas.fit import Sampling
from bayesd.schemas.methods import Details, LogEvidence

# Effective proposals for each stored draw, so that resampling seldom takes one twice.
_SURPLUS = 3
_MOST_PROPOSALS_A_DRAW = 25
_MOST_ENTRIES = 2e7
_MOST_RUNS = 3
# Only below this do the weights have a variance.
GOOD_K = 0.5


@dataclass(frozen=True)
class Sample:
    """Weighted proposals, with all that is needed to resample them as draws."""

    weighted: Weighted
    drawn: dict[str, Array]
    """With each point, the variables that were integrated out."""

    def log_evidence(self, constant: float) -> LogEvidence:
        """Returns the log of the mean weight plus a constant, with its Monte Carlo error."""
        count, efficiency = len(self.weighted.points), self.weighted.efficiency
        return LogEvidence(
            log_evidence=float(logsumexp(self.weighted.log_weights) - np.log(count) + constant),
            se=np.sqrt(max(1 / efficiency - 1, 0) / count),
            estimator="importance",
        )


def weighted_sample(attempt: Attempt, found: ModeSearch, effective: int) -> Sample:
    """Returns proposals that are worth about `effective` draws, within limits on their number.

    Raises `Declined` if the search did not settle, if they cost too much, or if none has density.
    """
    target = found.target
    proposal, weighted = tune(attempt.run, target, first_proposal(found))
    for _ in range(_MOST_RUNS if target.dimension else 1):
        if not weighted.efficiency:
            raise Declined("its proposals all had zero density")
        most = min(
            _MOST_PROPOSALS_A_DRAW * attempt.draws,
            _MOST_ENTRIES / (1 + target.dimension + target.hidden),
        )
        count = int(max(attempt.draws, min(effective / weighted.efficiency, most)))
        attempt.afford(count * target.cost)
        sample = _weigh_all(attempt, target, proposal, count)
        weighted = sample.weighted
        if not weighted.pareto_k >= GOOD_K or not target.dimension:
            break
        proposal = improved(proposal, weighted, richer=True).heavier()
    if not weighted.efficiency:
        raise Declined("its proposals all had zero density")
    return sample


def _weigh_all(attempt: Attempt, target: Target, proposal: Proposal, count: int) -> Sample:
    parts = list(weigh_in_batches(target, proposal, count, attempt.run.rng, attempt.report))
    return Sample(
        Weighted.joined([weighted for weighted, _ in parts]),
        {name: np.concatenate([drawn[name] for _, drawn in parts]) for name in parts[0][1]},
    )


def resampled(attempt: Attempt, target: Target, sample: Sample) -> tuple[Array, dict[str, Array]]:
    """Resamples by PSIS weights. Returns the points, and the variables drawn with them.

    Resampling is systematic, and in order: copies stay side by side, so that the ESS counts them as
    one. Raises `Declined` if the target's `verify` does.
    """
    weights = psis.smooth(sample.weighted.log_weights[None])[0][0]
    marks = (np.arange(attempt.draws) + attempt.run.rng.random()) / attempt.draws
    chosen = np.searchsorted(np.cumsum(weights)[:-1], marks, side="right")
    points = sample.weighted.points[chosen]
    drawn = {name: value[chosen] for name, value in sample.drawn.items()}
    target.verify(points, drawn)
    return points, {name: drawn[name] for name in drawn.keys() & target.model.variables.keys()}


def check(model: Model, _: Sampling) -> None:
    """Raises `InputError` unless some route of independent proposals applies to the model."""
    if not any(proposal_routes(model)):
        raise refusal(
            "importance",
            f"it takes up to {MOST_DIMENSIONS} continuous dimensions besides linear coefficients, "
            "and discrete parameters with few values",
        )


def sample(run: Run) -> Trace:
    """Returns resampled draws, and the log marginal likelihood where it can be trusted.

    Raises `FitError` if no route gives usable weights.
    """
    attempt = Attempt.by_name(run)
    try:
        return marginal.first_to_serve(
            attempt, proposal_routes(run.model), lambda f: _sample(attempt, f)
        )
    except Declined as reason:
        raise FitError(f"Importance sampling failed: {reason}. Use the method 'auto'.") from None


def _sample(attempt: Attempt, found: ModeSearch) -> Trace:
    run, target = attempt.run, found.target
    sample = weighted_sample(attempt, found, _SURPLUS * attempt.draws)
    points, drawn = resampled(attempt, target, sample)
    posterior = Posterior.from_values(run.model, target.space.constrain(points) | drawn, run.chains)
    weighted, k = sample.weighted, sample.weighted.pareto_k
    count = len(weighted.points)
    trace = Trace("importance", run.model, posterior, pareto_k=k)
    tail = approximation.about_k(weighted)
    trace.notes.append(
        approximation.approximate(f"The draws are resampled from {count:,} proposals.{tail}")
    )
    if approximation.has_heavy_tail(weighted):
        trace.faults.append(approximation.heavy_weights(k))
    elif not improper_priors(run.model) and not unnormalised(run.model):
        trace.details = Details(evidence=sample.log_evidence(marginal.log_constant(found, run.rng)))
    run.plan.taken(
        "importance",
        f"Importance sampling weighed {count:,} proposals from around the mode(s), which were "
        f"worth {count * weighted.efficiency:,.0f} draws, and resampled them by smoothed weights.",
        proposals=count,
        efficiency=weighted.efficiency,
    )
    return trace


def unnormalised(model: Model) -> bool:
    """Whether the prior fails to integrate to 1, as an ordered vector has unequal priors."""
    return any(variable.unevenly_ordered for variable in model.variables.values())
