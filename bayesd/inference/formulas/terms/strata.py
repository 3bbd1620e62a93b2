"""`strata(centre)`: groups that each have a baseline hazard of their own."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Self, override

from bayesd.inference.formulas.algebra import Algebra
from bayesd.inference.formulas.covariates import in_data
from bayesd.inference.formulas.predictor import LinearPredictor
from bayesd.inference.formulas.priors import WIDTH
from bayesd.inference.formulas.script import Declaration, quoted, subscript
from bayesd.inference.formulas.terms.term import FormulaTerm
from bayesd.inference.graph.nodes import GraphError
from bayesd.inference.language.syntax import Call, Expression, Name, Source
from bayesd.inference.tables.factors import combinations as cells_of
from bayesd.inference.tables.factors import fixed_factor
from bayesd.inference.tables.names import spell
from bayesd.schemas.errors import InputError


@dataclass(frozen=True)
class Strata(FormulaTerm):
    """The columns that make the strata. It adds the level of each stratum's hazard."""

    function = "strata"

    columns: tuple[Name, ...]
    is_claimed: bool = False
    """Whether a regression has undertaken to give each stratum its own shape of hazard."""

    @classmethod
    @override
    def read(cls, expression: Expression, algebra: Algebra) -> Sequence[Self]:
        assert isinstance(expression, Call)
        names = tuple(each for each in expression.arguments if isinstance(each, Name))
        return [cls(names)] if 0 < len(names) == len(expression.children()) else []

    @classmethod
    @override
    def refusal(cls, expression: Expression, source: Source) -> InputError:
        fault = "strata takes columns, and can only be added. For a slope in each, write x:C(g)."
        return source.error(fault, expression.start)

    @property
    @override
    def inputs(self) -> Sequence[Expression]:
        return self.columns

    @override
    def write(self, predictor: LinearPredictor) -> None:
        if not self.is_claimed:
            raise GraphError("strata(...) goes in the first formula of the family cox.")
        scope, names = predictor.script.scope, [column.name for column in self.columns]
        first = fixed_factor(scope.table, names, [None] * len(names), scope.levels).levels[0]
        references = dict(zip(names, first, strict=True))
        # Every main effect and interaction, which together give each stratum a free level.
        for own in (c for size in range(len(names)) for c in combinations(names, size + 1)):
            cells = cells_of(scope.table, own)[1]
            if any(all(map(str.__ne__, cell, map(references.get, own))) for cell in cells):
                index = [f"C({spell(name)}, reference={quoted(references[name])})" for name in own]
                name = f"{predictor.prefix}baseline_{':'.join(own)}"
                level = predictor.script.parameter(
                    Declaration(name, subscript(index)), f"Normal(0, {2 * WIDTH:g})"
                )
                predictor.add(None, [level + subscript([*map(in_data, own)])])
