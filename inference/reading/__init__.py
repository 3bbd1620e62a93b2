"""Tables from files. The libraries that read them are large, and load with the first upload."""

import re
from dataclasses import replace
from typing import Literal

import numpy as np

from inference.model.dating import with_dates
from inference.model.table import Column, Table, read_json
from schemas.datasets import Contents, DatasetColumn, ReadOptions
from schemas.errors import InputError
from schemas.limits import Limits

_EXAMPLES = 3
# With a comment or a code fence above it, JSON is still better refused as JSON than read as CSV.
_JSON = re.compile(rb'(?:(?://|```)[^\n]*\n)*\s*(?:\{\s*["\'}/]|\[\s*[\[{\]/])')
_OTHER_FORMATS = {
    (b"\x1f\x8b", b"BZh91", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"): "is compressed. Unpack it first",
    (b"\xd0\xcf\x11\xe0",): "is an xls workbook, or has a password. Save it as plain xlsx or CSV",
    (b"%PDF", b"<!DOCTYPE", b"<!doctype", b"<html", b"<?xml"): "is a document, not a table",
}
_FORM = re.compile(rb"--[^\n]*\nContent-Disposition: form-data", re.IGNORECASE)


def read_table(content: bytes, options: ReadOptions, limits: Limits) -> Table:
    """The table in a file, whose format is told from its first bytes."""
    table = _read(content, options, limits)
    if not table.columns:
        raise next(iter(table.unreadable.values()), InputError("The file holds no columns."))
    return replace(table, dates=options.dates)


def _read(content: bytes, options: ReadOptions, limits: Limits) -> Table:
    from inference.reading.delimited import as_utf8, read_delimited
    from inference.reading.grid import read_grid

    if content.startswith(b"PAR1\x15"):
        from inference.reading.parquet import read_parquet

        return read_parquet(content, options, limits)
    if content.startswith(b"PK\x03\x04"):
        from inference.reading.workbook import read_workbook

        return read_grid(read_workbook(content, options, limits), options, limits)
    for signatures, fault in _OTHER_FORMATS.items():
        if content.startswith(signatures):
            raise InputError(f"The file {fault}.")
    if _FORM.match(content):
        raise InputError("Send the file itself, not a form: curl --data-binary @FILE.")
    content = as_utf8(content, options.encoding)
    if _JSON.match(content, 0, 10_000):
        from inference.reading.records import parse_records

        return read_json(parse_records(content), limits)
    return read_grid(read_delimited(content, options, limits), options, limits)


def describe(table: Table) -> Contents:
    lengths = [column.rows or 1 for column in table.columns.values()]
    table, faults = with_dates(table)
    columns = [_describe(name, c) for name, c in table.columns.items() if name not in faults]
    columns += [
        DatasetColumn(name=name, type="unreadable", missing=0, examples=[], problem=error.message)
        for name, error in (faults | {**table.unreadable}).items()
    ]
    return Contents(rows=max(lengths, default=0), columns=columns)


def _describe(name: str, column: Column) -> DatasetColumn:
    first = column.cells.ravel()[:1000]
    examples: list[float | str]
    if column.codes is None:
        examples = list(dict.fromkeys(first[np.isfinite(first)].tolist()))[:_EXAMPLES]
        examples = [*column.calendar.labels(np.array(examples))] if column.calendar else examples
    else:
        codes = [code for code in dict.fromkeys(column.codes.ravel()[:1000].tolist()) if code >= 0]
        examples = [column.labels[code] for code in codes[:_EXAMPLES]]
    is_text = column.numbers is None or (bool(column.labels) and not column.is_boolean)
    kind: Literal["text", "boolean", "number"]
    kind = "text" if is_text else "boolean" if column.labels else "number"
    return DatasetColumn(
        name=name,
        type="date" if column.calendar else kind,
        missing=int(column.missing().sum()),
        levels=len(column.labels) if is_text else None,
        examples=examples,
    )
