"""Weighted sums and means over groups of rows, within each draw."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from bayesd.inference.analysis.prediction.binding import MOST_VALUES, Binding
from bayesd.inference.arrays import Array, Shape
from bayesd.inference.model.building.missing import require_complete
from bayesd.inference.tables.factors import Level, combinations, factor_of
from bayesd.inference.tables.spelling import is_numeral, label_of
from bayesd.schemas.errors import InputError

type Shares = dict[int, list[Array]]
"""By group: an addend for each total."""


@dataclass(frozen=True)
class Totals:
    """The draws of some sums or means, for each group of rows."""

    keys: list[dict[str, str]]
    sizes: list[int]
    masses: Array | None
    """For means: the weight of each group's rows together."""
    draws: list[Array]
    """Each has the axes (groups, draws, *shape)."""

    @classmethod
    def joined(cls, addends: Sequence[Self]) -> Self:
        """Returns the totals over several sets of rows, whose draws are independent."""
        first = addends[0]
        levels = dict.fromkeys(tuple(key.values()) for own in addends for key in own.keys)
        ordered = list(levels) if len(levels) == len(first.keys) else sorted(levels, key=_natural)
        places = {level: place for place, level in enumerate(ordered)}
        sizes, masses = np.zeros((2, len(places)))
        draws = [np.zeros((len(places), *own.shape[1:])) for own in first.draws]
        for own in addends:
            at = np.array([places[tuple(key.values())] for key in own.keys])
            weights = np.ones(len(at)) if own.masses is None else own.masses
            sizes[at] += own.sizes
            masses[at] += weights
            for total, addend in zip(draws, own.draws, strict=True):
                total[at[weights > 0]] += (addend.T * weights).T[weights > 0]
        keys = [dict(zip(first.keys[0], level, strict=True)) for level in ordered]
        if first.masses is None:
            return cls(keys, sizes.astype(int).tolist(), None, draws)
        with np.errstate(all="ignore"):
            return cls(keys, sizes.astype(int).tolist(), masses, [(d.T / masses).T for d in draws])


def _natural(level: Level) -> list[tuple[float, str]]:
    return [(float(label) if is_numeral(label) else np.inf, label) for label in level]


@dataclass(frozen=True)
class RowGroups:
    """A partition of rows into groups, with each row's weight in its group's total."""

    keys: list[dict[str, str]]
    """Each group's labels, by column."""
    groups: Array
    """Each row's place in `keys`."""
    weights: Array
    masses: Array | None = None
    """For means: what each group's weights added up to, before they were scaled to 1."""

    @classmethod
    def of(
        cls,
        rows: Binding,
        by: Sequence[str],
        weights: str | None,
        stat: Literal["sum", "mean"],
        default: Array | None = None,
    ) -> Self:
        """Groups the rows by the columns `by`, for a weighted sum or mean.

        Unless `weights` names a column, the rows count by `default`, or else alike. Raises
        `InputError` for a missing cell, or a negative weight in a mean.
        """
        table = rows.table
        require_complete(table, [*by, weights] if weights else by)
        kinds, levels = combinations(table, by)
        order = _in_order(rows, by, levels)
        groups, levels = (
            np.broadcast_to(np.argsort(order)[kinds], rows.length),
            [levels[k] for k in order],
        )
        amounts = (
            table.numbers(weights)
            if weights
            else np.ones(rows.length)
            if default is None
            else default
        )
        if weights and stat == "mean" and (amounts < 0).any():
            place = table.name_where(amounts < 0)
            message = f"The weights of a mean cannot be negative, as '{weights}' is in {place}."
            raise InputError(message, ("data", weights))
        keys = [dict(zip(by, level, strict=True)) for level in levels]
        if stat == "sum":
            return cls(keys, groups, amounts)
        masses = np.bincount(groups, amounts)
        with np.errstate(all="ignore"):
            return cls(keys, groups, amounts / masses[groups], masses)

    def totals(self, draws: list[Array]) -> Totals:
        """Returns what `zeros` gave, once all shares are added, with its groups."""
        return Totals(self.keys, self.sizes, self.masses, draws)

    @property
    def sizes(self) -> list[int]:
        """The number of rows in each group."""
        return np.bincount(self.groups).tolist()

    def zeros(self, draws: int, shapes: Sequence[Shape]) -> list[Array]:
        """Returns a total of zero for each shape, with the axes (groups, draws, *shape).

        Raises `InputError` past `MOST_VALUES`.
        """
        values = len(self.keys) * draws * sum(int(np.prod(shape)) for shape in shapes)
        if values > MOST_VALUES:
            raise InputError(
                f"{len(self.keys):,} groups need {values:,} values, past the limit of "
                f"{MOST_VALUES:,}. Send fewer groups at a time.",
                ("by",),
            )
        return [np.zeros((len(self.keys), draws, *shape)) for shape in shapes]

    def shares(self, at: slice, *blocks: Array) -> Shares:
        """Returns what the blocks of a run of rows add to each group's totals."""
        groups, weights, found = self.groups[at], self.weights[at], {}
        for group in (present := set(groups.tolist())):
            own = slice(None) if len(present) == 1 else groups == group
            found[group] = [np.einsum("r,r...->...", weights[own], block[own]) for block in blocks]
        return found


def _in_order(rows: Binding, by: Sequence[str], levels: Sequence[Level]) -> list[int]:
    """The places of the groups: as the fit's `levels` list them, and otherwise sorted."""
    ranks = []
    for name in by:
        listed = map(label_of, rows.population.view.task.recipe.levels.get(name, ()))
        others = (label for (label,) in factor_of(name, rows.table, [(name,)], {}).levels)
        ranks.append({label: rank for rank, label in enumerate(dict.fromkeys([*listed, *others]))})
    return sorted(range(len(levels)), key=lambda k: list(map(dict.__getitem__, ranks, levels[k])))


def add_shares(totals: Sequence[Array], shares: Shares) -> None:
    """Adds what a run of rows contributes to the totals, in place."""
    with np.errstate(all="ignore"):
        for group, own in shares.items():
            for total, share in zip(totals, own, strict=True):
                total[group] += share
