"""The M-splines of a baseline hazard (Ramsay 1988), and what they are learnt from."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayesd.inference.arrays import Array

_CUBIC = 3
LEAST_SIZE = _CUBIC + 1
# Ties that take this share of those at risk shrink a log hazard ratio by about half as much.
_HEAVY_TIES = 0.02
# In rows. A spline to which nobody is exposed, in a gap between entries, keeps a finite height.
_LEAST_EXPOSURE = 0.1


@dataclass(frozen=True)
class FollowUp:
    """Rows that were each at risk from `entry` to `exit`, and count `weights` times."""

    entry: Array
    exit: Array
    events: Array
    """Whether each row had its event, at its exit."""
    weights: Array

    def __getitem__(self, rows: Array) -> Self:
        return type(self)(self.entry[rows], self.exit[rows], self.events[rows], self.weights[rows])

    def event_times(self) -> tuple[Array, Array]:
        """Returns the distinct times of events in order, and the weight of the events at each."""
        times, places = np.unique(self.exit[self.events], return_inverse=True)
        return times, np.bincount(places, self.weights[self.events], len(times))

    def at_risk(self, times: Array) -> Array:
        """Returns the weight of the rows that had entered, and not left, just before each time."""

        def before(ends: Array) -> Array:
            order = np.argsort(ends)
            totals = np.concatenate([[0], np.cumsum(self.weights[order])])
            return totals[np.searchsorted(ends[order], times)]

        entry = np.minimum(self.entry, np.nextafter(self.exit, -np.inf))
        return np.asarray(before(entry) - before(self.exit))

    def kaplan_meier(self) -> tuple[Array, Array]:
        """Returns the times of events, and the estimated share that outlasts each."""
        times, counts = self.event_times()
        return times, np.cumprod(1 - counts / np.maximum(self.at_risk(times), counts))

    def rounding(self) -> float:
        """Returns the step to which the times seem rounded, if ties are heavy enough to matter."""
        times, counts = self.event_times()
        tied = np.maximum(counts - 1, 0) / np.maximum(self.at_risk(times), counts)
        if len(times) < 2 or np.average(tied, weights=counts) < _HEAVY_TIES:
            return 0
        step = np.quantile(np.diff(times), 0.5, method="inverted_cdf", weights=counts[1:])
        # No event may seem to precede its row's entry.
        return float(min(step, (self.exit - self.entry)[self.events].min()))


@dataclass(frozen=True)
class HazardBasis:
    """M-splines between the first and the last knot, each times its scale."""

    knots: list[float]
    scales: list[float]
    starts_late: bool
    """Whether no row was at risk before the first knot, so that the hazard there is unknown."""

    @classmethod
    def learn(cls, rows: FollowUp, size: int, first: float, last: float, *, rounded: bool) -> Self:
        """Returns `size` splines from `first` to `last`, each of which alone expects all events.

        A mixture's weights are then shares of the events, so a flat prior on them is as weak early
        as late. They are cubic, but flat for `rounded` times, which show no shape within a step.
        """
        degree = 0 if rounded else _CUBIC
        inner = _inner_knots(
            rows[rows.exit > first], size - degree - 1, first, last, rounded=rounded
        )
        plain = cls([first, *inner.tolist(), last], [1.0] * size, bool((rows.entry > 0).all()))
        exposure = rows.weights @ (plain.at(rows.exit) - plain.at(rows.entry))
        scales = max(rows.weights @ rows.events, 0.5) / np.maximum(exposure, _LEAST_EXPOSURE)
        return replace(plain, scales=scales.tolist())

    @property
    def _degree(self) -> int:
        return len(self.scales) - len(self.knots) + 1

    @cached_property
    def _splines(self) -> tuple[Any, Any]:
        from scipy.interpolate import BSpline  # It takes 0.2 s to load, and few models need it.

        knots, order = np.pad(self.knots, self._degree, "edge"), self._degree + 1
        heights = order / (knots[order:] - knots[:-order]) * self.scales
        splines = BSpline(knots, np.diag(heights), self._degree, extrapolate=False)
        return splines, splines.antiderivative()

    def hazards(self, times: Array) -> Array:
        """Returns the splines as (times, size): 0 before the first knot, and NaN after the last."""
        return np.where(times[:, None] < self.knots[0], 0, self._splines[0](times))

    def at(self, times: Array) -> Array:
        """Returns their integrals up to these times, which are the cumulative hazards."""
        return np.asarray(self._splines[1](np.maximum(times, self.knots[0])))

    def local(self, times: Array) -> Array:
        """Returns what `at` is to running sums of the scaled weights: at most five cells a row."""
        ends = np.pad(self.knots[1:], (0, self._degree), "edge")
        shares = np.where(times[:, None] > ends, 1, self.at(times) / self.scales)
        shares[times > self.knots[-1]] = np.nan
        return -np.diff(shares, append=0)


def _inner_knots(rows: FollowUp, count: int, first: float, last: float, *, rounded: bool) -> Array:
    """At quantiles of the events, and closer at the ends, where hazards bend most."""
    times, counts = rows.event_times()
    if not len(times):
        times, counts = np.array([last]), np.ones(1)
    totals = np.minimum(counts, counts.sum() / (count + 1)).cumsum()  # A tie needs only one knot.
    even = np.linspace(0, 1, count + 2)[1:-1]
    wanted = totals[-1] * (even + np.sin(even * np.pi / 2) ** 2) / 2
    if not rounded or (spare := len(times) - 1 - count) < 0:
        return np.asarray(np.interp(wanted, np.r_[0, totals], np.r_[first, times]))
    # Each is one of the times, and no two are the same one.
    skipped = np.maximum.accumulate(np.searchsorted(totals, wanted) - np.arange(count))
    return np.asarray(times[np.clip(skipped, 0, spare) + np.arange(count)])
