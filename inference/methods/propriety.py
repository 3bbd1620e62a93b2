"""Looks, along rays from the highest mode, for a direction in which the mass has no end."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike

from inference.arrays import Array
from inference.methods.convergence import MOST_NAMED
from inference.methods.modes import Mode
from inference.methods.target import Target
from inference.model.graph import parameters_of
from schemas.errors import listing
from schemas.results import Caution

# The log of a value, about 1e100, that no data call for.
_ENDLESS_LOG = 230
_TRUSTED_LOG = 20


def improper(names: list[str]) -> Caution:
    return Caution(
        code="improper",
        message=f"There is no posterior: the data do not bound {listing(names)}, and neither do "
        "the priors. Collinear predictors, a perfectly separated outcome, or a flat prior on a "
        "rate of decay or on the log of a group scale can cause this.",
        parameters=names[:MOST_NAMED],
        remedy="Give these parameters proper priors, such as Normal(0, 2.5), or drop a predictor.",
    )


def check(target: Target, modes: list[Mode]) -> list[Caution]:
    flat = [name for name, variable in target.model.variables.items() if not variable.prior.proper]
    if not (free := flat or parameters_of(*target.model.potentials)):
        return []
    # Under proper priors, a climb that never settled has more likely been led off by rounding.
    top = max(modes, key=lambda mode: (mode.settled and not flat, mode.log_density))
    if escaped := _escaped(target, top):
        return [improper(escaped)]
    rays = _rays(top)
    distances = _far(top, rays) if flat else _within_digits(target, rays, _far(top, rays))
    level = _level_with_top(target, top, rays) if flat else ()
    ray = next(chain(level, _endless(target, top, rays, distances)), None)
    if ray is None:
        return []
    moving = target.space.owners(np.abs(ray) > 0.01 * np.abs(ray).max())
    return [improper([name for name in moving if name in free] or free)]


def _escaped(target: Target, top: Mode) -> list[str]:
    """Positive parameters with flat priors that a climb took to the edge of overflow."""
    far = [] if top.settled else target.space.owners(top.point > _ENDLESS_LOG)
    return [name for name in far if target.space.variables[name].prior.name == "HalfFlat"]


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


def _far(top: Mode, rays: Array) -> Array:
    """For each ray: distances that end far out both in sds and in the parameters' own size."""
    sds = np.linalg.norm(np.linalg.solve(top.factor, rays.T), axis=0)
    own_size = 1e-6 * (1 + np.abs(top.point).max()) / np.abs(rays).max(axis=1)
    end = 1e12 * np.maximum(1 / sds, own_size)
    # The steps are short at first, as the log of a scale overflows within hundreds of them.
    first = np.tile(np.geomspace(30, 300, 8)[:-1], (len(rays), 1))
    return np.concatenate([first, np.geomspace(300, end, 25, axis=1)], axis=1)


def _within_digits(target: Target, rays: Array, distances: Array) -> Array:
    """Shortened, as a density written by hand is mostly rounding error once a scale is huge."""
    bounded = np.zeros(target.dimension, dtype=bool)
    for name, variable in target.space.variables.items():
        bounded[target.space.slices[name]] = any(variable.prior.bounds())
    reach = np.abs(rays * bounded).max(axis=1, keepdims=True) * distances[:, -1:]
    return np.asarray(distances / np.maximum(1, reach / _TRUSTED_LOG))


def _along(target: Target, top: Mode, rays: Array, distances: ArrayLike) -> Array:
    """The log density for each ray, at distances that are shared or its own."""
    points = top.point + rays[:, None] * np.asarray(distances)[..., None]
    return target(points.reshape(-1, len(top.point))).reshape(points.shape[:2])


def _level_with_top(target: Target, top: Mode, rays: Array) -> Iterator[Array]:
    """A proper posterior may be very wide, but it falls off within dozens of its own sds."""
    floor = top.log_density - 2
    for ray in rays[(_along(target, top, rays, [10, 20, 40, 100]) > floor).all(axis=1)]:
        sds = float(np.linalg.norm(np.linalg.solve(top.factor, ray)))
        far = np.geomspace(30, max(100, min(100 / sds, 1e12)), 8)
        heights = _along(target, top, ray[None], far)
        if (heights[np.isfinite(heights)] > floor).all():
            yield ray


def _endless(target: Target, top: Mode, rays: Array, far: Array) -> Iterator[Array]:
    """However far below the mode it lies, an endless shelf or ramp holds infinite mass.

    A prior that is flat in the log of a group scale makes one, as the scale goes to zero; so does
    one that is flat in a rate of decay or in degrees of freedom. The mass between a distance and
    its double must be falling where the numbers give out.
    """
    last = np.zeros((len(rays), 1), dtype=int)
    for step in (16, 8, 4, 2, 1):  # A bisection, for the furthest distance with a finite density.
        tried = np.take_along_axis(far, last + step, 1)
        last += step * np.isfinite(_along(target, top, rays, tried))
    distances = np.take_along_axis(far, np.maximum(last, 3) + np.arange(-3, 1), 1)
    masses = _along(target, top, rays, distances) + np.log(distances)
    with np.errstate(invalid="ignore"):
        # In a huge log density, a fall could be lost to rounding.
        rising = (np.diff(masses) > -1e-3) & (masses[:, 1:] > -1e12)
    yield from rays[rising.all(axis=1)]
