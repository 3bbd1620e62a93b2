"""A model with some of its parameters held at fixed values."""

from collections.abc import Mapping
from dataclasses import replace

from bayesd.inference.graph.nodes import Node, parameters_of, substitute
from bayesd.inference.model.laws import Law
from bayesd.inference.model.model import Model


def pinned(model: Model, values: Mapping[str, Node]) -> Model:
    """Returns the model with these nodes in place of the named variables, and no derived values.

    Such a variable is gone, and its prior with it, unless its own node still depends on it.
    """

    def changed(law: Law) -> Law:
        return law.changed(lambda node, _: substitute([node], values)[0])

    variables = {
        name: replace(variable, prior=changed(variable.prior), prior_by_row=None)
        for name, variable in model.variables.items()
        if name not in values or name in parameters_of(values[name])
    }
    return replace(
        model,
        variables=variables,
        observations={n: replace(o, law=changed(o.law)) for n, o in model.observations.items()},
        potentials=tuple(substitute(model.potentials, values)),
        derived={},
        order=tuple(variables),
    )
