"""Finds the levels of each labelled vector: those of all the columns that index it."""

from collections.abc import Iterator

from inference.language import syntax
from inference.language.syntax import Expression
from inference.model.building.outline import Definition, Outline
from inference.model.factors import Factor, factor_of
from inference.model.table import Table
from schemas.errors import did_you_mean
from schemas.fit import Levels

type Groups = tuple[str, ...]


def find_factors(outline: Outline, table: Table, order: Levels) -> dict[Groups, Factor]:
    """The factor for each index that is declared, such as `school` in `effect[school] ~ ...`."""
    linked: dict[Groups, list[Groups]] = {
        d.groups: [d.groups] for d in outline.named.values() if d.groups
    }
    runs_over: dict[str, Groups] = {}

    def groups_of(expression: Expression) -> Groups:
        return next((runs_over[name] for name in _bare_names(expression) if name in runs_over), ())

    for definition in outline.in_order():
        right = definition.statement.right
        for index in right.walk():
            if isinstance(index, syntax.Index) and (declared := groups_of(index.base)):
                names = [
                    item for item in index.items[: len(declared)] if isinstance(item, syntax.Name)
                ]
                if len(names) == len(declared) and all(map(outline.is_column, names)):
                    _link(linked, declared, tuple(name.name for name in names))
        if definition.role in ("parameter", "derived") and (
            own := definition.groups or groups_of(right)
        ):
            runs_over[definition.name] = own

    factors: dict[Groups, Factor] = {}
    for definition in outline.named.values():
        if definition.groups and definition.groups not in factors:
            family = linked[definition.groups]
            uses = [groups for groups in family if all(name in table for name in groups)]
            if not uses:
                raise _no_such_column(definition, table)
            factor = factor_of("_".join(definition.groups), table, uses, order)
            factors |= dict.fromkeys(family, factor)
    return factors


def _link(linked: dict[Groups, list[Groups]], first: Groups, second: Groups) -> None:
    family = list(dict.fromkeys(linked[first] + linked.get(second, [second])))
    linked.update(dict.fromkeys(family, family))


def _bare_names(expression: Expression) -> Iterator[str]:
    """The names whose labels an expression keeps: those that it neither indexes nor reduces."""
    pending = [expression]
    while pending:
        part = pending.pop()
        if isinstance(part, syntax.Name) and not part.in_data:
            yield part.name
        reduces = isinstance(part, syntax.Call) and part.function in ("sum", "mean", "sd")
        if not reduces and not isinstance(part, syntax.Index | syntax.Vector):
            pending.extend(part.children())


def _no_such_column(definition: Definition, table: Table) -> Exception:
    absent = next(name for name in definition.groups if name not in table)
    hint = did_you_mean(absent, table.names) or " For a plain vector, give shape=."
    return definition.statement.source.error(f"the data have no column '{absent}'.{hint}")
