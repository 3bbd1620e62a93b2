"""`adstock(x)`: a predictor whose effect lingers, and fades by the same share in each step."""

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
from bayesd.inference.model.building.timing import timeline_for
from bayesd.inference.model.distributions.domains import POSITIVE, PROBABILITY
from bayesd.inference.tables.spelling import label_of

# A saturating curve's ceiling may lie so many times further than its rise within the data.
_HEADROOM = 4


@dataclass(frozen=True)
class Adstock(FormulaTerm):
    """A slope times the stock `x + decay * lag(stock)`, which starts from nothing.

    With `saturation`, it is a ceiling times `stock / (half + stock)`.
    """

    function = "adstock"

    x: Expression
    saturation: Expression | None = field(default=None, kw_only=True)

    @property
    @override
    def inputs(self) -> Sequence[Expression]:
        return [self.x]

    @override
    def write(self, predictor: LinearPredictor) -> None:
        script, reader = predictor.script, predictor.reader
        timeline_for("adstock", script.scope.table)
        cells, step = reader.cells(self.x), WIDTH * predictor.scale.step
        saturates = bool(self.saturation and reader.cells(self.saturation).all())
        if not np.ptp(cells):
            raise GraphError("this is the same in every row, so it has no effect to fit.")
        reader.refuse(saturates & (cells < 0), "with saturation, it cannot be negative, as it is")
        for outcome in predictor.outcomes:
            name = f"{predictor.prefix}adstock({reader.source.quote(self.x).strip('`')})"
            name += "" if outcome is None else f"_{outcome}"
            sd = _HEADROOM * step if saturates else step / cells.std()
            slope = script.parameter(
                Declaration(name, classes=predictor.slopes), normal_text(0, np.array(sd))
            )
            decay = script.parameter(Declaration(f"{name}_decay", domain=PROBABILITY), "Beta(1, 1)")
            stock = f"adstock({reader.text(self.x)}, {decay})"
            if saturates:
                typical = label_of(round(float(np.log(2 * cells[cells > 0].mean())), 2))
                declaration = Declaration(f"{name}_half", domain=POSITIVE)
                half = script.parameter(declaration, f"LogNormal({typical}, {scale_text(1.5)})")
                stock = script.derive(script.free_name(f"{name}_stock"), stock)
                stock = f"{stock} / ({half} + {stock})"
            predictor.add(outcome, [slope, stock])
