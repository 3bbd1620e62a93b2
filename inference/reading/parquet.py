"""Parquet, whose columns come with their types."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from inference.model.table import Column, Table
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
    columns, faults = {}, {}
    try:
        file = pq.ParquetFile(pa.BufferReader(content))
        _measure(file, limits)
        fields = list(file.schema_arrow)
        names = ["row" if each.name == _PANDAS_INDEX else tidy(each.name) for each in fields]
        require_columns(options.text, names)
        flat = [each.name for each in fields if not _is_nested(each.type)]
        stored = _load(content, list(dict.fromkeys(flat)), limits)
        stored.validate(full=True)
        for name, field in zip(names, fields, strict=True):
            try:
                if _is_nested(field.type) or stored.schema.get_field_index(field.name) < 0:
                    raise _unusable(name, field.type)
                columns[name] = _column(name, stored[field.name], options)
            except InputError as error:
                faults[name] = error.with_traceback(None)
    except (pa.ArrowException, IndexError, OSError, ValueError) as error:
        raise InputError(f"The Parquet file is damaged: {error}") from None
    return without_repeats(Table(columns, faults), names)


def _measure(file: Any, limits: Limits) -> None:
    """From the row groups alone: asking about a damaged column chunk ends the process."""
    metadata = file.metadata
    groups = [metadata.row_group(place) for place in range(metadata.num_row_groups)]
    if not (rows := sum(abs(group.num_rows) for group in groups)):
        raise InputError("The file names its columns, but has no rows.")
    limits.enforce("max_rows", rows)
    if metadata.num_columns > MOST_COLUMNS:
        raise InputError(f"{metadata.num_columns:,} is past the limit of {MOST_COLUMNS:,} columns.")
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
    batches, size = [], 0
    for batch in pq.ParquetFile(pa.BufferReader(content)).iter_batches(256, columns=names):
        batches.append(batch)
        refuse_expansion(size := size + batch.nbytes, limits)
    return pa.Table.from_batches(batches)


def _is_nested(kind: Any) -> bool:
    return bool(pa.types.is_nested(getattr(kind, "storage_type", kind)))


def _unusable(name: str, kind: Any) -> InputError:
    message = f"Column '{name}' holds {kind}, and not one number or label in each row."
    return InputError(message, ("data", name))


def _column(name: str, cells: Any, options: ReadOptions) -> Column:
    kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
    if not len(cells):
        raise InputError(f"Column '{name}' holds no values.", ("data", name))
    if pa.types.is_boolean(kind):
        return truth_column(_labels(cells, options))
    if name in options.text or not _is_number(kind):
        try:
            return _labels(cells, options)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            raise _unusable(name, kind) from None
    cells = cells.cast(kind)
    # Through its digits, a decimal becomes the same float as it does in a text file.
    exact = cells.cast(pa.string()) if pa.types.is_decimal(kind) else cells
    numbers = np.require(exact.cast(pa.float64(), safe=False), requirements="W")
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
