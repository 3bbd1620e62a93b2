"""What smooths and Gaussian processes share: columns, a basis, and copies `by` another column."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from typing import Any, Self, override

from bayesd.inference.formulas.algebra import Algebra, Atom
from bayesd.inference.formulas.covariates import Categorical, Graded, Logical, in_data
from bayesd.inference.formulas.predictor import LinearPredictor
from bayesd.inference.formulas.terms.term import FormulaTerm
from bayesd.inference.graph.nodes import GraphError, Node
from bayesd.inference.language.syntax import Call, Expression, Name
from bayesd.inference.model.building.arguments import bind
from bayesd.inference.tables.names import spell


@dataclass(frozen=True)
class Copies:
    """One function for all rows, one for each level of a category, or one times a number."""

    suffix: str = ""
    """What follows the term's name."""
    column: str | None = None
    factors: tuple[str, ...] = ()
    size: float = 1
    """The root mean square of the factors."""

    @property
    def declared(self) -> str:
        """The index on the left of a statement."""
        return f"[C({spell(self.column)})]" if self.column else ""

    @property
    def by_row(self) -> str:
        """The index that gives each row its own."""
        return f"[{in_data(self.column)}]" if self.column else ""


@dataclass(frozen=True, kw_only=True)
class CurvedTerm(FormulaTerm):
    """A function of its unnamed arguments. Its other fields are named arguments."""

    columns: tuple[Expression, ...]
    by: Expression | None = None

    @classmethod
    @override
    def read(cls, expression: Expression, algebra: Algebra) -> Sequence[Self]:
        assert isinstance(expression, Call)
        keys = [each.name for each in fields(cls) if each.name != "columns"]
        given: dict[str, Any] = bind(replace(expression, arguments=()), [], keys)
        if not expression.arguments:
            raise GraphError(f"write {cls.function}(column).")
        columns = (
            a.arguments[0] if isinstance(a, Call) and a.function == "I" and a.arguments else a
            for a in expression.arguments
        )
        return [cls(columns=tuple(columns), **given)]

    @property
    @override
    def inputs(self) -> Sequence[Expression]:
        return [*self.columns, *filter(None, [self.by])]

    def copies(self, predictor: LinearPredictor) -> Copies:
        """Returns what `by` asks for."""
        if not self.by:
            return Copies()
        if not isinstance(self.by, Name | Call):
            raise GraphError("'by' is a column; arithmetic goes inside I(...).")
        name = predictor.reader.source.quote(self.by).strip("`")
        [by] = predictor.reader.covariates([Atom((True, name), name, self.by)], []).values()
        by = by.levels if isinstance(by, Logical) and isinstance(by.levels, Categorical) else by
        if isinstance(by, Categorical):
            return Copies(f":{name}", by.column)
        if isinstance(by, Graded) or by.shape or not by.cells.any():
            raise GraphError("'by' needs one number in each row, and not only zeros.")
        return Copies(f":{name}", None, (by.text,), float((by.cells**2).mean() ** 0.5))

    def name(self, predictor: LinearPredictor, copies: Copies, outcome: str | None) -> str:
        """Returns what its parameters' names start with: `s(x)`, without the options."""
        text = predictor.reader.source.text
        between = (text[a.end : b.start] for a, b in pairwise(self.columns))
        comma = "," if all(gap == "," for gap in between) else ", "
        columns = comma.join(map(predictor.reader.source.quote, self.columns))
        own = f"{predictor.prefix}{self.function}({columns.replace('`', '')}){copies.suffix}"
        return own if outcome is None else f"{own}_{outcome}"

    def call(self, predictor: LinearPredictor, function: str, *keys: str, **more: object) -> str:
        """Returns the call of a basis on its columns, with those of its `keys` that are given."""
        reader = predictor.reader
        for column in self.columns:
            if reader.labels(column):
                raise GraphError(
                    f"{self.function} needs numbers. For a curve in each category, write "
                    f"{self.function}(x, by=category); for group effects, (1|group)."
                )
        given = {key: reader.source.quote(own) for key in keys if (own := getattr(self, key))}
        options = [f"{key}={value}" for key, value in (given | more).items()]
        return f"{function}({', '.join([*map(reader.number, self.columns), *options])})"

    def basis(self, predictor: LinearPredictor, call: str) -> Node:
        """Returns the node of a `call`. Raises `GraphError` for columns that do not suit it."""
        return predictor.script.node(call, predictor.reader.source, self.columns[0].start)
