"""Parquet, whose columns come with their types."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from inference.model.table import Column, Table, read_json
from inference.reading.cells import label_column, truth_column
from inference.reading.grid import require_columns, without_repeats
from inference.reading.layout import MOST_COLUMNS, tidy
from inference.reading.unpacking import CELL_BYTES, refuse_expansion
from schemas.datasets import ReadOptions
from schemas.errors import InputError
from schemas.limits import Limits

_EXACT_INTEGERS = 2**53
_PANDAS_INDEX = "__index_level_0__"


def read_parquet(content: bytes, options: ReadOptions, limits: Limits) -> Table:
    try:
        stored = _load(content, limits)
        names = [tidy(name) for name in stored.column_names]
        require_columns(options.text, names)
        columns, faults = {}, {}
        for name, cells in zip(names, stored.columns, strict=True):
            name = "row" if name == _PANDAS_INDEX else name
            try:
                columns[name] = _column(name, cells, options, limits)
            except InputError as error:
                faults[name] = error.with_traceback(None)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"The Parquet file is damaged: {error}") from None
    return without_repeats(Table(columns, faults), names)


def _load(content: bytes, limits: Limits) -> Any:
    metadata = pq.read_metadata(pa.BufferReader(content))
    groups = [metadata.row_group(place) for place in range(metadata.num_row_groups)]
    if not (rows := sum(group.num_rows for group in groups)):
        raise InputError("The file names its columns, but has no rows.")
    limits.enforce("max_rows", rows)
    if metadata.num_columns > MOST_COLUMNS:
        raise InputError(f"{metadata.num_columns:,} is past the limit of {MOST_COLUMNS:,} columns.")
    size, repeatable, is_prefixed = 0, [], False
    for place in range(metadata.num_columns):
        chunks = [group.column(place) for group in groups]
        width = max(CELL_BYTES, metadata.schema.column(place).length)
        size += sum(max(each.total_uncompressed_size, each.num_values * width) for each in chunks)
        encodings = {encoding for each in chunks for encoding in each.encodings}
        is_prefixed |= "DELTA_BYTE_ARRAY" in encodings
        if not encodings & {"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"}:
            repeatable.append(chunks[0].path_in_schema)
    refuse_expansion(size, limits)
    # Read as a dictionary, a long label takes its room once, however many rows hold it.
    file = pq.ParquetFile(pa.BufferReader(content), read_dictionary=repeatable)
    if not is_prefixed:
        return file.read()
    batches, size = [], 0
    for batch in file.iter_batches(256):  # Nothing says how long strings that share prefixes are.
        batches.append(batch)
        refuse_expansion(size := size + batch.nbytes, limits)
    return pa.Table.from_batches(batches)


def _column(name: str, cells: Any, options: ReadOptions, limits: Limits) -> Column:
    kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
    if pa.types.is_nested(kind):
        if not _is_number(getattr(kind, "value_type", kind)):
            raise InputError(
                f"Column '{name}' holds {kind}, which no model can use.", ("data", name)
            )
        return read_json({name: cells.to_pylist()}, limits)[name]
    if pa.types.is_boolean(kind):
        return truth_column(_labels(cells, options))
    if name in options.text or not _is_number(kind):
        try:
            return _labels(cells, options)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            message = f"Column '{name}' holds {kind}, which is neither numbers nor text."
            raise InputError(message, ("data", name)) from None
    cells = cells.cast(kind)
    # Through its digits, a decimal becomes the same float as it does in a text file.
    exact = cells.cast(pa.string()) if pa.types.is_decimal(kind) else cells
    numbers = np.array(exact.cast(pa.float64(), safe=False))
    if options.na:
        numbers[np.asarray(pc.is_in(cells.cast(pa.string()), pa.array(options.na)))] = np.nan
    if np.isinf(numbers).any():
        row = int(np.isinf(numbers).argmax())
        message = f"Column '{name}' is infinite in row {row} (counting from 0)."
        raise InputError(f"{message} Add na={numbers[row]} if that means missing.", ("data", name))
    if pa.types.is_integer(kind) and (np.abs(numbers) >= _EXACT_INTEGERS).any():
        labelled = _labels(cells, options)
        return Column(numbers, labelled.codes, labelled.labels)
    return Column(numbers)


def _is_number(kind: Any) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_null)
    return any(test(kind) for test in tests)


def _labels(cells: Any, options: ReadOptions) -> Column:
    encoded = pc.dictionary_encode(cells).combine_chunks()
    distinct = pc.utf8_trim_whitespace(encoded.dictionary.cast(pa.string())).fill_null("")
    distinct = pa.concat_arrays([distinct, pa.array([""])])
    places = np.asarray(encoded.indices.cast(pa.int64()).fill_null(len(distinct) - 1))
    # A categorical column may list labels that no row holds.
    is_used = np.bincount(places, minlength=len(distinct)) > 0
    return label_column(pc.if_else(is_used, distinct, ""), places, {"", *options.na})
