"""Finds the columns of text that are dates, and reads them as days.

A table keeps dates as they were written until it meets a model. Only then can new rows borrow the
order of day and month from the fitted ones, or stay labels for a fit that took them as labels.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bayesd.inference.arrays import Array
from bayesd.inference.tables.calendar import Calendar
from bayesd.inference.tables.column import Column, PackedLabels
from bayesd.inference.tables.moments import (
    MARKS,
    NO_DAY,
    WIDEST,
    DateLayout,
    Order,
    Orders,
    as_bytes,
    has_a_form,
    layouts_of,
    written,
    written_with_offsets,
)
from bayesd.inference.tables.spelling import ABSENT_NUMBERS
from bayesd.inference.tables.table import Table
from bayesd.schemas.errors import InputError

_SAMPLE = 15
_ABSENT = ABSENT_NUMBERS | {"NaT", "0000-00-00", "0000-00-00 00:00:00"}
# So many dates for each other label show a column of dates with faults, by how telling they are.
_MAJORITY = {True: 2, False: 20}
_REGULAR, _SHORTEST_MONTH = 0.8, 28
_EITHER: tuple[Order, ...] = ("dmy", "mdy")


def with_dates(table: Table, listed: Collection[str] = ()) -> tuple[Table, dict[str, InputError]]:
    """Returns the table with its dates as days since 1970, and the faults of those left as text.

    A column whose labels are `listed` in `levels` needs no reading, and so has no fault.
    """
    found = (_Written(table, name) for name, c in table.columns.items() if _may_be_dates(c))
    found = (each for each in found if table.dates != "none" and each.are_dates)
    if not (columns := list(found)):
        return table, {}
    orders = _asked(table) or _agreed(each.evident_orders for each in columns)
    # Midnights alone are dates, and whole days apart whatever their offsets.
    offsets = [each for column in columns for each in column.offsets]
    offset = max(offsets) if offsets and not all(c.are_midnights for c in columns) else None
    dated, faults = dict(table.columns), {}
    for column in columns:
        calendar = Calendar(NO_DAY if column.is_clock else 0, offset, orders)
        try:
            dated[column.name] = column.read(calendar)
        except InputError as error:
            if column.name not in listed:
                faults[column.name] = error.with_traceback(None)
    return replace(table, columns=dated), faults


def from_first_date(table: Table, used: Collection[str]) -> Table:
    """Returns the table with day 0 at the earliest date in the used columns, or else in any."""
    dated = {n: c for n, c in table.columns.items() if c.calendar and not c.calendar.is_clock}
    if not dated:
        return table
    counted = [dated[name] for name in used if name in dated] or list(dated.values())
    calendar = counted[0].calendar
    assert calendar is not None
    first = np.fmin.reduce([np.fmin.reduce(column.cells, axis=None) for column in counted])
    calendar = replace(calendar, origin=int(calendar.moments(np.nan_to_num(first))))
    moved = {name: column.on(calendar) for name, column in dated.items()}
    return replace(table, columns={**table.columns, **moved})


def dated_like(table: Table, fitted: Table) -> Table:
    """Returns new rows with days on the fit's calendar, in the columns where the fit has dates.

    A column that cannot be read so is marked as unreadable.
    """
    calendars = {n: c.calendar for n, c in fitted.columns.items() if c.calendar}
    columns, unreadable = dict(table.columns), dict(table.unreadable)
    for name in calendars.keys() & columns.keys():
        column, calendar = columns.pop(name), calendars[name]
        try:
            if column.calendar:
                columns[name] = column.on(calendar)
            elif column.missing().all():
                columns[name] = Column(np.full(column.cells.shape, np.nan), calendar=calendar)
            else:
                columns[name] = _Written(table, name, fitted[name]).read(calendar)
        except InputError as error:
            unreadable[name] = error.with_traceback(None)
    return replace(table, columns=columns, unreadable=unreadable) if calendars else table


def with_order_applied(table: Table) -> Table:
    """Returns the table with ISO labels for the dates that its `dates` helps to read.

    It then means the same without that option. Every other label stays as it was written.
    """
    if not (orders := _asked(table)):
        return table
    dated = (name for name, column in with_dates(table)[0].columns.items() if column.calendar)
    respelt = {name: _Written(table, name).in_iso(orders) for name in dated}
    return replace(table, columns={**table.columns, **respelt}, dates=None)


def _leads_at(fitted: Column, days: Array) -> Array:
    """Local times that state no offset are on the clock of the last fitted one up to them."""
    if fitted.leads is None:
        return np.array(0)
    local, leads = fitted.local.cells.ravel(), fitted.leads.ravel()
    order = np.lexsort((leads, local))
    return np.asarray(leads[order][(np.searchsorted(local[order], days, "right") - 1).clip(0)])


def _may_be_dates(column: Column) -> bool:
    """Most text shows at once that it is not."""
    if column.numbers is not None or column.verbatim or column.cells.ndim > 1:
        return False
    sample = column.labels[:: len(column.labels) // _SAMPLE or 1]
    sample = [label for label in sample if label not in _ABSENT]
    return 2 * sum(map(has_a_form, sample)) > len(sample)


def _regularity(times: Array) -> float:
    """The share of the distances between neighbours that equal the least one."""
    apart = np.diff(np.unique(times))
    return float(np.mean(apart == apart.min())) if len(apart) else 0


def _asked(table: Table) -> Orders:
    return {} if table.dates in (None, "none") else dict.fromkeys(MARKS, table.dates)


def _agreed(evidence: Iterable[Orders]) -> Orders:
    """What one column shows holds for the others, unless another shows the opposite."""
    pairs = sorted({pair for orders in evidence for pair in orders.items()})
    marks = [mark for mark, _ in pairs]
    return {mark: order for mark, order in pairs if marks.count(mark) == 1}


@dataclass(frozen=True)
class _Written:
    """The distinct labels of one column, as dates."""

    table: Table
    name: str
    fitted: Column | None = None
    """The same column in a fit that has taken it for dates, so that it cannot be anything else."""

    @cached_property
    def _labels(self) -> Sequence[str]:
        return self.table[self.name].categories[1]

    @cached_property
    def _layouts(self) -> list[DateLayout]:
        labels = self._labels
        text = _unpacked(labels) if isinstance(labels, PackedLabels) else as_bytes(labels)
        return list(layouts_of(text))

    @property
    def is_clock(self) -> bool:
        return all(layout.is_clock for layout in self._layouts)

    @property
    def offsets(self) -> list[int]:
        return [int(own.max()) for each in self._layouts if (own := each.offsets) is not None]

    @property
    def are_midnights(self) -> bool:
        return all(layout.are_midnights for layout in self._layouts)

    @property
    def are_dates(self) -> bool:
        if all(layout.may_be_a_code for layout in self._layouts) or self._may_lack_years:
            return False
        exists = np.zeros(len(self._labels), dtype=bool)
        for layout in self._layouts:
            exists[layout.places] = reduce(np.fmax, map(layout.moments, layout.orders)) > -np.inf
        majority = _MAJORITY[any(layout.is_unmistakable for layout in self._layouts)]
        return bool(exists.sum() > majority * self._present(~exists).sum())

    @property
    def _may_lack_years(self) -> bool:
        """Whether labels such as Jan-24 could be days, as they are no more regular as months."""
        found = [layout.as_days_of_a_year for layout in self._layouts]
        days = [own for own in found if own is not None]
        if len(days) < len(found) or np.isnan(as_days := np.concatenate(days)).any():
            return False
        moments = np.concatenate([layout.moments() for layout in self._layouts])
        as_months = _regularity(moments.astype("M8[ms]").astype("M8[M]").astype(float))
        is_close = bool((np.diff(np.unique(as_days)) < _SHORTEST_MONTH).any())
        return as_months < _REGULAR or (is_close and as_months <= _regularity(as_days))

    @cached_property
    def evident_orders(self) -> Orders:
        """Where more of the labels are dates one way round than the other."""
        orders: dict[str, Order] = {}
        for mark in MARKS:
            own = [e for e in self._layouts if e.mark == mark and not e.may_begin_with_year]
            dmy, mdy = (sum(np.isnan(e.moments(order)).sum() for e in own) for order in _EITHER)
            if dmy != mdy:
                orders[mark] = "dmy" if dmy < mdy else "mdy"
        return orders

    def read(self, calendar: Calendar) -> Column:
        orders = _asked(self.table) or {**calendar.orders, **self.evident_orders}
        days = np.full(len(self._labels) + 1, np.nan)  # The last is for the code -1.
        leads = np.zeros(len(days), np.int32)
        for layout in self._layouts:
            days[layout.places] = calendar.read(layout, orders)
            leads[layout.places] = calendar.leads(layout)
            if self.fitted and layout.offsets is None:
                leads[layout.places] = _leads_at(self.fitted, days[layout.places])
        for layout in self._layouts:
            if layout.mark and layout.mark not in orders:
                self._require_one_reading(layout)
        if (odd := self._present(np.isnan(days[:-1]))).any():
            raise self._not_a_date(odd, orders, calendar)
        codes = self.table[self.name].categories[0]
        if not leads.any():
            return Column(np.asarray(days[codes]), calendar=calendar)
        days = calendar.shifted(days, -leads)
        return Column(np.asarray(days[codes]), calendar=calendar, leads=np.asarray(leads[codes]))

    def in_iso(self, orders: Orders) -> Column:
        labels = np.array([*self._labels], dtype=object)
        for layout in (each for each in self._layouts if each.mark):
            moments, offsets = layout.moments(orders[str(layout.mark)]), layout.offsets
            labels[layout.places] = (
                written(moments) if offsets is None else written_with_offsets(moments, offsets)
            )
        distinct, places = np.unique(labels, return_inverse=True)
        codes = np.append(places, -1)[self.table[self.name].categories[0]]
        return Column(None, np.asarray(codes), tuple(distinct))

    def _present(self, found: Array) -> Array:
        """Those of these labels that are no word for a missing value."""
        places = np.flatnonzero(found)
        present = found.copy()
        present[places] = [self._labels[place] not in _ABSENT for place in places.tolist()]
        return present

    def _require_one_reading(self, layout: DateLayout) -> None:
        dmy, mdy = map(layout.moments, _EITHER)
        doubtful = np.zeros(len(self._labels), dtype=bool)
        doubtful[layout.places] = np.isfinite(dmy + mdy) & (dmy != mdy) | layout.may_begin_with_year
        if doubtful.any():
            year = ", dates=ymd if the year does" * layout.may_begin_with_year
            raise self._fault(
                doubtful,
                "could be read in more than one way. On an upload, add dates=dmy if the day comes "
                f"first{year}, or dates=mdy if the month does; beside JSON data, send "
                '"dates": "dmy" or the like',
            )

    def _not_a_date(self, odd: Array, orders: Orders, calendar: Calendar) -> InputError:
        kind = "time of day such as 14:30" if calendar.is_clock else "date such as 2024-01-31"
        marks = (each.mark for each in self._layouts if each.mark and odd[each.places].any())
        order = next((f", if read as {orders[mark]}" for mark in marks if mark in orders), "")
        remedy = "Correct it, or leave the cell empty if it is missing"
        return self._fault(odd, f"is no {kind}{order}. {remedy}")

    def _fault(self, labels: Array, fault: str) -> InputError:
        codes = self.table[self.name].categories[0].ravel()
        found = np.append(labels, False)[codes]
        rows, label = self.table.rows_where(found)[:1], self._labels[codes[found][0]]
        message = (
            f"In column '{self.name}', '{label[:60]}' in {self.table.name_rows(rows)} {fault}."
        )
        if not self.fitted:
            message += f' To keep it as labels, add text={self.name}, or send "dates": "none".'
        return InputError(message, ("data", self.name, int(rows[0])))


def _unpacked(labels: PackedLabels) -> Array:
    """As `as_bytes`, without making strings of them."""
    lengths = np.diff(labels.bounds)
    width = min(int(lengths.max()), WIDEST)
    if (lengths == width).all():
        return labels.text.reshape(-1, width)
    padded = np.append(labels.text, np.zeros(width, np.uint8))
    text: Array = sliding_window_view(padded, width)[labels.bounds[:-1]]
    text *= np.arange(width, dtype=lengths.dtype) < lengths[:, None]
    return text
