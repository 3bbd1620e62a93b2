"""Settles which columns order a table's rows in time, and separate its series."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from bayesd.inference.graph.nodes import GraphError, Node
from bayesd.inference.language.syntax import Call, Expression, Name, Source, Statement
from bayesd.inference.tables.table import Table
from bayesd.inference.tables.timeline import Timeline, require_even_scale
from bayesd.schemas.errors import InputError, did_you_mean

# These only suggest their column, since an hour of the day has a season but orders no rows.
_SUGGESTING = ("trend", "season")


class Claim(NamedTuple):
    """A place in a model that names the column of the time, or of the series."""

    source: Source
    role: str
    """`time`, `series`, or one of the functions that suggest a time."""
    column: Expression


def suggestions(source: Source, expression: Expression) -> Iterator[Claim]:
    """Yields the columns of the calls of `trend` and `season` in an expression."""
    for call in expression.walk():
        if isinstance(call, Call) and call.function in _SUGGESTING and call.arguments:
            yield Claim(source, call.function, call.arguments[0])


def claims_of(statements: Iterable[Statement]) -> Iterator[Claim]:
    """Yields what statements say of the time and the series."""
    for statement in statements:
        yield from suggestions(statement.source, right := statement.right)
        for key, value in right.keywords if isinstance(right, Call) else ():
            if key in ("time", "series") and "~" in statement.kind:
                yield Claim(statement.source, key, value)


def timed(table: Table, time: str | None, series: str | None, claims: Iterable[Claim]) -> Table:
    """Returns the table with the `time` and `series` that a request gives, or its model implies.

    Raises `InputError` for a column that the table lacks, or if two disagree.
    """
    found: dict[str, str] = {}
    for role, name in (("time", time), ("series", series)):
        if name is not None and name not in table:
            hint = did_you_mean(name, table.names)
            raise InputError(f"The data have no column '{name}'.{hint}", (role,))
        found |= {} if name is None else {role: name}
    for source, role, column in claims:
        if not isinstance(column, Name) or column.name not in table:
            continue
        if found.setdefault(role, column.name) != column.name and role not in _SUGGESTING:
            fault = f"a model has one column for its {role}, and that is '{found[role]}'."
            raise source.error(fault, column.start)
    time = next((found[role] for role in ("time", *_SUGGESTING) if role in found), None)
    if "series" in found and time in (None, found["series"]):
        raise InputError("'series' needs 'time', another column that orders each one.", ("time",))
    if time:
        require_even_scale(table, time)
    return replace(table, time=time, series=found.get("series")) if time else table


def lagged_names(expression: Expression) -> set[int]:
    """Returns the ids of the names that an expression reads from earlier steps."""
    calls = (
        part for part in expression.walk() if isinstance(part, Call) and part.function == "lag"
    )
    return {id(name) for call in calls for source in call.arguments[:1] for name in source.names}


def timeline_for(needs: str, table: Table, *nodes: Node, shared: bool = False) -> Timeline:
    """Returns a table's timeline. Raises `GraphError` if it has none, or the nodes other rows."""
    if not table.time:
        raise GraphError(
            f'{needs} needs the column that orders the rows. Name it in the request: "time": '
            '"date". If they are simply in order, add a column that numbers them.'
        )
    timeline = Timeline.of(table, shared=shared)
    for node in nodes:
        if node.rank or node.rows not in (None, len(timeline.steps)):
            fault = f"one number for each row of '{table.time}', not {node.describe()}"
            raise GraphError(f"{needs} takes {fault}.")
    return timeline
