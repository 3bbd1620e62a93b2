"""Events that share a recorded time, as at visits, and the clock on which their hazard is even.

A tied event counts as one in a window that ends at its time (Prentice and Gloeckler 1978). No row
enters or leaves within a window, so the fit sees the risk sets that Kaplan and Meier's does.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from bayesd.inference.arrays import Array
from bayesd.inference.numerics.follow_up import FollowUp

# Ties that take this share of those at risk shrink a log hazard ratio by about half as much.
_HEAVY = 0.02
# Where few are at risk, fewer events than this share a time by chance.
_LEAST_HEAP = 5
# The window of any other event, as a share of its time: the mean density there is the density.
_INSTANT = 1e-8
# Between ties, a clock follows the events in this many stretches.
_STRETCHES = 20
# This share of a clock runs with plain time, so that an event is possible at any time.
_IDLING = 1e-3
# In sds of the deviance: how far a stratum's events must depart from the common clock.
_DEPARTURE = 5

type Clock = list[list[float]]
"""Times, and the rising readings at them, between which it runs evenly."""


@dataclass(frozen=True)
class Ties:
    """The times at which many events are recorded, in order, and the width of each one's window."""

    times: list[float]
    widths: list[float]

    @classmethod
    def among(cls, rows: FollowUp, strata: Sequence[Array]) -> Self | None:
        """Returns the ties, if they matter in all rows together or in one of the masked strata."""
        found = [_tied(rows), *(_tied(rows[own]) for own in strata if len(strata) > 1)]
        if not any(matter for _, matter in found):
            return None
        events = rows.event_times()[0]
        is_tied = np.isin(events, np.concatenate([[0], *(times for times, _ in found)]))
        # No event may seem to precede its row's entry.
        is_tied &= ~np.isin(events, rows.exit[rows.events & (rows.entry == rows.exit)])
        recorded = np.unique(np.r_[-1, 0, rows.entry, rows.exit])
        widths = events - recorded[np.searchsorted(recorded, events) - 1]
        # Only from one visit to the next is a long gap a time in which events went unseen.
        usual = np.median(np.diff(events)) if len(events) > 1 else np.inf
        widths = np.where(np.r_[False, is_tied[:-1]], widths, np.minimum(widths, usual))
        return cls(events[is_tied].tolist(), widths[is_tied].tolist()) if is_tied.any() else None

    def windows(self, times: Array) -> Array:
        """Returns the width of the window that ends at each time: slight, if it is no tie."""
        places = np.searchsorted(self.times, times).clip(max=len(self.times) - 1)
        is_tied = np.take(self.times, places) == times
        return np.where(is_tied, np.take(self.widths, places), _INSTANT * (times + (times == 0)))

    def clocks(
        self, rows: FollowUp, strata: Sequence[Array], first: float, last: float
    ) -> list[Clock]:
        """Returns for each masked stratum a clock that runs as its events come, in rough outline.

        A few flat splines on it follow any pattern of visits. Strata share one unless they plainly
        differ, as clocks of their own would fit noise, and flatter the strata in cross-validation.
        """
        times, counts = rows.event_times()
        loose = ~np.isin(times, self.times)
        marks = [first, last, *self.times, *np.subtract(self.times, self.widths)]
        if loose.any():
            shares, weights = np.linspace(0, 1, _STRETCHES + 1)[1:], counts[loose]
            marks += [*np.quantile(times[loose], shares, method="inverted_cdf", weights=weights)]
        nodes = np.unique(np.clip(marks, first, last))

        def by_stretch(at: Array, amounts: Array) -> Array:
            return np.bincount(np.searchsorted(nodes, at), amounts, len(nodes))

        def clock(own: FollowUp) -> Clock:
            at, ended = own.event_times()
            # Half a survivor keeps the hazard finite where all who are left have their event.
            steps = -np.log1p(-ended / np.maximum(own.at_risk(at), ended + 0.5))
            idling = _IDLING * (nodes - first) / (last - first)
            return [
                nodes.tolist(),
                (by_stretch(at, steps / steps.sum()).cumsum() + idling).tolist(),
            ]

        common, chances = clock(rows), counts / np.maximum(rows.at_risk(times), counts)
        return [
            clock(own)
            if _departs(
                by_stretch(*own.event_times()), by_stretch(times, chances * own.at_risk(times))
            )
            else common
            for own in map(rows.__getitem__, strata)
        ]


def _tied(rows: FollowUp) -> tuple[Array, bool]:
    """The times with ties worth a window, and whether those are heavy on average or anywhere."""
    times, counts = rows.event_times()
    shares = np.maximum(counts - 1, 0) / np.maximum(rows.at_risk(times), counts)
    is_heaped = ((shares >= _HEAVY) & (counts >= _LEAST_HEAP)).any()
    return times[shares >= _HEAVY / 2], bool(is_heaped or shares @ counts > _HEAVY * counts.sum())


def _departs(observed: Array, expected: Array) -> bool:
    """Whether counts are plainly out of proportion to those expected."""
    if not observed.any():
        return False
    observed, expected = observed[expected > 0], expected[expected > 0]
    deviance = 2 * special.rel_entr(observed, expected * observed.sum() / expected.sum()).sum()
    return bool(deviance > len(expected) + _DEPARTURE * np.sqrt(2 * len(expected)))
