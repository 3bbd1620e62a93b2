"""`offset(log(hours))`"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self, override

from bayesd.inference.arrays import Array
from bayesd.inference.formulas.algebra import Algebra
from bayesd.inference.formulas.covariates import CovariateReader
from bayesd.inference.formulas.predictor import LinearPredictor
from bayesd.inference.formulas.terms.term import FormulaTerm
from bayesd.inference.language.syntax import Call, Expression, Source
from bayesd.schemas.errors import InputError


@dataclass(frozen=True)
class Offset(FormulaTerm):
    """A value from the data that is added to the linear predictor with no coefficient."""

    function = "offset"
    position = 3

    value: Expression = field(compare=False)
    text: str
    """What tells it from another, as equal terms count once."""

    @classmethod
    @override
    def read(cls, expression: Expression, algebra: Algebra) -> Sequence[Self]:
        match expression:
            case Call(arguments=(value,), keywords=()):
                return [cls(value, algebra.spelling(value))]
        return ()

    @classmethod
    @override
    def refusal(cls, expression: Expression, source: Source) -> InputError:
        return source.error("offset takes one argument, and can only be added.", expression.start)

    @override
    def inherited(self) -> None:
        return None

    @override
    def known_part(self, reader: CovariateReader) -> Array:
        return reader.cells(self.value)

    @override
    def write(self, predictor: LinearPredictor) -> None:
        for outcome in predictor.outcomes:
            predictor.add(outcome, [predictor.reader.text(self.value)])
