"""From the syntax of an expression to its node."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from inference.arrays import Array
from inference.language import syntax
from inference.language.syntax import Expression, Source
from inference.model import algebra
from inference.model.building.functions import FUNCTIONS
from inference.model.building.scope import Scope
from inference.model.distributions import FAMILIES
from inference.model.evaluator import from_data, whole
from inference.model.factors import Factor
from inference.model.graph import Codes, Constant, GraphError, Matches, Node, constant
from inference.model.table import label_of, name_rows
from schemas.errors import did_you_mean, listing

# The operations that can turn finite numbers into ones that are not.
_PARTIAL = {"log", "log10", "log1p", "sqrt", "logit", "exp", "/", "^"}


class Translator:
    """Translates the expressions of one statement."""

    def __init__(self, scope: Scope, source: Source) -> None:
        self.scope = scope
        self.source = source
        self._guarded = 0

    @contextmanager
    def at(self, expression: Expression) -> Iterator[None]:
        """Gives a fault in the graph its place in the user's text."""
        try:
            yield
        except GraphError as error:
            raise self.source.error(str(error), expression.start) from None

    def node(self, expression: Expression) -> Node:
        with self.at(expression):
            match expression:
                case syntax.Number():
                    return constant(expression.value)
                case syntax.Name():
                    return self.scope.lookup(expression)
                case syntax.Vector():
                    return algebra.stack([self.node(item) for item in expression.items])
                case syntax.Prefix(operator="+"):
                    return self.node(expression.operand)
                case syntax.Prefix():
                    operation = "not" if expression.operator == "not" else "negative"
                    return algebra.apply(operation, self.node(expression.operand))
                case syntax.Chain():
                    return self._label_test(expression) or self._chain(expression)
                case syntax.Call():
                    return self._call(expression)
                case syntax.Index():
                    return self._index(expression)
                case syntax.Text():
                    raise GraphError('text can be a label, as in effect["A"] or group == "A".')
            raise GraphError("':' belongs inside an index, as in X[:, 0].")

    def whole(self, node: Node) -> Node:
        return whole(node, self.scope.table)

    def _chain(self, chain: syntax.Chain) -> Node:
        value = self.node(chain.operands[0])
        for operator, operand in zip(chain.operators, chain.operands[1:], strict=True):
            right = self.node(operand)
            with self.at(operand):
                if operator == "@":
                    value = self._product(value, self.whole(right))
                else:
                    value = algebra.apply(operator, value, right)
                    self._require_finite(operator, value, chain.start, operand.end)
        return value

    def _product(self, left: Node, right: Node) -> Node:
        if left.rows and not left.rank:  # A column: a matrix of width 1, or else a vector.
            left = algebra.append_axis(left) if right.shape[:1] == (1,) else self.whole(left)
        return algebra.dot(left, right)

    def _require_finite(self, operation: str, value: Node, start: int, end: int) -> None:
        if operation not in _PARTIAL or value.varies or self._guarded:
            return
        cells = from_data(value, self.scope.table)
        bad = np.isnan(cells) if not value.rows else ~np.isfinite(cells)
        if bad.any():
            rows = self.scope.table.rows_where(bad)
            place = f" in {name_rows(rows)}" if value.rows else ""
            text = self.source.text[start:end][-80:]
            raise GraphError(f"{text} is {cells[bad][0]}{place}, where a finite number is needed.")

    def _label_test(self, chain: syntax.Chain) -> Node | None:
        """`group == "treated"`, or `home != away` for columns of text."""
        if chain.operators not in (("==",), ("!=",)):
            return None
        table = self.scope.table
        columns = [name for side in chain.operands if (name := self.scope.column_named(side))]
        texts = [side.value for side in chain.operands if isinstance(side, syntax.Text)]
        if len(columns) + len(texts) < 2 or not columns:
            return None
        if not texts and all(table[name].numbers is not None for name in columns):
            return None
        if any(table[name].cells.ndim > 1 for name in columns):
            raise GraphError("only a column with one label in each row can be compared with text.")
        if texts and texts[0] not in (labels := table[columns[0]].categories[1]):
            hint = did_you_mean(texts[0], labels[:1000]) or f" It holds {listing(labels)}."
            raise GraphError(f"column '{columns[0]}' never holds '{texts[0]}'.{hint}")
        rows = algebra.common_rows([Node(rows=table[name].rows) for name in columns])
        test = Matches(tuple(columns), texts[0] if texts else None, rows=rows)
        value = test if rows else constant(test.read(table)[0])
        return value if chain.operators == ("==",) else algebra.apply("not", value)

    def _call(self, call: syntax.Call) -> Node:
        name = call.function
        if name in FAMILIES or name in ("Mixture", "Censored"):
            raise GraphError(f"{name} is a distribution; it goes on the right of '~'.")
        if name not in FUNCTIONS:
            hint = did_you_mean(name, FUNCTIONS) or f" There are: {', '.join(FUNCTIONS)}."
            raise GraphError(f"there is no function '{name}'.{hint}")
        forms = {form.arguments: form for form in FUNCTIONS[name]}
        function = forms.get(len(call.arguments))
        if function is None or call.keywords:
            raise GraphError(f"{name} takes {' or '.join(map(str, forms))} unnamed argument(s).")
        text = self.source.quote(call)
        if function.reduces and text in self.scope.frozen:
            return constant(self.scope.frozen[text])
        # `where(x > 0, log(x), 0)` is how one avoids log(0), so its branches go unchecked.
        self._guarded += name == "where"
        operands = [self.node(argument) for argument in call.arguments]
        self._guarded -= name == "where"
        if not function.reduces:
            value = function.build(*operands)
            self._require_finite(name, value, call.start, call.end)
            return value
        if name in ("sum", "mean") and operands[0].rows and operands[0].varies:
            count = operands[0].rows * operands[0].size if name == "mean" else 1
            return algebra.apply("/", algebra.total(operands[0]), count)
        value = function.build(*map(self.whole, operands))
        if isinstance(value, Constant) and not np.isfinite(value.value).all():
            raise GraphError(f"{text[:80]} is undefined for these values.")
        if isinstance(value, Constant) and not value.rank and any(o.rows for o in operands):
            self.scope.frozen[text] = float(value.value)
        return value

    def _index(self, index: syntax.Index) -> Node:
        value = self.node(index.base)
        items = list(index.items)
        # X[0] is the first row of a table, as in NumPy; r[group][0] is an entry of each row's value.
        if value.rows and not isinstance(index.base, syntax.Index):
            if _is_everything(items[0]):
                items.pop(0)
            else:
                value = self.whole(value)
        axis = -value.rank
        while items:
            if axis == 0:
                raise GraphError(f"this has too many indices for {value.describe()}.")
            factor = value.factors.get(axis)
            width = factor.width if factor and self._names_level(items[0]) else 1
            with self.at(items[0]):
                value = self._take(value, axis, items[:width])
            del items[:width]
            axis += 1
        return value

    def _names_level(self, item: Expression) -> bool:
        return isinstance(item, syntax.Text | syntax.Number) or bool(self.scope.column_named(item))

    def _take(self, value: Node, axis: int, items: Sequence[Expression]) -> Node:
        item = items[0]
        if isinstance(item, syntax.Slice):
            return value if _is_everything(item) else self._slice(value, axis, item)
        if factor := value.factors.get(axis):
            places = self._level(factor, items)
        elif isinstance(item, syntax.Text):
            raise GraphError("this vector has no labels; index it by a number, from 0.")
        else:
            places = self._position(self.node(item), value.shape[axis])
        if isinstance(places, Constant):
            chosen = algebra.select(value, places.value, axis)
            moved = {a + axis + 1: factor for a, factor in places.factors.items()}
            return replace(chosen, factors={**chosen.factors, **moved}) if moved else chosen
        if axis == -value.rank:
            return algebra.gather(value, places)
        if value.rank > 2 or places.rank:
            raise GraphError("put this index first, or index in two steps.")
        return algebra.gather(algebra.swap(value), places)

    def _slice(self, value: Node, axis: int, item: syntax.Slice) -> Node:
        length = value.shape[axis]
        first, stop = (self.integer(end) if end else None for end in (item.first, item.stop))
        places = np.arange(length)[first:stop]
        if not len(places) or max(abs(first or 0), abs(stop or 0)) > length:
            raise GraphError(f"this range does not fit in a vector of {length}.")
        return algebra.select(value, places, axis)

    def integer(self, expression: Expression) -> int:
        node = self.node(expression)
        if not isinstance(node, Constant) or node.rank or not float(node.value).is_integer():
            raise self.source.error("one fixed whole number is needed here.", expression.start)
        return int(node.value)

    def _position(self, places: Node, length: int) -> Node:
        if places.varies:
            return places
        cells: Array = from_data(places, self.scope.table)
        # A literal -1 is the last entry, as in Python; in a column it would be a silent mistake.
        least = 0 if places.rows else -length
        bad = ~((cells == np.floor(cells)) & (cells >= least) & (cells < length))
        if bad.any():
            rows = self.scope.table.rows_where(bad)
            place = f" in {name_rows(rows)}" if places.rows else ""
            raise GraphError(
                f"the index is {label_of(float(cells[bad][0]))}{place}, but this vector's entries "
                f"are numbered 0 to {length - 1}. To index by label, declare name[column] ~ ..."
            )
        return places

    def _level(self, factor: Factor, items: Sequence[Expression]) -> Node:
        """The place of a level that is named by columns or by labels."""
        table = self.scope.table
        columns = [name for item in items if (name := self.scope.column_named(item))]
        if len(columns) == factor.width:
            rows = table[columns[0]].rows
            codes = Codes(tuple(columns), factor, rows=rows)
            if (places := codes.read(table)).min() < 0:
                unknown = name_rows(table.rows_where(places < 0))
                raise GraphError(f"'{columns[0]}' is not a level of '{factor.name}' in {unknown}.")
            return codes if rows else constant(places[0])
        level = tuple(self._label(item) for item in items)
        if level not in factor.places:
            label = ",".join(level)
            hint = did_you_mean(label, factor.labels[:1000]) or f" It has {listing(factor.labels)}."
            raise GraphError(f"'{factor.name}' has no level '{label}'.{hint}")
        return constant(factor.places[level])

    def _label(self, item: Expression) -> str:
        if isinstance(item, syntax.Text):
            return item.value
        if isinstance(item, syntax.Name) and item.name in ("true", "false"):
            return item.name
        node = self.node(item)
        if not isinstance(node, Constant) or node.rank:
            raise GraphError('a labelled vector is indexed by columns, or by labels such as "A".')
        return label_of(float(node.value))


def _is_everything(item: Expression) -> bool:
    return isinstance(item, syntax.Slice) and not item.children()
