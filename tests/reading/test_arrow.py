"""Arrow files and streams, and gzipped files."""

import datetime
import gzip
import io
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from bayesd.reading import describe, read_table
from bayesd.schemas.datasets import ReadOptions
from bayesd.schemas.errors import InputError
from bayesd.schemas.limits import Limits

FRAME = pd.DataFrame(
    {
        "x": [1.5, None, 3.0],
        "id": [2**60, 2**60 + 1, 5],
        "word": ["b", None, "a"],
        "dose": pd.Categorical(["low", "high", "low"], ["low", "high"], ordered=True),
        "flag": [True, False, True],
        "day": [datetime.date(2024, 1, day) for day in (1, 2, 3)],
        "X": [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]],
        "odd": [{"a": 1}] * 3,
    }
)
each_form = pytest.mark.parametrize("form", [pa.ipc.new_file, pa.ipc.new_stream])


def written(table, form, compression=None, rows=None):
    file, options = io.BytesIO(), pa.ipc.IpcWriteOptions(compression=compression)
    with form(file, table.schema, options=options) as writer:
        writer.write_table(table, rows)
    return file.getvalue()


def read(content, **limits):
    return read_table(content, ReadOptions(), Limits(**limits))


@each_form
@pytest.mark.parametrize("compression", [None, "lz4", "zstd"])
def test_it_is_read_as_the_same_parquet_is(form, compression):
    table = read(written(pa.table(FRAME), form, compression, rows=2))
    assert describe(table).columns[:-1] == describe(read(FRAME.to_parquet())).columns[:-1]
    assert table["dose"].order == ("low", "high")
    assert table["X"].cells.tolist() == FRAME.X.tolist()
    assert list(table.unreadable) == ["odd"]


def test_categories_of_numbers_keep_their_order():
    frame = pd.DataFrame({"dose": pd.Categorical([10, 2, 5], [10, 5, 2], ordered=True)})
    assert read(written(pa.table(frame), pa.ipc.new_file))["dose"].order == ("10", "5", "2")


@each_form
def test_views_of_strings_are_labels_as_polars_writes_them(form):
    words = pa.array(["a rather long label", None, "b", "b"], pa.string_view())
    kinds = pa.DictionaryArray.from_arrays(
        pa.array([1, 0, 1, None], pa.uint32()),
        pa.array(["a rather long label", "b"], words.type),
        ordered=True,
    )
    table = read(written(pa.table({"word": words, "kind": kinds}), form, rows=2))
    assert table["word"].codes.tolist() == [0, -1, 1, 1]
    assert table["kind"].codes.tolist() == [1, 0, 1, -1]


@each_form
@pytest.mark.parametrize(
    "cells",
    [
        pa.array(np.zeros(10**6)),
        pa.nulls(10**6),
        pa.array(["a" * 8_000_000]),
        pa.array(["a" * 8_000_000]).dictionary_encode(),
    ],
    ids=["numbers", "nulls", "text", "dictionary"],
)
def test_a_large_unpacked_size_is_refused_before_it_is_unpacked(form, cells, monkeypatch):
    content = written(pa.table({"x": cells}), form, "zstd")
    monkeypatch.delattr(pa.ipc, "open_file")
    monkeypatch.delattr(pa.ipc, "open_stream")
    with pytest.raises(InputError, match="Unpacked"):
        read(content, max_body_bytes=10**6)


def test_views_count_by_their_lengths():
    one = pa.array(["a" * 10_000], pa.string_view())
    views = pa.py_buffer(one.buffers()[1].to_pybytes()[:16] * 1000)
    cells = pa.Array.from_buffers(one.type, 1000, [None, views, one.buffers()[2]])
    with pytest.raises(InputError, match="Unpacked"):
        read(written(pa.table({"x": cells}), pa.ipc.new_file), max_body_bytes=10**6)


@each_form
def test_damage_is_read_or_refused(form):
    content, rng = (
        written(pa.table(FRAME).replace_schema_metadata(), form, "lz4"),
        np.random.default_rng(0),
    )
    refused = 0
    for place in rng.integers(8, len(content), 300):
        for damaged in (content[:place], content[:place] + rng.bytes(1) + content[place + 1 :]):
            try:
                read(damaged)
            except InputError:
                refused += 1
    assert refused > 300


def test_a_gzipped_file_is_read_within_the_limit():
    assert read(gzip.compress(b"x\n1\n") + gzip.compress(b"2\n"))["x"].cells.tolist() == [1, 2]
    content = gzip.compress(b"1\n" * 10**6) * 50
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="Unpacked"):
            read(content, max_body_bytes=10**6)
        assert tracemalloc.get_traced_memory()[1] < 5e6
    finally:
        tracemalloc.stop()
