"""Evaluates a graph with NumPy, for a batch of draws at once.

Every array has the axes (rows, draws, *the node's shape). The first is of length 1 for a value
that all rows share, and the second for one that all draws share.
"""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bayesd.inference.arrays import Array, Values
from bayesd.inference.graph import algebra
from bayesd.inference.graph.nodes import (
    Across,
    Apply,
    Constant,
    Node,
    Parameter,
    RowInput,
    Statistic,
    constant,
    walk,
    walk_rows,
)
from bayesd.inference.graph.operations import NUMPY, OPERATIONS
from bayesd.inference.graph.stages import (
    DRAWS,
    MOST_ENTRIES,
    PART_ENTRIES,
    Batch,
    Instruction,
    Slots,
    Stage,
    in_parts,
    most_at_once,
)
from bayesd.inference.parallel import SHARES, in_threads
from bayesd.inference.tables.table import Table

# Entries in one block of rows: a few such arrays fit in a core's cache together.
BLOCK_ENTRIES = 2**16
# Sums run in threads, which hold each other up at every call, so they take longer strides.
_SUMMED_ENTRIES = 2**17
# For each block, a recurrence runs through all rows again, so those blocks are very long.
_RECURRING_ENTRIES = 2**25
_FEWEST_ROWS = 8
# A wider one, computed from new rows, is not kept for all of them.
_WIDEST_NEW_COLUMN = 1024


@dataclass(frozen=True)
class Rows:
    """The rows to evaluate: those of a table, or only the ones at `at`."""

    table: Table
    at: Array | None = None
    count: int | None = None
    """How many there are, for a table other than the fitted one."""

    def length(self, node: Node) -> int:
        """Returns how many rows there are; for the whole fitted table, as many as `node` has."""
        return len(self.at) if self.at is not None else self.count or node.rows or 1

    def read(self, node: RowInput) -> Array:
        """Returns an input's values in these rows, of shape (rows, 1, *shape)."""
        cells = node.read(self.table)
        return (cells if self.at is None else cells[self.at])[:, None]


class Program:
    """A graph made ready for repeated evaluation.

    What depends on the data alone is computed here, once. Each call then computes what all rows
    share, and after it the rows, block by block. Whatever the batch, intermediate values take
    memory in proportion to the inputs and outputs, or else a bounded amount (see `stages`).
    """

    def __init__(
        self,
        outputs: Sequence[Node],
        fitted: Table,
        rows: Rows | None = None,
        inputs: Sequence[Node] = (),
    ) -> None:
        self._fitted = fitted
        self._rows = rows or Rows(fitted)
        given = set(inputs)
        needs: dict[Node, Sequence[Node]] = dict.fromkeys(inputs, ())

        def operands(node: Node) -> Sequence[Node]:
            if isinstance(node, Across) and node not in needs:
                needs[node] = _shared(node)
            return needs.get(node, node.operands)

        order = walk([*inputs, *outputs], operands)
        slot = {node: number for number, node in enumerate(order)}
        self._inputs = [slot[node] for node in inputs]
        self._outputs = [slot[node] for node in outputs]
        self._parameters = {
            slot[n]: n.name for n in order if isinstance(n, Parameter) and n not in given
        }
        instructions = {
            node: self._instruction(node, needs.get(node, node.operands), slot)
            for node in order
            if node not in given and not isinstance(node, Parameter)
        }
        self._outputs_by_draw = {slot[node] for node in outputs if node.varies}
        self._output_width = max(1, sum(node.size for node in outputs if node.rows))
        recurs = any(isinstance(node, Apply) and node.operation == "scan" for node in order)
        self._block_entries = _RECURRING_ENTRIES if recurs else PART_ENTRIES
        per_row = [node for node in order if node.rows]
        self._width = max((node.size for node in per_row if node.varies), default=1)
        self.length = self._rows.length(per_row[-1]) if per_row else 1
        self._slots: Slots = [None] * len(order)
        self._arrange(instructions, sum(order[slot].size for slot in self._parameters))
        for node, instruction in instructions.items():
            if isinstance(node, Statistic) and node.kind == "log_density" and node.varies:
                instruction.compute = node.family.guarded(
                    [self._slots[each] for each in instruction.operands]
                )
        self._columns = [slot[n] for n in per_row if self._slots[slot[n]] is not None]

    def _arrange(self, instructions: dict[Node, Instruction], inputs: int) -> None:
        """Sorts the instructions into stages, and runs those that depend on the data alone."""
        fixed: list[Instruction] = []
        columns: list[Instruction] = []
        shared: list[Instruction] = []
        per_row: list[Instruction] = []
        for node, instruction in instructions.items():
            if node.varies:
                (per_row if node.rows else shared).append(instruction)
            else:
                (columns if node.rows and node.operands else fixed).append(instruction)
        # The budget has paid for the columns of the fitted rows, but not for those of any others.
        if self._rows.table is not self._fitted and any(
            instruction.size > _WIDEST_NEW_COLUMN for instruction in columns
        ):
            columns, per_row = [], columns + per_row
        needed = set(self._outputs)
        self._per_row = Stage(per_row, needed)
        self._shared = Stage(shared, needed, inputs)
        slots, later = self._slots.copy(), needed.copy()
        from_rows = Stage(columns, needed)
        with np.errstate(all="ignore"):
            Stage(fixed, needed).run(slots, Batch(1, None))
            from_rows.run(slots, Batch(1, None, self.length))
        for slot in later:
            self._slots[slot] = slots[slot]
        returned = sum(self._shared.kept.get(slot, 0) for slot in self._outputs)
        self._handed_on = sum(self._shared.kept.values()) - returned
        self._most_draws = most_at_once(self._handed_on, inputs + returned)

    def __call__(self, values: Values, rng: np.random.Generator | None = None) -> list[Array]:
        """Returns each output for all rows at once, of shape (rows or 1, draws or 1, *shape).

        `rng` is needed if the graph holds a random draw.
        """
        slots, batch = self._start(values, rng)
        with np.errstate(all="ignore"):
            if batch.draws > self._most_draws:
                return self._draws_in_parts(slots, batch, slice(0, self.length), rng)
            self._shared.run(slots, batch)
            return self._block(slots, batch, slice(0, self.length))

    def blocks(
        self, values: Values, rng: np.random.Generator | None = None, entries: int = BLOCK_ENTRIES
    ) -> Iterator[tuple[slice, list[Array]]]:
        """Yields each slice of the rows with its outputs, in blocks of about `entries` numbers."""
        slots, batch = self._start(values, rng)
        if batch.draws > self._most_draws:
            # Each block computes the shared values again, so it is long, and draws them alike.
            source = rng and rng.spawn(1)[0]
            each = batch.draws * self._output_width
            for block in self._cut(self._block_entries // each):
                with np.errstate(all="ignore"):
                    outputs = self._draws_in_parts(slots.copy(), batch, block, deepcopy(source))
                for start in range(block.start, block.stop, step := max(1, PART_ENTRIES // each)):
                    own = slice(start - block.start, start - block.start + step)
                    part = [value[own] if len(value) > 1 else value for value in outputs]
                    yield slice(start, min(start + step, block.stop)), part
            return
        with np.errstate(all="ignore"):
            self._shared.run(slots, batch)
        for block in self._cut(self._block_rows(batch.draws, entries)):
            with np.errstate(all="ignore"):
                outputs = self._block(slots, batch, block)
            yield block, outputs

    def of_inputs(
        self, inputs: Sequence[Array], rows: int, draws: int, rng: np.random.Generator
    ) -> list[Array]:
        """Returns the outputs of a graph that reads only its `inputs`, which all have rows."""
        slots = self._slots.copy()
        for slot, value in zip(self._inputs, inputs, strict=True):
            slots[slot] = value
        with np.errstate(all="ignore"):
            self._per_row.run(slots, Batch(draws, rng, rows))
        return [slots[slot] for slot in self._outputs]

    def _start(self, values: Values, rng: np.random.Generator | None) -> tuple[Slots, Batch]:
        slots = self._slots.copy()
        for slot, name in self._parameters.items():
            slots[slot] = np.asarray(values[name], dtype=float)[None]
        return slots, Batch(max(map(len, values.values()), default=1), rng)

    def _block_rows(self, draws: int, entries: int) -> int:
        each = draws * self._width
        return max(min(_FEWEST_ROWS, MOST_ENTRIES // each), entries // each)

    def _cut(self, rows: int) -> Iterator[slice]:
        step = max(1, rows)
        return (slice(at, min(at + step, self.length)) for at in range(0, self.length, step))

    def _block(self, slots: Slots, batch: Batch, block: slice) -> list[Array]:
        for slot in self._columns:
            slots[slot] = self._slots[slot][block]
        batch.rows = block.stop - block.start
        self._per_row.run(slots, batch)
        return [slots[slot] for slot in self._outputs]

    def _draws_in_parts(
        self, slots: Slots, batch: Batch, block: slice, shared_rng: np.random.Generator | None
    ) -> list[Array]:
        """Both stages on a few draws at a time, where the rows need large shared values."""

        def both(own: Slots, part: Batch) -> None:
            self._shared.run(own, Batch(part.draws, shared_rng))
            self._block(own, part, block)
            for slot in set(self._outputs) - self._outputs_by_draw:
                slots[slot] = own[slot][:, :1]

        length = PART_ENTRIES // self._handed_on
        in_parts(both, slots, batch, DRAWS, length, self._outputs_by_draw)
        return [slots[slot] for slot in self._outputs]

    def _across(self, node: Across, batch: Batch, *inputs: Array) -> Array:
        slots = self._slots.copy()
        for slot, value in zip(self._inputs, inputs, strict=True):
            slots[slot] = value
        batch = replace(batch)
        if not node.summed:
            [value] = self._block(slots, batch, slice(0, self.length))
            return value.swapaxes(0, 1)[None]
        counts = np.ones(self.length) if node.counts is None else node.counts
        blocks = list(self._cut(self._block_rows(batch.draws, _SUMMED_ENTRIES)))

        def add_up(share: Sequence[slice]) -> Any:
            own, sizes = slots.copy(), replace(batch)
            return sum(counts[block] @ self._block(own, sizes, block)[0] for block in share)

        if len(blocks) < 4 * SHARES or batch.rng:
            return np.asarray(add_up(blocks))[None]
        shares = [blocks[k::SHARES] for k in range(SHARES)]
        return np.asarray(sum(in_threads(add_up, shares)))[None]

    def _instruction(
        self, node: Node, operands: Sequence[Node], slot: dict[Node, int]
    ) -> Instruction:
        compute: Callable[..., Array]
        needs_batch = False
        match node:
            case Apply():
                compute = partial(OPERATIONS[node.operation], NUMPY, **node.options)
            case Constant():
                compute = partial(np.asarray, node.value[None, None])
            case RowInput():
                compute = partial(self._rows.read, node)
            case Statistic(kind="draw"):
                compute, needs_batch = partial(_draw, node), True
            case Statistic():
                compute = node.family.function(node.kind)
            case Across():
                body = Program(node.operands, self._fitted, Rows(self._fitted, node.at), operands)
                compute, needs_batch = partial(body._across, node), True
            case _:
                raise TypeError(type(node))
        scratch = _scratch(node) if isinstance(node, Statistic) else 0
        return Instruction(
            compute, [slot[n] for n in operands], slot[node], needs_batch, node.size, scratch
        )


def _shared(across: Node) -> list[Node]:
    """The values that the rows under an `Across` take from outside."""
    inside = walk_rows(across.operands)
    return [node for node in inside if node.varies and not node.rows]


def _scratch(node: Statistic) -> int:
    """A distribution broadcasts what it has by row over the draws, and a draw weighs every case."""
    if not any(operand.shape for operand in node.operands):
        return 0
    by_row = [operand.size for operand in node.operands if operand.rows]
    cases = [n for operand in node.operands for n in operand.shape[-1:] if node.kind == "draw"]
    return max([0, *by_row, *cases])


def _draw(node: Statistic, batch: Batch, *arguments: Array) -> Array:
    assert batch.rng is not None
    size = (batch.rows if node.rows else 1, batch.draws, *node.shape)
    return node.family.simulate(batch.rng, size, *arguments)


def from_data(node: Node, table: Table, at: Array | None = None) -> Array:
    """Evaluates a node that no parameter affects, to an array of shape (rows or 1, *shape).

    `at` selects rows.
    """
    if isinstance(node, Constant):
        return node.value[None]
    if isinstance(node, RowInput):
        return Rows(table, at).read(node)[:, 0]
    return Program([node], table, Rows(table, at))({})[0][:, 0]


def whole(node: Node, table: Table, at: Array | None = None) -> Node:
    """Returns a node without rows, whose first axis holds this one's values in the fitted rows.

    `at` selects rows. New data do not change it. A node without rows is returned as it is.
    """
    if not node.rows:
        return node
    if not node.varies:
        return replace(constant(from_data(node, table, at)), factors=node.factors)
    if at is None and node.shape == (node.rows,) and (scaled := algebra.as_multiple(node)):
        return algebra.apply("*", scaled.scalar, whole(scaled.fixed, table))  # A covariance, say.
    shape = (node.rows if at is None else len(at), *node.shape)
    return Across(False, at, shape=shape, factors=node.factors, operands=(node,), varies=True)
