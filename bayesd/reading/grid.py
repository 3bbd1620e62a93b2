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
from bayesd.reading.cells import Cells, Doubt, Reading
from bayesd.reading.layout import Row
from bayesd.reading.strings import Strings, least_byte
from bayesd.reading.totals import Totals, find_totals
from bayesd.schemas.datasets import ReadOptions
from bayesd.schemas.errors import InputError, did_you_mean
from bayesd.schemas.limits import Limits


@dataclass(frozen=True)
class Grid:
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

    def without(self, rows: Array) -> "Grid":
        kept = np.ones(len(self.lines), dtype=bool)
        kept[rows] = False
        columns = [cells.filter(kept) for cells in self.columns]
        return replace(self, columns=columns, lines=self.lines[kept])

    def row(self, place: int) -> Row:
        cells = [(cells[place].as_py() or "").strip() for cells in self.columns]
        return Row(int(self.lines[place]), cells)


def read_grid(grid: Grid, options: ReadOptions, limits: Limits) -> Table:
    """The table, less its empty rows and totals. Raises `InputError` if it is ambiguous."""
    grid = _without_empty_rows(grid)
    if not len(grid.lines):
        raise InputError("The file names its columns, but has no rows.")
    limits.enforce("max_rows", len(grid.lines))
    named = _named(grid)
    readings = _read_columns(named, options)
    notes = [(named.names[0], grid.note)] if named.names else []
    if totals := _totals(named, readings, options):
        rows = np.sort(np.concatenate([each.rows for each in totals]))
        note = f"{name_lines(grid.lines[rows].tolist())}: totals, and left out of every column."
        label = named.names[totals[0].column]
        # Their labels may have been all that kept a column from being numbers.
        named = _named(grid.without(rows))
        readings = _read_columns(named, options)
        notes.append((label if label in named.names else named.names[0], note))
    notes += [
        (n, r.note) for n, r in zip(named.names, readings, strict=True) if isinstance(r, Reading)
    ]
    table = table_from(
        (name, reading.column if isinstance(reading, Reading) else reading)
        for name, reading in zip(named.names, readings, strict=True)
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


def _read_columns(grid: Grid, options: ReadOptions) -> list[Reading | InputError]:
    na = frozenset(word.strip() for word in options.na)
    as_text, as_number = ({*map(one_line, names)} for names in (options.text, options.number))
    require_columns([*as_text], grid.names)
    require_columns([*as_number], grid.names, "number")
    columns = [
        Cells(name, cells, grid.lines, na, grid.na_is_label, name in as_number, options.footer or 0)
        for name, cells in zip(grid.names, grid.columns, strict=True)
    ]

    def read(cells: Cells, mark: Mark | None = options.decimal) -> Reading | Doubt | InputError:
        try:
            if cells.name in as_text:
                return Reading(replace(cells.labels(), verbatim=True))
            is_quoted = cells.name in grid.quoted and not cells.is_number
            return (cells.factor() if is_quoted else None) or cells.read(mark)
        except InputError as error:
            return error.with_traceback(None)

    with ThreadPoolExecutor(pa.cpu_count()) as threads:
        readings = list((threads.map if len(grid.lines) > 10_000 else map)(read, columns))
    shown = [each for each in readings if isinstance(each, Reading) and each.mark]
    settled = []
    for cells, reading in zip(columns, readings, strict=True):
        if isinstance(reading, Doubt):
            reading = read(cells, _settle(cells.name, reading, shown, grid))
        assert not isinstance(reading, Doubt)
        settled.append(reading)
    return settled


def _settle(name: str, doubt: Doubt, shown: list[Reading], grid: Grid) -> Mark:
    """The decimal mark of a column of numbers like 1.234, from the columns that show theirs."""
    marks = {reading.mark for reading in shown}
    small: Mark = "point" if "." in doubt.example else "comma"
    large: Mark = "comma" if small == "point" else "point"
    # 51.7 alone is too little to make 4,086 a thousand times larger: columns have many sources.
    is_large = doubt.suggests_thousands or any(reading.is_grouped for reading in shown)
    if grid.point_is_usual and small == "point" and not doubt.is_money and "comma" not in marks:
        return "point"
    if grid.has_one_mark and marks == {small}:
        return small
    if (
        grid.has_one_mark
        and marks == {large}
        and is_large
        and not (grid.point_is_usual and small == "point")
    ):
        return large
    raise InputError(
        f"In column '{name}', '{doubt.example}' on line {doubt.line} is ambiguous. Add "
        f"decimal={small} if it has three decimals, or decimal={large} if it is in the thousands.",
        ("decimal",),
    )


def _totals(grid: Grid, readings: list[Reading | InputError], options: ReadOptions) -> list[Totals]:
    """The rows to leave out. Raises `InputError` if only the user can tell."""
    if options.totals == "keep":
        return []
    columns = [each.column if isinstance(each, Reading) else None for each in readings]
    found = find_totals(grid.columns, columns)
    if options.footer == 0:  # The user vouches for the last row.
        found = [each for each in found if each.rows.tolist() != [len(grid.lines) - 1]]
    doubtful = sorted(row for each in found if not each.is_certain for row in each.rows.tolist())
    if not doubtful or options.totals == "drop":
        return found
    message = f"{grid.row(doubtful[0])} looks like a row of totals"
    if others := grid.lines[doubtful[1:]].tolist():
        message += f", and so do{'es' * (len(others) == 1)} {name_lines(others).lower()}"
    keep = "totals=keep if they are data"
    if certain := [line for each in found if each.is_certain for line in grid.lines[each.rows]]:
        lines = name_lines(sorted(certain)).lower()
        keep = f"if they are data, delete the other totals ({lines}) and add totals=keep"
    raise InputError(f"{message}. Add totals=drop to leave out such rows, or {keep}.", ("totals",))


def _is_blank(cells: Strings) -> Array:
    blank = pc.equal(pc.binary_length(cells), 0)
    if least_byte(cells, np.int8) <= ord(" "):
        blank = pc.or_(blank, pc.utf8_is_space(cells))
    return np.asarray(blank.fill_null(True))


def _without_empty_rows(grid: Grid) -> Grid:
    empty = np.flatnonzero(_is_blank(grid.columns[0]))
    for cells in grid.columns[1:]:
        if len(empty):
            empty = empty[_is_blank(cells.take(empty))]
    return grid.without(empty) if len(empty) else grid


def _named(grid: Grid) -> Grid:
    """Columns with no name get one, unless they are empty or merely count the rows."""
    names, columns = [], []
    for place, (name, cells) in enumerate(zip(grid.names, grid.columns, strict=True)):
        if name or not (_is_blank(cells).all() or (place == 0 and _counts_rows(cells))):
            names.append(name or (f"column{place + 1}" if place or "row" in grid.names else "row"))
            columns.append(cells)
    return replace(grid, names=names, columns=columns)


def _counts_rows(cells: Strings) -> bool:
    if (first := cells[0].as_py()) not in ("0", "1"):
        return False
    count = pa.array(np.arange(len(cells)) + int(first)).cast(pa.string())
    return bool(pc.all(pc.equal(cells, count), skip_nulls=False).as_py())
