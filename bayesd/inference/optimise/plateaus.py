"""Finds mass that lies on a plateau: far below a mode, but for so long a way that it counts.

Where the likelihood levels off, as it does when a group scale goes to zero, the posterior follows
the prior. A vague prior then makes a plateau with no peak, which climbs and chains both miss.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.graph.operations import logsumexp
from bayesd.inference.model.distributions.location_scale import LOG_ROOT_TWO_PI
from bayesd.inference.model.target import Target
from bayesd.inference.optimise.newton import Mode, climb, within

ENDLESS_LOG = 230
"""The log of a value, about 1e100, that no data call for."""
# This many sds out, a normal density has fallen by twice this much.
_GATE, _DEEPEST = 15, 56
_SDS = np.geomspace(2, 1e8, 64)
_PRIOR_DRAWS = 4000


@dataclass(frozen=True)
class Plateau:
    """A long, low stretch of a density, which runs from the highest mode along one coordinate."""

    axis: Array
    """The direction of one coordinate, away from the mode."""
    edge: float
    """Where it begins, along the axis."""
    cover: Mode
    """A normal density with the mean and the spread of the part that can be computed."""
    log_odds: float
    """The log of that part's mass over that of the highest mode."""
    lost: float
    """The mass past that part, where the target's numbers give out, as a multiple of it."""
    endless: float
    """Likewise, the mass past the numbers of any target."""

    def beside(self, top: Mode) -> Mode:
        """Returns the cover, with its log density set so that its mass is right beside `top`'s."""
        lift = top.log_mass + self.log_odds - self.cover.log_mass
        return replace(self.cover, log_density=self.cover.log_density + lift)

    def holds(self, points: Array) -> Array:
        """Returns, for each point, whether it lies past the plateau's edge."""
        return np.asarray(_places(points, self.axis) > self.edge)

    def share_far_out(self, points: Array) -> float:
        """Returns the share of the points that lie past the plateau's own mean."""
        return float((_places(points, self.axis) > self.cover.point @ self.axis).mean())


def _places(points: Array, axis: Array) -> Array:
    """Each point's position along an axis. Other coordinates may be infinite, so take no part."""
    return np.asarray(points[:, axis != 0] @ axis[axis != 0])


def find(target: Target, peaks: Sequence[Mode]) -> list[Plateau]:
    """Returns the plateaus along each coordinate from the first peak.

    One that holds another peak is left out, unless some of its mass cannot be computed.
    """
    top, tops = peaks[0], np.array([peak.point for peak in peaks])
    spread = np.linalg.norm(top.factor, axis=1)
    rays = np.array([side * ray for side, ray in product((1, -1), np.diag(spread))])
    slow = target(top.point + _GATE * rays) > top.log_density - _DEEPEST
    found = (_follow(target, top, ray) for ray in rays[slow])
    return [
        plateau for plateau in found if plateau and (plateau.lost or not plateau.holds(tops).any())
    ]


def _follow(target: Target, top: Mode, ray: Array) -> Plateau | None:
    """The plateau along a ray from a mode, if there is one.

    It begins where the mass between a distance and its double has stopped falling.
    """
    masses = target(top.point + _SDS[:, None] * ray) + np.log(_SDS)
    risen = masses > np.minimum.accumulate(masses) + 0.1
    if not risen.any():
        return None
    first, sd = int(risen.argmax()), float(np.linalg.norm(ray))
    axis, distances = ray / sd, _SDS[first - 1 :] * sd
    across = _across(target, top, top.point + _SDS[first] * ray, axis == 0)
    points = across.point + (distances - distances[1])[:, None] * axis
    masses = target(points) + np.log(distances * np.log(_SDS[1] / _SDS[0]))
    if not np.isfinite(total := float(logsumexp(masses))):
        return None
    weights, places = np.exp(masses - total), points @ axis
    width = np.sqrt(weights @ np.square(places - weights @ places)) + distances[0] / 10
    height = total - np.log(width) - LOG_ROOT_TWO_PI
    cover = Mode(weights @ points, across.factor + np.diag(np.abs(axis) * width), height, True)
    last = np.flatnonzero(np.isfinite(masses))[-1]
    cut_off = last + 1 < len(masses) and masses[last] > masses.max() - 1
    beyond = _beyond(target, axis, places[0], places[last]) if cut_off else (0, 0)
    return Plateau(axis, places[0], cover, cover.log_mass - top.log_mass, *beyond)


def _across(target: Target, top: Mode, point: Array, free: Array) -> Mode:
    """The other coordinates' mode on a plateau. With no group scale, say, the noise is larger."""
    point, factor = point.copy(), np.zeros_like(top.factor)
    if free.any():
        start = np.diag(1 / np.linalg.norm(np.linalg.inv(top.factor), axis=0)[free])
        found = climb(within(target, point, free), point[None, free], start)
        factor[np.ix_(free, free)] = found[0].factor if found and found[0].settled else start
        point[free] = found[0].point if found else point[free]
    return Mode(point, factor, 0, settled=True)


def _beyond(target: Target, axis: Array, edge: float, end: float) -> tuple[float, float]:
    """A plateau's `lost` and `endless` mass. It follows the prior, so draws of that measure it."""
    with np.errstate(all="ignore"):
        draws = _places(target.prior_points(_PRIOR_DRAWS, np.random.default_rng(0)), axis)
    reached = max(1, int(np.count_nonzero((draws > edge) & (draws <= end))))
    is_log = target.space.bounded[axis != 0].item()
    endless = (draws > max(end, ENDLESS_LOG)).sum() * is_log
    return (draws > end).sum() / reached, endless / reached
