"""The model in which one parameter has a given value."""

from dataclasses import replace

import numpy as np

from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.evaluator import from_data
from bayesd.inference.graph.nodes import Node, constant
from bayesd.inference.model.model import Model, Observation, Variable
from bayesd.inference.model.pinning import pinned
from bayesd.inference.model.posterior import element_names
from bayesd.schemas.errors import InputError, did_you_mean

# The observation that stands for the null. No column can have this name.
NULL = "\0null"
_LOC = ("query", "parameter")


def find_entry(model: Model, parameter: str) -> tuple[Variable, int]:
    """Returns the variable of a named element, and the element's place in it.

    Raises `InputError` unless the name is that of a single entry of a parameter.
    """
    places = {
        element: (variable, place)
        for name, variable in model.variables.items()
        for place, element in enumerate(element_names(name, variable.node))
    }
    if parameter in places:
        return places[parameter]
    if parameter in model.variables:
        first = element_names(parameter, model.variables[parameter].node)[0]
        message = f"'{parameter}' has several entries. Name one, such as {first}."
    elif parameter in model.derived or parameter.partition("[")[0] in model.derived:
        message = (
            f"'{parameter}' is derived, so it has no prior of its own. Write the model with it as "
            "a parameter, or fit the null model and use /compare with the criterion 'evidence'."
        )
    else:
        message = f"The fit has no parameter '{parameter}'."
        message += did_you_mean(parameter, list(places)[-2000:])
    raise InputError(message, _LOC)


def null_model(model: Model, parameter: str, value: float) -> Model:
    """Returns the model given that one entry of a parameter has this value.

    An entry of a vector stays as a parameter that nothing uses, and so integrates to 1. Raises
    `InputError` if the entry cannot be fixed alone, or its prior excludes the value.
    """
    variable, place = find_entry(model, parameter)
    node, prior = variable.node, variable.prior
    if variable.ordered or prior.event:
        raise InputError(
            f"The entries of '{variable.name}' depend on one another, so one cannot be fixed "
            "alone. Fit the null model, and use /compare with the criterion 'evidence'.",
            _LOC,
        )
    _require_in_range(model, variable, place, parameter, value)
    chosen = constant(np.arange(node.size).reshape(node.shape) == place)
    fixed = (
        apply("where", chosen, value, node)
        if node.size > 1
        else constant(np.full(node.shape, value))
    )
    told = {NULL: _as_observed(variable, place, value)} if variable.parents else {}
    null = pinned(
        replace(model, observations={**model.observations, **told}), {variable.name: fixed}
    )
    return _without_zero_scales(null)


def _as_observed(variable: Variable, place: int, value: float) -> Observation:
    """The null tells of the variable's parents, just as one row of data would."""

    def entry(node: Node, rank: int) -> Node:
        own = node.shape[node.rank - rank :]
        each = algebra.broadcast(node, variable.node.shape + own)
        return algebra.select(algebra.reshape(each, (variable.node.size, *own)), place, -rank - 1)

    return Observation(NULL, algebra.by_row(constant([value]), 1), variable.prior.changed(entry))


def _require_in_range(
    model: Model, variable: Variable, place: int, parameter: str, value: float
) -> None:
    lower, upper = (
        np.broadcast_to(from_data(end, model.table)[0], variable.node.shape).flat[place]
        if end and not end.varies
        else side
        for end, side in zip(variable.prior.bounds(), (-np.inf, np.inf), strict=True)
    )
    if not lower <= value <= upper or (variable.discrete and value % 1):
        kind = "whole numbers" if variable.discrete else "values"
        raise InputError(
            f"The prior of {parameter} allows {kind} from {lower:g} to {upper:g}, so the null "
            f"{value:g} is no case of this model.",
            ("query", "value"),
        )


def _without_zero_scales(model: Model) -> Model:
    """Effects whose scale the null sets to zero are all at their location."""
    for name, variable in model.variables.items():
        if variable.prior.traits.scale_mixture:
            location, scale = variable.prior.nodes[-2:]
            if not scale.varies and not from_data(scale, model.table).any():
                at = algebra.broadcast(location, variable.node.shape)
                return _without_zero_scales(pinned(model, {name: at}))
    return model
