"""Arrow's typed columns, as Parquet and Arrow files both hold them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayesd.inference.tables.column import Column, has_long, with_identifiers, with_truths
from bayesd.inference.tables.spelling import tidy
from bayesd.inference.tables.table import name_rows
from bayesd.reading.header import MOST_COLUMNS
from bayesd.reading.raw_table import require_columns
from bayesd.reading.strings import MANY_LABELS, label_column
from bayesd.schemas.datasets import ReadOptions
from bayesd.schemas.errors import InputError
from bayesd.schemas.limits import Limits

_PANDAS_INDEX = "__index_level_0__"


@dataclass(frozen=True)
class Declaration:
    """What a file says of a categorical column."""

    ordered: bool
    from_a_frame: bool
    """pandas and R store the levels that the user gave. Others store them as they met them."""
    chosen: bool
    """The field's metadata say so of its order, as the Python client's do."""


def declared_categories(schema: Any, *notes: bytes) -> dict[str, Declaration]:
    """`notes` are the keys of any metadata that the file has beside the schema's."""
    from_a_frame = bool({b"pandas", b"r"} & {*notes, *(schema.metadata or ())})
    return {
        each.name: Declaration(
            each.type.ordered, from_a_frame, b"chosen_order" in (each.metadata or ())
        )
        for each in schema
        if pa.types.is_dictionary(each.type) and not pa.types.is_boolean(each.type.value_type)
    }


def require_shape(rows: int, columns: int, limits: Limits) -> None:
    if not rows:
        raise InputError("The file names its columns, but has no rows.")
    limits.enforce("max_rows", rows)
    if columns > MOST_COLUMNS:
        raise InputError(f"{columns:,} is past the limit of {MOST_COLUMNS:,} columns.")


def read_columns(
    schema: Any, cells: Mapping[str, Any], declared: Mapping[str, Declaration], options: ReadOptions
) -> Iterator[tuple[str, Column | InputError]]:
    """Each field's column, or its fault. `cells` need hold only those of a type that is usable."""
    names = ["row" if each.name == _PANDAS_INDEX else tidy(each.name) for each in schema]
    require_columns(options.text, names)
    for name, field in zip(names, schema, strict=True):
        try:
            if field.name not in cells or (is_nested(field.type) and not is_matrix(field.type)):
                raise _unusable(name, field.type)
            cells[field.name].validate(full=True)
            if field.name in declared and not is_nested(field.type):
                yield name, _categories(name, cells[field.name], declared[field.name], options)
            else:
                read = _matrix if is_nested(field.type) else _column
                column = read(name, cells[field.name], options)
                yield name, replace(column, verbatim=name in options.text)
        except InputError as error:
            yield name, error


def _categories(name: str, cells: Any, declared: Declaration, options: ReadOptions) -> Column:
    """Labels, in the file's order if that is one that somebody chose."""
    kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
    column = _column(name, cells, options.model_copy(update={"text": [name]}))
    if _is_number(kind) and kind == cells.type:  # Parquet does not keep the order of these.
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
    if is_by_chance and not (declared.ordered or declared.chosen):
        return replace(column, verbatim=True)
    return replace(column, verbatim=True, order=tuple(order), is_nominal=not declared.ordered)


def is_nested(kind: Any) -> bool:
    return bool(pa.types.is_nested(getattr(kind, "storage_type", kind)))


def is_matrix(kind: Any) -> bool:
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
