"""`trend(t)`: a line whose slope changes now and then (Taylor and Letham 2018)."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import override

import numpy as np

from bayesd.inference.formulas.predictor import LinearPredictor
from bayesd.inference.formulas.priors import WIDTH, normal_text, scale_text
from bayesd.inference.formulas.script import Declaration
from bayesd.inference.formulas.terms.term import FormulaTerm
from bayesd.inference.graph.nodes import GraphError
from bayesd.inference.language.syntax import Expression
from bayesd.inference.model.distributions.domains import POSITIVE

_USUAL_CHANGES, _MOST_CHANGES = 25, 200
_TIMES_BY_CHANGE = 4
# Briefer swings could not be told from noise, and fewer would say nothing of their size.
_TIMES_BY_SWING, _FEWEST_SWINGS, _MOST_SWINGS = 15, 5, 2 * _USUAL_CHANGES + 1


@dataclass(frozen=True)
class Trend(FormulaTerm):
    """The overall slope, and `k` changes of it, with a Laplace prior whose scale is learnt.

    Beside those it has swings, which pass. Without them every slow wave would be taken for a change
    of slope, and the last one would be carried on for ever.
    """

    function = "trend"
    position = 2

    t: Expression
    k: Expression | None = field(default=None, kw_only=True)

    @property
    @override
    def clock(self) -> dict[str, Expression]:
        return {"trend": self.t}

    @property
    @override
    def inputs(self) -> Sequence[Expression]:
        return [self.t]

    @override
    def inherited(self) -> None:
        return None

    @override
    def write(self, predictor: LinearPredictor) -> None:
        script, reader = predictor.script, predictor.reader
        times, text = np.unique(reader.cells(self.t)), reader.text(self.t)
        if len(times) < 2:
            raise GraphError("a trend needs several times.")
        usual = np.clip(len(times) // _TIMES_BY_CHANGE, 1, _USUAL_CHANGES)
        k = reader.cells(self.k)[0] if self.k else usual
        if k % 1 or not 1 <= k <= _MOST_CHANGES:
            raise GraphError(f"k is a whole number of changes, from 1 to {_MOST_CHANGES}.")
        step = WIDTH * predictor.scale.step
        for outcome in predictor.outcomes:
            name = f"{predictor.prefix}trend({reader.source.quote(self.t).strip('`')})"
            name += "" if outcome is None else f"_{outcome}"
            slope = script.parameter(
                Declaration(name), normal_text(0, np.array(step / times.std()))
            )
            scale = script.parameter(
                Declaration(f"{name}_sigma", domain=POSITIVE),
                f"HalfNormal({scale_text(step * k / np.ptp(times))})",
            )
            prior = f"Laplace(0, {scale}, shape={int(k)}, hidden=true)"
            changes = script.draw(f"{name}_changes", "", prior)
            arguments = [text, changes, f"slope={slope}"]
            if (count := min(len(times) // _TIMES_BY_SWING, _MOST_SWINGS)) >= _FEWEST_SWINGS:
                size = script.parameter(
                    Declaration(f"{name}_swing", domain=POSITIVE),
                    f"HalfNormal({scale_text(predictor.scale.step)})",
                )
                prior = f"Normal(0, {size}, shape={count}, hidden=true)"
                arguments.append(f"swings={script.draw(f'{name}_swings', '', prior)}")
            predictor.add(outcome, [f"trend({', '.join(arguments)})"])
