"""Rows that are at risk of an event for a time, and their Kaplan-Meier estimate."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesd.inference.arrays import Array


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
