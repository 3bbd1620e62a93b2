"""The names of columns, and how a statement writes them."""

import re
from typing import Self


class DatePart(str):
    """`weekday(day)`: the name of a column that a table works out from a column of dates."""

    FUNCTIONS = ("weekday", "month", "year")
    function: str
    column: str

    @classmethod
    def of(cls, function: str, column: str) -> Self:
        part = cls(f"{function}({column})")
        part.function, part.column = function, column
        return part


def source_of(name: str) -> str:
    """The column that the data must hold for it."""
    return name.column if isinstance(name, DatePart) else name


def spell(name: str) -> str:
    """A name as a statement must write it."""
    if isinstance(name, DatePart):
        return f"{name.function}({spell(name.column)})"
    plain = re.fullmatch(r"[^\W\d]\w*", name) and name not in ("and", "or", "not")
    return name if plain else f"`{name.replace('`', '``')}`"
