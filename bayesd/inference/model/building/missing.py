"""Rows with a missing value are refused or, on request, dropped and reported."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from bayesd.inference.tables.table import Table
from bayesd.schemas.errors import InputError

type Missing = Literal["error", "drop"]


def complete_rows(
    table: Table, columns: Sequence[str], missing: Missing
) -> tuple[Table, list[int]]:
    """Returns the table to fit, and the numbers of the rows that were dropped from it.

    Raises `InputError` for a missing value in these columns, unless `missing` is "drop".
    """
    if missing == "drop":
        return drop_incomplete(table, columns)
    require_complete(table, columns, ' Fill them in, or send "missing": "drop".')
    return table, []


def require_complete(table: Table, columns: Sequence[str], remedy: str = "") -> None:
    """Raises `InputError`, naming rows and ending in `remedy`, if these columns lack a value."""
    found = table.gaps(columns).items()
    if gaps := {name: table.original(rows, table[name].rows) for name, rows in found}:
        name, rows = next(iter(gaps.items()))
        places = "; ".join(
            f"'{name}' in {table.name_rows(rows)}" for name, rows in list(gaps.items())[:8]
        )
        raise InputError(
            f"Values are missing: column {places}.{remedy}", ("data", name, int(rows[0]))
        )


def drop_incomplete(table: Table, columns: Sequence[str]) -> tuple[Table, list[int]]:
    """Returns the table without the rows that lack a value in these columns, and those rows.

    Raises `InputError` if a single value is missing, if the columns with gaps differ in length, or
    if no row would be left.
    """
    require_complete(table, [name for name in columns if table[name].rows is None])
    gaps = table.gaps(columns)
    lengths = {len(table[name].cells) for name in gaps}
    if len(lengths) > 1:
        remedy = " They cannot be dropped, as these columns differ in length."
        require_complete(table, columns, remedy)
    if not gaps:
        return table, []
    length = lengths.pop()
    dropped = np.unique(np.concatenate(list(gaps.values())))
    if len(dropped) == length:
        require_complete(table, columns, " No row would be left.")
    return table.take(np.delete(np.arange(length), dropped), length), dropped.tolist()
