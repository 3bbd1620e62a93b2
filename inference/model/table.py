"""The user's data, as arrays."""

import io
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any, Self

import numpy as np

from inference.arrays import Array
from schemas.errors import InputError, did_you_mean, listing
from schemas.limits import Limits

_EXACT_INTEGERS = 2**53
# A null or an absent key can stand for many cells, which a small request must not fill memory with.
_MOST_IMPLIED_CELLS = 5_000_000


def label_of(value: object) -> str:
    """A cell as a label. Numbers match by value, so 7 and 7.0 are both '7'; '007' is not."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and value.is_integer() and abs(value) <= _EXACT_INTEGERS:
        return str(int(value))
    return str(value)


def name_rows(rows: Array) -> str:
    return f"row{'s' * (len(rows) > 1)} {listing(rows[:1000].tolist())} (counting from 0)"


@dataclass(frozen=True)
class Column:
    """Numbers, labels, or both: true and false are labels that also count as 1 and 0.

    A missing cell is NaN among the numbers and -1 among the codes.
    """

    numbers: Array | None = None
    codes: Array | None = None
    labels: tuple[str, ...] = ()

    @property
    def cells(self) -> Array:
        cells = self.codes if self.numbers is None else self.numbers
        assert cells is not None
        return cells

    @property
    def rows(self) -> int | None:
        """None for a single value."""
        return len(self.cells) if self.cells.ndim else None

    @cached_property
    def categories(self) -> tuple[Array, tuple[str, ...]]:
        """The distinct labels, and each cell's place among them."""
        if self.codes is not None:
            return self.codes, self.labels
        values, codes = np.unique(self.cells, return_inverse=True)
        return codes, tuple(map(label_of, values.tolist()))

    def missing(self) -> Array:
        """Whether each row lacks a value."""
        gaps = np.isnan(self.cells) if self.codes is None else self.codes < 0
        return np.atleast_1d(gaps.any(axis=tuple(range(1, gaps.ndim))))

    def flattened(self) -> Self:
        numbers, codes = (None if a is None else a.ravel() for a in (self.numbers, self.codes))
        return replace(self, numbers=numbers, codes=codes)

    def take(self, rows: Array) -> Self:
        numbers, codes = (None if a is None else a[rows] for a in (self.numbers, self.codes))
        return replace(self, numbers=numbers, codes=codes)


@dataclass(frozen=True)
class Table:
    """Named columns. Those of one length are rows of the same table."""

    columns: Mapping[str, Column]
    unreadable: Mapping[str, InputError] = field(default_factory=dict)
    """A malformed column is an error only for a model that uses it."""
    origins: Mapping[int, Array] = field(default_factory=dict)
    """Where rows were dropped: the numbers that the others had in the request, by their count."""

    @property
    def names(self) -> list[str]:
        return [*self.columns, *self.unreadable]

    def __contains__(self, name: str) -> bool:
        return name in self.columns or name in self.unreadable

    def __getitem__(self, name: str) -> Column:
        if name in self.unreadable:
            raise self.unreadable[name]
        if name not in self.columns:
            hint = did_you_mean(name, self.columns)
            raise InputError(f"The data have no column '{name}'.{hint}", ("data", name))
        return self.columns[name]

    def numbers(self, name: str) -> Array:
        column = self[name]
        if column.numbers is not None:
            return column.numbers
        row, words = self.first_text(name)
        hint = f'Compare it with a label ({name} == "...") or index by it (effect[{name}]).'
        if any(map(is_numeral, column.labels[:1000])):
            hint = "Send numbers without quotes, and null for a missing one."
        message = f"Column '{name}' is used as a number, but {words}. {hint}"
        raise InputError(message, ("data", name, row))

    def first_text(self, name: str) -> tuple[int, str]:
        """The row that best shows why a column is not numbers, and a clause that says so."""
        codes, labels = np.atleast_1d(self[name].cells), self[name].labels
        words = [code for code in np.unique(codes[codes >= 0]) if not is_numeral(labels[code])]
        bad = np.isin(codes, words) if words else codes >= 0
        rows = self.rows_where(bad)[:1]
        return int(rows[0]), f"{name_rows(rows)} holds the text '{labels[codes[bad][0]][:200]}'"

    def original(self, rows: Array, length: int | None) -> Array:
        """The numbers that these rows, of a column of that length, had in the request."""
        return self.origins[length][rows] if length and length in self.origins else rows

    def rows_where(self, found: Array) -> Array:
        """The request's numbers of the rows in which any entry is true."""
        return self.original(np.flatnonzero(found.reshape(len(found), -1).any(axis=1)), len(found))

    def gaps(self, names: Iterable[str]) -> dict[str, Array]:
        """The rows with no value, for each of these columns that has any."""
        missing = {name: np.flatnonzero(self[name].missing()) for name in names}
        return {name: rows for name, rows in missing.items() if len(rows)}

    def take(self, rows: Array, length: int) -> "Table":
        """These rows of every column of that length."""
        taken = {n: c.take(rows) if c.rows == length else c for n, c in self.columns.items()}
        return replace(self, columns=taken, origins={len(rows): self.original(rows, length)})

    def to_bytes(self) -> bytes:
        """A line of JSON that describes the columns, then their arrays in NumPy's format."""
        buffer = io.BytesIO()
        header = [
            [name, column.numbers is not None, column.codes is not None, column.labels]
            for name, column in self.columns.items()
        ]
        faults = [[name, error.message, error.loc] for name, error in self.unreadable.items()]
        buffer.write(json.dumps({"columns": header, "unreadable": faults}).encode() + b"\n")
        for column in self.columns.values():
            for array in (column.numbers, column.codes):
                if array is not None:
                    np.save(buffer, array, allow_pickle=False)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, packed: bytes) -> "Table":
        buffer = io.BytesIO(packed)
        header, columns = json.loads(buffer.readline()), {}
        for name, has_numbers, has_codes, labels in header["columns"]:
            numbers = np.load(buffer) if has_numbers else None
            columns[name] = Column(numbers, np.load(buffer) if has_codes else None, tuple(labels))
        faults = {name: InputError(words, tuple(loc)) for name, words, loc in header["unreadable"]}
        return cls(columns, faults)


def is_numeral(label: str) -> bool:
    try:
        return bool(np.isfinite(float(label)))
    except ValueError:
        return False


def read_json(data: object, limits: Limits) -> Table:
    """The table in the `data` field of a request: columns, or records."""
    if isinstance(data, list):
        data = _transpose(data, limits)
    if not isinstance(data, dict):
        forms = 'columns, {"x": [1, 2]}, or records, [{"x": 1}, {"x": 2}]'
        raise InputError(f"The data must be {forms}.", ("data",))
    for name, cells in data.items():
        limits.enforce("max_rows", len(cells) if isinstance(cells, list) else 1, ("data", name))
    columns, unreadable = {}, {}
    for name, cells in data.items():
        try:
            columns[name] = _read_column(name, cells)
        except InputError as error:
            unreadable[name] = error
    return Table(columns, unreadable)


def _transpose(records: list[Any], limits: Limits) -> dict[str, list[Any]]:
    limits.enforce("max_rows", len(records), ("data",))
    for row, record in enumerate(records):
        if not isinstance(record, dict):
            raise InputError(f'Record {row} must be an object such as {{"x": 1}}.', ("data", row))
    names = dict.fromkeys(chain.from_iterable(records))
    if len(names) * len(records) > _MOST_IMPLIED_CELLS + 10 * sum(map(len, records)):
        message = f"The records have {len(names):,} keys in all, but few in common. Send columns."
        raise InputError(message, ("data",))
    return {name: [record.get(name) for record in records] for name in names}


def _read_column(name: str, content: Any) -> Column:
    shape: list[int] = []
    cells = [content]
    while list in (kinds := set(map(type, cells))):
        cells = _open_lists(name, cells, shape)
    if dict in kinds or not cells:
        fault = "objects, where numbers or text should be" if cells else "no values"
        raise InputError(f"Column '{name}' holds {fault}.", ("data", name))
    try:
        numbers = None if str in kinds else np.array(cells, dtype=float).reshape(shape)
    except OverflowError:
        raise InputError(f"Column '{name}' holds a number past 1e308.", ("data", name)) from None
    if numbers is not None and bool not in kinds:
        # Long identifiers lose digits as floats, and would then be merged into one group.
        has_identifiers = int in kinds and (np.abs(numbers) >= _EXACT_INTEGERS).any()
        if not has_identifiers:
            return Column(numbers[:, 0] if shape[1:] == [1] else numbers)
    if kinds != {str}:
        cells = [None if cell is None else label_of(cell) for cell in cells]
    places = {label: code for code, label in enumerate(sorted(set(cells) - {None}))}
    codes = np.array([places.get(cell, -1) for cell in cells], dtype=np.int32).reshape(shape)
    column = Column(numbers, codes, tuple(places))
    return column.take(np.s_[:, 0]) if shape[1:] == [1] else column  # type: ignore[arg-type]


def _open_lists(name: str, lists: Sequence[Any], shape: list[int]) -> list[Any]:
    """The items of equally long lists. Their length is added to `shape`."""
    width = next(len(item) for item in lists if isinstance(item, list))
    if len(shape) == 3:
        raise InputError(f"Column '{name}' nests lists more than three deep.", ("data", name))
    for place, item in enumerate(lists):
        if item is not None and (not isinstance(item, list) or len(item) != width):
            row = place * shape[0] // len(lists)
            message = f"{name_rows(np.array([row]))} should hold a list of {width}, like the others"
            raise InputError(f"In column '{name}', {message}.", ("data", name, row))
    if (nulls := lists.count(None)) * width > max(1000, 10 * (len(lists) - nulls) * width):
        raise InputError(f"Column '{name}' holds far more nulls than lists.", ("data", name))
    shape.append(width)
    return list(chain.from_iterable([None] * width if item is None else item for item in lists))
