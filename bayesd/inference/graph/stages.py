"""Runs the instructions of an evaluation in bounded memory.

A stage knows how many numbers it holds at once for one row and draw. If that is far more than go
in and come out, a large batch is run in parts, and only the results are put together.
"""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from bayesd.inference.arrays import Array

MOST_ENTRIES = 2**22
"""Intermediate values up to this many numbers are no reason to split a batch."""
PART_ENTRIES = 2**20
"""What the parts of a batch that is split are sized for."""
IN_PROPORTION = 4
"""Intermediate values up to this many times the inputs and results are no reason to split."""

ROWS: Literal[0] = 0
DRAWS: Literal[1] = 1

type Slots = list[Any]
"""Each value by its number: an array with the axes (rows, draws, *shape), or None."""


@dataclass(slots=True)
class Batch:
    """How many draws and rows are being computed, and the source of their random numbers."""

    draws: int
    rng: np.random.Generator | None
    rows: int = 1


@dataclass(slots=True)
class Instruction:
    """The computation of one node from slots into a slot. Sizes are for one row and draw."""

    compute: Callable[..., Array]
    operands: list[int]
    result: int
    needs_batch: bool
    size: int
    scratch: int = 0
    """What it may hold while it computes, beside its result."""
    spent: Sequence[int] = ()
    """The slots that can be freed once it has run."""


class Stage:
    """A run of instructions that frees each value after its last use, unless it is `needed`."""

    def __init__(
        self, instructions: Sequence[Instruction], needed: set[int], inputs: int = 0
    ) -> None:
        """Adds the operands to `needed`, for the stage before.

        `inputs` is how many numbers the parameters have in one draw.
        """
        self.instructions = instructions
        sizes = {instruction.result: instruction.size for instruction in instructions}
        self.kept = {slot: size for slot, size in sizes.items() if slot in needed}
        """The sizes of the values that outlive it."""
        peak = live = held = sum(self.kept.values())
        for instruction in reversed(instructions):
            instruction.spent = spent = []
            for slot in instruction.operands:
                if slot not in needed:
                    needed.add(slot)
                    if slot in sizes:
                        spent.append(slot)
                        live += sizes[slot]
            if live + instruction.scratch > peak:
                peak = live + instruction.scratch
            live -= instruction.size
        self._peak, self._most_cells = peak, most_at_once(peak, inputs + held)

    def run(self, slots: Slots, batch: Batch) -> None:
        """Runs the instructions on a batch, and leaves the values that it keeps in `slots`."""
        if batch.rows * batch.draws > self._most_cells:
            axis, others = (ROWS, batch.draws) if batch.rows > 1 else (DRAWS, 1)
            length = PART_ENTRIES // (others * self._peak)
            return in_parts(self.run, slots, batch, axis, length, self.kept)
        for instruction in self.instructions:
            operands = [slots[slot] for slot in instruction.operands]
            if instruction.needs_batch:
                operands.insert(0, batch)
            slots[instruction.result] = instruction.compute(*operands)
            for slot in instruction.spent:
                slots[slot] = None
        return None


def most_at_once(intermediate: int, ends: int) -> float:
    """Returns how many rows times draws can be computed without splitting, or inf.

    Each holds `intermediate` numbers on the way, and `ends` numbers as inputs and results.
    """
    is_swollen = intermediate > IN_PROPORTION * ends
    return max(1, MOST_ENTRIES // intermediate) if is_swollen else math.inf


def in_parts(
    work: Callable[[Slots, Batch], None],
    slots: Slots,
    batch: Batch,
    axis: Literal[0, 1],
    length: int,
    wanted: Collection[int],
) -> None:
    """Does `work` on runs of `length` rows or draws, and joins the `wanted` slots in place.

    A run has at least one row or draw.
    """
    total, length = (batch.rows, batch.draws)[axis], max(1, length)
    joined: dict[int, Array] = {}
    for start in range(0, total, length):
        cut = (*(slice(None),) * axis, slice(start, start + length))
        own = [v if v is None or v.shape[axis] == 1 else v[cut] for v in slots]
        count = min(length, total - start)
        work(own, replace(batch, draws=count) if axis == DRAWS else replace(batch, rows=count))
        for slot in wanted:
            value = own[slot]
            if slot not in joined:
                shape = (*value.shape[:axis], total, *value.shape[axis + 1 :])
                joined[slot] = np.empty(shape, value.dtype)
            joined[slot][cut] = value
    for slot, value in joined.items():
        slots[slot] = value
