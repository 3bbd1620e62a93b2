"""Rough, quick fits that show where a default prior would overrule the data.

No scale that is blind to the response suits every design: a response may turn within a sliver of
a predictor's range, or at the lowest of doses that span decades.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import special

from inference.arrays import Array

# The first fit's priors are this many times the defaults: next to none, but proper.
_WIDE = 1e4
# An estimate this many errors from its prior's centre is one that the data have settled.
_SETTLED = 2
# The least prior sd, as a multiple of the estimate. Under separation the data only bound the
# estimate from one side, so the prior must still do the rest.
_ROOM, _ROOM_IF_UNSETTLED = 2, 0.5
_MOST_STEPS = 60
_LEAST_GAIN = 1e-3


@dataclass(frozen=True)
class Target:
    """A stand-in for the response whose log likelihood is concave in the linear predictor."""

    kind: Literal["normal", "poisson", "binomial"]
    values: Array
    weights: Array
    """Zero in the rows to leave out."""
    unit: float = 1
    """The model's linear predictor for each unit of this one's."""

    def at(self, rows: Array) -> "Target":
        values, weights = self.values[rows], self.weights[rows]
        usable = np.isfinite(values) & np.isfinite(weights) & (weights > 0)
        return Target(
            self.kind, np.where(usable, values, 0), np.where(usable, weights, 0), self.unit
        )

    def terms(self, linear: Array) -> tuple[float, Array, Array]:
        """The log likelihood, and each row's slope and curvature."""
        if self.kind == "normal":
            errors = self.values - linear
            return -self.weights @ errors**2 / 2, self.weights * errors, self.weights
        if self.kind == "poisson":
            mean = variance = cumulant = np.exp(linear)
        else:
            mean = special.expit(linear)
            variance = mean * (1 - mean)
            cumulant = np.maximum(linear, 0) - np.log(np.maximum(mean, 1 - mean))
        height = self.weights @ (self.values * linear - cumulant)
        return height, self.weights * (self.values - mean), self.weights * variance


def least_sds(target: Target, design: Array, start: Array, sds: Array) -> Array:
    """The prior sds, none under `sds`, that leave each coefficient to the data.

    `start` is the linear predictor when every coefficient is at its prior's centre.
    """
    design, start = design * (sds / target.unit), start / target.unit
    estimates, errors = _mode(target, design, start, np.full(len(sds), _WIDE), 0)
    settled = estimates > _SETTLED * errors
    widths = np.where(settled, np.fmax(1, _ROOM * estimates), 1)
    if target.kind != "normal" and (_ROOM_IF_UNSETTLED * estimates > widths).any():
        estimates, _ = _mode(target, design, start, widths, _ROOM_IF_UNSETTLED)
        widths = np.fmax(widths, _ROOM_IF_UNSETTLED * estimates)
    return sds * widths


def _mode(
    target: Target, design: Array, start: Array, widths: Array, room: float
) -> tuple[Array, Array]:
    """The coefficients' sizes and errors, under priors that widen to `room` times the size."""
    point = np.zeros(len(widths))
    height, slopes, curvatures = target.terms(start)
    for _ in range(_MOST_STEPS):
        precisions = np.maximum(widths, room * np.abs(point)) ** -2.0
        information = (design.T * curvatures) @ design
        if not np.isfinite(height + information.sum()):
            return np.zeros(len(widths)), widths
        # The second term keeps duplicated columns invertible, whatever their units.
        information += np.diag(precisions + 1e-13 * information.diagonal())
        covariance = np.linalg.inv(information)
        gradient = slopes @ design - precisions * point
        step = covariance @ gradient
        if target.kind == "normal":
            squares = -2 * target.terms(start + design @ step)[0]
            dispersion = squares / max(int(np.count_nonzero(target.weights)) - len(widths), 1)
            return np.abs(step), np.sqrt(dispersion * covariance.diagonal())
        if step @ gradient < _LEAST_GAIN:
            break
        floor = height - precisions @ point**2 / 2
        for _ in range(_MOST_STEPS):
            height, slopes, curvatures = target.terms(start + design @ (point + step))
            if height - precisions @ (point + step) ** 2 / 2 >= floor:
                break
            step /= 2
        point += step
    return np.abs(point), np.sqrt(covariance.diagonal())


def censored_reach(values: Array, sides: Array) -> float:
    """How far the true values typically lie from the mean of the recorded ones, if normal.

    `sides` is 1 where the true value is higher, -1 where it is lower, and 0 where it was seen.
    """
    seen, spread = sides == 0, float(values.std()) if len(values) else 0
    if seen.all() or not seen.any() or not 0 < spread < np.inf:
        return 0
    # The log likelihood is concave in 1 / sd and mean / sd (Olsen, 1978).
    design = np.column_stack([(values - values.mean()) / spread, -np.ones(len(values))])
    exact, bounds = design[seen], -sides[~seen, None] * design[~seen]
    point, squares = np.array([1.0, 0.0]), exact.T @ exact
    for _ in range(_MOST_STEPS):
        scores = bounds @ point
        hazards = np.sqrt(2 / np.pi) / special.erfcx(-scores / np.sqrt(2))
        gradient = hazards @ bounds - squares @ point + [len(exact) / point[0], 0]
        information = squares + (bounds.T * (hazards * (hazards + scores))) @ bounds
        information[0, 0] += len(exact) / point[0] ** 2
        step = np.linalg.lstsq(information, gradient)[0]
        point += step / max(1, -2 * step[0] / point[0])
        if step @ gradient < _LEAST_GAIN:
            break
    return float(spread * np.hypot(1, point[1]) / point[0])
