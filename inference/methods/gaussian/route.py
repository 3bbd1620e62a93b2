"""Samples a model whose latent part is Gaussian, or nearly so, given a few other parameters."""

from dataclasses import replace

import numpy as np

from inference.arrays import Array
from inference.methods import convergence, independence
from inference.methods.attempt import Attempt, Improper
from inference.methods.gaussian.approximation import MANY_ENTRIES, Approximation
from inference.methods.gaussian.bases import Singular
from inference.methods.gaussian.collapsed import Collapsed
from inference.methods.gaussian.hamiltonian import SplitHamiltonian, pass_cost
from inference.methods.gaussian.linearity import Linearity
from inference.methods.gaussian.pooling import pooled_mode
from inference.methods.identification import not_identified
from inference.methods.proposals import Proposal
from inference.methods.propriety import improper
from inference.methods.run import Trace
from inference.methods.survey import Survey
from inference.methods.target import Declined
from inference.methods.weighting import pilot
from schemas.errors import listing
from schemas.results import Caution

# With no more entries than this, a proposal fitted to all of them does better than a fixed shape.
_FEW = 12
# Below this efficiency, independent proposals cost more than Hamiltonian steps.
_HAMILTONIAN_BELOW = 0.3
_NEARLY_EXACT = 0.9


def search(attempt: Attempt, linearity: Linearity) -> Survey:
    """The modes of the collapsed target, which is then ready to weigh proposals."""
    return _search(attempt, linearity)[0]


def _search(attempt: Attempt, linearity: Linearity) -> tuple[Survey, Approximation]:
    target = Collapsed(attempt.reduction.rest, linearity)
    approximation = Approximation.of(target)
    try:
        if linearity.predictors:
            return _approximate(attempt, approximation), approximation
        return _integrate(attempt, target), approximation
    except Singular as singular:
        raise _explain(target, singular) from None


def sample(attempt: Attempt, linearity: Linearity) -> Trace:
    found, approximation = _search(attempt, linearity)
    target = approximation.target
    method = "exact" if linearity.latent and not linearity.predictors else "independence"
    uncertain = (
        target.hidden if linearity.predictors else sum(v.node.size for v in linearity.reweighted)
    )
    grouped = linearity.predictors and any(variable.parents for variable in linearity.latent)
    if (uncertain <= _FEW and not grouped) or not attempt.has_other_routes or len(found.peaks) > 1:
        return independence.sample(attempt, found, method)
    try:
        return independence.sample(attempt, found, method, _HAMILTONIAN_BELOW)
    except independence.PoorProposal as poor:
        attempt.run.plan.append(f"Independent proposals would not do: {poor}.")
        return _hamiltonian(attempt, approximation, poor.proposal)


def _explain(target: Collapsed, singular: Singular) -> Exception:
    columns = np.arange(target.hidden)
    involved = [
        v
        for v in target.linearity.latent
        if np.isin(columns[target.expansion.slices[v.name]], singular.columns).any()
    ]
    names = [variable.name for variable in involved]
    if (
        all(variable.prior.name == "Flat" for variable in involved)
        and not target.has_varying_design
    ):
        return Improper(improper(names), not_identified(names))
    return Declined(f"the data do not tell {listing(names)} apart")


def _integrate(attempt: Attempt, target: Collapsed) -> Survey:
    middle, spread = target.middle(attempt.run.rng)
    target.anchor(middle + spread / 3)  # Not at zero, where a factor such as sin(w * x) vanishes.
    found = attempt.search(target)
    # The form was made accurate near a guess, which may have been far off.
    if found.modes and target.conditional(found.modes[0].point[None], None)[1].precision[0] < 1e-5:
        target.anchor(found.modes[0].point)
        found = attempt.search(target)
    if found.modes and not found.peaks and (exact := target.fitted_exactly(found.modes[0].point)):
        raise Improper(_no_noise(exact))
    return found


def _no_noise(responses: list[str]) -> Caution:
    return Caution(
        code="improper",
        message=f"There is no posterior: the model fits {listing(responses)} with no error at all, "
        "so the density rises without end as the noise scale goes to zero.",
        remedy="Check that no predictor is a copy of the response. For made-up data, add noise or "
        "give the scale as a number.",
    )


def _approximate(attempt: Attempt, approximation: Approximation) -> Survey:
    target, rng = approximation.target, attempt.run.rng
    attempt.afford(attempt.draws * target.joint_cost)
    attempt.run.monitor.report("searching", 0)
    start = approximation.first_guess(pooled_mode(attempt, target.linearity), rng)
    point, latent = approximation.settle(*start)
    if not approximation.is_concave(point, latent):
        approximation.require_one_mode(point, latent, rng)
    found = attempt.search(target)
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


def _hamiltonian(attempt: Attempt, approximation: Approximation, proposal: Proposal) -> Trace:
    target, run = approximation.target, attempt.run
    one_pass = pass_cost(target, attempt.draws)
    most_passes = attempt.nuts_cost / 2 / one_pass  # Past that, NUTS would be no slower.
    attempt.afford(3 * one_pass)
    sampler = SplitHamiltonian(approximation, proposal, run.rng)
    each = -(-attempt.draws // sampler.chains)
    thinning = int(np.ceil(0.45 / sampler.warm_up(lambda _: run.monitor.report("tuning", 0))))
    for _ in range(2):
        if thinning * (sampler.steps + 1) > most_passes:
            break
        attempt.afford(thinning * (sampler.steps + 1) * one_pass)
        trace = _hamiltonian_trace(
            attempt, approximation, *sampler.advance(each, thinning, attempt.report)
        )
        if attempt.passes(trace):
            kept = f", and 1 draw in {thinning} was kept" if thinning > 1 else ""
            run.plan.append(f"So each draw took {sampler.steps} Hamiltonian step(s) instead{kept}.")
            return trace
        thinning *= convergence.lengthening(trace.model, trace.posterior)
    raise Declined("neither independent proposals nor Hamiltonian steps mixed well enough")


def _hamiltonian_trace(attempt: Attempt, approximation: Approximation, *found: Array) -> Trace:
    """The sampler's chains are laid end to end, and cut into as many as were asked for."""
    target, (points, latent, rates) = approximation.target, found
    each = latent.shape[2]
    rates = np.repeat(rates, each, axis=1)[:, : attempt.draws]
    made = latent.shape[1] * each
    points, latent = (a.reshape(len(a), made)[:, : attempt.draws] for a in (points, latent))
    target.require_wide_priors(target.named(latent))
    trace = attempt.trace("hamiltonian", approximation.values(points.T, latent))
    others, linear = rates.reshape(2, attempt.run.chains, -1).mean(axis=2)
    trace.acceptance_rates = {"linear": linear} | ({"others": others} if target.dimension else {})
    return trace
