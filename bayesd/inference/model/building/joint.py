"""From `[column, column] ~ likelihood` to an observation."""

from bayesd.inference.graph import algebra
from bayesd.inference.graph.nodes import GraphError
from bayesd.inference.model.building import checks
from bayesd.inference.model.building.arguments import split_options
from bayesd.inference.model.building.distributions import law_of
from bayesd.inference.model.building.expressions import Translator
from bayesd.inference.model.building.observations import fitted_to_rows
from bayesd.inference.model.building.outline import Definition
from bayesd.inference.model.building.serial import conditioned
from bayesd.inference.model.building.weights import OPTIONS, weights_of
from bayesd.inference.model.joint import JointObservation
from bayesd.inference.model.model import SCALES


def joint_observation_of(definition: Definition, translator: Translator) -> JointObservation:
    """Returns the observation of a statement's columns together, checked against them.

    Raises `GraphError` or `InputError` if the law, its options and the data do not agree.
    """
    name, scope = definition.name, translator.scope
    columns = [scope.column(part.name) for part in definition.parts]
    for part, column in zip(definition.parts, columns, strict=True):
        if column.rank or not column.rows:
            raise GraphError(f"among other columns, '{part.name}' must hold one number a row.")
    value = algebra.stack(columns)
    call, options = split_options(definition.statement.right, OPTIONS)
    law = law_of(translator, call)
    if law.event != value.shape:
        gives = f"values of shape {list(law.event)}" if law.event else "single numbers"
        raise GraphError(
            f"{name} is {len(columns)} columns, but {law.name} has {gives} here. Use a "
            "distribution of such vectors, as MvNormal is, or give each column its own statement."
        )
    weights, frequencies = weights_of(options, translator)
    observation = JointObservation(
        name,
        value,
        fitted_to_rows(name, law, value),
        weights=weights,
        frequencies=frequencies,
        scales={part.name: SCALES.get(part.scale or "") for part in definition.parts},
    )
    checks.check_arguments(observation.law, scope)
    for each in (*observation.marginals(), observation):  # A column's own fault is the clearer.
        checks.check_observed(each, scope)
    return conditioned(observation, scope)
