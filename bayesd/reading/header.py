"""Where the table lies in a sheet or a text file: below any title, and below its own header."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from statistics import median_high

from bayesd.inference.tables.spelling import ABSENT_NUMBERS, is_figure, one_line
from bayesd.reading.advice import name_lines
from bayesd.reading.surveys import holds_questions, survey_header
from bayesd.schemas.datasets import ReadOptions
from bayesd.schemas.errors import InputError, listing

SAMPLE_ROWS = 200
MOST_COLUMNS = 16_384  # As many as a spreadsheet has.
_TITLE_ROWS = 10
_DASHES = "-=\N{EN DASH}\N{EM DASH}"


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
class Header:
    """The names of the columns, and the line at which the rows of data begin."""

    names: list[str]
    first_line: int
    note: str | None = None
    """Of rows below the names that were left out unasked."""


def find_header(rows: Sequence[Row], options: ReadOptions) -> Header:
    """Finds the header among the first rows that hold anything. Raises `InputError` if in doubt."""
    if not rows:
        raise InputError("The file holds no table: it is empty.")
    if (width := max(len(row.cells) for row in rows)) > MOST_COLUMNS:
        raise InputError(f"{width:,} is past the limit of {MOST_COLUMNS:,} columns.")
    if survey := _header_of_survey(rows, options):
        return survey
    numeric = _numeric_places(rows, options)
    if options.header == 0:
        header = Row(0, [])
    elif options.header is None:
        header = _row_of_names(rows, numeric, options)
    elif (header := rows[0]).line != options.header:
        remedy = f"Give the line of the names, such as header={header.line}."
        raise InputError(f"Line {options.header} is empty. {remedy}", ("header",))
    below = [row for row in rows if row.line > header.line]
    if len(below) <= (options.skip or 0):
        if below:
            message = f"With skip={options.skip} there are no rows left. Skip fewer."
            raise InputError(message, ("skip",))
        raise InputError(f"{header} names the columns, but there are no rows below it.")
    first = below[options.skip or 0]
    if options.header == 0:
        return Header([f"column{place + 1}" for place in range(len(first.cells))], first.line)
    names = [one_line(name) for name in header.cells]
    if options.skip is not None:
        return Header(names, first.line)
    if numeric and len(below) > 1 and not "".join(first.cells).strip(_DASHES):
        return Header(names, below[1].line, f"Line {first.line}: only dashes, and left out.")
    _refuse_second_header(below, numeric, options)
    return Header(names, first.line)


def _header_of_survey(rows: Sequence[Row], options: ReadOptions) -> Header | None:
    if options.header == 0 or options.skip is not None:
        return None
    cells = [row.cells for row in rows]
    titles = len(list(takewhile(lambda row: row.filled == 1, rows[:_TITLE_ROWS])))
    for top in {0, 0 if options.header else titles}:
        if (found := survey_header(cells[top:])) is None:
            continue
        names, height = found
        if top + height == len(rows):
            raise InputError(f"{rows[top]} names the columns, but there are no rows below it.")
        extra = name_lines([row.line for row in rows[top + 1 : top + height]])
        note = f"{extra}: the rest of a survey's header, and not read as answers."
        return Header([one_line(name) for name in names], rows[top + height].line, note)
    return None


def _refuse_second_header(below: Sequence[Row], numeric: list[int], options: ReadOptions) -> None:
    def is_wordy(row: Row) -> bool:
        return not any(map(is_figure, row.cells)) and _words(row, numeric, options) > 0

    first = below[0]
    if count := len(list(takewhile(is_wordy, below))):
        fault = "holds words, where the rows below hold numbers"
    elif holds_questions(first.cells, [row.cells for row in below[1:]]):
        count, fault = 1, "looks like questions, where the rows below hold answers"
    else:
        return
    as_names = f"header={first.line}" + f"&skip={count - 1}" * (count > 1)
    raise InputError(
        f"{first} {fault}. Add skip={count} if they are units, questions or notes, {as_names} if "
        "they are the names, or skip=0 if data.",
        ("skip",),
    )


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


def _row_of_names(rows: Sequence[Row], numeric: Sequence[int], options: ReadOptions) -> Row:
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
        titles = rows.index(wide[0])
        raise InputError(
            f"{wide[0]} holds numbers, where the names of the columns should be. Add "
            f"header={wide[0].line} if they are the names (or give the line that is), or "
            f"header=0{f'&skip={titles}' * (titles > 0)} if there are none.",
            ("header",),
        )
    lines = {row.line for row in rows}

    def merit(row: Row) -> tuple[int, int, bool, bool]:
        is_remark, is_set_apart = row.cells[0].startswith("# "), row.line + 1 not in lines
        return _words(row, numeric, options), row.filled, not is_remark, not is_set_apart

    # A row of data can have a word among its numbers, but it has figures too; a header has none.
    later = [row for row in candidates[1:] if not any(map(is_figure, row.cells))]
    return max([candidates[0], *later], key=merit)
