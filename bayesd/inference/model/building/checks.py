"""Holds the data and the fixed arguments to what each distribution allows."""

from itertools import combinations

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.graph import algebra
from bayesd.inference.graph.nodes import GraphError, Node, columns_of
from bayesd.inference.model.building.scope import Scope
from bayesd.inference.model.distributions.domains import BINARY, BOUND, COUNT, NON_NEGATIVE, Domain
from bayesd.inference.model.laws import Censored, Density, Distribution, Law, Mixture, Truncated
from bayesd.inference.model.model import Observation
from bayesd.inference.tables.spelling import label_of
from bayesd.schemas.errors import InputError

_WHOLE_END = Domain("a whole number or inf", lambda x: x == np.floor(x))


def _show(value: Array) -> str:
    return label_of(float(value)) if not value.ndim else np.array2string(value, threshold=8)


def _require(scope: Scope, what: str, node: Node, domain: Domain) -> None:
    if node.varies:
        return
    cells = scope.cells(node)
    if (bad := ~domain.contains(cells)).any():
        source = f", from column '{columns[0]}'" if (columns := columns_of(node)) else ""
        place = f" in {scope.table.name_where(bad)}{source}" if node.rows else ""
        raise GraphError(f"{what} must be {domain.words}, but is {_show(cells[bad][0])}{place}.")


def check_arguments(law: Law, scope: Scope) -> None:
    """Raises `GraphError` if a fixed argument is outside its domain, or the support is empty."""
    if isinstance(law, Censored):
        _check_censoring(law, scope)
        check_arguments(law.base, scope)
    elif isinstance(law, Mixture):
        _require(scope, "the weights", law.weights, law.inputs()[0].domain)
        for component in law.components:
            check_arguments(component, scope)
    elif isinstance(law, Truncated):
        check_arguments(law.base, scope)
        _check_truncation(law, scope)
    else:
        for argument in law.inputs():
            _require(scope, f"{law.name}'s {argument.name}", argument.node, argument.domain)
        _require_room(law, scope)


def _require_room(law: Law, scope: Scope) -> None:
    lower, upper = law.bounds()
    if lower and upper and not (lower.varies or upper.varies):
        empty = algebra.apply(">" if law.support.discrete else ">=", lower, upper)
        _forbid(scope, empty, f"{law.name}'s lower bound must be below its upper bound")


def _check_truncation(law: Truncated, scope: Scope) -> None:
    domain = _WHOLE_END if law.support.discrete else BOUND
    for side, end, wrong in (("lower", law.lower, np.inf), ("upper", law.upper, -np.inf)):
        _require(scope, f"{law.name}'s {side}", end, domain)
        if not end.varies:
            _forbid(scope, algebra.apply("==", end, wrong), f"'{side}' cannot be {wrong}")
    _require_room(law, scope)
    if not (law.no_draws or (kept := law.log_kept()).varies):
        _forbid(
            scope,
            algebra.apply("not", algebra.apply(">", kept, -np.inf)),
            f"{law.base.name} gives no value between these ends",
        )


def _check_censoring(law: Censored, scope: Scope) -> None:
    for side, test in law.tests.items():
        _require(scope, f"'{side}', which says whether a row is censored,", test, BINARY)
    for (one, first), (other, second) in combinations(law.tests.items(), 2):
        both = algebra.apply("and", first, second)
        _forbid(scope, both, f"'{one}' and '{other}' cannot both hold")
    lacking = algebra.apply("!=", law.upper, law.upper)
    _forbid(scope, lacking, "an interval needs its upper end, which is missing or undefined")
    domain = _WHOLE_END if law.support.discrete else BOUND
    _require(scope, "the upper end of an interval", law.upper, domain)


def _check_intervals(law: Censored, value: Node, scope: Scope) -> None:
    rule = "an interval's upper end must be above the recorded value, which is its lower end"
    _forbid(scope, algebra.apply("not", algebra.apply(">", law.upper, value)), rule)
    if (least := law.bounds()[0]) and not least.varies:
        is_below = algebra.apply(
            "<=", law.upper, law.just_below(least) if law.support.discrete else least
        )
        _forbid(scope, is_below, "an interval must reach values that its distribution can give")


def _forbid(scope: Scope, test: Node, rule: str) -> None:
    if (bad := scope.cells(test) > 0).any():
        place = f"; see {scope.table.name_where(bad)}" if test.rows else ""
        raise GraphError(f"{rule}{place}.")


def check_observed(observation: Observation, scope: Scope) -> None:
    """Raises `InputError` for an observed value that its law cannot give, naming the rows.

    A negative weight raises `GraphError`.
    """
    law, value = observation.law, observation.modelled
    cells, opens = scope.cells(value), np.zeros((), dtype=bool)
    if isinstance(law, Censored) and not algebra.is_number(law.interval, 0):
        # An interval leaves out its lower end, which may so lie below all possible values.
        opens = scope.cells(algebra.pad(law.interval, value.rank)) > 0
        opens = opens & (_WHOLE_END if law.support.discrete else BOUND).contains(cells)
    outside = ~(law.support.contains(cells) | opens)
    _refuse_values(observation, scope, outside, f"must be {law.support.words}")
    early = opens
    if isinstance(law, Censored) and not isinstance(law.base, Truncated):
        # To have outlasted a time at which nothing can yet happen says nothing, but is no fault.
        early = opens | (scope.cells(algebra.pad(law.right, value.rank)) > 0)
    for bound, test, side in zip(law.bounds(), "<>", ("below", "above"), strict=True):
        if bound and not bound.varies:
            beyond = (scope.cells(algebra.apply(test, value, bound)) > 0) & ~(early & (test == "<"))
            if beyond.any():
                limits = scope.cells(algebra.pad(bound, value.rank))
                limit = np.broadcast_to(limits, beyond.shape)[beyond][0]
                _refuse_values(observation, scope, beyond, f"cannot be {side} {_show(limit)}")
    if isinstance(law, Censored) and opens.any():
        _check_intervals(law, value, scope)
    if isinstance(law, Density) and observation.name not in columns_of(law.expression):
        raise GraphError(f"the log density must be written in terms of '{observation.name}'.")
    if isinstance(law, Distribution) and (total := law.traits.total):
        differs = algebra.apply("!=", algebra.reduce("sum", value, 1), law.arguments[total])
        if not differs.varies:
            _refuse_values(observation, scope, scope.cells(differs) > 0, f"must add up to {total}")
    if observation.weights:
        _require(scope, "weights", observation.weights, NON_NEGATIVE)


def _refuse_values(observation: Observation, scope: Scope, bad: Array, rule: str) -> None:
    if not bad.any():
        return
    law, name = observation.law, observation.name
    subject = f"{observation.scale.operation}({name})" if observation.scale else f"'{name}'"
    recorded = scope.cells(observation.value)
    column, *others = observation.columns
    if law.event and not others and len(law.event) == scope.table[name].cells.ndim:  # One value.
        recorded = recorded[0]
        bad = bad[0] if bad.ndim > 1 else ~COUNT.contains(recorded)
        if not law.support.discrete or not bad.any():
            raise InputError(f"Under {law.name}, {subject} {rule}.", ("data", name))
    rows, holder = scope.table.rows_where(bad), "it" if others else f"column '{name}'"
    raise InputError(
        f"Under {law.name}, {subject} {rule}; but {holder} holds "
        f"{_show(recorded[bad][0])} in {scope.table.name_rows(rows)}.",
        ("data", column, int(rows[0])),
    )
