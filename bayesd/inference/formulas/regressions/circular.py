"""A response that is an angle."""

from typing import override

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.formulas.algebra import INTERCEPT
from bayesd.inference.formulas.equation import Equation
from bayesd.inference.formulas.links import LinkScale
from bayesd.inference.formulas.regressions.regression import Regression
from bayesd.inference.formulas.right_side import RightSide
from bayesd.inference.formulas.terms.common import CommonTerms
from bayesd.inference.statistics.circular import direction

# In radians. It leaves the intercept's prior an sd of 1, and so no mass a whole turn away.
_STEP = 0.4


class Circular(Regression):
    """Centres its default priors on the mean direction."""

    @classmethod
    @override
    def takes(cls, equation: Equation) -> bool:
        return equation.family.response == "angle"

    @override
    def mean(self) -> str:
        mean, script, name = self.equation.mean, self.script, f"{self.equation.prefix}Intercept"
        is_constant = isinstance(mean, RightSide) and mean.terms == (CommonTerms((INTERCEPT,)),)
        if not is_constant or self.equation.link != "tan_half" or script.users_law(name):
            return super().mean()
        # This is brms's Cauchy(0, 1) on the intercept, in a form that can cross pi.
        self.require_variation()
        centre = round(self._direction(np.zeros(self.rows)), 2)
        angle = script.draw(
            script.free_name(f"{self.equation.prefix}mu"),
            "",
            f"Uniform({centre - np.pi:.6f}, {centre + np.pi:.6f})",
        )
        script.derive(name, f"tan_half({angle})")
        return angle

    @override
    def scale(self, mean: RightSide) -> LinkScale:
        if self.equation.link == "identity":
            return LinkScale(self._direction(mean.known_part(self.reader)), _STEP)
        return super().scale(mean)

    def _direction(self, offset: Array) -> float:
        return float(direction(self.values - offset[self.usable], 0, self.weights[self.usable]))
