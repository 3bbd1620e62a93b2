"""pandas, Polars and Arrow tables as a Parquet file, from which the service reads their types."""

import io
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from numbers import Integral, Real
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bayesd.client.cells import plain
from bayesd.client.errors import InvalidRequest

type _Column = Any  # An Arrow array.

_SECONDS_A_DAY = 86_400
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def library_of(value: object) -> str:
    """The package of the value's class, or of the table or column from which that derives."""
    packages = (kind.__module__.partition(".")[0] for kind in type(value).__mro__)
    return next((name for name in packages if name in ("pandas", "polars")), "")


def as_parquet(data: Any) -> bytes:
    """Takes a frame, any other Arrow stream, or a mapping of equally long columns."""
    metadata = None
    named: Iterable[tuple[Any, Any]]
    if isinstance(data, Mapping):
        named = _equally_long(data)
    elif library_of(data) == "pandas":
        frame = data.to_frame() if data.ndim == 1 else data
        named = [*frame.items(), *_index_columns(frame)]
    elif library_of(data) == "polars":
        frame = data.to_frame() if len(data.shape) == 1 else data
        named = ((column.name, column) for column in frame.get_columns())
    else:
        table = pa.table(data)
        named, metadata = zip(table.column_names, table.columns, strict=True), table.schema.metadata
    fields, columns = [], []
    for name, column in named:
        columns.append(_readable(_as_arrow(column)))
        notes = {"chosen_order": "true"} if _has_chosen_order(column) else None
        fields.append(pa.field(_name(name), columns[-1].type, metadata=notes))
    pq.write_table(pa.table(columns, schema=pa.schema(fields, metadata)), file := io.BytesIO())
    return file.getvalue()


def _has_chosen_order(column: Any) -> bool:
    """Whether it is of pandas's categories, in another order than pandas would give them."""
    labels = getattr(column.dtype, "categories", None) if library_of(column) == "pandas" else None
    return labels is not None and not labels.is_monotonic_increasing


def _name(name: Any) -> str:
    return "_".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name)


def _equally_long(columns: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    lengths = {
        name: len(each)
        for name, each in columns.items()
        if hasattr(each, "__len__") and not isinstance(each, str)
    }
    rows, *others = set(lengths.values())
    if others:
        raise InvalidRequest(
            "Beside a categorical column, all columns must be equally long. Send its labels as a "
            "list, and their order as `levels`."
        )
    for name, each in columns.items():
        yield name, each if name in lengths else [each] * rows


def _index_columns(frame: Any) -> Iterator[tuple[Any, Any]]:
    """An index means something if it has a name, or does more than number the rows."""
    for place, name in enumerate(frame.index.names):
        level = frame.index.get_level_values(place)
        if name is None and frame.index.nlevels > 1:
            name = f"level_{place}"
        elif name is None and level.dtype.kind not in "iu":
            name = "row"
        if name is not None and name not in frame.columns:
            yield name, level


def _as_arrow(column: Any) -> _Column:
    if library_of(column) == "pandas":
        return _from_pandas(column)
    if library_of(column) == "polars":
        return _from_polars(column)
    if isinstance(column, pa.ChunkedArray):
        return column.combine_chunks()
    return column if isinstance(column, pa.Array) else _from_objects(plain(column))


def _from_pandas(column: Any) -> _Column:
    import pandas as pd

    column = pd.Series(column, copy=False)
    if isinstance(column.dtype, pd.CategoricalDtype):
        if not column.cat.ordered and column.nunique() > 1:
            column = column.cat.remove_unused_categories()  # As filtering leaves them behind.
        labels, codes = column.cat.categories, column.cat.codes.to_numpy()
        values = _from_pandas(labels.map(str) if labels.dtype == object else labels)
        places = pa.array(codes, mask=codes < 0)
        if _has_chosen_order(column):
            values = _as_kept(values)
        return pa.DictionaryArray.from_arrays(places, values, ordered=column.cat.ordered)
    if isinstance(column.dtype, pd.IntervalDtype):
        return pa.array(column.map(str, na_action="ignore"), from_pandas=True)
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    elif isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    if column.dtype == object or column.dtype.kind == "c":
        return _from_objects(column.where(column.notna(), None).tolist())
    return _as_arrow(pa.array(column, from_pandas=True))


def _from_objects(cells: list[Any]) -> _Column:
    """A column that Arrow has no type for must not stop a model that does not use it."""
    try:
        return pa.array(cells, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        texts = pa.array([None if cell is None else str(cell) for cell in cells], pa.string())
    are_numbers = {isinstance(cell, Real) for cell in cells if cell is not None}
    if True not in are_numbers or all(isinstance(cell, Integral | None) for cell in cells):
        return texts
    # As labels, measurements would get a coefficient each. As this, the service refuses them.
    return pa.StructArray.from_arrays([texts], ["numbers mixed with text"])


def _from_polars(column: Any) -> _Column:
    import polars as pl

    if column.dtype in (pl.Int128, pl.UInt128):  # Arrow has none so wide.
        column = column.cast(pl.Int64 if (column.abs() < 2**63).all() else pl.String)
    elif column.dtype == pl.Object:
        return _from_objects(column.to_list())
    elif column.dtype == pl.Categorical:  # Unlike an Enum's, its order is that of appearance.
        column = column.cast(pl.String)
        labels = column.drop_nulls().unique().sort()
        cells = column.cast(pl.Enum(labels)).to_arrow()
        return pa.DictionaryArray.from_arrays(cells.indices, cells.dictionary)
    return column.to_arrow()


def _readable(column: _Column) -> _Column:
    kind = column.type
    if pa.types.is_duration(kind):  # In days, as the difference of two dates is.
        ticks = column.cast(pa.int64()).cast(pa.float64(), safe=False)
        return pc.divide(ticks, float(_SECONDS_A_DAY * _PER_SECOND[kind.unit]))
    if not pa.types.is_dictionary(kind):
        return column
    labels = _readable(column.dictionary)
    if kind.ordered or labels.type == pa.string_view():  # Parquet cannot write views.
        labels = _as_kept(labels)
    return pa.DictionaryArray.from_arrays(column.indices, labels, ordered=kind.ordered)


def _as_kept(labels: _Column) -> _Column:
    """Parquet keeps the order of categories only if they are text. Dates have their own."""
    labels = _readable(labels)
    return labels if pa.types.is_temporal(labels.type) else labels.cast(pa.string())


def as_columns(parquet: bytes) -> dict[str, list[Any]]:
    """The cells of such a file, but for the columns that JSON has no form for."""
    table, columns = pq.read_table(pa.BufferReader(parquet)), {}
    for name, cells in zip(table.column_names, table.columns, strict=True):
        with suppress(InvalidRequest, TypeError):
            columns[name] = plain(cells)
    return columns
