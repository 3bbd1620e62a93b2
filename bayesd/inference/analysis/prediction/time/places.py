"""Where new rows lie in a fit's series, and the rows of the steps that follow those."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayesd.inference.analysis.prediction.inputs import repeated, require_columns
from bayesd.inference.analysis.prediction.intervention import own_name
from bayesd.inference.analysis.view.model import ModelView
from bayesd.inference.arrays import Array
from bayesd.inference.model.building.missing import require_complete
from bayesd.inference.model.model import Model
from bayesd.inference.model.time.lags import lags_under
from bayesd.inference.tables.table import Column, Table
from bayesd.inference.tables.timeline import Grid, Timeline, series_in, times_in
from bayesd.schemas.errors import InputError
from bayesd.schemas.limits import Limits
from bayesd.schemas.results import Caution

MOST_VALUES = 150_000_000
"""Steps times draws that one request may follow."""


@dataclass(frozen=True)
class Places:
    """The series and the step of some rows. Series that are new come after the fitted ones."""

    timeline: Timeline
    owners: Array
    steps: Array

    @classmethod
    def of(cls, timeline: Timeline, table: Table, length: int, *, nearest: bool) -> Self:
        """Reads new rows. Raises `InputError` for a time before its series, or between two steps.

        With `nearest`, such a time counts as the nearest step that the series has.
        """
        time, *series = (own_name(n) if own_name(n) in table else n for n in timeline.columns)
        require_columns(table, [time, *series])
        require_complete(table, [time, *series])
        codes, labels = series_in(table, series[0] if series else None, length)
        known = {label: number for number, label in enumerate(timeline.labels)}
        owners = np.array([known.setdefault(label, len(known)) for label in labels])[codes]
        times, unit = times_in(table, time), timeline.unit
        steps = unit.nearest(times) if nearest else unit.of(times)
        if (odd := ~(np.abs(steps) < 2**53)).any():
            raise InputError(
                f"The fitted series have steps of {unit.words}, up to {unit.name(0)}, and '{time}' "
                f"lies between two of those in {table.name_where(odd)}.",
                ("data", time),
            )
        first = np.append(timeline.grid.first, -(2**53))[owners.clip(max=len(timeline.labels))]
        if not nearest and (early := steps < first).any():
            row = int(np.argmax(early))
            raise InputError(
                f"The fit says nothing of the time before {timeline.name(owners[row], first[row])}"
                f", where its series begins: see {table.name_where(early)}.",
                ("data", time),
            )
        return cls(timeline, owners, np.maximum(steps, first).astype(np.int64))

    def take(self, rows: Array) -> Self:
        """Returns those of these rows."""
        return replace(self, owners=self.owners[rows], steps=self.steps[rows])

    @cached_property
    def cells(self) -> Array:
        """Each one's cell among the fitted ones, or -1 if it comes after them."""
        return self.timeline.grid.cells(self.owners, self.steps)

    def window(self, draws: int, *, before: int, past_end: int, whole: bool = False) -> "Window":
        """Returns the steps that lead up to these. Raises `InputError` if they are too many.

        In each series it begins so many steps `before` the first of them, and at most `past_end`
        after the fitted ones. If `whole`, it holds all fitted steps from there on.
        """
        grid, (series, runs) = self.timeline.grid, np.unique(self.owners, return_inverse=True)
        first, last = np.full(len(series), self.steps.max()), np.full(len(series), self.steps.min())
        np.minimum.at(first, runs, self.steps)
        np.maximum.at(last, runs, self.steps)
        own = series[known := series < len(grid.first)]
        first[known] = np.clip(first[known] - before, grid.first[own], grid.last[own] + past_end)
        if whole:
            last[known] = np.maximum(last[known], grid.last[own])
        if (size := int((last - first + 1).sum())) * draws > MOST_VALUES:
            raise InputError(
                f"These rows take {size:,} steps in each of {draws:,} draws, which is past the "
                f"limit of {MOST_VALUES:,} values. Send rows of fewer series, or nearer "
                "to the end of the fitted ones.",
                ("data",),
            )
        found = Grid(first, last)
        every = replace(self, owners=series[found.runs], steps=found.steps)
        return Window(found, every, found.cells(runs, self.steps))


@dataclass(frozen=True)
class Window:
    """Consecutive steps of some series, around rows that were asked about."""

    grid: Grid
    places: Places
    """Of its cells."""
    asked: Array
    """The cell of each of those rows."""

    @cached_property
    def rows(self) -> Array:
        """The first of those rows in each cell, or -1."""
        rows = np.full(self.grid.size, -1)
        rows[self.asked[::-1]] = np.arange(len(self.asked))[::-1]
        return rows


def rows_at(model: Model, places: Places) -> Table:
    """Returns a table of these steps of fitted series, with each series' fixed columns."""
    timeline, table = places.timeline, model.table
    columns = {timeline.time: timeline.times_at(places.owners, places.steps)}
    if timeline.series:
        examples = np.unique(timeline.owners, return_index=True)[1]
        for name in {*model.columns} - {timeline.time, *ModelView(model).responses}:
            keys = table[name].keys
            is_by_row = table[name].rows == len(timeline.owners)
            # What is the same in all series may only have been so until now.
            if name == timeline.series or (
                is_by_row
                and (keys == keys[examples][timeline.owners]).all()
                and (keys != keys[0]).any()
                and len(examples) < len(keys)
            ):
                own = table[name] if is_by_row else repeated(table[name], len(timeline.owners))
                columns[name] = own.take(examples[places.owners])
    return Table(columns)


def require_plain_horizon(model: Model) -> None:
    """Raises `InputError` if it is unclear which steps follow the fitted ones, or how they do."""
    timeline = Timeline.of(model.table)
    timeline.require_own_rhythm()
    if any(lag.back % timeline.schedule.cycle for lag in lags_under(model.nodes)):
        raise InputError(
            f"The rows keep to a schedule, as working days do, so a lag in steps of "
            f"{timeline.unit.words} would read times that never have a row. For the row before, "
            "number the rows 1, 2, 3 and fit with that as the time. Or use ar(), which runs on "
            "through gaps.",
            ("horizon",),
        )


def uneven_ends(model: Model) -> list[Caution]:
    """Returns the warning for a total over a horizon, if the series end at different times."""
    timeline = Timeline.of(model.table)
    ends = timeline.grid.last
    if not np.ptp(ends):
        return []
    return [
        Caution(
            code="uneven_ends",
            message="A horizon follows each series' own end, and those run from "
            f"{timeline.name(int(ends.argmin()), ends.min())} to {timeline.unit.name(0)}. So a "
            "total over the series adds up different times.",
            remedy="For a total over one period, send its rows in place of a horizon.",
        )
    ]


def ahead(
    model: Model, given: Table | None, horizon: int, limits: Limits, series: Sequence[int] = ()
) -> Table:
    """Returns the rows of the next steps of all series, or of these, one series after another.

    A `given` column holds one value, one for each step, or one for each of those rows. Raises
    `InputError` for any other, or if the fit has no time or no plain step.
    """
    if not model.table.time:
        raise InputError(
            '\'horizon\' needs a fit that knows its time. Fit again with "time": "column".',
            ("horizon",),
        )
    timeline, given = Timeline.of(model.table), given or Table({})
    require_plain_horizon(model)
    chosen = np.array(series or range(len(timeline.labels)))
    count = len(chosen) * horizon
    limits.enforce("max_rows", count, ("horizon",))
    owners, later = chosen.repeat(horizon), np.arange(count) % horizon
    found = rows_at(model, Places(timeline, owners, timeline.following(owners, later + 1)))
    for name in filter(given.__contains__, timeline.columns):
        message = f"'horizon' gives the rows their '{name}', so leave out one or the other."
        raise InputError(message, ("data", name))

    def spread(name: str, column: Column) -> Column:
        is_single = name in model.table and column.cells.ndim < model.table[name].cells.ndim
        if column.rows in (None, count) or is_single:
            return column
        if column.rows != horizon:
            every = f", or {count:,} for all series" * (count > horizon)
            message = f"Give '{name}' one value, or {horizon:,} for the horizon{every}."
            raise InputError(message, ("data", name))
        return column.take(later)

    own = {name: spread(name, column) for name, column in given.columns.items()}
    return replace(given, columns={**found.columns, **own}, lines=None)
