"""Keeps times in UTC apart from local ones, where a model reads the clock that they show."""

import numpy as np

from bayesd.inference.analysis.row_inputs import row_inputs
from bayesd.inference.arrays import Array
from bayesd.inference.graph.nodes import LocalDays
from bayesd.inference.model.model import Model
from bayesd.inference.tables.moments import MINUTE
from bayesd.inference.tables.names import DatePart, source_of
from bayesd.inference.tables.table import Column, Table
from bayesd.schemas.errors import InputError

_SUMMER_TIME = 60 * MINUTE


def require_same_clock(model: Model, table: Table) -> None:
    """Raises `InputError` for rows in UTC after a fit in one other zone, or the other way round.

    Their dates are on the fit's calendar. UTC is how software writes a moment of any place, so a
    season or a weekday would be read hours off. Two other zones are taken to be two places.
    """
    for name, column in table.columns.items():
        if not (column.calendar and column.calendar.offset is not None and name in model.table):
            continue
        old, new = _offsets(model.table[name]), _offsets(column)
        strays = new[new == 0] if old.any() else new
        is_other = len(old) and np.ptp(old) <= _SUMMER_TIME < np.ptp(np.r_[old, strays])
        if is_other and _reads_clock(model, name):
            sides = ("local times", "UTC") if old.any() else ("UTC", "local times")
            raise InputError(
                f"The model reads '{name}' as its clock shows it, and was fitted to {sides[0]}, "
                f"but these rows are in {sides[1]}. Write them as the fitted ones were.",
                ("data", name),
            )


def _offsets(column: Column) -> Array:
    assert column.calendar
    leads = np.broadcast_to(0 if column.leads is None else column.leads, column.cells.shape)
    return np.unique(leads[~np.isnan(column.cells)] + (column.calendar.offset or 0))


def _reads_clock(model: Model, name: str) -> bool:
    return any(
        source_of(read) == name and (isinstance(own, LocalDays) or isinstance(read, DatePart))
        for own in row_inputs(*model.nodes)
        for read in own.columns
    )
