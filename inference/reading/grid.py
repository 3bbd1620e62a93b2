"""Written cells below a header, from a text file or a sheet, as a table."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inference.arrays import Array
from inference.model.table import Column, Table, table_from
from inference.reading.cells import Cells, Doubt, Reading
from inference.reading.layout import Row, ends_in_sums, is_labelled_total
from inference.reading.strings import Strings
from inference.spelling import Mark
from schemas.datasets import ReadOptions
from schemas.errors import InputError, did_you_mean
from schemas.limits import Limits


@dataclass(frozen=True)
class Grid:
    names: list[str]
    columns: list[Strings]
    lines: Array
    """Each row's line in the file, for messages."""
    point_is_usual: bool = False
    """Whether 1.234 has three decimals, unless the file shows otherwise."""
    has_one_mark: bool = True
    """Whether one column's decimal mark speaks for the others."""
    na_is_label: bool = False
    """Whether the file has a way of its own to tell the label NA from a missing value."""


def read_grid(grid: Grid, options: ReadOptions, limits: Limits) -> Table:
    grid = _named(_without_empty_rows(grid))
    if not len(grid.lines):
        raise InputError("The file names its columns, but has no rows.")
    limits.enforce("max_rows", len(grid.lines))
    require_columns(options.text, grid.names)
    table = table_from(_read_columns(grid, options))
    if options.footer is None:
        _refuse_totals(grid, table.columns)
    return table


def require_columns(wanted: list[str], names: list[str]) -> None:
    for name in sorted(set(wanted) - set(names)):
        raise InputError(f"The file has no column '{name}'.{did_you_mean(name, names)}", ("text",))


def _read_columns(grid: Grid, options: ReadOptions) -> Iterator[tuple[str, Column | InputError]]:
    na, as_text = frozenset(word.strip() for word in options.na), set(options.text)
    columns = [
        Cells(name, written, grid.lines, na, grid.na_is_label)
        for name, written in zip(grid.names, grid.columns, strict=True)
    ]

    def read(cells: Cells, mark: Mark | None = options.decimal) -> Reading | Doubt | InputError:
        try:
            if cells.name in as_text:
                return Reading(replace(cells.labels(), verbatim=True))
            return cells.read(mark)
        except InputError as error:
            return error.with_traceback(None)

    with ThreadPoolExecutor(pa.cpu_count()) as threads:
        readings = list((threads.map if len(grid.lines) > 10_000 else map)(read, columns))
    shown = {each.mark for each in readings if isinstance(each, Reading) and each.mark}
    for cells, reading in zip(columns, readings, strict=True):
        if isinstance(reading, Doubt):
            reading = read(cells, _settle(cells.name, reading, shown, grid))
        assert not isinstance(reading, Doubt)
        yield cells.name, reading.column if isinstance(reading, Reading) else reading


def _settle(name: str, doubt: Doubt, shown: set[Mark], grid: Grid) -> Mark:
    if grid.point_is_usual and "." in doubt.example:
        if "comma" not in shown:
            return "point"
    elif len(shown) == 1 and grid.has_one_mark:
        return next(iter(shown))
    small, large = ("point", "comma") if "." in doubt.example else ("comma", "point")
    raise InputError(
        f"In column '{name}', '{doubt.example}' on line {doubt.line} is ambiguous. Add "
        f"decimal={small} if it has three decimals, or decimal={large} if it is in the thousands.",
        ("decimal",),
    )


def _is_blank(cells: Strings) -> Array:
    blank = pc.or_(pc.equal(pc.binary_length(cells), 0), pc.utf8_is_space(cells))
    return np.asarray(blank.fill_null(True))


def _without_empty_rows(grid: Grid) -> Grid:
    empty = np.flatnonzero(_is_blank(grid.columns[0]))
    for cells in grid.columns[1:]:
        if len(empty):
            empty = empty[_is_blank(cells.take(empty))]
    if not len(empty):
        return grid
    kept = np.ones(len(grid.lines), dtype=bool)
    kept[empty] = False
    columns = [cells.filter(kept) for cells in grid.columns]
    return replace(grid, columns=columns, lines=grid.lines[kept])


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


def _refuse_totals(grid: Grid, columns: Mapping[str, Column]) -> None:
    last = Row(int(grid.lines[-1]), [(cells[-1].as_py() or "").strip() for cells in grid.columns])
    is_labelled = is_labelled_total(last, len(grid.lines)) and not _is_label_repeated(grid, last)
    if is_labelled or ends_in_sums(columns):
        remedy = "Add footer=1 to leave it out, or footer=0 if it is data."
        raise InputError(f"{last} looks like a row of totals. {remedy}", ("footer",))


def _is_label_repeated(grid: Grid, last: Row) -> bool:
    """'Average' is no total in a column of ratings."""
    place = next((place for place, cell in enumerate(last.cells) if cell), 0)
    cells = grid.columns[place]
    return bool(pc.index(cells, cells[-1]).as_py() < len(cells) - 1)
