"""Replies that hold many numbers, encoded straight from their arrays."""

import csv
import io
import math
from collections.abc import Iterable, Sequence

import numpy as np
import orjson

from bayesd.inference.arrays import Array
from bayesd.schemas.base import Reply
from bayesd.schemas.errors import InputError
from bayesd.schemas.results import Document

MOST_NUMBERS = 25_000_000
_CSV = "text/csv; charset=utf-8"


def require_sendable(numbers: int, remedy: str) -> None:
    """Raises `InputError`, with this remedy, if a reply cannot hold that many numbers."""
    if numbers > MOST_NUMBERS:
        limit = f"the limit of {MOST_NUMBERS:,} numbers in a reply"
        raise InputError(f"{numbers:,} is past {limit}. {remedy}", ("query",))


def as_json(reply: Reply) -> Document:
    """Encodes a reply that holds arrays or encoded items where its schema has lists."""
    return Document(_dumps(reply), "application/json")


def encoded_items(items: Sequence[object]) -> orjson.Fragment:
    """Returns JSON that stands for these items in a reply's list, in a third of their memory."""
    return orjson.Fragment(_dumps(items)[1:-1])


def _dumps(value: object) -> bytes:
    return orjson.dumps(value, _plain, orjson.OPT_SERIALIZE_NUMPY)


def _plain(value: Reply | Array) -> object:
    return vars(value) if isinstance(value, Reply) else np.ascontiguousarray(value)


def _cell(value: object) -> object:
    if isinstance(value, str):  # A spreadsheet would run text that starts like a formula.
        return f"'{value}" if value.lstrip()[:1] in tuple("=+-@") else value
    return "" if isinstance(value, float) and not math.isfinite(value) else value


def as_csv(header: Sequence[str], rows: Iterable[Iterable[object]]) -> Document:
    """Encodes a table as CSV, with no cell that a spreadsheet would run, and NaN as a blank."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, header))
    writer.writerows(map(_cell, row) for row in rows)
    return Document(text.getvalue().encode(), _CSV)


def numbers_as_csv(header: Sequence[str], rows: Iterable[Iterable[Array]]) -> Document:
    """Encodes as CSV a table whose rows are each a few vectors of numbers.

    Their cells are written as JSON, which is many times faster.
    """
    text = io.BytesIO()
    text.write(as_csv(header, []).content)
    for row in rows:
        text.write(b",".join(_dumps(cells)[1:-1] for cells in row).replace(b"null", b"") + b"\r\n")
    return Document(text.getvalue(), _CSV)
