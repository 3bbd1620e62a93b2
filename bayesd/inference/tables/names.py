"""The names of columns, and how a statement writes them."""

import re
from typing import Self


class DatePart(str):
    """The name of a column that a table derives from a column of dates, such as `weekday(day)`."""

    FUNCTIONS = ("weekday", "month", "year")
    function: str
    column: str

    @classmethod
    def of(cls, function: str, column: str) -> Self:
        """Returns the name for one of `FUNCTIONS` applied to a column."""
        part = cls(f"{function}({column})")
        part.function, part.column = function, column
        return part


def source_of(name: str) -> str:
    """Returns the column that the data must hold for a name: its own, or a date part's dates."""
    return name.column if isinstance(name, DatePart) else name


def spell(name: str) -> str:
    """Returns a column's name as a statement must write it, in backticks unless it is plain."""
    if isinstance(name, DatePart):
        return f"{name.function}({spell(name.column)})"
    plain = re.fullmatch(r"[^\W\d]\w*", name) and name not in ("and", "or", "not")
    return name if plain else f"`{name.replace('`', '``')}`"
