"""Rows with a missing value are refused or, on request, dropped, unless the value is inferred."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Literal, TypeGuard

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.language.syntax import Call, Expression, Name, Source
from bayesd.inference.model.building.bases import BASES
from bayesd.inference.model.building.categories import CATEGORY_CALLS
from bayesd.inference.model.building.timing import lagged_names
from bayesd.inference.tables.table import Table
from bayesd.schemas.errors import InputError

type Missing = Literal["error", "drop"]
type Excused = Mapping[str, str]
"""Columns that may have gaps, each in the rows where the named response has them: the response
itself, and the column of its errors."""

TRUE_VALUE_CALLS = ("mi", "me")
_OF_DATA_ALONE = {*BASES, *CATEGORY_CALLS, "smooth", "waves", "mo", "steps"}
_NONE: Excused = MappingProxyType({})
_REMEDY = (
    ' Fill them in, or send "missing": "drop". A response or a numeric predictor, unlike '
    "other columns, can be inferred: give it a formula, as in 'x | mi() ~ z', and write mi(x) "
    "where it is a predictor."
)


def true_value_calls(expression: Expression) -> Iterator[tuple[Call, Name]]:
    """Yields each `mi(x)` and `me(x, ...)` in an expression, with the name of its column."""
    for part in expression.walk():
        match part:
            case Call(function, (Name() as name, *_)) if function in TRUE_VALUE_CALLS:
                yield part, name


def needs_known_values(call: Expression) -> TypeGuard[Call]:
    """Whether it calls a basis, or another function that learns from whole columns of the data."""
    return isinstance(call, Call) and call.function in _OF_DATA_ALONE


def cannot_infer(source: Source, name: Name, user: str) -> InputError:
    """Returns the error that a part of a model cannot take a column's inferred values."""
    true = f"mi({source.quote(name)})"
    return source.error(
        f"{user} needs every value of '{name.name}' to be known. A number can enter as {true}, and "
        f'bend by I({true}^2). Or use the column as it is, with no mi(), and "missing": "drop".',
        name.start,
    )


def refuse_plain_use(
    source: Source, expression: Expression, names: Sequence[Name], incomplete: Collection[str]
) -> None:
    """Raises `InputError` if one of an expression's `names` is an incomplete column, not in mi."""
    wrapped = {name.start for _, name in true_value_calls(expression)}
    for name in names:
        if name.name in incomplete and name.start not in wrapped:
            written = source.quote(name)
            for call in expression.walk():
                if needs_known_values(call) and any(name is own for own in call.names):
                    raise cannot_infer(source, name, f"{call.function}()")
            own_lag = (
                " A response cannot read its own gaps by a lag: leave out its mi() and send "
                '"missing": "drop", or use ar(), which passes over gaps.'
            )
            raise source.error(
                f"'{name.name}' has missing values, which the model infers. To use them, write "
                f"mi({written}) in place of {written}."
                + own_lag
                * (id(name) in lagged_names(expression)),
                name.start,
            )


def complete_rows(
    table: Table, columns: Sequence[str], missing: Missing, excused: Excused = _NONE
) -> tuple[Table, list[int]]:
    """Returns the table to fit, and the numbers of the rows that were dropped from it.

    Raises `InputError` for a missing value in these columns, unless it is excused or `missing` is
    "drop".
    """
    gaps = table.gaps(columns)
    for name in filter(gaps.__contains__, excused):
        if table[name].rows and table[name].rows == table[excused[name]].rows:
            gaps[name] = gaps[name][~table[excused[name]].missing()[gaps[name]]]
    gaps = {name: rows for name, rows in gaps.items() if len(rows)}
    if missing == "drop":
        return _without(table, gaps)
    _refuse(table, gaps, _REMEDY)
    return table, []


def require_complete(table: Table, columns: Sequence[str], remedy: str = "") -> None:
    """Raises `InputError`, naming rows and ending in `remedy`, if these columns lack a value."""
    _refuse(table, table.gaps(columns), remedy)


def _refuse(table: Table, found: Mapping[str, Array], remedy: str = "") -> None:
    if gaps := {name: table.original(rows, table[name].rows) for name, rows in found.items()}:
        name, rows = next(iter(gaps.items()))
        places = "; ".join(
            f"'{name}' in {table.name_rows(rows)}" for name, rows in list(gaps.items())[:8]
        )
        raise InputError(
            f"Values are missing: column {places}.{remedy}", ("data", name, int(rows[0]))
        )


def _without(table: Table, gaps: Mapping[str, Array]) -> tuple[Table, list[int]]:
    """Refuses a single value, columns that differ in length, and dropping every row."""
    _refuse(table, {name: rows for name, rows in gaps.items() if table[name].rows is None})
    lengths = {len(table[name].cells) for name in gaps}
    if len(lengths) > 1:
        _refuse(table, gaps, " They cannot be dropped, as these columns differ in length.")
    if not gaps:
        return table, []
    length = lengths.pop()
    dropped = np.unique(np.concatenate(list(gaps.values())))
    if len(dropped) == length:
        _refuse(table, gaps, " No row would be left.")
    return table.take(np.delete(np.arange(length), dropped), length), dropped.tolist()
