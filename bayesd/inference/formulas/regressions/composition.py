"""`cbind(a, b, c) ~ x`: counts or shares of several categories, in columns or in one matrix."""

from typing import override

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.formulas.additions.sizes import Trials
from bayesd.inference.formulas.covariates import in_data
from bayesd.inference.formulas.equation import Curve, Equation
from bayesd.inference.formulas.links import LinkScale
from bayesd.inference.formulas.regressions.regression import Regression
from bayesd.inference.graph.nodes import GraphError


class CompositionalRegression(Regression):
    """As under `categorical`, each category but the first has a predictor of its log odds."""

    @classmethod
    @override
    def takes(cls, equation: Equation) -> bool:
        return equation.family.response == "composition"

    @override
    def response(self) -> tuple[list[str], Array]:
        names = [column.name for column in self.left.columns]
        if any(len(self.scope.table[name].cells.shape) != 1 for name in names) and names[1:]:
            raise GraphError("each column inside cbind must hold one number in each row.")
        if len({self.scope.table[name].rows for name in names}) > 1:
            raise GraphError("the columns inside cbind differ in length.")
        shape = self.scope.table[names[0]].cells.shape
        if len(names) == 1 and (len(shape) != 2 or shape[1] < 2):
            raise GraphError(
                "this family needs a column for each category, as in cbind(a, b, c) ~ ..., or one "
                "column with a list in each row. For one label a row, use categorical."
            )
        self._categories = names if names[1:] else list(map(str, range(shape[1])))
        self.script.require_within("max_statements", len(self._categories))
        if self._needs_trials:  # Default priors count each row by them.
            cells = [self.scope.table.numbers(name).reshape(self.rows, -1) for name in names]
            weights = self.weights * sum(own.sum(axis=1) for own in cells)
            if weights.min() >= 0 and 0 < weights.sum() < np.inf:
                self.weights[:] = weights
        return [], np.full(self.rows, np.nan)

    @property
    def _needs_trials(self) -> bool:
        return "{trials}" in self.family.likelihood and not self.left.addition(Trials)

    @override
    def arguments(self) -> dict[str, str]:
        arguments = super().arguments()
        if self._needs_trials:
            first, *others = (in_data(column.name) for column in self.left.columns)
            entries = [f"{first}[:, {place}]" for place in self._categories]
            arguments["trials"] = " + ".join([first, *others] if others else entries)
        # As a vector, so that the categories are never paired with just as many rows.
        return arguments | {key: f"[{arguments[key]}]" for key in self.equation.others}

    @override
    def mean(self) -> str:
        side, prefix = self.equation.mean, self.equation.prefix
        if isinstance(side, Curve):
            raise GraphError("a curve cannot model several categories; write statements.")
        labels = self._categories[1:]
        text = side.write(
            self.script, self.reader, LinkScale(0, 1), prefix=prefix, outcome_labels=labels
        )
        return self.script.named(f"{prefix}mu", f"softmax({text})", has_rows=bool(side.expressions))
