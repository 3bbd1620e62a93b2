"""The integral of prior times likelihood, by the most exact means that the model allows."""

from dataclasses import dataclass, field, replace

from inference.methods import approximation, auto, bridge, importance, marginal
from inference.methods.attempt import Attempt
from inference.methods.enumeration import Enumerated, can_enumerate
from inference.methods.nuts import non_centring
from inference.methods.planner import routes
from inference.methods.reduction import reduce_model
from inference.methods.run import Run
from inference.methods.survey import Survey
from inference.methods.target import Declined, non_centred_target
from inference.model.evaluator import from_data
from inference.model.model import Model
from inference.model.operations import logsumexp
from inference.posterior import Posterior
from schemas.methods import LogEvidence
from schemas.results import Caution

_EFFECTIVE_PROPOSALS = 4000
# Nanoseconds past which fewer proposals, and so a larger error, are the better bargain.
_BUDGET = 3e8


@dataclass(frozen=True)
class Integral:
    estimate: LogEvidence
    faults: list[Caution] = field(default_factory=list)
    """Of draws that were made for its sake."""


def integrate(run: Run, draws: Posterior | None = None) -> Integral:
    """`draws` of the exact posterior spare it a fit, if it comes to that. Raises `Declined`."""
    attempt = Attempt(run, reduce_model(run.model), has_other_routes=False)
    rest = attempt.reduction.rest
    if not rest.variables:
        value = from_data(rest.log_joint, rest.table).item()
        return Integral(LogEvidence(log_evidence=value, se=0, estimator="closed_form"))
    try:
        return Integral(
            marginal.first_to_serve(attempt, routes(rest), lambda found: _direct(attempt, found))
        )
    except Declined:
        if any(v.discrete for v in rest.variables.values()) and not can_enumerate(rest):
            raise Declined("its discrete parameters have too many values to sum over") from None
    if draws:
        return Integral(_bridged(run, rest, draws))
    non_centred_target(rest).starts(1, run.rng)  # Raises before a compile if nothing has density.
    trace = auto.sample(replace(run, plan=[]))
    return Integral(_bridged(run, rest, trace.posterior), trace.failures)


def _direct(attempt: Attempt, found: Survey) -> LogEvidence:
    target = found.target
    constant = marginal.log_constant(found, attempt.run.rng)
    if grid := marginal.quadrature(found):
        return LogEvidence(
            log_evidence=float(logsumexp(grid[1])) + constant,
            se=0,
            estimator="quadrature" if target.dimension else "closed_form",
        )
    wanted = min(_EFFECTIVE_PROPOSALS, int(_BUDGET / (1 + target.cost)))
    sample = importance.weighted_sample(attempt, found, wanted)
    weighted = sample.weighted
    doubtful = weighted.pareto_k > importance.GOOD_K and weighted.efficiency < 0.5
    if doubtful or approximation.has_heavy_tail(weighted) or weighted.efficiency < 0.01:
        raise Declined("its weights were too uneven")
    importance.resampled(attempt, target, sample)  # Which holds the target to the plain model.
    return sample.log_evidence(constant)


def _bridged(run: Run, model: Model, draws: Posterior) -> LogEvidence:
    discrete = any(variable.discrete for variable in model.variables.values())
    values = draws.values
    target = (
        Enumerated(model) if discrete else non_centred_target(model, non_centring(model, values))
    )
    points = target.space.unconstrain(values).reshape(draws.chains, -1, target.dimension)
    return bridge.log_integral(run, target, points)
