"""Replies that hold many numbers, encoded straight from their arrays."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import orjson

from bayesd.inference.arrays import Array
from bayesd.schemas.base import Reply
from bayesd.schemas.errors import InputError
from bayesd.schemas.results import TABLE_MEDIA_TYPES, Document, Result

MOST_NUMBERS = 25_000_000
_CELLS_AT_ONCE = 2**18
_FORMULA = re.compile(r"\s*[=+\-@]")
# Where a spreadsheet parts cells at a semicolon or a tab, a formula could start after one.
_NEEDS_QUOTES = re.compile(r'[,;"\t\r\n]')

type Columns = dict[str, Array]
"""A table. A column of numbers has NaN for a gap, and one of objects has None."""


def require_sendable(numbers: int, remedy: str) -> None:
    """Raises `InputError`, with this remedy, if a reply cannot hold that many numbers."""
    if numbers > MOST_NUMBERS:
        limit = f"the limit of {MOST_NUMBERS:,} numbers in a reply"
        raise InputError(f"{numbers:,} is past {limit}. {remedy}", ("query",))


@dataclass(frozen=True)
class Bulky:
    """A reply that holds arrays or `Encoded` items where its schema has lists."""

    reply: Result

    def as_json(self) -> Document:
        """Encodes it, which pydantic could not."""
        return Document(_dumps(self.reply), "application/json")


@dataclass(frozen=True)
class Encoded:
    """JSON that stands for some items of a reply's list, in a third of their memory."""

    text: bytes

    def items(self) -> list[Any]:
        """Returns them again, with None for each number that was not finite."""
        return list(orjson.loads(b"[%b]" % self.text))


def as_json(reply: Result) -> Bulky:
    """Marks a reply as one to be encoded from its arrays, unless a table is asked for."""
    return Bulky(reply)


def encoded_items(items: Sequence[object]) -> Encoded:
    """Returns what stands for these items in the list of a `Bulky` reply."""
    return Encoded(_dumps(items)[1:-1])


def _dumps(value: object) -> bytes:
    return orjson.dumps(
        value, _plain, orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_PASSTHROUGH_DATACLASS
    )


def _plain(value: Reply | Encoded | Array) -> object:
    if isinstance(value, Encoded):
        return orjson.Fragment(value.text)
    return vars(value) if isinstance(value, Reply) else np.ascontiguousarray(value)


def _cell(value: object) -> str:
    if not isinstance(value, str):
        return "" if value is None else _dumps(value).decode()
    text = f"'{value}" if _FORMULA.match(value) else value
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _lines(columns: Sequence[Array], rows: slice) -> list[bytes]:
    """The cells of neighbouring columns of one type, for each row."""
    block = np.stack([column[rows] for column in columns], axis=1)
    if block.dtype == object:
        return [",".join(map(_cell, row)).encode() for row in block.tolist()]
    # Numbers are written as JSON, which is many times faster.
    return _dumps(block)[2:-2].replace(b"null", b"").split(b"],[")


def as_csv(columns: Columns) -> Document:
    """Encodes a table as CSV, with no cell that a spreadsheet would run, and gaps as blanks."""
    text = io.BytesIO()
    text.write(",".join(map(_cell, columns)).encode() + b"\r\n")
    alike = [list(run) for _, run in groupby(columns.values(), lambda column: column.dtype)]
    step = max(16, _CELLS_AT_ONCE // len(columns))
    for start in range(0, len(alike[0][0]), step):
        parts = (_lines(run, slice(start, start + step)) for run in alike)
        text.writelines(b",".join(row) + b"\r\n" for row in zip(*parts, strict=True))
    return Document(text.getvalue(), TABLE_MEDIA_TYPES["csv"])


def as_parquet(columns: Columns, verdict: Result) -> Document:
    """Encodes a table as Parquet, with gaps as nulls, and the verdict as the metadata `bayesd`."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    def typed(cells: Array) -> object:
        if cells.dtype != object:
            return pa.array(cells, mask=~np.isfinite(cells))
        if len(set(map(type, cells)) - {type(None)}) > 1:
            return pa.array([c if isinstance(c, str | None) else _cell(c) for c in cells])
        return pa.array(cells.tolist())

    arrays = {name: typed(cells) for name, cells in columns.items()}
    labels = [name for name, cells in columns.items() if cells.dtype == object]
    table, file = pa.table(arrays, metadata={"bayesd": verdict.model_dump_json()}), io.BytesIO()
    pq.write_table(table, file, use_dictionary=labels)
    return Document(file.getvalue(), TABLE_MEDIA_TYPES["parquet"])
