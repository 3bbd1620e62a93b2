"""Builds the model, one statement after another."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from bayesd.inference.graph.nodes import Node
from bayesd.inference.language.syntax import Call, Number, Statement
from bayesd.inference.model.building.calls.lags import close_lags
from bayesd.inference.model.building.expressions import Translator
from bayesd.inference.model.building.grouping import find_groupings
from bayesd.inference.model.building.imputations import (
    as_predictor,
    inferring,
    numbered,
    require_single_cases,
)
from bayesd.inference.model.building.joint import joint_observation_of
from bayesd.inference.model.building.mismeasured import mismeasured_together
from bayesd.inference.model.building.observations import observation_of
from bayesd.inference.model.building.outline import Definition, Outline
from bayesd.inference.model.building.parameters import span_of, variable_of
from bayesd.inference.model.building.scope import Scope
from bayesd.inference.model.building.serial import (
    is_process,
    process_of,
    with_lags_noted,
)
from bayesd.inference.model.distributions import FAMILIES
from bayesd.inference.model.distributions.domains import FRACTION, NON_NEGATIVE, POSITIVE, REAL
from bayesd.inference.model.imputation import Imputation
from bayesd.inference.model.model import Model, Observation, Variable
from bayesd.inference.model.time.geometry import with_geometry
from bayesd.inference.tables.table import Table
from bayesd.schemas.errors import InputError, did_you_mean
from bayesd.schemas.fit import Levels


def build_model(
    outline: Outline,
    table: Table,
    levels: Levels,
    frozen: Mapping[str, Any],
    dropped: Sequence[int],
) -> Model:
    """Returns the model that an outline describes, bound to a table.

    `frozen` holds what an earlier fit computed from whole columns, which is then not computed
    again. `dropped` are the request's rows that the table lacks. Raises `InputError`, placed in its
    statement or column, for any fault.
    """
    require_columns(levels, table)
    table = numbered(table, outline.inferring, dropped)
    scope = Scope(table, frozen=dict(frozen), levels=levels)
    scope.awaited = {name for name, own in outline.named.items() if own.role == "derived"}
    groupings = find_groupings(outline, scope)
    variables: dict[str, Variable] = {}
    observations: dict[str, Observation] = {}
    derived: dict[str, Node] = {}
    potentials: list[Node] = []
    imputations: dict[str, Imputation] = {}
    for definition in outline.in_order:
        name, right = definition.name, definition.statement.right
        translator = Translator(scope, definition.statement.source)
        with translator.at(right):
            match definition.role:
                case "parameter" if is_process(right) and not definition.groups:
                    variables[name], scope.values[name] = process_of(name, right, translator)
                case "parameter":
                    if _is_plain(definition):
                        variable = _plain_variable(name, definition.statement)
                    else:
                        variable = variable_of(name, right, translator, groupings.get(name))
                    variables[name], scope.values[name] = variable, variable.node
                    scope.spans[variable.node] = span_of(variable, scope)
                case "observation" if definition.infers:
                    for own, imputation in _inferred(definition, outline, translator):
                        observations[own.name], imputations[own.name] = own, imputation
                        if own.name in outline.imputed:
                            variables |= as_predictor(imputation, own, scope)
                case "observation" if definition.parts:
                    observations[name] = joint_observation_of(definition, translator)
                case "observation":
                    observations[name] = observation_of(definition, translator)
                case "derived":
                    node = translator.node(right)
                    node = groupings[name].spread(node) if name in groupings else node
                    derived[name] = scope.values[name] = node
                    scope.awaited.remove(name)
                    close_lags(scope)
                case "potential":
                    potentials.append(translator.node(right))
    vectors = {own.vector.name: own for own in imputations.values() if own.vector.name in variables}
    for imputation in vectors.values():
        require_single_cases(imputation, observations.values(), table)
    if table.time:
        observations = with_lags_noted(observations)
        variables = with_geometry(variables, observations)
    observing = (d for d in outline.definitions if d.role == "observation")
    observed = [name for d in observing for name in (d.defined if d.infers else [d.name])]
    return Model(
        table=table,
        variables=variables,
        observations={name: observations[name] for name in observed},
        derived=derived,
        potentials=tuple(potentials),
        order=(*outline.named, *vectors),
        frozen=scope.frozen,
        columns=tuple(outline.columns),
        imputations=imputations,
    )


def _inferred(
    definition: Definition, outline: Outline, translator: Translator
) -> Iterable[tuple[Observation, Imputation]]:
    if definition.parts:
        return mismeasured_together(definition, outline, translator)
    return [inferring(observation_of(definition, translator), outline, translator)]


def _is_plain(definition: Definition) -> bool:
    """One number whose prior is written in numbers, such as `b ~ Normal(0, 10)`."""
    right = definition.statement.right
    if definition.groups or not isinstance(right, Call) or right.function not in FAMILIES:
        return False
    is_short = len(definition.statement.source.text) < 200 and "shape" not in dict(right.keywords)
    is_scalar = FAMILIES[right.function].support in (REAL, POSITIVE, NON_NEGATIVE, FRACTION)
    return is_short and is_scalar and all(isinstance(part, Number) for part in right.children())


@lru_cache(maxsize=1024)
def _plain_variable(name: str, statement: Statement) -> Variable:
    """It owes nothing to the data, so a model that is fitted again and again builds it once."""
    return variable_of(name, statement.right, Translator(Scope(Table({})), statement.source), None)


def require_columns(levels: Levels, table: Table) -> None:
    """Raises `InputError` if `levels` names a column that the table lacks."""
    for name in levels:
        if name not in table:
            hint = did_you_mean(name, table.names)
            raise InputError(f"The data have no column '{name}'.{hint}", ("levels", name))
