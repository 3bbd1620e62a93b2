"""`1 + x * region + poly(z, 2)`: common terms, also called fixed or population-level effects."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self, override

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.formulas.algebra import INTERCEPT, Atom, Interaction
from bayesd.inference.formulas.coding import CoefficientBlock, coefficient_blocks, spans_intercept
from bayesd.inference.formulas.covariates import Covariates, in_data
from bayesd.inference.formulas.predictor import LinearPredictor
from bayesd.inference.formulas.priors import normal_text, prior_sd, standard_change
from bayesd.inference.formulas.script import Declaration, quoted, subscript
from bayesd.inference.formulas.terms.monotonic import with_simplexes
from bayesd.inference.formulas.terms.term import FormulaTerm
from bayesd.inference.graph.nodes import GraphError
from bayesd.inference.tables.names import spell


@dataclass(frozen=True)
class CommonTerms(FormulaTerm):
    """The intercept, main effects and interactions: all that no other kind of term recognises.

    They are one object, since the coding of each depends on those before it.
    """

    position = 0

    interactions: tuple[Interaction, ...]
    """Lower orders first."""

    def with_intercept(self) -> Self:
        """Returns these terms with an intercept, whether or not they had one."""
        return replace(self, interactions=(INTERCEPT, *filter(None, self.interactions)))

    @property
    @override
    def atoms(self) -> Sequence[Atom]:
        return list(chain.from_iterable(self.interactions))

    @override
    def inherited(self) -> Self:
        return self.with_intercept()

    @override
    def spans_intercept(self, covariates: Covariates) -> bool:
        return spans_intercept(self.interactions, covariates)

    @override
    def write(self, predictor: LinearPredictor) -> None:
        blocks = coefficient_blocks(self.interactions, predictor.covariates)
        for block in blocks:
            reach = predictor.reach(() if block.is_baseline else (c.name for c in block.covariates))
            sd = prior_sd(block, blocks, predictor.scale.step, reach)
            if predictor.baseline and not block.covariates:
                predictor.baseline.write(predictor, sd)
            else:
                write_coefficients(predictor, block, sd)
        if predictor.baseline and any(block.covariates for block in blocks):
            predictor.baseline.follow(predictor.text)


def write_coefficients(
    predictor: LinearPredictor, block: CoefficientBlock, sd: Array, naming: str = "{}"
) -> None:
    """Declares a block's coefficients and adds its terms. `naming` wraps the name: `cs({})`."""
    labels, prefix = predictor.outcome_labels, predictor.prefix
    levels = [
        f"C({spell(each.column)}{'' if label is None else f', reference={quoted(label)}'})"
        for each, label in zip(block.categories, block.references, strict=True)
    ]
    # Only the last axis can have labels, so the entries of contrasts lie along one.
    shape = (len(block.titles),) if block.titles else block.shape
    declaration = Declaration(
        prefix + naming.format(block.name or "Intercept"),
        subscript(levels),
        shape + (len(labels),) * bool(labels),
        labels or block.titles,
        term=prefix + naming.format(block.term) if block.term else None,
        classes=predictor.slopes if block.name else (),
        changes=lambda: _fitted_to(standard_change(block).reshape(shape), labels),
    )
    _require_variation(predictor, block, declaration)
    centre = predictor.scale.centre if block.is_baseline else 0
    default = normal_text(centre, _fitted_to(sd.reshape(shape), labels))
    name = predictor.script.parameter(declaration, default)
    place = subscript([in_data(each.column) for each in block.categories])
    for outcome in predictor.outcomes:
        shaped = with_simplexes(predictor, block, declaration, place, outcome)
        for factors in _addends(shaped, name, outcome):
            predictor.add(outcome, factors)


def _fitted_to(scales: Array, outcomes: Sequence[str]) -> Array:
    return scales[..., None] if outcomes and scales.ndim else scales


def _require_variation(
    predictor: LinearPredictor, block: CoefficientBlock, declaration: Declaration
) -> None:
    """The data say nothing of a constant's coefficient, so only a prior of the user's can."""
    for numeric in block.numerics:
        is_idle = not numeric.spread.any() and (predictor.has_intercept or not numeric.mean.any())
        if is_idle and predictor.script.prior_key(declaration) is None:
            raise GraphError(
                f"'{numeric.name}' is the same in every row, so it has no effect to fit. "
                "Leave it out of the formula."
            )


def _addends(block: CoefficientBlock, name: str, outcome: str | None) -> Iterator[list[str]]:
    """The factors of each addend. The block's last basis is taken whole, by a matrix product."""
    levels = [in_data(each.column) for each in block.categories]
    bases = [numeric.text for numeric in block.numerics if numeric.shape]
    last = [] if outcome is None else [*[":"] * bool(bases), quoted(outcome)]
    is_flat = bool(block.titles) and len(bases) > 1
    for number, places in enumerate(np.ndindex(block.shape[:-1])):
        index = [*map(str, places), *last]
        if is_flat:
            index = [f"{number * block.shape[-1]}:{(number + 1) * block.shape[-1]}", *last[1:]]
        entry = name + subscript([*levels, *index])
        yield [f"{bases[-1]} @ {entry}" if bases else entry, *block.multipliers(places)]
