"""The density of a model of one or two parameters, normalised on a grid."""

from dataclasses import dataclass

import numpy as np

from bayesd.inference import costs
from bayesd.inference.analysis.plots.curves import Span, span_of
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.arrays import Array
from bayesd.inference.graph.evaluator import Program
from bayesd.inference.model.distributions.domains import VECTOR
from bayesd.schemas.errors import InputError

# The range of the points along a side, by dimension.
_SIDES = {1: (300, 6000), 2: (50, 300)}
_BATCH = 4096


@dataclass(frozen=True)
class DensityGrid:
    """A posterior density at the points of a grid, and the probability of each point's cell."""

    places: list[int]
    """Of the parameters among the posterior's elements."""
    points: Array
    """(parameters, *sides)"""
    heights: Array
    masses: Array
    discrete: bool

    def central_span(self, axis: int) -> Span:
        """Returns the span of one parameter that holds the middle 98% of the probability."""
        order = np.argsort(self.points[axis], axis=None)
        ends = np.searchsorted(np.cumsum(self.masses.ravel()[order]), [0.01, 0.99])
        low, high = self.points[axis].ravel()[order[ends]]
        return low, high


def density_grid(view: FitView) -> DensityGrid:
    """Returns the model's own density, normalised on a grid around the draws.

    Raises `InputError` unless it has one parameter, or two free and continuous ones.
    """
    variables = view.model.variables.values()
    count = sum(variable.node.size for variable in variables)
    discrete = any(variable.discrete for variable in variables)
    tied = any(v.prior.event and v.prior.support is not VECTOR for v in variables)
    if count > 2 or tied or (discrete and count > 1):
        raise InputError(
            "The density plot needs a model of one parameter, or of two free, continuous ones; "
            f"this has {count:,}. See the posterior and pair plots."
        )
    places = view.posterior.select([variable.name for variable in variables])
    draws = view.posterior.pooled[places]
    side = int(
        np.clip((costs.DENSITY_GRID_ENTRIES / (view.model.rows + 1)) ** (1 / count), *_SIDES[count])
    )
    points, areas = _whole_points(draws[0], side) if discrete else _stretched_points(draws, side)
    log_density = _log_density(view, points.reshape(count, -1)).reshape(areas.shape)
    heights = np.exp(log_density - log_density.max())
    heights /= (heights * areas).sum()
    if not np.isfinite(heights).all():
        raise InputError("The model's density is not finite around its draws.")
    return DensityGrid(places, points, heights, heights * areas, discrete)


def _whole_points(draws: Array, side: int) -> tuple[Array, Array]:
    reach = 3 * np.ptp(draws) + 10
    step = np.ceil(3 * reach / side)
    points = np.arange(draws.min() - reach, draws.max() + reach + 1, step)
    return points[None], np.full(len(points), step)


def _stretched_points(draws: Array, side: int) -> tuple[Array, Array]:
    """Close together among the draws, and reaching far past them, to any mode that they missed."""
    reach = np.interp(side, (50, 300, 6000), (2.5, 4.5, 8))
    steps = np.linspace(-reach, reach, side)
    mesh = np.stack(np.meshgrid(*[steps] * len(draws), indexing="ij"))
    # Along the draws' own axes, or a narrow ridge would fall between the points.
    bulk = np.stack([np.clip(own, *span_of(own, 0.05)) for own in draws])
    scales = np.where(np.ptp(bulk, axis=1) > 0, bulk.std(axis=1), 1)
    r = np.nan_to_num(np.corrcoef(draws)[0, 1]) if len(draws) == 2 else 0
    r = np.clip(r, -1 + 1e-9, 1 - 1e-9)
    axes = scales[:, None] * np.array([[1, 0], [r, np.sqrt(1 - r * r)]])[: len(draws), : len(draws)]
    points = (np.sinh(mesh).T @ axes.T + np.median(draws, axis=1)).T
    cell = np.linalg.det(axes) * (steps[1] - steps[0]) ** len(draws)
    return points, cell * np.cosh(mesh).prod(axis=0)


def _log_density(view: FitView, points: Array) -> Array:
    model = view.model
    program, found = Program([model.log_joint], model.table), np.full(points.shape[1], -np.inf)
    values, at, allowed = {}, 0, np.ones(points.shape[1], dtype=bool)
    for name, variable in model.variables.items():
        own = points[at : at + variable.node.size].T
        values[name], at = own.reshape(-1, *variable.node.shape), at + variable.node.size
        allowed &= variable.prior.support.contains(values[name]).reshape(len(own), -1).all(axis=1)
        if variable.ordered:
            allowed &= (np.diff(own) > 0).all(axis=1)
    # A point outside a prior's bounds could index past the end of a vector.
    prior = Program([model.log_prior()], model.table)({n: v[allowed] for n, v in values.items()})
    allowed[allowed] = prior[0][0] > -np.inf
    kept = np.flatnonzero(allowed)
    for start in range(0, len(kept), _BATCH):
        batch = kept[start : start + _BATCH]
        found[batch] = program({name: value[batch] for name, value in values.items()})[0][0]
    return np.where(np.isnan(found), -np.inf, found)
