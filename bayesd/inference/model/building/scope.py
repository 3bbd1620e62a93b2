"""What the names in an expression stand for."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from cachetools import LRUCache

from bayesd.inference.arrays import Array
from bayesd.inference.graph.budget import charge
from bayesd.inference.graph.evaluator import from_data, whole
from bayesd.inference.graph.nodes import (
    Constant,
    Given,
    GraphError,
    Node,
    Numbers,
    RowInput,
    constant,
    walk,
)
from bayesd.inference.language.syntax import Expression, Name, as_name, offer
from bayesd.inference.model.imputation import with_stand_ins
from bayesd.inference.model.time.history import Historic
from bayesd.inference.tables.names import spell
from bayesd.inference.tables.table import Table
from bayesd.schemas.errors import InputError
from bayesd.schemas.fit import Levels

CONSTANTS = {
    "pi": math.pi,
    "inf": math.inf,
    **dict.fromkeys(["true", "True", "TRUE", "T"], 1),
    **dict.fromkeys(["false", "False", "FALSE", "F"], 0),
}

_REMEMBERED_CELLS = 2**24
# Python's own time for one node, in steps of arithmetic.
_NODE_OVERHEAD = 2000


def _memory() -> LRUCache[Node, Array]:
    return LRUCache(_REMEMBERED_CELLS, getsizeof=np.size)


@dataclass
class Scope:
    """The data and the values defined so far, against which expressions are translated."""

    table: Table
    values: dict[str, Node] = field(default_factory=dict)
    """Parameters and derived values. They hide a column of the same name."""
    frozen: dict[str, Any] = field(default_factory=dict)
    levels: Levels = field(default_factory=dict)
    spans: dict[Node, tuple[float, float] | None] = field(default_factory=dict)
    """The least and greatest value of each parameter; None for a continuous one."""
    bases: dict[str, Node] = field(default_factory=dict)
    """By their text, so that a basis used in many terms is computed once."""
    true_values: dict[str, Node] = field(default_factory=dict)
    """What `mi(x)` stands for, by column."""
    errors: dict[str, Node] = field(default_factory=dict)
    """The sd of each measurement, by the measured column."""
    gaps: dict[str, Array] = field(default_factory=dict)
    """Masks of the cells of `table` that only stand in for missing ones, by column."""
    awaited: set[str] = field(default_factory=set)
    """The derived values that are yet to be defined, which only a lag may refer to."""
    open_lags: dict[Historic, tuple[Callable[[], Node], set[str]]] = field(default_factory=dict)
    """For each lag that awaits some: what builds its source, and their names."""
    _columns: dict[str, Node] = field(default_factory=dict)
    _computed: LRUCache[Node, Array] = field(default_factory=_memory)

    def stand_ins(self, name: str) -> "Scope":
        """Returns a scope of the data alone, in which a column's first value fills its gaps."""
        return Scope(with_stand_ins(self.table, [name]), levels=self.levels)

    def complete(self, names: Iterable[str]) -> Array:
        """Returns 0 for each row in which one of these columns has a stand-in, and else 1."""
        masks = [self.gaps[name] for name in names if name in self.gaps]
        return np.asarray(1.0 - np.any(masks, axis=0))

    def column_named(self, expression: Expression) -> str | None:
        """Returns the name of the column that an expression is, or None if it is anything else."""
        if not (name := as_name(expression)) or name.name not in self.table:
            return None
        [written] = expression.names
        return name.name if written.in_data or written.name not in self.values else None

    def date(self, text: str) -> Node:
        """Returns a date in quotes as days on the data's calendar, or raises `GraphError`."""
        calendars = [column.calendar for column in self.table.columns.values() if column.calendar]
        for day in (calendar.day_of(text) for calendar in calendars):
            if day is not None:
                return constant(day)
        dates = ', or a date, written as "2024-01-31"' * bool(calendars)
        raise GraphError(f'text can be a label, as in effect["A"] or group == "A"{dates}.')

    def lookup(self, name: Name) -> Node:
        """Returns the value, column or constant that a name stands for, or raises `GraphError`."""
        if self.column_named(name):
            return self.column(name.name)
        if name.in_data:
            hint = offer(name.name, self.table.names)
            raise GraphError(f"the data have no column '{name.name}'.{hint}")
        if name.name in self.values:
            return self.values[name.name]
        if name.name in CONSTANTS:
            return constant(CONSTANTS[name.name])
        hint = offer(name.name, [*self.values, *self.table.names])
        raise GraphError(
            f"'{name.name}' is not a column of the data, and no statement defines it."
            + (
                hint
                or f" If it is a parameter, give it a prior: {spell(name.name)} ~ Normal(0, 1)."
            )
        )

    def column(self, name: str) -> Node:
        """Returns the node of a column's numbers. Raises `InputError` for text or infinity."""
        if name not in self._columns:
            numbers = self.table.numbers(name)
            if (infinite := np.isinf(numbers)).any():
                rows = self.table.rows_where(np.atleast_1d(infinite))
                message = f"Column '{name}' is infinite in {self.table.name_rows(rows)}."
                raise InputError(message, ("data", name, int(rows[0])))
            self._columns[name] = (
                Numbers((name,), shape=np.shape(numbers)[1:], rows=len(numbers))
                if numbers.ndim
                else constant(numbers)
            )
        return self._columns[name]

    def cells(self, node: Node) -> Array:
        """Evaluates a node that no parameter affects, to an array of shape (rows or 1, *shape).

        Recent ones are remembered, or checking each link of a chain would take quadratic time.
        """
        if isinstance(node, Constant):
            return node.value[None]
        if (cells := self._computed.get(node)) is None:
            cells = self._compute(node)
            if cells.size <= _REMEMBERED_CELLS:
                self._computed[node] = cells
        return cells

    def _compute(self, node: Node) -> Array:
        if isinstance(node, RowInput):  # The usual case needs no program.
            charge("work", _NODE_OVERHEAD + node.entries)
            return node.read(self.table)
        pruned: dict[Node, Node] = {}
        for part in walk([node], lambda n: () if n in self._computed else n.operands):
            if (known := self._computed.get(part)) is not None:
                pruned[part] = Given((), known, shape=part.shape, rows=part.rows)
            else:
                charge("work", _NODE_OVERHEAD + part.entries)
                operands = tuple(pruned[operand] for operand in part.operands)
                pruned[part] = replace(part, operands=operands) if operands else part
        return from_data(pruned[node], self.table)

    def whole(self, node: Node, at: Array | None = None) -> Node:
        """Returns a node's values in the fitted rows, or those `at`, as one array without rows.

        It is charged to the budget.
        """
        if not node.rows:
            return node
        charge(
            "draw" if node.varies else "constants",
            node.size * (node.rows if at is None else len(at)),
        )
        if node.varies:
            return whole(node, self.table, at)
        cells = self.cells(node)
        return replace(constant(cells if at is None else cells[at]), factors=node.factors)
