"""Matches the arguments of a call with their names."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import MISSING, fields, replace
from functools import cache
from typing import TYPE_CHECKING, Any

from bayesd.inference.graph.budget import charge
from bayesd.inference.graph.nodes import GraphError
from bayesd.inference.language import syntax
from bayesd.inference.language.syntax import Expression
from bayesd.inference.tables.spelling import label_of
from bayesd.schemas.errors import did_you_mean

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

_LONGEST_RANGE = 1000
# Python's own time for one item, in steps of arithmetic.
_ITEM_STEPS = 2000
_SYNONYMS = {
    "w": "weights",
    "comp_dists": "components",
    "dist": "distribution",
    "init_dist": "init",
    "ref": "reference",
    "Boundary.knots": "boundary",
}


def bind(call: syntax.Call, order: Sequence[str], known: Sequence[str]) -> dict[str, Expression]:
    """Returns a call's arguments by keyword. Raises `GraphError` for an unknown or surplus one.

    `order` names the arguments that may go unnamed, and `known` all of them.
    """
    if len(call.arguments) > len(order):
        names = f" ({', '.join(order)})" if order else ""
        raise GraphError(f"{call.function} takes at most {len(order)} unnamed arguments{names}.")
    bound = dict(zip(order, call.arguments, strict=False))
    for written, value in call.keywords:
        key = written if written in known else _SYNONYMS.get(written, written)
        if key not in known:
            hint = did_you_mean(written, known) or f" It takes: {', '.join(known) or 'none'}."
            raise GraphError(f"{call.function} has no argument '{written}'.{hint}")
        if key in bound:
            raise GraphError(f"'{key}' is given twice.")
        bound[key] = value
    return bound


def from_call[T: DataclassInstance](kind: type[T], call: syntax.Call) -> T:
    """Returns a dataclass in which each argument's expression fills the field of its name.

    A keyword-only field must be named, and one with a default may be left out. Raises `GraphError`
    for an argument that is unknown, repeated or missing.
    """
    arguments = fields(kind)
    unnamed = [each.name for each in arguments if not each.kw_only]
    given = bind(call, unnamed, [each.name for each in arguments])
    for each in arguments:
        if each.name not in given and each.default is MISSING:
            raise GraphError(f"{call.function} needs the argument '{each.name}'.")
    return kind(**given)


@cache
def signature(function: Callable[..., Any]) -> dict[str, bool]:
    """Returns the keywords of a function, and whether each is required."""
    parameters = inspect.signature(function).parameters.values()
    return {p.name: p.default is inspect.Parameter.empty for p in parameters}


def split_options(
    right: Expression, keys: Sequence[str]
) -> tuple[Expression, dict[str, Expression]]:
    """Returns a distribution's call without the keywords in `keys`, and those keywords.

    They describe the variable, as `shape=` does, and not its law.
    """
    if not isinstance(right, syntax.Call) or not right.keywords:
        return right, {}
    if right.function == "Mixture" and not right.arguments and "w" not in dict(right.keywords):
        keys = [key for key in keys if key != "weights"]
    rest = tuple(pair for pair in right.keywords if pair[0] not in keys)
    return replace(right, keywords=rest), {k: value for k, value in right.keywords if k in keys}


def literal_label(expression: Expression) -> str | None:
    """Returns the label that `"A"`, `7`, `-1` or `true` stands for; None for anything else."""
    match expression:
        case syntax.Text(value):
            return value
        case syntax.Number(value):
            return label_of(value)
        case syntax.Prefix("-", syntax.Number(value)):
            return label_of(-value)
        case syntax.Name("true" | "false" | "True" | "False" | "TRUE" | "FALSE" as truth, False):
            return truth.lower()
    return None


def items_of(expression: Expression) -> list[Expression]:
    """Returns the items of a list, with each range written out. Any other value is one item.

    Raises `GraphError` for a range that is too long.
    """
    items: list[Expression] = []
    for item in expression.items if isinstance(expression, syntax.Vector) else [expression]:
        if not isinstance(item, syntax.Range):
            items.append(item)
            continue
        if (count := abs(item.last - item.first) + 1) > _LONGEST_RANGE:
            raise GraphError(f"a range is past the limit of {_LONGEST_RANGE:,} numbers.")
        charge("work", _ITEM_STEPS * count)
        values = (item.first + k * (1 if item.first < item.last else -1) for k in range(count))
        items += (syntax.Number(float(v), start=item.start, end=item.end) for v in values)
    return items


def labels_of(expression: Expression, key: str = "labels") -> list[str]:
    """Returns the labels that a keyword lists. Raises `GraphError` unless they are distinct."""
    items = items_of(expression) if isinstance(expression, syntax.Vector | syntax.Range) else ()
    labels = [label for item in items if (label := literal_label(item)) is not None]
    if not items or len(set(labels)) < len(items):
        raise GraphError(f'{key}= takes a list of distinct labels, such as ["A", "B"].')
    return labels
