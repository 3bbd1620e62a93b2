"""Writes a response's statements. A subclass of `Regression` in a module here takes its kind."""

import inspect

from bayesd.inference.formulas.equation import Equation
from bayesd.inference.formulas.regressions.regression import Regression
from bayesd.inference.formulas.script import Script
from bayesd.inference.registry import definitions

_KINDS = {
    entry: None
    for entry in definitions(__name__)
    if inspect.isclass(entry) and issubclass(entry, Regression) and entry is not Regression
}


def regression_of(equation: Equation, script: Script) -> Regression:
    """Returns what writes an equation. Raises as `Regression` does."""
    return next((kind for kind in _KINDS if kind.takes(equation)), Regression)(equation, script)
