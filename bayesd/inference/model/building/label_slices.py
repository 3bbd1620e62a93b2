"""`effect["A":"C"]`, `effect[["A", "C"]]`, `cell["north", :]`: several levels, by their labels."""

from collections.abc import Callable, Collection, Sequence

from bayesd.inference.graph import algebra
from bayesd.inference.graph.nodes import GraphError, Node
from bayesd.inference.language.syntax import Expression, Slice, Text, Vector
from bayesd.inference.tables.factors import Factor
from bayesd.schemas.errors import did_you_mean, listing


def is_label_slice(items: Sequence[Expression]) -> bool:
    """Whether the indices of one labelled axis, one for each of its columns, choose by labels."""
    parts = [child for item in items if isinstance(item, Slice) for child in item.children()]
    if parts:  # A range of numbers counts positions.
        return all(isinstance(part, Text) for part in parts)
    kinds = {type(item) for item in items}
    return Vector in kinds or (Slice in kinds and len(kinds) > 1)


def label_slice(
    value: Node, axis: int, items: Sequence[Expression], label: Callable[[Expression], str]
) -> Node:
    """Returns the entries whose labels the items name. A range includes both of its ends.

    A list gives their order too. Raises `GraphError` for an unknown label, or if none is left.
    """
    factor = value.factors[axis]
    wanted = [_labels(factor, column, item, label) for column, item in enumerate(items)]
    levels = [level for level in factor.levels if all(map(dict.__contains__, wanted, level))]
    if not levels:
        raise GraphError(f"no level of '{factor.name}' has these labels.")
    levels.sort(key=lambda level: list(map(dict.__getitem__, wanted, level)))
    chosen = algebra.select(value, [factor.places[level] for level in levels], axis)
    part = Factor(factor.name, tuple(levels), closed=True, calendars=factor.calendars)
    return algebra.labelled(chosen, {**chosen.factors, axis: part})


def _labels(
    factor: Factor, column: int, item: Expression, label: Callable[[Expression], str]
) -> dict[str, int]:
    """The place of each label that an item chooses, in the order of the result."""
    known = list(dict.fromkeys(level[column] for level in factor.levels))
    calendar = factor.calendars[column] if factor.calendars else None

    def read(written: Expression) -> str:
        text = label(written)
        return _checked(calendar.label_of(text) if calendar else text, factor, known)

    if isinstance(item, Slice):
        start = known.index(read(item.first)) if item.first else 0
        chosen = known[start : known.index(read(item.stop)) + 1 if item.stop else None]
    else:
        chosen = list(map(read, item.items if isinstance(item, Vector) else [item]))
    return {text: place for place, text in enumerate(chosen)}


def _checked(text: str, factor: Factor, known: Collection[str]) -> str:
    if text not in known:
        hint = did_you_mean(text, list(known)[:1000]) or f" It has {listing(known)}."
        raise GraphError(f"this vector over '{factor.name}' has no entry for '{text}'.{hint}")
    return text
