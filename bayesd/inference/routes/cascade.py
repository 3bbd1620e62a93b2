"""Samples a model whose latent part is Gaussian, or nearly so, given a few other parameters."""

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.attempt import Attempt
from bayesd.inference.checks import convergence
from bayesd.inference.latent.collapsed import Collapsed, Marginal
from bayesd.inference.latent.crossing import crossed_parts
from bayesd.inference.latent.laplace import Approximation
from bayesd.inference.latent.pseudo_marginal import PseudoMarginal, lone_effect
from bayesd.inference.latent.search import search
from bayesd.inference.latent.split import Split
from bayesd.inference.latent.split_hamiltonian import SplitHamiltonian, has_drifted, pass_cost
from bayesd.inference.model.model import Variable
from bayesd.inference.model.target import Declined
from bayesd.inference.optimise.mode_search import ModeSearch, with_plateaus
from bayesd.inference.optimise.newton import climb
from bayesd.inference.run import Trace
from bayesd.inference.samplers import independence
from bayesd.inference.samplers.adaptive_importance import first_proposal, tune, weigh
from bayesd.inference.samplers.proposals import Proposal
from bayesd.inference.structure.latent_gaussian import LatentGaussian

# With no more entries than this, a proposal fitted to all of them does better than a fixed shape.
_FEW = 12
# Below these efficiencies, proposals cost more than integrating each group, or Hamiltonian steps.
_GROUPWISE_BELOW, _HAMILTONIAN_BELOW = 0.4, 0.3


def sample(attempt: Attempt, structure: LatentGaussian) -> Trace:
    approximation = Approximation.of(attempt.conjugacy.rest, structure)
    target = approximation.target
    if attempt.has_other_routes and (trace := _in_parts(attempt, approximation)):
        return trace
    found = search(attempt, approximation)
    method = "exact" if structure.latent and not structure.predictors else "independence"
    uncertain = (
        target.hidden if structure.predictors else sum(v.node.size for v in structure.reweighted)
    )
    grouped = structure.predictors and any(variable.parents for variable in structure.latent)
    if (uncertain <= _FEW and not grouped) or not attempt.has_other_routes or len(found.peaks) > 1:
        return independence.sample(attempt, found, method)
    effect = lone_effect(target.model, structure) if structure.predictors else None
    effort = (_GROUPWISE_BELOW, 1) if effect else (_HAMILTONIAN_BELOW,)
    try:
        return independence.sample(attempt, found, method, *effort)
    except independence.PoorProposal as poor:
        attempt.run.plan.append(f"Such proposals would not do: {poor}.")
        proposal = poor.proposal
    if effect:
        try:
            return _by_group(attempt, target, proposal, effect)
        except Declined as reason:
            attempt.run.plan.append(f"Nor would an integral for each group: {reason}.")
    return _hamiltonian(attempt, approximation, proposal)


def _by_group(attempt: Attempt, target: Collapsed, proposal: Proposal, effect: Variable) -> Trace:
    rng, plan = attempt.run.rng, attempt.run.plan
    weighted, latent = weigh(target, proposal, max(64, min(256, target.batch)), rng)
    kept = weighted.log_weights >= np.quantile(weighted.log_weights, 0.25)
    values = target.space.constrain(weighted.points) | latent
    draws = {name: values[name][kept] for name in target.model.variables}
    pseudo_marginal = PseudoMarginal(target.model, effect, draws)
    points = pseudo_marginal.space.unconstrain(draws)
    pseudo_marginal.refine(points, rng)
    attempt.afford(attempt.draws * pseudo_marginal.cost)
    start = points.mean(axis=0)[None], np.diag(points.std(axis=0))
    modes = climb(pseudo_marginal, *start, 0.1) if pseudo_marginal.dimension else []
    found = with_plateaus(ModeSearch(pseudo_marginal, modes, complete=True))
    place = len(plan)
    trace = independence.sample(attempt, found, "independence")
    plan.insert(place, f"So each entry of {effect.name} was integrated out on its own.")
    return trace


def _in_parts(attempt: Attempt, approximation: Approximation) -> Trace | None:
    """None if no large groupings cross, or if the whole form has to be factored after all."""
    target, plan = approximation.target, attempt.run.plan
    target.parts = crossed_parts(approximation)
    if target.parts is None:
        return None
    plan.append("Large groupings cross, which makes such draws costly.")
    try:
        found = search(attempt, approximation)
        if len(found.peaks) > 1:
            raise Declined("it has several modes")
        proposal = _fitted_to_marginal(attempt, found)
        assert isinstance(target.form, Split)
        point = found.peaks[0].point if found.peaks else np.zeros(0)
        target.form.stretch(target.factors(point[None])[1], attempt.run.rng)
        return _hamiltonian(attempt, approximation, proposal)
    except Declined as reason:
        plan.append(f"Taking them apart was tried, but {reason}.")
        target.parts = None
        return None


def _fitted_to_marginal(attempt: Attempt, found: ModeSearch) -> Proposal:
    """To the other parameters' approximate density, which has none of the weights' noise."""
    return tune(attempt.run, Marginal(found.target), first_proposal(found))[0].heavier()


def _hamiltonian(attempt: Attempt, approximation: Approximation, proposal: Proposal) -> Trace:
    target, run = approximation.target, attempt.run
    one_pass = pass_cost(target, attempt.draws)
    most_passes = attempt.nuts_cost / 2 / one_pass  # Past that, NUTS would be no slower.
    attempt.afford(3 * one_pass)
    sampler = SplitHamiltonian(approximation, proposal, run.rng)
    each = -(-attempt.draws // sampler.chains)
    thinning = int(np.ceil(0.45 / sampler.warm_up(lambda _: run.monitor.report("tuning", 0))))
    steps = sampler.tuning.steps
    for _ in range(2):
        if thinning * (steps + 1) > most_passes:
            break
        attempt.afford(thinning * (steps + 1) * one_pass)
        points, latent, rates = sampler.advance(each, thinning, attempt.report)
        sampler.verify()
        if has_drifted(points):
            continue
        trace = _hamiltonian_trace(attempt, approximation, points, latent, rates)
        if attempt.passes(trace):
            kept = f", and 1 draw in {thinning} was kept" if thinning > 1 else ""
            run.plan.append(f"So each draw took {steps} Hamiltonian step(s) instead{kept}.")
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
