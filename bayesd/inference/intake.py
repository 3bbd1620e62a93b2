"""What a request's table is to its model. It is settled once, and stored with the fit."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.model.building.missing import Excused, complete_rows
from bayesd.inference.tables.dating import from_first_date, with_dates
from bayesd.inference.tables.spelling import label_of
from bayesd.inference.tables.table import Column, Table
from bayesd.schemas.fit import FitRequest, Levels

type Idle = Callable[[Table], Array]
"""Finds the rows that stand for no case at all."""


def take_in(
    request: FitRequest,
    table: Table,
    used: Sequence[str],
    excused: Excused,
    idle: Idle | None = None,
) -> tuple[Table, Levels, list[int]]:
    """Settles a request's table for a model that reads the `used` columns.

    Returns the rows to fit with their dates read, the order of each column that has one, and the
    numbers of the rows that were dropped. Raises `InputError` for dates that cannot be read, and
    for missing values that are neither `excused` nor allowed by the request.
    """
    table, faults = with_dates(replace(table, dates=request.dates or table.dates), request.levels)
    for name in filter(faults.__contains__, used):
        raise faults[name]
    cluster = [
        name for name in table.names if name == request.sampling.cluster and name not in used
    ]
    table, dropped = complete_rows(table, [*used, *cluster], request.missing, excused)
    if idle:
        table, empty = without_rows(table, idle(table))
        dropped = sorted(dropped + empty)
    table = from_first_date(table, used)
    levels: Levels = {name: _declared_levels(table[name]) for name in used if table[name].order}
    for name, listed in request.levels.items():
        column = table.columns.get(name)
        is_respelt = column and (column.is_boolean or column.calendar)
        levels[name] = [table[name].label_of(label_of(v)) for v in listed] if is_respelt else listed
    return table, levels, dropped


def _declared_levels(column: Column) -> list[Any]:
    """A grade that no row holds is still a grade. Other such categories are left by filtering."""
    held = set(column.held)
    if column.is_nominal and len(held) > 1:  # With one, only the file says what else it could be.
        return [label for label in column.order if label in held]
    return [*column.order]


def without_rows(table: Table, unwanted: Array) -> tuple[Table, list[int]]:
    """Returns a table without the masked rows, and the request's numbers of those rows.

    If none would be left, all stay.
    """
    if unwanted.all() or not unwanted.any():
        return table, []
    return table.take(np.flatnonzero(~unwanted), len(unwanted)), table.rows_where(unwanted).tolist()
