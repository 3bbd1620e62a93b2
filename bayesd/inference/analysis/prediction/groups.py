"""Whose group effects the rows of a request take: their own, a typical group's or a new one's."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.analysis.view.model import ModelView
from bayesd.inference.graph.nodes import Codes, Node, RowInput, walk
from bayesd.inference.tables.names import source_of
from bayesd.inference.tables.table import Table
from bayesd.schemas.errors import did_you_mean, listing
from bayesd.schemas.prediction import GroupChoice
from bayesd.schemas.results import Caution

type Key = tuple[str, ...]
"""The columns that name a grouping's levels."""


def key_of(codes: Codes) -> Key:
    """Returns the columns of an index, whether or not the rows hold them under their own names."""
    return tuple(name.strip() if name.endswith(" ") else name for name in codes.columns)


@dataclass(frozen=True)
class Groupings:
    """The indices by which a model's rows take group effects."""

    keys: tuple[Key, ...]
    columns: frozenset[str]
    """The columns that the model reads for nothing else, so that new rows may lack them."""
    mapped: frozenset[Key] = frozenset()
    """The regions of a map, which are all that there are."""

    @classmethod
    def of(cls, view: ModelView) -> Self:
        """Returns those of all responses, derived values and priors."""
        pooled = {id(each.node.factors[-each.node.rank]) for each in view.group_effects}
        fields = (
            own for own in view.model.variables.values() if own.columns and not own.prior_by_row
        )
        factors = (own.node.factors.get(-own.node.rank) for own in fields)
        maps = {id(factor) for factor in factors if factor and not factor.closed}
        if not pooled | maps:
            return cls((), frozenset())
        nodes = view.model.nodes
        nodes += [
            n for own in view.group_effects if own.prior_by_row for n in own.prior_by_row.nodes
        ]
        nodes += [n for own in view.model.imputations.values() for n in own.law.nodes]
        keys: dict[Key, bool] = {}
        others: set[str] = set()
        for node in walk(nodes):
            if isinstance(node, Codes) and id(node.factor) in pooled - maps:
                keys[node.columns] = False
            elif isinstance(node, RowInput):
                others.update(map(source_of, node.columns))
                if isinstance(node, Codes) and id(node.factor) in maps:
                    keys[node.columns] = True
        columns = frozenset(source_of(name) for key in keys for name in key) - others
        return cls(tuple(keys), columns, frozenset(key for key in keys if keys[key]))


@dataclass(frozen=True)
class Groups:
    """One request's choice for each grouping. By default all rows are of their own groups."""

    choices: Mapping[Key, GroupChoice] = field(default_factory=dict)
    unread: frozenset[str] = frozenset()
    """The grouping columns that the rows lack, or that do not matter."""
    asked: GroupChoice | None = None
    _names: tuple[str, ...] = ()
    _met: dict[Key, GroupChoice] = field(default_factory=dict)

    @classmethod
    def chosen(
        cls, view: FitView, table: Table, asked: GroupChoice | None, variable: str | None = None
    ) -> Self:
        """Returns the choice that was asked for, or else `new` where the rows lack a column.

        Groups whose levels are the values of `variable` are being compared, so they stay fitted.
        """
        groupings = view.remember("groupings", lambda: Groupings.of(view))
        optional = groupings.columns - {variable} if asked != "fitted" else frozenset()
        unread = frozenset(n for n in optional if asked == "typical" or n not in table)
        choices: dict[Key, GroupChoice] = {}
        for key in groupings.keys:
            if key in groupings.mapped or (key == (variable,) and variable in groupings.columns):
                choices[key] = "fitted"
            else:
                choices[key] = asked or ("new" if unread & {*map(source_of, key)} else "fitted")
        return cls(choices, unread, asked, tuple(table.names))

    @property
    def are_fitted(self) -> bool:
        """Whether every row takes the effects of its own groups."""
        return all(choice == "fitted" for choice in self.choices.values())

    def of(self, node: Node) -> GroupChoice:
        """Returns the choice for an index, and notes for the reply that it is used."""
        if not isinstance(node, Codes) or node.factor.closed or key_of(node) not in self.choices:
            return "fitted"
        return self._met.setdefault(key_of(node), self.choices[key_of(node)])

    def read(self, columns: Iterable[str]) -> list[str]:
        """Returns those of the columns that the rows must hold."""
        return [name for name in columns if source_of(name).strip() not in self.unread]

    def told(self) -> dict[str, Any]:
        """Returns the fields of `OfGroups`, for the groupings that have been used."""
        others = (choice for choice in self._met.values() if choice != "fitted")
        return {
            "groups": next(others, "fitted") if self._met else self.asked or "fitted",
            "groupings": {":".join(key): choice for key, choice in self._met.items()},
        }

    def cautions(self) -> list[Caution]:
        """Returns a warning if new groups were not asked for, as a column may only be misspelt."""
        lacking = sorted(self.unread & {source_of(name) for key in self._met for name in key})
        if self.asked or not lacking:
            return []
        hint = did_you_mean(lacking[0], self._names).replace("Did you mean", "Is it meant by")
        return [
            Caution(
                code="new_level",
                message=f"The rows lack {listing(map(repr, lacking))}, so they are of groups that "
                f"the fit has not seen.{hint}",
                remedy="Add the column for fitted groups, or set 'groups' to 'new' or 'typical'.",
            )
        ]
