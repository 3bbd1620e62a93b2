"""The change of basis from the steps of random walks to their levels.

The steps of a walk all meet in the likelihood, so a form in them is dense. In the levels it is
banded: each row sees one level, and each step is the difference of two.
A long sum, as in `u - mean(u)`, is likewise the last level of a walk through its
entries.
"""

from typing import Any

import numpy as np

from bayesd.inference.arrays import Array

# A step whose weight is this much below another's would cancel the digits of its two levels.
_MOST_SPREAD = 1e4
# Differences of a higher order than this would leave no digits.
_MOST_ORDER = 4


class Walks:
    """The random walks over `size` latent entries, and the basis that their levels make.

    Each level has a number above `size`, which itself stands for 1. A walk's steps may be entries,
    or the levels of another walk. In the new basis, a level takes over the column of its step.
    Each walk's weights have a geometric mean of 1, so the change has a determinant of 1 or -1.
    """

    def __init__(self, size: int) -> None:
        self._one = size
        self._columns = np.arange(size + 1)
        """For each entry, the 1, and each level: its column in the new basis."""
        self._known: dict[tuple[bytes, ...], Array] = {}
        # For each number that is a step: its level, the level before, and one over its weight.
        self._level = np.full(size + 1, -1)
        self._before = np.full(size + 1, -1)
        self._scale = np.ones(size + 1)

    @property
    def order(self) -> int:
        """The most cumulative sums that lie between an entry and the level in its column."""
        return int(np.bincount(self._columns).max()) - 1

    def __bool__(self) -> bool:
        return bool(self._known)

    def levels(self, steps: Array, weights: Array, *, add: bool) -> tuple[Array, Array] | None:
        """Returns levels and their weights, whose products are `cumsum(weights * steps)`.

        All four arrays have one shape, and sums run along its last axis. Returns None if these
        steps are not a known walk and, with `add`, cannot become one: if one repeats, is the 1, or
        is a step of another walk, or if their weights are too uneven or their order too high.
        """
        moves = weights != 0
        own, sizes = steps[moves], np.abs(weights[moves])
        if not sizes.max() < _MOST_SPREAD * sizes.min():
            return None
        first = weights[moves][0]
        ratios = weights[moves] / first
        unit = np.exp(np.log(np.abs(ratios)).mean())
        # Each step's place in its own line, from 1.
        places = np.cumsum(moves, axis=-1)
        key = own.tobytes(), ratios.tobytes(), places[moves].tobytes()
        if key not in self._known:
            is_free = (self._level[own] < 0) & (own != self._one)
            is_free &= np.bincount(self._columns)[self._columns[own]] <= _MOST_ORDER
            if not (add and is_free.all() and len(np.unique(own)) == len(own)):
                return None
            self._known[key] = self._add(own, unit / ratios, places[moves] == 1)
        latest = np.cumsum(moves).reshape(moves.shape) - 1
        return self._known[key][latest], np.where(places > 0, first * unit, 0)

    def total(self, steps: Array, weights: Array, *, add: bool) -> tuple[Array, Array] | None:
        """As `levels`, but returns the last level alone, of these steps in any order."""
        found = self.levels(steps, weights, add=False)
        if not found:
            tour = np.argsort(self._columns[steps[0]], kind="stable")
            found = self.levels(steps[:, tour], weights[:, tour], add=add)
        return (found[0][:, -1], found[1][:, -1]) if found else None

    def _add(self, steps: Array, scales: Array, starts_line: Array) -> Array:
        levels = len(self._columns) + np.arange(len(steps))
        self._level[steps], self._scale[steps] = levels, scales
        self._before[steps] = np.where(starts_line, -1, levels - 1)
        self._columns = np.append(self._columns, self._columns[steps])
        self._level = np.append(self._level, np.full(len(steps), -1))
        self._before = np.append(self._before, np.full(len(steps), -1))
        self._scale = np.append(self._scale, np.ones(len(steps)))
        return levels

    def in_basis(self, numbers: Array, values: Array) -> list[tuple[Array, Array]]:
        """Returns columns of the new basis and their values, that add up to `values * numbers`.

        `numbers` are those of entries and levels. Each order of a walk doubles the pairs.
        """
        is_step = self._level[numbers] >= 0
        if not is_step.any():
            return [(self._columns[numbers], values)]
        levels = np.where(is_step, self._level[numbers], numbers)
        before, scaled = self._before[numbers], values * self._scale[numbers]
        return [
            *self.in_basis(levels, scaled),
            *self.in_basis(np.where(before < 0, levels, before), np.where(before < 0, 0, -scaled)),
        ]

    def differences(self) -> Any:
        """Returns the sparse matrix that turns the new basis into the entries; None if no walks."""
        if not self:
            return None
        from scipy import sparse  # The API process, which only plans, does without it.

        entries = np.arange(self._one)
        pairs = self.in_basis(entries, np.ones(self._one))
        columns, values = (np.concatenate(part) for part in zip(*pairs, strict=True))
        cells = np.tile(entries, len(pairs)), columns
        return sparse.csr_array((values, cells), shape=(self._one, self._one))
