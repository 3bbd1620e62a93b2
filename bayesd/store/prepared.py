"""Statements that every job runs, at a third of the usual cost.

Around a statement that SQLite runs in microseconds, SQLAlchemy's execution takes half a
millisecond. So there, SQLAlchemy compiles it and converts its values, and the driver runs it.
"""

import sqlite3
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import sqlalchemy as sa
from sqlalchemy.sql.dml import UpdateBase

type Statement = sa.Select[*tuple[Any, ...]] | UpdateBase


def run(engine: sa.Engine, statement: Statement, **parameters: Any) -> Sequence[Sequence[Any]]:
    """For a statement that is built once, returns rows, and has no list among its parameters."""
    if engine.dialect.name != "sqlite":
        with engine.connect() as connection:
            return connection.execute(statement, parameters).all()
    sql, arguments, converted = _prepare(statement, engine.dialect, tuple(parameters))
    try:
        pooled = engine.raw_connection()
        try:
            rows = pooled.cursor().execute(sql, arguments(parameters)).fetchall()
        finally:
            pooled.close()
    except sqlite3.Error as error:
        raise sa.exc.DBAPIError.instance(sql, None, error, sqlite3.Error) from error
    return [converted(row) for row in rows]


@lru_cache(100)
def _prepare(
    statement: Statement, dialect: sa.Dialect, names: tuple[str, ...]
) -> tuple[str, Callable[[dict[str, Any]], list[Any]], Callable[[Sequence[Any]], list[Any]]]:
    compiled = statement.compile(dialect=dialect, column_keys=list(names))
    binds = [(name, compiled.binds[name]) for name in compiled.positiontup or ()]
    writers = [bind.type.dialect_impl(dialect).bind_processor(dialect) for _, bind in binds]
    readers = [
        column.type.dialect_impl(dialect).result_processor(dialect, None)
        for column in statement.exported_columns
    ]

    def arguments(parameters: dict[str, Any]) -> list[Any]:
        values = [parameters[name] if bind.required else bind.value for name, bind in binds]
        return _convert(values, writers)

    return compiled.string, arguments, lambda row: _convert(row, readers)


def _convert(values: Sequence[Any], converters: Sequence[Callable[[Any], Any] | None]) -> list[Any]:
    pairs = zip(values, converters, strict=True)
    return [convert(value) if convert else value for value, convert in pairs]
