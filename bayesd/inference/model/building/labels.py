"""What only a whole model shows of its columns of text: which are numbers, and which are labels."""

from collections.abc import Sequence

import numpy as np

from bayesd.inference.graph.nodes import Codes, Matches, Numbers, walk
from bayesd.inference.model.model import Model
from bayesd.inference.tables.column import Column
from bayesd.inference.tables.spelling import MOST_GROUPS, second_spelling
from bayesd.inference.tables.table import Table
from bayesd.schemas.errors import InputError
from bayesd.schemas.fit import Levels


def settle_labels(model: Model, levels: Levels) -> dict[str, Column]:
    """Returns, as numbers, the columns that came in quotes and that the model uses only so.

    Raises `InputError` for a label that is spelt in two ways.
    """
    table = model.table
    texts = {name for name in model.columns if table[name].labels}
    if not texts:
        return {}
    as_numbers: set[str] = set()
    # Columns that index one vector, such as home and away, must agree with each other too.
    together: dict[object, dict[str, None]] = {}
    for node in walk(model.nodes):
        if isinstance(node, Numbers):
            as_numbers.update(node.columns)
        elif isinstance(node, Codes):
            for place, name in enumerate(node.columns):
                together.setdefault((id(node.factor), place), {})[name] = None
        elif isinstance(node, Matches):
            together[node.columns] = dict.fromkeys(node.columns)
    for names in dict.fromkeys(map(tuple, together.values())):
        if texts & {*names} and not any(n in levels or table[n].verbatim for n in names):
            _require_one_spelling(table, names)
    quoted = [n for n in as_numbers.difference(*together.values()) if table[n].numbers is None]
    return {name: Column(table.numbers(name)) for name in quoted}


def _require_one_spelling(table: Table, names: Sequence[str]) -> None:
    if any(len(table[name].categories[1]) > MOST_GROUPS for name in names):
        return
    pair = second_spelling(dict.fromkeys(label for name in names for label in table[name].held))
    if pair is None:
        return
    (_, name, rows, rare), (*_, usual) = sorted(_whereabouts(table, names, each) for each in pair)
    raise InputError(
        f"In column '{name}', '{rare[:60]}' in {table.name_rows(np.array(rows))} looks like "
        f"another spelling of '{usual[:60]}'. Spell them alike or, if they differ, list the "
        "column's labels in 'levels'.",
        ("data", name, rows[0]),
    )


def _whereabouts(table: Table, names: Sequence[str], label: str) -> tuple[int, str, list[int], str]:
    """How many rows hold a label, in the first column that does; that column; and those rows."""
    name = next(name for name in names if label in table[name].held)
    codes, labels = table[name].categories
    rows = table.rows_where(np.atleast_1d(codes == labels.index(label)))
    return len(rows), name, rows.tolist(), label
