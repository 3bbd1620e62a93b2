"""The unit in which a column of times advances: a day, a week, a calendar month, a whole number."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, override

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.tables.column import Column
from bayesd.inference.tables.moments import DAY, with_offsets

# A time within this share of a step counts as that step, as 1990.083 does for February.
_ROUNDING = 0.03
# A change of the clocks moves a daily reading by this much, in days.
_CLOCK_CHANGE = 1.05 / 24
_SHORTEST_MONTH, _LONG_WEEKEND = 25, 4
# Each form, what makes it whole, the place of its year, and the most that can follow that.
_PACKED = (
    ("YYYYMMDD", 1, 10_000, 1231),
    ("YYYYMM", 1, 100, 12),
    ("YYYYWW", 1, 100, 53),
    ("YYYYQ", 1, 10, 4),
    ("YYYY.Q", 10, 10, 4),
    ("YYYY.MM", 100, 100, 12),
)
_FEWEST_PACKED = 6
_SPANS = {DAY: "day", 3_600_000: "hour", 60_000: "minute", 1000: "second", 1: "millisecond"}


@dataclass(frozen=True)
class Steps(ABC):
    """Numbers the times of a column by whole steps, with 0 for the last fitted one."""

    last: Column
    """That time, as one cell. Later ones are written like it."""
    size: float
    """In the units of `_measure`."""

    def of(self, times: Column) -> Array:
        """Returns each time's step, as a float; NaN for one that lies between two steps."""
        steps = self.nearest(times)
        return np.where(np.abs(self._exact(times) - steps) <= _ROUNDING, steps, np.nan)

    def nearest(self, times: Column) -> Array:
        """Returns the step that is nearest to each time, as a float."""
        return np.round(self._exact(times))

    def _exact(self, times: Column) -> Array:
        return np.asarray((self._measure(times) - self._measure(self.last)) / self.size)

    def times(self, steps: Array) -> Column:
        """Returns the column of the times at these steps, on the clock of the last fitted one."""
        spread = self.last.take(np.zeros(len(steps), dtype=int))
        return replace(spread, numbers=spread.cells + self._later_by(steps))

    def name(self, step: int) -> str:
        """Returns the time at a step as a message shows it."""
        return self.times(np.array([step])).categories[1][0]

    @property
    def span(self) -> float:
        """The usual length of one step, in the column's numbers."""
        return self.size

    @property
    def cycles(self) -> list[int]:
        """The steps in each period of the calendar that a schedule may follow, longest first."""
        return []

    def written(self, times: Column) -> list[Any]:
        """Returns times as a reply lists them, so that a request reads them as the same steps."""
        return times.values()

    @property
    @abstractmethod
    def words(self) -> str:
        """One step, such as "7 days"."""

    def _measure(self, times: Column) -> Array:
        return times.cells

    def _later_by(self, steps: Array) -> Array:
        return np.asarray(np.round(steps * self.size, 12))


class _Numbers(Steps):
    @property
    @override
    def words(self) -> str:
        return f"{self.size:g}"

    @override
    def times(self, steps: Array) -> Column:
        return Column(np.round(super().times(steps).cells, 11))


class _Elapsed(Steps):
    """Less than a day, or no whole number of days. Where offsets are known, they count."""

    @property
    @override
    def words(self) -> str:
        span = round(self.size * DAY)
        return next(_counted(span // own, word) for own, word in _SPANS.items() if not span % own)

    @property
    @override
    def cycles(self) -> list[int]:
        span = round(self.size * DAY)
        return [days * DAY // span for days in (7, 1) if not DAY % span]

    @override
    def written(self, times: Column) -> list[Any]:
        assert times.calendar
        if times.calendar.offset is None:
            return times.values()
        offsets = times.calendar.offset + (0 if times.leads is None else times.leads)
        local = times.calendar.moments(times.local.cells)
        return with_offsets(local, np.broadcast_to(offsets, local.shape))


@dataclass(frozen=True)
class _Days(Steps):
    """Days of the calendar, though one may have 23 or 25 hours."""

    dawn: float = 0
    """The share of a day at which one is taken to begin."""

    @property
    @override
    def words(self) -> str:
        return _counted(round(self.size), "day")

    @property
    @override
    def cycles(self) -> list[int]:
        return [7] * (self.size == 1)

    @override
    def _measure(self, times: Column) -> Array:
        return np.asarray(np.floor(_local_days(times) - self.dawn))


@dataclass(frozen=True)
class Months(_Days):
    """Months of the calendar, whatever their lengths."""

    day: int = 1
    """Of the month, on which a later one is dated, if it has so many."""

    @property
    @override
    def span(self) -> float:
        return self.size * 365.2425 / 12

    @property
    @override
    def words(self) -> str:
        return _counted(round(self.size), "month")

    @property
    @override
    def cycles(self) -> list[int]:
        return [] if 12 % self.size else [round(12 / self.size)]

    @override
    def _measure(self, times: Column) -> Array:
        return _months(self._dates(times)).astype(float)

    def _dates(self, times: Column) -> Array:
        return np.asarray(super()._measure(times).astype("M8[D]"))

    @override
    def _later_by(self, steps: Array) -> Array:
        last = self._dates(self.last)
        months = _months(last) + (steps * self.size).astype("m8[M]")
        dates = np.minimum(months + np.timedelta64(self.day - 1, "D"), _month_ends(months))
        return np.asarray((dates - last).astype(float))


def _counted(count: int, word: str) -> str:
    return f"{count} {word}{'s' * (count != 1)}"


def _local_days(times: Column) -> Array:
    """Since 1970."""
    assert times.calendar
    return np.asarray(times.calendar.moments(times.local.cells) / DAY)


def _months(dates: Array) -> Array:
    return dates.astype("M8[M]")


def _month_ends(months: Array) -> Array:
    return np.asarray(months + np.timedelta64(1, "M") - np.timedelta64(1, "D"))


def _common_step(whole: Array) -> float:
    return float(np.gcd.reduce(np.diff(np.unique(whole)).astype(np.int64)) or 1)


def steps_of(times: Column, series: Array) -> Steps | None:
    """Returns the largest unit in which a column of numbers or dates advances; None if it has none.

    `series` numbers each row's series. Times of day that differ count only if some series has two
    on one date.
    """
    last = times.take(np.argmax(times.cells, keepdims=True))
    if not times.calendar:
        return _of_numbers(times, last)
    days, moments = _local_days(times), times.calendar.moments(times.cells)
    dawn = _local_days(last)[0] % 1 - 0.5
    if times.calendar.is_clock or np.abs((days - dawn) % 1 - 0.5).max() > _CLOCK_CHANGE:
        step, dawn = _common_step(moments), 0
        if step == np.diff(np.unique(moments)).min(initial=step * 2) or times.calendar.is_clock:
            return _Elapsed(last, step / DAY)
    dates = np.floor(days - dawn)
    if len(np.unique(dates + 1j * series)) < len(np.unique(moments + 1j * series)):
        step = _common_step(moments)
        return _Elapsed(last, step / DAY) if step == np.diff(np.unique(moments)).min() else None
    # Far from midnight the date is that of the readings themselves, and near it the next one's.
    dawn -= float(dawn > 0.5 - 2.5 * _CLOCK_CHANGE)
    return _of_dates(np.unique(np.floor(days - dawn)).astype("M8[D]"), last, dawn)


def _of_dates(dates: Array, last: Column, dawn: float) -> Steps:
    months, apart = _months(dates), np.diff(dates).astype(int)
    days, are_ends = (dates - months).astype(int) + 1, dates == _month_ends(months)
    is_fixed_day = ((days == days.max()) | are_ends).all()
    is_monthly = len(apart) and apart.min() >= _SHORTEST_MONTH and np.diff(months).astype(int).all()
    if is_monthly and (is_fixed_day or _common_step(dates) < apart.min()):
        day = 31 if are_ends.all() else days.max() if is_fixed_day else _usual_day(dates, days)
        return Months(last, _common_step(months), dawn, int(day))
    return _Days(last, _common_step(dates), dawn)


def _usual_day(dates: Array, days: Array) -> int:
    """The first or the last working days of months stand for their first or last days."""
    if ((_month_ends(_months(dates)) - dates).astype(int) < _LONG_WEEKEND).all():
        return 31
    return 1 if days.max() <= _LONG_WEEKEND + 1 else int(days[-1])


def packed_dates(values: Array) -> str | None:
    """Returns the form, such as "YYYYMM", in which these numbers only spell out dates, if any."""
    for form, scale, base, most in _PACKED:
        exact = np.unique(values[np.isfinite(values)]) * scale
        whole = np.round(exact)
        if len(whole) < _FEWEST_PACKED or np.abs(exact - whole).max() > 1e-6:
            continue
        years, parts = np.divmod(whole, base)
        if not ((years >= 1800) & (years <= 2200) & (parts >= 1) & (parts <= most)).all():
            continue
        if base == 10_000:
            if ((parts > 100) & (parts % 100 >= 1) & (parts % 100 <= 31)).all():
                return form
        elif np.ptp(years) and np.diff(whole).min() <= 3:  # Within a year they are even steps.
            return form
    return None


def _of_numbers(times: Column, last: Column) -> Steps | None:
    values = np.unique(times.cells)
    if len(values) < 2 or not (values % 1).any():
        return _Numbers(last, _common_step(values))
    apart = np.diff(values)
    usual = apart[apart < 1.5 * apart.min()].mean()
    steps = _Numbers(last, float(f"{np.ptp(values) / np.round(apart / usual).sum():.12g}"))
    return None if np.isnan(steps.of(Column(values))).any() else steps
