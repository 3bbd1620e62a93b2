"""Reads which rows of a response are censored, and the ends of ranges."""

from collections.abc import Mapping
from dataclasses import replace
from typing import override

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.nodes import Apply, GraphError, Node, Numbers, RowInput, constant
from bayesd.inference.language import syntax
from bayesd.inference.language.syntax import Expression
from bayesd.inference.model.building.expressions import Translator
from bayesd.inference.model.laws import Censored, Law
from bayesd.inference.model.model import SCALES, Scale
from bayesd.inference.tables.names import spell
from bayesd.inference.tables.spelling import label_of
from bayesd.inference.tables.table import Table
from bayesd.schemas.errors import InputError

KEYWORDS = ("right", "left", "interval", "code", "upper", "above")
CODES = {"left": -1, "none": 0, "right": 1, "interval": 2}
"""As in brms."""


class _NamedCodes(RowInput):
    """A column of `CODES`, by number or by name."""

    @override
    def read(self, table: Table) -> Array:
        [name] = self.columns
        if (numbers := table[name].as_numbers) is not None:
            return np.atleast_1d(numbers)
        places, labels = table[name].categories
        codes = np.atleast_1d(np.array([CODES.get(label, np.nan) for label in labels])[places])
        if (bad := np.isnan(codes)).any():
            label = labels[np.atleast_1d(places)[bad][0]][:60]
            raise InputError(
                f"The codes of censoring are {', '.join(CODES)}, but column '{name}' holds "
                f"'{label}' in {table.name_where(bad)}. For other labels, say which one is "
                f'censored, as in {spell(name)} == "...".',
                ("data", name),
            )
        return codes


class UpperEnds(Numbers):
    """A column of the upper ends of intervals, which the other rows may lack."""

    may_be_missing = True

    @override
    def read(self, table: Table) -> Array:
        if (column := table[self.columns[0]]).missing().all():
            return np.full(column.rows or 1, np.nan)
        return super().read(table)


def end_of(translator: Translator, expression: Expression) -> Node:
    """Returns an end of a range. Unlike other columns, one of ends may hold infinities."""
    if name := translator.scope.column_named(expression):
        cells = translator.scope.table.numbers(name)
        if cells.ndim and not np.isfinite(cells).all():
            return Numbers((name,), shape=cells.shape[1:], rows=len(cells))
    return translator.node(expression)


def column_of_ends(upper: Expression) -> syntax.Name | None:
    """Returns the `u` of an upper end that is written `u` or `log(u)`. Only that may have gaps."""
    match upper:
        case syntax.Call(function, (syntax.Name() as name,), ()) if function in SCALES:
            return name
    return upper if isinstance(upper, syntax.Name) else None


def censored(translator: Translator, base: Law, given: Mapping[str, Expression]) -> Censored:
    """Returns a law as these `KEYWORDS` censor it. Raises `GraphError` if they do not agree."""
    if strict := "above" in given:
        if given.keys() & {"right", "code"}:
            raise GraphError("above= takes the place of right=, and goes with no codes.")
        given = {**given, "right": given["above"]}
    if "code" not in given:
        if ("interval" in given) != ("upper" in given):
            raise GraphError("give interval=, which says which rows are intervals, with upper=.")
        tests = [translator.test(given[k]) if k in given else constant(0) for k in KEYWORDS[:3]]
    elif given.keys() - {"code", "upper"}:
        raise GraphError("the codes already say how each row is censored.")
    else:
        tests = _decoded(translator, given["code"], has_upper="upper" in given)
    right, left, interval = tests
    law = Censored(base, right, left, interval, strict=strict)
    if "upper" in given:
        law = replace(
            law, upper=apply("where", interval, upper_ends(translator, given["upper"]), np.inf)
        )
    if any(node.varies for node in (*tests, law.upper)):
        raise GraphError("which rows are censored, and where, must follow from the data alone.")
    return law


def codes_of(translator: Translator, codes: Expression) -> Node:
    """Returns the number among `CODES` that a column or an expression gives each row."""
    scope = translator.scope
    if (name := scope.column_named(codes)) and scope.table[name].cells.ndim == 1:
        return _NamedCodes((name,), rows=scope.table[name].rows)
    if (node := translator.node(codes)).varies:
        raise GraphError("which rows are censored must follow from the data alone.")
    return node


def _decoded(translator: Translator, codes: Expression, *, has_upper: bool) -> list[Node]:
    scope, node = translator.scope, codes_of(translator, codes)
    cells = scope.cells(node)
    if (bad := ~np.isin(cells, list(CODES.values())[: 3 + has_upper])).any():
        value, name = label_of(float(cells[bad][0])), spell(scope.column_named(codes) or "status")
        place = scope.table.name_where(cells == cells[bad][0])
        raise GraphError(
            "a code of censoring must be 0 or 1 (on the right), -1 (on the left) or, with an upper "
            f"end, 2 (an interval), but it holds {value} in {place}. For other codes, say which is "
            f"censored, as in {name} == {value} or {name} != {value}."
        )
    # Few data are censored on the left, and a tail that no row needs is not computed.
    left = apply("==", node, -1) if (cells == -1).any() else constant(0)
    interval = apply("==", node, 2) if has_upper else constant(0)
    # What is left over must be 0 or 1, so any other code in new rows is refused.
    return [apply("-", apply("+", node, left), apply("*", 2, interval)), left, interval]


def upper_ends(translator: Translator, expression: Expression) -> Node:
    """Returns the upper ends of intervals. A column of them may have gaps."""
    scope, written = translator.scope, column_of_ends(expression)
    name = scope.column_named(written) if written else None
    if not name or scope.table[name].cells.ndim != 1:
        return translator.node(expression)
    ends = UpperEnds((name,), rows=scope.table[name].rows)
    return apply(expression.function, ends) if isinstance(expression, syntax.Call) else ends


def on_scale(law: Law, scale: Scale | None) -> Law:
    """Returns a law with its intervals' upper ends transformed as its response is.

    Ends that are written as transformed already, as brms needs them, stay as they are.
    """
    if not (scale and isinstance(law, Censored) and law.upper.operands):
        return law
    interval, ends, endless = law.upper.operands
    if isinstance(ends, Apply) and ends.operation in SCALES:
        return law
    return replace(law, upper=apply("where", interval, apply(scale.operation, ends), endless))
