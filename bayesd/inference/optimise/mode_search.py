"""What a search for modes says about a posterior, before and after it is sampled."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Generic

import numpy as np
from scipy import special
from typing_extensions import TypeVar

from bayesd.inference import costs
from bayesd.inference.arrays import Array, Values
from bayesd.inference.checks import convergence
from bayesd.inference.model.model import improper_priors
from bayesd.inference.model.posterior import Posterior
from bayesd.inference.model.target import Declined, Target
from bayesd.inference.optimise import plateaus, propriety
from bayesd.inference.optimise.newton import Mode, climb, evaluations_per_step, probed, widened
from bayesd.inference.optimise.plateaus import Plateau
from bayesd.schemas.results import Caution

MOST_DIMENSIONS = 40
_USUAL_STEPS = 12
_STARTS = (4, 16)
_MOST_ROUNDS = 4
# In more dimensions than this, a search that settles nowhere is too costly to repeat.
_MOST_PERSISTENT = 16
# A mode with less of the mass than this may go unvisited.
SHARE_THAT_MATTERS = 0.01
# A plateau's mass is known only roughly, so it counts from a smaller share.
_PLATEAU_SHARE = 0.004
# The log of a scale that only a prior such as Gamma(0.01, 0.01) would reach.
_ABSURD_LOG = 15
_FAR_LIGHTER = 10
# A fall in log density that parts two peaks, and the share beyond it that a user is told of.
_DIP, _SHARE_TO_MENTION = 0.5, 0.05


def _step_cost(target: Target) -> float:
    return evaluations_per_step(target, target.dimension) * target.cost


def search_cost(target: Target) -> float:
    """Returns the least nanoseconds that a search for a target's modes takes."""
    return _STARTS[0] * _USUAL_STEPS * _step_cost(target)


T_co = TypeVar("T_co", bound=Target, default=Target, covariant=True)


@dataclass(frozen=True)
class ModeSearch(Generic[T_co]):
    """A target's modes, the most massive first, and its plateaus."""

    target: T_co
    modes: list[Mode]
    complete: bool
    """False if further starts kept on finding modes that matter."""
    plateaus: Sequence[tuple[Plateau, float]] = ()
    """Those that matter, each with its computable part's share of the mass."""

    @property
    def peaks(self) -> list[Mode]:
        """The modes at which a climb has settled, the most massive first."""
        return [mode for mode in self.modes if mode.settled]

    @property
    def shares(self) -> Array:
        """Each peak's share of the mass of all peaks, by their normal approximations."""
        return np.asarray(
            special.softmax([mode.log_mass for mode in self.peaks]) if self.peaks else []
        )

    def has_valley(self) -> bool:
        """Whether peaks that matter lie beyond a dip from the first, unlike kinks or shoulders."""
        first, *others = self.peaks
        steps = np.linspace(0, 1, 12)[:, None]
        paths = (self.target(first.point + steps * (own.point - first.point)) for own in others)
        apart = [path.min() < min(path[0], path[-1]) - _DIP for path in paths]
        return bool(self.shares[1:] @ apart > _SHARE_TO_MENTION)

    def require_reach(self) -> None:
        """Raises `Declined` if a plateau has mass that matters past what the target can compute."""
        if any(share * plateau.lost > _PLATEAU_SHARE for plateau, share in self.plateaus):
            raise Declined("its arithmetic did not reach as far as the posterior's tail")

    def missed_plateaus(self, posterior: Posterior) -> list[Caution]:
        """Returns a fault for the first plateau that matters and that the draws do not reach."""
        for plateau, share in self.plateaus:
            points = self.target.space.unconstrain(posterior.spread(4000))
            expected = share * (1 + plateau.lost) / (1 + share * plateau.lost)
            if expected > SHARE_THAT_MATTERS and plateau.share_far_out(points) < expected / 20:
                space, own = self.target.space, plateau.axis != 0
                is_absurd = np.abs(plateau.cover.point[own & space.bounded]).sum() > _ABSURD_LOG
                if plateau.lost or is_absurd:
                    return [propriety.too_vague(space.owners(own))]
                return [convergence.missed_plateau(space.owners(own), expected)]
        return []

    def differing(self) -> list[str]:
        """Returns the names of the variables in which the peaks differ. There must be a peak."""
        first = self.peaks[0]
        gaps = np.abs([mode.point - first.point for mode in self.peaks]).max(axis=0)
        ratio = gaps / np.linalg.norm(first.factor, axis=1)
        return self.target.space.owners(ratio >= min(2, ratio.max()))

    def faults(self, posterior: Posterior, *, mixed: bool) -> list[Caution]:
        """Returns the faults that chains cannot notice: impropriety, or a missed mode or plateau.

        `mixed` says whether the draws passed their own checks.
        """
        unbounded = self.impropriety() or self.missed_plateaus(posterior)
        return unbounded or self._missed_by(posterior, mixed=mixed)

    def _missed_by(self, posterior: Posterior, *, mixed: bool) -> list[Caution]:
        """A fault if there are several modes, and the chains have missed one that matters."""
        peaks = [
            m
            for m, share in zip(self.peaks, self.shares, strict=True)
            if share > SHARE_THAT_MATTERS
        ]
        if not peaks:
            return []
        points = self.target.space.unconstrain(posterior.spread(4000))
        reach = special.chdtri(self.target.dimension, 1e-4)
        with np.errstate(all="ignore"):
            unvisited = [
                mode for mode in peaks if not (mode.squared_distances(points) < reach).any()
            ]
        if len(self.peaks) > 1 and (unvisited or not self.complete or (not mixed and peaks[1:])):
            return [convergence.multimodal(self.differing())]
        # The chains may agree on a mode that the search missed, or shun the tip of a funnel.
        if unvisited and mixed and peaks[0].log_mass > self._log_mass(points) - _FAR_LIGHTER:
            gaps = np.abs(np.median(points, axis=0) - peaks[0].point) / points.std(axis=0)
            return [convergence.multimodal(self.target.space.owners(gaps >= min(3, gaps.max())))]
        return []

    def _log_mass(self, points: Array) -> float:
        """As a mode's, for the normal distribution that matches these draws."""
        entropy = np.linalg.slogdet(np.e * np.atleast_2d(np.cov(points.T)))[1] / 2
        return float(self.target(points[:: len(points) // 64 + 1]).mean() + entropy)

    def impropriety(self) -> list[Caution]:
        """Returns a warning if the posterior is improper, or has real mass at absurd values."""
        if self.modes and (cautions := propriety.check(self.target, self.modes)):
            return cautions
        endless = [
            plateau for plateau, share in self.plateaus if share * plateau.endless > _PLATEAU_SHARE
        ]
        return [propriety.too_vague(self.target.space.owners(p.axis != 0)) for p in endless[:1]]


def for_search(target: Target) -> Target:
    """Returns the same density with a compiled gradient if a search would repay that, or itself."""
    if not target.is_graph or search_cost(target) < costs.WORTH_COMPILING:
        return target
    from bayesd.inference.model.compiled import CompiledTarget  # It loads numba.

    try:
        return CompiledTarget(target)
    except Declined:
        return target


def search_modes[T: Target](
    target: T, rng: np.random.Generator, init: Values | None = None
) -> ModeSearch[T]:
    """Finds a target's modes and plateaus, by Newton's method from scattered starts.

    Raises `FitError` if no start has a finite density.
    """
    found = _search(for_search(target), rng, init)
    if found.peaks[1:]:  # Their masses now matter.
        modes = (widened(found.target, mode) for mode in found.modes)
        found = replace(
            found, modes=sorted(modes, key=lambda m: -m.log_mass if m.settled else np.inf)
        )
    found = with_plateaus(found)
    return ModeSearch(target, found.modes, found.complete, found.plateaus)


def with_plateaus[T: Target](found: ModeSearch[T]) -> ModeSearch[T]:
    """Returns a search with the plateaus added that hold enough of the mass to matter."""
    if not (peaks := found.peaks):
        return found
    level = plateaus.find(found.target, peaks)
    masses = [mode.log_mass for mode in (*peaks, *(plateau.cover for plateau in level))]
    pairs = zip(level, special.softmax(masses)[len(peaks) :], strict=True)
    return replace(found, plateaus=[p for p in pairs if p[1] * (1 + p[0].lost) > _PLATEAU_SHARE])


def _search[T: Target](target: T, rng: np.random.Generator, init: Values | None) -> ModeSearch[T]:
    """Climbs from scattered starts, and from more of them for as long as that finds new modes."""
    count = int(np.clip(costs.MODE_SEARCH * _STARTS[0] / search_cost(target), *_STARTS))
    tolerance = 1e-4 if improper_priors(target.model) else 0.01
    found = ModeSearch(
        target, climb(target, _scatter(target, count, rng, init), None, tolerance), True
    )
    if not found.peaks and target.dimension > _MOST_PERSISTENT:
        return found
    # A search that has not settled may stand on a spike, which has rays of its own.
    fresh = [probed(target, mode) for mode in found.modes]
    doubtful = len(found.modes) != 1 or 2 * found.modes[0].hits < count
    for turn in range(1, _MOST_ROUNDS + 1):
        starts = [_leads(target, peak, rng)[: count // 2] for peak in fresh[:4]]
        starts += [_scatter(target, count * 2**turn, rng, init)] if doubtful else []
        if not sum(map(len, starts)):
            return found
        before = found.peaks
        found = ModeSearch(
            target, climb(target, np.concatenate(starts), None, tolerance, found.modes), True
        )
        novel = [not any(peak is old for old in before) for peak in found.peaks]
        if found.shares[novel].sum() < SHARE_THAT_MATTERS:
            return found
        fresh, doubtful = list(compress(found.peaks, novel)), True
    return ModeSearch(target, found.modes, complete=False)


def _leads(target: Target, peak: Mode, rng: np.random.Generator) -> Array:
    """Points at which the density, followed outward from a peak, has risen again; highest first.

    Rays go along each axis out to ten million standard deviations, toward the peak's mirror
    images, and toward draws from the prior.
    """
    axes = np.diag(np.linalg.norm(peak.factor, axis=1))
    cheap = target.cost * len(axes) < costs.CHEAP_RAYS
    far = np.geomspace(2, 1e7, 64 if cheap else 24)
    mirrors = -2 * np.concatenate([np.diag(peak.point), peak.point[None]])
    toward = np.concatenate([mirrors, target.prior_points(16 if cheap else 4, rng) - peak.point])
    leads, heights = [], []
    for rays, steps in (
        (np.concatenate([axes, -axes]), far),
        (toward, np.linspace(0.125, 1.25, 10)),
    ):
        points = peak.point + rays[:, None] * steps[:, None]
        along = target(points.reshape(-1, target.dimension)).reshape(len(rays), -1)
        lowest = np.minimum.accumulate(along, axis=1)
        risen = np.where(along > lowest + 0.05 + 1e-6 * np.abs(along.clip(-1e300)), along, -np.inf)
        best = np.arange(len(rays)), risen.argmax(axis=1)
        leads.append(points[best])
        heights.append(risen[best])
    height = np.concatenate(heights)
    return np.concatenate(leads)[np.argsort(-height)[: np.isfinite(height).sum()]]


def _scatter(target: Target, count: int, rng: np.random.Generator, init: Values | None) -> Array:
    """Some starts near the prior's middle, some from all over it, and the best of many more."""
    near = target.starts(max(1, count // 4), rng, init)
    pool = _pool(target, 16 * count, rng)
    heights = target(pool)
    pool, heights = pool[np.isfinite(heights)], heights[np.isfinite(heights)]
    best = np.argsort(-heights)
    anywhere = rng.permutation(best[: max(1, len(best) * 3 // 4)])[: (count - len(near)) // 2]
    return np.concatenate([near, pool[anywhere], pool[best[: count - len(near) - len(anywhere)]]])


def _pool(target: Target, least: int, rng: np.random.Generator) -> Array:
    """Draws from the prior. Where each is costly, half are the best of many more, by a sketch."""
    budget = max(costs.START_POOL, least * target.cost)
    sketch = target.sketch() if budget > costs.START_POOL else target
    many = int(
        np.clip(budget / (sketch.cost + costs.PRIOR_COORDINATE * target.dimension), least, 8192)
    )
    pool = target.prior_points(many, rng)
    # Under flat priors there is no telling how far away a mode may be.
    for name, variable in target.space.variables.items():
        if variable.prior.flat:
            pool[:, target.space.slices[name]] *= 10 ** rng.uniform(-0.5, 3, (many, 1))
    if sketch is target or many == least:
        return pool
    plain, rest = pool[: least // 2], pool[least // 2 :]
    return np.concatenate([plain, rest[np.argsort(-sketch(rest))[: least // 2]]])


def affordable_search(target: Target, rng: np.random.Generator) -> ModeSearch | None:
    """Searches for modes beside a Markov chain, which cannot know of one that it never reaches.

    Returns None if the target has discrete coordinates, none or too many, or is too costly.
    """
    if target.space.discrete.any() or not 0 < target.dimension <= MOST_DIMENSIONS:
        return None
    # However many the rows, a chain evaluates the density thousands of times itself.
    budget = max(costs.MODE_SEARCH_BESIDE_CHAIN, costs.MARKOV_CHAIN_EVALUATIONS * target.cost)
    return search_modes(target, rng) if search_cost(target) <= budget else None
