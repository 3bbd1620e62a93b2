"""Independence Metropolis (Tierney 1994).

Proposals do not depend on where the chain is, so thousands are weighed in one batch, and the chain
is then read off their weights. The same weights show whether the proposal covers the posterior.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesd.inference import costs
from bayesd.inference.arrays import Array
from bayesd.inference.attempt import Attempt
from bayesd.inference.checks import convergence
from bayesd.inference.model.target import Declined, Target
from bayesd.inference.optimise.mode_search import ModeSearch
from bayesd.inference.optimise.newton import Mode
from bayesd.inference.run import Run, Trace
from bayesd.inference.samplers.acceptance import accept
from bayesd.inference.samplers.adaptive_importance import (
    Weighted,
    first_proposal,
    improved,
    proposal_cost,
    tune,
    weigh_in_batches,
)
from bayesd.inference.samplers.proposals import Proposal
from bayesd.schemas.errors import listing
from bayesd.schemas.results import Caution

GREATEST_K = 0.5
_HOPELESS_K = 0.75
_POINTS = "\0points"
_BURN_IN = 32
_LEAST_EFFICIENCY = 0.04
_AMPLE = 0.7
_MOST_RUNS = 3
_MOST_THINNING = 60


@dataclass(frozen=True)
class Chains:
    """The kept draws of one run of independence Metropolis, and all the proposals behind them."""

    points: Array
    """(draws, dimension), chain after chain."""
    drawn: dict[str, Array]
    """The variables that were integrated out."""
    proposals: Weighted
    acceptance_rates: Array
    thinning: int


def sample(
    attempt: Attempt,
    found: ModeSearch,
    method: str,
    least_efficiency: float = _LEAST_EFFICIENCY,
) -> Trace:
    """Tunes a proposal around the modes, and returns draws that pass every check.

    `method` is what the trace reports. Raises `Declined` if the proposals are worth less than
    `least_efficiency` of their number, if no run passes, if the search did not settle, or if the
    cost is too high.
    """
    run, target = attempt.run, found.target
    proposal = first_proposal(found)
    if not target.dimension and target.exact:
        trace = _trace(
            attempt, target, run_chains(run, target, proposal, 1, attempt.report), "exact"
        )
        trace.independent = True
        return trace
    proposal, weighted = tune(run, target, proposal)
    thinning, spent = 0, 0.0
    for turn in range(_MOST_RUNS):
        if weighted.efficiency < least_efficiency:
            raise Declined(
                f"the proposals were worth only {weighted.efficiency:.1%} of their number"
            )
        thinning = min(
            max(2 * thinning, _thinning(attempt, target, weighted.efficiency)), _MOST_THINNING
        )
        attempt.afford(spent := spent + attempt.draws * thinning * target.cost)
        chains = run_chains(run, target, proposal, thinning, attempt.report)
        weighted = chains.proposals
        trace = _trace(attempt, target, chains, method)
        trace.acceptance_rates, trace.pareto_k = {"all": chains.acceptance_rates}, weighted.pareto_k
        if uncovered := trace.pareto_k >= GREATEST_K:
            trace.faults.append(_heavy_weights(trace.pareto_k))
        if attempt.passes(trace):
            _describe(found, chains, trace)
            return trace
        lengthened = target.longer_tailed() if uncovered else None
        target = lengthened or target
        # With nothing to change, another run would be the same proposal with other luck.
        if uncovered and not (target.dimension or lengthened):
            break
        if turn and trace.pareto_k > _HOPELESS_K:
            break
        if target.dimension:
            proposal = improved(proposal, weighted, richer=turn > 0)
            proposal = proposal.heavier() if uncovered else proposal
            if weighted.efficiency < least_efficiency:  # One huge weight may have been the cause.
                proposal, weighted = tune(run, target, proposal)
    raise Declined(f"the draws failed a check ({trace.failures[0].code})")


def sample_at_once(attempt: Attempt, target: Target, mode: Mode) -> Trace:
    """Like `sample` for a density with one mode, but the first proposals are the trial sample too.

    Raises `Declined` unless they, or those of one refitted proposal, are good enough.
    """
    proposal, thinning = Proposal.at_modes([mode], target.dimension), 1
    for _ in range(2):
        chains = run_chains(attempt.run, target, proposal, thinning, attempt.report)
        weighted = chains.proposals
        if weighted.efficiency * thinning > _AMPLE and (k := weighted.pareto_k) < GREATEST_K:
            trace = _trace(attempt, target, chains, "independence")
            trace.acceptance_rates, trace.pareto_k = {"all": chains.acceptance_rates}, k
            if attempt.passes(trace):
                _describe(ModeSearch(target, [mode], complete=True), chains, trace)
                return trace
        proposal, thinning = improved(proposal, weighted, richer=False).heavier(), 2
    raise Declined("its proposals fitted the posterior too loosely")


def _thinning(attempt: Attempt, target: Target, efficiency: float) -> int:
    """The thinning at which the checks pass with room to spare; more if that is nearly free."""
    each = attempt.draws * proposal_cost(target)
    needed = np.ceil(1.1 / efficiency - 0.45)
    return int(max(min(6 * costs.UNNOTICED // each, np.ceil(2.5 / efficiency - 0.7)), needed))


def _trace(attempt: Attempt, target: Target, chains: Chains, method: str) -> Trace:
    target.verify(chains.points, chains.drawn)
    drawn = {name: value for name, value in chains.drawn.items() if name in target.model.variables}
    return attempt.trace(method, target.space.constrain(chains.points) | drawn)


def _describe(found: ModeSearch, chains: Chains, trace: Trace) -> None:
    names = listing(found.target.space.variables)
    trace.account = f"Independence Metropolis sampled {names or 'them'}."
    trace.figures = {
        "dimension": found.target.dimension,
        "modes": len(found.peaks),
        "acceptance_rate": chains.acceptance_rates.mean(),
        "thinning": chains.thinning,
    }
    if found.peaks[1:] and found.has_valley():
        trace.notes.append(convergence.several_modes(found.differing()))


def _heavy_weights(k: float) -> Caution:
    return Caution(
        code="pareto_k",
        message="The proposals do not cover the posterior's tails: their weights have a Pareto k "
        f"of {k:.2f}, which should be below {GREATEST_K}.",
        remedy="Use the method 'auto' or 'nuts'.",
    )


def run_chains(
    run: Run, target: Target, proposal: Proposal, thinning: int, report: Callable[[float], None]
) -> Chains:
    """Runs independence Metropolis, and keeps one draw in `thinning`.

    It is one long chain, cut into several: it starts afresh whenever a high weight is accepted.
    Raises `Declined` if the first proposals all have zero density.
    """
    kept_in_all = run.chains * run.draws
    total = _BURN_IN + kept_in_all * thinning
    kept: dict[str, Array] = {}
    held: dict[str, Array] = {}
    log_weight, filled, start = -np.inf, 0, 0
    batches, moves = [], []
    for batch, drawn in weigh_in_batches(target, proposal, total, run.rng, report):
        count = len(batch.points)
        states = accept(batch.log_weights, -run.rng.standard_exponential(count), log_weight)
        chosen = states[_BURN_IN + (filled + 1) * thinning - 1 - start :: thinning]
        waiting = np.count_nonzero(chosen < 0)  # The chain has not yet moved in this batch.
        if waiting and not held:
            raise Declined("its first proposals all had zero density")
        for name, values in (drawn | {_POINTS: batch.points}).items():
            if name not in kept:  # With the draws of each entry together, as they will be stored.
                kept[name] = np.moveaxis(np.empty((*values.shape[1:], kept_in_all)), -1, 0)
            own = kept[name][filled : filled + len(chosen)]
            own[:] = values.T.take(chosen, axis=-1).T
            own[:waiting] = held.get(name, 0)
            if states[-1] >= 0:
                held[name] = values[states[-1]].copy()
        log_weight = batch.log_weights[states[-1]] if states[-1] >= 0 else log_weight
        filled, start = filled + len(chosen), start + count
        batches.append(batch)
        moves.append(states == np.arange(count))
    rates = np.concatenate(moves)[_BURN_IN:].reshape(run.chains, -1).mean(axis=1)
    return Chains(kept.pop(_POINTS), kept, Weighted.joined(batches), rates, thinning)
