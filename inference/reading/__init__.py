"""Tables from files. The libraries that read them are large, and load with the first upload."""

import numpy as np
import orjson

from inference.model.table import Column, Table, read_json
from schemas.datasets import Contents, DatasetColumn, ReadOptions
from schemas.limits import Limits

_EXAMPLES = 3


def read_table(content: bytes, options: ReadOptions, limits: Limits) -> Table:
    """The table in a file, whose format is told from its first bytes."""
    if content.lstrip().startswith((b"{", b"[")):
        return read_json(orjson.loads(content), limits)
    from pyarrow import BufferReader, csv

    parsing = csv.ParseOptions(delimiter=";" if options.delimiter == "semicolon" else ",")
    return read_json(csv.read_csv(BufferReader(content), parse_options=parsing).to_pydict(), limits)


def describe(table: Table) -> Contents:
    lengths = [column.rows or 1 for column in table.columns.values()]
    columns = [_describe(name, column) for name, column in table.columns.items()]
    return Contents(rows=max(lengths, default=0), columns=columns)


def _describe(name: str, column: Column) -> DatasetColumn:
    first = column.cells.ravel()[:1000]
    examples: list[float | str]
    if column.codes is None:
        examples = list(dict.fromkeys(first[np.isfinite(first)].tolist()))[:_EXAMPLES]
    else:
        codes = [code for code in dict.fromkeys(column.codes.ravel()[:1000].tolist()) if code >= 0]
        examples = [column.labels[code] for code in codes[:_EXAMPLES]]
    is_text = column.numbers is None or not set(column.labels) <= {"false", "true"}
    return DatasetColumn(
        name=name,
        type="text" if is_text else "boolean" if column.labels else "number",
        missing=int(column.missing().sum()),
        levels=len(column.labels) if is_text else None,
        examples=examples,
    )
