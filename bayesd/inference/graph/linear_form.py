"""Writes one number by row as a fixed design matrix times coefficients, where it is such."""

from typing import NamedTuple

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.evaluator import from_data
from bayesd.inference.graph.nodes import Apply, Node, constant
from bayesd.inference.tables.table import Table

_SIGNS = {"+": (1, 1), "-": (1, -1), "negative": (-1,), "reshape": (1,)}


class LinearForm(NamedTuple):
    """In each fitted row, a value is that row of `design` times the vector `coefficients`."""

    design: Array
    coefficients: Node


def linear_form(value: Node, table: Table, most_columns: int) -> LinearForm | None:
    """Returns the form of a value by row; None if it has none, or one with more columns."""
    blocks: list[Array] = []
    coefficients: list[Node] = []
    pending: list[tuple[Array, Node, Node]] = [(np.ones((value.rows or 1, 1)), constant(1), value)]
    while pending:
        column, factor, node = pending.pop()
        first, last = (*node.operands, node)[0], (node, *node.operands)[-1]
        operation = node.operation if isinstance(node, Apply) and not node.rank else ""
        if not node.varies:
            blocks.append(column * from_data(node, table)[:, None])
            own: Node = constant(1)
        elif not node.rows:
            blocks.append(column)
            own = node
        elif operation in _SIGNS and not first.rank:
            pending += [
                (column * s, factor, n)
                for s, n in zip(_SIGNS[operation], node.operands, strict=True)
            ]
            continue
        elif operation in ("*", "/"):
            swaps = operation == "*" and last.rows and last.varies
            rest, by = (last, first) if swaps else (first, last)
            if by.rows and by.varies:
                return None
            scale = apply(operation, 1, by)
            if by.varies:
                pending.append((column, apply("*", factor, scale), rest))
            else:
                pending.append((column * from_data(scale, table)[:, None], factor, rest))
            continue
        elif operation == "dot" and not first.varies:
            blocks.append(column * from_data(first, table))
            own = last
        elif operation == "gather" and not (last.varies or first.rows or first.size > most_columns):
            blocks.append(column * (from_data(last, table)[:, None] == np.arange(first.size)))
            own = first
        else:
            return None
        coefficients.append(algebra.pad(apply("*", factor, algebra.labelled(own, {})), 1))
        if sum(block.shape[1] for block in blocks) > most_columns:
            return None
    return LinearForm(np.hstack(blocks), algebra.join(coefficients))
