"""The algebra of terms (Wilkinson and Rogers 1973), as R reads it. It needs no data."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

from bayesd.inference.language import dialects, syntax
from bayesd.inference.language.syntax import Expression, Source
from bayesd.schemas.limits import Limits

_HIGHEST_ORDER = 12
# Products are formed pair by pair before duplicates are dropped, so the pairs have a limit too.
_MOST_PAIRS = 100_000


@dataclass(frozen=True)
class Atom:
    """A column or a call, as a factor of an interaction. Spaces in a call make no difference."""

    key: tuple[bool, str]
    name: str = field(compare=False)
    expression: syntax.Name | syntax.Call = field(compare=False)


type Interaction = tuple[Atom, ...]
"""A product of atoms. A main effect has one."""
type _Terms = dict[frozenset[Atom], Interaction]

INTERCEPT: Interaction = ()


def without_spaces(text: str) -> str:
    """Returns a text without its white space, apart from that inside quotes or backticks."""
    return re.sub(r"""(`[^`]*`|"[^"]*"|'[^']*')|\s+""", r"\1", text)


def summands(expression: Expression) -> Iterator[tuple[bool, Expression]]:
    """Yields the parts of a sum, each after True if it is added or False if it is subtracted."""
    is_sum = isinstance(expression, syntax.Chain) and expression.operators[:1] in (("+",), ("-",))
    signs = ("+", *expression.operators) if isinstance(expression, syntax.Chain) and is_sum else "+"
    for sign, item in zip(signs, expression.children() if is_sum else [expression], strict=True):
        if isinstance(item, syntax.Prefix):
            yield item.operator == sign, item.operand
        else:
            yield sign == "+", item


class Algebra:
    """Multiplies out the operators of one formula. Its methods raise `InputError` for a fault.

    `screen` sees each part before it is expanded, and raises for one that is a term of its own.
    `rest` are the columns that `.` stands for.
    """

    def __init__(
        self,
        source: Source,
        limits: Limits,
        screen: Callable[[Expression], None],
        rest: Sequence[str],
    ) -> None:
        self._source = source
        self._limits = limits
        self._screen = screen
        # A column with no name holds the row names that R or pandas wrote.
        self._rest = dict.fromkeys(filter(None, rest))
        self._pairs = 0
        self._has_rest = False
        self.excluded: list[Expression] = []
        """What was taken from `.` without being in it. A later table may lack such a column."""

    def sum(self, items: Iterable[tuple[bool, Expression]]) -> tuple[Interaction, ...]:
        """Returns the interactions of some `summands`, lower orders first.

        The intercept is among them unless they remove it.
        """
        terms: _Terms = {frozenset(): INTERCEPT}
        # No `0` removes an intercept that is asked for by name.
        for added, item in sorted(items, key=lambda pair: self._is_intercept(pair[1])):
            if isinstance(item, syntax.Number) and item.value == 0:  # `+ 0` is `- 1`.
                self._merge(terms, not added, {frozenset(): INTERCEPT}, item)
            else:
                self._merge(terms, added, self._expand(item), item)
        return tuple(sorted(terms.values(), key=len))

    def interactions(self, expression: Expression) -> list[Interaction]:
        """Returns the interactions of an expression as they come, with no implied intercept."""
        return list(self._expand(expression).values())

    def spelling(self, expression: Expression) -> str:
        """Returns the text by which an expression is the same as another."""
        return without_spaces(self._source.quote(expression))

    def count_products(self, pairs: int, place: Expression) -> None:
        """Counts products of terms towards the formula's limit, and refuses at `place` past it."""
        self._pairs += pairs
        if self._pairs > _MOST_PAIRS:
            fault = f"this multiplies out past the limit of {_MOST_PAIRS:,} products of terms."
            raise self._source.error(fault, place.start)

    def _is_intercept(self, expression: Expression) -> bool:
        """Whether it is brms's `Intercept`, and no column of that name."""
        is_named = isinstance(expression, syntax.Name) and expression.name == "Intercept"
        return is_named and "Intercept" not in self._rest

    def _merge(self, terms: _Terms, added: bool, others: _Terms, place: Expression) -> None:
        for key, term in others.items():
            if added:
                terms.setdefault(key, term)
            elif terms.pop(key, None) is None and term:  # `0 + x - 1` only says it twice.
                names = [a for a in term if isinstance(a.expression, syntax.Name)]
                if self._has_rest and any(atom.name not in self._rest for atom in names):
                    self.excluded += (atom.expression for atom in names)
                    continue
                name = ":".join(atom.name for atom in term)[:200]
                raise self._source.error(
                    f"'-' removes a term, but '{name}' is not among those before it. Arithmetic "
                    "goes inside I(...), as in I(x - mean(x)).",
                    place.start,
                )
        if len(terms) > self._limits.max_statements:
            limit = self._limits.describe("max_statements")
            raise self._source.error(f"each term needs a statement, past {limit}.", place.start)

    def _expand(self, expression: Expression) -> _Terms:
        self._screen(expression)
        match expression:
            case syntax.Number(1):
                return {frozenset(): INTERCEPT}
            case syntax.Name() if self._is_intercept(expression):
                return {frozenset(): INTERCEPT}
            case syntax.Vector():
                fault = "c(...) lists values. For categories, write C(...) with a capital."
            case syntax.Call(function) if hint := dialects.for_term(function):
                fault = f"there is no {function}().{hint}"
            case syntax.Rest() if self._rest:
                self._has_rest = True
                place = {"start": expression.start, "end": expression.end}
                atoms = (Atom((False, n), n, syntax.Name(n, False, **place)) for n in self._rest)
                return {frozenset([atom]): (atom,) for atom in atoms}
            case syntax.Rest():
                fault = "'.' stands for the other columns, but there are none."
            case syntax.Name(name):
                return _single(Atom((False, name), name, expression))
            case syntax.Call():
                text = self._source.quote(expression)
                return _single(Atom((True, self.spelling(expression)), text, expression))
            case syntax.Chain((), (inner,)):
                return self._expand(inner)
            case syntax.Chain(("^",), (base, syntax.Number(power))):
                return self._power(base, power)
            case syntax.Chain(("*" | "/" | ":" | "%in%", *_)):
                return self._product(expression)
            case syntax.Chain(("+" | "-", *_)) | syntax.Prefix():
                terms: _Terms = {}
                for added, item in summands(expression):
                    self._merge(terms, added, self._expand(item), item)
                return terms
            case _:
                fault = "the only numbers here are 0 and 1, added. Arithmetic goes inside I(...)."
        raise self._source.error(fault, expression.start)

    def _product(self, product: syntax.Chain) -> _Terms:
        terms = self._expand(product.operands[0])
        for operator, operand in zip(product.operators, product.operands[1:], strict=True):
            others = self._expand(operand)
            if operator == ":":
                terms = self._cross(terms, others, operand)
            elif operator == "*":
                self._merge(terms, True, others | self._cross(terms, others, operand), operand)
            elif operator == "%in%":
                terms = self._cross(terms, self._joined(others, operand), operand)
            else:
                nested = self._cross(self._joined(terms, operand), others, operand)
                self._merge(terms, True, nested, operand)
        return terms

    def _joined(self, terms: _Terms, place: Expression) -> _Terms:
        """The one interaction of all their atoms, within which other terms are nested."""
        self.count_products(len(terms), place)
        outer = tuple(dict.fromkeys(chain.from_iterable(terms.values())))
        return {frozenset(outer): outer}

    def _power(self, base: Expression, power: float) -> _Terms:
        """All interactions up to that order."""
        first = self._expand(base)
        has_rest = any(isinstance(part, syntax.Rest) for part in base.walk())
        if (len(first) < 2 and not has_rest) or power % 1 or power < 1:
            hint = f"For a power, write I({self._source.quote(base)[:60]}^{power:g})."
            raise self._source.error(f"'^' crosses terms, as in (a + b)^2. {hint}", base.start)
        terms = dict(first)
        for _ in range(min(int(power), len(first)) - 1):
            self._merge(terms, True, self._cross(terms, first, base), base)
        return terms

    def _cross(self, left: _Terms, right: _Terms, place: Expression) -> _Terms:
        self.count_products(len(left) * len(right), place)
        terms: _Terms = {}
        for a, first in left.items():
            for b, second in right.items():
                if len(key := a | b) > _HIGHEST_ORDER:
                    fault = f"an interaction is past the limit of {_HIGHEST_ORDER} predictors."
                    raise self._source.error(fault, place.start)
                if key not in terms:
                    terms[key] = tuple(dict.fromkeys(first + second))
        return terms


def _single(atom: Atom) -> _Terms:
    return {frozenset([atom]): (atom,)}
