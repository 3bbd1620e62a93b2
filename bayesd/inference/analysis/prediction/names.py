"""What the names in a query stand for."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import override

import numpy as np

from bayesd.inference.analysis.imputed import unknown_values
from bayesd.inference.analysis.prediction.binding import MOST_VALUES, Population
from bayesd.inference.analysis.prediction.groups import Groups
from bayesd.inference.analysis.prediction.inputs import (
    mentioned,
    model_for,
    outline_of,
    require_columns,
)
from bayesd.inference.analysis.prediction.novelty import Extent
from bayesd.inference.analysis.prediction.rows import explain_undefined, map_new_rows, new_rows
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.analysis.view.model import ModelView
from bayesd.inference.arrays import Array
from bayesd.inference.graph import algebra
from bayesd.inference.graph.nodes import Codes, Node, Parameter, Position, columns_of
from bayesd.inference.language import syntax
from bayesd.inference.model.building.missing import require_complete
from bayesd.inference.model.building.outline import Definition
from bayesd.inference.model.building.scope import Scope
from bayesd.inference.tables.table import Table
from bayesd.schemas.errors import InputError
from bayesd.schemas.results import Caution


class Names:
    """The values of a query's names in the fitted rows, and any warnings about them."""

    def __init__(self, view: FitView) -> None:
        self.model_view: ModelView = view
        model = view.model
        self.frozen = dict(model.frozen)
        self.values = dict(view.posterior.values)
        variables = {name: variable.node for name, variable in model.variables.items()}
        self.scope = Scope(model.table, variables | {**model.derived}, dict(self.frozen))
        self.warnings: list[Caution] = []
        self._spent = 0
        self._view, self._draws = view, view.posterior.draws

    def expected(self, response: str) -> Node:
        """Returns a response's mean in each row. Raises `InputError` if it cannot be predicted."""
        return self.model_view.predictable(response, ("expressions",))[0].mean()

    def true_value(self, column: str) -> Node:
        """Returns the true value of an imputed or mismeasured column in each row."""
        imputation = self.model_view.model.imputations[column]
        self.values[imputation.vector.name] = unknown_values(self._view, imputation)
        return imputation.value

    def to_compute_again(self, name: syntax.Name) -> Definition | None:  # noqa: ARG002
        """Returns a derived value's statement, if its fitted draws are not of the rows at hand."""
        return None

    def meet(self, name: syntax.Name) -> None:
        """Makes a name ready to be looked up. Raises `InputError` if its column is incomplete."""
        if self.scope.column_named(name):
            require_complete(self.scope.table, [name.name])

    def spend(self, entries: int) -> None:
        """Counts so many more entries in each draw. Raises `InputError` past `MOST_VALUES`."""
        self._spent += entries * self._draws
        if self._spent > MOST_VALUES:
            raise InputError(
                f"This query is past the limit of {MOST_VALUES:,} values (entries x draws). "
                "Send fewer rows at a time, or use /predict, which can also aggregate.",
                ("expressions",),
            )


class NamesInNewRows(Names):
    """The values of a query's names in new rows.

    Each value by row is computed once, so that every use of a response sees the same draw.
    """

    def __init__(self, view: FitView, table: Table, seed: int | None, groups: Groups) -> None:
        super().__init__(view)
        self.model_view = model_for(view, table)
        self._population = Population(view, self.model_view, seed, groups=groups)
        self._table, model = table, self.model_view.model
        self._computed: dict[str, Node] = {}
        singles = {n: c for n, c in view.model.table.columns.items() if c.rows is None}
        self._outline = outline = outline_of(view)
        held = {name for name in model.columns if name in table and model.table[name].rows}
        self._of_new_rows = {
            d.name
            for d in outline.definitions
            if d not in outline.in_density and not d.groups and held & mentioned(outline, [d])
        }
        stored = {
            name: Parameter(name, shape=node.shape, factors=node.factors) if node.varies else node
            for name, node in model.reported.items()
            if name not in self._of_new_rows
        }
        self.frozen = outline.in_force(model.frozen)
        # A prior's mean(y) is that of the fitted rows, but here y is a new draw.
        frozen = {
            text: value
            for text, value in self.frozen.items()
            if not any(re.search(rf"(?<!\w){re.escape(n)}(?!\w)", text) for n in view.responses)
        }
        self.scope = Scope(replace(table, columns=singles | {**table.columns}), stored, frozen)

    @override
    def expected(self, response: str) -> Node:
        return self._compute(f"expected({response})", super().expected(response), response)

    @override
    def true_value(self, column: str) -> Node:
        imputation = self.model_view.model.imputations[column]
        return self._compute(imputation.vector.name, imputation.value, "")

    def by_level(self, vector: syntax.Name, index: Sequence[syntax.Expression]) -> Node | None:
        """Returns each row's entry of a vector, or None unless the index holds a new level."""
        node = None if vector.in_data else self.model_view.model.reported.get(vector.name)
        factor = node and node.factors.get(-node.rank)
        groups = self._population.groups
        names = (
            item.name
            if isinstance(item, syntax.Name) and item.name in groups.unread
            else self.scope.column_named(item)
            for item in index
        )
        columns = tuple(filter(None, names))
        if not (node and factor) or factor.closed or not factor.width == len(index) == len(columns):
            return None
        codes = Codes(columns, factor, rows=1)
        if groups.of(codes) == "fitted":
            require_columns(self.scope.table, columns)
            if codes.read(self.scope.table).min() >= 0:
                return None
        entries = algebra.gather(node, codes)
        return self._compute(repr((vector.name, columns)), entries, "")

    @override
    def to_compute_again(self, name: syntax.Name) -> Definition | None:
        if name.in_data or name.name not in self._of_new_rows or name.name in self.scope.values:
            return None
        definition = self._outline.named[name.name]
        read = self._population.groups.read(mentioned(self._outline, [definition]))
        require_columns(self.scope.table, read)
        return definition

    @override
    def meet(self, name: syntax.Name) -> None:
        view, key = self.model_view, name.name
        if not name.in_data and key not in self.scope.values:
            if key in view.model.derived:
                self.scope.values[key] = self._compute(key, view.model.derived[key], "")
            elif key in view.responses:
                whole = view.predictable(key, ("expressions",))[0].whole
                drawn = self._compute(whole.name, whole.draw(), key)
                if whole.name != key:
                    drawn = algebra.select(drawn, whole.columns.index(key))
                self.scope.values[key] = drawn
        super().meet(name)

    def _compute(self, name: str, node: Node, response: str) -> Node:
        if name in self._computed:
            return self._computed[name]
        population = self._population
        rows = new_rows(population, self._table, columns_of(node))
        self.spend(rows.length * node.size)
        found = Extent.of([node], self.model_view).flags(rows)[1]
        self.warnings += [warning for warning in found if warning not in self.warnings]
        draws = np.empty((self._draws, rows.length, *node.shape))

        def keep(at: slice, block: Array) -> None:
            if response and np.isnan(block[:, 0]).any():
                own = rows.take(np.arange(at.start, at.stop))
                explain_undefined(own, self.model_view.responses[response].uncensored_law)
            draws[:, at] = block.swapaxes(0, 1)

        list(
            map_new_rows(
                rows, [node], keep, population.view.rng(f"predict {name}", population.seed)
            )
        )
        key = f"\0{name}"
        if any(column.rows for column in self._table.columns.values()):
            self.values[key] = draws
            source = Parameter(key, shape=draws.shape[1:], factors=node.factors)
            self._computed[name] = algebra.gather(source, Position((), rows=rows.length))
        else:
            self.values[key] = draws[:, 0]
            self._computed[name] = Parameter(key, shape=node.shape, factors=node.factors)
        return self._computed[name]
