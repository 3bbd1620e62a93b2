"""The user's data, as arrays."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import orjson

from bayesd.inference.arrays import Array
from bayesd.inference.tables.calendar import Calendar
from bayesd.inference.tables.column import Column, PackedLabels, column_of
from bayesd.inference.tables.conventions import CONVENTIONS, FORMAT, Conventions
from bayesd.inference.tables.names import DatePart, source_of, spell
from bayesd.inference.tables.spelling import is_figure, is_numeral, label_of, tidy
from bayesd.schemas.data import Dates
from bayesd.schemas.errors import InputError, did_you_mean, listing
from bayesd.schemas.limits import Limits

__all__ = ["Column", "Table", "label_of", "name_rows", "read_json", "table_from"]

# A null or an absent key can stand for many cells, which a small request must not fill memory with.
_MOST_IMPLIED_CELLS = 5_000_000


def name_rows(rows: Array, word: str = "row", origin: str = "(counting from 0)") -> str:
    """Returns row numbers in words, for a message. Past eight, it only counts the rest."""
    more = f" and {len(rows) - 8:,} more" * (len(rows) > 8)
    return f"{word}{'s' * (len(rows) > 1)} {listing(rows[:8].tolist())}{more} {origin}"


@dataclass(frozen=True)
class Table:
    """Named columns, of which those of one length are rows of the same table.

    Indexing by a name raises `InputError` if the column is absent or malformed.
    """

    columns: Mapping[str, Column]
    unreadable: Mapping[str, InputError] = field(default_factory=dict)
    """The fault of each malformed column, which is raised only for a model that uses it."""
    origins: Mapping[int, Array] = field(default_factory=dict)
    """Where rows were dropped: the numbers that the others had in the request, by their count."""
    lines: Array | None = None
    """For a text file or a workbook: each row's line as an editor numbers it, from 1.

    It is indexed by the request's numbers, and is 0 for a row that was in no such file.
    """
    dates: Dates = None
    """How the user has said that its dates are written."""
    conventions: Conventions = CONVENTIONS[FORMAT]
    """The conventions of the recipe that it is read for, which is where they are stored."""
    attached: Mapping[str, "Table"] = field(default_factory=dict)
    """A request's further tables, such as the neighbours on a map."""
    time: str | None = None
    """The column that orders its rows."""
    series: str | None = None
    """The column that separates its series."""

    @cached_property
    def memory(self) -> dict[Any, Any]:
        """A cache for what is worked out from the columns, and is asked for again and again."""
        return {}

    @property
    def names(self) -> list[str]:
        """The names of all its columns, the unreadable ones included."""
        return [*self.columns, *self.unreadable]

    def __contains__(self, name: str) -> bool:
        return source_of(name) in self.columns or source_of(name) in self.unreadable

    def __getitem__(self, name: str) -> Column:
        if isinstance(name, DatePart):
            return self._part(name)
        if name in self.unreadable:
            raise self.unreadable[name]
        if name not in self.columns:
            hint = did_you_mean(name, self.columns)
            raise InputError(f"The data have no column '{name}'.{hint}", ("data", name))
        return self.columns[name]

    def _part(self, part: DatePart) -> Column:
        if (key := ("part", part)) not in self.memory:
            dates = self[part.column]
            if not dates.calendar or dates.calendar.is_clock:
                fault = f"{part.function}() needs dates, such as 2024-01-31"
                message = f"{fault}, but column '{part.column}' was not read as dates."
                raise InputError(message, ("data", part.column))
            self.memory[key] = Column(dates.calendar.part(part.function, dates.local.cells))
        return self.memory[key]  # type: ignore[no-any-return]

    def numbers(self, name: str) -> Array:
        """Returns a column's cells as numbers. Raises `InputError`, with a row, if it is text."""
        if (numbers := self[name].as_numbers) is not None:
            return numbers
        row, words = self.first_text(name)
        spelt = spell(name)
        hint = f'Compare it with a label ({spelt} == "...") or index by it (effect[{spelt}]).'
        if self[name].verbatim:
            hint += " It was declared as labels, by text= or as a categorical column of Parquet."
        elif any(map(is_figure, self[name].labels[:1000])):
            hint = "Send bare numbers, without quotes, and null for a missing one."
        message = f"Column '{name}' is used as a number, but {words}. {hint}"
        raise InputError(message, ("data", name, row))

    def first_text(self, name: str) -> tuple[int, str]:
        """Returns the row that best shows why a column is not numbers, and a clause on it."""
        column = self[name]
        codes = np.atleast_1d(column.categories[0])
        is_word = np.array([not is_numeral(label) for label in column.labels] + [False])
        bad = is_word[codes] if is_word[codes].any() else codes >= 0
        rows, label = self.rows_where(bad)[:1], column.labels[codes[bad][0]]
        return int(rows[0]), f"{self.name_rows(rows)} holds the text '{label[:200]}'"

    def original(self, rows: Array, length: int | None) -> Array:
        """Returns the numbers that these rows, of a column of that length, had in the request."""
        return self.origins[length][rows] if length and length in self.origins else rows

    def rows_where(self, found: Array) -> Array:
        """Returns the request's numbers of the rows in which any entry of a mask is true."""
        return self.original(np.flatnonzero(found.reshape(len(found), -1).any(axis=1)), len(found))

    def name_rows(self, rows: Array) -> str:
        """Returns rows in words, from their numbers in the request; as lines, for a file."""
        if self.lines is None or rows.max() >= len(self.lines) or not self.lines[rows].all():
            return name_rows(rows)
        return name_rows(self.lines[rows], "line", "of the file")

    def lines_of(self, rows: Sequence[int]) -> list[int]:
        """Returns the lines of rows, from their numbers in the request; none without a file."""
        return [] if self.lines is None else self.lines[list(rows)].tolist()

    def name_where(self, found: Array) -> str:
        """Returns, in words, the rows in which any entry of a mask is true."""
        return self.name_rows(self.rows_where(found))

    def gaps(self, names: Iterable[str]) -> dict[str, Array]:
        """Returns the indices of the rows with no value, for each named column that has any."""
        missing = {name: self[name].missing().nonzero()[0] for name in names}
        return {name: rows for name, rows in missing.items() if len(rows)}

    def take(self, rows: Array, length: int) -> "Table":
        """Returns a table with only these rows in every column of that length."""
        taken = {n: c.take(rows) if c.rows == length else c for n, c in self.columns.items()}
        return replace(self, columns=taken, origins={len(rows): self.original(rows, length)})

    def to_bytes(self) -> bytes:
        """Returns its stored form: a line of JSON on the columns, then their arrays' bytes.

        `origins` and `conventions` are not stored.
        """
        arrays: list[Array] = []

        def stored(cells: Array | None) -> object:
            if cells is None:
                return None
            arrays.append(np.ascontiguousarray(cells))
            return cells.dtype.str, cells.shape

        def labels(own: Sequence[str]) -> object:
            if isinstance(own, PackedLabels):
                return {"text": stored(own.text), "bounds": stored(own.bounds)}
            return own

        columns = [
            [name, stored(c.numbers), stored(c.codes), labels(c.labels), c.verbatim]
            for name, c in self.columns.items()
        ]
        faults = [[name, error.message, error.loc] for name, error in self.unreadable.items()]
        lines = {} if self.lines is None else {"lines": stored(self.lines)}
        declared = {
            "dates": self.dates,
            "time": self.time,
            "series": self.series,
            "orders": {name: c.order for name, c in self.columns.items() if c.order},
            "nominal": [name for name, c in self.columns.items() if c.is_nominal],
            "calendars": {n: asdict(c.calendar) for n, c in self.columns.items() if c.calendar},
            "leads": {n: stored(c.leads) for n, c in self.columns.items() if c.leads is not None},
        }
        declared["attached"] = {
            name: stored(np.frombuffer(own.to_bytes(), np.uint8))
            for name, own in self.attached.items()
        }
        declared = {key: value for key, value in declared.items() if value}
        header = orjson.dumps({"columns": columns, "unreadable": faults, **lines, **declared})
        return b"".join([header, b"\n", *(each.data for each in arrays)])

    @classmethod
    def from_bytes(cls, packed: bytes | memoryview) -> "Table":
        """Returns the table that `to_bytes` stored, with arrays of its own."""
        start = next(re.finditer(b"\n", packed)).end()
        header = orjson.loads(packed[:start])

        def loaded(kind: str, shape: list[int]) -> Array:
            nonlocal start
            cells = np.frombuffer(packed, kind, math.prod(shape), start)
            start += cells.nbytes
            return cells.reshape(shape).copy()

        def labels(own: Any) -> Sequence[str]:
            if isinstance(own, dict):
                return PackedLabels(loaded(*own["text"]), loaded(*own["bounds"]))
            return tuple(own)

        columns = {
            name: Column(numbers and loaded(*numbers), codes and loaded(*codes), labels(own), asked)
            for name, numbers, codes, own, asked in header["columns"]
        }
        for name, order in header.get("orders", {}).items():
            is_nominal = name in header.get("nominal", ())
            columns[name] = replace(columns[name], order=tuple(order), is_nominal=is_nominal)
        for name, calendar in header.get("calendars", {}).items():
            columns[name] = replace(columns[name], calendar=Calendar(**calendar))
        faults = {name: InputError(words, tuple(loc)) for name, words, loc in header["unreadable"]}
        lines = loaded(*header["lines"]) if "lines" in header else None
        for name, leads in header.get("leads", {}).items():
            columns[name] = replace(columns[name], leads=loaded(*leads))
        packs = header.get("attached", {}).items()
        attached = {name: cls.from_bytes(loaded(*pack).data) for name, pack in packs}
        declared = {key: header.get(key) for key in ("dates", "time", "series")}
        return cls(columns, faults, lines=lines, attached=attached, **declared)


def table_from(readings: Iterable[tuple[str, Column | InputError]]) -> Table:
    """Returns a table from pairs of a name and its column or fault.

    A name that comes twice is unreadable.
    """
    found: dict[str, Column | InputError] = {}
    for name, reading in readings:
        if name in found:
            reading = InputError(f"Two columns are named '{name}'. Rename one.", ("data", name))
        found[name] = reading
    return Table(
        {name: each for name, each in found.items() if isinstance(each, Column)},
        {n: each.with_traceback(None) for n, each in found.items() if isinstance(each, InputError)},
    )


def read_json(data: object, limits: Limits) -> Table:
    """Returns the table in the `data` field of a request, which holds columns or records.

    Raises `InputError` for any other form, or past the limits. A malformed column is only marked as
    unreadable.
    """
    if isinstance(data, list):
        data = _transpose(data, limits)
    if not isinstance(data, dict):
        forms = 'columns, {"x": [1, 2]}, or records, [{"x": 1}, {"x": 2}]'
        raise InputError(f"The data must be {forms}.", ("data",))
    for name, cells in data.items():
        limits.enforce("max_rows", len(cells) if isinstance(cells, list) else 1, ("data", name))
    return table_from(_read_columns(data))


def _read_columns(data: Mapping[str, Any]) -> Iterator[tuple[str, Column | InputError]]:
    for name, cells in zip(map(tidy, data), data.values(), strict=True):
        try:
            yield name, _read_column(name, cells)
        except InputError as error:
            yield name, error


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
    cells, shape = (content, [len(content)]) if isinstance(content, list) else ([content], [])
    while cells:
        try:
            column = column_of(cells)
            return column if shape[1:] == [1] or len(shape) == 1 else column.reshaped(*shape)
        except OverflowError:
            message = f"Column '{name}' holds a number past 1e308."
            raise InputError(message, ("data", name)) from None
        except TypeError:
            if list not in set(map(type, cells)):
                break
            cells = _open_lists(name, cells, shape)
    hint = 'From pandas, send to_dict("list") or to_json(orient="records")'
    fault = f"objects, where numbers or text should be. {hint}" if cells else "no values"
    raise InputError(f"Column '{name}' holds {fault}.", ("data", name))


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
