"""Responses in ordered categories, whose thresholds take the intercept's place."""

from typing import override

from bayesd.inference.formulas.equation import Curve, Equation
from bayesd.inference.formulas.regressions.regression import Regression
from bayesd.inference.formulas.terms.category_specific import CategorySpecific, Thresholds
from bayesd.inference.graph.nodes import GraphError
from bayesd.inference.tables.names import spell

_CUMULATIVE = {"logit": "OrderedLogistic", "probit": "OrderedProbit", "cloglog": "OrderedCloglog"}


class OrdinalRegression(Regression):
    """Its link is part of the likelihood, so its `mu` is the linear predictor itself."""

    @classmethod
    @override
    def takes(cls, equation: Equation) -> bool:
        return equation.family.response == "ordinal"

    @property
    def _thresholds(self) -> Thresholds:
        # Only cut points on one scale must rise. Those of separate steps may lie anywhere.
        ordered = "{cumulative}" in self.family.likelihood
        return Thresholds(f"{self.equation.prefix}threshold", len(self.labels) - 1, ordered)

    @override
    def arguments(self) -> dict[str, str]:
        link, name = self.equation.link, spell(self._thresholds.name)
        own = {"cumulative": _CUMULATIVE[link], "inverse": f"inv{link}", "threshold": name}
        return super().arguments() | own

    @override
    def mean(self) -> str:
        side, prefix, thresholds = self.equation.mean, self.equation.prefix, self._thresholds
        if isinstance(side, Curve):
            raise GraphError("a curve cannot model several categories; write statements.")
        text = side.write(
            self.script, self.reader, self.scale(side), prefix=prefix, baseline=thresholds
        )
        mu = self.script.named(f"{prefix}mu", text, has_rows=bool(side.expressions))
        if thresholds.ordered or any(isinstance(term, CategorySpecific) for term in side.terms):
            return mu
        # As a vector, so that the thresholds are never paired with just as many rows.
        return f"[{mu}]"
