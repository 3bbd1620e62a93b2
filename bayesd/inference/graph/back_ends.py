"""Chooses, batch by batch, between NumPy and machine code."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np

from bayesd.inference import costs
from bayesd.inference.arrays import LANES, Array, Values
from bayesd.inference.graph import algebra
from bayesd.inference.graph.cost import cost_of
from bayesd.inference.graph.evaluator import Program
from bayesd.inference.graph.flat.tracer import Untraceable
from bayesd.inference.graph.nodes import Node
from bayesd.inference.numerics import kernels
from bayesd.inference.tables.table import Table

# Fewer draws are those of a search or a check, which may be all that is ever asked for.
_LEAST_DRAWS = 4 * LANES


class ScalarProgram:
    """A node that is one number, or a vector. Large batches of a costly one are compiled."""

    def __init__(self, node: Node, table: Table) -> None:
        self._node, self._table, self._program = node, table, Program([node], table)
        self._compiled: Callable[[Values], Array] | None = None
        self._lock = threading.Lock()

    def __call__(self, values: Values) -> Array:
        """Returns its value in each draw, or once if no parameter affects it."""
        count = max(map(len, values.values()))
        is_small = count < _LEAST_DRAWS or count * self._cost < costs.COSTLY_BATCH
        if is_small or not kernels.is_accelerated():
            return self._plain(values)
        with self._lock:
            self._compiled = self._compiled or self._quickest()
        return self._compiled(values)

    @cached_property
    def _cost(self) -> float:
        return cost_of(self._node)

    def _plain(self, values: Values) -> Array:
        return self._program(values)[0][0]  # type: ignore[no-any-return]

    def _quickest(self) -> Callable[[Values], Array]:
        from bayesd.inference.graph.native.program import CompiledProgram  # It loads numba.

        with suppress(Untraceable):
            compiled = CompiledProgram(self._node, self._table)
            return lambda values: compiled(values).reshape(-1, *self._node.shape)
        return self._plain


def vectors_of(nodes: Sequence[Node], table: Table, values: Values) -> list[Array]:
    """Returns vectors of one length, as (draws or 1, length), by the quicker back end."""
    return np.hsplit(ScalarProgram(algebra.join(nodes), table)(values), len(nodes))
