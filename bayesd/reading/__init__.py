"""Tables from files. The libraries that read them are large, and load with the first upload."""

import re
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from bayesd.inference.tables.dating import with_dates, with_order_applied
from bayesd.inference.tables.table import Column, Table, read_json
from bayesd.reading.annotated import AnnotatedTable
from bayesd.reading.formats import refuse_foreign
from bayesd.reading.profiles import family_for, labels_of
from bayesd.reading.unpacking import gunzipped
from bayesd.schemas.datasets import MOST_READ_ROWS, Contents, DatasetColumn, ReadOptions, ReadTable
from bayesd.schemas.errors import InputError
from bayesd.schemas.limits import Limits

_EXAMPLES = 3
# With a comment or a code fence above it, JSON is still better refused as JSON than read as CSV.
_JSON = re.compile(rb'(?:(?://|```)[^\n]*\n)*\s*(?:\{\s*["\'}/]|\[\s*[\[{\]/])')


def read_table(content: bytes, options: ReadOptions, limits: Limits) -> Table:
    """The table in a file, whose format is told from its first bytes."""
    table = _read(content, options, limits)
    if not table.columns:
        raise next(iter(table.unreadable.values()), InputError("The file holds no columns."))
    return replace(table, dates=options.dates)


def _read(content: bytes, options: ReadOptions, limits: Limits) -> Table:
    from bayesd.reading.delimited import as_utf8, read_delimited
    from bayesd.reading.raw_table import parse_table

    if content.startswith(b"\x1f\x8b"):
        content = gunzipped(content, limits)
    refuse_foreign(content)
    if content.startswith((b"ARROW1\0\0", b"\xff" * 4)):
        from bayesd.reading.arrow import read_arrow

        return read_arrow(content, options, limits)
    if content.startswith(b"PAR1\x15"):
        from bayesd.reading.parquet import read_parquet

        return read_parquet(content, options, limits)
    if content.startswith(b"PK\x03\x04"):
        from bayesd.reading.workbook import read_workbook

        return parse_table(read_workbook(content, options, limits), options, limits)
    content = as_utf8(content, options.encoding)
    if _JSON.match(content, 0, 10_000):
        from bayesd.reading.records import parse_records

        for name in ("na", "text", "number"):
            if getattr(options, name):
                raise InputError(
                    f"A JSON file says itself what is missing (null), a label (in quotes) or a "
                    f"number. Write its cells so, and leave out {name}=.",
                    (name,),
                )
        return read_json(parse_records(content), limits)
    return parse_table(read_delimited(content, options, limits), options, limits)


def describe(table: Table) -> Contents:
    lengths = [column.rows or 1 for column in table.columns.values()]
    notes = table.notes if isinstance(table, AnnotatedTable) else {}
    table, faults = with_dates(table)
    columns = [_describe(name, c) for name, c in table.columns.items() if name not in faults]
    columns += [
        DatasetColumn(name=name, type="unreadable", missing=0, examples=[], problem=error.message)
        for name, error in (faults | {**table.unreadable}).items()
    ]
    for column in columns:
        column.note = notes.get(column.name)
    return Contents(rows=max(lengths, default=0), columns=columns)


def as_data(table: Table) -> ReadTable:
    """Returns a table described, and as `data` that mean the same. Raises `InputError` if long."""
    if (rows := max(column.rows or 1 for column in table.columns.values())) > MOST_READ_ROWS:
        raise InputError(
            f"The file's {rows:,} rows are past the limit of {MOST_READ_ROWS:,} that are sent "
            "back. Split it, or store it with POST /datasets."
        )
    data = {name: cells_of(column) for name, column in with_order_applied(table).columns.items()}
    return ReadTable(rows=rows, columns=describe(table).columns, data=data)


def cells_of(column: Column) -> Any:
    """Returns a column's cells for JSON: its labels if it has them, and else its numbers."""
    if column.codes is None:
        return column.cells.tolist()
    label = np.frompyfunc(lambda code: column.labels[code] if code >= 0 else None, 1, 1)
    return np.asarray(label(column.codes)).tolist()


def examples_of(column: Column) -> list[float | str]:
    """Returns a column's first few distinct values."""
    first = column.local.cells.ravel()[:1000]
    examples: list[float | str]
    if column.codes is None:
        examples = list(dict.fromkeys(first[np.isfinite(first)].tolist()))[:_EXAMPLES]
        examples = [*column.calendar.labels(np.array(examples))] if column.calendar else examples
    else:
        codes = [code for code in dict.fromkeys(column.codes.ravel()[:1000].tolist()) if code >= 0]
        examples = [column.labels[code] for code in codes[:_EXAMPLES]]
    return examples


def _describe(name: str, column: Column) -> DatasetColumn:
    labels = labels_of(column)
    is_text = column.numbers is None or (bool(column.labels) and not column.is_boolean)
    kind: Literal["text", "boolean", "number"]
    kind = "text" if is_text else "boolean" if column.labels else "number"
    return DatasetColumn(
        name=name,
        type="date" if column.calendar else kind,
        missing=int(column.missing().sum()),
        levels=len(column.labels) if is_text else None,
        examples=examples_of(column),
        labels=labels,
        family=family_for(column, labels),
    )
