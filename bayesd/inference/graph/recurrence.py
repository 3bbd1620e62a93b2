"""A recurrence: values that are computed step by step, each from earlier ones.

It is plain data, so NumPy, the compiler and PyMC each run it in their own kind of loop.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.graph.operations import ELEMENTWISE, NUMPY


@dataclass(frozen=True, eq=False)
class Recurrence:
    """The arithmetic of one step, on numbered slots: its inputs, earlier values, then results."""

    length: int
    """The number of steps."""
    earlier: tuple[tuple[int, int], ...]
    """Which value each is, and from how many steps back. Before the first step it is 0."""
    instructions: tuple[tuple[str, tuple[int, ...]], ...]
    """Each an elementwise operation, and the slots of its operands."""
    values: tuple[int, ...]
    """The slots that a step keeps."""
    shown: int
    """So many of the values, from the first, are its result."""
    at: Array | None = None
    """The steps of which they are wanted; None for all."""

    @property
    def steps(self) -> Array:
        """The steps in its result."""
        return np.arange(self.length) if self.at is None else self.at

    def step(self, xp: Any, given: Sequence[Any], earlier: Sequence[Any]) -> list[Any]:
        """Returns one step's values, computed with the array library `xp`."""
        slots = [*given, *earlier]
        for operation, operands in self.instructions:
            slots.append(ELEMENTWISE[operation](xp, *(slots[slot] for slot in operands)))
        return [slots[slot] for slot in self.values]

    def __call__(self, *inputs: Array) -> Array:
        """Maps inputs of shape (1, draws or 1, length or 1) to (1, draws, shown, steps)."""
        draws = max(each.shape[1] for each in inputs)
        by_step = [np.broadcast_to(each[0].T, (self.length, each.shape[1])) for each in inputs]
        reach = max(back for _, back in self.earlier)
        past = deque([[np.zeros(1)] * len(self.values)] * reach, reach)
        found = np.empty((self.shown, self.length, draws))
        for step, given in enumerate(zip(*by_step, strict=True)):
            past.append(self.step(NUMPY, given, [past[-back][k] for k, back in self.earlier]))
            for shown, value in zip(found, past[-1], strict=False):
                shown[step] = value
        return np.moveaxis(found if self.at is None else found[:, self.at], -1, 0)[None]
