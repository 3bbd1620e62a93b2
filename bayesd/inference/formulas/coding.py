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
from bayesd.inference.formulas.terms import Atom, Term
from bayesd.inference.formulas.variables import Categorical, Flag, Numeric, Variable
from bayesd.inference.graph.nodes import GraphError
from bayesd.inference.tables.spelling import label_of

_MOST_CATEGORIES = 6
_MOST_COLUMNS = 5_000

type _Part = frozenset[tuple[Variable, bool]]
"""Categories, each with whether it keeps all its levels."""


@dataclass(frozen=True)
class Effect:
    """One array of coefficients."""

    variables: tuple[Variable, ...]
    full: frozenset[Variable]
    """The categories that keep their reference level."""
    term: str
    """The term that it came from, which may give several effects."""
    outcomes: Mapping[Variable, bool] = field(default_factory=dict, hash=False)
    """For each test that keeps both its levels: the one that this effect is for."""

    @property
    def name(self) -> str:
        labels = ",".join(map(label_of, self.outcomes.values()))
        return ":".join(variable.name for variable in self.variables) + f"[{labels}]" * bool(labels)

    @cached_property
    def members(self) -> frozenset[Variable]:
        return frozenset(self.variables)

    @cached_property
    def numerics(self) -> list[Numeric]:
        return [v for v in map(self._coded, self.variables) if isinstance(v, Numeric)]

    @cached_property
    def categories(self) -> list[Categorical]:
        return [v for v in map(self._coded, self.variables) if isinstance(v, Categorical)]

    def _coded(self, variable: Variable) -> Variable:
        if not isinstance(variable, Flag) or variable not in self.full:
            return variable
        levels = variable.levels
        return levels if isinstance(levels, Categorical) else levels[self.outcomes[variable]]

    @property
    def references(self) -> list[str | None]:
        contrasted = self.members - self.full
        return [each.reference if each in contrasted else None for each in self.categories]

    @property
    def shape(self) -> Shape:
        """For one combination of levels: the width of each basis."""
        return tuple(width for numeric in self.numerics for width in numeric.shape)

    @property
    def is_baseline(self) -> bool:
        """The intercept, or one mean for each level in its place."""
        return self.members == self.full


def effects_of(terms: Sequence[Term], variables: Mapping[Atom, Variable]) -> list[Effect]:
    spanned: set[frozenset[Variable]] = set()
    effects: list[Effect] = []
    for term in terms:
        members = [variables[atom] for atom in term]
        whole = Effect(tuple(members), frozenset(), ":".join(atom.name for atom in term))
        _require_modest(whole)
        categories = [v for v in members if isinstance(v, Categorical | Flag)]
        numerics = whole.members.difference(categories)
        parts: list[_Part] = []
        for count in range(len(categories) + 1):
            for chosen in combinations(categories, count):
                if (key := numerics.union(chosen)) not in spanned:
                    spanned.add(key)
                    parts.append(frozenset((each, False) for each in chosen))
        for part in map(dict, _merged(parts, categories)):
            kept = tuple(v for v in members if v in numerics or v in part)
            effects += _by_outcome(kept, frozenset(v for v in part if part[v]), whole.term)
        if len(effects) > _MOST_COLUMNS:
            raise GraphError(f"this expands past the limit of {_MOST_COLUMNS:,} terms.")
    return effects


def _by_outcome(
    kept: tuple[Variable, ...], full: frozenset[Variable], term: str
) -> Iterator[Effect]:
    """A test is no column that could index a vector, so each of its levels is an effect."""
    tests = [v for v in kept if v in full and isinstance(v, Flag) and isinstance(v.levels, tuple)]
    for outcomes in product((False, True), repeat=len(tests)):
        yield Effect(kept, full, term, dict(zip(tests, outcomes, strict=True)))


def _merged(parts: Sequence[_Part], categories: Sequence[Variable]) -> list[_Part]:
    merged = dict.fromkeys(parts)
    for category in reversed(categories):
        for part in list(merged):
            rest = part - {(category, False)}
            if rest != part and rest in merged:
                del merged[part], merged[rest]
                merged[rest | {(category, True)}] = None
    return sorted(merged, key=len)


def _require_modest(effect: Effect) -> None:
    if len(effect.categories) > _MOST_CATEGORIES:
        limit = f"{_MOST_CATEGORIES} categorical predictors"
    elif len(effect.shape) > 3 or math.prod(effect.shape) > _MOST_COLUMNS:
        limit = f"3 bases or {_MOST_COLUMNS:,} columns"
    else:
        return
    raise GraphError(f"'{effect.term[:200]}' is past the limit of {limit} in one term.")
