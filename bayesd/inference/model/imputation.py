"""Columns whose true values are inferred, where they are missing or measured with error.

The unknown values of the fitted rows are one vector. A cell finds its entry there by the row number
that its column carries, so it does in any selection of those rows, and no cell of new rows does.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import override

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.graph.nodes import Node, Numbers, Parameter, RowInput
from bayesd.inference.model.laws import Law
from bayesd.inference.tables.table import Table


def with_stand_ins(table: Table, names: Iterable[str]) -> Table:
    """Returns the table with the first value of each of these columns in that column's gaps."""
    columns = dict(table.columns)
    for name in names:
        if (gaps := table[name].missing()).any() and table[name].rows:
            columns[name] = table[name].take(np.where(gaps, gaps.argmin(), np.arange(len(gaps))))
    return replace(table, columns=columns)


class _WithGaps(RowInput):
    may_be_missing = True


class Present(_WithGaps):
    """1 where a column has a value, and 0 in its gaps."""

    @override
    def read(self, table: Table) -> Array:
        return 1.0 - table[self.columns[0]].missing()


@dataclass(frozen=True, eq=False, repr=False)
class Recorded(_WithGaps):
    """What `reading` finds in a column, with a valid value in its gaps, which must not count."""

    reading: RowInput
    stand_in: Array

    @override
    def read(self, table: Table) -> Array:
        if (gaps := table[self.columns[0]].missing()).all():
            return np.full(len(gaps), self.stand_in)
        cells = self.reading.read(with_stand_ins(table, self.columns))
        return np.where(gaps, self.stand_in, cells)


@dataclass(frozen=True, eq=False, repr=False)
class ErrorSd(_WithGaps):
    """A column of the sds of measurements, which reads as 0 where both are missing."""

    measured: str

    @override
    def read(self, table: Table) -> Array:
        cells = table.numbers(self.columns[0]).reshape(-1, *self.shape)
        return np.where(np.isnan(cells), 0.0, cells)


@dataclass(frozen=True, eq=False, repr=False)
class _ByRowNumber(_WithGaps):
    unknown: Array
    """The numbers of the fitted rows whose true values are unknown, in order."""

    def places(self, table: Table) -> Array:
        """Returns each row's place among `unknown`, or -1."""
        column = table[self.columns[0]]
        if column.row_numbers is None or not len(self.unknown):
            return np.full(column.rows or 1, -1)
        places = np.searchsorted(self.unknown, column.row_numbers).clip(max=len(self.unknown) - 1)
        return np.where(self.unknown[places] == column.row_numbers, places, -1)


class HasEntry(_ByRowNumber):
    """1 in a row whose true value is an entry of the vector, and else 0."""

    @override
    def read(self, table: Table) -> Array:
        return (self.places(table) >= 0) * 1.0


class Entry(_ByRowNumber):
    """The place of each row's entry in the vector, or 0 if it has none."""

    @override
    def read(self, table: Table) -> Array:
        return np.asarray(np.maximum(self.places(table), 0))


class KnownValue(_ByRowNumber, Numbers):
    """A column's numbers, with 0 in gaps and in rows that have an entry.

    In a new row whose true value is unknown, a draw must take its place.
    """

    @override
    def read(self, table: Table) -> Array:
        cells = table.numbers(self.columns[0]).reshape(-1)
        return np.where(np.isnan(cells) | (self.places(table) >= 0), 0.0, cells)


@dataclass(frozen=True, eq=False)
class Imputation:
    """What is known of the true values of one column."""

    name: str
    """The column's."""
    vector: Parameter
    """The unknown values of the fitted rows. It is a variable only if the model reads them."""
    at: Array
    """The places of those rows."""
    law: Law
    """Of each row's true value, given its predictors and its measurement, if it has one."""
    is_unknown: Node
    """Whether a row lacks its value, or has it only with error."""
    value: Node
    """Each row's true value, which is `mi(column)`."""
    error: Node | None
    """The sd of each measurement."""
    is_response: bool
    """False for a predictor in `me()`, whose measurements are neither scored nor predicted."""
