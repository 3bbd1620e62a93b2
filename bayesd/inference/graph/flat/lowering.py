"""Turns a graph, on its fitted rows, into streams."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from bayesd.inference.arrays import Array, Shape
from bayesd.inference.graph.evaluator import from_data
from bayesd.inference.graph.flat import rules  # noqa: F401 (It fills the table of rules.)
from bayesd.inference.graph.flat.layout import Laid
from bayesd.inference.graph.flat.like_terms import looped
from bayesd.inference.graph.flat.streams import Stream
from bayesd.inference.graph.flat.tracer import Tracer, Untraceable, laid_out
from bayesd.inference.graph.nodes import Across, Apply, Node, Parameter, Place, Statistic, unfolded
from bayesd.inference.graph.operations import NUMPY, OPERATIONS
from bayesd.inference.tables.table import Table


def lowered(
    outputs: Sequence[Node],
    table: Table,
    inputs: Mapping[str, Stream],
    given: Mapping[Place, Any] | None = None,
) -> list[Stream]:
    """Returns each output's entries in C order, rows first, from those of the named parameters.

    What the data alone decide is computed here, unless all the inputs of the outputs' `Form` are
    `given`, as arrays or tracers. Raises `Untraceable` for a random draw, or for an
    operation that needs a parameter's value to be a whole number.
    """
    values: dict[tuple[Node, Across | None], Any] = {}
    with np.errstate(all="ignore"):
        for place, operands in unfolded(outputs).items():
            node, across = place
            if given and place in given:
                own = given[place]
                values[place] = (
                    _traced(node, [values[operands[0]]], own) if operands else own[:, None]
                )
            elif not node.varies:
                values[place] = from_data(node, table, across.at if across else None)[:, None]
            elif isinstance(node, Parameter):
                values[place] = Tracer(Laid((1, 1, *node.shape), [inputs[node.name]]))
            else:
                values[place] = _traced(node, [values[operand] for operand in operands])
    return looped([Tracer(laid_out(values[node, None])).stream for node in outputs])


def traced_formula(
    formula: Callable[..., Array], operands: Sequence[Stream], shapes: Sequence[Shape]
) -> Stream:
    """Returns the entries of a NumPy formula's result, for one value of each shape."""
    tracers = (Tracer(Laid((1, 1, *s), [x])) for x, s in zip(operands, shapes, strict=True))
    with np.errstate(all="ignore"):
        return Tracer(laid_out(formula(*tracers))).stream


def _traced(node: Node, operands: Sequence[Any], counts: Any = None) -> Any:
    match node:
        case Apply():
            return OPERATIONS[node.operation](NUMPY, *operands, **node.options)
        case Statistic() if node.kind != "draw":
            return node.family.function(node.kind)(*operands)
        case Across():
            [rows] = operands
            count = node.operands[0].rows if node.at is None else len(node.at)
            if not node.summed:
                return (rows + np.zeros((count or 1, *rows.shape[1:]))).reshape(1, 1, *node.shape)
            if counts is None:
                counts = np.ones(count or 1) if node.counts is None else node.counts
            return (rows * counts[:, None]).sum((0, 1)).reshape(1, 1)
    raise Untraceable("a random draw")
