"""`missing=true` and `error=s`: an observation whose column has gaps, or is measured with error."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.budget import charge
from bayesd.inference.graph.nodes import (
    GraphError,
    Node,
    Parameter,
    RowInput,
    parameters_of,
)
from bayesd.inference.language.syntax import Expression
from bayesd.inference.model.building.expressions import Translator
from bayesd.inference.model.building.missing import require_complete
from bayesd.inference.model.building.outline import Outline
from bayesd.inference.model.building.parameters import span_of
from bayesd.inference.model.building.scope import Scope
from bayesd.inference.model.distributions.domains import ZERO_OR_POSITIVE
from bayesd.inference.model.distributions.location_scale import NORMAL
from bayesd.inference.model.imputation import (
    Entry,
    ErrorSd,
    HasEntry,
    Imputation,
    KnownValue,
    Present,
    Recorded,
)
from bayesd.inference.model.laws import Censored, Distribution, Law
from bayesd.inference.model.model import Observation, Variable
from bayesd.inference.tables.factors import listed_factor
from bayesd.inference.tables.table import Table
from bayesd.schemas.errors import InputError


def numbered(table: Table, names: Iterable[str], dropped: Sequence[int]) -> Table:
    """Returns the table with the request's number of each row attached to these columns."""
    columns = {}
    for name in (name for name in names if table[name].rows):
        numbers = np.arange(len(table[name].cells) + len(dropped))
        kept = numbers[~np.isin(numbers, dropped)][: table[name].rows]
        columns[name] = replace(table[name], row_numbers=kept)
    return replace(table, columns={**table.columns, **columns}) if columns else table


def require_some_values(name: str, table: Table) -> None:
    """Raises `GraphError` unless a column whose true values are inferred has one value a row."""
    if table[name].cells.ndim != 1:
        raise GraphError(
            f"true values are inferred for a column of one value a row, unlike '{name}'."
        )
    if table[name].missing().all():
        raise GraphError(f"'{name}' has no value in any row, so nothing can be learnt of it.")


def with_gaps(observation: Observation, scope: Scope) -> Observation:
    """Returns an observation with weight zero in the gaps of its column."""
    name, reading, law = observation.name, observation.value, observation.law
    assert isinstance(reading, RowInput)
    stand_in = np.array(reading.read(scope.stand_ins(name).table)[0])
    value: Node = Recorded((name,), reading, stand_in, rows=reading.rows)
    present = Present((name,), rows=reading.rows)
    # Zero times the log density is zero only within the row's own bounds, such as its trials.
    for limit, bound in zip(("maximum", "minimum"), law.bounds(), strict=True):
        if bound and bound.rows and not bound.varies:
            end = observation.scale.inverse(bound) if observation.scale else bound
            value = apply("where", present, value, apply(limit, value, end))
    return replace(
        observation,
        value=value,
        weights=apply("*", observation.weights or 1, present),
        frequencies=observation.frequencies or not observation.weights,
        present=present,
        stated_weights=observation.weights,
    )


def error_of(expression: Expression, name: str, translator: Translator) -> Node:
    """Returns the sd of each measurement. A column of them may have gaps where `name` has."""
    scope = translator.scope
    if (column := scope.column_named(expression)) and scope.table[column].rows:
        reading = scope.stand_ins(column).column(column)
        error: Node = ErrorSd((column,), name, rows=reading.rows, shape=reading.shape)
    else:
        error = translator.node(expression)
    if error.varies or error.rank or error.rows not in (None, scope.table[name].rows):
        raise GraphError("the error is one sd for each row, from the data alone.")
    if isinstance(error, ErrorSd):
        require_errors(error, scope.table)
    if (bad := scope.cells(error) < 0).any():
        place = f" in {scope.table.name_where(bad)}" if error.rows else ""
        raise GraphError(f"the sd of the error of '{name}' is negative{place}.")
    scope.errors[name] = error
    return error


def require_errors(reading: ErrorSd, table: Table) -> None:
    """Raises `InputError` if a row of a table has a negative sd, or a measurement without one."""
    if (negative := reading.read(table) < 0).any():
        place = table.name_where(negative)
        message = f"The sd of the error of '{reading.measured}' is negative in {place}."
        raise InputError(message, ("data", *reading.columns))
    if reading.measured in table:
        gaps = table[reading.measured].missing()
        require_complete(table.take(np.flatnonzero(~gaps), len(gaps)), reading.columns)


def inferring(
    observation: Observation, outline: Outline, translator: Translator
) -> tuple[Observation, Imputation]:
    """Returns the observation of what was recorded, and what that says of the true values.

    A normal error is integrated out of the first, so that it can be scored and simulated.
    """
    name, law, stated = observation.name, observation.law, outline.inferring[observation.name].error
    if error := error_of(stated, name, translator) if stated else None:
        measured, law = _with_error(observation, error)
        observation = replace(observation, law=measured)
    return observation, imputation_of(observation, law, error, outline, translator.scope)


def imputation_of(
    observation: Observation, law: Law, error: Node | None, outline: Outline, scope: Scope
) -> Imputation:
    """Returns the imputation of an observed column, whose true values have this law."""
    name, rows = observation.name, observation.rows
    is_unknown = apply("or", apply("not", observation.present or 1), apply(">", error or 0, 0))
    at = np.flatnonzero(np.broadcast_to(scope.cells(is_unknown), rows))
    numbers = scope.table[name].row_numbers
    assert numbers is not None
    unknown = numbers[at]
    labels = {-1: listed_factor(f"{name}_row", map(str, unknown.tolist()))} if len(at) else {}
    vector = Parameter(f"mi({name})", shape=(len(at),), factors=labels, hidden=True)
    value: Node = KnownValue((name,), unknown, rows=rows)
    if len(at):
        entries = algebra.gather(vector, Entry((name,), unknown, rows=rows))
        value = apply("+", value, apply("*", HasEntry((name,), unknown, rows=rows), entries))
    if vector.name in outline.named:
        raise GraphError(
            f"'{vector.name}' names the true values; give that parameter another name."
        )
    is_response = name not in outline.mismeasured
    return Imputation(name, vector, at, law, is_unknown, value, error, is_response)


def normal(mean: Node, sd: Node) -> Law:
    """Returns a normal law."""
    return Distribution(NORMAL, {"mu": mean, "sigma": sd})


def _with_error(observation: Observation, error: Node) -> tuple[Law, Law]:
    """The law of the measurement, and that of the true value given it."""
    law = observation.law
    is_normal = law.traits.gaussian and not law.traits.of_log and not law.event
    if not (isinstance(law, Distribution) and is_normal) or observation.scale:
        raise GraphError(
            "an error of measurement can be added only to a plain normal response. For another, "
            "give its true value a parameter in each row, with statements."
        )
    (mean, sd), is_gap = law.nodes, apply("not", observation.present or 1)
    variance = apply("square", sd)
    total = apply("+", variance, apply("square", error))
    trusted = apply("/", apply("where", is_gap, 0, variance), total)
    doubted = apply("/", apply("where", is_gap, total, apply("square", error)), total)
    centre = apply("+", apply("*", doubted, mean), apply("*", trusted, observation.value))
    spread = apply("*", sd, apply("sqrt", doubted))
    return normal(mean, apply("sqrt", total)), normal(centre, spread)


def as_predictor(
    imputation: Imputation, observation: Observation, scope: Scope
) -> dict[str, Variable]:
    """Lets statements read a column's true values, and returns the variable of any unknown ones.

    Raises `GraphError` unless they can be sampled.
    """
    law, name = imputation.law, imputation.name
    is_number = not observation.categories or scope.table[name].is_boolean
    if not is_number or law.traits.categories in ("nominal", "ordinal"):
        raise GraphError(
            f"mi({name}) is a number, but '{name}' holds categories. Code two as 0 and 1; for "
            "more, make the missing ones a category of their own."
        )
    if observation.scale or isinstance(law, Censored) or law.support is ZERO_OR_POSITIVE:
        raise GraphError(
            f"mi({name}) needs a response that is not transformed, censored or a hurdle. For "
            f"log({name}), use the lognormal family."
        )
    scope.true_values[name] = imputation.value
    if not len(imputation.at):
        return {}
    charge("draw", imputation.vector.size)
    prior = law.changed(lambda node, _: scope.whole(node, imputation.at))
    variable = Variable(imputation.vector, prior)
    span = scope.spans[variable.node] = span_of(variable, scope)
    if span and span != (0, 1):
        raise GraphError(
            f"the missing values of '{name}' are counts, which cannot be inferred as a predictor. "
            "Give it a continuous family, such as gaussian or gamma."
        )
    return {variable.name: variable}


def require_single_cases(
    imputation: Imputation, observations: Iterable[Observation], table: Table
) -> None:
    """Raises `InputError` if a row with an unknown value is weighted.

    Its cases would share that one value, where each has its own.
    """
    for observation in observations:
        read = parameters_of(*observation.law.nodes)
        if observation.name != imputation.name and imputation.vector.name not in read:
            continue
        weights = observation.weights_in(table)
        bad = (weights != 0) & (weights != 1) & np.isin(np.arange(observation.rows), imputation.at)
        if bad.any():
            raise InputError(
                f"'{observation.name}' has a weight other than 0 or 1 in {table.name_where(bad)}, "
                f"where '{imputation.name}' is inferred. Each case has a true value of its own, so "
                "write those rows out, one for each case.",
                ("model",),
            )
