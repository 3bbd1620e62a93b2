"""The syntax tree of the statement language."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, override

from bayesd.inference.tables.names import DatePart, spell
from bayesd.schemas.errors import InputError, Location, did_you_mean

TESTS = ("<", "<=", ">", ">=", "==", "!=", "%in%", "and", "or", "not")
"""The operators whose value is true or false."""


@dataclass(frozen=True, kw_only=True)
class Expression:
    """A node of the syntax tree: the characters `start:end` of its source, nested `depth` deep."""

    start: int
    end: int
    depth: int = 0

    def children(self) -> tuple["Expression", ...]:
        """Returns the expressions directly inside it, in the order of the text."""
        return ()

    def walk(self) -> Iterator["Expression"]:
        """Yields it and all that is inside it, each before its children, without recursion."""
        pending = [self]
        while pending:
            expression = pending.pop()
            yield expression
            pending.extend(reversed(expression.children()))

    @cached_property
    def names(self) -> list["Name"]:
        """Every name in it, with repeats. Those of functions and keywords are not among them."""
        return [part for part in self.walk() if isinstance(part, Name)]


@dataclass(frozen=True)
class Number(Expression):
    """A number as it is typed. A sign before it is a `Prefix`."""

    value: float


@dataclass(frozen=True)
class Text(Expression):
    """A text in quotes, such as a label or a date, with its escapes undone."""

    value: str


@dataclass(frozen=True)
class Name(Expression):
    """The name of a column, a parameter, a derived value or a constant, without backticks."""

    name: str
    in_data: bool
    """Written as `data.name`."""


@dataclass(frozen=True)
class Rest(Expression):
    """A formula's `.`: every column that its left side does not use."""


@dataclass(frozen=True)
class Vector(Expression):
    """A list of values: `[a, b]`, `(a, b)` or `c(a, b)`."""

    items: tuple[Expression, ...]

    @override
    def children(self) -> tuple[Expression, ...]:
        return self.items


@dataclass(frozen=True)
class Range(Expression):
    """R's `1:3`, outside an index: the whole numbers from `first` to `last`, both included."""

    first: int
    last: int


@dataclass(frozen=True)
class Slice(Expression):
    """A range inside an index, `first:stop`. Either end may be left out."""

    first: Expression | None
    stop: Expression | None

    @override
    def children(self) -> tuple[Expression, ...]:
        return tuple(bound for bound in (self.first, self.stop) if bound)


@dataclass(frozen=True)
class Index(Expression):
    """Entries of a value, by label or by position: `base[items]`."""

    base: Expression
    items: tuple[Expression, ...]

    @override
    def children(self) -> tuple[Expression, ...]:
        return (self.base, *self.items)


@dataclass(frozen=True)
class Call(Expression):
    """A call of a function or a distribution, with its unnamed and then its named arguments."""

    function: str
    arguments: tuple[Expression, ...]
    keywords: tuple[tuple[str, Expression], ...]

    @override
    def children(self) -> tuple[Expression, ...]:
        return (*self.arguments, *(value for _, value in self.keywords))


@dataclass(frozen=True)
class Prefix(Expression):
    """A sign or `not`, and the operand that it stands before."""

    operator: str
    operand: Expression

    @override
    def children(self) -> tuple[Expression, ...]:
        return (self.operand,)


@dataclass(frozen=True)
class Chain(Expression):
    """Operands joined from left to right. It is flat, so a long sum is not a deep tree.

    In a formula, a pair of brackets is a chain of one operand and no operator.
    """

    operators: tuple[str, ...]
    operands: tuple[Expression, ...]

    @override
    def children(self) -> tuple[Expression, ...]:
        return self.operands


@dataclass(frozen=True)
class Source:
    """A piece of a user's text, and where in the request it stands."""

    text: str
    loc: Location
    title: str = ""
    """What a message calls it."""

    def quote(self, expression: Expression) -> str:
        """Returns an expression of this text as the user typed it."""
        return self.text[expression.start : expression.end]

    def error(self, message: str, position: int | None = 0) -> InputError:
        """Returns an error that quotes the text at a position, or None for a fault of all of it."""
        start = max(0, (position or 0) - 60) if len(self.text) > 120 else 0
        excerpt = self.text[start : start + 120]
        cut = f"'{'...' * (start > 0)}{excerpt}{'...' * (start + 120 < len(self.text))}'"
        place = "" if position is None else f", at position {position}"
        return InputError(f"In {f'{self.title} {cut}'.lstrip()}{place}: {message}", self.loc)


@dataclass(frozen=True)
class Statement:
    """One statement: `left ~ right` or `left = right`, each also after `param`; or `target +=`."""

    kind: Literal["~", "param", "=", "param =", "+="]
    left: Expression
    right: Expression
    source: Source


def as_name(expression: Expression | None) -> Name | None:
    """Returns the name that an expression is, or None. `month(day)` is the name of a column."""
    match expression:
        case Call(function, (Name(column),), ()) if function in DatePart.FUNCTIONS:
            part = DatePart.of(function, column)
            return Name(part, True, start=expression.start, end=expression.end)
    return expression if isinstance(expression, Name) else None


def offer(name: str, known: Iterable[str]) -> str:
    """Returns a sentence that offers the nearest known name as it must be typed, or nothing."""
    known = list(known)
    hint = did_you_mean(name, known)
    near = next((other for other in known if hint.endswith(f"'{other}'?")), None)
    if near is None or re.fullmatch(r"(?!data\.)[^\W\d]\w*(\.\w+)*", near):
        return hint
    return f"{hint} It goes in backticks: {spell(near)}."
