"""Finds the levels of each labelled vector: those of all the columns that index it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.graph import algebra
from bayesd.inference.graph.budget import charge
from bayesd.inference.graph.nodes import GraphError, Node, RowInput, fixed_inputs, walk
from bayesd.inference.language import syntax
from bayesd.inference.language.syntax import Expression, offer
from bayesd.inference.model.building.expressions import Placed
from bayesd.inference.model.building.maps import with_regions
from bayesd.inference.model.building.outline import Definition, Outline
from bayesd.inference.model.building.relatives import with_relatives
from bayesd.inference.model.building.scope import Scope
from bayesd.inference.tables.factors import Contrasts, Factor, factor_of, fixed_factor
from bayesd.inference.tables.names import source_of
from bayesd.inference.tables.table import Table
from bayesd.schemas.errors import listing

type Groups = tuple[str, ...]


@dataclass(frozen=True)
class GroupIndex:
    """The index on the left of a statement, such as `school` in `effect[school] ~ ...`."""

    columns: Groups
    factor: Factor
    scope: Scope

    def leads(self, node: Node) -> bool:
        """Whether a value is a bare vector over these levels, and so has their axis already."""
        return not node.rows and node.factors.get(-node.rank) == self.factor

    def spread(self, node: Node) -> Node:
        """Returns a derived value once for each level, along a labelled first axis."""
        if node.rows:
            node = self.by_level(node)
        elif not self.leads(node):
            node = algebra.broadcast(node, (len(self.factor.levels), *node.shape))
        return algebra.labelled(node, {**node.factors, -node.rank: self.factor})

    def by_level(self, node: Node) -> Node:
        """Returns a value with rows as one entry for each level, from that level's first row.

        Raises `GraphError` if a level has no row, or the data differ within a level.
        """
        factor, table = self.factor, self.scope.table
        if isinstance(factor, Contrasts) or not all(name in table for name in self.columns):
            raise GraphError(f"no row can give a value to each level of '{factor.name}'.")
        codes = factor.codes(table, self.columns)
        algebra.common_rows([node, Node(rows=len(codes))])
        present, first = np.unique(codes, return_index=True)
        if len(present) < len(factor.levels):
            absent = listing(np.delete(factor.labels, present))
            raise GraphError(
                f"no row of '{factor.name}' holds {absent}, whose value is needed here."
            )
        for reading in fixed_inputs(node):
            self._require_constant(reading, codes, first)
        return self.scope.whole(node, first)

    def _require_constant(self, reading: Node, codes: Array, first: Array) -> None:
        cells = self.scope.cells(reading).reshape(len(codes), -1)
        if (differs := (cells != cells[first][codes]).any(axis=1)).any():
            row = int(np.argmax(differs))
            pair = self.scope.table.original(np.array([first[codes[row]], row]), len(codes))
            columns = [c for n in walk([reading]) if isinstance(n, RowInput) for c in n.columns]
            subject = f"column '{columns[0]}'" if columns else "this value"
            raise GraphError(
                f"{subject} must be constant within each level of '{self.factor.name}', but "
                f"differs within '{self.factor.labels[codes[row]]}': see "
                f"{self.scope.table.name_rows(pair)}."
            )


def find_groupings(outline: Outline, scope: Scope) -> dict[str, GroupIndex]:
    """Returns the index of each value that is declared with one, by the value's name.

    Columns that index the same vectors share one factor. Raises `InputError` for an index that is
    no column.
    """
    table = scope.table
    is_open = any(each.groups and not each.references for each in outline.named.values())
    linked = _linked_columns(outline) if is_open else {}
    shared: dict[Groups, Factor] = {}
    levels = with_relatives(with_regions(outline.named.values(), scope), outline, linked, scope)
    groupings = {}
    for name, definition in outline.named.items():
        if not (groups := definition.groups):
            continue
        family = [groups] if definition.references else linked[groups]
        uses = [each for each in family if all(column in table for column in each)]
        if not uses:
            raise _no_such_column(definition, table)
        if definition.references:
            factor = _fixed(definition, scope)
        elif (known := shared.get(groups)) is None:
            factor = factor_of("_".join(groups), table, uses, levels)
            shared |= dict.fromkeys(family, factor)
        else:
            factor = known
        groupings[name] = GroupIndex(groups, factor, scope)
    return groupings


def _fixed(definition: Definition, scope: Scope) -> Factor:
    with Placed(definition.statement.source, 0):
        charge("work", 10 * sum(scope.table[name].cells.size for name in definition.groups))
        return fixed_factor(scope.table, definition.groups, definition.references, scope.levels)


def _linked_columns(outline: Outline) -> dict[Groups, list[Groups]]:
    """For each declared index, all the columns that index the same vectors."""
    linked = {d.groups: [d.groups] for d in outline.named.values() if d.groups}
    runs_over: dict[str, Groups] = {}

    def groups_of(expression: Expression) -> Groups:
        return next((runs_over[name] for name in _bare_names(expression) if name in runs_over), ())

    for definition in outline.in_order:
        right = definition.statement.right
        for index in right.walk():
            if isinstance(index, syntax.Index) and (declared := groups_of(index.base)):
                names = list(filter(None, map(syntax.as_name, index.items[: len(declared)])))
                if len(names) == len(declared) and all(map(outline.is_column, names)):
                    _link(linked, declared, tuple(name.name for name in names))
        is_open = definition.role in ("parameter", "derived") and not definition.references
        if is_open and (own := definition.groups or groups_of(right)):
            runs_over[definition.name] = own
    return linked


def _link(linked: dict[Groups, list[Groups]], first: Groups, second: Groups) -> None:
    if linked.get(second) is not linked[first]:
        family = linked[first]
        for groups in linked.get(second, [second]):
            family.append(groups)
            linked[groups] = family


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
    absent = next(source_of(name) for name in definition.groups if name not in table)
    hint = offer(absent, table.names) or " For a plain vector, give shape=."
    return definition.statement.source.error(f"the data have no column '{absent}'.{hint}")
