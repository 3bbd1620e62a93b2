"""Proposals weighed against a target, and refitted to it by those weights."""

from dataclasses import dataclass

import numpy as np

from inference.arrays import Array
from inference.methods.modes import probed
from inference.methods.proposals import Proposal
from inference.methods.run import Run
from inference.methods.survey import Survey
from inference.methods.target import Declined, Target
from inference.statistics import pareto

# In nanoseconds: what a proposal costs besides its density, and what is too little to be noticed.
OVERHEAD = 150
UNNOTICED = 6e6
_GOOD_EFFICIENCY = 0.85
_MOST_ROUNDS = 8
_MOST_COMPONENTS = 4
_MOST_PROBED_DIMENSIONS = 6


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
        """The share of their number that the proposals are worth."""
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


def first_proposal(found: Survey) -> Proposal:
    target, modes = found.target, found.modes
    if not found.complete:
        raise Declined("the search kept on finding new modes")
    if target.dimension <= _MOST_PROBED_DIMENSIONS:
        modes = [mode if mode.settled else probed(target, mode) for mode in modes]
    if target.dimension and not (modes and all(mode.settled for mode in modes)):
        raise Declined("the search for a mode did not settle")
    return Proposal.at_modes(modes, target.dimension)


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
        np.clip(UNNOTICED / (target.cost + OVERHEAD), 300, 1500) + 4 * target.dimension**2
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
    if len(proposal.shares) == 1 and not (richer and proposal.warp):
        return proposal.warped(weighted.points, weights)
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
        if (
            best[1].efficiency >= _GOOD_EFFICIENCY
            or not latest[1].efficiency
            or setbacks > 1 + (best[1].efficiency < 0.5)
        ):
            break
        # A warp comes first, and is refitted for as long as that gains; then components are added.
        stalled = setbacks > 0 or len(latest[0].shares) > 1
        refitted = improved(*latest, richer=stalled and len(latest[0].shares) < most_components)
        latest = (refitted, pilot(target, refitted, run.rng))
        gain = latest[1].efficiency / best[1].efficiency
        setbacks += 1 if gain < 1.1 else 0
        # A small sample overrates tails that are too light, so a near tie goes to the new one.
        best = latest if gain > 0.9 else best
    return best
