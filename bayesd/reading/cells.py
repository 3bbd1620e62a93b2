"""One column of written cells, as numbers, truths or labels."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayesd.inference.arrays import Array
from bayesd.inference.tables import spelling
from bayesd.inference.tables.column import Column, has_long, with_identifiers, with_truths
from bayesd.inference.tables.spelling import ABSENT_LABELS, ABSENT_NUMBERS, Mark
from bayesd.reading.advice import option
from bayesd.reading.notations import Amounts, amounts, may_hide_codes, twin_decimals
from bayesd.reading.strings import (
    MANY_LABELS,
    Strings,
    among,
    bytes_of,
    identifiers,
    label_column,
    matching,
)
from bayesd.schemas.errors import InputError

_SAMPLE = 200
_MOST_ADVISED = 4
_GROUPING: dict[Mark, str] = {"point": ",", "comma": "."}
# Beside codes such as these, NA is Namibia or North America.
_CODE = rf"[A-Z]{{2}}|EMEA|APAC|LATAM|{spelling.PADDED_CODE}"
_NUMBER_LIKE = rf"^\W{{0,2}}\d|^[A-Z]{{3}} |^\W?{spelling.CURRENCY}\W*\d"


@dataclass(frozen=True)
class ParsedColumn:
    """A column's values, with what its cells show of how the file writes numbers."""

    column: Column
    mark: Mark | None = None
    """The decimal mark, if these cells leave no doubt of it."""
    is_grouped: bool = False
    """Whether they show too that the file marks thousands, as 1,234.5 does."""
    note: str | None = None


@dataclass(frozen=True)
class Doubt:
    """Numbers such as 1.234, which differ with the decimal mark."""

    example: str
    line: int
    suggests_thousands: bool
    """Whether whole numbers beside them are of that size: 987 beside 4,086."""
    is_money: bool


@dataclass(frozen=True)
class Cells:
    name: str
    written: Strings
    lines: Array
    na: frozenset[str]
    """The user's own words for a missing value."""
    na_is_label: bool = False
    is_number: bool = False
    """Whether the user has said that these are no codes."""
    footer: int = 0
    """How many rows below these the user has had left out."""

    def read(self, mark: Mark | None) -> ParsedColumn | Doubt:
        """`mark` decides numbers such as 1.234. Raises `InputError` if the cells are unreadable."""
        if parsed := self._plain_numbers(mark) or self._identifiers(mark):
            return parsed
        present = ~among(self._distinct, ABSENT_NUMBERS | self.na)
        if not present.any():
            labels = self.labels(ABSENT_LABELS)
            return ParsedColumn(
                labels if labels.labels else Column(np.full(len(self.lines), np.nan))
            )
        words = self._distinct.filter(present)
        if len(words) < 20 and {word.lower() for word in words.to_pylist()} <= {"true", "false"}:
            return ParsedColumn(self._truths(present))
        if formatted := amounts(self._distinct, present):
            return self._numbers(present, mark, formatted)
        # Most text shows at once that it is text, which spares a search of all its labels.
        if pc.any(pc.match_substring_regex(words[:_SAMPLE], _NUMBER_LIKE)).as_py():
            is_numeral = matching(self._distinct, spelling.NUMERAL) & present
            if self.is_number or not _has_codes(self._distinct.filter(is_numeral)):
                if (is_numeral == present).all():
                    return self._numbers(present, mark)
                if not spelling.are_grades(words[: spelling.MOST_GRADES + 1].to_pylist()):
                    self._refuse_spoilt_numbers(present, is_numeral)
        if self.is_number:
            odd = present & ~matching(self._distinct, spelling.NUMERAL)
            remedy = f"Correct it or add {self._as_missing(odd)}, or else leave out number="
            raise self._fault(odd, "is not a number", remedy, may_be_text=False)
        is_label = self.na_is_label or not among(self._distinct, ["NA"]).any()
        if not is_label and not among(words, ["YES"]).any():  # Beside YES, NO is not Norway.
            is_label = bool(matching(words, _CODE).any())
        column = self.labels(ABSENT_LABELS if is_label else ABSENT_LABELS | {"NA"})
        self._refuse_second_spellings(column)
        return ParsedColumn(column)

    def factor(self) -> ParsedColumn | None:
        """Numbers that a file puts in quotes, though it leaves others bare, as R does a factor."""
        column = self.labels(ABSENT_LABELS)
        if not column.labels or not all(map(spelling.is_numeral, column.labels)):
            return None
        is_few = len(column.labels) <= min(spelling.MOST_DOSES, len(self.lines) / 2)
        if not is_few and not all(label.lstrip("-").isdigit() for label in column.labels):
            return None
        # Many different ones may be counts after all, so their use decides, as it does in JSON.
        note = (
            f"Labels, as they are in quotes. {option('number', self.name)} reads them as numbers."
        )
        return ParsedColumn(replace(column, verbatim=is_few), note=note)

    def labels(self, absent: Iterable[str] = ("",)) -> Column:
        return label_column(self._distinct, self._places, {*absent, *self.na})

    @cached_property
    def _encoded(self) -> Any:
        return pc.dictionary_encode(self.written, null_encoding="encode").combine_chunks()

    @cached_property
    def _distinct(self) -> Strings:
        return pc.utf8_trim_whitespace(self._encoded.dictionary).fill_null("")

    @cached_property
    def _places(self) -> Array:
        """Each row's place among the distinct cells."""
        return np.asarray(self._encoded.indices)

    @cached_property
    def _counts(self) -> Array:
        return np.bincount(self._places, minlength=len(self._distinct))

    def _plain_numbers(self, mark: Mark | None) -> ParsedColumn | None:
        """The usual column, at the speed of one cast. Anything odd is left to the general path."""
        head = self.written[:_SAMPLE]
        sample = [cell.strip() for cell in head.to_pylist() if cell]
        sample = [cell for cell in sample if cell not in ABSENT_NUMBERS]
        if not sample or not spelling.is_figure(sample[0]):
            return None
        seen: Mark = "comma" if any("," in cell for cell in sample) else "point"
        cells = self.written
        if seen == "comma":
            cells = pa.chunked_array(map(_with_marks_swapped, cells.chunks))
        numbers = _cast(cells, self.na)
        if numbers is None:
            return None
        if has_long(np.array([np.fmin.reduce(numbers), np.fmax.reduce(numbers)])):
            return None
        marked = pc.match_substring_regex(head, "[.,]").fill_null(False)
        if not pc.any(marked).as_py():
            return ParsedColumn(Column(numbers)) if _are_bare_integers(cells) else None
        if mark is None and matching(head.filter(marked), rf"\s*{spelling.TWO_WAYS}\s*").all():
            return None
        if mark not in (None, seen) or may_hide_codes(self.written):
            return None
        return ParsedColumn(Column(numbers), seen)

    def _identifiers(self, mark: Mark | None) -> ParsedColumn | None:
        """A column in which a sample is all different text is probably so throughout."""
        if len(self.lines) <= MANY_LABELS or self.na:
            return None
        rows = np.arange(0, len(self.lines), len(self.lines) // 1000)
        cells = pa.chunked_array([self.written.take(rows).combine_chunks()])
        try:
            sample = replace(self, written=cells, lines=self.lines[rows]).read(mark)
        except InputError:
            return None
        if isinstance(sample, Doubt) or sample.column.numbers is not None:
            return None
        column = identifiers(self.written) if len(sample.column.labels) == len(rows) else None
        return ParsedColumn(column) if column else None

    def _numbers(
        self, present: Array, mark: Mark | None, formatted: Amounts | None = None
    ) -> ParsedColumn | Doubt:
        numerals = formatted.numerals if formatted else self._distinct
        two_ways = present & matching(numerals, spelling.TWO_WAYS)
        marks = self._marks(numerals, present, mark if two_ways.any() else None)
        if len(marks) > 1 and two_ways.any():
            example = numerals[int(two_ways.argmax())].as_py()
            if not (formatted and formatted.groups_by_commas and "," in example):
                as_decimals = np.abs(
                    _values(numerals, present, "point" if "." in example else "comma")
                )
                is_larger = (as_decimals[present & ~two_ways] > as_decimals[two_ways].max()).any()
                is_money = formatted is not None and not formatted.is_per_cent
                return Doubt(*self._first(two_ways), bool(is_larger), is_money)
        values = _values(numerals, present, marks[0])
        if np.isinf(values).any():
            raise self._fault(np.isinf(values), "is past 1e308", "Correct it")
        # With na=-999, -999.0 is missing too.
        gaps = [float(word) for word in self.na if spelling.is_numeral(word)]
        values = np.where(np.isin(values, gaps), np.nan, values)
        if has_long(values) and matching(self._distinct.filter(present), r"-?\d+").all():
            return ParsedColumn(with_identifiers(values[self._places], self.labels(ABSENT_NUMBERS)))
        if formatted is None:
            note = self._check_twins(values)
        elif formatted.is_per_cent:
            values, note = _hundredths(values), "Per cent, read as fractions: 5% is 0.05."
        else:
            note = f"Amounts in {formatted.symbol}."
        if len(marks) > 1:
            return ParsedColumn(Column(values[self._places]), note=note)
        is_grouped = pc.any(pc.match_substring(numerals.filter(present), _GROUPING[marks[0]]))
        return ParsedColumn(Column(values[self._places]), marks[0], is_grouped.as_py(), note)

    def _marks(self, numerals: Strings, present: Array, mark: Mark | None) -> list[Mark]:
        """The decimal marks with which all can be read."""
        misfits = {
            each: present & ~matching(numerals, pattern)
            for each, pattern in spelling.WRITTEN_WITH.items()
            if mark in (None, each)
        }
        if marks := [each for each, wrong in misfits.items() if not wrong.any()]:
            return marks
        rarer = min(misfits, key=lambda each: misfits[each].sum())
        fault = f"is not written with a decimal {rarer}, as the others are"
        raise self._fault(misfits[rarer], fault, "Write them all one way")

    def _check_twins(self, values: Array) -> str | None:
        """As numbers, the items 1.1 and 1.10 would be one. Gives a note if they seem no items."""
        if self.is_number or not (twins := twin_decimals(self._distinct, values, self._counts)):
            return None
        short, long, are_items = twins
        twin = self._distinct[short].as_py()
        if not are_items:
            pair = f"'{twin}' and '{self._distinct[long].as_py()}'"
            return f"{pair} are one number. If they are codes, add {option('text', self.name)}."
        raise self._fault(
            np.arange(len(values)) == long,
            f"and '{twin}' may be two codes, but are one number",
            f"Add {option('number', self.name)} if they are numbers",
        )

    def _truths(self, present: Array) -> Column:
        lowered = pc.if_else(present, pc.ascii_lower(self._distinct), "")
        return with_truths(label_column(lowered, self._places, {""}))

    def _refuse_spoilt_numbers(self, present: Array, is_numeral: Array) -> None:
        """Numbers taken for labels would give a formula one coefficient for every value."""
        counts = self._counts
        rows = counts[present].sum()
        adorned = matching(self._distinct, spelling.AMOUNT)
        measured = matching(self._distinct, spelling.MEASUREMENT) & ~is_numeral
        # A few doses, such as 10 mg, are fine labels, and so are classes such as 1A and 2B.
        if measured.sum() > np.clip(rows / 2, 4, spelling.MOST_DOSES):
            units = pc.utf8_trim(self._distinct.filter(measured), "0123456789.,+- ")
            adorned |= measured & (len(units.unique()) == 1)
        if not spelling.are_mostly_numbers(counts[present], (is_numeral | adorned)[present]):
            return
        odd = present & ~is_numeral
        if (adorned & odd).any():
            remedy = "Write bare numbers, with a minus sign in front and no unit"
            unformatted = odd & ~adorned
            if not unformatted.any() or not amounts(self._distinct, present & ~unformatted):
                raise self._fault(adorned & odd, "is not a bare number", remedy)
            odd = unformatted
        remedy = f"Correct it, add {self._as_missing(odd)}"
        rows = np.flatnonzero(odd[self._places])
        if spelling.one_line(self._first(odd)[0]) == self.name:
            remedy = "If the header is repeated there, remove that line"
        elif not (present & ~odd)[self._places[rows[0] :]].any():
            notes = self.footer + len(self.lines) - rows[0]
            remedy += f", add footer={notes} if the table ends above that line"
        raise self._fault(odd, "is not a number, as most of the column is", remedy)

    def _as_missing(self, odd: Array) -> str:
        words = self._distinct.filter(odd)[:_MOST_ADVISED].to_pylist()
        advice = " and ".join(option("na", word[:200]) for word in dict.fromkeys(words))
        return f"{advice} if {'it means' if len(words) == 1 else 'they mean'} missing"

    def _refuse_second_spellings(self, column: Column) -> None:
        if pair := spelling.second_spelling(column.labels):
            rare, usual = sorted(map(column.labels.index, pair[::-1]), key=column.counts.item)
            found = np.zeros(len(self._distinct), dtype=bool)
            found[self._places[column.cells == rare]] = True
            fault = f"looks like another spelling of '{column.labels[usual][:60]}'"
            raise self._fault(found, fault, "Spell them alike")

    def _first(self, found: Array) -> tuple[str, int]:
        row = int(found[self._places].argmax())
        return self._distinct[self._places[row]].as_py()[:60], int(self.lines[row])

    def _fault(self, found: Array, fault: str, remedy: str, may_be_text: bool = True) -> InputError:
        cell, line = self._first(found)
        if may_be_text:
            remedy += f", or add {option('text', self.name)} to keep the column's cells as labels"
        return InputError(
            f"In column '{self.name}', '{cell}' on line {line} {fault}. {remedy}; then send the "
            "file again.",
            ("data", self.name),
        )


def _values(numerals: Strings, present: Array, mark: Mark) -> Array:
    bare = pc.if_else(present, numerals, None)
    bare = pc.replace_substring_regex(bare, f"[{_GROUPING[mark]}{spelling.SPACERS}]", "")
    bare = pc.replace_substring(pc.replace_substring(bare, ",", "."), spelling.MINUS, "-")
    return np.asarray(bare.cast(pa.float64()))


def _hundredths(values: Array) -> Array:
    """By moving the point, to give what a workbook stores: 12.3 / 100 is not 0.123."""
    digits = pa.array(values).cast(pa.string())
    is_plain = matching(digits, r"[-\d.]+")
    moved = pc.binary_join_element_wise(pc.if_else(is_plain, digits, "0"), "e-2", "")
    return np.where(is_plain, np.asarray(moved.cast(pa.float64())), values / 100)


def _has_codes(figures: Strings) -> bool:
    return bool(matching(figures, spelling.PADDED_CODE).any() and matching(figures, r"\d+").all())


def _cast(cells: Strings, na: frozenset[str]) -> Array | None:
    if na:  # It may be a number, such as -999.
        return None
    try:
        numbers = cells.cast(pa.float64())
    except pa.ArrowInvalid:
        cells = pc.ascii_trim_whitespace(cells)
        try:
            numbers = pc.if_else(among(cells, ABSENT_NUMBERS), None, cells).cast(pa.float64())
        except pa.ArrowInvalid:
            return None
    writable: Array = np.require(numbers, requirements="W")
    return writable


def _are_bare_integers(cells: Strings) -> bool:
    """No mark, and no zero before a digit. Reading the bytes is far quicker than a pattern."""
    for bounds, text in map(bytes_of, cells.chunks):
        if (text == ord(".")).any() or (text <= ord(" ")).any():
            return False
        is_long = np.diff(bounds) > 1
        if is_long.any() and (is_long & (text.take(bounds[:-1], mode="clip") == ord("0"))).any():
            return False
    return True


def _with_marks_swapped(chunk: Strings) -> Strings:
    """1,5 becomes 1.5, and 1.5 becomes something that no cast takes."""
    bounds, text = bytes_of(chunk)
    swapped = pa.py_buffer(text.tobytes().translate(bytes.maketrans(b",.", b".,")))
    whole = pa.StringArray.from_buffers(len(chunk), pa.py_buffer(bounds), swapped)
    return pc.if_else(chunk.is_valid(), whole, None) if chunk.null_count else whole
