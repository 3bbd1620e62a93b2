"""The levels of grouping columns, matched by label."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from inference.arrays import Array
from inference.model.table import Table, label_of
from schemas.errors import InputError, listing
from schemas.fit import Levels

type Level = tuple[str, ...]
"""One label for each grouping column."""


@dataclass(frozen=True)
class Factor:
    name: str
    levels: tuple[Level, ...]

    @property
    def width(self) -> int:
        """How many columns name a level."""
        return len(self.levels[0])

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(",".join(level) for level in self.levels)

    @cached_property
    def places(self) -> dict[Level, int]:
        return {level: place for place, level in enumerate(self.levels)}

    def codes(self, table: Table, columns: Sequence[str]) -> Array:
        """Each row's place among the levels; -1 for a level that is not among them."""
        codes, levels = combinations(table, columns)
        return np.array([self.places.get(level, -1) for level in levels])[codes]


def combinations(table: Table, columns: Sequence[str]) -> tuple[Array, list[Level]]:
    """The combinations of labels that occur in these columns, and each row's place among them."""
    joint = np.zeros(1, dtype=np.int64)
    levels: list[Level] = [()]
    for name in columns:
        codes, labels = table[name].categories
        if codes.ndim > 1 or table[name].rows != table[columns[0]].rows:
            others = f", as many as '{columns[0]}' has" if name != columns[0] else ""
            message = f"Column '{name}' names groups, so it needs one label in each row{others}."
            raise InputError(message, ("data", name))
        present, joint = np.unique(joint * len(labels) + codes, return_inverse=True)
        pairs = (divmod(code, len(labels)) for code in present.tolist())
        levels = [(*levels[before], labels[code]) for before, code in pairs]
    return joint, levels


def factor_of(name: str, table: Table, uses: Iterable[Sequence[str]], order: Levels) -> Factor:
    """The union of the levels of several uses, each a list of columns, in sorted or given order."""
    uses = list(uses)
    levels = {level for columns in uses for level in combinations(table, columns)[1]}
    by_position = list(zip(*uses, strict=True))
    ranks = [
        _ranks(table, columns, {level[position] for level in levels}, order)
        for position, columns in enumerate(by_position)
    ]
    if len(ranks) == 1:  # A level that is listed but has no rows yet is a level all the same.
        return Factor(name, tuple((label,) for label in ranks[0]))
    ordered = sorted(levels, key=lambda level: list(map(dict.__getitem__, ranks, level)))
    return Factor(name, tuple(ordered))


def _ranks(table: Table, columns: Sequence[str], labels: set[str], order: Levels) -> dict[str, int]:
    listed = next((name for name in columns if name in order), None)
    if listed is None:
        numeric = all(table[n].numbers is not None for n in columns) and not labels & _TRUTHS
        ordered = sorted(labels, key=(lambda label: (float(label), label)) if numeric else None)
        return {label: rank for rank, label in enumerate(ordered)}
    ranks = {label_of(value): rank for rank, value in enumerate(order[listed])}
    if len(ranks) < len(order[listed]):
        raise InputError(f"The levels of '{listed}' list a label twice.", ("levels", listed))
    if left_out := sorted(labels - set(ranks)):
        message = f"The levels of '{listed}' leave out {listing(left_out)}, which the data hold."
        raise InputError(message, ("levels", listed))
    return ranks


_TRUTHS = {"false", "true"}
