"""Finds the modes of a density, by Newton's method from many starts at once.

Derivatives are central differences, taken in coordinates that each step whitens further. So one
batch of points serves a step of all the starts, and the units of the parameters do not matter. A
density with a gradient needs points only along each axis, and any other along each pair of axes.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.numerics import differences

type Density = Callable[[Array], Array]
type Densities = Callable[[Array], Density]
"""From the numbers of some densities to one that takes equally many points for each, in turn."""

_STEP = 0.15
"""The step of the finite differences, in standard deviations."""
_LINE = np.array([16, 4, 2, 1, 0.5, 0.2, 0.05, 0.01, 1e-3, 1e-5])
_PATH = np.array([0, 0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 1])
_STEEP = 25
"""A squared length of the whitened gradient that no mode has, even a non-smooth one."""
_ALL = slice(None)
_MOST_STEPS = 80
_MOST_STALLS = 8
_MOST_CRAWLS = 3
# A mode this far below the best, in log mass, holds too little to matter.
_NEGLIGIBLE = 14


@dataclass
class Mode:
    """Where a climb has ended, with the normal approximation there."""

    point: Array
    factor: Array
    """F, with F F' the covariance of the normal approximation."""
    log_density: float
    settled: bool
    """False where the search was still climbing when it ended."""
    hits: int = 1
    """How many starts have led to it."""

    @property
    def log_mass(self) -> float:
        """The log of its normal approximation's mass, less a constant of the dimension."""
        return self.log_density + float(np.linalg.slogdet(self.factor)[1])

    def squared_distances(self, points: Array) -> Array:
        """Returns each point's squared Mahalanobis distance from the mode."""
        whitened = np.linalg.solve(self.factor, (points - self.point).T)
        return np.asarray(np.square(whitened).sum(axis=0))


def evaluations_per_step(density: Density, dimension: int) -> int:
    """Returns how many values of the density one Newton step takes for one start."""
    has_gradient = hasattr(density, "with_gradient")
    return (2 * dimension if has_gradient else dimension * (dimension + 1)) + len(_LINE)


def _derivatives(
    density: Density, points: Array, factors: Array, values: Array
) -> tuple[Array, Array]:
    """The gradient and minus the Hessian, in each point's whitened coordinates."""
    count, dimension = points.shape
    if with_gradient := getattr(density, "with_gradient", None):
        steps = _STEP * factors.swapaxes(1, 2)
        around = points[:, None] + np.concatenate([steps, -steps], axis=1)
        heights, gradients = with_gradient(around.reshape(-1, dimension))
        gradients[np.isinf(heights)] = np.nan
        ahead, behind = np.split(gradients.reshape(around.shape) @ factors, 2, axis=1)
        falls = (behind - ahead) / (4 * _STEP)
        rises = np.subtract(*np.split(heights.reshape(count, -1), 2, axis=1))
        return rises / (2 * _STEP), falls + falls.swapaxes(1, 2)
    around = points[:, None] + _STEP * differences.stencil(dimension) @ factors.swapaxes(1, 2)
    changes = density(around.reshape(-1, dimension)).reshape(count, -1) - values[:, None]
    gradient, negative_hessian = differences.derivatives(changes, dimension)
    return gradient / _STEP, negative_hessian / _STEP**2


def climb(
    density: Density,
    starts: Array,
    factor: Array | None = None,
    tolerance: float = 0.01,
    known: Sequence[Mode] = (),
) -> list[Mode]:
    """Returns the distinct modes that the starts lead to: settled ones first, by their mass.

    `starts` has the shape (count, dimension), and `factor` is a first guess at a mode's. A climb
    settles once a step gains less than `tolerance` in log density. Modes that are `known` are
    ranked with the new ones, and their `hits` are updated. Negligible modes are left out, and the
    list may be empty.
    """
    count, dimension = starts.shape
    points, values = starts.copy(), density(starts)
    factors = np.tile(0.1 * np.eye(dimension) if factor is None else factor, (count, 1, 1))
    active = np.flatnonzero(np.isfinite(values))
    stalls, crawls = np.zeros((2, count), dtype=int)
    modes = list(known)
    with np.errstate(all="ignore"):
        for _ in range(_MOST_STEPS):
            if not len(active):
                break
            before = values[active]
            moved = _newton_step(density, points[active], factors[active], before, tolerance)
            points[active], factors[active], values[active], done = moved
            stalls[active] = (stalls[active] + 1) * (values[active] - before < tolerance)
            ended = done | (stalls[active] > _MOST_STALLS)
            for start, settled in zip(active[ended], done[ended], strict=True):
                _record(modes, Mode(points[start], factors[start], values[start], bool(settled)))
            peak = max((mode.log_density for mode in modes if mode.settled), default=-np.inf)
            crawls[active] += values[active] - before < (peak - before) / 10
            active = _drop_arrivals(modes, points, values, active[~ended])
            active = _drop_stragglers(density, modes, points, values, active, crawls)
        for start in active:
            _record(modes, Mode(points[start], factors[start], values[start], settled=False))
    ranked = _ranked(modes)
    return [mode for mode in ranked if mode.settled or not _is_on_the_way(density, mode, ranked[0])]


def climb_each(densities: Densities, starts: Array, tolerance: float = 0.01) -> list[Mode]:
    """Climbs many densities at once, each from its own start, and returns where each climb ends."""
    count, dimension = starts.shape
    active, settled = np.arange(count), np.zeros(count, dtype=bool)
    points, values = starts.copy(), densities(active)(starts)
    factors = np.tile(0.1 * np.eye(dimension), (count, 1, 1))
    active = active[np.isfinite(values)]
    for _ in range(_MOST_STEPS):
        if not len(active):
            break
        state = points[active], factors[active], values[active]
        moved = _newton_step(densities(active), *state, tolerance)
        points[active], factors[active], values[active], settled[active] = moved
        active = active[~settled[active]]
    return list(map(Mode, points, factors, values.tolist(), settled.tolist()))


@dataclass(frozen=True)
class Smooth:
    """A density that has a gradient."""

    with_gradient: Callable[[Array], tuple[Array, Array]]

    def __call__(self, points: Array) -> Array:
        """Returns the log density alone."""
        return self.with_gradient(points)[0]


def composed(
    density: Density,
    inner: Callable[[Array], Array] = lambda points: points,
    *,
    free: Array | slice = _ALL,
    times: float = 1,
    less: float = 0,
) -> Density:
    """Returns `times * (density(inner(points)) - less)`, with a gradient if the density has one.

    `inner` may only place the points' coordinates at the `free` ones of longer points.
    """
    if not (original := getattr(density, "with_gradient", None)):
        return lambda points: times * (density(inner(points)) - less)

    def with_gradient(points: Array) -> tuple[Array, Array]:
        values, gradients = original(inner(points))
        return times * (values - less), times * gradients[:, free]

    return Smooth(with_gradient)


def within(density: Density, point: Array, free: Array) -> Density:
    """Returns the density in the `free` coordinates alone, with the others held at a point."""

    def placed(points: Array) -> Array:
        whole = np.tile(point, (len(points), 1))
        whole[:, free] = points
        return whole

    return composed(density, placed, free=free)


def _is_on_the_way(density: Density, stalled: Mode, peak: Mode) -> bool:
    """Whether a search has merely stalled on its way to a known mode, with no valley between."""
    if not peak.settled or stalled.log_density > peak.log_density:
        return False
    path = peak.point + np.linspace(0.05, 0.95, 10)[:, None] * (stalled.point - peak.point)
    return bool(density(path).min() > stalled.log_density - 0.5)


def probed(density: Density, mode: Mode) -> Mode:
    """Returns a mode that did not settle, as at a cliff or a step, with measured widths.

    It is centred between the places along each axis where the density has fallen, and counts as
    settled. A settled mode, or one with a side that never falls, is returned as it is.
    """
    if mode.settled:
        return mode
    dimension = len(mode.point)
    distances = np.geomspace(1e-9, 1e9, 73)
    offsets = np.concatenate([distances, -distances])[:, None, None] * np.eye(dimension)
    heights = density((mode.point + offsets).reshape(-1, dimension)).reshape(2, -1, dimension)
    fallen = heights < mode.log_density - 1
    if not fallen.any(axis=1).all():
        return mode
    widths = distances[fallen.argmax(axis=1)] * np.array([[1], [-1]])
    centre = mode.point + widths.sum(axis=0) / 2
    return Mode(centre, np.diag(np.ptp(widths, axis=0) / 2), mode.log_density, settled=True)


def widened(density: Density, mode: Mode) -> Mode:
    """Returns a mode with the widths over which the density falls, where those are the larger.

    At a non-smooth optimum the Hessian gives far too little.
    """
    if not mode.settled:
        return mode
    sds = np.geomspace(1, 1024, 21)
    offsets = np.concatenate([sds, -sds])[:, None, None] * mode.factor.T
    heights = density((mode.point + offsets).reshape(-1, len(mode.point))).reshape(2, len(sds), -1)
    widths = sds[(heights.min(axis=0) < mode.log_density - 0.5).argmax(axis=0)]
    return replace(mode, factor=mode.factor * np.where(widths > 2, widths, 1))


def _newton_step(
    density: Density, points: Array, factors: Array, values: Array, tolerance: float
) -> tuple[Array, Array, Array, Array]:
    gradient, negative_hessian = _derivatives(density, points, factors, values)
    usable = (np.abs(negative_hessian) < 1e150).all(axis=(1, 2))  # Past that, eigh may overflow.
    negative_hessian[~usable], gradient[~usable] = 100 * np.eye(points.shape[1]), 0
    eigenvalues, axes = np.linalg.eigh(negative_hessian)
    # Below this, a difference is rounding noise. A saddle is left along its own steepest way.
    noise = np.maximum(1e-4, 1e-14 * np.abs(values) / _STEP**2)[:, None]
    stretch = axes / np.sqrt(np.clip(np.abs(eigenvalues), noise, 1e8 * noise))[:, None]
    whitened = np.einsum("sij,si->sj", stretch, gradient)
    saddle = eigenvalues[:, 0] < -0.3
    whitened[:, 0] += saddle * np.copysign(0.5, whitened[:, 0])
    factors = factors @ stretch
    trials = points[:, None] + _LINE[:, None] * np.einsum("sij,sj->si", factors, whitened)[:, None]
    heights = density(trials.reshape(-1, points.shape[1])).reshape(len(points), -1)
    best = np.arange(len(points)), heights.argmax(axis=1)
    gain = np.maximum(heights[best] - values, 0)
    white = (np.abs(np.log(np.abs(eigenvalues))) < 1.5).all(axis=1)
    # Beside a cliff no trial may gain, though the gradient is steep.
    done = usable & white & (gain < tolerance) & (np.square(whitened).sum(axis=1) < _STEEP)
    # Not the old height plus the gain: from a start at -1e20, that sum has no digits left.
    reached = np.maximum(heights[best], values)
    return np.where(gain[:, None] > 0, trials[best], points), factors, reached, done


def _record(modes: list[Mode], found: Mode) -> None:
    if not np.isfinite(found.log_mass):
        return
    for mode in modes:
        near = mode.squared_distances(found.point[None])[0] < 1
        if near and mode.settled >= found.settled and found.log_density < mode.log_density + 1:
            mode.hits += 1
            return
    modes.append(found)


def _drop_arrivals(modes: list[Mode], points: Array, values: Array, active: Array) -> Array:
    """The starts that are still active, without those that have come close to a known mode."""
    for mode in (mode for mode in modes if mode.settled):
        squared = mode.squared_distances(points[active])
        arrived = (squared < 4) & (np.abs(mode.log_density - squared / 2 - values[active]) < 0.3)
        mode.hits += int(arrived.sum())
        active = active[~arrived]
    return active


def _drop_stragglers(
    density: Density, modes: list[Mode], points: Array, values: Array, active: Array, crawls: Array
) -> Array:
    """The active starts, without those that crawl far below the best mode, straight uphill."""
    slow = active[crawls[active] >= _MOST_CRAWLS]
    if not len(slow):
        return active
    crawls[slow] = 0
    peak = max((mode for mode in modes if mode.settled), key=lambda mode: mode.log_density)
    paths = points[slow, None] + _PATH[:, None] * (peak.point - points[slow, None])
    along = density(paths.reshape(-1, points.shape[1])).reshape(len(slow), -1)
    uphill = (np.diff(along) > 0).all(axis=1) & (values[slow] < peak.log_density - _NEGLIGIBLE)
    peak.hits += int(uphill.sum())
    return np.setdiff1d(active, slow[uphill])


def _ranked(modes: list[Mode]) -> list[Mode]:
    """A search that never settled has no reliable mass, so it counts only by its height."""
    settled = sorted((mode for mode in modes if mode.settled), key=lambda mode: -mode.log_mass)
    kept = [mode for mode in settled if mode.log_mass > settled[0].log_mass - _NEGLIGIBLE]
    peak = max((mode.log_density for mode in kept), default=-np.inf)
    climbing = sorted((mode for mode in modes if not mode.settled), key=lambda m: -m.log_density)
    floor = max(peak - _NEGLIGIBLE / 2, climbing[0].log_density - _NEGLIGIBLE) if climbing else 0
    return kept + [mode for mode in climbing if mode.log_density > floor][:8]
