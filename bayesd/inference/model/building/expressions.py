"""From the syntax of an expression to its node."""

import re
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial, reduce
from itertools import takewhile

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.graph import algebra
from bayesd.inference.graph.budget import charge
from bayesd.inference.graph.nodes import (
    Constant,
    GraphError,
    LocalDays,
    Matches,
    Node,
    Numbers,
    Truths,
    constant,
)
from bayesd.inference.language import dialects, syntax
from bayesd.inference.language.syntax import Expression, Source
from bayesd.inference.model.building import categories, indexing
from bayesd.inference.model.building.arguments import (
    bind,
    items_of,
    labels_of,
    literal_label,
    signature,
)
from bayesd.inference.model.building.bases import BASES
from bayesd.inference.model.building.calls import SPECIAL_CALLS
from bayesd.inference.model.building.functions import FUNCTIONS, KEYWORDS, SYNONYMS, Function
from bayesd.inference.model.building.scope import CONSTANTS, Scope
from bayesd.inference.model.distributions import FAMILIES
from bayesd.inference.tables.factors import listed_factor
from bayesd.inference.tables.moments import is_local
from bayesd.inference.tables.names import DatePart, spell
from bayesd.schemas.errors import did_you_mean, listing

# The operations that can turn finite numbers into ones that are not.
_PARTIAL = {"log", "log2", "log10", "log1p", "sqrt", "logit", "exp", "expm1", "gammaln", "/", "^"}
_BARE_DATE = re.compile(r"\d{4}([-/])\d\d?\1\d\d?|\d\d?([-/])\d\d?\2\d{4}")


class Placed(AbstractContextManager[None]):
    """A context that turns a `GraphError` into an `InputError` at a position in the user's text.

    A position of None stands for the whole text.
    """

    def __init__(self, source: Source, position: int | None) -> None:
        self._source, self._position = source, position

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, GraphError):
            raise self._source.error(str(error), self._position) from None


class Translator:
    """Translates the expressions of one statement."""

    def __init__(self, scope: Scope, source: Source) -> None:
        self.scope = scope
        self.source = source
        self._guarded = 0
        self._in_local_time = False

    def at(self, expression: Expression) -> Placed:
        """Returns a context that places any `GraphError` at this expression."""
        return Placed(self.source, expression.start)

    def node(self, expression: Expression) -> Node:
        """Returns the node of an expression. Raises `InputError`, placed, for any fault."""
        with self.at(expression):
            match expression:
                case syntax.Number():
                    return constant(expression.value)
                case syntax.Name():
                    return self._name(expression)
                case syntax.Vector() | syntax.Range():
                    return algebra.stack([self.node(item) for item in items_of(expression)])
                case syntax.Prefix(operator="+"):
                    return self.node(expression.operand)
                case syntax.Prefix(operator="not"):
                    return algebra.apply("not", self.test(expression.operand))
                case syntax.Prefix():
                    return algebra.apply("negative", self.node(expression.operand))
                case syntax.Chain(operators=("==",) | ("!=",)) if test := self._match(expression):
                    return test if expression.operators == ("==",) else algebra.apply("not", test)
                case syntax.Chain(("%in%",), (value, listed)):
                    return self._membership(value, items_of(listed))
                case syntax.Chain():
                    return self._chain(expression)
                case syntax.Call():
                    return self._call(expression)
                case syntax.Index():
                    return indexing.index(self, expression)
                case syntax.Text():
                    return self.scope.date(expression.value)
            raise GraphError("':' belongs inside an index, as in X[:, 0].")

    def test(self, expression: Expression) -> Node:
        """Returns the node of an expression that is used as true or false.

        Under strict conventions it raises `InputError` for data that are neither 0 nor 1, as `not
        status` would be false for both 1 and 2.
        """
        node = self.node(expression)
        if node.varies or not self.scope.table.conventions.strict:
            return node
        with self.at(expression):
            cells = self.scope.cells(node)
            if isinstance(node, Numbers):
                truths = Truths(node.columns, shape=node.shape, rows=node.rows)
                if fault := truths.fault(cells, self.scope.table):
                    raise GraphError(f"the {fault}")
                return truths
            bad, span = (cells != 0) & (cells != 1), (expression.start, expression.end)
            self._refuse(node, cells, bad, span, "but a test must be 0 or 1. Compare it with ==")
        return node

    def whole(self, node: Node) -> Node:
        """Returns a node's values in all fitted rows, as one array without rows."""
        return self.scope.whole(node)

    def integer(self, expression: Expression) -> int:
        """Returns the fixed whole number that an expression is, or raises `InputError`."""
        node = self.node(expression)
        if not isinstance(node, Constant) or node.rank or not float(node.value).is_integer():
            raise self.source.error("one fixed whole number is needed here.", expression.start)
        return int(node.value)

    def _name(self, name: syntax.Name) -> Node:
        node = self.scope.lookup(name)
        if self._in_local_time and (column := self.scope.column_named(name)):
            dates = self.scope.table[column]
            if dates.calendar and dates.calendar.offset is not None:
                local = LocalDays((column,), shape=node.shape, rows=node.rows)
                return local if node.rows else constant(dates.local.cells)
        return node

    def _chain(self, chain: syntax.Chain) -> Node:
        """In `day >= "2024-03-05"`, the date begins at each row's own midnight."""
        outside = self._in_local_time
        texts = (each.value for each in chain.operands if isinstance(each, syntax.Text))
        self._in_local_time = outside or any(map(is_local, texts))
        try:
            return self._operations(chain)
        finally:
            self._in_local_time = outside

    def _operations(self, chain: syntax.Chain) -> Node:
        self._refuse_bare_date(chain)
        if any(isinstance(operand, syntax.Text) for operand in chain.operands):
            self._refuse_hidden_column(chain)
        read = self.test if {"and", "or"} & {*chain.operators} else self.node
        value = read(chain.operands[0])
        for operator, operand in zip(chain.operators, chain.operands[1:], strict=True):
            right = read(operand)
            with self.at(operand):
                if operator == "@":
                    value = self._product(value, right)
                    continue
                if operator == "/" and not right.varies and not self._guarded:
                    divisor = self.scope.cells(right)
                    span = operand.start, operand.end
                    self._refuse(
                        right, divisor, divisor == 0, span, "so nothing can be divided by it"
                    )
                value = algebra.apply(operator, value, right)
                self._require_finite(operator, value, (chain.start, operand.end))
        return value

    def _refuse_bare_date(self, chain: syntax.Chain) -> None:
        """Without quotes, 2024-03-01 would be the number 2020."""
        for first, last in zip(chain.operands, chain.operands[2:], strict=False):
            if isinstance(first, syntax.Number) and isinstance(last, syntax.Number):
                found = _BARE_DATE.fullmatch(self.source.text, first.start, last.end)
                if found and any(column.calendar for column in self.scope.table.columns.values()):
                    raise self.source.error(f'a date goes in quotes: "{found[0]}".', first.start)

    def _refuse_hidden_column(self, chain: syntax.Chain) -> None:
        """After a formula, `day > "2024-03-01"` would compare the date with a coefficient."""
        for name in (each for each in chain.operands if isinstance(each, syntax.Name)):
            if name.name in self.scope.table and not self.scope.column_named(name):
                column = f"data.{spell(name.name)}"
                fault = f"'{name.name}' is a value of the model here; the column is {column}."
                raise self.source.error(fault, name.start)

    def _product(self, left: Node, right: Node) -> Node:
        by_row = left.rows and left.rows == right.rows and left.shape == right.shape
        if by_row and left.rank == 1 and (right.varies or left.rows != left.size):
            return algebra.reduce("sum", algebra.apply("*", left, right))  # X @ b[group]
        right = self.whole(right)
        if left.rows and not left.rank:  # A column: a matrix of width 1, or else a vector.
            left = algebra.append_axis(left) if right.shape[:1] == (1,) else self.whole(left)
        return algebra.dot(left, right)

    def _require_finite(self, operation: str, value: Node, span: tuple[int, int]) -> None:
        if operation in _PARTIAL and not value.varies and not self._guarded:
            cells = self.scope.cells(value)
            self._refuse(value, cells, ~np.isfinite(cells), span, "where a finite number is needed")

    def _refuse(
        self, node: Node, cells: Array, bad: Array, span: tuple[int, int], why: str
    ) -> None:
        if bad.any():
            place = f" in {self.scope.table.name_where(bad)}" if node.rows else ""
            text = self.source.text[slice(*span)][-80:]
            raise GraphError(f"{text} is {cells[bad][0]:g}{place}, {why}.")

    def _match(self, test: syntax.Chain) -> Node | None:
        """`group == "treated"`, or `home == away` for columns of text. None for numbers."""
        first, second = test.operands
        if category := categories.category_of(first):
            return self._is_level(category, second)
        table = self.scope.table
        columns = [name for side in test.operands if (name := self.scope.column_named(side))]
        texts = [side.value for side in test.operands if isinstance(side, syntax.Text)]
        if len(columns) + len(texts) < 2 or not columns:
            return None
        if not texts and not any(table[name].is_text for name in columns):
            return None
        if all(table[name].calendar for name in columns):
            return None
        if any(table[name].cells.ndim > 1 for name in columns):
            raise GraphError("only a column with one label in each row can be compared with text.")
        texts = list(map(table[columns[0]].label_of, texts))
        if texts and texts[0] not in (labels := table[columns[0]].categories[1]):
            hint = did_you_mean(texts[0], labels[:1000]) or f" It holds {listing(labels)}."
            raise GraphError(f"column '{columns[0]}' never holds '{texts[0]}'.{hint}")
        rows = algebra.common_rows([Node(rows=table[name].rows) for name in columns])
        matches = Matches(tuple(columns), texts[0] if texts else None, rows=rows)
        return matches if rows else constant(matches.read(table)[0])

    def _is_level(self, category: categories.Category, written: Expression) -> Node:
        """`C(group) == "treated"`, which refuses a label in new rows that the fit did not see."""
        if (label := literal_label(written)) is None:
            raise GraphError('write C(column) == "label".')
        codes, column = category.codes(self.scope), self.scope.table[category.column]
        return algebra.apply(
            "==", codes, indexing.place_of(codes.factor, (column.label_of(label),))
        )

    def _membership(self, value: Expression, items: list[Expression]) -> Node:
        """`x %in% c(1, 2)` is `x == 1 or x == 2`."""
        column = self.scope.column_named(value)
        if column and self.scope.table[column].as_numbers is None:  # As in R, 1 matches "1".
            items = [
                syntax.Text(label, start=item.start, end=item.end)
                if (label := literal_label(item))
                else item
                for item in items
            ]
        has_texts = all(isinstance(item, syntax.Text) for item in items)
        if categories.category_of(value) or (column and has_texts):
            pairs = (syntax.Chain(("==",), (value, i), start=i.start, end=i.end) for i in items)
            tests = list(map(self.node, pairs))
        else:
            node, members = self.node(value), list(map(self.node, items))
            if any(member.rows or member.rank for member in members):
                raise GraphError('%in% takes a list of values, such as c("a", "b") or 1:3.')
            tests = [algebra.apply("==", node, member) for member in members]
        return reduce(partial(algebra.apply, "or"), tests)

    def _call(self, call: syntax.Call) -> Node:
        if call.function in DatePart.FUNCTIONS:
            if not (part := self.scope.column_named(call)):
                own = next((n.name for n in call.names if n.name in self.scope.table), "column")
                example = f"{call.function}(data.{spell(own)})"
                raise GraphError(f"{call.function} takes a column of dates alone: {example}.")
            return self.scope.column(part)
        if call.function in BASES:
            return self._basis(call)
        if call.function in SPECIAL_CALLS:
            return SPECIAL_CALLS[call.function].build(self, call)
        if call.function == "labelled":
            return self._labelled(call)
        if category := categories.category_of(call):
            return category.contrasts(self.scope)[0]
        call = _plain(call)
        function = _function(call)
        if function.reduces:
            return self._reduction(call, function)
        # `where(x > 0, log(x), 0)` is how one avoids log(0), so only its result is checked.
        is_guard = call.function == "where"
        self._guarded += is_guard
        first, *others = call.arguments
        operands = [self.test(first) if is_guard else self.node(first), *map(self.node, others)]
        self._guarded -= is_guard
        value = function.build(*operands)
        if is_guard and not value.varies and not self._guarded:
            cells = self.scope.cells(value)
            self._refuse(
                value, cells, np.isnan(cells), (call.start, call.end), "which is no number"
            )
        self._require_finite(call.function, value, (call.start, call.end))
        return value

    def _labelled(self, call: syntax.Call) -> Node:
        if len(call.arguments) != 2 or call.keywords:
            raise GraphError('write labelled(vector, ["A", "B"]).')
        value, labels = self.node(call.arguments[0]), labels_of(call.arguments[1])
        if value.shape[-1:] != (len(labels),):
            raise GraphError(f"{len(labels)} labels do not fit {value.describe()}.")
        return algebra.labelled(value, {**value.factors, -1: listed_factor("label", labels)})

    def _reduction(self, call: syntax.Call, function: Function) -> Node:
        text = self.source.quote(call)
        if text in self.scope.frozen:
            return constant(self.scope.frozen[text])
        operand = self.node(call.arguments[0])
        if call.function in ("sum", "mean") and operand.rows and operand.varies:
            count = operand.entries if call.function == "mean" else 1
            return algebra.apply("/", algebra.total(operand), count)
        value = function.build(self.whole(operand))
        if isinstance(value, Constant):
            if not np.isfinite(value.value).all():
                raise GraphError(f"{text[:80]} is undefined for these values.")
            if not value.rank and call.names:
                self.scope.frozen[text] = float(value.value)
        return value

    def _is_truth(self, expression: Expression) -> bool:
        """Whether it is the word for true or false, which an option may tell from 1 or 0."""
        if not isinstance(expression, syntax.Name) or self.scope.column_named(expression):
            return False
        return expression.name not in self.scope.values and CONSTANTS.get(expression.name) in (0, 1)

    def _basis(self, call: syntax.Call) -> Node:
        basis, text = BASES[call.function], self.source.quote(call)
        if text in self.scope.bases:
            return self.scope.bases[text]
        names = list(signature(basis.learn))
        written = bind(call, names, names)
        given = {key: self.node(value) for key, value in written.items()}
        column = given.pop("x", None)
        if column is None or column.varies or column.rank or not column.rows:
            raise GraphError(f"{call.function} needs one number for each row, from the data alone.")
        options = {
            key: bool(node.value) if self._is_truth(written[key]) else node.value
            for key, node in given.items()
            if isinstance(node, Constant)
        }
        if len(options) < len(given):
            raise GraphError(f"the options of {call.function} must be fixed numbers.")
        if text not in self.scope.frozen:
            charge("work", 20 * column.rows)
            with np.errstate(all="ignore"):
                learnt = basis.learn(self.scope.cells(column), **options)
            if not all(np.isfinite(value).all() for value in learnt.values()):
                raise GraphError(f"{text[:80]} is undefined for these values.")
            self.scope.frozen[text] = learnt
        self.scope.bases[text] = basis.build(column, **self.scope.frozen[text])
        return self.scope.bases[text]


def _plain(call: syntax.Call) -> syntax.Call:
    """With the language's own name for its function, and R's named arguments in their places."""
    name = SYNONYMS.get(call.function, call.function)
    if keys := KEYWORDS.get(name):
        given = bind(call, keys, keys)
        arguments = tuple(given[key] for key in takewhile(given.__contains__, keys))
        call = replace(call, arguments=arguments, keywords=())
    texts = [each.value for each in call.arguments[1:] if isinstance(each, syntax.Text)]
    if name == "where" and not all(text[:1].isdigit() or is_local(text) for text in texts):
        raise GraphError(
            f"{call.function} gives numbers, and no labels. For two categories write the test "
            "alone, as in I(x > 0); for more, send them as a column."
        )
    return replace(call, function=name)


def _function(call: syntax.Call) -> Function:
    name = call.function
    if name in FAMILIES or name in ("Mixture", "Truncated", "Censored", "Cox", "Density"):
        raise GraphError(f"{name} is a distribution; it goes on the right of '~'.")
    if name not in FUNCTIONS:
        known = [*FUNCTIONS, *BASES, *SPECIAL_CALLS, *DatePart.FUNCTIONS]
        hint = dialects.for_function(name) or did_you_mean(name, known)
        hint = hint or f" There are: {', '.join(known)}."
        raise GraphError(f"there is no function '{name}'.{hint}")
    forms = {form.arguments: form for form in FUNCTIONS[name]}
    if len(call.arguments) not in forms or call.keywords:
        raise GraphError(f"{name} takes {' or '.join(map(str, forms))} unnamed argument(s).")
    return forms[len(call.arguments)]
