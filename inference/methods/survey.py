"""What a search for modes says about a posterior, before and after it is sampled."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, compress

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from inference.arrays import Array, Values
from inference.methods import convergence
from inference.methods.modes import Mode, climb, evaluations_per_step, probed
from inference.methods.target import Target
from inference.posterior import Posterior
from schemas.errors import listing
from schemas.results import Caution

MOST_DIMENSIONS = 40
_USUAL_STEPS = 12
# Nanoseconds that the search may take where its size is a matter of choice.
_BUDGET = 2e7
_POOL_BUDGET = 5e5
_STARTS = (4, 16)
_MOST_ROUNDS = 4
# A mode with less of the mass than this may go unvisited.
_SHARE_THAT_MATTERS = 0.01
# The log of a value, about 1e100, that no data call for.
_ENDLESS_LOG = 230


def survey_cost(target: Target) -> float:
    """The least nanoseconds that it takes."""
    return _STARTS[0] * _USUAL_STEPS * evaluations_per_step(target.dimension) * target.cost


@dataclass(frozen=True)
class Survey:
    target: Target
    modes: list[Mode]
    complete: bool
    """False if further starts kept on finding modes that matter."""

    @property
    def peaks(self) -> list[Mode]:
        return [mode for mode in self.modes if mode.settled]

    @property
    def shares(self) -> Array:
        """Of the peaks, by their normal approximations."""
        return np.asarray(
            special.softmax([mode.log_mass for mode in self.peaks]) if self.peaks else []
        )

    def differing(self) -> list[str]:
        """The variables in which the peaks differ."""
        first = self.peaks[0]
        gaps = np.abs([mode.point - first.point for mode in self.peaks]).max(axis=0)
        ratio = gaps / np.linalg.norm(first.factor, axis=1)
        return self._owners(ratio >= min(2, ratio.max()))

    def _owners(self, coordinates: Array) -> list[str]:
        return list(
            dict.fromkeys(map(self.target.space.owner, np.flatnonzero(coordinates).tolist()))
        )

    def faults(self, posterior: Posterior, *, mixed: bool) -> list[Caution]:
        """What is wrong with a Markov chain's draws that it could not have noticed itself."""
        return self.impropriety() or self._missed_by(posterior, mixed=mixed)

    def _missed_by(self, posterior: Posterior, *, mixed: bool) -> list[Caution]:
        """A fault if there are several modes, and the chains have missed one that matters."""
        peaks = [
            m
            for m, share in zip(self.peaks, self.shares, strict=True)
            if share > _SHARE_THAT_MATTERS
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
        if unvisited and mixed:  # The chains agree on a mode that the search ranked as negligible.
            gaps = np.abs(np.median(points, axis=0) - peaks[0].point) / points.std(axis=0)
            return [convergence.multimodal(self._owners(gaps >= min(3, gaps.max())))]
        return []

    def impropriety(self) -> list[Caution]:
        """A fault if, under flat priors, the density stays level far out in some direction."""
        flat = [name for name, v in self.target.model.variables.items() if not v.prior.proper]
        if not flat or not self.modes:
            return []
        top = max(self.modes, key=lambda mode: mode.log_density)
        if escaped := self._escaped(top):
            return [improper(escaped)]
        rays = _rays(top)
        ray = next(chain(self._level_with_top(top, rays), self._on_a_shelf(top, rays)), None)
        if ray is None:
            return []
        moving = self._owners(np.abs(ray) > 0.01 * np.abs(ray).max())
        return [improper([name for name in moving if name in flat] or flat)]

    def _escaped(self, top: Mode) -> list[str]:
        """Positive parameters with flat priors that a climb took to the edge of overflow."""
        variables = self.target.space.variables
        far = self._owners(top.point > _ENDLESS_LOG)
        return [n for n in far if variables[n].prior.name == "HalfFlat" and not top.settled]

    def _along(self, top: Mode, rays: Array, distances: ArrayLike) -> Array:
        """The log density for each ray and distance."""
        points = top.point + rays[:, None] * np.reshape(distances, (-1, 1))
        return self.target(points.reshape(-1, len(top.point))).reshape(points.shape[:2])

    def _level_with_top(self, top: Mode, rays: Array) -> Iterator[Array]:
        """A proper posterior may be very wide, but it falls off within dozens of its own sds."""
        floor = top.log_density - 2
        for ray in rays[(self._along(top, rays, [10, 20, 40, 100]) > floor).all(axis=1)]:
            sds = float(np.linalg.norm(np.linalg.solve(top.factor, ray)))
            far = np.geomspace(30, max(100, min(100 / sds, 1e12)), 8)
            heights = self._along(top, ray[None], far)
            if (heights[np.isfinite(heights)] > floor).all():
                yield ray

    def _on_a_shelf(self, top: Mode, rays: Array) -> Iterator[Array]:
        """However far below the mode it lies, an endless shelf holds infinite mass.

        A prior that is flat in the log of a group scale makes one, as the scale goes to zero. One
        that is flat in degrees of freedom makes a ramp, as the Jacobian of their log grows.
        """
        near = self._along(top, rays, [60, 80, 100])
        with np.errstate(invalid="ignore"):
            first, second = np.diff(near).T
            level = (np.abs(second - first) < 0.05) & (second > -0.02)
        for ray, shelf in zip(rays[level], near[level, 0], strict=True):
            heights = self._along(top, ray[None], np.geomspace(100, 1e12, 100))
            if (heights[np.isfinite(heights)] > shelf - 2).all():
                yield ray


def _rays(top: Mode) -> Array:
    """Steps of about one sd from a mode: along its axes, each coordinate, and away from zero."""
    axes, lengths, _ = np.linalg.svd(top.factor)
    spread = np.linalg.norm(top.factor, axis=1)
    rays = np.concatenate([(axes * lengths).T, top.factor.T, np.diag(spread), top.point[None]])
    rays = np.concatenate([rays, -rays])
    sds = np.linalg.norm(np.linalg.solve(top.factor, rays.T), axis=0)
    rays = rays[sds > 0] / sds[sds > 0, None]
    # Logs of scales would overflow, and a flat direction may have been stretched without end.
    return np.asarray(rays / np.maximum(1, np.abs(rays).max(axis=1, keepdims=True) / 2))


def improper(names: list[str]) -> Caution:
    return Caution(
        code="improper",
        message=f"There is no posterior: the data do not bound {listing(names)}, and neither do "
        "the flat priors. Collinear predictors, a perfectly separated outcome, or a flat prior on "
        "the log of a group scale can cause this.",
        parameters=names[: convergence.MOST_NAMED],
        remedy="Give these parameters proper priors, such as Normal(0, 2.5), or drop a predictor.",
    )


def survey(target: Target, rng: np.random.Generator, init: Values | None = None) -> Survey:
    """Climbs from scattered starts, and from more of them for as long as that finds new modes."""
    count = int(np.clip(_BUDGET * _STARTS[0] / survey_cost(target), *_STARTS))
    flat = not all(variable.prior.proper for variable in target.model.variables.values())
    tolerance = 1e-4 if flat else 0.01
    found = Survey(target, climb(target, _scatter(target, count, rng, init), None, tolerance), True)
    # A search that has not settled may stand on a spike, which has rays of its own.
    fresh = [probed(target, mode) for mode in found.modes]
    doubtful = len(found.modes) != 1 or 2 * found.modes[0].hits < count
    for turn in range(1, _MOST_ROUNDS + 1):
        starts = [_leads(target, peak, rng)[: count // 2] for peak in fresh[:4]]
        starts += [_scatter(target, count * 2**turn, rng, init)] if doubtful else []
        if not sum(map(len, starts)):
            return found
        before = found.peaks
        found = Survey(
            target, climb(target, np.concatenate(starts), None, tolerance, found.modes), True
        )
        novel = [not any(peak is old for old in before) for peak in found.peaks]
        if found.shares[novel].sum() < _SHARE_THAT_MATTERS:
            return found
        fresh, doubtful = list(compress(found.peaks, novel)), True
    return Survey(target, found.modes, complete=False)


def _leads(target: Target, peak: Mode, rng: np.random.Generator) -> Array:
    """Points at which the density, followed outward from a peak, has risen again; highest first.

    Rays go along each axis out to ten million standard deviations, toward the peak's mirror
    images, and toward draws from the prior.
    """
    axes = np.diag(np.linalg.norm(peak.factor, axis=1))
    cheap = target.cost * len(axes) < 3000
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
        risen = np.where(along > lowest + 0.05 + 1e-6 * np.abs(along), along, -np.inf)
        best = np.arange(len(rays)), risen.argmax(axis=1)
        leads.append(points[best])
        heights.append(risen[best])
    height = np.concatenate(heights)
    return np.concatenate(leads)[np.argsort(-height)[: np.isfinite(height).sum()]]


def _scatter(target: Target, count: int, rng: np.random.Generator, init: Values | None) -> Array:
    """Some starts near the prior's middle, some from all over it, and the best of many more."""
    near = target.starts(max(1, count // 4), rng, init)
    many = int(np.clip(_POOL_BUDGET / (target.cost + 30 * target.dimension), 16 * count, 8192))
    pool = target.prior_points(many, rng)
    # Under flat priors there is no telling how far away a mode may be.
    for name, variable in target.space.variables.items():
        if variable.prior.name == "Flat":
            pool[:, target.space.slices[name]] *= 10 ** rng.uniform(-0.5, 3, (many, 1))
    heights = target(pool)
    pool, heights = pool[np.isfinite(heights)], heights[np.isfinite(heights)]
    best = np.argsort(-heights)
    anywhere = rng.permutation(best[: max(1, len(best) * 3 // 4)])[: (count - len(near)) // 2]
    return np.concatenate([near, pool[anywhere], pool[best[: count - len(near) - len(anywhere)]]])


def affordable_survey(target: Target, rng: np.random.Generator) -> Survey | None:
    """For a Markov chain, which cannot itself know of a mode that it never reaches."""
    if target.space.discrete.any() or not 0 < target.dimension <= MOST_DIMENSIONS:
        return None
    return survey(target, rng) if survey_cost(target) <= 25 * _BUDGET else None
