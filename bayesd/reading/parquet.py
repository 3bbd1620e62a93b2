"""Parquet, whose columns come with their types."""

import base64
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bayesd.inference.tables.column import Column, has_long, with_identifiers, with_truths
from bayesd.inference.tables.spelling import tidy
from bayesd.inference.tables.table import Table, name_rows, table_from
from bayesd.reading.header import MOST_COLUMNS
from bayesd.reading.raw_table import require_columns
from bayesd.reading.strings import MANY_LABELS, label_column
from bayesd.reading.unpacking import CELL_BYTES, refuse_expansion
from bayesd.schemas.datasets import ReadOptions
from bayesd.schemas.errors import InputError
from bayesd.schemas.limits import Limits

_PANDAS_INDEX = "__index_level_0__"


def read_parquet(content: bytes, options: ReadOptions, limits: Limits) -> Table:
    try:
        return table_from(_read_columns(content, options, limits))
    except (pa.ArrowException, IndexError, OSError, ValueError) as error:
        raise InputError(f"The Parquet file is damaged: {error}") from None


def _read_columns(
    content: bytes, options: ReadOptions, limits: Limits
) -> Iterator[tuple[str, Column | InputError]]:
    file = pq.ParquetFile(pa.BufferReader(content))
    _measure(file, limits)
    fields = list(file.schema_arrow)
    names = ["row" if each.name == _PANDAS_INDEX else tidy(each.name) for each in fields]
    require_columns(options.text, names)
    flat = [each.name for each in fields if not _is_nested(each.type)]
    stored = _load(content, list(dict.fromkeys(flat)), limits)
    lists = [each.name for each in fields if _is_matrix(each.type)]
    matrices = _load_by_batch(content, list(dict.fromkeys(lists)), limits) if lists else None
    declared = _declared_categories(file)
    for name, field in zip(names, fields, strict=True):
        source = matrices if _is_nested(field.type) else stored
        try:
            if source is None or source.schema.get_field_index(field.name) < 0:
                raise _unusable(name, field.type)
            source[field.name].validate(full=True)
            if field.name in declared and source is stored:
                yield name, _categories(name, source[field.name], declared[field.name], options)
            else:
                read = _matrix if source is matrices else _column
                column = read(name, source[field.name], options)
                yield name, replace(column, verbatim=name in options.text)
        except InputError as error:
            yield name, error


@dataclass(frozen=True)
class _Declaration:
    """What a file says of a categorical column."""

    ordered: bool
    from_a_frame: bool
    """pandas and R store the levels that the user gave. Others store them as they met them."""


def _declared_categories(file: Any) -> dict[str, _Declaration]:
    """Arrow restores categories only of text, so those of numbers are in the writer's schema."""
    notes = file.metadata.metadata or {}
    schema = file.schema_arrow
    if written := notes.get(b"ARROW:schema"):
        schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(written)))
    from_a_frame = bool({b"pandas", b"r"} & {*notes, *(schema.metadata or ())})
    return {
        each.name: _Declaration(each.type.ordered, from_a_frame)
        for each in schema
        if pa.types.is_dictionary(each.type) and not pa.types.is_boolean(each.type.value_type)
    }


def _categories(name: str, cells: Any, declared: _Declaration, options: ReadOptions) -> Column:
    """Labels, in the file's order if that is one that somebody chose."""
    kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
    column = _column(name, cells, options.model_copy(update={"text": [name]}))
    if _is_number(kind):  # Parquet does not keep the order of these.
        return replace(column, verbatim=True)
    if pa.types.is_temporal(kind):
        return column
    encoded = pc.dictionary_encode(cells).combine_chunks()
    if len(encoded.dictionary) > MANY_LABELS:
        return replace(column, verbatim=True)
    listed = encoded.dictionary.cast(pa.string()).drop_null().to_pylist()
    met = pc.unique(encoded.indices).drop_null().to_pylist()
    is_by_chance = listed == sorted(listed) or (not declared.from_a_frame and met == sorted(met))
    order = dict.fromkeys(each for each in map(tidy, listed) if each and each not in options.na)
    is_chosen = declared.ordered or not is_by_chance
    return replace(column, verbatim=True, order=tuple(order) if is_chosen else ())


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
    return _load_by_batch(content, names, limits)


def _load_by_batch(content: bytes, names: list[str], limits: Limits) -> Any:
    """For columns whose size shows only as they are read."""
    batches, size = [], 0
    for batch in pq.ParquetFile(pa.BufferReader(content)).iter_batches(256, columns=names):
        batches.append(batch)
        cells = sum(len(pc.list_flatten(each)) for each in batch if _is_nested(each.type))
        refuse_expansion(size := size + max(batch.nbytes, CELL_BYTES * cells), limits)
    return pa.Table.from_batches(batches)


def _is_nested(kind: Any) -> bool:
    return bool(pa.types.is_nested(getattr(kind, "storage_type", kind)))


def _is_matrix(kind: Any) -> bool:
    tests = (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list)
    if not any(test(kind) for test in tests):
        return False
    return _is_number(kind.value_type) or bool(pa.types.is_boolean(kind.value_type))


def _matrix(name: str, lists: Any, options: ReadOptions) -> Column:
    """A list of numbers in each row. A row that has none is missing."""
    lengths = np.asarray(pc.list_value_length(lists).fill_null(-1))
    width, present = int(lengths[np.argmax(lengths >= 0)]), lengths >= 0
    if (odd := present & (lengths != width)).any():
        rows = np.flatnonzero(odd)[:1]
        message = f"{name_rows(rows)} should hold a list of {width}, like the others"
        raise InputError(f"In column '{name}', {message}.", ("data", name, int(rows[0])))
    if len(lists) * width > max(1000, 10 * int(present.sum()) * width):
        raise InputError(f"Column '{name}' holds far more nulls than lists.", ("data", name))
    cells = _column(name, pc.list_flatten(lists), options, width).numbers
    if cells is None:
        raise _unusable(name, lists.type)
    numbers = np.full((len(lists), width), np.nan)
    numbers[present] = cells.reshape(-1, width)
    return Column(numbers[:, 0] if width == 1 else numbers)


def _unusable(name: str, kind: Any) -> InputError:
    message = f"Column '{name}' holds {kind}, and not a number, a label or a list of numbers."
    return InputError(message, ("data", name))


def _column(name: str, cells: Any, options: ReadOptions, width: int = 1) -> Column:
    kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
    if not len(cells):
        raise InputError(f"Column '{name}' holds no values.", ("data", name))
    if pa.types.is_duration(kind):  # As text, it would be digits in an unstated unit.
        raise _unusable(name, kind)
    if pa.types.is_boolean(kind):
        return with_truths(_labels(cells, options))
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
        row = int(np.isinf(numbers).argmax()) // width
        remedy = f"Add na={numbers[np.isinf(numbers)][0]} if that means missing."
        message = f"Column '{name}' is infinite in row {row} (counting from 0). {remedy}"
        raise InputError(message, ("data", name))
    if pa.types.is_integer(kind) and has_long(numbers):
        return with_identifiers(numbers, _labels(cells, options))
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
