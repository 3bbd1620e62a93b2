"""What a graph reads from its rows, and how to read that cheaply."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import override

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.graph.evaluator import Rows
from bayesd.inference.graph.nodes import Codes, Node, RowInput, walk_rows
from bayesd.inference.model.imputation import Imputation, KnownValue
from bayesd.inference.model.model import Model
from bayesd.inference.tables.factors import Factor


def row_inputs(*nodes: Node) -> Iterator[RowInput]:
    """Returns the nodes by which these read their rows' columns or positions."""
    by_row = walk_rows(nodes)
    return (node for node in by_row if isinstance(node, RowInput))


def true_values_in(model: Model, nodes: Sequence[Node]) -> list[Imputation]:
    """Returns the imputations of the columns whose true values these nodes read."""
    names = (each.columns[0] for each in row_inputs(*nodes) if isinstance(each, KnownValue))
    return [model.imputations[name] for name in dict.fromkeys(names)]


@dataclass(frozen=True)
class MatchedRows(Rows):
    """Rows whose labels are matched to levels once, however many programs and parts read them."""

    matched: dict[tuple[int, tuple[str, ...]], tuple[Factor, Array]] = field(default_factory=dict)

    def codes(self, node: Codes) -> Array:
        """Returns the level of each of the table's rows, which is negative for a new one."""
        if (key := (id(node.factor), node.columns)) not in self.matched:
            self.matched[key] = node.factor, node.read(self.table)
        return self.matched[key][1]

    @override
    def read(self, node: RowInput) -> Array:
        if isinstance(node, Codes):
            return self.codes(node)[slice(None) if self.at is None else self.at, None]
        return super().read(node)

    def group_by_group(self, node: Node, at: Array) -> Array:
        """Returns an order of the rows at `at` that keeps each group's together.

        A group's draws then stay in the cache for all of its rows.
        """
        indices = [each for each in row_inputs(node) if isinstance(each, Codes) and not each.rank]
        if not indices:
            return np.arange(len(at))
        largest = max(indices, key=lambda each: len(each.factor.levels))
        return np.argsort(self.codes(largest)[at], kind="stable")
