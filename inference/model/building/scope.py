"""What the names in an expression stand for."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from inference.language.syntax import Expression, Name
from inference.model.graph import GraphError, Node, Numbers, constant
from inference.model.table import Table
from schemas.errors import did_you_mean

CONSTANTS = {"pi": math.pi, "inf": math.inf, "true": 1, "True": 1, "false": 0, "False": 0}


@dataclass
class Scope:
    table: Table
    values: dict[str, Node] = field(default_factory=dict)
    """Parameters and derived values. They hide a column of the same name."""
    frozen: dict[str, Any] = field(default_factory=dict)
    _columns: dict[str, Node] = field(default_factory=dict)

    def column_named(self, expression: Expression) -> str | None:
        """The column that an expression is, if it is nothing more than one."""
        if not isinstance(expression, Name) or expression.name not in self.table:
            return None
        return expression.name if expression.in_data or expression.name not in self.values else None

    def lookup(self, name: Name) -> Node:
        if self.column_named(name):
            return self.column(name.name)
        if name.in_data:
            hint = did_you_mean(name.name, self.table.names)
            raise GraphError(f"the data have no column '{name.name}'.{hint}")
        if name.name in self.values:
            return self.values[name.name]
        if name.name in CONSTANTS:
            return constant(CONSTANTS[name.name])
        hint = did_you_mean(name.name, [*self.values, *self.table.names])
        raise GraphError(
            f"'{name.name}' is not a column of the data, and no statement defines it."
            + (hint or f" If it is a parameter, give it a prior: {name.name} ~ Normal(0, 1).")
        )

    def column(self, name: str) -> Node:
        if name not in self._columns:
            numbers = self.table.numbers(name)
            self._columns[name] = (
                Numbers((name,), shape=np.shape(numbers)[1:], rows=len(numbers))
                if numbers.ndim
                else constant(numbers)
            )
        return self._columns[name]
