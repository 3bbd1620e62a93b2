"""The steps at which a series has rows at all: working days, opening hours, summer months."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from bayesd.inference.arrays import Array

# Gaps are taken for a schedule if random ones would line up so well less often than this.
_CHANCE = 1e-3
_FEWEST_CYCLES = 2


@dataclass(frozen=True)
class Schedule:
    """The places in a cycle of steps that are open. A rank counts only those."""

    cycle: int
    places: Array
    """In order, as remainders of the steps."""

    @classmethod
    def of(cls, steps: Array, cycles: list[int]) -> Self:
        """Returns the first of these cycles in which the steps plainly shun some places.

        If there is none, every step is open.
        """
        held = np.unique(steps)
        for cycle in cycles:
            if np.ptp(held) < _FEWEST_CYCLES * cycle:
                continue
            found = cls(cycle, np.unique(held % cycle))
            within = np.ptp(found.ranks(held)) + 1
            shunned, absent = np.ptp(held) + 1 - within, (within - len(held) + 1) / (within + 2)
            ways = -special.betaln(len(found.places) + 1, cycle - len(found.places) + 1)
            if ways - np.log(cycle + 1) + shunned * np.log(absent) < np.log(_CHANCE):
                return found
        return cls(1, np.zeros(1, dtype=int))

    def ranks(self, steps: Array) -> Array:
        """Returns each step's rank, or for a closed one that of the last open one before it."""
        cycles, places = np.divmod(steps, self.cycle)
        before = np.searchsorted(self.places, places, side="right") - 1
        return np.asarray(cycles * len(self.places) + before)

    def steps(self, ranks: Array) -> Array:
        """Returns the open steps of these ranks."""
        cycles, places = np.divmod(ranks, len(self.places))
        return np.asarray(cycles * self.cycle + self.places[places])
