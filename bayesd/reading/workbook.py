"""Excel workbooks (xlsx), through calamine."""

import re
import zlib
from datetime import date, datetime, time
from io import BytesIO
from itertools import islice, product
from typing import Any
from xml.parsers import expat
from zipfile import BadZipFile, ZipFile

import numpy as np
import pyarrow as pa
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from bayesd.inference.tables.spelling import TWO_WAYS, is_figure, label_of
from bayesd.reading.advice import option
from bayesd.reading.header import SAMPLE_ROWS, Header, Row, find_header
from bayesd.reading.raw_table import RawTable
from bayesd.reading.unpacking import refuse_expansion
from bayesd.schemas.datasets import ReadOptions
from bayesd.schemas.errors import InputError, listing
from bayesd.schemas.limits import Limits

type _Merge = tuple[range, range]  # Its rows and its columns.

_CALAMINE_CELL_BYTES = 32
_TWO_WAYS = re.compile(TWO_WAYS)
_DAMAGE = (BadZipFile, CalamineError, EOFError, expat.ExpatError, zlib.error)
# What zipfile raises for an encrypted or oddly packed member, and int() for a false reference.
_ODDITIES = (LookupError, RuntimeError, ValueError)


def read_workbook(content: bytes, options: ReadOptions, limits: Limits) -> RawTable:
    try:
        _measure(ZipFile(BytesIO(content)), limits)
        sheet = _choose(CalamineWorkbook.from_filelike(BytesIO(content)), options.sheet)
        cells = [list(map(_written, row)) for row in sheet.to_python(preserve_errors=True)]
        merges = _merges(sheet, cells, limits)
    except _DAMAGE + _ODDITIES as error:
        raise InputError(f"The workbook is damaged: {error}") from None
    top = sheet.start[0] + 1 if sheet.start else 1
    rows = [Row(line, row) for line, row in enumerate(cells, top) if any(row)]
    rows = [row for row in rows if row.line >= (options.header or 0)]
    del rows[max(len(rows) - (options.footer or 0), 0) :]
    for down, across in merges:
        for place in down[1:]:
            cells[place][across[0]] = cells[down[0]][across[0]]
    # Spread sideways any sooner, a title would look like a header.
    header = find_header(rows[:SAMPLE_ROWS], options)
    rows = [row for row in rows if row.line >= header.first_line]
    _spread_sideways(
        cells, [m for m in merges if m[0][-1] + top >= header.first_line], header, rows
    )
    columns = zip(*(row.cells for row in rows), strict=True)
    return RawTable(
        header.names,
        [pa.chunked_array([column], pa.string()) for column in columns],
        np.array([row.line for row in rows]),
        has_one_mark=False,
        note=header.note,
    )


def _merges(sheet: CalamineSheet, cells: list[list[str]], limits: Limits) -> list[_Merge]:
    """The places in `cells` that each merged cell covers, unless it is empty."""
    top, left = sheet.start or (0, 0)
    merges, area, size = [], 0, 0
    for (first_row, first_column), (last_row, last_column) in sheet.merged_cell_ranges:
        down = range(first_row - top, min(last_row - top + 1, len(cells)))
        across = range(first_column - left, min(last_column - left + 1, len(cells[0])))
        if down and across and min(down[0], across[0]) >= 0 and cells[down[0]][across[0]]:
            merges.append((down, across))
            area += len(down) * len(across)
            size += len(down) * len(across) * len(cells[down[0]][across[0]])
    if area > len(cells) * len(cells[0]):
        raise ValueError("its merged cells overlap")
    refuse_expansion(size, limits)
    return merges


def _spread_sideways(
    cells: list[list[str]], merges: list[_Merge], header: Header, rows: list[Row]
) -> None:
    """Into the columns of the table, and not those that only make their neighbour wider."""
    if not (merges := [merge for merge in merges if len(merge[1]) > 1]):
        return
    used = {at for at, name in enumerate(header.names) if name or any(r.cells[at] for r in rows)}
    for down, across in merges:
        covered, value = used.intersection(across), cells[down[0]][across[0]]
        if covered != used or is_figure(value):  # Words across the whole table are a remark.
            for row, column in product(down, covered):
                cells[row][column] = value


def _choose(workbook: CalamineWorkbook, name: str | None) -> CalamineSheet:
    """The sheet asked for, or the only one that is more than notes."""
    worksheets = [each for each in workbook.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    names = [each.name for each in worksheets]
    if name is not None and name not in names:
        raise InputError(f"There is no sheet '{name}', only {listing(names)}.", ("sheet",))
    visible = [each.name for each in worksheets if each.visible == SheetVisibleEnum.Visible]
    wanted = visible if name is None else [name]
    sheets = [workbook.get_sheet_by_name(each, load_merged_cells=True) for each in wanted]
    sheets = [sheet for sheet in sheets if sheet.start]
    sheets = list(filter(_has_figures, sheets)) or sheets
    if not sheets:
        if name is None and (hidden := [each for each in names if each not in visible]):
            remedy = f"To read a hidden one, add {option('sheet', hidden[0])}."
            raise InputError(f"The visible sheets are empty. {remedy}", ("sheet",))
        raise InputError("The file holds no table: it is empty.")
    if len(sheets) > 1:
        found = listing(sheet.name for sheet in sheets)
        remedy = f"Pick one, as in {option('sheet', sheets[0].name)}."
        raise InputError(f"Several sheets hold tables ({found}). {remedy}", ("sheet",))
    return sheets[0]


def _has_figures(sheet: CalamineSheet) -> bool:
    rows = islice(sheet.to_python(nrows=SAMPLE_ROWS), 1, None)
    return any(is_figure(_written(cell)) for row in rows for cell in row)


def _written(cell: Any) -> str:
    """As a CSV file would have it, so that both are read by the same rules."""
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, float):
        text = label_of(cell)
        # A stored number is in no doubt, and a fourth decimal says so.
        return f"{text}0" if _TWO_WAYS.fullmatch(text) else text
    if isinstance(cell, CellError):
        return "#N/A"
    if isinstance(cell, datetime) and cell.time() == time():
        cell = cell.date()
    return str(cell) if isinstance(cell, date | time) else label_of(cell)


def _measure(archive: ZipFile, limits: Limits) -> None:
    """calamine ends the process if it runs out of memory, so it sees only what will fit."""
    if "xl/workbook.xml" not in archive.namelist():
        raise InputError("This zip file is no xlsx workbook. Unpack it, or save it as xlsx or CSV.")
    refuse_expansion(sum(member.file_size for member in archive.infolist()), limits)
    extent = _Extent(limits)
    for member in sorted(
        archive.infolist(), key=lambda m: "sharedstrings" not in m.filename.lower()
    ):
        with archive.open(member) as stream:
            if member.filename.lower().endswith(".xml") or "worksheets/" in member.filename:
                extent.parser().ParseFile(stream)
            else:
                stream.read()  # It fails if the member is larger than it says.


class _Extent:
    """A sheet costs its whole rectangle, however empty, and a copy of a string for every use."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.lengths: list[int] = []
        self.text_bytes = self.row = self.column = self.height = self.width = 0
        self.earlier_cells = 0
        self.within, self.is_shared = "", False

    def parser(self) -> expat.XMLParserType:
        self.earlier_cells += self.height * self.width
        self.row = self.height = self.width = 0
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler = self._enter
        parser.CharacterDataHandler = self._text
        return parser

    def _enter(self, tag: str, attributes: dict[str, str]) -> None:
        self.within = tag = tag.rpartition(":")[2]
        if tag == "c":
            self.is_shared = attributes.get("t") == "s"
            self.column += 1
            if reference := attributes.get("r"):
                letters = reference.rstrip("0123456789")
                self.row, self.column = int(reference[len(letters) :]), _column_number(letters)
        elif tag in ("v", "is") and (self.row > self.height or self.column > self.width):
            self.height, self.width = max(self.height, self.row), max(self.width, self.column)
            cells = self.earlier_cells + self.height * self.width
            refuse_expansion(cells * _CALAMINE_CELL_BYTES, self.limits)
        elif tag == "row":
            self.row, self.column = int(attributes.get("r", self.row + 1)), 0
        elif tag == "si":
            self.lengths.append(0)

    def _text(self, text: str) -> None:
        if self.within == "t" and self.lengths and not self.height:
            self.lengths[-1] += len(text)
        elif self.within == "v" and self.is_shared and text.strip():
            self.text_bytes += self.lengths[int(text)]
            refuse_expansion(self.text_bytes, self.limits)


def _column_number(letters: str) -> int:
    number = 0
    for letter in letters[:8].upper():
        number = 26 * number + ord(letter) - ord("@")
    return number
