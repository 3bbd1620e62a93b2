"""The marginal likelihood, or evidence, by the most exact means that the model allows."""

from dataclasses import dataclass, field, replace

from bayesd.inference import costs
from bayesd.inference.attempt import Attempt
from bayesd.inference.graph.evaluator import from_data
from bayesd.inference.graph.operations import logsumexp
from bayesd.inference.methods import approximation, auto, importance, marginal
from bayesd.inference.model.coordinates import non_centring
from bayesd.inference.model.model import Model
from bayesd.inference.model.posterior import Posterior
from bayesd.inference.model.target import Declined, non_centred_target
from bayesd.inference.optimise.mode_search import ModeSearch
from bayesd.inference.plan import Plan
from bayesd.inference.routes.planner import proposal_routes
from bayesd.inference.run import Run
from bayesd.inference.samplers import bridge
from bayesd.inference.structure.conjugacy import find_conjugacy
from bayesd.inference.structure.enumeration import Enumerated, can_enumerate
from bayesd.schemas.methods import LogEvidence
from bayesd.schemas.results import Caution

_EFFECTIVE_PROPOSALS = 4000


@dataclass(frozen=True)
class MarginalLikelihood:
    """An estimate of a model's log marginal likelihood, with any reasons to doubt it."""

    estimate: LogEvidence
    faults: list[Caution] = field(default_factory=list)
    """The failed checks of any draws that were made for its sake."""


def integrate(run: Run, draws: Posterior | None = None) -> MarginalLikelihood:
    """Estimates the log marginal likelihood of the run's model.

    It takes the first that serves of a closed form, quadrature, importance sampling and bridge
    sampling. For the last, `draws` of the exact posterior spare it a fit. Raises `Declined` if none
    serves, and `FitError` if there is no posterior.
    """
    attempt = Attempt.by_name(run, find_conjugacy(run.model))
    rest = attempt.conjugacy.rest
    if not rest.variables:
        value = from_data(rest.log_joint, rest.table).item()
        return MarginalLikelihood(LogEvidence(log_evidence=value, se=0, estimator="closed_form"))
    try:
        return MarginalLikelihood(
            marginal.first_to_serve(
                attempt, proposal_routes(rest), lambda found: _direct(attempt, found)
            )
        )
    except Declined:
        if any(v.discrete for v in rest.variables.values()) and not can_enumerate(rest):
            raise Declined("its discrete parameters have too many values to sum over") from None
    if draws:
        return MarginalLikelihood(_bridged(run, rest, draws))
    non_centred_target(rest).starts(1, run.rng)  # Raises before a compile if nothing has density.
    trace = auto.AUTO.sample(replace(run, plan=Plan()))
    return MarginalLikelihood(_bridged(run, rest, trace.posterior), trace.failures)


def _direct(attempt: Attempt, found: ModeSearch) -> LogEvidence:
    target = found.target
    constant = marginal.log_constant(found, attempt.run.rng)
    if grid := marginal.quadrature(found):
        return LogEvidence(
            log_evidence=float(logsumexp(grid[1])) + constant,
            se=0,
            estimator="quadrature" if target.dimension else "closed_form",
        )
    wanted = min(_EFFECTIVE_PROPOSALS, int(costs.EVIDENCE / (1 + target.cost)))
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
        Enumerated(model)
        if discrete
        else non_centred_target(model, non_centring(model, model.variables.values(), values))
    )
    points = target.space.unconstrain(values).reshape(draws.chains, -1, target.dimension)
    return bridge.log_marginal_likelihood(run, target, points)
