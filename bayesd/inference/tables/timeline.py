"""The rows of a table as series of equal steps, in which an absent time is a gap."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.tables.column import Column
from bayesd.inference.tables.schedule import Schedule
from bayesd.inference.tables.steps import Steps, packed_dates, steps_of
from bayesd.inference.tables.table import Table
from bayesd.schemas.errors import InputError

# A grid with more steps than this for each row is taken for a sign of uneven times.
_MOST_STEPS_BY_ROW, _SPARE_STEPS = 30, 5000
# Rows keep to a longer rhythm if, of at least so many distances, this share is near their median.
_FEWEST_DISTANCES, _REGULAR_SHARE, _NEAR = 8, 0.8, 0.25


@dataclass(frozen=True)
class Grid:
    """Runs of consecutive steps, laid end to end. A place among them is a cell."""

    first: Array
    last: Array
    """The steps at the two ends of each run."""

    @cached_property
    def offsets(self) -> Array:
        """The first cell of each run, and then the number of cells."""
        return np.append(0, np.cumsum(self.last - self.first + 1))

    @property
    def size(self) -> int:
        """The number of cells."""
        return int(self.offsets[-1])

    @cached_property
    def runs(self) -> Array:
        """Each cell's run."""
        return np.repeat(np.arange(len(self.first)), np.diff(self.offsets))

    @cached_property
    def ages(self) -> Array:
        """How many cells of its run lie before each."""
        return np.asarray(np.arange(self.size) - self.offsets[self.runs])

    @property
    def steps(self) -> Array:
        """Each cell's step."""
        return np.asarray(self.first[self.runs] + self.ages)

    def cells(self, runs: Array, steps: Array) -> Array:
        """Returns the cells of these steps in these runs; -1 outside a run, or for no such run."""
        own = runs.clip(max=len(self.first) - 1)
        inside = (runs == own) & (self.first[own] <= steps) & (steps <= self.last[own])
        return np.where(inside, self.offsets[own] + steps - self.first[own], -1)


def times_in(table: Table, name: str) -> Column:
    """Returns a column of times as numbers or dates. Raises `InputError` if it is neither."""
    column = table[name]
    if column.cells.ndim != 1:
        raise InputError(f"'{name}' must hold one time for each row.", ("data", name))
    if column.as_numbers is None:
        raise InputError(
            f"Column '{name}' orders the rows in time, but {table.first_text(name)[1]}. Give "
            "numbers, or dates such as 2024-01-31.",
            ("data", name),
        )
    return column if column.calendar else Column(column.as_numbers)


def require_even_scale(table: Table, name: str) -> None:
    """Raises `InputError` if a column of times holds numbers such as 202412 for December."""
    column = table[name]
    numbers = None if column.calendar else column.as_numbers
    if numbers is not None and (form := packed_dates(numbers)):
        raise InputError(
            f"The times in '{name}' look like dates in the form {form}. As numbers, those jump "
            "where a month or a year ends. Write them as dates, such as 2024-01-31 or 2024-01, "
            "or number the steps 1, 2, 3.",
            ("data", name),
        )


@dataclass(frozen=True, eq=False)
class Timeline:
    """Each row's series and step. The grid has a run for each series, from end to end of it."""

    table: Table
    time: str
    series: str | None
    unit: Steps
    labels: tuple[str, ...]
    """Of the series."""
    owners: Array
    """Each row's series."""
    steps: Array
    grid: Grid

    @classmethod
    def of(cls, table: Table, *, shared: bool = False) -> Self:
        """Returns that of a table with a `time`; if `shared`, with all its rows as one series.

        Raises `InputError` if the times are not evenly spaced.
        """
        series = None if shared else table.series
        if (key := ("timeline", series)) not in table.memory:
            assert table.time
            # The table is copied, as it would otherwise be in a cycle with its own memory.
            table.memory[key] = cls._of(replace(table), table.time, series)
        return table.memory[key]  # type: ignore[no-any-return]

    @classmethod
    def _of(cls, table: Table, time: str, series: str | None) -> Self:
        times = times_in(table, time)
        owners, labels = series_in(table, table.series, len(times.cells))
        unit = steps_of(times, owners)
        if not series:
            owners, labels = series_in(table, None, len(owners))
        if unit:
            steps = unit.of(times).astype(np.int64)
            first, last = np.zeros(len(labels), dtype=np.int64), np.full(len(labels), steps.min())
            np.minimum.at(first, owners, steps)
            np.maximum.at(last, owners, steps)
            grid = Grid(first, last)
            if grid.size <= _MOST_STEPS_BY_ROW * len(steps) + _SPARE_STEPS:
                return cls(table, time, series, unit, labels, owners, steps, grid)
        fault = f"lie far apart, in steps of {unit.words}" if unit else "are not evenly spaced"
        raise InputError(
            f"The times in '{time}' {fault}. Round them to a common step, or number the rows 1, "
            '2, 3 and use that as the time. For uneven times, gp(t, cov="exponential") is the '
            "counterpart of ar(t).",
            ("data", time),
        )

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that say where a row lies."""
        return (self.time, self.series) if self.series else (self.time,)

    @cached_property
    def cells(self) -> Array:
        """Each row's cell."""
        return self.grid.cells(self.owners, self.steps)

    @cached_property
    def rows(self) -> Array:
        """A row of each cell, or -1 for a gap; and then a -1 for the cell -1."""
        rows = np.full(self.grid.size + 1, -1)
        rows[self.cells] = np.arange(len(self.cells))
        return rows

    @property
    def has_repeats(self) -> bool:
        """Whether some step of a series has several rows."""
        return bool((self.rows >= 0).sum() < len(self.cells))

    @cached_property
    def times(self) -> Column:
        """Each row's time."""
        return times_in(self.table, self.time)

    @cached_property
    def _local_steps(self) -> Array:
        """Each row's step by its own clock, which is the one that opening hours keep to."""
        unit = replace(self.unit, last=self.unit.last.local)
        return unit.nearest(self.times.local).astype(np.int64)

    @cached_property
    def schedule(self) -> Schedule:
        """The steps at which there are rows at all, such as working days."""
        return Schedule.of(self._local_steps, self.unit.cycles)

    @cached_property
    def ranks(self) -> Array:
        """Each row's step as a horizon counts them: without those that the schedule leaves out."""
        ranks = self.schedule.ranks(self._local_steps) if self.schedule.cycle > 1 else self.steps
        return np.asarray(ranks - ranks.max())

    def following(self, owners: Array, counts: Array) -> Array:
        """Returns the steps that lie so many open ones after the ends of these series."""
        ends = self._local_steps[self.rows_at(owners, self.grid.last[owners])]
        later = self.schedule.steps(self.schedule.ranks(ends) + counts)
        return np.asarray(self.grid.last[owners] + later - ends)

    def times_at(self, owners: Array, steps: Array) -> Column:
        """Returns the times at these steps, each on the clock of its series' last row."""
        times = self.unit.times(steps)
        if self.times.leads is None or self.unit.span >= 1:
            return times
        return replace(times, leads=self.times.leads[self.rows_at(owners, self.grid.last[owners])])

    def require_own_rhythm(self) -> None:
        """Raises `InputError` if the rows keep to a rhythm that is not the step.

        One Tuesday among Mondays makes the step a day, though a horizon would be meant in weeks.
        """
        rows = self.rows[self.rows >= 0]
        is_inner = np.diff(self.owners[rows]) == 0
        apart, ranks = (np.diff(own[rows])[is_inner] for own in (self.steps, self.ranks))
        if len(apart) < _FEWEST_DISTANCES:
            return
        usual = np.sort(apart)[len(apart) // 2]
        is_regular = np.mean(np.abs(apart - usual) <= _NEAR * usual) >= _REGULAR_SHARE
        if usual == 1 or not is_regular or np.mean(ranks == 1) >= _REGULAR_SHARE:
            return
        odd = rows[1:][is_inner][np.argmax(np.abs(apart - usual) * (apart % usual > 0))]
        cause = (
            f"as at {self.name(self.owners[odd], self.steps[odd])}"
            if (apart % usual).any()
            else "since the series fall on different ones"
        )
        raise InputError(
            f"The rows are mostly {usual} steps of {self.unit.words} apart, but not all on one "
            f"such grid, {cause}. So it is unclear what a horizon counts. Round the times to a "
            "common step and fit again, or forecast rows with times of your own.",
            ("horizon",),
        )

    def rows_at(self, owners: Array, steps: Array) -> Array:
        """Returns the row at each of these steps of these series, or -1 where there is none."""
        return np.asarray(self.rows[self.grid.cells(owners, steps)])

    def name(self, owner: int, step: int) -> str:
        """Returns a step of a series as a message shows it."""
        is_named = self.series and owner < len(self.labels)
        series = f" of {self.series} '{self.labels[owner]}'" if is_named else ""
        return f"{self.time} {self.unit.name(step)}{series}"

    def require_single_rows(self, needs: str) -> None:
        """Raises `InputError` if a step has several rows. `needs` says what cannot take them."""
        if not self.has_repeats:
            return
        row = int(np.argmax(self.rows[self.cells] != np.arange(len(self.cells))))
        clock = " An hour that the clocks repeat needs its offset, as in 02:30+01:00."
        apart = "" if self.series else " If they are of several series, name that column as gr= or"
        raise InputError(
            f"There are two rows for {self.name(self.owners[row], self.steps[row])}, but {needs} "
            f"needs at most one: see {self.table.name_where(self.cells == self.cells[row])}."
            + (f"{apart} as 'series'; else combine them." if apart else " Combine them.")
            + clock * (bool(self.unit.last.calendar) and self.unit.span < 1),
            ("data", self.time),
        )


def series_in(table: Table, name: str | None, rows: int) -> tuple[Array, tuple[str, ...]]:
    """Returns the number of each row's series, and the labels of those that have a row."""
    if not name:
        return np.zeros(rows, dtype=int), ("",)
    codes, labels = table[name].categories
    if codes.shape not in ((), (rows,)):
        raise InputError(
            f"'{name}' must hold the series of each of the {rows} rows.", ("data", name)
        )
    held, owners = np.unique(np.broadcast_to(codes, rows), return_inverse=True)
    return owners, tuple(labels[code] for code in held.tolist())
