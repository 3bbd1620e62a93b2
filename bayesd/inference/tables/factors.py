"""The levels of grouping columns, matched by label."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from operator import eq
from typing import override

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.tables.calendar import Calendar
from bayesd.inference.tables.spelling import by_value, is_numeral, label_of
from bayesd.inference.tables.table import Table
from bayesd.schemas.errors import InputError, did_you_mean, listing
from bayesd.schemas.fit import Levels

type Level = tuple[str, ...]
"""One label for each grouping column."""


def joined(levels: Iterable[Sequence[str]]) -> list[str]:
    """Returns one label for each level, with commas between its parts.

    If two would be alike, as (A, "B,C") and ("A,B", C) would, the parts are quoted as in CSV.
    """
    levels = list(levels)
    labels = list(map(",".join, levels))
    if len(set(labels)) == len(labels):
        return labels
    return [",".join(map(quoted, level)) for level in levels]


def quoted(label: str) -> str:
    """Returns a label as a cell of CSV."""
    return '"{}"'.format(label.replace('"', '""')) if "," in label or '"' in label else label


@dataclass(frozen=True)
class Factor:
    """A categorical variable: the ordered levels of one grouping column, or of several crossed."""

    name: str
    levels: tuple[Level, ...]
    closed: bool = field(default=False, kw_only=True)
    """Whether another label in new rows is an error, as for a fixed effect, or a new group."""
    calendars: tuple[Calendar | None, ...] = field(default=(), kw_only=True, compare=False)
    """The calendar of each column, or None where it holds no dates."""

    @property
    def width(self) -> int:
        """The number of columns that name a level."""
        return len(self.levels[0])

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """One distinct label for each level, in order."""
        return tuple(joined(self.levels))

    @cached_property
    def places(self) -> dict[Level, int]:
        """The index of each level."""
        return {level: place for place, level in enumerate(self.levels)}

    def level_of(self, labels: Level) -> Level:
        """Returns the level that a statement's labels name, with any date in its one spelling."""
        pairs = zip_longest(labels, self.calendars[: len(labels)])
        return tuple(calendar.label_of(label) if calendar else label for label, calendar in pairs)

    def codes(self, table: Table, columns: Sequence[str]) -> Array:
        """Returns the index of the entry that each row reads; otherwise as `find`."""
        return self.find(table, columns)

    def find(self, table: Table, columns: Sequence[str]) -> Array:
        """Returns the index of each row's level, or -1 where that is not among `levels`.

        Raises `InputError` if the factor is closed and does not know a row's level.
        """
        codes, levels = combinations(table, columns, any_shape=self.closed)
        if not all(map(self.knows, levels)):
            levels = [level if self.knows(level) else self._respelt(level) for level in levels]
        if self.closed:
            for code, level in enumerate(levels):
                if not self.knows(level):
                    raise self._unknown(level, columns, table, table.rows_where(codes == code))
        return np.array([self.places.get(level, -1) for level in levels])[codes]

    def knows(self, level: Level) -> bool:
        """Whether a level is one of its own, and so no new group."""
        return level in self.places

    def _respelt(self, level: Level) -> Level:
        """New rows may write "1.0" for the level 1. But version "1.10" is not "1.1"."""
        pairs = zip(self._spellings, level, strict=True)
        return tuple(
            label if "." in by_value(label) else known.get(by_value(label), label)
            for known, label in pairs
        )

    @cached_property
    def _spellings(self) -> list[dict[str, str]]:
        """For each column, its labels by their value, unless two of them share one."""
        spellings = [{by_value(label): label for label in each} for each in self._by_column]
        pairs = zip(spellings, self._by_column, strict=True)
        return [known if len(known) == len(labels) else {} for known, labels in pairs]

    @property
    def _by_column(self) -> Sequence[frozenset[str]]:
        return list(map(frozenset, zip(*self.levels, strict=True)))

    @property
    def known(self) -> Sequence[str]:
        """The labels that it accepts, for a message."""
        return self.labels

    def _unknown(
        self, level: Level, columns: Sequence[str], table: Table, rows: Array
    ) -> InputError:
        label = ",".join(level)
        return InputError(
            f"Column '{','.join(columns)}' holds '{label}' in {table.name_rows(rows)}, a level "
            f"that the model has no value for. It knows {listing(self.known)}."
            + did_you_mean(label, self.known[:1000]),
            ("data", columns[0], int(rows[0])),
        )


@dataclass(frozen=True)
class Contrasts(Factor):
    """A factor in treatment coding: a level with a reference label has no entry, and no effect."""

    references: tuple[str | None, ...]
    """The reference label of each column, or None where all its labels have entries."""
    seen: tuple[frozenset[str], ...]
    """The labels of each column."""

    def codes(self, table: Table, columns: Sequence[str]) -> Array:
        """Returns each row's index, with 0 for a reference, whose effect `OffReference` zeroes."""
        return np.asarray(np.maximum(self.find(table, columns), 0))

    @property
    @override
    def _by_column(self) -> Sequence[frozenset[str]]:
        return self.seen

    def is_reference(self, level: Level) -> bool:
        """Whether all of a level's labels were seen, and one is its column's reference."""
        is_seen = len(level) == self.width and all(map(frozenset.__contains__, self.seen, level))
        return is_seen and any(map(eq, level, self.references))

    @override
    def knows(self, level: Level) -> bool:
        return level in self.places or self.is_reference(level)

    @property
    @override
    def known(self) -> Sequence[str]:
        return (str(self.references[0]), *self.labels) if self.width == 1 else self.labels


def name_cell(columns: Sequence[str], level: Level) -> str:
    """Returns a combination of labels in words, such as "arm = 'A' and sex = 'f'"."""
    return " and ".join(f"{name} = '{label}'" for name, label in zip(columns, level, strict=True))


def combinations(
    table: Table, columns: Sequence[str], *, any_shape: bool = False
) -> tuple[Array, list[Level]]:
    """Returns each row's index among the combinations of labels that occur, and those.

    Raises `InputError` if the columns differ in length, have several labels in a row (unless
    `any_shape`), or hold times that could be grouped in two ways.
    """
    for name in columns:
        column = table[name]
        if (column.cells.ndim > 1 and not any_shape) or column.rows != table[columns[0]].rows:
            others = f", as many as '{columns[0]}' has" if name != columns[0] else ""
            message = f"Column '{name}' names groups, so it needs one label in each row{others}."
            raise InputError(message, ("data", name))
    if (key := ("combinations", *columns)) not in table.memory:
        joint = np.zeros(1, dtype=np.int64)
        levels: list[Level] = [()]
        for name in columns:
            codes, labels = table[name].categories
            _require_one_clock(table, name)
            present, joint = _distinct(joint * len(labels) + codes, len(levels) * len(labels))
            before, own = (part.tolist() for part in np.divmod(present, len(labels)))
            levels = [(*levels[b], labels[code]) for b, code in zip(before, own, strict=True)]
        table.memory[key] = joint, levels
    return table.memory[key]  # type: ignore[no-any-return]


def _require_one_clock(table: Table, name: str) -> None:
    """Groups of times could be those of one local time, or of one moment. The two must agree."""
    column = table[name]
    if column.leads is None:
        return
    codes, labels = column.categories
    for same, fault in (
        (codes.ravel(), "is the local time of two different moments"),
        (column.cells.ravel(), "is a moment that is also written as another local time"),
    ):
        _, first, places = np.unique(same, return_index=True, return_inverse=True)
        leads = column.leads.ravel()
        if (odd := leads != leads[first][places]).any():
            rows = table.rows_where(odd)[:1]
            raise InputError(
                f"Column '{name}' names groups, but '{labels[codes.ravel()[odd][0]]}' in "
                f"{table.name_rows(rows)} {fault}, as the offsets from UTC differ. Write the times "
                "in UTC to group by moment, or without offsets to group by local time.",
                ("data", name, int(rows[0])),
            )


def _distinct(keys: Array, possible: int) -> tuple[Array, Array]:
    """As `np.unique` with its inverse, but by counting where that is quicker than a sort."""
    if possible > 4 * keys.size:
        return np.unique(keys, return_inverse=True)
    occurs = np.bincount(keys.ravel(), minlength=possible) > 0
    return np.flatnonzero(occurs), (np.cumsum(occurs) - 1)[keys]


def listed_factor(name: str, labels: Iterable[str]) -> Factor:
    """Returns a closed factor of one column, with these labels in this order."""
    return Factor(name, tuple((label,) for label in labels), closed=True)


def fixed_factor(
    table: Table, columns: Sequence[str], references: Sequence[str | None], order: Levels
) -> Factor:
    """Returns the closed factor of a fixed effect: the levels that occur, less the references.

    Raises `InputError` if a reference never occurs, or no level is left.
    """
    name, present = "_".join(columns), combinations(table, columns)[1]
    seen = tuple(map(frozenset, zip(*present, strict=True)))
    references = [r and table[c].label_of(r) for c, r in zip(columns, references, strict=True)]
    for column, reference, labels in zip(columns, references, seen, strict=True):
        if reference is not None and reference not in labels:
            hint = f"It holds {listing(sorted(labels))}."
            message = f"Column '{column}' never holds its reference, '{reference}'. {hint}"
            raise InputError(message, ("data", column))
    kept = {level for level in present if not any(map(eq, level, references))}
    if not kept:
        message = f"Every row of '{name}' is at a reference level, so there is no effect to fit."
        pairs = zip(seen, references, strict=True)
        if len(columns) > 1 and all(others := [sorted(own - {r}) for own, r in pairs]):
            message = (
                f"No row has {name_cell(columns, tuple(own[0] for own in others))}, so the data "
                f"say nothing of the interaction {':'.join(columns)}. Leave it out."
            )
        raise InputError(message, ("data", columns[0]))
    whole = factor_of(name, table, [columns], order)
    levels = tuple(each for each in whole.levels if each in kept)
    if all(reference is None for reference in references):
        return Factor(name, levels, closed=True, calendars=whole.calendars)
    return Contrasts(name, levels, tuple(references), seen, closed=True, calendars=whole.calendars)


def factor_of(name: str, table: Table, uses: Iterable[Sequence[str]], order: Levels) -> Factor:
    """Returns an open factor with the levels of all its uses, each a list of columns.

    The levels are sorted, unless `order` lists them. Raises `InputError` if that list repeats a
    label or leaves one out.
    """
    uses = list(uses)
    levels = {level for columns in uses for level in combinations(table, columns)[1]}
    by_position = list(zip(*uses, strict=True))
    ranks = [
        _ranks(table, columns, {level[position] for level in levels}, order)
        for position, columns in enumerate(by_position)
    ]
    calendars = tuple(table[column].calendar for column in uses[0])
    if len(ranks) == 1:  # A level that is listed but has no rows yet is a level all the same.
        return Factor(name, tuple((label,) for label in ranks[0]), calendars=calendars)
    ordered = sorted(levels, key=lambda level: list(map(dict.__getitem__, ranks, level)))
    return Factor(name, tuple(ordered), calendars=calendars)


def _ranks(table: Table, columns: Sequence[str], labels: set[str], order: Levels) -> dict[str, int]:
    listed = next((name for name in columns if name in order), None)
    if listed is None:
        numeric = all(table[n].as_numbers is not None and not table[n].calendar for n in columns)
        numeric = numeric and not labels & _TRUTHS
        numeric = numeric or (table.conventions.codes_by_value and all(map(is_numeral, labels)))
        ordered = sorted(labels, key=_by_value if numeric else table.conventions.sort_key)
        return {label: rank for rank, label in enumerate(ordered)}
    ranks = {label_of(value): rank for rank, value in enumerate(order[listed])}
    if len(ranks) < len(order[listed]):
        raise InputError(f"The levels of '{listed}' list a label twice.", ("levels", listed))
    for name in filter(order.__contains__, columns):  # `away` may list a team that `home` lacks.
        for label in filter(labels.__contains__, map(label_of, order[name])):
            ranks.setdefault(label, len(ranks))
    if left_out := sorted(labels - set(ranks)):
        message = f"The levels of '{listed}' leave out {listing(left_out)}, which the data hold."
        raise InputError(message, ("levels", listed))
    return ranks


def _by_value(label: str) -> tuple[float, str]:
    return float(label), label


_TRUTHS = {"false", "true"}
