"""The planner's routes as densities with known modes, for methods that draw in their own way."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.attempt import Attempt, Improper
from bayesd.inference.graph.operations import logsumexp
from bayesd.inference.model.distributions.location_scale import LOG_ROOT_TWO_PI
from bayesd.inference.model.target import Declined, Target
from bayesd.inference.optimise.mode_search import ModeSearch
from bayesd.inference.optimise.newton import Mode
from bayesd.inference.routes.route import ProposalRoute, first_to_pass
from bayesd.schemas.errors import FitError

# The grid of `quadrature`: close steps near the mode, and a reach of about 200 standard deviations.
_STEPS = np.arange(-120, 121) / 20
_QUADRATURE_ERROR = 1e-7


def first_to_serve[T](
    attempt: Attempt, candidates: Iterable[ProposalRoute[Any]], use: Callable[[ModeSearch], T]
) -> T:
    """Returns what `use` makes of the first route's modes that it does not decline.

    Raises `Declined` if it declines all, and `FitError` if there is no posterior.
    """
    try:
        return first_to_pass(attempt, candidates, lambda route: use(route.search(attempt)))[1]
    except Improper as error:
        raise FitError(f"{error.cautions[0].message} {error.cautions[0].remedy}") from None


def log_constant(found: ModeSearch, rng: np.random.Generator) -> float:
    """Returns what a target's log weights lack, to have the marginal likelihood as their mean.

    It is zero unless the target is collapsed. Raises `Declined` if there is then no mode, or if the
    weights disagree with the plain model.
    """
    from bayesd.inference.latent.collapsed import LOG_WEIGHT, Collapsed

    target = found.target
    if not isinstance(target, Collapsed):
        return 0
    if target.dimension and not found.modes:
        raise Declined("no peak was found")
    points = np.tile(found.modes[0].point if found.modes else np.zeros(0), (64, 1))
    drawn = target.weigh(points, rng)[1]
    latent = {
        variable.name: drawn[variable.name] for variable in target.decomposition.structure.latent
    }
    gaps = target.decomposition.joint(points, latent) - drawn[LOG_WEIGHT]
    gaps = gaps[np.isfinite(gaps)]
    if not len(gaps) or np.ptp(gaps) > 0.01:
        raise Declined("its arithmetic did not agree with the model's own density")
    stretch = sum(np.linalg.slogdet(mix[:, columns])[1] for columns, mix in target.form.changes)
    return float(np.median(gaps) + stretch + target.hidden * LOG_ROOT_TWO_PI)


def quadrature(found: ModeSearch) -> tuple[Array, Array] | None:
    """Returns points and log weights that integrate an exact target of one dimension, or none.

    Returns None for any other target, and for one with several modes or too rough for the grid.
    """
    target = found.target
    if not target.exact or target.dimension > 1:
        return None
    if not target.dimension:
        return np.zeros((1, 0)), target(np.zeros((1, 0)))
    if len(found.modes) != 1 or not found.peaks:
        return None
    return _trapezoids(target, found.peaks[0])


def _trapezoids(target: Target, mode: Mode) -> tuple[Array, Array] | None:
    """The trapezoid rule in t, at sinh(t) sds from the mode; None unless half the points agree."""
    width = abs(mode.factor.item())
    points = mode.point + width * np.sinh(_STEPS)[:, None]
    log_weights = target(points) + np.log(width * np.cosh(_STEPS) * (_STEPS[1] - _STEPS[0]))
    shares = np.exp(log_weights - logsumexp(log_weights))
    error = abs(2 * shares[::2].sum() - 1) + shares[0] + shares[-1]
    kept = shares > 1e-30
    return (points[kept], log_weights[kept]) if error < _QUADRATURE_ERROR else None
