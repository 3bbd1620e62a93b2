"""Tells whether a term falls apart by the entries of a parameter."""

from collections.abc import Container

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.graph.evaluator import from_data
from bayesd.inference.graph.nodes import Apply, Node, Statistic, walk
from bayesd.inference.graph.operations import ELEMENTWISE
from bayesd.inference.tables.table import Table


def owners_of(term: Node, parameter: Node, table: Table) -> Array | None:
    """Returns the flat index of the parameter's entry that each cell of a term depends on.

    The shape is (rows, term.size). It is None if a cell may depend on several entries, or if the
    term does not depend on the parameter.
    """
    owners: dict[Node, Array] = {}
    for node in walk([term], lambda n: n.operands if n.varies else ()):
        inner = [owners[operand] for operand in node.operands if operand in owners]
        operation = node.operation if isinstance(node, Apply) else ""
        if node is parameter:
            owners[node] = np.arange(node.size).reshape(1, *node.shape)
        elif not inner:
            continue
        elif operation == "gather" and not node.operands[1].varies and len(inner[0]) == 1:
            owners[node] = inner[0][0][from_data(node.operands[1], table).astype(np.intp)]
        elif operation in ELEMENTWISE or _acts_on_each(node, owners):
            if any((owner != inner[0]).any() for owner in inner[1:]):
                return None
            owners[node] = np.broadcast_to(inner[0], (len(inner[0]), *node.shape))
        else:
            return None
    if term not in owners:
        return None
    return np.broadcast_to(owners[term], (term.rows or 1, *term.shape)).reshape(-1, term.size)


def _acts_on_each(node: Node, owned: Container[Node]) -> bool:
    """Whether it is a density of the owned operands' single cells, or looks each of them up."""
    is_lookup = isinstance(node, Apply) and node.operation == "gather"
    if not (isinstance(node, Statistic) or (is_lookup and node.operands[0] not in owned)):
        return False
    return all(operand.rank == node.rank for operand in node.operands if operand in owned)
