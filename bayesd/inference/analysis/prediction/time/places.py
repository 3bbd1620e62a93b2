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
from bayesd.schemas.errors import InputError, listing
from bayesd.schemas.limits import Limits
from bayesd.schemas.results import Caution

MOST_VALUES = 150_000_000
"""Steps times draws that one request may follow."""
FOR_ONE_PERIOD = "For a total over one period, send its rows in place of a horizon."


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


def uneven_ends(model: Model, rows: Table) -> list[Caution]:
    """Returns the warning for a total over a horizon's rows, if their series end apart."""
    timeline = Timeline.of(model.table)
    named = {*series_in(rows, timeline.series, rows[timeline.time].rows or 1)[1]}
    series = np.flatnonzero([label in named for label in timeline.labels])
    ends = timeline.grid.last[series]
    if not np.ptp(ends):
        return []
    return [
        Caution(
            code="uneven_ends",
            message="A horizon follows each series' own end, and those run from "
            f"{timeline.name(series[ends.argmin()], ends.min())} to "
            f"{timeline.unit.name(ends.max())}. So a total over them adds up different times.",
            remedy=FOR_ONE_PERIOD,
        )
    ]


def _is_in_order(timeline: Timeline) -> bool:
    """Whether the series first appear in the order in which a horizon lists them."""
    return bool((np.diff(np.unique(timeline.owners, return_index=True)[1]) > 0).all())


def _is_single(fitted: Table, name: str, column: Column) -> bool:
    """Whether it is one value, or one row of a matrix, for all rows."""
    return not column.rows or (name in fitted and column.cells.ndim < fitted[name].cells.ndim)


def _by_series(
    timeline: Timeline, given: Table, horizon: int, limits: Limits
) -> tuple[Table, list[int]]:
    """The other columns, with a row for each step of each series that is named; and those."""
    name = str(timeline.series)
    require_complete(given, [name])
    length = given[name].rows or 1
    labelled = Table({name: given[name].spelt_like(timeline.table[name])})
    codes, labels = series_in(labelled, name, length)
    known = {label: number for number, label in enumerate(timeline.labels)}
    if unknown := [label for label in labels if label not in known]:
        message = f"The fit has no series {listing(unknown)}, and so no end to go on from."
        raise InputError(f"{message} Send rows with times, in place of a horizon.", ("data", name))
    owners = np.array([known[label] for label in labels])[codes]
    series, counts = np.unique(owners, return_counts=True)
    if (odd := ~np.isin(counts, (1, horizon))).any():
        raise InputError(
            f"Give each series one row, or {horizon:,} for the horizon; "
            f"'{timeline.labels[series[odd][0]][:200]}' has {counts[odd][0]:,}.",
            ("data", name),
        )
    limits.enforce("max_rows", len(series) * horizon, ("horizon",))
    places = (counts.cumsum() - counts)[:, None] + np.arange(horizon) % counts[:, None]
    rows = np.argsort(owners, kind="stable")[places.ravel()]
    others = {key: own for key, own in given.columns.items() if key != name}
    for key, own in others.items():
        if _is_single(timeline.table, key, own):
            continue
        if own.rows == length:
            others[key] = own.take(rows)
        elif length > 1:
            message = f"Column '{key}' has {own.rows:,} rows, but '{name}' has {length:,}."
            raise InputError(message, ("data", key))
    return replace(given, columns=others), series.tolist()


def ahead(
    model: Model, given: Table | None, horizon: int, limits: Limits, series: Sequence[int] = ()
) -> Table:
    """Returns the rows of the next steps of all series, or of these, one series after another.

    A `given` column holds one value, one for each step, or one for each of those rows. Where it
    names series, only those go on, each with its own rows. Raises `InputError` for any other
    length, or if the fit has no time or no plain step.
    """
    if not model.table.time:
        raise InputError(
            '\'horizon\' needs a fit that knows its time. Fit again with "time": "column".',
            ("horizon",),
        )
    timeline, given = Timeline.of(model.table), given or Table({})
    require_plain_horizon(model)
    if timeline.time in given:
        message = (
            f"'horizon' gives the rows their '{timeline.time}', so leave out one or the other."
        )
        raise InputError(message, ("data", timeline.time))
    is_ordered = bool(series) or _is_in_order(timeline)
    if timeline.series and timeline.series in given:
        given, series = _by_series(timeline, given, horizon, limits)
        is_ordered = True
    chosen = np.array(series or range(len(timeline.labels)))
    count = len(chosen) * horizon
    limits.enforce("max_rows", count, ("horizon",))
    owners, later = chosen.repeat(horizon), np.arange(count) % horizon
    found = rows_at(model, Places(timeline, owners, timeline.following(owners, later + 1)))

    def spread(name: str, column: Column) -> Column:
        is_single = _is_single(model.table, name, column)
        if column.rows == count and not (is_single or is_ordered):
            raise InputError(
                f"It is unclear which values of '{name}' belong to which series, as those were "
                f"not fitted in the order {listing(timeline.labels)}. Add '{timeline.series}'.",
                ("data", name),
            )
        if column.rows == count or is_single:
            return column
        if column.rows != horizon:
            every = f", or {count:,} for all series" * (count > horizon)
            message = f"Give '{name}' one value, or {horizon:,} for the horizon{every}."
            raise InputError(message, ("data", name))
        return column.take(later)

    own = {name: spread(name, column) for name, column in given.columns.items()}
    return replace(given, columns={**found.columns, **own}, lines=None)
