"""Written cells below a header, from a text file or a sheet, as a table."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayesd.inference.arrays import Array
from bayesd.inference.tables.spelling import Mark, one_line
from bayesd.inference.tables.table import Table, table_from
from bayesd.reading.advice import name_lines
from bayesd.reading.annotated import AnnotatedTable
from bayesd.reading.cells import Cells, Doubt, ParsedColumn
from bayesd.reading.header import Row
from bayesd.reading.strings import Strings, least_byte
from bayesd.reading.totals import Totals, find_totals
from bayesd.schemas.datasets import ReadOptions
from bayesd.schemas.errors import InputError, did_you_mean
from bayesd.schemas.limits import Limits


@dataclass(frozen=True)
class RawTable:
    """Columns of cells as they are written, with what the file's format says of their meaning."""

    names: list[str]
    columns: list[Strings]
    lines: Array
    """Each row's line in the file, as an editor numbers it."""
    point_is_usual: bool = False
    """Whether 1.234 has three decimals, unless the file shows otherwise."""
    has_one_mark: bool = True
    """Whether one column's decimal mark speaks for the others."""
    na_is_label: bool = False
    """Whether the file has a way of its own to tell the label NA from a missing value."""
    quoted: frozenset[str] = frozenset()
    """The columns that the file marks as text by its quotes."""
    note: str | None = None

    def without(self, rows: Array) -> "RawTable":
        kept = np.ones(len(self.lines), dtype=bool)
        kept[rows] = False
        columns = [cells.filter(kept) for cells in self.columns]
        return replace(self, columns=columns, lines=self.lines[kept])

    def row(self, place: int) -> Row:
        cells = [(cells[place].as_py() or "").strip() for cells in self.columns]
        return Row(int(self.lines[place]), cells)


def parse_table(raw: RawTable, options: ReadOptions, limits: Limits) -> Table:
    """The table, less its empty rows and totals. Raises `InputError` if it is ambiguous."""
    raw = _without_empty_rows(raw)
    if not len(raw.lines):
        raise InputError("The file names its columns, but has no rows.")
    limits.enforce("max_rows", len(raw.lines))
    named = _named(raw)
    parsed = _parse_columns(named, options)
    notes = [(named.names[0], raw.note)] if named.names else []
    if totals := _totals(named, parsed, options):
        rows = np.sort(np.concatenate([each.rows for each in totals]))
        note = f"{name_lines(raw.lines[rows].tolist())}: totals, and left out of every column."
        label = named.names[totals[0].column]
        # Their labels may have been all that kept a column from being numbers.
        named = _named(raw.without(rows))
        parsed = _parse_columns(named, options)
        notes.append((label if label in named.names else named.names[0], note))
    notes += [
        (n, r.note) for n, r in zip(named.names, parsed, strict=True) if isinstance(r, ParsedColumn)
    ]
    table = table_from(
        (name, each.column if isinstance(each, ParsedColumn) else each)
        for name, each in zip(named.names, parsed, strict=True)
    )
    joined: dict[str, str] = {}
    for name, text in notes:
        if text:
            joined[name] = f"{joined.get(name, '')} {text}".lstrip()
    lines = named.lines.astype(np.int32, copy=False)
    return AnnotatedTable(table.columns, table.unreadable, lines=lines, notes=joined)


def require_columns(wanted: list[str], names: list[str], option: str = "text") -> None:
    for name in sorted(set(wanted) - set(names)):
        raise InputError(f"The file has no column '{name}'.{did_you_mean(name, names)}", (option,))


def _parse_columns(raw: RawTable, options: ReadOptions) -> list[ParsedColumn | InputError]:
    na = frozenset(word.strip() for word in options.na)
    as_text, as_number = ({*map(one_line, names)} for names in (options.text, options.number))
    require_columns([*as_text], raw.names)
    require_columns([*as_number], raw.names, "number")
    columns = [
        Cells(name, cells, raw.lines, na, raw.na_is_label, name in as_number, options.footer or 0)
        for name, cells in zip(raw.names, raw.columns, strict=True)
    ]

    def read(
        cells: Cells, mark: Mark | None = options.decimal
    ) -> ParsedColumn | Doubt | InputError:
        try:
            if cells.name in as_text:
                return ParsedColumn(replace(cells.labels(), verbatim=True))
            is_quoted = cells.name in raw.quoted and not cells.is_number
            return (cells.factor() if is_quoted else None) or cells.read(mark)
        except InputError as error:
            return error.with_traceback(None)

    with ThreadPoolExecutor(pa.cpu_count()) as threads:
        parsed = list((threads.map if len(raw.lines) > 10_000 else map)(read, columns))
    shown = [each for each in parsed if isinstance(each, ParsedColumn) and each.mark]
    settled = []
    for cells, each in zip(columns, parsed, strict=True):
        if isinstance(each, Doubt):
            each = read(cells, _settle(cells.name, each, shown, raw))
        assert not isinstance(each, Doubt)
        settled.append(each)
    return settled


def _settle(name: str, doubt: Doubt, shown: list[ParsedColumn], raw: RawTable) -> Mark:
    """The decimal mark of a column of numbers like 1.234, from the columns that show theirs."""
    marks = {each.mark for each in shown}
    small: Mark = "point" if "." in doubt.example else "comma"
    large: Mark = "comma" if small == "point" else "point"
    # 51.7 alone is too little to make 4,086 a thousand times larger: columns have many sources.
    is_large = doubt.suggests_thousands or any(each.is_grouped for each in shown)
    if raw.point_is_usual and small == "point" and not doubt.is_money and "comma" not in marks:
        return "point"
    if raw.has_one_mark and marks == {small}:
        return small
    if (
        raw.has_one_mark
        and marks == {large}
        and is_large
        and not (raw.point_is_usual and small == "point")
    ):
        return large
    raise InputError(
        f"In column '{name}', '{doubt.example}' on line {doubt.line} is ambiguous. Add "
        f"decimal={small} if it has three decimals, or decimal={large} if it is in the thousands.",
        ("decimal",),
    )


def _totals(
    raw: RawTable, parsed: list[ParsedColumn | InputError], options: ReadOptions
) -> list[Totals]:
    """The rows to leave out. Raises `InputError` if only the user can tell."""
    if options.totals == "keep":
        return []
    columns = [each.column if isinstance(each, ParsedColumn) else None for each in parsed]
    found = find_totals(raw.columns, columns)
    if options.footer == 0:  # The user vouches for the last row.
        found = [each for each in found if each.rows.tolist() != [len(raw.lines) - 1]]
    doubtful = sorted(row for each in found if not each.is_certain for row in each.rows.tolist())
    if not doubtful or options.totals == "drop":
        return found
    message = f"{raw.row(doubtful[0])} looks like a row of totals"
    if others := raw.lines[doubtful[1:]].tolist():
        message += f", and so do{'es' * (len(others) == 1)} {name_lines(others).lower()}"
    keep = "totals=keep if they are data"
    if certain := [line for each in found if each.is_certain for line in raw.lines[each.rows]]:
        lines = name_lines(sorted(certain)).lower()
        keep = f"if they are data, delete the other totals ({lines}) and add totals=keep"
    raise InputError(f"{message}. Add totals=drop to leave out such rows, or {keep}.", ("totals",))


def _is_blank(cells: Strings) -> Array:
    blank = pc.equal(pc.binary_length(cells), 0)
    if least_byte(cells, np.int8) <= ord(" "):
        blank = pc.or_(blank, pc.utf8_is_space(cells))
    return np.asarray(blank.fill_null(True))


def _without_empty_rows(raw: RawTable) -> RawTable:
    empty = np.flatnonzero(_is_blank(raw.columns[0]))
    for cells in raw.columns[1:]:
        if len(empty):
            empty = empty[_is_blank(cells.take(empty))]
    return raw.without(empty) if len(empty) else raw


def _named(raw: RawTable) -> RawTable:
    """Columns with no name get one, unless they are empty or merely count the rows."""
    names, columns = [], []
    for place, (name, cells) in enumerate(zip(raw.names, raw.columns, strict=True)):
        if name or not (_is_blank(cells).all() or (place == 0 and _counts_rows(cells))):
            names.append(name or (f"column{place + 1}" if place or "row" in raw.names else "row"))
            columns.append(cells)
    return replace(raw, names=names, columns=columns)


def _counts_rows(cells: Strings) -> bool:
    if (first := cells[0].as_py()) not in ("0", "1"):
        return False
    count = pa.array(np.arange(len(cells)) + int(first)).cast(pa.string())
    return bool(pc.all(pc.equal(cells, count), skip_nulls=False).as_py())
