"""The commonest request, one row of known levels, without binding and ordering the graph anew.

With one row, a cell is the same in all rows, just as a parameter is. So the graph is made ready
once, and each request's cells are passed in beside the draws.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesd.inference.analysis.blockwise import filled
from bayesd.inference.analysis.prediction.binding import Binding, Population
from bayesd.inference.arrays import Array, Shape
from bayesd.inference.graph.evaluator import Program
from bayesd.inference.graph.nodes import Apply, Codes, Node, Parameter, RowInput, walk_rows
from bayesd.inference.model.imputation import KnownValue
from bayesd.inference.model.time.history import Historic


@dataclass(frozen=True)
class SingleRow:
    """A program of some nodes for any one new row, whose cells it takes as it does parameters."""

    program: Program
    row_inputs: dict[str, RowInput]
    shape: Shape

    @classmethod
    def of(cls, population: Population, nodes: Sequence[Node]) -> Self | None:
        """Returns the program of nodes of one shape; None if numbers index a vector.

        Only a binding checks such an index, draws a true value, or continues a series.
        """
        new: dict[Node, Node] = {}
        row_inputs: dict[str, RowInput] = {}
        for node in walk_rows(nodes):
            if not node.rows:
                new[node] = population.stored.get(node, node)
            elif isinstance(node, RowInput) and not isinstance(node, KnownValue):
                row_inputs[name := f"\0cell {len(row_inputs)}"] = node
                new[node] = Parameter(name, shape=node.shape)
            elif isinstance(node, KnownValue | Historic) or _is_indexed_by_numbers(node):
                return None
            else:
                operands = tuple(new[operand] for operand in node.operands)
                new[node] = replace(node, rows=None, operands=operands, varies=True)
        return cls(
            Program([new[node] for node in nodes], population.model.table),
            row_inputs,
            nodes[0].shape,
        )

    def blocks(self, row: Binding, rng: np.random.Generator) -> list[Array] | None:
        """Returns each node's values, (1, draws, *shape); None if the row holds a new level."""
        posterior = row.population.view.posterior
        values = dict(posterior.values)
        for name, reading in self.row_inputs.items():
            row.check_reading(reading)
            values[name] = row.rows.read(reading)[0]
            if isinstance(reading, Codes) and values[name].min() < 0:
                return None
        blocks = self.program(values, rng)
        return [filled(block, (1, posterior.draws, *self.shape)) for block in blocks]


def _is_indexed_by_numbers(node: Node) -> bool:
    is_index = isinstance(node, Apply) and node.operation == "gather"
    return is_index and not isinstance(node.operands[1], Codes) and not node.operands[1].varies
