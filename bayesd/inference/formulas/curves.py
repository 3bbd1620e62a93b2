"""Writes a non-linear formula, in which each parameter of the curve has a linear predictor."""

import math
from itertools import chain

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.formulas.covariates import CovariateReader, rewritten
from bayesd.inference.formulas.equation import Curve
from bayesd.inference.formulas.links import LinkScale
from bayesd.inference.formulas.right_side import RightSide
from bayesd.inference.formulas.script import Script
from bayesd.inference.graph.evaluator import Program
from bayesd.inference.graph.nodes import GraphError
from bayesd.inference.model.building.expressions import Placed

_PRIOR_DRAWS = 1001
_QUARTILES_IN_SDS = 1.349


def write_curve(curve: Curve, script: Script, weights: Array, prefix: str) -> str:
    """Writes the statements of a curve's parameters, and returns the text of the curve."""
    texts = {}
    for name, side in curve.parameters.items():
        with Placed(side.source, None):
            reader = CovariateReader(script.scope, side.source, weights)
            scale = _scale(script, prefix + name, side)
            text = side.write(script, reader, scale, prefix=f"{prefix}{name}_")
            texts[name] = script.named(prefix + name, text, has_rows=bool(side.expressions))
    return rewritten(curve.source, curve.expression, script.scope.table, texts)


def _scale(script: Script, name: str, side: RightSide) -> LinkScale:
    """The response says nothing of a curve's units, so they come from the user's prior."""
    atoms = (atom.name for term in side.terms for atom in term.atoms)
    slopes = (script.users_law(f"{name}_{each}", [f"{name}_*"]) for each in atoms)
    laws = chain([script.users_law(f"{name}_Intercept")], slopes)
    if not (law := next((law for law in laws if law and law.proper), None)):
        raise GraphError(
            f"the data do not show the scale of a curve's parameters, so each needs a prior, as in "
            f'"priors": {{"{name}_Intercept": "normal(0, 10)"}}.'
        )
    program = Program([law.draw(law.batch, None)], script.scope.table)
    [draws] = program({"": np.empty(_PRIOR_DRAWS)}, np.random.default_rng(0))
    low, middle, high = np.quantile(draws, [0.25, 0.5, 0.75])
    return LinkScale(middle, math.hypot((high - low) / _QUARTILES_IN_SDS, middle / 4))
