"""Reads a request's further `tables`: a square matrix over labels, or pairs of neighbours.

Each function raises `GraphError` for a table that is absent, or not of its kind.
"""

from collections.abc import Sequence

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.graph.nodes import GraphError
from bayesd.inference.language.syntax import Expression, Name
from bayesd.inference.model.building.scope import Scope
from bayesd.inference.numerics.graphs import Graph
from bayesd.inference.tables.spelling import is_numeral, label_of
from bayesd.inference.tables.table import Table
from bayesd.schemas.errors import did_you_mean

_LARGEST_SIDE = 3000
ROUNDING = 1e-4
"""In units of the largest entry or eigenvalue: what writing a matrix with few digits does to it."""


def named_table(scope: Scope, expression: Expression) -> tuple[str, Table]:
    """Returns the name that an expression is, and the further table of that name."""
    tables = scope.table.attached
    name = expression.name if isinstance(expression, Name) else "W"
    if not isinstance(expression, Name) or name not in tables:
        example = f""" Send it beside the data: "tables": {{"{name[:60]}": {{...}}}}."""
        raise GraphError(f"this needs the name of a table.{did_you_mean(name, tables) or example}")
    if faults := list(tables[name].unreadable.values()):
        raise GraphError(f"table '{name}' cannot be read. {faults[0]}")
    return name, tables[name]


def square_matrix(name: str, table: Table) -> tuple[list[str], Array]:
    """Returns the labels that name a table's columns, and its cells with the rows in that order.

    One more column, the first, may hold the label of each row.
    """
    names = list(table.columns)
    rows = table[names[0]].rows if names else None
    if (
        not rows
        or len(names) - rows not in (0, 1)
        or any(table[n].cells.shape != (rows,) for n in names)
    ):
        raise GraphError(f"table '{name}' must be square, with a column named by each label.")
    if rows > _LARGEST_SIDE:
        raise GraphError(f"table '{name}' is past the limit of {_LARGEST_SIDE:,} rows.")
    labels, columns = names[-rows:], [table[each].as_numbers for each in names[-rows:]]
    for label, cells in zip(labels, columns, strict=True):
        if cells is None or not np.isfinite(cells).all():
            raise GraphError(f"in table '{name}', column '{label}' must hold only numbers.")
    matrix = np.array(columns).T
    if len(names) == rows:
        return labels, matrix
    places = {label: row for row, label in enumerate(_labels(name, table, names[0]))}
    # A heading is text, while the same label down the side may have been read as a number.
    keys = [
        each if each in places or not is_numeral(each) else label_of(float(each)) for each in labels
    ]
    if places.keys() != set(keys):
        raise GraphError(f"the first column of table '{name}' must list the names of the others.")
    return labels, matrix[[places[key] for key in keys]]


def covariance(name: str, table: Table) -> tuple[list[str], Array]:
    """Returns the `square_matrix` of a table that is symmetric, with a positive diagonal."""
    labels, matrix = square_matrix(name, table)
    if np.abs(matrix - matrix.T).max() > ROUNDING * np.abs(matrix).max():
        raise GraphError(f"table '{name}' is no covariance, as it is not symmetric.")
    if not matrix.diagonal().min() > 0:
        raise GraphError(
            f"table '{name}' is no covariance, as its diagonal must be positive. Distances must "
            "first be turned into covariances."
        )
    return labels, (matrix + matrix.T) / 2


def neighbours(name: str, table: Table) -> list[tuple[str, str]]:
    """Returns the pairs of labels that two columns list, or that a square table marks with 1.

    A region that is listed with no neighbour is paired with itself.
    """
    if len(table.columns) == 2:
        first, second = (_labels(name, table, column) for column in table.columns)
        if len(first) != len(second):
            raise GraphError(f"the two columns of table '{name}' differ in length.")
        return [(a or b, b or a) for a, b in zip(first, second, strict=True) if a or b]
    try:
        labels, matrix = square_matrix(name, table)
    except GraphError:
        raise GraphError(f"table '{name}' must be two columns of neighbouring labels.") from None
    if not np.isin(matrix, (0, 1)).all() or (matrix != matrix.T).any():
        raise GraphError(f"as a square, table '{name}' must be symmetric, and hold only 0 and 1.")
    return [(labels[a], labels[b]) for a, b in np.argwhere(matrix + np.eye(len(matrix)))]


def graph_of(pairs: Sequence[tuple[str, str]], regions: Sequence[str]) -> Graph:
    """Returns the graph of some `neighbours`, whose vertices are these regions in their order."""
    places = {label: place for place, label in enumerate(regions)}
    ends = np.array([[places[label] for label in pair] for pair in pairs], dtype=int)
    edges = np.unique(np.sort(ends.reshape(-1, 2), axis=1), axis=0).T
    return Graph(len(regions), edges[:, edges[0] != edges[1]])


def _labels(name: str, table: Table, column: str) -> list[str]:
    """Empty where a cell is missing."""
    codes, labels = table[column].categories
    if codes.ndim != 1:
        raise GraphError(f"in table '{name}', column '{column}' needs one label in each row.")
    known = [*labels, ""]
    return [known[code] for code in np.where(table[column].missing(), -1, codes).tolist()]
