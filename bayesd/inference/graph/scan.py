"""Builds the node of a recurrence from the graph of one step."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import override

from bayesd.inference.arrays import Array
from bayesd.inference.graph import algebra
from bayesd.inference.graph.budget import charge
from bayesd.inference.graph.nodes import Apply, GraphError, Node, Parameter, walk
from bayesd.inference.graph.operations import ELEMENTWISE
from bayesd.inference.graph.recurrence import Recurrence
from bayesd.inference.numerics import kernels

# The compiled gradient keeps each value of each step three times, in 64 bytes.
_MOST_KEPT = 6_000_000


@dataclass(frozen=True, eq=False)
class _Compiled(Recurrence):
    """In a worker it runs as machine code, since a loop in Python takes microseconds a step."""

    @cached_property
    def _local(self) -> threading.local:
        return threading.local()

    @override
    def __call__(self, *inputs: Array) -> Array:
        if not kernels.is_accelerated():
            return super().__call__(*inputs)
        from bayesd.inference.graph.native.program import CompiledRecurrence  # It loads numba.

        if not hasattr(self._local, "run"):
            self._local.run = CompiledRecurrence(self, [each.shape[-1] for each in inputs])
        run: Callable[..., Array] = self._local.run
        return run(*inputs)


class Scan:
    """Collects what one step of a recurrence reads.

    The caller computes the step's values, as single numbers, from the nodes that `given` and
    `earlier` return and from any that are the same in all steps.
    """

    def __init__(self, length: int) -> None:
        self._length = length
        self._given: dict[Node, Node] = {}
        self._earlier: dict[tuple[int, int], Node] = {}

    def given(self, vector: Node) -> Node:
        """Returns this step's entry of a vector over the steps. One number serves them all."""
        if not vector.rank:
            return vector
        return self._given.setdefault(vector, Parameter("\0given"))

    def earlier(self, value: int, back: int = 1) -> Node:
        """Returns the step's value of that number, so many steps ago; 0 before the first step."""
        return self._earlier.setdefault((value, back), Parameter("\0earlier"))

    def run(self, values: Sequence[Node], shown: int, at: Array | None = None) -> list[Node]:
        """Returns the first `shown` values, each as a vector over the steps, or over those `at`.

        Raises `GraphError` if a step does more than arithmetic on single numbers, or if there are
        too many steps for so many values.
        """
        vectors = {own: vector for vector, own in self._given.items()}
        moving = {*vectors, *self._earlier.values()}
        for node in walk(values):
            if not moving.isdisjoint(node.operands):
                moving.add(node)
        order = walk(values, lambda node: node.operands if node in moving else ())
        given = [node for node in order if node in vectors or node not in moving]
        steps = [node for node in order if node in moving and node.operands]
        slots = {node: k for k, node in enumerate([*given, *self._earlier.values(), *steps])}
        instructions = []
        for node in steps:
            if not isinstance(node, Apply) or node.operation not in ELEMENTWISE or node.rank:
                raise GraphError("a value that refers to itself must be one number in each row.")
            instructions.append((node.operation, tuple(slots[each] for each in node.operands)))
        if self._length * len(values) > _MOST_KEPT:
            raise GraphError(
                f"{self._length:,} steps of {len(values)} values each are past the limit of "
                f"{_MOST_KEPT:,} for a recurrence. Use fewer steps, or a lower order."
            )
        charge("work", self._length * len(steps))
        recurrence = _Compiled(
            self._length,
            tuple(self._earlier),
            tuple(instructions),
            tuple(slots[value] for value in values),
            shown,
            at,
        )
        inputs = [algebra.pad(vectors.get(node, node), 1) for node in given]
        shape = (shown, len(recurrence.steps))
        found = algebra.operate("scan", inputs, shape, recurrence=recurrence)
        return [algebra.select(found, k, -2) for k in range(shown)]
