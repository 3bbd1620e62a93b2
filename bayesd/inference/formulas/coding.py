"""Decides which categories of each term lose their reference level, so that no column is redundant.

A term over categories a and b spans four parts: the constant, the contrasts of a, those of b, and
their product. It is given the parts that no earlier term spans. A part with a's contrasts and the
same part without a then merge, into one with all of a's levels. This is patsy's rule. It agrees
with R's wherever R's design has full rank.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations, product

from bayesd.inference.arrays import Shape
from bayesd.inference.formulas.algebra import Interaction
from bayesd.inference.formulas.covariates import (
    CATEGORIES,
    Categorical,
    Contrasted,
    Covariate,
    Covariates,
    Logical,
    Numeric,
)
from bayesd.inference.graph.nodes import GraphError
from bayesd.inference.tables.factors import joined
from bayesd.inference.tables.spelling import label_of

_MOST_CATEGORIES = 6
_MOST_COLUMNS = 5_000

type _Part = frozenset[tuple[Covariate, bool]]
"""Categories, each with whether it keeps all its levels."""


@dataclass(frozen=True)
class CoefficientBlock:
    """One array of coefficients: a term, or a part of one, with the coding of its categories."""

    covariates: tuple[Covariate, ...]
    full: frozenset[Covariate]
    """The categories that keep their reference level."""
    term: str
    """The term that it came from, which may give several blocks."""
    outcomes: Mapping[Covariate, bool] = field(default_factory=dict, hash=False)
    """For each test that keeps both its levels: the one that this block is for."""

    @property
    def name(self) -> str:
        """The parameter's name, such as `x:region`. It is empty for the intercept."""
        labels = ",".join(map(label_of, self.outcomes.values()))
        return ":".join(covariate.name for covariate in self.covariates) + f"[{labels}]" * bool(
            labels
        )

    @cached_property
    def members(self) -> frozenset[Covariate]:
        """Its covariates, in no order."""
        return frozenset(self.covariates)

    @cached_property
    def numerics(self) -> list[Numeric]:
        """The covariates that multiply its coefficients, indicators of true or false included."""
        return [v for v in map(self._coded, self.covariates) if isinstance(v, Numeric)]

    @cached_property
    def categories(self) -> list[Categorical]:
        """The covariates whose levels index its coefficients."""
        return [v for v in map(self._coded, self.covariates) if isinstance(v, Categorical)]

    def _coded(self, covariate: Covariate) -> Covariate:
        if isinstance(covariate, Contrasted) and covariate in self.full:
            return covariate.levels
        if not isinstance(covariate, Logical) or covariate not in self.full:
            return covariate
        levels = covariate.levels
        return levels if isinstance(levels, Categorical) else levels[self.outcomes[covariate]]

    @property
    def references(self) -> list[str | None]:
        """The reference level of each of its `categories`, or None where all levels are kept."""
        contrasted = self.members - self.full
        return [each.reference if each in contrasted else None for each in self.categories]

    @property
    def shape(self) -> Shape:
        """The shape of one combination of levels' coefficients: the width of each basis."""
        return tuple(width for numeric in self.numerics for width in numeric.shape)

    @property
    def titles(self) -> list[str]:
        """If it has contrasts other than treatment, a label for each entry of `shape`, in order."""
        if not any(isinstance(each, Contrasted) for each in self.numerics):
            return []
        bases = [each for each in self.numerics if each.shape]
        axes = [v.labels if isinstance(v, Contrasted) else map(str, range(*v.shape)) for v in bases]
        return joined(product(*axes))

    @property
    def is_baseline(self) -> bool:
        """Whether it is the intercept, or one mean for each level in the intercept's place."""
        return self.members == self.full

    def multipliers(self, places: Sequence[int]) -> list[str]:
        """Returns the text of its plain numerics, after the columns `places` of its first bases."""
        bases = [numeric.text for numeric in self.numerics if numeric.shape]
        columns = [f"{basis}[:, {place}]" for basis, place in zip(bases, places, strict=False)]
        return columns + [numeric.text for numeric in self.numerics if not numeric.shape]


def spans_intercept(terms: Sequence[Interaction], covariates: Covariates) -> bool:
    """Says whether some terms give a baseline block, as one does that has only categories."""
    return any(all(isinstance(covariates[atom], CATEGORIES) for atom in term) for term in terms)


def coefficient_blocks(
    terms: Sequence[Interaction], covariates: Covariates
) -> list[CoefficientBlock]:
    """Codes terms, given lower orders first, as blocks in which no column is redundant.

    Raises `GraphError` past the limits on categories, bases and columns.
    """
    spanned: set[frozenset[Covariate]] = set()
    blocks: list[CoefficientBlock] = []
    for term in terms:
        members = [covariates[atom] for atom in term]
        whole = CoefficientBlock(tuple(members), frozenset(), ":".join(atom.name for atom in term))
        _require_modest(whole)
        categories = [v for v in members if isinstance(v, CATEGORIES)]
        numerics = whole.members.difference(categories)
        parts: list[_Part] = []
        for count in range(len(categories) + 1):
            for chosen in combinations(categories, count):
                if (key := numerics.union(chosen)) not in spanned:
                    spanned.add(key)
                    parts.append(frozenset((each, False) for each in chosen))
        for part in map(dict, _merged(parts, categories)):
            kept = tuple(v for v in members if v in numerics or v in part)
            blocks += _by_outcome(kept, frozenset(v for v in part if part[v]), whole.term)
        if len(blocks) > _MOST_COLUMNS:
            raise GraphError(f"this expands past the limit of {_MOST_COLUMNS:,} terms.")
    return blocks


def _by_outcome(
    kept: tuple[Covariate, ...], full: frozenset[Covariate], term: str
) -> Iterator[CoefficientBlock]:
    """A test is no column that could index a vector, so each of its levels is a block."""
    tests = [
        v for v in kept if v in full and isinstance(v, Logical) and isinstance(v.levels, tuple)
    ]
    for outcomes in product((False, True), repeat=len(tests)):
        yield CoefficientBlock(kept, full, term, dict(zip(tests, outcomes, strict=True)))


def _merged(parts: Sequence[_Part], categories: Sequence[Covariate]) -> list[_Part]:
    merged = dict.fromkeys(parts)
    for category in reversed(categories):
        for part in list(merged):
            rest = part - {(category, False)}
            if rest != part and rest in merged:
                del merged[part], merged[rest]
                merged[rest | {(category, True)}] = None
    return sorted(merged, key=len)


def _require_modest(block: CoefficientBlock) -> None:
    contrasted = sum(isinstance(each, Contrasted) for each in block.covariates)
    if len(block.categories) + contrasted > _MOST_CATEGORIES:
        limit = f"{_MOST_CATEGORIES} categorical predictors"
    elif len(block.shape) - contrasted > 3 or math.prod(block.shape) > _MOST_COLUMNS:
        limit = f"3 bases or {_MOST_COLUMNS:,} columns"
    else:
        return
    raise GraphError(f"'{block.term[:200]}' is past the limit of {limit} in one term.")
