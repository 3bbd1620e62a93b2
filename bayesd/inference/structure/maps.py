"""Tells whether a model has effects that are each tied to their neighbours, on a map or in time."""

from collections.abc import Iterable

from bayesd.inference.graph.nodes import parameters_of
from bayesd.inference.model.fields import Field
from bayesd.inference.model.model import Model, Variable


def regions_of(model: Model, variables: Iterable[Variable]) -> int:
    """Returns the size of the largest of these variables that is a field, or 0.

    One whose only prior is written out by `target +=` is taken to be one.
    """
    written = {*parameters_of(*model.potentials)}
    fields = (
        each
        for each in variables
        if isinstance(each.prior, Field) or (each.prior.flat and each.name in written)
    )
    return max((each.node.size for each in fields), default=0)
