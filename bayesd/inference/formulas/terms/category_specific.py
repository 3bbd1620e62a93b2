"""`cs(x)`: an effect for each threshold of an ordinal response."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self, override

from bayesd.inference.arrays import Array
from bayesd.inference.formulas.algebra import INTERCEPT, Algebra, Atom, Interaction
from bayesd.inference.formulas.coding import coefficient_blocks
from bayesd.inference.formulas.predictor import Baseline, LinearPredictor
from bayesd.inference.formulas.priors import normal_text, prior_sd
from bayesd.inference.formulas.script import Declaration
from bayesd.inference.formulas.terms.common import write_coefficients
from bayesd.inference.formulas.terms.term import FormulaTerm
from bayesd.inference.graph.nodes import GraphError
from bayesd.inference.language.syntax import Call, Expression


@dataclass(frozen=True)
class Thresholds(Baseline):
    """The thresholds of an ordinal response: one fewer than it has categories."""

    name: str
    count: int
    ordered: bool

    @override
    def write(self, predictor: LinearPredictor, sd: Array) -> None:
        declaration = Declaration(self.name, shape=(self.count,), ordered=self.ordered)
        predictor.script.parameter(declaration, normal_text(-predictor.scale.centre, 2 * sd))


@dataclass(frozen=True)
class CategorySpecific(FormulaTerm):
    """Common terms whose coefficients differ from one threshold to the next."""

    function = "cs"

    interactions: tuple[Interaction, ...]

    @classmethod
    @override
    def read(cls, expression: Expression, algebra: Algebra) -> Sequence[Self]:
        match expression:
            case Call(arguments=(inner,), keywords=()):
                if interactions := sorted(filter(None, algebra.interactions(inner)), key=len):
                    return [cls(tuple(interactions))]
        raise GraphError("write cs(x), or cs(x + z) for several predictors.")

    @property
    @override
    def atoms(self) -> Sequence[Atom]:
        return list(chain.from_iterable(self.interactions))

    @override
    def write(self, predictor: LinearPredictor) -> None:
        thresholds = predictor.baseline
        if not isinstance(thresholds, Thresholds):
            raise GraphError(
                "cs() gives each threshold of an ordinal response its own effect, so it needs the "
                "family sratio, cratio or acat. Under categorical, every term has an effect for "
                "each category as it is."
            )
        if thresholds.ordered:
            raise GraphError(
                "under cumulative, cs() would let the thresholds cross and give negative "
                "probabilities. Use the family sratio, cratio or acat."
            )
        steps = replace(predictor, outcome_labels=[str(k) for k in range(thresholds.count)])
        _, *blocks = coefficient_blocks((INTERCEPT, *self.interactions), predictor.covariates)
        for block in blocks:
            write_coefficients(steps, block, prior_sd(block, blocks, steps.scale.step), "cs({})")
        predictor.add(None, [f"[{', '.join(steps.sums)}]"])
