"""A column as categories: `C(g, sum)`, `factor(g, levels=)`, `relevel(g, ref=)`, `ordered(g)`."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.graph import algebra
from bayesd.inference.graph.budget import charge
from bayesd.inference.graph.nodes import Codes, GraphError, Node, constant
from bayesd.inference.language.syntax import Call, Expression, Name, Number, Text, as_name
from bayesd.inference.model.building.arguments import bind, labels_of, literal_label
from bayesd.inference.model.building.indexing import place_of
from bayesd.inference.model.building.scope import CONSTANTS, Scope
from bayesd.inference.tables.factors import fixed_factor, listed_factor
from bayesd.schemas.errors import InputError, listing

_ARGUMENTS = {
    "C": ("column", "contr", "reference"),
    "factor": ("x", "levels", "ordered"),
    "as.factor": ("x",),
    "ordered": ("x", "levels"),
    "as.ordered": ("x",),
    "relevel": ("x", "ref"),
}
CATEGORY_CALLS = tuple(_ARGUMENTS)
# As in R, past which the polynomials lose their digits.
_MOST_GRADES = 95


def _sums(labels: list[str]) -> tuple[Array, list[str]]:
    return np.vstack([np.eye(len(labels) - 1), -np.ones(len(labels) - 1)]), labels[:-1]


def _helmert(labels: list[str]) -> tuple[Array, list[str]]:
    level, column = np.ogrid[: len(labels), 1 : len(labels)]
    return np.where(level == column, column, -1 * (level < column)), labels[1:]


def _polynomials(labels: list[str]) -> tuple[Array, list[str]]:
    if (count := len(labels)) > _MOST_GRADES:
        raise GraphError(f"polynomial contrasts are past the limit of {_MOST_GRADES} levels.")
    scores, columns = np.arange(count) - (count - 1) / 2, np.full((count, 1), count**-0.5)
    for _ in labels[1:]:
        following = scores * columns[:, -1]
        following -= columns @ (following @ columns)
        columns = np.column_stack([columns, following / np.linalg.norm(following)])
    return columns[:, 1:], [*"LQC", *(f"^{degree}" for degree in range(4, count))][: count - 1]


# From the levels to R's matrix, with a row for each, and the labels of its columns.
_CODINGS: dict[str, Callable[[list[str]], tuple[Array, list[str]]]] = {
    "sum": _sums,
    "helmert": _helmert,
    "poly": _polynomials,
}


@dataclass(frozen=True)
class Category:
    """A column as categories, and what its call says of their order and coding.

    Its methods raise `GraphError` or `InputError` if the column does not agree with that.
    """

    name: Name
    listed: tuple[str, ...] = ()
    """The levels, if the call lists them."""
    first: str | int | None = None
    """The level that is moved to the front: its label or, as R counts, its place from 1."""
    coding: str = "treatment"
    count: float | None = None
    """The 3 of `contr.sum(3)`."""

    @property
    def column(self) -> str:
        """The name of its column."""
        return self.name.name

    def arranged(self, scope: Scope) -> list[str]:
        """Returns the labels that the rows hold, in its order."""
        return self._arrange(scope, self._held(scope))

    def codes(self, scope: Scope) -> Codes:
        """Returns each row's place among the levels, which are frozen at the fit."""
        if (key := f"C({self.column})") not in scope.frozen:
            scope.frozen[key] = self._held(scope)
        return codes_among(scope, self.column, self._arrange(scope, scope.frozen[key]))

    def contrasts(self, scope: Scope) -> tuple[Node, list[str]]:
        """Returns each row's vector of contrasts, and their labels, in any coding but treatment."""
        if self.coding not in _CODINGS:
            raise GraphError('C belongs in name[C(column)] ~ ..., or in C(column) == "label".')
        codes = self.codes(scope)
        if (count := len(codes.factor.labels)) < 2:
            raise GraphError(f"'{self.column}' has one level, and so no contrasts.")
        charge("constants", count**2)
        matrix, labels = _CODINGS[self.coding](list(codes.factor.labels))
        return algebra.gather(constant(matrix), codes), labels

    def _held(self, scope: Scope) -> list[str]:
        return list(fixed_factor(scope.table, [self.column], [None], scope.levels).labels)

    def _arrange(self, scope: Scope, held: list[str]) -> list[str]:
        """As in brms, a level that no row holds is dropped."""
        spelt = scope.table[self.column].label_of
        labels, known = list(dict.fromkeys(map(spelt, self.listed))) or held, set(held)
        if left_out := sorted(known.difference(labels)):
            raise GraphError(f"levels= leaves out {listing(left_out)}, which the data hold.")
        if isinstance(self.first, int):
            if not 0 < self.first <= len(labels):
                raise GraphError(
                    f"as a number, ref is a place from 1 to {len(labels)}. A label goes in quotes: "
                    f'ref="{self.first}".'
                )
            labels = [labels[self.first - 1], *labels]
        elif self.first is not None:
            labels = [
                held[place_of(listed_factor(self.column, held), (spelt(self.first),))],
                *labels,
            ]
        if self.count not in (None, len(held)):
            raise GraphError(f"'{self.column}' has {len(held)} levels, and not {self.count:g}.")
        return [label for label in dict.fromkeys(labels) if label in known]


def codes_among(scope: Scope, column: str, labels: list[str]) -> Codes:
    """Returns each row's place among some labels. Any other label is refused, in new rows too."""
    if not (rows := scope.table[column].rows):
        raise GraphError(f"'{column}' is one value, where a label in each row is needed.")
    codes = Codes((column,), listed_factor(column, labels), rows=rows)
    try:
        scope.cells(codes)  # A stored model that is given further rows refuses here.
    except InputError as error:
        raise InputError(f"{error} To add a level, send all the rows to /fit.", error.loc) from None
    return codes


def category_of(expression: Expression) -> Category | None:
    """Returns what a call such as `C(region, reference="east")` says, or None for anything else.

    Raises `GraphError` if the call is malformed.
    """
    if not (isinstance(expression, Call) and (keys := _ARGUMENTS.get(expression.function))):
        return None
    given = bind(expression, keys[:2], keys)
    inner = given.get(keys[0])
    name = as_name(inner)
    if not (category := Category(name) if name else inner and category_of(inner)):
        raise GraphError(f"write {expression.function}(column), of a column alone.")
    if "levels" in given:
        category = replace(category, listed=tuple(labels_of(given["levels"], "levels")), first=None)
    if expression.function.endswith("ordered") or _is_true(given.get("ordered")):
        return replace(category, coding="poly")
    if expression.function == "relevel":
        match given.get("ref"):
            case Number(place) if place.is_integer():
                return replace(category, first=int(place))
            case reference:
                return replace(category, first=_reference(reference))
    if "contr" in given:
        category = _coded(category, given["contr"])
    if "reference" in given:
        if category.coding != "treatment":
            raise GraphError(
                "only treatment coding has a reference. factor(x, levels=) sets an order."
            )
        category = replace(category, first=_reference(given["reference"]))
    return category


def declared_category(expression: Expression) -> tuple[Name, str | None] | None:
    """Returns the column and the reference of a declared index, `b[C(region, reference="east")]`.

    It is None for any other expression. Raises `GraphError` if the call says more than that.
    """
    if not (category := category_of(expression)):
        return None
    if category.listed or category.coding != "treatment" or isinstance(category.first, int):
        raise GraphError(
            'an index is C(column) or C(column, reference="label"), in the order of the request\'s '
            "'levels'. For other contrasts, write C(column, sum) @ b, where b has a shape."
        )
    return category.name, category.first


def _is_true(flag: Expression | None) -> bool:
    if flag and not (isinstance(flag, Name) and CONSTANTS.get(flag.name) in (0, 1)):
        raise GraphError("'ordered' is TRUE or FALSE.")
    return isinstance(flag, Name) and bool(CONSTANTS[flag.name])


def _reference(written: Expression | None) -> str:
    if isinstance(written, Call) and written.function == "Treatment":
        written = bind(written, ["reference"], ["reference"]).get("reference")
    if written is None or (label := literal_label(written)) is None:
        raise GraphError('write C(column, reference="label"), or relevel(column, ref="label").')
    return label


def _coded(category: Category, written: Expression) -> Category:
    """The second argument of `C` is a coding, as R or patsy spells it, or else the reference."""
    if isinstance(written, Text) and written.value.startswith("contr."):
        written = Call(written.value, (), (), start=written.start, end=written.end)
    if not isinstance(written, Call) or (written.function == "Treatment" and written.children()):
        return replace(category, first=_reference(written), coding="treatment")
    coding = written.function.lower().removeprefix("contr.")
    if coding in (*_CODINGS, "treatment"):
        match written:
            case Call(_, (), ()):
                return replace(category, coding=coding)
            case Call(function, (Number(count),), ()) if function.startswith("contr."):
                return replace(category, coding=coding, count=count)
    raise GraphError(
        f"the codings are treatment, {', '.join(_CODINGS)}, as in C(column, sum), with no options. "
        'For a reference, write C(column, reference="label").'
    )
