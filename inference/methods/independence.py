"""Independence Metropolis (Tierney 1994).

Proposals do not depend on where the chain is, so thousands are weighed in one batch, and the chain
is then read off their weights. The same weights show whether the proposal covers the posterior.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from inference.arrays import Array
from inference.methods.proposals import Proposal
from inference.methods.run import Run
from inference.methods.target import Declined, Target
from inference.statistics import pareto

GREATEST_K = 0.5
_POINTS = "\0points"
_BURN_IN = 32
# Efficiency is the share of proposals that their weights are worth.
_GOOD_EFFICIENCY = 0.85
_LEAST_EFFICIENCY = 0.08
_MOST_ROUNDS = 6
_MOST_COMPONENTS = 4
_MOST_THINNING = 40
# In nanoseconds: what a proposal costs besides its density, and what is too little to be noticed.
_OVERHEAD = 150
_UNNOTICED = 6e6


@dataclass(frozen=True)
class Weighted:
    """Proposals with their importance weights."""

    points: Array
    log_weights: Array

    @property
    def weights(self) -> Array:
        """They add to 1."""
        weights = np.exp(self.log_weights - self.log_weights.max())
        return np.asarray(weights / weights.sum())

    @property
    def efficiency(self) -> float:
        return float(np.nan_to_num(1 / np.square(self.weights).sum() / len(self.points)))

    @property
    def pareto_k(self) -> float:
        """NaN where the largest weights are all the same, and so have no tail."""
        return float(pareto.smooth(self.log_weights[None])[1][0])

    def tempered(self) -> Array:
        """Weights flattened until enough draws count to fit a proposal to."""
        enough = min(0.3, 10 * (2 + self.points.shape[1]) / len(self.points))
        for power in 0.6 ** np.arange(30):
            if (flatter := Weighted(self.points, power * self.log_weights)).efficiency >= enough:
                break
        return flatter.weights


def weigh(
    target: Target, proposal: Proposal, count: int, rng: np.random.Generator
) -> tuple[Weighted, dict[str, Array]]:
    points = proposal.draw(count, rng)
    density, drawn = target.weigh(points, rng)
    log_weights = density - proposal.log_density(points) if target.dimension else density
    return Weighted(points, np.where(log_weights < np.inf, log_weights, -np.inf)), drawn


def pilot(
    target: Target, proposal: Proposal, rng: np.random.Generator, count: int | None = None
) -> Weighted:
    count = count or int(
        np.clip(_UNNOTICED / (target.cost + _OVERHEAD), 300, 1500) + 4 * target.dimension**2
    )
    parts = [
        weigh(target, proposal, min(target.batch, count - done), rng)[0]
        for done in range(0, count, target.batch)
    ]
    return Weighted(
        np.concatenate([p.points for p in parts]), np.concatenate([p.log_weights for p in parts])
    )


def improved(proposal: Proposal, weighted: Weighted, *, richer: bool) -> Proposal:
    weights = weighted.tempered()
    enough = 1 / np.square(weights).sum() > 12 * (len(proposal.shares) + 1) * (
        1 + proposal.dimension
    )
    if richer and enough:
        proposal = proposal.split(weighted.points, weights)
    return proposal.refitted(weighted.points, weights)


def tune(run: Run, target: Target, proposal: Proposal) -> tuple[Proposal, Weighted]:
    """Refits the proposal to its own weighted draws, for as long as that pays."""
    best = latest = (proposal, pilot(target, proposal, run.rng))
    most_components = len(proposal.shares) + _MOST_COMPONENTS - 1
    setbacks = 0
    for turn in range(_MOST_ROUNDS if target.dimension else 0):
        run.monitor.report("tuning", turn / _MOST_ROUNDS)
        if best[1].efficiency >= _GOOD_EFFICIENCY or not latest[1].efficiency or setbacks == 2:
            break
        refitted = improved(*latest, richer=len(latest[0].shares) < most_components)
        latest = (refitted, pilot(target, refitted, run.rng))
        gain = latest[1].efficiency / best[1].efficiency
        setbacks += 1 if gain < 1.1 else 0
        # A small sample overrates a proposal whose tails are too light, so a near tie goes to the new one.
        best = latest if gain > 0.9 else best
    return best


@dataclass(frozen=True)
class Chains:
    points: Array
    """(draws, dimension), chain after chain."""
    drawn: dict[str, Array]
    """The variables that were integrated out."""
    proposals: Weighted
    acceptance_rates: Array
    thinning: int


def thinning_for(run: Run, target: Target, efficiency: float) -> int:
    """Enough for the checks to pass with room to spare; more while that costs next to nothing."""
    if efficiency < _LEAST_EFFICIENCY:
        raise Declined(f"its proposals were worth only {efficiency:.1%} of their number")
    each = run.chains * run.draws * (target.cost + 15 * target.hidden + _OVERHEAD)
    needed = np.ceil(0.75 / efficiency**1.5 - 0.35)
    return int(np.clip(min(_UNNOTICED // each, np.ceil(2.5 / efficiency)), needed, _MOST_THINNING))


def run_chains(
    run: Run, target: Target, proposal: Proposal, thinning: int, report: Callable[[float], None]
) -> Chains:
    """One long chain, cut into several: it starts afresh whenever a high weight is accepted."""
    from inference.methods.acceptance import accept

    kept_in_all = run.chains * run.draws
    total = _BURN_IN + kept_in_all * thinning
    step = -(-total // -(-total // target.batch))
    kept: dict[str, Array] = {}
    held: dict[str, Array] = {}
    height, filled = -np.inf, 0
    batches, moves = [], []
    for start in range(0, total, step):
        report(start / total)
        count = min(step, total - start)
        batch, drawn = weigh(target, proposal, count, run.rng)
        states = accept(batch.log_weights, -run.rng.standard_exponential(count), height)
        since = start + np.arange(1, count + 1) - _BURN_IN
        chosen = states[(since > 0) & (since % thinning == 0)]
        if not held and (chosen < 0).any():
            raise Declined("its first proposals all had zero density")
        for name, values in (drawn | {_POINTS: batch.points}).items():
            if name not in kept:  # With the draws of each entry together, as they will be stored.
                kept[name] = np.moveaxis(np.empty((*values.shape[1:], kept_in_all)), -1, 0)
            own = kept[name][filled : filled + len(chosen)]
            own[:] = np.moveaxis(np.moveaxis(values, 0, -1).take(chosen, axis=-1), -1, 0)
            own[chosen < 0] = held.get(name, 0)
            if states[-1] >= 0:
                held[name] = values[states[-1]].copy()
        height = batch.log_weights[states[-1]] if states[-1] >= 0 else height
        filled += len(chosen)
        batches.append(batch)
        moves.append(states == np.arange(count))
    proposals = Weighted(
        np.concatenate([b.points for b in batches]),
        np.concatenate([b.log_weights for b in batches]),
    )
    rates = np.concatenate(moves)[_BURN_IN:].reshape(run.chains, -1).mean(axis=1)
    return Chains(kept.pop(_POINTS), kept, proposals, rates, thinning)
