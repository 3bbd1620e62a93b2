"""The highest point of a density, to many digits, and whether it is a true peak."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from bayesd.inference import costs
from bayesd.inference.arrays import Array
from bayesd.inference.checks import convergence
from bayesd.inference.model.coordinates import Space
from bayesd.inference.model.model import Model
from bayesd.inference.model.target import Target, initial_values
from bayesd.inference.optimise import non_smooth
from bayesd.inference.optimise.mode_search import (
    MOST_DIMENSIONS,
    ModeSearch,
    for_search,
    search_cost,
    search_modes,
)
from bayesd.inference.optimise.newton import Density, Mode, climb, composed, within
from bayesd.inference.run import Run
from bayesd.schemas.errors import FitError, listing
from bayesd.schemas.fit import Sampling
from bayesd.schemas.results import Caution

# A step of the search takes the cube of the dimension, to factor the Hessian.
MOST_OPTIMISED = 500
# Times the log density: each makes the search's differences ten times finer than the one before.
_MAGNIFICATIONS = (1e2, 1e4)
# And this makes them over two sds long, to measure the width of a non-smooth optimum.
_WIDE = 0.004


@dataclass(frozen=True)
class Optimum:
    """The highest point that was found, and whether it is a smooth peak, another peak, or none."""

    mode: Mode
    kind: Literal["smooth", "non_smooth", "edge"]
    """At an edge, the density does not fall in some direction: a boundary, a ridge or infinity."""
    flat_directions: Array
    """Those directions, as rows; none at a peak."""


def expected_cost(model: Model, sampling: Sampling) -> float:
    """A first guess at the nanoseconds of a point estimate, from sizes alone."""
    evaluations = 200 * min(model.size, MOST_OPTIMISED) + sampling.chains * sampling.draws
    evaluations += 50_000 * (sampling.optimizer == "annealing")
    return costs.OPTIMISER_ENTRY * evaluations * (model.rows + model.size)


def search(run: Run, target: Target) -> ModeSearch:
    """Finds a target's modes: from many starts in few dimensions, and otherwise from one.

    The search's own target has a gradient where that pays. Raises `NeedsLongQueue` if it is too
    much for a worker of quick jobs.
    """
    target = for_search(target)
    if search_cost(target) > costs.QUICK_JOB:
        run.monitor.expect_long()
    init = initial_values(run.model, run.sampling.init)
    run.monitor.report("searching", 0)
    if target.dimension <= MOST_DIMENSIONS:
        return search_modes(target, run.rng, init)
    start = target.starts(1, run.rng, init)
    return ModeSearch(target, climb(watched(run, target), start), complete=True)


def watched(run: Run, density: Density) -> Density:
    """Returns the density with a report at each call, so that a long search can be canceled."""

    def reported(points: Array) -> Array:
        run.monitor.report("searching", 0)
        return points

    return composed(density, reported)


def highest(modes: Sequence[Mode]) -> Mode:
    """Returns the mode with the highest density. Raises `FitError` if there are none."""
    if not modes:
        raise FitError("The search found no maximum. Give 'init' values near to where it may be.")
    # A search that never settled may have stopped a hair above one that did, on the same hill.
    return max(modes, key=lambda mode: mode.log_density + 0.05 * mode.settled)


def polish(density: Density, coarse: Mode) -> Optimum:
    """Refines a mode to many digits, and tells what kind of optimum it is.

    A smooth peak is known by having the same Hessian however closely it is looked at.
    """
    fine = coarse
    for times in _MAGNIFICATIONS:
        fine = _magnified(density, fine, times)
    axes, stretch, _ = np.linalg.svd(np.linalg.solve(coarse.factor, fine.factor))
    smooth = coarse.settled and fine.settled and bool((np.abs(np.log(stretch)) < 0.4).all())
    if smooth and not len(level := _level_rays(density, fine)):
        return Optimum(fine, "smooth", level)
    if sharp := _non_smooth_optimum(density, fine):
        return Optimum(sharp, "non_smooth", np.zeros((0, len(fine.point))))
    top = replace(fine, factor=coarse.factor, settled=False)
    # A curved ridge falls away from its tangent, but ever less so from close by.
    widening = (coarse.factor @ axes[:, stretch > 3]).T
    suspects = (_level_rays(density, top), widening, coarse.factor.T)
    return Optimum(top, "edge", next(rays for rays in suspects if len(rays)))


def _non_smooth_optimum(density: Density, start: Mode) -> Mode | None:
    found = non_smooth.maximise(density, start)
    if found is None or not found[1].any():
        return None
    top, free = found[0], ~found[1]
    if free.any():
        rest = within(density, top.point, free)
        modes = climb(rest, top.point[None, free], top.factor[np.ix_(free, free)])
        if not modes or polish(rest, modes[0]).kind == "edge":
            return None
    wide = _magnified(density, top, _WIDE)
    return replace(top, factor=wide.factor) if len(_level_rays(density, wide)) == 0 else None


def _magnified(density: Density, mode: Mode, times: float) -> Mode:
    scaled = composed(density, times=times, less=mode.log_density)
    found = climb(scaled, mode.point[None], mode.factor / np.sqrt(times), tolerance=1e-6)
    if not found:
        return replace(mode, settled=False)
    height = mode.log_density + found[0].log_density / times
    return Mode(found[0].point, found[0].factor * np.sqrt(times), height, found[0].settled)


def _level_rays(density: Density, mode: Mode) -> Array:
    """The directions, as rows, in which the density has not fallen within three sds of a mode."""
    axes, lengths, _ = np.linalg.svd(mode.factor)
    own = np.diag(1 / np.linalg.norm(np.linalg.inv(mode.factor), axis=0))
    rays = np.concatenate([(axes * lengths).T, own])
    rays = np.concatenate([rays, -rays])
    # Where the search did not settle, its sds may be so long that a step of one would overflow.
    reach = np.array([3.0] if mode.settled else [3, 0.3, 0.03])
    heights = density((mode.point + reach[:, None, None] * rays).reshape(-1, len(mode.point)))
    heights = heights.reshape(len(reach), -1)
    fallen = np.isfinite(heights) & (heights < mode.log_density - 0.02)
    flat = heights >= mode.log_density - 1e-3
    level = flat[:2].any(axis=0)
    return np.asarray(rays[level if level.any() else flat[-1] & ~fallen.any(axis=0)])


def no_peak(space: Space, optimum: Optimum, remedy: str) -> Caution:
    """Returns the warning for an optimum at an edge, naming the variables that are left free."""
    moved = np.abs(optimum.flat_directions) / np.linalg.norm(optimum.mode.factor, axis=1)
    moving = (moved > 0.3 * moved.max(axis=1, keepdims=True)).any(axis=0)
    names = space.owners(moving)
    return Caution(
        code="no_optimum",
        message=f"There is no peak in {listing(names)}: the highest point is at the edge of the "
        "allowed range, at infinity, or anywhere on a ridge. The estimates are where the search "
        "stopped, and have no standard errors.",
        parameters=names[: convergence.MOST_NAMED],
        remedy=remedy,
    )
