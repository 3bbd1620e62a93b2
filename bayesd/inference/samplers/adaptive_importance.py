"""Adaptive importance sampling: proposals are weighed against a target, and refitted to it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import batched
from typing import Self

import numpy as np

from bayesd.inference import costs
from bayesd.inference.arrays import Array, or_impossible
from bayesd.inference.effort import spend
from bayesd.inference.model.target import Declined, Target
from bayesd.inference.optimise.mode_search import ModeSearch
from bayesd.inference.optimise.newton import probed
from bayesd.inference.parallel import SHARES, in_threads
from bayesd.inference.run import Run
from bayesd.inference.samplers.proposals import Proposal
from bayesd.inference.statistics import psis

_GOOD_EFFICIENCY = 0.85
_MOST_ROUNDS = 8
_MOST_COMPONENTS = 4
_MOST_PROBED_DIMENSIONS = 6


@dataclass(frozen=True)
class Weighted:
    """Proposals with their importance weights."""

    points: Array
    log_weights: Array

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Returns several batches as one, in their order."""
        points = np.concatenate([part.points for part in parts])
        return cls(points, np.concatenate([part.log_weights for part in parts]))

    @property
    def weights(self) -> Array:
        """The importance weights, normalised to add to 1."""
        weights = np.exp(self.log_weights - self.log_weights.max())
        return np.asarray(weights / weights.sum())

    @property
    def efficiency(self) -> float:
        """The effective sample size as a share of the proposals; 0 if none has any density."""
        return float(np.fmax(1 / np.square(self.weights).sum() / len(self.points), 0))

    @cached_property
    def pareto_k(self) -> float:
        """The PSIS shape of the weights' tail; NaN if the largest weights are all the same."""
        return psis.pareto_k(self.log_weights)

    def tempered(self) -> Array:
        """Returns normalised weights, flattened until enough draws count to fit a proposal to."""
        enough = min(0.3, 10 * (2 + self.points.shape[1]) / len(self.points))
        for power in 0.6 ** np.arange(30):
            if (flatter := Weighted(self.points, power * self.log_weights)).efficiency >= enough:
                break
        return flatter.weights


def first_proposal(found: ModeSearch) -> Proposal:
    """Returns a mixture that covers a search's modes and plateaus.

    Raises `Declined` if the search is incomplete or did not settle.
    """
    target, modes = found.target, found.modes
    if not found.complete:
        raise Declined("the search kept on finding new modes")
    if target.dimension <= _MOST_PROBED_DIMENSIONS:
        modes = [probed(target, mode) for mode in modes]
    if target.dimension and not (modes and all(mode.settled for mode in modes)):
        raise Declined("the search for a mode did not settle")
    covers = [plateau.beside(modes[0]) for plateau, _ in found.plateaus]
    return Proposal.at_modes(modes + covers, target.dimension)


def weigh(
    target: Target, proposal: Proposal, count: int, rng: np.random.Generator, *, whole: bool = True
) -> tuple[Weighted, dict[str, Array]]:
    """Returns weighted proposals and, drawn with each, the variables that were integrated out.

    Unless `whole`, those are drawn only if the weights need them.
    """
    points = proposal.draw(count, rng)
    density, drawn = (
        target.weigh(points, rng) if whole or not target.exact else (target(points), {})
    )
    log_weights = density - proposal.log_density(points) if target.dimension else density
    return Weighted(points, or_impossible(log_weights)), drawn


def proposal_cost(target: Target) -> float:
    """Roughly the nanoseconds that drawing and weighing one proposal take."""
    return target.cost + costs.LATENT_ENTRY * target.hidden + costs.PROPOSAL


def weigh_in_batches(
    target: Target,
    proposal: Proposal,
    count: int,
    rng: np.random.Generator,
    report: Callable[[float], None] = lambda _: None,
    *,
    whole: bool = True,
) -> Iterator[tuple[Weighted, dict[str, Array]]]:
    """Yields what `weigh` gives for `count` proposals in all, a batch at a time.

    Each batch has a generator of its own, so the draws are the same on any number of cores.
    """
    together = SHARES if count * proposal_cost(target) > SHARES * costs.WORTH_A_THREAD else 1
    turns = -(-count // (together * target.batch))
    sizes = np.diff(np.arange(turns * together + 1) * count // (turns * together)).tolist()
    batches = zip(sizes, rng.spawn(len(sizes)), strict=True)
    for turn, parts in enumerate(batched(batches, together)):
        report(turn / turns)
        yield from in_threads(lambda part: weigh(target, proposal, *part, whole=whole), parts)


def pilot(
    target: Target, proposal: Proposal, rng: np.random.Generator, count: int | None = None
) -> Weighted:
    """Returns a trial sample of weighted proposals; by default as many as tuning needs."""
    count = count or int(
        np.clip(costs.UNNOTICED / proposal_cost(target), 300, 1500) + 4 * target.dimension**2
    )
    spend(costs.PROPOSAL_FIT + count * proposal_cost(target))
    batches = weigh_in_batches(target, proposal, count, rng, whole=False)
    return Weighted.joined([part for part, _ in batches])


def improved(proposal: Proposal, weighted: Weighted, *, richer: bool) -> Proposal:
    """Returns a proposal refitted to its own weighted draws.

    A single component is warped. With `richer`, a warped one or a mixture gains a component, if the
    draws are enough to fit it.
    """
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
    """Refits a proposal for as long as that pays. Returns the best, with its trial sample."""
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
