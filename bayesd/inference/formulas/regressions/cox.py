"""Proportional hazards: the family `cox`."""

from dataclasses import replace
from typing import override

import numpy as np

from bayesd.inference.formulas.additions.baseline import BaselineHazard
from bayesd.inference.formulas.covariates import in_data, rewritten
from bayesd.inference.formulas.equation import Equation
from bayesd.inference.formulas.links import LinkScale
from bayesd.inference.formulas.regressions.regression import Regression
from bayesd.inference.formulas.right_side import RightSide
from bayesd.inference.formulas.script import Declaration, Script, subscript, with_options
from bayesd.inference.formulas.terms.common import CommonTerms
from bayesd.inference.formulas.terms.strata import Strata
from bayesd.inference.graph.nodes import GraphError
from bayesd.inference.language.syntax import Expression, Name, Number, as_name
from bayesd.inference.model.building import checks
from bayesd.inference.model.building.categories import category_of
from bayesd.inference.model.building.distributions import law_of
from bayesd.inference.model.building.expressions import Translator
from bayesd.inference.model.distributions.domains import SIMPLEX
from bayesd.inference.numerics.hazards import LEAST_SIZE
from bayesd.inference.tables.factors import combinations
from bayesd.inference.tables.names import spell

# Up to as many splines as awkward hazards need for unbiased coefficients.
_USUAL_SIZES = (LEAST_SIZE, 24)
_MOST_COLUMNS = 3


class _Weights(Declaration):
    @property
    @override
    def options(self) -> list[str]:
        return ["hidden=true"]  # They mean little without their splines, and would fill a summary.

    @override
    def checked_prior(self, call: Expression, translator: Translator) -> str:
        law = law_of(translator, call)
        checks.check_arguments(law, translator.scope)
        if law.support is not SIMPLEX or law.batch + law.event != self.shape:
            raise GraphError(f"'{self.name}' needs a Dirichlet prior of {self.shape[0]} entries.")
        return rewritten(translator.source, call, translator.scope.table)


class ProportionalHazards(Regression):
    """Writes the log hazard ratio as a linear predictor, and a baseline for each stratum."""

    @classmethod
    @override
    def takes(cls, equation: Equation) -> bool:
        return equation.family.response == "hazard"

    def __init__(self, equation: Equation, script: Script) -> None:
        self.options = equation.left.addition(BaselineHazard) or BaselineHazard()
        mean, group = equation.mean, self.options.gr
        columns = [group] if isinstance(group, Name) else []
        if isinstance(mean, RightSide):
            columns += [c for term in mean.terms if isinstance(term, Strata) for c in term.columns]
            columns = list({column.name: column for column in columns}.values())
            equation = replace(equation, mean=_with_levels(mean, columns, group))
        self.strata = [column.name for column in columns]
        super().__init__(equation, script)

    @override
    def scale(self, mean: RightSide) -> LinkScale:
        # Where the predictor is zero, the baseline expects as many events as there are.
        return LinkScale(-np.average(mean.known_part(self.reader), weights=self.weights), 1)

    @override
    def likelihood(self, arguments: dict[str, str]) -> str:
        size, read = self._size(), [*map(in_data, self.strata)]
        index = subscript([f"C({spell(name)})" for name in self.strata])
        declaration = _Weights(f"{self.equation.prefix}baseline", index, (size,), domain=SIMPLEX)
        weights = self.script.parameter(declaration, f"Dirichlet({[1] * size})")
        text = super().likelihood(arguments | {"baseline": weights + subscript(read)})
        return with_options(text, [f"strata={subscript(read)}"] if read else [])

    def _size(self) -> int:
        """The number of splines, which grows with the events in each stratum."""
        if isinstance(self.options.df, Number):
            return int(self.options.df.value)
        ends = self.left.limits(self.reader)[1]
        ended = np.isfinite(ends)
        strata = len(combinations(self.scope.table, self.strata)[1]) if self.strata else 1
        wanted = round(5 * (self.weights @ ended / strata) ** 0.2)
        # The data tell no more of the baseline than its value at each distinct time.
        times = len(np.unique(ends[ended]))
        return int(np.clip(min(wanted, times), *_USUAL_SIZES))


def _with_levels(mean: RightSide, strata: list[Name], group: Expression | None) -> RightSide:
    """The splines give a baseline's shape alone, so each needs a level from the predictor."""
    if len(strata) > _MOST_COLUMNS:
        raise GraphError(f"strata are of up to {_MOST_COLUMNS} columns. Join them into one.")
    terms = [
        term.with_intercept() if isinstance(term, CommonTerms) else term
        for term in mean.terms
        if not isinstance(term, Strata)
    ]
    common = (own for term in terms if isinstance(term, CommonTerms) for own in term.interactions)
    alone = (own[0].expression for own in common if len(own) == 1)
    effects = {
        n.name for each in alone if (n := (c.name if (c := category_of(each)) else as_name(each)))
    }
    if twice := [column for column in strata if column.name in effects]:
        if strata == [group]:  # As in brms, where that effect is the only way to give levels.
            return replace(mean, terms=tuple(terms))
        raise GraphError(
            f"'{twice[0].name}' makes strata, so it has no hazard ratio of its own. Leave it out; "
            f"for a slope in each stratum, write x:C({spell(twice[0].name)})."
        )
    levels = [Strata(tuple(strata), is_claimed=True)] if strata else []
    return replace(mean, terms=(*terms, *levels))
