"""Statements and expressions are parsed by a grammar of their own, and never executed."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from typing import Any, Literal

from lark import Lark, Token, Transformer, UnexpectedInput, UnexpectedToken, v_args

from bayesd.inference.language import dialects
from bayesd.inference.language.syntax import (
    Call,
    Chain,
    Expression,
    Index,
    Name,
    Number,
    Prefix,
    Range,
    Rest,
    Slice,
    Source,
    Statement,
    Text,
    Vector,
)
from bayesd.inference.tables.spelling import tidy
from bayesd.schemas.limits import Limits

type _Parts = tuple[Literal["~", "param", "=", "param =", "+="], Expression, Expression]
type _Argument = Expression | tuple[str, Expression]

_LOGIC = {"|": "or", "||": "or", "&": "and", "&&": "and", "!": "not"}
_TRUTHS = ("true", "false", "t", "f")
_CLOSING = {"(": ")", "[": "]"}
# A quoted text or name is matched whole, so that the brackets in it are passed over.
_BRACKETS = re.compile(r"""(["'])(?:\\.|(?!\1)[^\\])*\1?|`[^`]*`?|[][()]""", re.DOTALL)


class _MisplacedError(Exception):
    """Text that the grammar accepts but the language does not: a message and a position."""


def _span(*parts: Token | Expression | None, nests: bool = False) -> dict[str, Any]:
    present = [part for part in parts if part is not None]
    first, last = present[0], present[-1]
    return {
        "start": first.start_pos if isinstance(first, Token) else first.start,
        "end": last.end_pos if isinstance(last, Token) else last.end,
        "depth": max((p.depth for p in present if isinstance(p, Expression)), default=0) + nests,
    }


def _whole(end: Expression) -> int:
    match end:
        case Number(value) if value.is_integer():
            return int(value)
        case Prefix("-", Number() as number):
            return -_whole(number)
    raise _MisplacedError(
        "inside a call, ':' joins two whole numbers, as in 1:3. For by=, write interaction(g, h).",
        end.start,
    )


def _as_coding(argument: Expression) -> Expression:
    """In `C(g, sum)` the word names a function, even if the data have such a column."""
    if isinstance(argument, Name) and argument.name.lower() not in _TRUTHS:
        return Call(argument.name, (), (), **_span(argument))
    return argument


@v_args(inline=True)
class _TreeBuilder(Transformer[Token, Any]):
    """Runs as the parser reduces each rule, so no input can exhaust the call stack."""

    def distributed(self, left: Expression, right: Expression) -> _Parts:
        return "~", left, right

    def declared(self, word: Token, left: Expression, right: Expression) -> _Parts:
        if word != "param":
            raise _MisplacedError("a name with a space in it goes in `backticks`.", word.start_pos)
        return "param", left, right

    def fixed(self, word: Token, left: Expression, right: Expression) -> _Parts:
        return "param =", *self.declared(word, left, right)[1:]

    def defined(self, left: Expression, right: Expression) -> _Parts:
        return "=", left, right

    def incremented(self, left: Expression, right: Expression) -> _Parts:
        if not (isinstance(left, Name) and left.name == "target"):
            raise _MisplacedError("only 'target' can stand on the left of '+='.", left.start)
        return "+=", left, right

    def formula(self, left: Expression, right: Expression) -> tuple[Expression, Expression]:
        return left, right

    def bracketed(self, opening: Token, inner: Expression, closing: Token) -> Expression:
        """Brackets have a meaning in a formula, so they are kept: as a chain of one operand."""
        return Chain((), (inner,), **_span(opening, inner, closing, nests=True))

    def chain(self, *parts: Any) -> Expression:
        if len(parts) == 1:
            return parts[0]  # type: ignore[no-any-return]
        return Chain(tuple(map(str, parts[1::2])), parts[::2], **_span(*parts[::2]))

    def logic(self, *parts: Any) -> Expression:
        if len(parts) > 1 and parts[1].type == "BAR":
            first = parts[0]
            is_sum = isinstance(first, Chain) and first.operators[0] == "+"
            if isinstance(first.operands[0] if is_sum else first, Number):
                fault = "'|' means 'or' here. A group term is one of a formula's terms; in a "
                hint = " A parameter with a bar in its name needs backticks, as in `1|group`."
                raise _MisplacedError(f"{fault}statement, write effect[group].{hint}", first.start)
        return self.chain(*(_LOGIC.get(p, p) if isinstance(p, Token) else p for p in parts))

    def comparison(self, *parts: Any) -> Expression:
        """As in mathematics, `a < b < c` means `a < b and b < c`."""
        if len(parts) == 1:
            return self.chain(*parts)
        if len(parts) > 5:
            raise _MisplacedError("join more than two comparisons by 'and'.", parts[5].start_pos)
        if len(parts) == 5 and parts[2].depth > 3:
            raise _MisplacedError("give the middle of this comparison a name.", parts[2].start)
        pairs = zip(parts[1::2], pairwise(parts[::2]), strict=True)
        tests = tuple(self.chain(left, operator, right) for operator, (left, right) in pairs)
        return Chain(("and",), tests, **_span(*parts)) if tests[1:] else tests[0]

    def power(self, base: Expression, _: Token, exponent: Expression) -> Expression:
        return Chain(("^",), (base, exponent), **_span(base, exponent, nests=True))

    def prefix(self, operator: Token, operand: Expression) -> Expression:
        span = _span(operator, operand, nests=True)
        return Prefix(_LOGIC.get(operator, str(operator)), operand, **span)

    def range(self, first: Expression, _: Token, last: Expression) -> Expression:
        return Range(_whole(first), _whole(last), **_span(first, last))

    def rest(self, token: Token) -> Expression:
        return Rest(**_span(token))

    def number(self, token: Token) -> Expression:
        if math.isinf(value := float(token.removesuffix("L"))):
            raise _MisplacedError("this number is too large; write inf.", token.start_pos)
        return Number(value, **_span(token))

    def text(self, token: Token) -> Expression:
        return Text(tidy(re.sub(r"(?s)\\(.)", r"\1", token[1:-1])), **_span(token))

    def name(self, token: Token) -> Expression:
        name = token.removeprefix("data.")
        if name.startswith("`"):
            name = name[1:-1].replace("``", "`")
        return Name(tidy(str(name)), token.startswith("data."), **_span(token))

    def group(self, opening: Token, inner: Expression, closing: Token) -> Expression:
        return replace(inner, **_span(opening, inner, closing, nests=True))

    def vector(self, opening: Token, items: Sequence[Expression], closing: Token) -> Expression:
        return Vector(tuple(items), **_span(opening, *items, closing, nests=True))

    def index(
        self, base: Expression, _: Token, items: Sequence[Expression], closing: Token
    ) -> Expression:
        return Index(base, tuple(items), **_span(base, *items, closing, nests=True))

    def slice(self, first: Expression | None, colon: Token, stop: Expression | None) -> Expression:
        return Slice(first, stop, **_span(first, colon, stop))

    def call(
        self, function: Token, _: Token, arguments: Sequence[_Argument] | None, closing: Token
    ) -> Expression:
        positional: list[Expression] = []
        keywords: dict[str, Expression] = {}
        for argument in arguments or ():
            if isinstance(argument, Expression):
                if keywords:
                    raise _MisplacedError("unnamed arguments go before named ones.", argument.start)
                positional.append(argument)
            elif argument[0] in keywords:
                raise _MisplacedError(f"'{argument[0]}' is given twice.", argument[1].start)
            else:
                keywords[argument[0]] = argument[1]
        span = _span(function, *positional, *keywords.values(), closing, nests=True)
        if function == "c":
            if keywords or not positional:
                raise _MisplacedError("c(...) lists one or more unnamed values.", span["start"])
            # As in R, a list inside it gives its items.
            parts = (each.items if isinstance(each, Vector) else [each] for each in positional)
            return Vector(tuple(item for part in parts for item in part), **span)
        if function == "C":
            positional[1:] = map(_as_coding, positional[1:])
            keywords |= {k: _as_coding(value) for k, value in keywords.items() if k == "contr"}
        return Call(str(function), tuple(positional), tuple(keywords.items()), **span)

    def keyword(self, name: Token, value: Expression) -> _Argument:
        return str(name), value

    def items(self, *items: Any) -> Sequence[Any]:
        return items

    arguments = items

    def tuple(
        self, opening: Token, first: Expression, rest: Sequence[Expression], closing: Token
    ) -> Expression:
        return self.vector(opening, [first, *rest], closing)


_PARSER = Lark.open(
    "statements.lark",
    rel_to=__file__,
    parser="lalr",
    start=["statement", "expression", "formula", "curve"],
    transformer=_TreeBuilder(),
)


def parse_statements(texts: Sequence[str], limits: Limits) -> list[Statement]:
    """Parses a request's statements. Raises `InputError` for bad syntax, or past a limit."""
    loc = ("model", "statements")
    limits.enforce("max_statements", len(texts), loc)
    for number, text in enumerate(texts):
        limits.enforce("max_statement_length", len(text), (*loc, number))
    limits.enforce("max_model_length", sum(map(len, texts)), loc)
    sources = (Source(text, (*loc, n), f"statement {n + 1}") for n, text in enumerate(texts))
    return [parse_statement(source, limits) for source in sources]


def parse_statement(source: Source, limits: Limits) -> Statement:
    """Parses one statement. Raises `InputError` for bad syntax, or past the limit on nesting."""
    kind, left, right = _parse(source, "statement")
    limits.enforce("max_nesting", max(left.depth, right.depth), source.loc)
    return Statement(kind, left, right, source)


def parse_formula(
    source: Source, limits: Limits, *, is_curve: bool = False
) -> tuple[Expression, Expression]:
    """Returns a formula's left side, and its terms or the arithmetic of its curve.

    Raises `InputError` as `parse_expression` does.
    """
    limits.enforce("max_statement_length", len(source.text), source.loc)
    left, right = _parse(source, "curve" if is_curve else "formula")
    limits.enforce("max_nesting", max(left.depth, right.depth), source.loc)
    return left, right


def parse_expression(source: Source, limits: Limits) -> Expression:
    """Parses one expression. Raises `InputError` for bad syntax, or if too long or too deep."""
    limits.enforce("max_statement_length", len(source.text), source.loc)
    expression: Expression = _parse(source, "expression")
    limits.enforce("max_nesting", expression.depth, source.loc)
    return expression


def _parse(source: Source, start: str) -> Any:
    # Only short texts are remembered, so that the cache stays small.
    parse = _parse_remembered if len(source.text) < 500 else _PARSER.parse
    try:
        return parse(source.text, start)
    except _MisplacedError as error:
        fault, position = error.args
        reached = position
    except UnexpectedInput as error:
        fault, position = _explain(error, source.text, start)
        reached = position if isinstance(error, UnexpectedToken) else -1
    # Inside a bracket that was left open, sound text is misread.
    if (opened := _unclosed(source.text)) is not None and opened <= reached:
        bracket = source.text[opened]
        fault = f"this '{bracket}' is never closed: a '{_CLOSING[bracket]}' is missing."
        position = opened
    raise source.error(fault, position)


def _unclosed(text: str) -> int | None:
    """The position of a bracket that nothing closes, outside quotes; the innermost of several."""
    opened: list[int] = []
    for found in _BRACKETS.finditer(text):
        if found[0] in _CLOSING:
            opened.append(found.start())
        elif found[0] in (")", "]") and opened and _CLOSING[text[last := opened.pop()]] != found[0]:
            is_stray = all(_CLOSING[text[each]] != found[0] for each in opened)
            return None if is_stray else last
    return opened[-1] if opened else None


_parse_remembered = lru_cache(maxsize=1024)(_PARSER.parse)


def _explain(error: UnexpectedInput, text: str, start: str) -> tuple[str, int]:
    position = error.pos_in_stream or 0
    if not isinstance(error, UnexpectedToken):
        character = text[position]
        if character in "\"'`":
            return f"this {character} is never closed.", position
        hint = dialects.for_character(character)
        hint += " Names with other characters than letters, digits and _ go in `backticks`."
        return f"{character!r} has no meaning here.{hint}", position
    if error.token.type != "$END":
        hint = _advice(error, text[:position], is_formula=start == "formula")
        return f"'{error.token[:40]}' is not expected here.{hint}", position
    if start == "statement" and "~" not in text and not re.search(r"(?<![=!<>])=(?!=)", text):
        forms = "'name ~ Distribution(...)', 'name = expression' or 'target += expression'"
        return f"a statement reads {forms}.", len(text)
    if start in ("formula", "curve") and "~" not in text:
        return "a formula reads 'response ~ terms'.", len(text)
    return "the text ends where a value should follow.", len(text)


def _advice(error: UnexpectedToken, before: str, *, is_formula: bool) -> str:
    kind = error.token.type
    if kind in ("NAME", "NUMBER") and "NAME" not in error.expected:
        hint = " An operator such as '*', or a comma, is missing before it."
        is_after_word = re.search(r"[^\W\d] +$", before[-50:]) is not None
        return hint + " A name with a space in it goes in `backticks`." * is_after_word
    if kind == "TILDE" and (around := re.search(r"(\w+)\([^()]*$", before[-200:])):
        return dialects.for_term(around[1])
    if is_formula and kind == "BAR":
        return " A group term goes in brackets: x + (1|group)."
    if is_formula and kind in ("COMPARE", "AMPERSAND", "BANG"):
        return " A test goes inside I(...)."
    return " A formula reads 'response ~ terms'." * (is_formula and "~" not in before)
