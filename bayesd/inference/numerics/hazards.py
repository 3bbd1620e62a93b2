"""The M-splines of a baseline hazard (Ramsay 1988)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.numerics.follow_up import FollowUp
from bayesd.inference.numerics.ties import Clock

_CUBIC = 3
LEAST_SIZE = _CUBIC + 1
# In rows. A spline to which nobody is exposed, in a gap between entries, keeps a finite height.
_LEAST_EXPOSURE = 0.1


@dataclass(frozen=True)
class HazardBasis:
    """M-splines between the first and the last knot, each times its scale."""

    knots: list[float]
    scales: list[float]
    starts_late: bool
    """Whether no row was at risk before the first knot, so that the hazard there is unknown."""
    clock: Clock | None = None
    """If times are tied: the splines are flat on this clock, and not cubic in plain time."""

    @classmethod
    def learn(
        cls, rows: FollowUp, size: int, first: float, last: float, clock: Clock | None
    ) -> Self:
        """Returns `size` splines from `first` to `last`, each of which alone expects all events.

        A mixture's weights are then shares of the events, so a flat prior on them is as weak early
        as late. On a `clock` they are flat, as tied times show no shape within a window.
        """
        degree, rounded = (0, True) if clock else (_CUBIC, False)
        inner = _inner_knots(
            rows[rows.exit > first], size - degree - 1, first, last, rounded=rounded
        )
        starts_late = bool((rows.entry > 0).all())
        plain = cls([first, *inner.tolist(), last], [1.0] * size, starts_late, clock)
        exposure = rows.weights @ (plain.at(rows.exit) - plain.at(rows.entry))
        scales = max(rows.weights @ rows.events, 0.5) / np.maximum(exposure, _LEAST_EXPOSURE)
        return replace(plain, scales=scales.tolist())

    @property
    def _degree(self) -> int:
        return len(self.scales) - len(self.knots) + 1

    def _read(self, times: Array) -> Array:
        if not self.clock:
            return times
        marks, readings = self.clock
        return np.asarray(np.interp(times, marks, readings, right=np.nan))

    @cached_property
    def _splines(self) -> tuple[Any, Any]:
        from scipy.interpolate import BSpline  # It takes 0.2 s to load, and few models need it.

        knots, order = (
            np.pad(self._read(np.array(self.knots)), self._degree, "edge"),
            self._degree + 1,
        )
        heights = order / (knots[order:] - knots[:-order]) * self.scales
        splines = BSpline(knots, np.diag(heights), self._degree, extrapolate=False)
        return splines, splines.antiderivative()

    def hazards(self, times: Array) -> Array:
        """Returns cubic splines as (times, size): 0 before the first knot, NaN after the last."""
        return np.where(times[:, None] < self.knots[0], 0, self._splines[0](times))

    def at(self, times: Array) -> Array:
        """Returns their integrals up to these times, which are the cumulative hazards."""
        return np.asarray(self._splines[1](self._read(np.maximum(times, self.knots[0]))))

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
