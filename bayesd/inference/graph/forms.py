"""A graph's form, apart from the numbers that its data and constants give it.

Graphs of one form can share compiled code.
"""

from collections.abc import Hashable, Sequence

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.graph.evaluator import from_data
from bayesd.inference.graph.nodes import (
    Across,
    Apply,
    Constant,
    Node,
    Parameter,
    Place,
    Statistic,
    unfolded,
)
from bayesd.inference.tables.table import Table


class Form:
    """Some outputs as a `structure` and its `inputs`. Only the inputs tell the rows."""

    def __init__(self, outputs: Sequence[Node], table: Table) -> None:
        self.places = unfolded(outputs)
        self.inputs: dict[Place, Array] = {}
        """What the data decide, as (rows or 1, *shape); and the counts of any sums."""
        numbers = {place: number for number, place in enumerate(self.places)}
        structure: list[Hashable] = []
        for place, operands in self.places.items():
            node, across = place
            if not node.varies:
                self.inputs[place] = from_data(node, table, across.at if across else None)
            elif isinstance(node, Across) and node.counts is not None:
                self.inputs[place] = node.counts
            kind = self.inputs[place].dtype.kind if place in self.inputs else ""
            own = tuple(map(numbers.__getitem__, operands))
            structure.append((_signature(node), node.shape, bool(node.rows), kind, own))
        self.structure: Hashable = tuple(structure)


def fixed_exponent(node: Apply) -> float | None:
    """Returns a power's exponent if it is one constant, which compilers make much quicker."""
    exponent = node.operands[-1]
    is_fixed = node.operation == "^" and isinstance(exponent, Constant) and exponent.size == 1
    return float(exponent.value.item()) if is_fixed and isinstance(exponent, Constant) else None


def _signature(node: Node) -> Hashable:
    if not node.varies:
        return None
    match node:
        case Apply():
            options = {name: np.asarray(value).tolist() for name, value in node.options.items()}
            return node.operation, repr(options), fixed_exponent(node)
        case Statistic():
            return id(node.family), node.kind
        case Across():
            return "across", node.summed
        case Parameter():
            return node.name
    raise TypeError(type(node))
