"""Gibbs sampling (Geman and Geman 1984): each block in turn is drawn given all the others."""

from contextlib import suppress

import numpy as np

from bayesd.inference import costs
from bayesd.inference.checks import convergence
from bayesd.inference.methods.gibbs.conditional import FullConditional
from bayesd.inference.methods.gibbs.steps import Conjugate, Enumeration, RandomWalk, State, Update
from bayesd.inference.model.model import Model, Variable
from bayesd.inference.model.posterior import Posterior
from bayesd.inference.model.target import initial_values, non_centred_target
from bayesd.inference.optimise.mode_search import ModeSearch, affordable_search
from bayesd.inference.run import Run, Trace
from bayesd.inference.samplers.proposals import Proposal
from bayesd.inference.structure.affine import TooLarge
from bayesd.inference.structure.conjugacy import Conjugacy, find_conjugacy
from bayesd.inference.structure.enumeration import finite_range
from bayesd.inference.structure.latent_gaussian import find_latent_gaussian
from bayesd.schemas.errors import listing
from bayesd.schemas.fit import Sampling
from bayesd.schemas.methods import Details

_TUNE, _TUNE_IF_EXACT = 600, 200
_MOST_CATEGORIES = 1000
_MOST_THINNING = 12


def expected_cost(model: Model, sampling: Sampling) -> float:
    """A first guess at a run's nanoseconds, from sizes alone."""
    sweeps = max(sampling.draws, 1000) + (_TUNE if sampling.tune is None else sampling.tune)
    entries = sampling.chains * (model.rows + model.size)
    return sweeps * len(model.variables) * (costs.GIBBS_CALL + costs.GIBBS_ENTRY * entries)


def sample(run: Run) -> Trace:
    """Runs the method `gibbs`, and once more with thinning if a check fails and that can help.

    A variable that is conjugate to its own data alone is integrated out, and drawn last.
    """
    conjugacy = find_conjugacy(run.model)
    model = conjugacy.rest
    if not model.variables:
        trace = _trace(run, conjugacy, [], {})
        trace.independent = True
        _tell(run, trace, 1)
        return trace
    found = affordable_search(non_centred_target(model), run.rng)
    state = _start(run, model, found)
    steps = _steps(run, model, state)
    cost = sum(step.cost for step in steps) * run.chains / 4
    _warm_up(run, steps, state)
    thinning, sweep = 1, steps
    for last in (False, True):
        if cost * run.draws * thinning > costs.QUICK_JOB:
            run.monitor.expect_long()
        trace = _trace(run, conjugacy, steps, _advance(run, sweep, state))
        longer = _thinning(trace) if trace.failures and not last else 0
        if not longer or cost * run.draws * longer > costs.LONGER_GIBBS_RUN:
            break
        thinning, sweep = longer, _repeated(steps, longer, trace)
    if found:
        trace.hold_to([found])
    _tell(run, trace, thinning)
    return trace


def _start(run: Run, model: Model, found: ModeSearch | None) -> State:
    target = found.target if found else non_centred_target(model)
    init = initial_values(run.model, run.sampling.init)
    points = target.starts(run.chains, run.rng, init)
    if found and found.peaks and not init:  # Small steps would take very long to get there.
        near = Proposal.at_modes(found.peaks, target.dimension).draw(run.chains, run.rng)
        points = np.where(np.isfinite(target(near))[:, None], near, points)
    values = target.space.constrain(points)
    return {n: np.broadcast_to(v, (run.chains, *v.shape[1:])) for n, v in values.items()}


def _steps(run: Run, model: Model, state: State) -> list[Update]:
    # These load numba, which the API process does without.
    from bayesd.inference.latent.bases import Singular
    from bayesd.inference.methods.gibbs.coefficients import Coefficients, Integrated

    structure = find_latent_gaussian(model, reweight=False, approximate=False)
    block = None
    if sum(variable.node.size for variable in structure.latent) > 1:
        with suppress(Singular, TooLarge):
            block = Coefficients(model, structure, state)
    if block is None:
        return [_step(run, model, variable) for variable in model.variables.values()]
    parents = {parent for variable in structure.latent for parent in variable.parents}
    before: list[Update] = []
    after: list[Update] = []
    for variable in block.target.space.variables.values():
        step = _step(run, model, variable)
        if variable.name in parents and isinstance(step, RandomWalk):
            integrated = Integrated(model, variable, block)
            before.append(RandomWalk(integrated, model.table, run.sampling.target_accept))
            before[-1].cost += 2 * block.cost
        else:
            after.append(step)
    return [*before, block, *after]


def _step(run: Run, model: Model, variable: Variable) -> Update:
    conditional = FullConditional(model, variable)
    if conditional.kernel:
        return Conjugate(conditional, conditional.kernel)
    values = finite_range(variable) if variable.discrete and conditional.separable else None
    if values and values.stop - values.start <= _MOST_CATEGORIES:
        return Enumeration(conditional, values)
    return RandomWalk(conditional, model.table, run.sampling.target_accept)


def _warm_up(run: Run, steps: list[Update], state: State) -> None:
    walks = any(isinstance(step, RandomWalk) for step in steps)
    usual = _TUNE if walks else _TUNE_IF_EXACT
    sweeps = usual if run.sampling.tune is None else run.sampling.tune
    for sweep in range(sweeps):
        run.monitor.report("tuning", sweep / sweeps)
        for step in steps:
            state |= step.draw(state, run.rng)
            step.adapt(state, sweep, sweeps)


def _advance(run: Run, sweep: list[Update], state: State) -> State:
    """The draws, chain after chain."""
    kept = {n: np.empty((run.chains, run.draws, *value.shape[1:])) for n, value in state.items()}
    for draw in range(run.draws):
        run.monitor.report("sampling", draw / run.draws)
        for step in sweep:
            state |= step.draw(state, run.rng)
        for name, value in state.items():
            kept[name][:, draw] = value
    return {name: value.reshape(-1, *value.shape[2:]) for name, value in kept.items()}


def _trace(run: Run, conjugacy: Conjugacy, steps: list[Update], values: State) -> Trace:
    complete = conjugacy.complete(values, run.chains * run.draws, run.rng)
    kinds = {name: step.kind for step in steps for name in step.names}
    kinds |= {variable.name: variable.prior.name.lower() for variable in conjugacy.conjugate}
    kinds |= {variable.name: "prior" for variable in conjugacy.unobserved}
    return Trace(
        "gibbs",
        run.model,
        Posterior.from_values(run.model, complete, run.chains),
        acceptance_rates={
            step.names[0]: step.moves / step.tries for step in steps if isinstance(step, RandomWalk)
        },
        details=Details(steps=kinds),
    )


def _thinning(trace: Trace) -> int:
    """The thinning that gives thrice the required ESS; 0 if that is out of reach."""
    found, required = convergence.judged_mixing(trace.model, trace.posterior)
    least = np.nan_to_num(np.minimum(found.ess_bulk, found.ess_tail)[required], nan=1).min(
        initial=1e9
    )
    needed = int(max(2, np.ceil(3 * convergence.LEAST_ESS / least)))
    return min(needed, _MOST_THINNING) if needed <= 4 * _MOST_THINNING else 0


def _repeated(steps: list[Update], thinning: int, trace: Trace) -> list[Update]:
    """The steps between two kept draws.

    A walk with the coefficients integrated out is costly, and does not wait on their mixing. So it
    is repeated only as often as its own variable needs.
    """
    from bayesd.inference.methods.gibbs.coefficients import Integrated  # It loads numba.

    mixing, places = trace.posterior.mixing, trace.posterior.slices
    sizes = np.nan_to_num(np.minimum(mixing.ess_bulk, mixing.ess_tail), nan=1)

    def repeats(step: Update) -> float:
        if not (isinstance(step, RandomWalk) and isinstance(step.density, Integrated)):
            return thinning
        return float(3 * convergence.LEAST_ESS / sizes[places[step.variable.name]].min())

    needs = [(step, repeats(step)) for step in steps]
    return [step for turn in range(thinning) for step, need in needs if turn < need]


def _tell(run: Run, trace: Trace, thinning: int) -> None:
    rates, sentences = trace.acceptance_rates, []
    if exact := listing(name for name in run.model.variables if name not in rates):
        sentences.append(f"Gibbs sampling drew {exact} from exact conditional distributions.")
    if walked := listing(f"{name} ({rate.mean():.0%} accepted)" for name, rate in rates.items()):
        sentences.append(f"Each sweep took a Metropolis step for {walked}.")
    run.plan.taken("gibbs", " ".join(sentences), thinning=thinning)
