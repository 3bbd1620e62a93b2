"""Evaluates a graph with NumPy, for a batch of draws at once.

Every array has the axes (rows, draws, *the node's shape). The first is of length 1 for a value
that all rows share, and the second for one that all draws share.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from inference.arrays import Array, Values
from inference.model.graph import (
    Across,
    Apply,
    Constant,
    Node,
    Parameter,
    Reading,
    Statistic,
    constant,
    walk,
)
from inference.model.operations import NUMPY, OPERATIONS
from inference.model.table import Table
from inference.parallel import SHARES, in_threads

# Entries in one block of rows: a few such arrays fit in a core's cache together.
BLOCK_ENTRIES = 2**16
# Sums run in threads, which hold each other up at every call, so they take longer strides.
_SUMMED_ENTRIES = 2**17


@dataclass(frozen=True)
class Rows:
    """The rows to evaluate: those of a table, or only the ones at `at`."""

    table: Table
    at: Array | None = None
    count: int | None = None
    """How many there are, for a table other than the fitted one."""

    def length(self, node: Node) -> int:
        return len(self.at) if self.at is not None else self.count or node.rows or 1

    def read(self, node: Reading) -> Array:
        cells = node.read(self.table)
        return (cells if self.at is None else cells[self.at])[:, None]


@dataclass(slots=True)
class _Batch:
    draws: int
    rng: np.random.Generator | None
    rows: int = 1


@dataclass(slots=True)
class _Step:
    compute: Callable[..., Array]
    operands: list[int]
    result: int
    needs_batch: bool
    spent: list[int]


class Program:
    """A graph made ready for repeated evaluation.

    What depends on the data alone is computed here, once. Each call then computes what all rows
    share, and after it the rows, block by block.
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
        needs = {}

        def operands(node: Node) -> Sequence[Node]:
            if node not in needs:
                across = isinstance(node, Across)
                needs[node] = () if node in given else _shared(node) if across else node.operands
            return needs[node]

        order = walk([*inputs, *outputs], operands)
        slot = {node: number for number, node in enumerate(order)}
        self._inputs = [slot[node] for node in inputs]
        self._outputs = [slot[node] for node in outputs]
        self._parameters = {
            slot[n]: n.name for n in order if isinstance(n, Parameter) and n not in given
        }
        steps = {
            node: self._step(node, needs[node], slot)
            for node in order
            if node not in given and not isinstance(node, Parameter)
        }
        fixed = [step for node, step in steps.items() if not node.varies]
        self._shared = [step for node, step in steps.items() if node.varies and not node.rows]
        self._per_row = [step for node, step in steps.items() if node.varies and node.rows]
        _mark_spent([fixed, self._shared, self._per_row], self._outputs)
        self._slots: list[Any] = [None] * len(order)
        with np.errstate(all="ignore"):
            _run(fixed, self._slots, _Batch(1, None))
        for node, step in steps.items():
            if isinstance(node, Statistic) and node.kind == "log_density" and node.varies:
                step.compute = node.family.guarded([self._slots[each] for each in step.operands])
        per_row = [node for node in order if node.rows]
        self._columns = [slot[n] for n in per_row if self._slots[slot[n]] is not None]
        self._width = max((node.size for node in per_row if node.varies), default=1)
        self.length = self._rows.length(per_row[-1]) if per_row else 1

    def __call__(self, values: Values, rng: np.random.Generator | None = None) -> list[Array]:
        """The outputs for all rows at once."""
        with np.errstate(all="ignore"):
            return self._block(*self._start(values, rng), slice(0, self.length))

    def blocks(
        self, values: Values, rng: np.random.Generator | None = None, entries: int = BLOCK_ENTRIES
    ) -> Iterator[tuple[slice, list[Array]]]:
        """The outputs for one block of rows after another."""
        with np.errstate(all="ignore"):
            slots, batch = self._start(values, rng)
        for block in self._cut(batch.draws, entries):
            with np.errstate(all="ignore"):
                outputs = self._block(slots, batch, block)
            yield block, outputs

    def _start(self, values: Values, rng: np.random.Generator | None) -> tuple[list[Any], _Batch]:
        slots = self._slots.copy()
        for slot, name in self._parameters.items():
            slots[slot] = np.asarray(values[name], dtype=float)[None]
        batch = _Batch(max(map(len, values.values()), default=1), rng)
        _run(self._shared, slots, batch)
        return slots, batch

    def _cut(self, draws: int, entries: int) -> Iterator[slice]:
        step = max(8, entries // (draws * self._width))
        return (slice(at, min(at + step, self.length)) for at in range(0, self.length, step))

    def _block(self, slots: list[Any], batch: _Batch, block: slice) -> list[Array]:
        for slot in self._columns:
            slots[slot] = self._slots[slot][block]
        batch.rows = block.stop - block.start
        _run(self._per_row, slots, batch)
        return [slots[slot] for slot in self._outputs]

    def _across(self, node: Across, batch: _Batch, *inputs: Array) -> Array:
        slots = self._slots.copy()
        for slot, value in zip(self._inputs, inputs, strict=True):
            slots[slot] = value
        batch = replace(batch)
        if not node.summed:
            [value] = self._block(slots, batch, slice(0, self.length))
            return value.swapaxes(0, 1)[None]
        counts = np.ones(self.length) if node.counts is None else node.counts
        blocks = list(self._cut(batch.draws, _SUMMED_ENTRIES))

        def add_up(share: Sequence[slice]) -> Any:
            own, sizes = slots.copy(), replace(batch)
            return sum(counts[block] @ self._block(own, sizes, block)[0] for block in share)

        if len(blocks) < 4 * SHARES or batch.rng:
            return np.asarray(add_up(blocks))[None]
        shares = [blocks[k::SHARES] for k in range(SHARES)]
        return np.asarray(sum(in_threads(add_up, shares)))[None]

    def _step(self, node: Node, operands: Sequence[Node], slot: dict[Node, int]) -> _Step:
        compute: Callable[..., Array]
        needs_batch = False
        match node:
            case Constant():
                compute = partial(np.asarray, node.value[None, None])
            case Reading():
                compute = partial(self._rows.read, node)
            case Apply():
                compute = partial(OPERATIONS[node.operation], NUMPY, **node.options)
            case Statistic(kind="draw"):
                compute, needs_batch = partial(_draw, node), True
            case Statistic():
                compute = node.family.function(node.kind)
            case Across():
                body = Program(node.operands, self._fitted, Rows(self._fitted, node.at), operands)
                compute, needs_batch = partial(body._across, node), True
            case _:
                raise TypeError(type(node))
        return _Step(compute, [slot[n] for n in operands], slot[node], needs_batch, [])


def _shared(across: Node) -> list[Node]:
    """The values that the rows under an `Across` take from outside."""
    inside = walk(across.operands, lambda node: node.operands if node.rows else ())
    return [node for node in inside if node.varies and not node.rows]


def _mark_spent(stages: Sequence[Sequence[_Step]], outputs: Sequence[int]) -> None:
    """Frees each value after its last use, unless a later stage will read it again and again."""
    needed = set(outputs)
    for stage in reversed(stages):
        own = {step.result for step in stage}
        for step in reversed(stage):
            step.spent = [slot for slot in step.operands if slot in own and slot not in needed]
            needed.update(step.operands)


def _run(steps: Sequence[_Step], slots: list[Any], batch: _Batch) -> None:
    for step in steps:
        operands = [slots[slot] for slot in step.operands]
        if step.needs_batch:
            operands.insert(0, batch)
        slots[step.result] = step.compute(*operands)
        for slot in step.spent:
            slots[slot] = None


def _draw(node: Statistic, batch: _Batch, *arguments: Array) -> Array:
    assert batch.rng is not None
    size = (batch.rows if node.rows else 1, batch.draws, *node.shape)
    return node.family.simulate(batch.rng, size, *arguments)


def from_data(node: Node, table: Table, at: Array | None = None) -> Array:
    """A value that no parameter affects, with the axes (rows, *shape)."""
    if isinstance(node, Constant):
        return node.value[None]
    return Program([node], table, Rows(table, at))({})[0][:, 0]


def whole(node: Node, table: Table, at: Array | None = None) -> Node:
    """One array of a node's values in the fitted rows. New data do not change it."""
    if not node.rows:
        return node
    if not node.varies:
        return replace(constant(from_data(node, table, at)), factors=node.factors)
    shape = (node.rows if at is None else len(at), *node.shape)
    return Across(False, at, shape=shape, factors=node.factors, operands=(node,), varies=True)
