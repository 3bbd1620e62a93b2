"""The syntax tree of the statement language."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from bayesd.inference.tables.names import DatePart, spell
from bayesd.schemas.errors import InputError, Location, did_you_mean

TESTS = ("<", "<=", ">", ">=", "==", "!=", "and", "or", "not")
"""The operators whose value is true or false."""


@dataclass(frozen=True, kw_only=True)
class Expression:
    start: int
    end: int
    depth: int = 0

    def children(self) -> tuple["Expression", ...]:
        return ()

    def walk(self) -> Iterator["Expression"]:
        pending = [self]
        while pending:
            expression = pending.pop()
            yield expression
            pending.extend(reversed(expression.children()))

    @cached_property
    def names(self) -> list["Name"]:
        return [part for part in self.walk() if isinstance(part, Name)]


@dataclass(frozen=True)
class Number(Expression):
    value: float


@dataclass(frozen=True)
class Text(Expression):
    value: str


@dataclass(frozen=True)
class Name(Expression):
    name: str
    in_data: bool
    """Written as `data.name`."""


@dataclass(frozen=True)
class Vector(Expression):
    items: tuple[Expression, ...]

    def children(self) -> tuple[Expression, ...]:
        return self.items


@dataclass(frozen=True)
class Slice(Expression):
    first: Expression | None
    stop: Expression | None

    def children(self) -> tuple[Expression, ...]:
        return tuple(bound for bound in (self.first, self.stop) if bound)


@dataclass(frozen=True)
class Index(Expression):
    base: Expression
    items: tuple[Expression, ...]

    def children(self) -> tuple[Expression, ...]:
        return (self.base, *self.items)


@dataclass(frozen=True)
class Call(Expression):
    function: str
    arguments: tuple[Expression, ...]
    keywords: tuple[tuple[str, Expression], ...]

    def children(self) -> tuple[Expression, ...]:
        return (*self.arguments, *(value for _, value in self.keywords))


@dataclass(frozen=True)
class Prefix(Expression):
    operator: str
    operand: Expression

    def children(self) -> tuple[Expression, ...]:
        return (self.operand,)


@dataclass(frozen=True)
class Chain(Expression):
    """Operands joined from left to right. It is flat, so a long sum is not a deep tree."""

    operators: tuple[str, ...]
    operands: tuple[Expression, ...]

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
        return self.text[expression.start : expression.end]

    def error(self, message: str, position: int | None = 0) -> InputError:
        """The position is None for a fault of the whole text."""
        start = max(0, (position or 0) - 60) if len(self.text) > 120 else 0
        excerpt = self.text[start : start + 120]
        cut = f"'{'...' * (start > 0)}{excerpt}{'...' * (start + 120 < len(self.text))}'"
        place = "" if position is None else f", at position {position}"
        return InputError(f"In {f'{self.title} {cut}'.lstrip()}{place}: {message}", self.loc)


@dataclass(frozen=True)
class Statement:
    """`left ~ right`, `param left ~ right`, `left = right` or `target += right`."""

    kind: Literal["~", "param", "=", "+="]
    left: Expression
    right: Expression
    source: Source


def as_name(expression: Expression | None) -> Name | None:
    """A name as it is, and a part of a date as the name of a column."""
    match expression:
        case Call(function, (Name(column),), ()) if function in DatePart.FUNCTIONS:
            part = DatePart.of(function, column)
            return Name(part, True, start=expression.start, end=expression.end)
    return expression if isinstance(expression, Name) else None


def offer(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, as it must be typed."""
    known = list(known)
    hint = did_you_mean(name, known)
    near = next((other for other in known if hint.endswith(f"'{other}'?")), None)
    if near is None or re.fullmatch(r"(?!data\.)[^\W\d]\w*(\.\w+)*", near):
        return hint
    return f"{hint} It goes in backticks: {spell(near)}."
