"""How an array's entries lie in streams, and how they are moved about.

An array's last few axes, if they are short, become separate streams: its cells. The axes before
them run along each stream. So a short vector in every row is a few streams of the rows' length,
and all the work on one row can happen in one pass.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesd.inference.arrays import Array, Shape
from bayesd.inference.graph.flat import streams
from bayesd.inference.graph.flat.streams import Stream

MOST_CELLS = 16
# An array's first axis is written out in cells only up to this length.
_SHORT = 4
_PLACE_BITS = 40


def cell_count(shape: Shape) -> int:
    """Returns how many streams an array of this shape has."""
    sizes = [size for size in shape if size > 1]
    count = 1
    for size in reversed(sizes[1:] if sizes and sizes[0] > _SHORT else sizes):
        if count * size > MOST_CELLS:
            break
        count *= size
    return count


@dataclass(frozen=True, eq=False)
class Laid:
    """An array in streams. In C order, entry `i * len(cells) + c` is at place `i` of cell `c`."""

    shape: Shape
    cells: Sequence[Stream]

    @classmethod
    def of(cls, array: Array, shape: Shape | None = None) -> Self:
        """Returns known values, broadcast to a shape, in its usual cells."""
        shape = array.shape if shape is None else shape
        count = cell_count(shape)
        if array.size == 1:
            return cls(shape, [streams.constant(array.item())] * count)
        columns = np.broadcast_to(array, shape).reshape(-1, count)
        return cls(shape, [streams.constant(np.ascontiguousarray(each)) for each in columns.T])

    @property
    def length(self) -> int:
        """That of each cell."""
        return math.prod(self.shape) // len(self.cells)

    def in_cells(self, count: int | None = None) -> "Laid":
        """Returns the same array in that many streams; by default, its usual number."""
        count = count or cell_count(self.shape)
        return self if count == len(self.cells) else rearranged(lambda a: a, [self], count)

    def broadcast(self, shape: Shape) -> "Laid":
        """Returns the array broadcast to a shape, in its usual cells."""
        if math.prod(self.shape) == math.prod(shape):
            return Laid(shape, self.cells).in_cells()
        if math.prod(self.shape) == 1:
            return Laid(shape, [self.cells[0]] * cell_count(shape))
        return rearranged(lambda entries: np.broadcast_to(entries, shape), [self])


def rearranged(
    move: Callable[..., Array], arrays: Sequence[Laid], count: int | None = None
) -> Laid:
    """Returns what a NumPy function that only moves or copies entries makes of the arrays.

    The function is run on a number for each entry, so every such function needs only this rule.
    """
    pool: list[Stream] = []
    numbered = []
    for array in arrays:
        cells = np.arange(len(pool), len(pool) + len(array.cells)) << _PLACE_BITS
        numbered.append((np.arange(array.length)[:, None] + cells).reshape(array.shape))
        pool += array.cells
    moved = move(*numbered)
    columns = moved.reshape(-1, count or cell_count(moved.shape)).T
    return Laid(moved.shape, [_collected(pool, column) for column in columns])


def _collected(pool: Sequence[Stream], numbers: Array) -> Stream:
    cells, places = numbers >> _PLACE_BITS, numbers & (1 << _PLACE_BITS) - 1
    if len(cells) == 1 or (cells == cells[0]).all():
        return streams.take(pool[int(cells[0])], places)
    used = np.flatnonzero(np.bincount(cells)).tolist()
    lengths = np.zeros(len(pool), dtype=int)
    lengths[used] = [pool[cell].length for cell in used]
    places = np.where(lengths[cells] > 1, places, 0)
    in_place = (lengths[cells] == 1) | (places == np.arange(len(cells)))
    is_aligned = set(lengths[used]) - {1} == {len(cells)} and in_place.all()
    if is_aligned and len(used) <= MOST_CELLS:  # Each place chooses among values that it has.
        chosen = pool[used[0]]
        for cell in used[1:]:
            chosen = streams.where(streams.constant(cells == cell), pool[cell], chosen)
        return chosen
    starts = np.cumsum(lengths) - lengths
    parts = [(pool[cell], range(starts[cell], starts[cell] + lengths[cell])) for cell in used]
    if all(part.is_constant for part, _ in parts):
        joined = streams.constant(np.concatenate([part.data for part, _ in parts]))
    else:
        joined = streams.scatter(int(lengths.sum()), parts)
    return streams.take(joined, starts[cells] + places)
