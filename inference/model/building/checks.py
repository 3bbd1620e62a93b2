"""Holds the data and the fixed arguments to what each distribution allows."""

import numpy as np

from inference.arrays import Array
from inference.model import algebra
from inference.model.distributions.domains import BINARY, COUNT, Domain
from inference.model.evaluator import from_data
from inference.model.graph import GraphError, Node, columns_of
from inference.model.laws import Censored, Distribution, Law, Mixture
from inference.model.model import Observation
from inference.model.table import Table, label_of, name_rows
from schemas.errors import InputError


def _show(value: Array) -> str:
    return label_of(float(value)) if not value.ndim else np.array2string(value, threshold=8)


def _require(table: Table, what: str, node: Node, domain: Domain) -> None:
    if node.varies:
        return
    cells = from_data(node, table)
    if (bad := ~domain.contains(cells)).any():
        source = f", from column '{columns[0]}'" if (columns := columns_of(node)) else ""
        place = f" in {name_rows(table.rows_where(bad))}{source}" if node.rows else ""
        raise GraphError(f"{what} must be {domain.words}, but is {_show(cells[bad][0])}{place}.")


def check_arguments(law: Law, table: Table) -> None:
    if isinstance(law, Censored):
        _require(table, "'right', which says whether a row is censored,", law.right, BINARY)
        _require(table, "'left', which says whether a row is censored,", law.left, BINARY)
        if (both := from_data(algebra.apply("and", law.right, law.left), table)).any():
            raise GraphError(
                f"both 'right' and 'left' hold in {name_rows(table.rows_where(both))}."
            )
        return check_arguments(law.base, table)
    if isinstance(law, Mixture):
        _require(table, "the weights", law.weights, law.inputs()[0].domain)
        for component in law.components:
            check_arguments(component, table)
        return None
    for argument in law.inputs():
        _require(table, f"{law.name}'s {argument.name}", argument.node, argument.domain)
    lower, upper = law.bounds()
    if lower and upper and not (lower.varies or upper.varies):
        empty = algebra.apply(">" if law.support.discrete else ">=", lower, upper)
        if from_data(empty, table).any():
            raise GraphError(f"{law.name}'s lower bound must be below its upper bound.")
    return None


def check_observed(observation: Observation, table: Table) -> None:
    law, name = observation.law, observation.name
    cells = from_data(observation.modelled, table)
    subject = f"{observation.scale.operation}({name})" if observation.scale else f"'{name}'"

    def refuse_where(bad: Array, rule: str) -> None:
        if not bad.any():
            return
        recorded = from_data(observation.value, table)
        if law.event and len(law.event) == table[name].cells.ndim:  # The column is one value.
            recorded = recorded[0]
            bad = bad[0] if bad.ndim > 1 else ~COUNT.contains(recorded)
            if not law.support.discrete or not bad.any():
                raise InputError(f"Under {law.name}, {subject} {rule}.", ("data", name))
        rows = table.rows_where(bad)
        raise InputError(
            f"Under {law.name}, {subject} {rule}; but column '{name}' holds "
            f"{_show(recorded[bad][0])} in {name_rows(rows)}.",
            ("data", name, int(rows[0])),
        )

    refuse_where(~law.support.contains(cells), f"must be {law.support.words}")
    for bound, test, side in zip(law.bounds(), "<>", ("below", "above"), strict=True):
        if bound and not bound.varies:
            beyond = from_data(algebra.apply(test, observation.modelled, bound), table) > 0
            if beyond.any():
                limit = np.broadcast_to(from_data(bound, table).T, beyond.T.shape).T[beyond][0]
                refuse_where(beyond, f"cannot be {side} {_show(limit)}")
    if (
        isinstance(law, Distribution)
        and law.name == "Multinomial"
        and not law.arguments["n"].varies
    ):
        sums = algebra.reduce("sum", observation.value, 1)
        refuse_where(
            from_data(algebra.apply("!=", sums, law.arguments["n"]), table) > 0, "must add up to n"
        )
    if observation.weights:
        weights = from_data(observation.weights, table)
        if (bad := ~(np.isfinite(weights) & (weights >= 0))).any():
            raise GraphError(
                f"weights must be zero or more; not so in {name_rows(table.rows_where(bad))}."
            )
