"""`mi(x)` and `me(x, s)`: the true value of a column that has gaps, or is measured with error."""

import numpy as np

from bayesd.inference.graph.nodes import GraphError, Node
from bayesd.inference.language.syntax import Call, Name
from bayesd.inference.model.building.calls.call import SpecialCall
from bayesd.inference.model.building.indexing import IndexContext
from bayesd.inference.tables.names import spell


def _true_value(translator: IndexContext, call: Call, arguments: int, form: str) -> Node:
    scope = translator.scope
    if len(call.arguments) != arguments or call.keywords:
        raise GraphError(f"write {form}, with no other argument.")
    column = call.arguments[0]
    if not isinstance(column, Name) or not scope.column_named(column):
        raise GraphError(f"write {form}, where x is a column of the data.")
    if column.name not in scope.true_values:
        name = spell(column.name)
        raise GraphError(
            f"{call.function}({name}) needs a model of '{column.name}': a formula such as "
            f"'{name} | mi() ~ 1', or a statement with missing=true or error=."
        )
    return scope.true_values[column.name]


def _imputed(translator: IndexContext, call: Call) -> Node:
    return _true_value(translator, call, 1, "mi(x)")


def _mismeasured(translator: IndexContext, call: Call) -> Node:
    value, scope = _true_value(translator, call, 2, "me(x, sx)"), translator.scope
    name, stated = call.arguments[0].names[0].name, translator.node(call.arguments[1])
    error = scope.errors.get(name)
    is_same = error and not stated.varies and not stated.rank and stated.rows in (None, value.rows)
    if not (error and is_same and np.all(scope.cells(error) == scope.cells(stated))):
        raise GraphError(f"'{name}' has one error, which every me() and its error= must give.")
    return value


IMPUTED = SpecialCall("mi", _imputed)
MISMEASURED = SpecialCall("me", _mismeasured)
