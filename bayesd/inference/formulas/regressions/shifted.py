"""A response whose log is modelled after a shift, as of reaction times less a non-decision time."""

from typing import override

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.formulas.equation import Equation
from bayesd.inference.formulas.links import LinkScale
from bayesd.inference.formulas.regressions.regression import Regression
from bayesd.inference.formulas.right_side import RightSide

# A rough shift lies below the least value by this share of the mean's distance above that.
_MARGIN = 0.25


class Shifted(Regression):
    """Scales its default priors to the log of what a rough shift leaves.

    The log of the response itself varies far less than that, if the shift is most of it.
    """

    @classmethod
    @override
    def takes(cls, equation: Equation) -> bool:
        return "ndt" in equation.family.auxiliaries

    @override
    def response(self) -> tuple[list[str], Array]:
        labels, logs = super().response()
        if not (known := ~np.isnan(logs) & (self.weights > 0)).any():
            return labels, logs
        y = np.exp(logs)
        least, mean = y[known].min(), np.exp(np.average(logs[known], weights=self.weights[known]))
        shift = max(least - _MARGIN * (mean - least), 0) if np.ptp(y[known]) else 0
        return labels, np.log(y - shift)

    @override
    def scale(self, mean: RightSide) -> LinkScale:
        scale = super().scale(mean)
        return LinkScale(scale.centre, max(scale.step, 1))
