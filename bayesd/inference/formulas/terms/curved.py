"""What smooths and Gaussian processes share: columns, a basis, and copies `by` another column."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from typing import Any, Self, override

from bayesd.inference.formulas.algebra import Algebra
from bayesd.inference.formulas.covariates import CovariateReader
from bayesd.inference.formulas.predictor import LinearPredictor
from bayesd.inference.formulas.priors import width
from bayesd.inference.formulas.terms.copies import Copies, copies_of
from bayesd.inference.formulas.terms.term import FormulaTerm
from bayesd.inference.graph.nodes import GraphError, Node
from bayesd.inference.language.syntax import Call, Expression
from bayesd.inference.model.building.arguments import bind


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

    @property
    def _names(self) -> frozenset[str]:
        return frozenset(each.name for column in self.columns for each in column.names)

    @override
    def varying_slopes(self, reader: CovariateReader) -> list[tuple[frozenset[str], float]]:
        return [(self._names, own.remoteness) for own in copies_of(self.by, reader) if own.number]

    @override
    def write(self, predictor: LinearPredictor) -> None:
        for copies in self.copies(predictor):
            reach = 0 if copies.number else predictor.reach(self._names)
            self.write_copies(predictor, copies, width(predictor.scale.step, reach) / copies.change)

    def copies(self, predictor: LinearPredictor) -> list[Copies]:
        """Returns the sets of curves that it has."""
        return copies_of(self.by, predictor.reader)

    @abstractmethod
    def write_copies(self, predictor: LinearPredictor, copies: Copies, unit: float) -> None:
        """Writes one set of curves, whose size has this default prior sd."""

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
