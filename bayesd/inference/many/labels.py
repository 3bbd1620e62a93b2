"""The label of a part, and the other ways in which a request may spell it."""

import csv
from collections.abc import Sequence

from bayesd.inference.tables.column import Column
from bayesd.inference.tables.factors import quoted
from bayesd.inference.tables.spelling import by_value, is_numeral, tidy


def part_label(level: Sequence[str]) -> str:
    """Returns the label in one column as it is, and those in several as a line of CSV."""
    return level[0] if len(level) == 1 else ",".join(map(quoted, level))


def respelt(text: str, columns: Sequence[Column]) -> str:
    """Returns a part's label as these fitted columns write their dates, truths and numbers.

    Text has one spelling only: 'A' is not 'a', nor '007' '7'.
    """
    try:
        level = [text] if len(columns) == 1 else next(csv.reader([text], skipinitialspace=True))
    except csv.Error:
        return text
    if len(level) != len(columns):
        return text
    return part_label([*map(_as_in, map(tidy, level), columns)])


def _as_in(label: str, column: Column) -> str:
    is_number = column.numbers is not None and not column.calendar and is_numeral(label)
    return by_value(label) if is_number else column.label_of(label)
