"""CSV and its kin. The first lines show how the file is written, and Arrow reads the rest."""

import codecs
import csv
import re
from collections import Counter, deque
from contextlib import suppress
from io import BytesIO, TextIOWrapper
from itertools import islice, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from bayesd.inference.arrays import Array
from bayesd.inference.tables.spelling import is_figure
from bayesd.reading.header import SAMPLE_ROWS, Row, find_header
from bayesd.reading.raw_table import RawTable
from bayesd.reading.strings import least_byte
from bayesd.schemas.datasets import ReadOptions
from bayesd.schemas.errors import InputError
from bayesd.schemas.limits import Limits

# In order of precedence: a comma between semicolons is a decimal mark or punctuation.
_DELIMITERS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}
_BLOCK_BYTES = 2**20
_SPARE_CELLS = 5_000_000
_MOST_NOTES = 30
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')


def read_delimited(content: bytes, options: ReadOptions, limits: Limits) -> RawTable:
    """`content` is UTF-8."""
    lines = _head(content, options)
    delimiter = _DELIMITERS[options.delimiter] if options.delimiter else _delimiter(lines, options)
    content = _without_footer(_without_padding(content, lines, delimiter), delimiter, options)
    lines = _head(content, options)
    rows = _with_row_names(_rows(lines, delimiter, options), lines, delimiter, options)
    header = find_header(rows, options)
    first = next(row for row in rows if row.line == header.first_line)
    names = _fitted(header.names, first)
    start = sum(map(len, lines[: first.line - 1]))
    _refuse_size(content, len(names), limits)
    # R quotes all text, and leaves a missing value bare.
    quotes = lines[first.line - 1].count(b'"')
    is_from_r = b'"' in lines[max(first.line - 2, 0)] and quotes < 2 * len(names)
    quoted = _quoted_columns(lines[first.line - 1 :], delimiter, len(names)) if is_from_r else []
    columns, numbers = _parse(
        content, start, first.line, len(names), delimiter, bool(quoted), options
    )
    return RawTable(
        names,
        columns,
        numbers,
        point_is_usual=delimiter in ", ",
        na_is_label=bool(quoted),
        quoted=frozenset(names[place] for place in quoted),
        note=header.note,
    )


def as_utf8(content: bytes, encoding: str) -> bytes:
    try:
        name = codecs.lookup(encoding).name
        if name in ("idna", "punycode"):  # They are for host names, and take quadratic time.
            raise LookupError
        if name != "utf-8" or not content.isascii():
            content = content.decode(encoding).encode()
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise _not_text(content, f"Line {line} is not {encoding} text.", name) from None
    except (LookupError, ValueError):
        raise InputError(f"There is no text encoding '{encoding}'.", ("encoding",)) from None
    if content.count(0, 0, 100) > 3:
        raise _not_text(content, f"The file is not {encoding} text.", name)
    return content.removeprefix(codecs.BOM_UTF8)


def _not_text(content: bytes, fault: str, tried: str) -> InputError:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and tried != "utf-16":
        remedy = "If it is a spreadsheet's Unicode text, add encoding=utf-16."
    elif 0 in content[:100]:
        remedy = (
            "Save it as CSV, Parquet or xlsx. If it is Unicode text with no byte order mark, add "
            "encoding=utf-16-le (from Windows) or encoding=utf-16-be."
        )
    else:
        others = "cp1250 in central Europe, cp1251 for Cyrillic, or mac-roman on an old Mac"
        usual = "encoding=cp1252 in western Europe and America, " * (tried != "cp1252")
        remedy = f"Save the file as UTF-8, or name its encoding: Excel writes {usual}{others}."
    return InputError(f"{fault} {remedy}", ("encoding",))


def _head(content: bytes, options: ReadOptions) -> list[bytes]:
    """The first lines. Where they are short, a small part of a block has enough of them."""
    lines = content[: _BLOCK_BYTES // 16].splitlines(keepends=True)[:-1]
    if len(content) > _BLOCK_BYTES // 16 and len(lines) > 2 * SAMPLE_ROWS + (options.header or 0):
        return lines
    lines = content[:_BLOCK_BYTES].splitlines(keepends=True)
    if len(content) > _BLOCK_BYTES and len(lines) < 3:
        raise InputError(f"The first lines are past the limit of {_BLOCK_BYTES:,} bytes.")
    return lines[:-1] if len(content) > _BLOCK_BYTES else lines


def _rows(lines: list[bytes], delimiter: str, options: ReadOptions) -> list[Row]:
    """The first rows that hold anything, from the header if its line is given."""
    skipped = max((options.header or 0) - 1, 0)
    reader = csv.reader(map(bytes.decode, lines[skipped:]), delimiter=delimiter)
    rows, line = [], skipped + 1
    try:
        for cells in reader:
            cells = list(map(str.strip, cells))
            if any(cells) and not (line == 1 and lines[0].lower().startswith(b"sep=")):
                rows.append(Row(line, cells))
            if len(rows) == SAMPLE_ROWS:
                break
            line = skipped + reader.line_num + 1
    except csv.Error:
        raise InputError(f"Line {line} has a very long cell, or an unclosed quote.") from None
    return rows


def _delimiter(lines: list[bytes], options: ReadOptions) -> str:
    """The one that splits most lines alike."""

    def agreement(delimiter: str) -> float:
        try:
            rows = _rows(lines, delimiter, options)
        except InputError:  # Quotes make no sense around the wrong delimiter.
            return 0
        widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
        share = max(widths.values(), default=0) / max(len(rows), 1)
        return share if share > 0.5 or sum(widths.values()) > 1 or len(rows) == 2 else 0

    head = b"".join(lines)
    shares = {each: agreement(each) if each.encode() in head else 0 for each in "\t;|,"}
    best = max(shares, key=shares.__getitem__)
    if shares[best] > 0.25:
        return best
    header, *rows = [line.decode().split() for line in lines[:20] if line.strip()] or [[]]
    is_quoted = bool(header) and header[0].startswith('"')
    is_spaced = all(len(row) == len(header) or (is_quoted and len(row) > 1) for row in rows)
    has_figures = all(any(map(is_figure, row)) for row in rows[:1])
    return " " if len(header) > 1 and is_spaced and has_figures else ","


def _without_padding(content: bytes, lines: list[bytes], delimiter: str) -> bytes:
    """Arrow takes every space for part of a cell, even one before an opening quote."""
    if delimiter == " ":
        content = re.sub(rb"[ \t]+", b" ", content)
        return re.sub(rb"(?m)^ | (?=\r?$)", b"", content)
    padded = re.compile(rb'("(?:[^"]|"")*+")|(?<=[%s]) ++(?=")' % delimiter.encode())
    if any(not match[1] for match in padded.finditer(b"".join(lines[:SAMPLE_ROWS]))):
        return padded.sub(rb"\1", content)
    return content


def _without_footer(content: bytes, delimiter: str, options: ReadOptions) -> bytes:
    ending = content[-_BLOCK_BYTES:].splitlines(keepends=True) if options.footer else []
    blank = f'{delimiter} \t\r\n"'.encode()
    cut = quotes = rows = 0
    for line in reversed(ending):
        cut, quotes = cut + len(line), quotes + line.count(b'"')
        # A line that closes a quoted cell is only the end of its row.
        is_within_cell = quotes % 2 and (quotes > line.count(b'"') or _closes_cell(line, delimiter))
        if line.strip(blank) and not is_within_cell:
            quotes, rows = 0, rows + 1
            if rows == options.footer:
                break
    return content[:-cut] if rows else content


def _closes_cell(line: bytes, delimiter: str) -> bool:
    return bool(re.match(rb'(?:[^"]|"")*[^\d"]"(?:[%s]|\s*$)' % delimiter.encode(), line))


def _with_row_names(
    rows: list[Row], lines: list[bytes], delimiter: str, options: ReadOptions
) -> list[Row]:
    """R writes no name above its row names, so that the header is one cell short."""
    if len(rows) < 2 or options.header == 0:
        return rows
    width = Counter(len(row.cells) for row in rows[len(rows) // 2 :]).most_common(1)[0][0]
    place = next(place for place, row in enumerate(rows) if len(row.cells) == width)
    header, below = rows[place - 1], [row for row in rows[place:] if len(row.cells) == width]
    if place == 0 or len(header.cells) != width - 1 or not any(row.cells[-1] for row in below):
        return rows
    is_quoted = all(lines[row.line - 1].startswith(b'"') for row in (header, below[0]))
    is_set_apart = not lines[below[0].line - 2].strip()
    if is_set_apart or not (any(map(is_figure, below[0].cells)) or (is_quoted and width > 2)):
        return rows  # A title, above the real header.
    if len({row.cells[0] for row in below}) < len(below):
        raise InputError(
            f"{header} has one cell fewer than the rows below it. Name every column, and if "
            "numbers have decimal commas, put semicolons between cells (delimiter=semicolon)."
        )
    if delimiter == "," and not is_quoted and options.decimal != "point" and _may_be_split(below):
        raise InputError(
            f"{below[0]} has one cell more than the header. Add decimal=point if the first cell "
            "names the row. If a decimal comma has split a number, put semicolons between cells "
            "(delimiter=semicolon).",
            ("decimal",),
        )
    if width == 2 and not is_quoted and options.header is None and options.decimal is None:
        return rows  # One bare word is more often a title, and the table below may lack a header.
    return [*rows[: place - 1], Row(header.line, ["", *header.cells]), *rows[place:]]


def _may_be_split(rows: list[Row]) -> bool:
    columns = list(zip(*(row.cells for row in rows), strict=True))
    return any(
        all(map(is_figure, left)) and all(cell[:1].isdigit() for cell in right)
        for left, right in pairwise(columns)
    )


def _fitted(names: list[str], first: Row) -> list[str]:
    """A delimiter may end the header alone, or every line but the header."""
    width = len(first.cells)
    if any(names[width:]) or any(first.cells[len(names) :]):
        raise _ragged(first.line, width, len(names))
    return (names + [""] * width)[:width]


def _ragged(line: int, cells: int, expected: int, footer: int | None = None) -> InputError:
    remedy = (
        "Put quotes around a cell that holds the delimiter, or name another with delimiter="
        if cells > expected
        else "Give it an empty cell for each missing value"
    )
    if footer:
        remedy += f", or add footer={footer} if the table ends above that line"
    count = f"{cells} cell{'s' * (cells != 1)}"
    return InputError(f"Line {line} has {count}, but the table has {expected} columns. {remedy}.")


def _ragged_row(
    body: bytes, first_line: int, row: Any, delimiter: str, options: ReadOptions
) -> InputError:
    """Arrow counts rows, and a row with a quoted line break takes more than one line."""
    reader = csv.reader(TextIOWrapper(BytesIO(body), "utf-8", newline=""), delimiter=delimiter)
    line, footer = first_line + row.number - 1, None
    with suppress(csv.Error):
        deque(islice(reader, row.number - 1), maxlen=0)
        line = first_line + reader.line_num
        rest = sum(any(map(str.strip, cells)) for cells in islice(reader, SAMPLE_ROWS))
        if rest <= min(_MOST_NOTES, max(row.number, 3)):
            footer = (options.footer or 0) + rest
    return _ragged(line, row.actual_columns, row.expected_columns, footer)


def _quoted_columns(lines: list[bytes], delimiter: str, width: int) -> list[int]:
    """The columns in quotes, if the first rows quote all text and nothing else, as R does."""
    text = _QUOTED.sub('"', b"".join(lines[:SAMPLE_ROWS]).decode())
    rows = [cells for line in text.splitlines() if len(cells := line.split(delimiter)) == width]
    columns = [{*map(str.strip, cells)} - {"", "NA"} for cells in zip(*rows, strict=True)]
    quoted = [place for place, cells in enumerate(columns) if cells == {'"'}]
    bare = {cell for cells in columns if cells != {'"'} for cell in cells}
    is_from_r = all(
        cell in ("TRUE", "FALSE", "NaN", "Inf", "-Inf", '"') or cell[-1].isdigit() for cell in bare
    )
    return quoted if is_from_r and (bare or any("NA" in cells for cells in rows)) else []


def _refuse_size(content: bytes, width: int, limits: Limits) -> None:
    """Before parsing. Some lines may be empty, so the rows are counted exactly afterwards."""
    if len(content) * width < min(_SPARE_CELLS, limits.max_rows):
        return
    text = np.frombuffer(content, np.uint8)
    end = ord("\n" if b"\n" in content[:_BLOCK_BYTES] else "\r")
    blocks = range(0, len(text), _BLOCK_BYTES)
    lines = sum(np.count_nonzero(text[at : at + _BLOCK_BYTES] == end) for at in blocks)
    if lines > 2 * limits.max_rows + SAMPLE_ROWS:
        raise InputError(f"The file's {lines:,} lines are past {limits.describe('max_rows')}.")
    if lines * width > 2 * len(content) + _SPARE_CELLS:
        raise InputError(f"The file has {width:,} columns, but most of its lines are empty.")


def _parse(
    content: bytes,
    start: int,
    first_line: int,
    width: int,
    delimiter: str,
    is_from_r: bool,
    options: ReadOptions,
) -> tuple[list[Any], Array]:
    """The columns as text, and the line of each row."""
    has_quotes = content.find(b'"', start) >= 0
    blanks: list[int] = []
    ragged: list[Any] = []

    def odd_line(row: Any) -> str:
        if not row.text.replace(delimiter, "").strip():
            blanks.append(row.number - 1)
            return "skip"
        ragged.append(row)
        return "error"

    def parse(*, carefully: bool) -> Any:
        names = list(map(str, range(width)))
        return pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(content)[start:]),
            # Only a single thread knows the number of a line.
            pyarrow.csv.ReadOptions(column_names=names, use_threads=not carefully),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=has_quotes,
                ignore_empty_lines=False,
                invalid_row_handler=odd_line if carefully else None,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                default_column_type=pa.string(),
                null_values=["", "NA"] if is_from_r else [""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )

    try:
        table = parse(carefully=False)
    except pa.ArrowInvalid:
        try:
            table = parse(carefully=True)
        except pa.ArrowInvalid:
            if ragged:
                raise _ragged_row(
                    content[start:], first_line, ragged[0], delimiter, options
                ) from None
            message = f"A quote is never closed, or a line is past {_BLOCK_BYTES:,} bytes."
            raise InputError(message) from None
    lines = np.arange(first_line, first_line + len(table) + len(blanks), dtype=np.int32)
    lines = np.delete(lines, blanks) if blanks else lines
    for cells in table.columns if has_quotes else ():
        if least_byte(cells, np.uint8) <= ord("\r"):
            breaks = pc.count_substring_regex(cells, r"\r\n?|\n").fill_null(0)
            lines[1:] += np.cumsum(breaks, dtype=np.int32)[:-1]
    last = (table.columns[-1][-1].as_py() or "") if has_quotes and len(table) else ""
    if len(last.splitlines()) > 1 and not content.rstrip().endswith(b'"'):
        raise InputError(f"Line {lines[-1]} opens a quote that is never closed.")
    return table.columns, lines
