"""Where new rows leave the fitted ones: by a new level, a number out of range, or a gap."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesd.inference.analysis.exposures import exposures
from bayesd.inference.analysis.prediction.binding import Binding
from bayesd.inference.analysis.prediction.standard_errors import NO_ERROR, standard_errors
from bayesd.inference.analysis.row_inputs import row_inputs, true_values_in
from bayesd.inference.analysis.view.model import ModelView
from bayesd.inference.arrays import Array
from bayesd.inference.graph.nodes import Codes, Node, Numbers, columns_of, walk_rows
from bayesd.inference.model.building.calls.times import LocalTimes, Times
from bayesd.inference.model.time.history import is_carried
from bayesd.inference.tables.names import source_of
from bayesd.inference.tables.table import Table
from bayesd.inference.tables.timeline import Timeline
from bayesd.schemas.errors import listing
from bayesd.schemas.results import Caution

type Flags = dict[int, list[str]]
"""The codes of the warnings, by row."""

# A season is unknown further than this share of its period from every fitted time.
_NEAR_PHASE = 1 / 30

_WARNINGS = {
    "new_level": (
        "holds a level that the fit has not seen, which was drawn from the population",
        "Check the spelling. If the group has been measured, give its rows to /update, or to "
        "/predict as 'given'.",
    ),
    "imputed": (
        "is missing, so it was drawn from its own model",
        "Only that model's predictors inform it. To use other responses in those rows too, name "
        "them as 'given'.",
    ),
    "no_standard_error": (
        "is not given, so what is predicted is the true value, with no sampling error",
        "That is a meta-analysis's prediction interval. For a study's estimate, give the column.",
    ),
    "extrapolation": (
        "lies outside the range of the fitted data",
        "Trust these rows only as far as you trust the model's form beyond its data.",
    ),
}


@dataclass(frozen=True)
class Extent:
    """The groups and the ranges of numbers that some nodes have read in the fitted rows."""

    groups: list[Codes]
    """The row inputs that may meet a new level."""
    ranges: dict[str, tuple[Array, Array]]
    imputed: list[str]
    """The columns whose gaps are drawn."""
    errors: list[str]
    """The columns of known standard errors."""
    series: str | None
    """The column of the series, if each has a past of its own."""
    seasons: list[LocalTimes]

    @classmethod
    def of(cls, nodes: Sequence[Node], view: ModelView) -> Self:
        """Returns the extent of these nodes, apart from rows of no weight and the rows' sizes."""
        read = list(row_inputs(*nodes))
        names = [e.columns[0] for e in read if isinstance(e, Numbers) and not isinstance(e, Times)]
        errors, carried = standard_errors(view), filter(is_carried, walk_rows(nodes))
        counts = _counts_of_trials(view) | exposures(view) | errors
        cells = {
            n: view.counted_cells(view.model.table.numbers(n)) for n in names if n not in counts
        }
        return cls(
            [each for each in read if isinstance(each, Codes) and not each.factor.closed],
            {
                name: (np.fmin.reduce(values), np.fmax.reduce(values))
                for name, values in cells.items()
            },
            [own.name for own in true_values_in(view.model, nodes)],
            sorted(errors.intersection(names)),
            own if (own := view.model.table.series) in columns_of(*carried) else None,
            [each for each in walk_rows(nodes) if isinstance(each, LocalTimes)],
        )

    def left_by(
        self, rows: Binding, only: Collection[str] | None = None
    ) -> dict[str, dict[str, Array]]:
        """Returns a mask of the rows that leave the extent, by warning and by column in `only`."""

        def counts(names: Iterable[str]) -> bool:
            return only is None or all(source_of(name) in only for name in names)

        new = {
            ",".join(map(str.strip, codes.columns)): rows.rows.codes(codes) < 0
            for codes in self.groups
            if rows.population.groups.of(codes) == "fitted" and counts(codes.columns)
        }
        if self.series and self.series in rows.table and counts([self.series]):
            codes, labels = rows.table[self.series].categories
            known = {*Timeline.of(rows.population.model.table).labels}
            is_new = np.array([label not in known for label in labels])[codes]
            new.setdefault(self.series, is_new & (not rows.population.groups.asked))
        beyond = {
            name: (rows.table.numbers(name) < least) | (rows.table.numbers(name) > most)
            for name, (least, most) in self.ranges.items()
            if counts([name])
        }
        for season in self.seasons:
            if counts([name := season.columns[0]]) and name in rows.table:
                unseen = _in_unseen_phase(season, rows.table, rows.population.model.table)
                beyond[name] = beyond.get(name, False) | unseen
        gaps = {name: rows.table[name].missing() for name in self.imputed if counts([name])}
        exact = {n: rows.table.numbers(n) == NO_ERROR.cells for n in self.errors if counts([n])}
        kinds = {"new_level": new, "extrapolation": beyond, "imputed": gaps}
        return {
            code: columns
            for code, found in (kinds | {"no_standard_error": exact}).items()
            if (columns := {name: mask for name, mask in found.items() if mask.any()})
        }

    def flags(
        self, rows: Binding, only: Collection[str] | None = None
    ) -> tuple[Flags, list[Caution]]:
        """Returns the codes of each row that leaves the extent, and a warning for each code."""
        flags: Flags = {}
        warnings = []
        for code, columns in self.left_by(rows, only).items():
            at = np.unique(np.concatenate([rows.table.rows_where(own) for own in columns.values()]))
            for row in at.tolist():
                flags.setdefault(row, []).append(code)
            warnings.append(caution(code, f"In {rows.table.name_rows(at)}", columns))
        return flags, warnings


def _in_unseen_phase(season: LocalTimes, table: Table, fitted: Table) -> Array:
    """A mask of the rows in a part of the cycle that the fit lacks, such as a weekend."""

    def phases(own: Table) -> Array:
        column = own[name := season.columns[0]]
        times = column.local.cells if column.calendar else own.numbers(name)
        return np.asarray(times / season.period % 1)

    seen, asked = np.unique(phases(fitted)), phases(table)
    seen = np.r_[seen[-1] - 1, seen, seen[0] + 1]
    after = np.searchsorted(seen, asked).clip(1, len(seen) - 1)
    return np.asarray(np.minimum(asked - seen[after - 1], seen[after] - asked) > _NEAR_PHASE)


def _counts_of_trials(view: ModelView) -> set[str]:
    """The columns that say only how many trials there are. No number of those is a novelty."""
    responses = view.responses.values()
    trials = columns_of(*filter(None, (each.trials for each in responses)))
    if not trials:
        return set()
    return {*trials} - {*columns_of(*(n for each in responses for n in each.per_trial().law.nodes))}


def caution(code: str, place: str, columns: Iterable[str]) -> Caution:
    """Returns the warning of that code for these columns in that place."""
    fact, remedy = _WARNINGS[code]
    message = f"{place}, {listing(repr(str(name)) for name in columns)} {fact}."
    return Caution(code=code, message=message, remedy=remedy)
