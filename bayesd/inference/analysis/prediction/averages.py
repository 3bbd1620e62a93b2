"""Weighted totals over rows, with one predictor set to other values.

A total passes through sums and through products with data. So a linear model costs a pass over the
rows and one over the draws, and only what is left costs rows times draws.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import override

import numpy as np

from bayesd.inference import costs
from bayesd.inference.analysis.prediction.binding import Binding
from bayesd.inference.analysis.prediction.rows import map_new_rows
from bayesd.inference.analysis.prediction.totals import RowGroups, add_shares
from bayesd.inference.analysis.row_inputs import true_values_in
from bayesd.inference.arrays import Array
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.compaction import fused, separate
from bayesd.inference.graph.nodes import Apply, Node, columns_of, constant
from bayesd.inference.model.posterior import spread_places
from bayesd.inference.statistics.circular import wrapped
from bayesd.inference.tables.table import Column
from bayesd.schemas.errors import InputError

type Term = tuple[Node, Node]
"""A value from the data alone, times any other."""

_PROBED_ROWS, _PROBED_DRAWS = 12, 64
_SIGNS = {"+": (1, 1), "-": (1, -1), "negative": (-1,)}


def terms_of(total: Node) -> list[Term]:
    """Returns terms that add up to a node. A design matrix times coefficients is one of them."""
    terms, opened = [], set()
    pending: list[Term] = [(constant(1), total)]
    while pending:
        factor, node = pending.pop()
        column, rest = separate(node)
        factor = apply("*", factor, column)
        # A sum that is met again stays whole, or `b = a + a`, `c = b + b`, ... would never end.
        is_open = isinstance(rest, Apply) and rest.rows and rest not in opened
        if is_open and isinstance(rest, Apply) and rest.operation in _SIGNS:
            opened.add(rest)
            signed = zip(_SIGNS[rest.operation], rest.operands, strict=True)
            pending += [(apply("*", sign, factor), operand) for sign, operand in signed]
        elif isinstance(rest, Apply) and rest.operation == "dot" and _is_design(rest.operands[0]):
            terms.append((apply("*", factor, rest.operands[0]), rest.operands[1]))
        else:
            terms.append((factor, rest or constant(1)))
    return terms


def _is_design(node: Node) -> bool:
    return bool(node.rows) and not node.varies and node.rank == 1


@dataclass(frozen=True)
class Averages:
    """The weighted totals of some nodes over groups of rows, as one variable is changed."""

    rows: Binding
    grouping: RowGroups
    nodes: Sequence[Node]
    variable: str
    _kinds: dict[tuple[str, ...], tuple[Array, Array]] = field(default_factory=dict)

    def at(self, column: Column) -> Array:
        """Returns the totals with the variable set to this column: (nodes x groups, draws)."""
        totals = self.changing(column)
        with np.errstate(all="ignore"):
            totals += self._unchanging
        return totals

    def changing(self, column: Column) -> Array:
        """Returns the totals as `at` does, less terms that do not depend on the variable."""
        return self._totals(self.rows_with(column), changing=True)

    def difference(self, after: Array, before: Array) -> Array:
        """Returns the change from one set of totals to another."""
        return np.asarray(after - before)

    def rows_with(self, column: Column) -> Binding:
        """Returns the rows with the variable set to this column."""
        table = replace(self.rows.table, columns={**self.rows.table.columns, self.variable: column})
        return Binding(self.rows.population, table, self.rows.length)

    def probed(self, columns: Sequence[Column], nodes: Sequence[Node]) -> Array:
        """Returns other nodes in a few rows and draws, at each of these columns: (cells, draws)."""
        draws = spread_places(self.rows.population.view.posterior.draws, _PROBED_DRAWS)
        found = []
        for column in columns:
            rows = self.rows_with(column).take(spread_places(self.rows.length, _PROBED_ROWS))
            program = rows.program(list(map(rows, nodes)))
            blocks = program({name: own[draws] for name, own in rows.values().items()})
            found += [np.broadcast_to(block, (len(block), len(draws))) for block in blocks]
        return np.concatenate(found)

    def require_affordable(self, nodes: Sequence[Node], points: int) -> None:
        """Raises `InputError` if a quadrature of so many points in each row would take too long."""
        columns = tuple(
            n for n in columns_of(*nodes) if n in self.rows.table and n != self.variable
        )
        kinds = len(self._distinct(self.rows, columns)[0])
        each = len(nodes) * points * self.rows.population.view.posterior.draws
        if kinds > (most := max(1, costs.MOST_QUADRATURE_ENTRIES // each)):
            raise InputError(
                f"Averaging {kinds:,} different rows over all groups is past the limit of {most:,} "
                "for this model. Send a sample of them as 'data', or use the grid 'balanced'.",
                ("groups",),
            )

    @cached_property
    def _unchanging(self) -> Array:
        return self._totals(self.rows, changing=False)

    @cached_property
    def _terms(self) -> list[list[Term]]:
        few = (
            self.rows.length * self.rows.population.view.posterior.draws
            < costs.ENTRIES_WORTH_SPLITTING
        )
        # A true value that these rows lack is drawn, where the fitted ones may read it as data.
        few |= any(
            self.rows.unknown(own).any()
            for own in true_values_in(self.rows.population.model, self.nodes)
        )
        return [[(constant(1), node)] if few else terms_of(node) for node in self.nodes]

    def _totals(self, rows: Binding, *, changing: bool) -> Array:
        draws = rows.population.view.posterior.draws
        [totals] = self.grouping.zeros(draws, [(len(self.nodes),)])
        totals = totals.reshape(len(self.nodes), -1, draws)
        with np.errstate(all="ignore"):
            for total, terms in zip(totals, self._terms, strict=True):
                for term in terms:
                    if (self.variable in columns_of(*term)) == changing:
                        self._add(total, rows, *term)
        return totals.reshape(-1, draws)

    def _add(self, total: Array, rows: Binding, factor: Node, rest: Node) -> None:
        grouping = self.grouping
        cells = rows.program([rows(factor)])({})[0].reshape(-1, factor.size)
        weights = grouping.weights[:, None] * cells
        if not rest.rows:
            sums = np.transpose([np.bincount(grouping.groups, own) for own in weights.T])
            [[value]] = rows.program([rows(rest)])(rows.population.view.posterior.values)
            total += sums @ value.reshape(-1, rest.size).T
            return
        first, kinds = self._distinct(rows, tuple(columns_of(rest)))
        merged = RowGroups(grouping.keys, grouping.groups[first], np.bincount(kinds, weights[:, 0]))
        for shares in map_new_rows(rows.take(first), fused([rest]), merged.shares):
            add_shares([total], shares)

    def _distinct(self, rows: Binding, columns: tuple[str, ...]) -> tuple[Array, Array]:
        """The first row of each kind, and each row's kind."""
        if self.variable in columns or columns not in self._kinds:
            cells = np.column_stack([self.grouping.groups, *(rows.table[n].keys for n in columns)])
            keys = np.ascontiguousarray(cells).view(f"V{cells.itemsize * cells.shape[1]}")[:, 0]
            self._kinds[columns] = np.unique(keys, return_index=True, return_inverse=True)[1:]
            if len(self._kinds[columns][0]) == rows.length:  # In their order, they draw alike.
                self._kinds[columns] = np.arange(rows.length), np.arange(rows.length)
        return self._kinds[columns]


class Directions(Averages):
    """Circular means in place of totals. Its nodes are the angles' sines, then their cosines."""

    @override
    def at(self, column: Column) -> Array:
        return np.asarray(np.arctan2(*np.split(super().changing(column) + self._unchanging, 2)))

    @override
    def changing(self, column: Column) -> Array:
        return self.at(column)

    @override
    def difference(self, after: Array, before: Array) -> Array:
        return wrapped(after - before)
