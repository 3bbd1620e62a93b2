"""Looks, along rays from the highest mode, for a direction in which the mass has no end."""

from collections.abc import Iterator
from itertools import batched
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bayesd.inference.arrays import Array
from bayesd.inference.checks.convergence import MOST_NAMED
from bayesd.inference.graph import algebra
from bayesd.inference.graph.nodes import parameters_of
from bayesd.inference.model.model import improper_priors
from bayesd.inference.model.target import Target
from bayesd.inference.optimise.newton import Density, Mode, within
from bayesd.inference.optimise.plateaus import ENDLESS_LOG
from bayesd.schemas.errors import listing
from bayesd.schemas.results import Caution

_TRUSTED_LOG = 20
# A coordinate leads a ray if it moves this share of the most that any does, in sds.
_LEADING = 0.5
# A log likelihood that gains less than this, far out, has levelled off.
_LEVEL = 0.01
# The log of a mass that has fallen this far has come to an end.
_ENDED = 20
_AXES_AT_ONCE = 64


class _Tail(NamedTuple):
    """A ray along which the mass is still not falling where the numbers give out."""

    ray: Array
    leading: Array
    """A mask of the coordinates that lead along it."""
    points: Array
    """The last few with a finite density."""
    heights: Array


def improper(names: list[str]) -> Caution:
    """Returns the warning that neither the data nor the priors bound these parameters."""
    return Caution(
        code="improper",
        message=f"There is no posterior: the data do not bound {listing(names)}, and neither do "
        "the priors. Collinear predictors, a perfectly separated outcome, or a flat prior on a "
        "rate of decay or on the log of a group scale can cause this.",
        parameters=names[:MOST_NAMED],
        remedy="Give these parameters proper priors, such as Normal(0, 2.5), or drop a predictor.",
    )


def too_vague(names: list[str]) -> Caution:
    """Returns the warning that these parameters' priors leave real mass at absurd values."""
    return Caution(
        code="improper",
        message=f"The posterior is all but improper: the data do not bound {listing(names)}, and "
        "the prior is so vague that real mass lies at absurd values, out of any sampler's reach.",
        parameters=names[:MOST_NAMED],
        remedy="Use a prior that rules out absurd values, such as HalfNormal for a scale.",
    )


def check(target: Target, modes: list[Mode]) -> list[Caution]:
    """Returns a warning if the mass has no end along some ray from the highest of these modes.

    Only a model with improper priors or `target +=` terms is looked into. A ridge that curves can
    be missed.
    """
    flat = improper_priors(target.model)
    if not (free := flat or parameters_of(*target.model.potentials)):
        return []
    # Under proper priors, a climb that never settled has more likely been led off by rounding.
    top = max(modes, key=lambda mode: (mode.settled and not flat, mode.log_density))
    if escaped := _escaped(target, top):
        return [improper(escaped)]
    rays = _rays(top)
    distances = _far(top, rays) if flat else _within_digits(target, rays, _far(top, rays))
    for tail in _unending_tails(target, top, rays, distances):
        if not (_ended_by_priors(target, tail) or _ended_by_potentials(target, top, tail.ray)):
            return [improper(_moved(target, tail.ray, free) or free)]
    for ray in _level_with_top(target, top, rays) if flat else ():
        if (names := _moved(target, ray, flat)) and not _ended_by_potentials(target, top, ray):
            return [improper(names)]
    return []


def check_axes(target: Target, point: Array, widths: Array) -> list[Caution]:
    """Returns a warning if the mass has no end along one coordinate whose prior is improper.

    It takes time linear in the number of those, and so suits any dimension.
    """
    space = target.space
    flat = [name for name in improper_priors(target.model) if name in space.slices]
    places = [place for name in flat for place in range(target.dimension)[space.slices[name]]]
    for batch in batched(places, _AXES_AT_ONCE):
        own = list(batch)
        axes = within(target, point, np.isin(np.arange(target.dimension), own))
        top = Mode(point[own], np.diag(widths[own]), 0, settled=False)
        rays = np.diag(np.minimum(widths[own], 2))
        rays = np.concatenate([rays, -rays])
        for ray, *_ in _unending_tails(axes, top, rays, _far(top, rays)):
            whole = np.zeros(target.dimension)
            whole[own] = ray
            at = Mode(point, np.diag(widths), 0, settled=False)
            if not _ended_by_potentials(target, at, whole):
                return [improper(space.owners(whole != 0))]
    return []


def _moved(target: Target, ray: Array, among: list[str]) -> list[str]:
    moving = target.space.owners(np.abs(ray) > 0.01 * np.abs(ray).max())
    return [name for name in moving if name in among]


def _escaped(target: Target, top: Mode) -> list[str]:
    """Positive parameters with flat priors that a climb took to the edge of overflow."""
    far = [] if top.settled else target.space.owners(top.point > ENDLESS_LOG)
    priors = {name: target.space.variables[name].prior for name in far}
    return [name for name, prior in priors.items() if not (prior.proper or prior.flat)]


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
    """Shortens the distances: a density written by hand is mostly rounding at a huge scale."""
    reach = np.abs(rays * target.space.bounded).max(axis=1, keepdims=True) * distances[:, -1:]
    # In even steps, so that the last few are all past the descent to a plateau.
    steps = np.linspace(0, 1, distances.shape[1] + 1)[1:]
    shortened = distances[:, -1:] * _TRUSTED_LOG / np.maximum(reach, _TRUSTED_LOG) * steps
    return np.where(reach > _TRUSTED_LOG, shortened, distances)


def _along(target: Density, top: Mode, rays: Array, distances: ArrayLike) -> Array:
    """The log density for each ray, at distances that are shared or its own."""
    points = top.point + rays[:, None] * np.asarray(distances)[..., None]
    return target(points.reshape(-1, len(top.point))).reshape(points.shape[:2])


def _level_with_top(target: Target, top: Mode, rays: Array) -> Iterator[Array]:
    """The rays along which the density stays level with the mode.

    A proper posterior may be very wide, but it falls off within dozens of its own sds.
    """
    floor = top.log_density - 2
    for ray in rays[(_along(target, top, rays, [10, 20, 40, 100]) > floor).all(axis=1)]:
        sds = float(np.linalg.norm(np.linalg.solve(top.factor, ray)))
        far = np.geomspace(30, max(100, min(100 / sds, 1e12)), 8)
        heights = _along(target, top, ray[None], far)
        if (heights[np.isfinite(heights)] > floor).all():
            yield ray


def _unending_tails(target: Density, top: Mode, rays: Array, far: Array) -> Iterator[_Tail]:
    """The plateaus and ramps that have no end, and so infinite mass however low they lie.

    A prior that is flat in the log of a group scale makes one, as the scale goes to zero; so does
    one that is flat in a rate of decay or in degrees of freedom. The mass between a distance and
    its double must be falling where the numbers give out.
    """
    last = np.zeros((len(rays), 1), dtype=int)
    for step in (16, 8, 4, 2, 1):  # A bisection, for the furthest distance with a finite density.
        tried = np.take_along_axis(far, last + step, 1)
        last += step * np.isfinite(_along(target, top, rays, tried))
    distances = np.take_along_axis(far, np.maximum(last, 3) + np.arange(-3, 1), 1)
    rising = _rising(_along(target, top, rays, distances), distances)
    for ray, own in zip(rays[rising], distances[rising], strict=True):
        # Far below the mode, a slight drift in other coordinates can lift a tail that falls.
        sds = np.abs(ray) / np.linalg.norm(top.factor, axis=1)
        leading = sds > _LEADING * sds.max()
        points = top.point + ray * np.where(leading, own[:, None], own[-1])
        heights = target(points)
        if _rising(heights, own):
            yield _Tail(ray, leading, points, heights)


def _rising(heights: Array, distances: Array) -> Array:
    masses = heights + np.log(distances)
    with np.errstate(invalid="ignore"):
        # In a huge log density, a fall could be lost to rounding.
        return np.asarray(((np.diff(masses) > -1e-3) & (masses[..., 1:] > -1e12)).all(axis=-1))


def _ended_by_potentials(target: Target, top: Mode, ray: Array) -> bool:
    """Whether a prior written with `target +=` falls off in the end, as a mixture does."""
    model, space = target.model, target.space
    own = [
        p
        for p in model.potentials
        if not p.rows and space.variables.keys() >= set(parameters_of(p))
    ]
    sds = np.abs(ray) / np.linalg.norm(top.factor, axis=1)
    leading = sds > _LEADING * sds.max()
    if not set(space.owners(leading)) <= set(parameters_of(*own)):
        return False
    ray, distances = ray * leading, np.geomspace(1, 1e40, 400)
    distances = distances[distances * np.abs(ray * space.bounded).max() <= _TRUSTED_LOG]
    prior = Target(model, space, algebra.add([algebra.total(each) for each in own]))
    masses = _along(prior, top, ray[None], distances)[0] + np.log(distances)
    masses = masses[np.isfinite(masses)]
    return bool(len(masses) and masses[-1] < masses.max() - _ENDED)


def _ended_by_priors(target: Target, tail: _Tail) -> bool:
    """Whether a tail is that of proper priors, such as Gamma(0.001, 0.001), and so has an end."""
    model, variables = target.model, target.space.variables
    names = target.space.owners(tail.leading)
    known = {name: v for name, v in variables.items() if set(v.parents) <= variables.keys()}
    if not all(name in known and known[name].prior.proper for name in names):
        return False
    prior = Target(model, target.space, algebra.add([v.log_prior() for v in known.values()]))
    likelihood = tail.heights - prior(tail.points)
    return bool(likelihood[-1] < likelihood[0] + _LEVEL)
