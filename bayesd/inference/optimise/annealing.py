"""Simulated annealing (Kirkpatrick, Gelatt and Vecchi 1983), with many walkers stepping at once."""

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.graph.evaluator import Program
from bayesd.inference.model.coordinates import POINT
from bayesd.inference.model.target import Target, initial_values
from bayesd.inference.optimise.newton import Mode, climb
from bayesd.inference.run import Run

_WALKERS = 64
_STEPS = 200
"""The steps for each dimension."""
_COLDEST = 0.05
_CLIMBED = 8


def _scattered(run: Run, target: Target) -> Array:
    """The walkers' starts: most from all over the prior, and some from its middle or `init`."""
    near = target.starts(_WALKERS, run.rng, initial_values(run.model, run.sampling.init))
    points = target.prior_points(_WALKERS, run.rng)
    kept = np.isfinite(target(points)) & (np.arange(_WALKERS) % 4 > 0)
    return np.where(kept[:, None], points, near)


def anneal(run: Run, target: Target) -> list[Mode]:
    """Anneals a target, and returns the modes reached by climbs from the best points seen.

    The request's `tune`, if given, is the number of steps.
    """
    rng, steps = run.rng, run.sampling.tune or _STEPS * max(4, target.dimension)
    log_jacobian = Program([target.space.log_jacobian], run.model.table)
    points = best = _scattered(run, target)
    heights = best_heights = target(points)
    widest = np.ptp(np.quantile(points, [0.25, 0.75], axis=0), axis=0) + 1e-3
    scales = np.tile(widest, (_WALKERS, 1))
    hottest = max(10, heights.max() - np.median(heights))
    for step, temperature in enumerate(np.geomspace(hottest, _COLDEST, steps)):
        run.monitor.report("searching", step / steps)
        # One coordinate at a time: by the walker's own scale, or by the gap between two others,
        # which is often that between two peaks.
        moved = np.arange(target.dimension) == rng.integers(target.dimension, size=(_WALKERS, 1))
        own = step % 2 == 0
        gaps = rng.permutation(points) - rng.permutation(points)
        proposed = points + moved * (scales * rng.standard_cauchy((_WALKERS, 1)) if own else gaps)
        reached = target(proposed)
        # Without the Jacobian, the edge of a range would be an endless plain to get lost on.
        gain = (reached - heights) / temperature
        gain += (log_jacobian({POINT: proposed})[0] - log_jacobian({POINT: points})[0])[0]
        accepted = gain > -rng.standard_exponential(_WALKERS)
        points = np.where(accepted[:, None], proposed, points)
        heights = np.where(accepted, reached, heights)
        factors = np.where(moved & own, np.where(accepted, 1.3, 0.85)[:, None], 1)
        scales = np.minimum(scales * factors, widest)
        best = np.where((heights > best_heights)[:, None], points, best)
        best_heights = np.maximum(heights, best_heights)
    chosen = np.argsort(-best_heights)[:_CLIMBED]
    return climb(target, best[chosen], np.diag(np.median(scales[chosen], axis=0)))
