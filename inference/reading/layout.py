"""Where the table lies in a sheet or a text file: below any title, and above any totals."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from statistics import median_high

import numpy as np

from inference.model.column import Column
from inference.spelling import ABSENT_NUMBERS, is_figure, tidy
from schemas.datasets import ReadOptions
from schemas.errors import InputError, listing

SAMPLE_ROWS = 200
MOST_COLUMNS = 16_384  # As many as a spreadsheet has.
_TOTAL = re.compile(r"((grand |sub)?totals?|totale|sum|summe|gesamt):?", re.IGNORECASE)
_AVERAGE = re.compile(r"(average|mean):?", re.IGNORECASE)


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        """pandas and R leave the first name blank, above their row names."""
        return 1 + sum(map(bool, self.cells[1:]))

    def __str__(self) -> str:
        return f"Line {self.line} ({listing((cell[:30] for cell in self.cells if cell), 4)})"


@dataclass(frozen=True)
class Layout:
    names: list[str]
    first_line: int


def find_layout(rows: Sequence[Row], options: ReadOptions) -> Layout:
    """From the first rows that hold anything."""
    if not rows:
        raise InputError("The file holds no table: it is empty.")
    if (width := max(len(row.cells) for row in rows)) > MOST_COLUMNS:
        raise InputError(f"{width:,} is past the limit of {MOST_COLUMNS:,} columns.")
    numeric = _numeric_places(rows, options)
    if options.header == 0:
        header = Row(0, [f"column{place + 1}" for place in range(len(rows[0].cells))])
    elif options.header is None:
        header = _find_header(rows, numeric, options)
    elif (header := rows[0]).line != options.header:
        raise InputError(f"Line {options.header} is empty, so it is no header.", ("header",))
    below = [row for row in rows if row.line > header.line]
    if len(below) <= (options.skip or 0):
        raise InputError(f"{header} names the columns, but there are no rows below it.")
    first = below[options.skip or 0]
    is_doubtful = options.skip is None and not any(map(is_figure, first.cells))
    if is_doubtful and options.header != 0 and _words(first, numeric, options):
        raise InputError(
            f"{first} holds words, where the rows below hold numbers. Add skip=1 if they are "
            f"units or notes, header={first.line} if they are the names, or skip=0 if data.",
            ("skip",),
        )
    return Layout([tidy(name) for name in header.cells], first.line)


def _numeric_places(rows: Sequence[Row], options: ReadOptions) -> list[int]:
    """The columns that mostly hold numbers, judged far enough down to be clear of any title."""
    votes: dict[int, int] = {}
    figures = set()
    for row in rows[len(rows) // 2 :][:30]:
        for place, cell in enumerate(row.cells):
            if is_figure(cell):
                figures.add(place)
                votes[place] = votes.get(place, 0) + 1
            elif _is_word(cell, options):
                votes[place] = votes.get(place, 0) - 1
    return [place for place in figures if votes[place] >= 0]


def _is_word(cell: str, options: ReadOptions) -> bool:
    return cell not in ABSENT_NUMBERS and cell not in options.na and not is_figure(cell)


def _words(row: Row, places: Sequence[int], options: ReadOptions) -> int:
    return sum(_is_word(row.cells[place], options) for place in places if place < len(row.cells))


def _find_header(rows: Sequence[Row], numeric: Sequence[int], options: ReadOptions) -> Row:
    """The row that names most columns of numbers, of those above the first full row of data."""
    usual = median_high(row.filled for row in rows[len(rows) // 2 :])
    wide = [row for row in rows if 2 * row.filled > usual]
    if not numeric:
        return wide[0]

    def is_above_data(row: Row) -> bool:
        has_figure = any(map(is_figure, row.cells))
        return row.filled < usual or not has_figure or _words(row, numeric, options) > 0

    candidates = list(takewhile(is_above_data, wide))
    if not any(_words(row, numeric, options) for row in candidates):
        raise InputError(
            f"{wide[0]} holds numbers, where the names of the columns should be. Add "
            f"header={wide[0].line} if they are the names (or give the line that is), or header=0 "
            "if there are none.",
            ("header",),
        )
    lines = {row.line for row in rows}

    def merit(row: Row) -> tuple[int, int, bool, bool]:
        is_remark, is_set_apart = row.cells[0].startswith("# "), row.line + 1 not in lines
        return _words(row, numeric, options), row.filled, not is_remark, not is_set_apart

    # A row of data can have a word among its numbers, but it has figures too; a header has none.
    later = [row for row in candidates[1:] if not any(map(is_figure, row.cells))]
    return max([candidates[0], *later], key=merit)


def is_labelled_total(last: Row, rows: int) -> bool:
    label = next(filter(None, last.cells), "")
    # Among a few rows to predict, 'average' is more likely one of the ratings.
    is_named = _TOTAL.fullmatch(label) or (rows > 10 and _AVERAGE.fullmatch(label))
    return bool(is_named) and any(map(is_figure, last.cells))


def ends_in_sums(columns: Mapping[str, Column]) -> bool:
    """Totals with no label, or one in any language, still add up."""
    matches = gaps = 0
    for column in columns.values():
        if column.numbers is None or column.labels or np.isnan(column.numbers[-1]):
            gaps += bool(column.take(np.array([-1])).missing()[0])
            continue
        above, total = column.numbers[:-1], column.numbers[-1]
        if np.isnan(summed := above.sum()):  # nansum copies, so only gaps pay for it.
            summed = np.nansum(above)
        if not np.isclose(summed, total, rtol=1e-6, atol=0):
            return False
        # Short runs of small counts add up by chance: 1, 2, 3.
        if np.count_nonzero(above) > 2:
            matches += 1 + bool(total % 1 or abs(total) > 100)
    return matches > 0 and matches + gaps > 1
