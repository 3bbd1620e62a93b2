"""Ordered categories as numbers: `steps(x)` for monotonic effects, and R's `as.numeric(x)`."""

import numpy as np

from bayesd.inference.graph import algebra
from bayesd.inference.graph.nodes import Codes, GraphError, Node, constant
from bayesd.inference.language.syntax import Call, Expression, as_name
from bayesd.inference.model.building.arguments import bind
from bayesd.inference.model.building.calls.call import SpecialCall
from bayesd.inference.model.building.categories import Category, category_of, codes_among
from bayesd.inference.model.building.indexing import IndexContext
from bayesd.inference.model.building.scope import Scope
from bayesd.inference.tables.spelling import label_of
from bayesd.schemas.errors import listing

_MOST_STEPS = 200


def grades(scope: Scope, expression: Expression) -> Codes:
    """Returns each row's place among the grades of an ordered column, which are frozen at the fit.

    As in brms, whole numbers have a grade for each one in their range, whether or not it occurs.
    Raises `GraphError` if the order is unknown, or the grades are too few or too many.
    """
    written, name = category_of(expression), as_name(expression)
    if not (category := written or (name and Category(name))):
        raise GraphError("a monotonic effect is of a column alone.")
    column = scope.table[category.column]
    has_order = category.listed or category.coding == "poly" or category.column in scope.levels
    if has_order or column.is_boolean or (written and column.numbers is not None):
        codes = category.codes(scope)
    else:
        if (key := f"steps({category.column})") not in scope.frozen:
            scope.frozen[key] = _whole_numbers(scope, category.column)
        codes = codes_among(scope, category.column, scope.frozen[key])
    _require_steps(category.column, len(codes.factor.labels) - 1)
    return codes


def _whole_numbers(scope: Scope, name: str) -> list[str]:
    column = scope.table[name]
    if column.numbers is None or column.calendar or (column.numbers % 1).any():
        raise GraphError(
            f"'{name}' holds {listing(column.held, 4)}, but a monotonic effect needs whole numbers "
            "or ordered categories. List them from lowest to highest: "
            f'"levels": {{"{name}": [...]}}.'
        )
    least, most = column.numbers.min(), column.numbers.max()
    _require_steps(name, most - least)
    return list(map(label_of, np.arange(least, most + 1).tolist()))


def _require_steps(name: str, count: float) -> None:
    if not count:
        raise GraphError(f"'{name}' is the same in every row, so it has no effect to fit.")
    if not count <= _MOST_STEPS:
        raise GraphError(
            f"'{name}' rises in {count:,.0f} steps, past the limit of {_MOST_STEPS}. If few values "
            "occur, list them in 'levels'; otherwise fit a smooth, s(x)."
        )


def _argument(call: Call) -> Expression:
    if not (given := bind(call, ["x"], ["x"])):
        raise GraphError(f"write {call.function}(column).")
    return given["x"]


def _steps(translator: IndexContext, call: Call) -> Node:
    """For each step from one grade to the next: 1 if the row has taken it, and else 0."""
    codes = grades(translator.scope, _argument(call))
    count = len(codes.factor.labels)
    return algebra.gather(constant(np.tri(count, count - 1, -1)), codes)


def _as_numeric(translator: IndexContext, call: Call) -> Node:
    """As in R, a category is its place among the levels, from 1."""
    scope, value = translator.scope, _argument(call)
    category, name = category_of(value), as_name(value)
    is_listed = name and scope.column_named(value) in scope.levels
    if name and is_listed and scope.table[name.name].as_numbers is None:
        category = Category(name)
    if not category:
        return translator.node(value)
    codes = category.codes(scope)
    return algebra.gather(constant(1 + np.arange(len(codes.factor.labels))), codes)


STEPS = SpecialCall("steps", _steps)
AS_NUMERIC = SpecialCall("as.numeric", _as_numeric)
