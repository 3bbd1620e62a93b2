"""JSON files. They say what is a number and what is text, as the `data` of a request does."""

import re
from dataclasses import replace

import orjson
import pyarrow as pa

from inference.model.table import Column, Table, read_json
from inference.reading.cells import label_column
from inference.reading.layout import tidy
from schemas.errors import InputError
from schemas.limits import Limits


def read_records(content: bytes, limits: Limits) -> Table:
    table = read_json(_parse_json(content), limits)
    return replace(table, columns={name: _tidied(each) for name, each in table.columns.items()})


def _tidied(column: Column) -> Column:
    labels = tuple(map(tidy, column.labels))
    if labels == column.labels and "" not in labels:
        return column
    return label_column(pa.array([*labels, ""]), column.cells, {""})


def _parse_json(content: bytes) -> object:
    if re.match(rb"\s*\{[^\n]*\}\s*\n\{", content[:100_000]):  # JSON Lines: a record on each line.
        content = b"[%s]" % re.sub(rb"\}[ \r]*\n(?=\s*\{)", b"},\n", content)
    try:
        return orjson.loads(content)
    except orjson.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        found = error.doc[error.pos : error.pos + 12].partition("\n")[0]
        hint = " Write null for a missing value." * found.startswith(("NaN", "Inf", "-Inf"))
        message = f"The file is not JSON: {error.msg}, at {place} ('{found}').{hint}"
        raise InputError(message) from None
