"""The right side of a formula: a sequence of terms, read from its text and written as a sum."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.formulas.algebra import Algebra, Atom, Interaction, summands
from bayesd.inference.formulas.covariates import CovariateReader
from bayesd.inference.formulas.links import LinkScale
from bayesd.inference.formulas.predictor import Baseline, LinearPredictor
from bayesd.inference.formulas.script import Script
from bayesd.inference.formulas.terms import TERMS
from bayesd.inference.formulas.terms.common import CommonTerms
from bayesd.inference.formulas.terms.monotonic import as_main_effects
from bayesd.inference.formulas.terms.term import FormulaTerm
from bayesd.inference.language import dialects
from bayesd.inference.language.syntax import Call, Expression, Source
from bayesd.inference.model.building.expressions import Placed
from bayesd.schemas.limits import Limits


@dataclass(frozen=True)
class RightSide:
    """The terms of one formula, in the order in which they are written as statements."""

    source: Source
    terms: tuple[FormulaTerm, ...]
    excluded: tuple[Expression, ...] = ()
    """Names that were taken from `.`, and are yet to be found among the columns."""

    @cached_property
    def expressions(self) -> list[Expression]:
        """All that its terms read from the data. There are none if it is a constant."""
        atoms = chain(self._atoms, *self._groupings)
        inputs = (each for term in self.terms for each in term.inputs)
        return [*(atom.expression for atom in atoms), *inputs]

    def inherited(self) -> Self:
        """Returns the right side of a parameter that follows this one, as a hurdle's `psi` does."""
        return replace(self, terms=tuple(filter(None, (term.inherited() for term in self.terms))))

    def known_part(self, reader: CovariateReader) -> Array:
        """Returns what its terms add to each row whatever the parameters, with shape (rows,)."""
        return np.zeros(reader.rows) + sum(term.known_part(reader) for term in self.terms)

    def write(
        self,
        script: Script,
        reader: CovariateReader,
        scale: LinkScale,
        *,
        prefix: str = "",
        outcome_labels: Sequence[str] = (),
        baseline: Baseline | None = None,
    ) -> str:
        """Writes the statements of its terms, and returns the text of the linear predictor.

        `LinearPredictor` describes the arguments.
        """
        covariates = reader.covariates(self._atoms, self._groupings)
        has_intercept = any(term.spans_intercept(covariates) for term in self.terms)
        if not has_intercept:  # The slopes must carry the predictor all the way from zero.
            scale = LinkScale(0, math.hypot(scale.step, scale.centre))
        predictor = LinearPredictor(
            script, reader, covariates, scale, has_intercept, prefix, outcome_labels, baseline
        )
        predictor.varying = [own for term in self.terms for own in term.varying_slopes(reader)]
        common = [i for t in self.terms if isinstance(t, CommonTerms) for i in t.interactions]
        for term in self.terms:
            atoms = () if isinstance(term, CommonTerms) else term.atoms
            mains = () if outcome_labels else common
            predictor.covariates = as_main_effects(covariates, atoms, mains, prefix)
            term.write(predictor)
        return predictor.text

    @property
    def _atoms(self) -> list[Atom]:
        return list(dict.fromkeys(atom for term in self.terms for atom in term.atoms))

    @property
    def _groupings(self) -> list[Interaction]:
        return [grouping for term in self.terms for grouping in term.groupings]


def right_side(
    source: Source,
    expression: Expression,
    limits: Limits,
    rest: Sequence[str] = (),
    *,
    keep_intercept: bool = False,
) -> RightSide:
    """Reads the terms of a parsed right side, without the data. Raises `InputError` for a bad one.

    `rest` are the columns that `.` stands for. With `keep_intercept`,
    neither `0 +` nor `- 1` removes the intercept.
    """

    def refuse_if_term(part: Expression) -> None:
        if kind := _kind_of(part):
            raise kind.refusal(part, source)

    algebra = Algebra(source, limits, refuse_if_term, rest)
    terms: list[FormulaTerm] = []
    plain = []
    for added, item in summands(expression):
        with Placed(source, item.start):
            read = kind.read(item, algebra) if added and (kind := _kind_of(item)) else ()
        terms += read
        if not read:
            plain.append((added, item))
    common = CommonTerms(algebra.sum(plain))
    terms.append(common.with_intercept() if keep_intercept else common)
    # A repeated term is spelt as it was first, and stands where it came last.
    distinct = reversed({term: term for term in reversed(terms)}.values())
    ordered = tuple(sorted(distinct, key=lambda term: term.position))
    side = RightSide(source, ordered, tuple(algebra.excluded))
    for part in chain.from_iterable(each.walk() for each in side.expressions):
        # In `I(s(x))`, the language would advise another spelling of what is a term here.
        if isinstance(part, Call) and dialects.for_function(part.function):
            refuse_if_term(part)
    return side


def _kind_of(expression: Expression) -> type[FormulaTerm] | None:
    return next((kind for kind in TERMS.values() if kind.recognises(expression)), None)
