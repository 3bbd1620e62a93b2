"""The balanced reference grid of estimated marginal means (Searle, Speed and Milliken 1980)."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesd.inference.analysis.prediction.binding import Binding, Population
from bayesd.inference.analysis.prediction.inputs import aligned
from bayesd.inference.analysis.row_inputs import row_inputs
from bayesd.inference.analysis.view.response import ResponseView
from bayesd.inference.arrays import Array
from bayesd.inference.graph.nodes import (
    Apply,
    Codes,
    Matches,
    Node,
    OffReference,
    columns_of,
    walk_rows,
)
from bayesd.inference.model.building.calls.times import Times
from bayesd.inference.tables.names import source_of
from bayesd.inference.tables.table import Column, Table
from bayesd.schemas.errors import InputError

_MOST_CELLS = 100_000


@dataclass(frozen=True)
class _Axis:
    """The values that some columns take together, and how much each counts."""

    columns: dict[str, Column]
    shares: Array


def balanced_grid(
    population: Population,
    response: ResponseView,
    nodes: Sequence[Node],
    by: Sequence[str],
    data: Table | None,
) -> tuple[Table, Array]:
    """Returns every combination of the levels that the nodes read, and the weight of each.

    A number is at its weighted mean, unless it has only two values or is in `by`. A column's levels
    or mean are those of `data` if that holds it. Raises `InputError` if the grid is too large.
    """
    model = population.model
    names = list(dict.fromkeys([*columns_of(*nodes), *by]))
    given = [name for name in names if data and name in data]
    axes = []
    for table, own in ((data, given), (model.table, [n for n in names if n not in given])):
        if table and own:
            rows = Binding(population, *aligned(population.model_view, table, own, response.name))
            rows.require([name for name in own if name not in model.imputations])
            weights = response.averaging_weights(rows if table is data else None)
            axes += _axes(
                rows.take(np.flatnonzero(weights)).table, weights[weights > 0], own, nodes, by
            )
    sizes = [len(axis.shares) for axis in axes]
    if (cells := math.prod(sizes)) > _MOST_CELLS:
        message = f"The balanced grid has {cells:,} cells, past the limit of {_MOST_CELLS:,}."
        raise InputError(
            f"{message} Use the grid 'rows', or fix some columns in 'data'.", ("grid",)
        )
    columns: dict[str, Column] = {}
    shares = np.ones(cells)
    for axis, places in zip(axes, np.indices(sizes).reshape(len(axes), cells), strict=True):
        columns |= {name: column.take(places) for name, column in axis.columns.items()}
        shares = shares * axis.shares[places]
    return replace(model.table, columns=columns, origins={}, lines=None), shares


def _axes(
    table: Table, weights: Array, names: Sequence[str], nodes: Sequence[Node], by: Sequence[str]
) -> list[_Axis]:
    labelled, numeric = _readings(nodes)
    axes, sets = [], []
    for name in names:
        parts = [each for each in labelled if source_of(each) == name]
        if name in by or name in parts or _has_two_values(table[name]):
            sets.append({name})
        elif not parts:
            axes.append(_Axis({name: _mean(table, name, weights)}, np.ones(1)))
        elif name in numeric:
            message = f"'{name}' is both a number and, as {parts[0]}, a category, so it cannot be"
            raise InputError(f"{message} balanced. Use the grid 'rows'.", ("grid",))
        else:
            sets.append(set(parts))
    # Of the columns that name groups together, only the combinations that occur are groups.
    indices = [each for each in row_inputs(*nodes) if isinstance(each, Codes)]
    for columns in (each.columns for each in indices if not each.factor.closed):
        if joined := [each for each in sets if each.intersection(columns)]:
            sets = [each for each in sets if each not in joined] + [set().union(*joined)]
    fixed = {name for each in indices if each.factor.closed for name in each.columns} | numeric
    return axes + [_levels(table, sorted(each), fixed) for each in sets]


def _readings(nodes: Sequence[Node]) -> tuple[set[str], set[str]]:
    """The columns that are read as labels or indices, and those that are read as numbers."""
    labelled, numeric = set[str](), set[str]()
    for reading in row_inputs(*nodes):
        # The mean of the times would stand at one arbitrary point of each season.
        is_label = isinstance(reading, Codes | OffReference | Matches | Times)
        (labelled if is_label else numeric).update(reading.columns)
    for node in walk_rows(nodes):
        if isinstance(node, Apply) and node.operation == "gather" and not node.operands[1].varies:
            labelled.update(name for each in row_inputs(node.operands[1]) for name in each.columns)
    return labelled, {source_of(name) for name in numeric}


def _has_two_values(column: Column) -> bool:
    return column.cells.ndim == 1 and len(np.unique(column.cells[~column.missing()])) == 2


def _mean(table: Table, name: str, weights: Array) -> Column:
    held = ~table[name].missing()
    mean = np.average(table.numbers(name)[held], axis=0, weights=weights[held])
    return Column(np.asarray(mean)[None], calendar=table[name].calendar)


def _levels(table: Table, names: Sequence[str], fixed: Collection[str]) -> _Axis:
    """The levels of `fixed` columns count alike, however many groups each of them holds."""
    held = np.flatnonzero(~np.any([table[name].missing() for name in names], axis=0))
    codes = np.column_stack([table[name].categories[0][held] for name in names])
    kinds, first = np.unique(codes, axis=0, return_index=True)
    outer = kinds * [name in fixed for name in names]
    _, places, counts = np.unique(outer, axis=0, return_inverse=True, return_counts=True)
    columns = {
        name: replace(table[name].take(held[first]), row_numbers=None)
        for name in map(source_of, names)
    }
    return _Axis(columns, 1 / counts[places.ravel()])
