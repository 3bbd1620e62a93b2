"""`effect[school]`, `effect["A"]`, `b[0]`, `X[:, 1]`: entries by label and by position."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from bayesd.inference.graph import algebra
from bayesd.inference.graph.nodes import (
    Apply,
    Codes,
    Constant,
    GraphError,
    Node,
    OffReference,
    Parameter,
    constant,
    walk,
)
from bayesd.inference.language import syntax
from bayesd.inference.language.syntax import Expression
from bayesd.inference.model.building.arguments import literal_label
from bayesd.inference.model.building.label_slices import is_label_slice, label_slice
from bayesd.inference.model.building.scope import Scope
from bayesd.inference.tables.factors import Contrasts, Factor
from bayesd.inference.tables.names import spell
from bayesd.inference.tables.spelling import label_of
from bayesd.schemas.errors import did_you_mean, listing

type _Span = tuple[float, float] | None


class IndexContext(Protocol):
    """What an index needs of the translator of the expression that it stands in."""

    @property
    def scope(self) -> Scope:
        """The data and the values that names stand for."""

    @property
    def source(self) -> syntax.Source:
        """The text of the statement."""

    def at(self, expression: Expression) -> AbstractContextManager[None]:
        """Returns a context that places any `GraphError` at this expression."""

    def node(self, expression: Expression) -> Node:
        """Returns the node of an expression."""

    def integer(self, expression: Expression) -> int:
        """Returns the fixed whole number that an expression is, or raises `InputError`."""

    def whole(self, node: Node) -> Node:
        """Returns a node's values in all fitted rows, as one array without rows."""


def index(translator: IndexContext, expression: syntax.Index) -> Node:
    """Returns the node of an indexed expression, which is 0 at a reference level.

    Raises `GraphError` or `InputError` for an unknown label, or an index that may be out of range.
    """
    value = translator.node(expression.base)
    items = list(expression.items)
    # X[0] is a table's first row, as in NumPy; r[group][0] is an entry of each row's own value.
    if value.rows and not isinstance(expression.base, syntax.Index):
        if _is_everything(items[0]):
            items.pop(0)
        else:
            value = translator.whole(value)
    axis = -value.rank
    has_effect: Node = constant(1)
    while items:
        if axis == 0:
            raise GraphError(f"this has too many indices for {value.describe()}.")
        item, factor, width = items[0], value.factors.get(axis), 1
        with translator.at(item):
            if _is_everything(item) and len(items) - 1 <= _indices_after(value, axis):
                pass  # One colon stands for a whole axis, however many columns label it.
            elif factor and is_label_slice(items[: factor.width]):
                width = factor.width
                value = label_slice(value, axis, items[:width], partial(_label, translator, factor))
            elif isinstance(item, syntax.Slice):
                value = _slice(translator, value, axis, item)
            elif factor:
                width = factor.width
                places, has_effect = _level(translator, factor, items[:width], has_effect)
                value = _take(value, axis, places)
            else:
                value = _take(value, axis, _position(translator, item, value.shape[axis]))
        del items[:width]
        axis += 1
    return algebra.apply("*", value, has_effect)


def _is_everything(item: Expression) -> bool:
    return isinstance(item, syntax.Slice) and not item.children()


def _indices_after(value: Node, axis: int) -> int:
    """How many indices the later axes take: one for each column of their labels."""
    return sum(value.factors[a].width if a in value.factors else 1 for a in range(axis + 1, 0))


def _take(value: Node, axis: int, places: Node) -> Node:
    if isinstance(places, Constant):
        chosen = algebra.select(value, places.value, axis)
        moved = {a + axis + 1: factor for a, factor in places.factors.items()}
        return replace(chosen, factors={**chosen.factors, **moved}) if moved else chosen
    if axis == -value.rank:
        return algebra.gather(value, places)
    if value.rank > 2 or places.rank:
        raise GraphError("put this index first, or index in two steps.")
    return algebra.gather(algebra.swap(value), places)


def _slice(translator: IndexContext, value: Node, axis: int, item: syntax.Slice) -> Node:
    if _is_everything(item):
        return value
    length = value.shape[axis]
    first, stop = (translator.integer(end) if end else None for end in (item.first, item.stop))
    places = range(length)[first:stop]
    if not places or max(abs(first or 0), abs(stop or 0)) > length:
        raise GraphError(f"this range does not fit in a vector of {length}.")
    return algebra.select(value, np.arange(places.start, places.stop), axis)


def _position(translator: IndexContext, item: Expression, length: int) -> Node:
    if isinstance(item, syntax.Text):
        raise GraphError("this vector has no labels; index it by a number, from 0.")
    places, scope = translator.node(item), translator.scope
    numbered = f"this vector's entries are numbered 0 to {length - 1}"
    if places.varies:
        span = _span(scope, places)
        if span is None:
            raise GraphError("an index must be a whole number: a discrete parameter, or a test.")
        if span[0] < 0 or span[1] >= length:
            raise GraphError(f"the index can be {span[0]:g} to {span[1]:g}, but {numbered}.")
        return places
    cells = scope.cells(places)
    # A literal -1 is the last entry, as in Python; in a column it would be a silent mistake.
    least = 0 if places.rows else -length
    if (bad := ~((cells == np.floor(cells)) & (cells >= least) & (cells < length))).any():
        place = f" in {scope.table.name_where(bad)}" if places.rows else ""
        raise GraphError(
            f"the index is {label_of(float(cells[bad][0]))}{place}, but {numbered}. "
            "To index by label, declare name[column] ~ ..."
        )
    return places


def _span(scope: Scope, node: Node) -> _Span:
    """The least and the greatest value of a whole number. None if it may not be whole."""
    for part in walk([node], lambda n: n.operands if n.varies and n not in scope.spans else ()):
        if part in scope.spans:
            continue
        if not part.varies:
            cells = scope.cells(part)
            is_whole = (cells == np.floor(cells)).all()
            scope.spans[part] = (float(cells.min()), float(cells.max())) if is_whole else None
        elif isinstance(part, Parameter):  # Of a finished fit, whose draws are in range.
            scope.spans[part] = (0, 0)
        else:
            scope.spans[part] = _combined(part, [scope.spans[o] for o in part.operands])
    return scope.spans[node]


def _combined(node: Node, spans: Sequence[_Span]) -> _Span:
    operation = node.operation if isinstance(node, Apply) else "reshape"
    if operation in syntax.TESTS:
        return 0, 1
    if operation in ("gather", "select", "expand", "reshape", "min", "max"):
        return spans[0]
    parts: tuple[Any, ...] = (operation, *spans)
    match parts:
        case ("sum", (low, high)):
            count = node.operands[0].size // node.size
            return count * low, count * high
        case ("+", (a, b), (c, d)):
            return a + c, b + d
        case ("-", (a, b), (c, d)):
            return a - d, b - c
        case ("*", (a, b), (c, d)):
            products = [x * y if x and y else 0 for x in (a, b) for y in (c, d)]
            return min(products), max(products)
        case ("minimum", (a, b), (c, d)):
            return min(a, c), min(b, d)
        case ("maximum", (a, b), (c, d)):
            return max(a, c), max(b, d)
        case ("where", _, (a, b), (c, d)):
            return min(a, c), max(b, d)
    return None


def _level(
    translator: IndexContext, factor: Factor, items: Sequence[Expression], has_effect: Node
) -> tuple[Node, Node]:
    """The place of the level that columns or labels name, and whether it is not the reference."""
    scope, table = translator.scope, translator.scope.table
    columns = tuple(name for item in items if (name := scope.column_named(item)))
    if len(columns) < factor.width:
        level = factor.level_of(tuple(_label(translator, factor, item) for item in items))
        if isinstance(factor, Contrasts) and factor.is_reference(level):
            return constant(0), constant(0)
        return constant(place_of(factor, level)), has_effect
    rows = table[columns[0]].rows
    codes = Codes(columns, factor, rows=rows)
    if (places := scope.cells(codes)).min() < 0:
        unknown = table.name_where(places < 0)
        raise GraphError(f"'{columns[0]}' holds a label that the vector lacks, in {unknown}.")
    if isinstance(factor, Contrasts):
        test = OffReference(columns, factor, rows=rows)
        has_effect = algebra.apply("*", has_effect, test if rows else scope.cells(test)[0])
    return codes if rows else constant(places[0]), has_effect


def place_of(factor: Factor, level: tuple[str, ...]) -> int:
    """Returns the index of a level in a factor. Raises `GraphError` if it has no such level."""
    if (level := factor.level_of(level)) not in factor.places:
        label = ",".join(level)
        hint = did_you_mean(label, factor.labels[:1000]) or f" It has {listing(factor.labels)}."
        raise GraphError(f"'{factor.name}' has no level '{label}'.{hint}")
    return factor.places[level]


def _label(translator: IndexContext, factor: Factor, item: Expression) -> str:
    if (label := literal_label(item)) is not None:
        return label
    if isinstance(item, syntax.Name) and item.name in translator.scope.table:
        hidden = not translator.scope.column_named(item)
        raise GraphError(
            f"'{item.name}' is a parameter here; the column is data.{spell(item.name)}."
            if hidden
            else "give a column for each part of this index, or a label for each."
        )
    is_unknown = isinstance(item, syntax.Name) and item.name not in translator.scope.values
    if is_unknown and (text := translator.source.quote(item)) in factor.known:
        raise GraphError(f'a label goes in quotes: ["{text}"].')
    node = translator.node(item)
    if not isinstance(node, Constant) or node.rank:
        raise GraphError('a labelled vector is indexed by columns, or by labels such as "A".')
    return label_of(float(node.value))
