"""Metropolis jumps between two modes of one coordinate, which trajectories seldom cross."""

from collections.abc import Iterable, Mapping

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.model.compiled import CompiledDensity

# Of the variance, between two clusters. A normal distribution cut in two has 0.64.
_SEPARATED = 0.85
_TRIAL_POINTS, _LEAST_ACCEPTED = 256, 0.01


def useful_gaps(
    density: CompiledDensity, points: Array, among: Iterable[int], rng: np.random.Generator
) -> dict[int, float]:
    """Returns, by coordinate, the distance between two clusters of these (draws, dimension).

    A coordinate is left out if it cannot change sides alone, as where whole mixtures swap labels.
    """
    found = {}
    for coordinate in among:
        if gap := _gap(points[:, coordinate]):
            trial = points[rng.integers(len(points), size=_TRIAL_POINTS)]
            moved = jumped(density, trial, {coordinate: gap}, rng) != trial
            if moved[:, coordinate].mean() > _LEAST_ACCEPTED:
                found[coordinate] = gap
    return found


def _gap(values: Array) -> float:
    """The distance between the means of the best two clusters; 0 unless they lie well apart."""
    ordered, size = np.sort(values - values.mean()), len(values)
    below = np.arange(1, size)
    gaps = -ordered.cumsum()[:-1] * size / (below * (size - below))
    between = gaps**2 * below * (size - below) / size**2
    return float(gaps[between.argmax()]) if between.max() > _SEPARATED * ordered.var() else 0


def jumped(
    density: CompiledDensity, points: Array, gaps: Mapping[int, float], rng: np.random.Generator
) -> Array:
    """Returns the points after each of these coordinates has tried one jump of its gap.

    The direction is random, so the proposal is symmetric and the posterior is left as it is.
    """
    heights = density(points)[0]
    for coordinate, gap in gaps.items():
        proposed = points.copy()
        proposed[:, coordinate] += rng.choice([-gap, gap], len(points))
        theirs = density(proposed)[0]
        accepted = np.isfinite(theirs) & (theirs - heights > -rng.standard_exponential(len(points)))
        points = np.where(accepted[:, None], proposed, points)
        heights = np.where(accepted, theirs, heights)
    return points
