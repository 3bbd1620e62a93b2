"""Parquet, whose columns come with their types."""

import base64
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bayesd.inference.tables.table import Table, table_from
from bayesd.reading import typed
from bayesd.reading.unpacking import CELL_BYTES, refuse_expansion
from bayesd.schemas.datasets import ReadOptions
from bayesd.schemas.errors import InputError
from bayesd.schemas.limits import Limits


def read_parquet(content: bytes, options: ReadOptions, limits: Limits) -> Table:
    try:
        file = pq.ParquetFile(pa.BufferReader(content))
        _measure(file, limits)
        schema, cells = file.schema_arrow, _usable_cells(content, file.schema_arrow, limits)
        return table_from(typed.read_columns(schema, cells, _declared_categories(file), options))
    except (pa.ArrowException, IndexError, OSError, ValueError) as error:
        raise InputError(f"The Parquet file is damaged: {error}") from None


def _usable_cells(content: bytes, schema: Any, limits: Limits) -> dict[str, Any]:
    flat = [each.name for each in schema if not typed.is_nested(each.type)]
    tables = [_load(content, list(dict.fromkeys(flat)), limits)]
    if lists := [each.name for each in schema if typed.is_matrix(each.type)]:
        tables.append(_load_by_batch(content, list(dict.fromkeys(lists)), limits))
    return {n: c for own in tables for n, c in zip(own.column_names, own.columns, strict=True)}


def _declared_categories(file: Any) -> dict[str, typed.Declaration]:
    """Arrow restores categories only of text, so those of numbers are in the writer's schema."""
    notes = file.metadata.metadata or {}
    schema = file.schema_arrow
    if written := notes.get(b"ARROW:schema"):
        schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(written)))
    return typed.declared_categories(schema, *notes)


def _measure(file: Any, limits: Limits) -> None:
    """From the row groups alone: asking about a damaged column chunk ends the process."""
    metadata = file.metadata
    groups = [metadata.row_group(place) for place in range(metadata.num_row_groups)]
    rows = sum(abs(group.num_rows) for group in groups)
    typed.require_shape(rows, metadata.num_columns, limits)
    widths = (file.schema.column(place).length for place in range(metadata.num_columns))
    refuse_expansion(rows * sum(max(CELL_BYTES, width) for width in widths), limits)
    refuse_expansion(sum(group.total_byte_size for group in groups), limits)


def _load(content: bytes, names: list[str], limits: Limits) -> Any:
    try:
        # Read as a dictionary, a long label takes its room once, however many rows hold it.
        return pq.ParquetFile(pa.BufferReader(content), read_dictionary=names).read(names)
    except OSError as error:
        if "Not yet implemented" not in str(error):
            raise
    # Strings stored as differences cannot be, and nothing says how long they are.
    return _load_by_batch(content, names, limits)


def _load_by_batch(content: bytes, names: list[str], limits: Limits) -> Any:
    """For columns whose size shows only as they are read."""
    batches, size = [], 0
    for batch in pq.ParquetFile(pa.BufferReader(content)).iter_batches(256, columns=names):
        batches.append(batch)
        cells = sum(len(pc.list_flatten(each)) for each in batch if typed.is_nested(each.type))
        refuse_expansion(size := size + max(batch.nbytes, CELL_BYTES * cells), limits)
    return pa.Table.from_batches(batches)
