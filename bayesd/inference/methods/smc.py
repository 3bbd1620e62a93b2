"""Sequential Monte Carlo (Del Moral, Doucet and Jasra 2006): particles go from prior to posterior.

Each chain is a run of its own, so the chains' agreement checks both the draws and the evidence.
"""

import numpy as np

from bayesd.inference.graph import algebra
from bayesd.inference.graph.operations import logsumexp
from bayesd.inference.methods.refusals import refusal
from bayesd.inference.model.model import Model, improper_priors
from bayesd.inference.model.posterior import Posterior
from bayesd.inference.model.target import Declined, Target, non_centred_target
from bayesd.inference.optimise.mode_search import affordable_search
from bayesd.inference.run import Run, Trace
from bayesd.inference.structure.enumeration import Enumerated, can_enumerate
from bayesd.schemas.errors import FitError, listing
from bayesd.schemas.fit import Sampling
from bayesd.schemas.methods import Details, LogEvidence

MOST_DIMENSIONS = 100


def _target(model: Model) -> Target:
    if flat := improper_priors(model):
        raise refusal(
            "smc",
            f"it starts from draws of the prior, and that of {listing(flat)} is improper",
            "Give proper priors, or use the method 'auto'.",
        )
    discrete = any(variable.discrete for variable in model.variables.values())
    if discrete and not can_enumerate(model):
        raise refusal("smc", "its discrete parameters have too many values to sum over")
    target = Enumerated(model) if discrete else non_centred_target(model)
    if not 0 < target.dimension <= MOST_DIMENSIONS:
        reason = f"it takes 1 to {MOST_DIMENSIONS} continuous dimensions, not {target.dimension:,}"
        raise refusal("smc", reason)
    return target


def check(model: Model, _: Sampling) -> None:
    """Raises `InputError` for an improper prior, or too many dimensions or discrete values."""
    _target(model)


def sample(run: Run) -> Trace:
    """Returns one population of particles for each chain, with the log marginal likelihood.

    Raises `NeedsLongQueue` in a worker of quick jobs, and `FitError` if the particles do not reach
    the posterior.
    """
    run.monitor.expect_long()
    from bayesd.inference.samplers.pymc.tempering import Particles

    model, target = run.model, _target(run.model)
    space = target.space
    prior = Target(model, space, algebra.add([v.log_prior() for v in space.variables.values()]))
    try:
        runs = [Particles(run, target, prior).temper(chain) for chain in range(run.chains)]
    except (Declined, np.linalg.LinAlgError) as reason:
        raise FitError(f"Sequential Monte Carlo failed: {reason}. Use the method 'auto'.") from None
    points = np.concatenate([each.tempered_posterior for each in runs])
    drawn = target.weigh(points, run.rng)[1] if target.hidden else {}
    logs = np.array([each.log_marginal_likelihood for each in runs])
    variance = max(logs.var(ddof=1), *(each.least_variance for each in runs))
    evidence = LogEvidence(
        log_evidence=float(logsumexp(logs) - np.log(len(logs))),
        se=np.sqrt(variance / len(logs)),
        estimator="smc",
    )
    trace = Trace(
        "smc",
        model,
        Posterior.from_values(model, space.constrain(points) | drawn, run.chains),
        acceptance_rates={"all": np.array([each.rate for each in runs])},
        details=Details(evidence=evidence),
    )
    if found := affordable_search(target, run.rng):
        trace.hold_to([found])
    stages = max(each.iteration for each in runs)
    how = (
        f"Sequential Monte Carlo took {run.chains} sets of {run.draws:,} particles from the prior "
        f"to the posterior, in up to {stages} stages."
    )
    run.plan.taken("smc", how, stages=stages)
    return trace
