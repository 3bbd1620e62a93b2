"""Runs split Hamiltonian chains until their draws pass the checks."""

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.attempt import Attempt
from bayesd.inference.checks import convergence
from bayesd.inference.latent.collapsed import Collapsed
from bayesd.inference.latent.hamiltonian_chains import SplitHamiltonian, pass_cost
from bayesd.inference.model.target import Declined
from bayesd.inference.run import Trace
from bayesd.inference.samplers.proposals import Proposal


def sample(attempt: Attempt, target: Collapsed, proposal: Proposal) -> Trace:
    """Returns draws that pass every check, from at most two runs. Raises `Declined` otherwise."""
    run, one_pass = attempt.run, pass_cost(target, attempt.draws)
    most_passes = 3 * attempt.general_cost / one_pass if attempt.has_fallback else np.inf
    attempt.afford(3 * one_pass)
    sampler = SplitHamiltonian(target, proposal, run.rng)
    each = -(-attempt.draws // sampler.chains)
    thinning = int(np.ceil(0.45 / sampler.warm_up(lambda _: run.monitor.report("tuning", 0))))
    steps = sampler.tuning.steps
    for _ in range(2):
        if thinning * (steps + 1) > most_passes:
            break
        attempt.afford(thinning * (steps + 1) * one_pass)
        points, latent, rates = sampler.advance(each, thinning, attempt.report)
        sampler.verify()
        if convergence.has_drifted(points):
            continue
        trace = _trace(attempt, target, points, latent, rates)
        if attempt.passes(trace):
            trace.figures = {"leapfrog_steps": steps, "thinning": thinning}
            return trace
        thinning *= convergence.lengthening(trace.model, trace.posterior)
    raise Declined("its steps did not mix well enough")


def _trace(
    attempt: Attempt, target: Collapsed, points: Array, latent: Array, rates: Array
) -> Trace:
    """Lays the sampler's chains end to end, and cuts them into as many as the run needs."""
    whole, each = target.decomposition, latent.shape[2]
    rates = np.repeat(rates, each, axis=1)[:, : attempt.draws]
    made = latent.shape[1] * each
    points, latent = (a.reshape(len(a), made)[:, : attempt.draws] for a in (points, latent))
    whole.require_wide_priors(whole.named(latent))
    trace = attempt.trace("hamiltonian", whole.values(points.T, latent))
    of_hyperparameters, of_latent = rates.reshape(2, attempt.run.chains, -1).mean(axis=2)
    others = {"others": of_hyperparameters} if target.dimension else {}
    trace.acceptance_rates = {"linear": of_latent} | others
    return trace
