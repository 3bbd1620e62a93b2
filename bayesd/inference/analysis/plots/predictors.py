"""A column of the data as a horizontal axis."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from bayesd.inference.analysis.imputed import completed
from bayesd.inference.analysis.plots.canvas import WIDTH, Sheet, short
from bayesd.inference.analysis.plots.fonts import width
from bayesd.inference.analysis.row_inputs import row_inputs, true_values_in
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.analysis.view.response import ResponseView
from bayesd.inference.arrays import Array
from bayesd.inference.graph.evaluator import from_data
from bayesd.inference.graph.nodes import Numbers
from bayesd.inference.tables.factors import factor_of
from bayesd.inference.tables.moments import DAY
from bayesd.inference.tables.table import Column
from bayesd.schemas.errors import InputError, did_you_mean, listing

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_LABELS = 30
_LOC = ("query", "x")


@dataclass(frozen=True)
class PredictorAxis:
    """A column of the fitted data, placed along a horizontal axis."""

    name: str
    column: Column
    continuous: bool
    positions: Array
    """Of each row. The levels of a column that is not continuous stand at 0, 1, ..."""

    @classmethod
    def named(cls, view: FitView, response: ResponseView, name: str) -> Self:
        """Returns a column's axis. Raises `InputError` unless each row has one value of it."""
        table = view.model.table
        usable = [n for n, c in table.columns.items() if c.cells.shape == (response.rows,)]
        if name not in usable:
            hint = did_you_mean(name, usable) or f" There are {listing(usable) or 'none'}."
            message = f"The fit has no column '{name}' with one value in each row.{hint}"
            raise InputError(message, _LOC)
        imputation = view.model.imputations.get(name)
        if imputation and imputation in true_values_in(view.model, response.law.nodes):
            column = completed(view, imputation)
            is_continuous = len(np.unique(column.cells)) > 2
            return cls(name, column, is_continuous, column.cells)
        if table[name].missing().any():
            raise InputError(f"Column '{name}' has missing values.", _LOC)
        uses = [r for r in row_inputs(*response.uncensored_law.nodes) if name in r.columns]
        column = table[name]
        numeric = all(isinstance(use, Numbers) for use in uses) and not column.labels
        if numeric and len(np.unique(column.cells)) > 2:
            return cls(name, column, True, column.cells)
        return cls(name, column, False, _places(view, response, name))

    @cached_property
    def examples(self) -> Array:
        """One fitted row at each distinct position, in order."""
        return np.unique(self.positions, return_index=True)[1]

    def label(self, sheet: Sheet, panel: "Axes") -> None:
        """Names a panel's horizontal axis, and marks its dates or levels."""
        panel.set_xlabel(short(self.name, 60))
        if self.continuous and (calendar := self.column.calendar):
            ticks = np.linspace(self.positions.min(), self.positions.max(), 5)
            steps = 1 if np.ptp(ticks) >= 4 else 1440  # To the day, or else to the minute.
            ticks = np.round(calendar.moments(ticks) / DAY * steps) * (DAY / steps)
            panel.set_xticks(calendar.days(ticks), calendar.labels(calendar.days(ticks)))
        if not self.continuous:
            codes, labels = self.column.categories
            label_levels(sheet, panel, [labels[code] for code in codes[self.examples]])
            if len(self.examples) > MOST_LABELS and not self.column.calendar:
                sheet.notes.append("The levels are sorted by their mean; only some are labelled.")


def _places(view: FitView, response: ResponseView, name: str) -> Array:
    """A few levels keep their own order. Many can be read only when sorted by the response."""
    codes, labels = view.model.table[name].categories
    present, levels = np.unique(codes, return_inverse=True)
    if len(present) > MOST_LABELS and not view.model.table[name].calendar:
        cells = from_data(response.value, view.model.table).reshape(len(codes), -1)
        keys = np.bincount(levels, cells.mean(axis=1)) / np.bincount(levels)
    else:
        order = factor_of(name, view.model.table, [(name,)], view.task.recipe.levels).places
        keys = np.array([order[labels[code],] for code in present])
    return np.argsort(np.argsort(keys, kind="stable"))[levels]


def label_levels(sheet: Sheet, panel: "Axes", labels: Sequence[str]) -> None:
    """Names the places 0, 1, ..., at a slant if the names would touch."""
    at = np.unique(np.linspace(0, len(labels) - 1, MOST_LABELS).round().astype(int))
    shown = [short(labels[place], 20) for place in at]
    longest = 0.08 * max(map(width, shown))
    if (longest + 0.05) * len(shown) < WIDTH - 2:
        panel.set_xticks(at, shown)
    else:
        panel.set_xticks(at, shown, rotation=50, ha="right", rotation_mode="anchor")
        sheet.bottom += 0.75 * longest
    panel.set_xlim(-0.6, len(labels) - 0.4)
