"""What each atom of a formula is in the data: numbers, or categories."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from bayesd.inference.arrays import Array, Shape
from bayesd.inference.formulas.algebra import Atom, Interaction
from bayesd.inference.formulas.spreads import mean_and_spread, variance_inflation
from bayesd.inference.graph.nodes import GraphError
from bayesd.inference.language import dialects, syntax
from bayesd.inference.language.syntax import TESTS, Expression, Source, as_name, offer
from bayesd.inference.model.building.arguments import bind, literal_label
from bayesd.inference.model.building.calls.grades import grades
from bayesd.inference.model.building.categories import Category, category_of
from bayesd.inference.model.building.censoring import codes_of, column_of_ends, upper_ends
from bayesd.inference.model.building.expressions import Translator
from bayesd.inference.model.building.scope import CONSTANTS, Scope
from bayesd.inference.tables.column import Column
from bayesd.inference.tables.factors import combinations
from bayesd.inference.tables.names import DatePart, spell
from bayesd.inference.tables.spelling import (
    ABSENT_NUMBERS,
    MEASUREMENT,
    MOST_DOSES,
    MOST_GRADES,
    are_codes,
    are_grades,
    are_mostly_numbers,
    is_figure,
)
from bayesd.inference.tables.table import Table
from bayesd.schemas.errors import InputError, listing

_MOMENT = re.compile(r"(\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d\d?:\d\d)([ T:.].*)?")
_MEASUREMENT = re.compile(MEASUREMENT)
# Collinearity is judged among at most this many columns.
_MOST_COMPARED = 400


@dataclass(frozen=True, eq=False)
class Numeric:
    """A covariate of numbers: one column, or the several of a basis or a matrix."""

    name: str
    text: str
    """How a statement writes it."""
    mean: Array
    """One for each column of a basis or a matrix."""
    spread: Array
    """A typical change in it. Zero if it is constant."""
    cells: Array
    """With the axes (rows, columns)."""
    between: Mapping[Interaction, float] = field(default_factory=dict, kw_only=True)
    """By grouping: how far the groups' means of it lie apart, in its spreads within groups."""

    @property
    def shape(self) -> Shape:
        """The shape of one row: `()` for a number, or `(columns,)`."""
        return self.mean.shape


@dataclass(frozen=True, eq=False)
class Categorical:
    """A covariate whose column holds labels, and the level that the others are set against."""

    name: str
    column: str
    reference: str


type Covariate = Numeric | Categorical
type Covariates = Mapping[Atom, Covariate]


@dataclass(frozen=True, eq=False)
class Logical(Numeric):
    """A covariate that is true or false: as in R, a category of two levels.

    Set against false, it is just the number 1 or 0.
    """

    levels: Categorical | tuple[Numeric, Numeric]
    """For a term that keeps both: its column, or the indicators of a test's false and true."""


@dataclass(frozen=True, eq=False)
class Contrasted(Numeric):
    """A category in another coding than treatment: the columns of its contrasts."""

    labels: Sequence[str]
    levels: Categorical
    """For a term that keeps them all."""


@dataclass(frozen=True, eq=False)
class Graded(Numeric):
    """`mo(x)`. Its cells count the steps that each row has taken, and its text marks them."""

    steps: Sequence[str]
    """The grade that each leads to."""
    id: str | None
    """Those with one id share their simplex."""


CATEGORIES = (Categorical, Logical, Contrasted)
"""The covariates that a term codes by their contrasts or by all their levels."""


def in_data(column: str) -> str:
    """Returns a column as a statement reads it, `data.x`, since a coefficient takes its name."""
    if isinstance(column, DatePart):
        return f"{column.function}({in_data(column.column)})"
    return f"data.{spell(column)}"


def rewritten(
    source: Source, expression: Expression, table: Table, others: Mapping[str, str] | None = None
) -> str:
    """Returns the text of an expression, with `data.` before each column, and `others` replaced."""
    texts = {each.name: in_data(each.name) for each in expression.names if each.name in table}
    texts |= others or {}
    names = {part.start: part for part in expression.names if part.name in texts}
    parts, done = [], expression.start
    for start in sorted(names):
        parts += [source.text[done:start], texts[names[start].name]]
        done = names[start].end
    return "".join(parts) + source.text[done : expression.end]


def columns_in(source: Source, expression: Expression, table: Table) -> list[str]:
    """Returns the columns that an expression names, with repeats.

    Raises `InputError` for a name that is neither a column nor a constant.
    """
    for name in expression.names:
        if name.in_data and (dotted := f"data.{name.name}") in table:
            raise source.error(f"write the column {spell(dotted)} in backticks.", name.start)
        if name.name not in table and name.name not in CONSTANTS:
            hint = offer(name.name, table.names) or f" They have {listing(table.names)}."
            hint = dialects.for_name(name.name) or hint
            fault = f"the data have no column '{name.name}'.{hint if table.names else ''}"
            raise source.error(fault, name.start)
    return [name.name for name in expression.names if name.name in table]


class CovariateReader:
    """Reads the expressions of one formula, on as many rows as the response has.

    Its methods raise `InputError`, placed in the formula, for what the data do not allow.
    """

    def __init__(self, scope: Scope, source: Source, weights: Array) -> None:
        self.source = source
        self._scope = scope
        self.rows = len(weights)
        self._weights = weights
        self._translator = Translator(scope, source)

    def covariates(self, atoms: Sequence[Atom], groups: Sequence[Interaction]) -> Covariates:
        """Returns what each atom is in the data.

        A numeric one has only the spread that the other atoms and the groups leave unexplained.
        """
        read = {
            atom: self._categorical(atom) or self._graded(atom) or self._computed(atom)
            for atom in atoms
        }
        numerics = {atom: each for atom, each in read.items() if isinstance(each, Numeric)}
        table = self._scope.table
        codes = {each: combinations(table, list(map(self.group, each)))[0] for each in groups}
        return read | _narrowed(numerics, self._counted(*(a.expression for a in numerics)), codes)

    def text(self, expression: Expression) -> str:
        """Returns an expression as one operand of a statement, in brackets if it needs them."""
        text = rewritten(self.source, expression, self._scope.table)
        return f"({text})" if isinstance(expression, syntax.Chain | syntax.Prefix) else text

    def number(self, expression: Expression) -> str:
        """As `text`, for an expression that must be one number in each row."""
        self.cells(expression)
        return self.text(expression)

    def labels(self, expression: Expression) -> Sequence[str]:
        """Returns the labels that the rows hold, if an expression is a column of text."""
        column = self._scope.column_named(expression)
        is_text = column and self._scope.table[column].as_numbers is None
        return self._scope.table[column].held if column and is_text else ()

    def settled(self, key: str, own: int) -> int:
        """Returns what a larger table has shown of a coding, or else freezes these rows' `own`."""
        return int(self._scope.frozen.setdefault(key, own))

    def censoring_codes(self, expression: Expression) -> Array:
        """Returns brms's number for each row's kind of censoring, which a column may spell out."""
        return self._scope.cells(codes_of(self._translator, expression))

    def upper_ends(self, expression: Expression) -> Array:
        """Returns the upper ends of intervals before any `log()`; NaN in rows that have none."""
        node = upper_ends(self._translator, column_of_ends(expression) or expression)
        if node.rank or node.rows not in (None, self.rows):
            return self.cells(expression)  # It names the fault.
        return self._scope.cells(node)

    def refuse(self, bad: Array, fault: str) -> None:
        """Raises `GraphError` with a fault and its rows, if a mask has any."""
        if bad.any():
            raise GraphError(f"{fault} in {self._scope.table.name_where(bad)}.")

    def cells(self, expression: Expression, most_axes: int = 0) -> Array:
        """Returns an expression's values, with the axes (rows, *shape).

        A row may have up to `most_axes` axes of its own. A single number is repeated for each row.
        """
        node = self._translator.node(expression)
        with self._translator.at(expression):
            self._require_rows(node.rows or self.rows, expression)
            if node.rank > (most_axes if node.rows else 0):
                raise GraphError(f"one number for each row is needed here, not {node.describe()}.")
            return np.broadcast_to(self._scope.cells(node), (self.rows, *node.shape))

    def group(self, atom: Atom) -> str:
        """Returns the name of the column that an atom of a grouping stands for."""
        with self._translator.at(atom.expression):
            category = category_of(atom.expression)
            if not (name := category.name if category else as_name(atom.expression)):
                raise GraphError("a group is a column, or columns joined by ':' or '/'.")
            self._require_rows(self._scope.table[name.name].rows or 1)
            return name.name

    def _require_rows(self, rows: int, expression: Expression | None = None) -> None:
        if rows != self.rows:
            subject = f"'{name.name}'" if (name := as_name(expression)) else "this"
            raise GraphError(f"{subject} has {rows} rows, but the response has {self.rows}.")

    def _categorical(self, atom: Atom) -> Categorical | Contrasted | None:
        expression = atom.expression
        with self._translator.at(expression):
            category = None if _is_factor_of_test(expression) else category_of(expression)
            if (name := as_name(expression)) and self._holds_labels(name.name):
                category = Category(name)
            if not category:
                return None
            column = category.column
            self._require_rows(self._scope.table[column].rows or 1, category.name)
            first, *others = category.arranged(self._scope)
            if not others:
                raise GraphError(
                    f"'{column}' is '{first}' in every row, so it has no effect to fit."
                )
            levels = Categorical(atom.name, column, first)
            if category.coding == "treatment":
                return levels
            node, labels = category.contrasts(self._scope)
            numeric = self._numeric(atom, self.text(expression), self._scope.cells(node))
            return Contrasted(**vars(numeric), labels=labels, levels=levels)

    def _graded(self, atom: Atom) -> Graded | None:
        if not (isinstance(call := atom.expression, syntax.Call) and call.function == "mo"):
            return None
        with self._translator.at(call):
            given = bind(call, ["x", "id"], ["x", "id"])
            shared = literal_label(given["id"]) if "id" in given else None
            if "x" not in given or ("id" in given and not shared):
                raise GraphError('write mo(column), or mo(column, id="name").')
            codes = grades(self._scope, given["x"])
            self._require_rows(codes.rows or 1)
            name = f"mo({self.source.quote(given['x'])})"
            text, cells = f"steps({self.text(given['x'])})", 1.0 * self._scope.cells(codes)
            numeric = self._numeric(replace(atom, name=name), text, cells)
            return Graded(**vars(numeric), steps=codes.factor.labels[1:], id=shared)

    def _holds_labels(self, name: str) -> bool:
        column = self._scope.table[name]
        if isinstance(name, DatePart):  # December is no further from January than February is.
            return name.function != "year"
        if name in self._scope.levels or column.verbatim:
            return True
        if column.numbers is not None or _are_plainly_numbers(column):
            return False
        if len(column.held) > MOST_DOSES and all(map(_MOMENT.fullmatch, column.held)):
            raise GraphError(
                f"'{name}' looks like dates or times, but was read as labels, each of which would "
                "be a category. For a trend, write them like 2024-01-31 or 2024-01-31 14:30; else "
                f"write C({spell(name)})."
            )
        if _may_be_numbers(column):
            row, words = self._scope.table.first_text(name)
            raise InputError(
                f"In column '{name}', {words}, so each number would be a category. Send bare "
                f"numbers, without quotes, and null for a missing one; or write C({spell(name)}) "
                "if they are categories.",
                ("data", name, row),
            )
        return True

    def _computed(self, atom: Atom) -> Numeric:
        expression: Expression = atom.expression
        if isinstance(expression, syntax.Call) and (
            expression.function == "I" or _is_factor_of_test(expression)
        ):
            if len(expression.arguments) != 1 or expression.keywords:
                raise self.source.error("I takes one unnamed argument.", expression.start)
            [expression] = expression.arguments
        cells = self.cells(expression, most_axes=1)
        numeric = self._numeric(atom, self.text(expression), cells)
        if cells.ndim > 1 or not self.is_logical(expression) or not np.ptp(cells):
            return numeric
        if isinstance(expression, syntax.Name):
            return Logical(**vars(numeric), levels=Categorical(atom.name, expression.name, "false"))
        opposite = self._numeric(atom, f"(not {numeric.text})", 1 - cells)
        return Logical(**vars(numeric), levels=(opposite, numeric))

    def is_logical(self, expression: Expression) -> bool:
        """Whether an expression is a test, or a column of booleans."""
        column = self._scope.column_named(expression)
        return self._scope.table[column].is_boolean if column else _is_test(expression)

    def _counted(self, *expressions: Expression) -> Array:
        """The weights without the rows in which these read a missing value, if any others count."""
        names = (name.name for each in expressions for name in each.names)
        weights = self._weights * self._scope.complete(names)
        return weights if weights.any() else self._weights

    def _numeric(self, atom: Atom, text: str, cells: Array) -> Numeric:
        columns, weights = cells.reshape(self.rows, -1), self._counted(atom.expression)
        # One column at a time, as NumPy is slow across the rows of a narrow matrix.
        found = np.array([mean_and_spread(each, weights) for each in columns.T])
        mean, spread = (each.reshape(cells.shape[1:]) for each in found.T)
        return Numeric(atom.name, text, mean, spread, columns)


def _is_test(expression: Expression) -> bool:
    match expression:
        case syntax.Chain((operator, *_)) | syntax.Prefix(operator):
            return operator in TESTS
    return False


def _is_factor_of_test(expression: Expression) -> bool:
    """`factor(x > 0)` is what `I(x > 0)` is."""
    match expression:
        case syntax.Call("C" | "factor" | "as.factor", (inner,), ()):
            return _is_test(inner)
    return False


def _are_plainly_numbers(column: Column) -> bool:
    """In quotes, a few grades or many whole numbers, such as postcodes, may well be categories."""
    if column.as_numbers is None:
        return False
    is_measured = len(column.held) > MOST_GRADES and (column.as_numbers % 1).any()
    return bool(is_measured) or set(column.held) <= {"0", "1"}


def _may_be_numbers(column: Column) -> bool:
    """By the rule for a file: it is mostly numbers, and these are not codes like `007`."""
    pairs = zip(column.labels, column.counts.tolist(), strict=True)
    counts = {label: count for label, count in pairs if count and label not in ABSENT_NUMBERS}
    figures = set(filter(is_figure, counts))
    if len(with_units := list(filter(_MEASUREMENT.fullmatch, counts))) > MOST_DOSES:
        units = {label.strip("0123456789.,+- ") for label in with_units}
        figures.update(with_units if len(units) == 1 else ())
    if not figures or are_codes(figures) or are_grades(counts):
        return False
    return are_mostly_numbers(
        np.array([*counts.values()]), np.array([k in figures for k in counts])
    )


def _narrowed(
    numerics: Mapping[Atom, Numeric], weights: Array, groupings: Mapping[Interaction, Array]
) -> dict[Atom, Covariate]:
    """With only the spread that the other predictors and the groups leave.

    `year` and `I(year^2)` move together, so each needs a far larger coefficient than its own sd
    suggests. So does a predictor that varies little within groups, if that is where it acts.
    """
    widths = [numeric.spread.size for numeric in numerics.values()]
    fewest = 1 if groupings else 2
    if not fewest <= sum(widths) <= min(_MOST_COMPARED, weights.sum() - 3):
        return {}
    blocks = [numeric.cells for numeric in numerics.values()]
    inflations = np.array(variance_inflation(blocks, weights, list(groupings.values())))
    narrowed: dict[Atom, Covariate] = {}
    parts = np.split(inflations, np.cumsum(widths)[:-1], axis=1)
    for (atom, numeric), own in zip(numerics.items(), parts, strict=True):
        between = np.sqrt((own[1:] / own[0]).max(axis=1) - 1)
        narrowed[atom] = replace(
            numeric,
            spread=numeric.spread / np.sqrt(own.max(axis=0)).reshape(numeric.shape),
            between=dict(zip(groupings, between.tolist(), strict=True)),
        )
    return narrowed
