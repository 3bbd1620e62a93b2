"""Keeps a short model from asking for terabytes or hours before it can be refused.

Whatever is built inside `allowance` is charged before it is computed. A stored model was checked
when it arrived, so it is rebuilt outside and is never refused.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Literal

from bayesd.inference.graph.nodes import GraphError
from bayesd.inference.tables.table import Table

type Resource = Literal["constants", "columns", "draw", "work"]

# What every model may use, how much more for each cell of its data, and of what.
_RATIONS: dict[Resource, tuple[int, int, str]] = {
    "constants": (20_000_000, 4, "numbers in fixed vectors and matrices"),
    "columns": (100_000_000, 10, "numbers in columns computed from the data (rows x width)"),
    "draw": (20_000_000, 20, "numbers in the vectors and matrices of one draw"),
    "work": (500_000_000, 200, "steps of arithmetic to evaluate it once"),
}


@dataclass
class _Account:
    cells: int
    spent: dict[Resource, int]


_ACCOUNT: ContextVar[_Account | None] = ContextVar("account", default=None)


@contextmanager
def allowance(table: Table) -> Iterator[None]:
    """Opens a budget, in proportion to the table's cells, that `charge` draws on within it."""
    cells = sum(column.cells.size for column in table.columns.values())
    token = _ACCOUNT.set(_Account(cells, dict.fromkeys(_RATIONS, 0)))
    try:
        yield
    finally:
        _ACCOUNT.reset(token)


def charge(resource: Resource, amount: int) -> None:
    """Spends from the open budget, if there is one. Raises `GraphError` past its limit."""
    if (account := _ACCOUNT.get()) is None:
        return
    account.spent[resource] += amount
    base, per_cell, unit = _RATIONS[resource]
    if account.spent[resource] > (limit := base + per_cell * account.cells):
        raise GraphError(
            f"with this, the model needs {account.spent[resource]:,} {unit}, "
            f"past the limit of {limit:,} for data of this size."
        )
