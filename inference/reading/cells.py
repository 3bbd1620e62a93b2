"""One column of written cells, as numbers, truths or labels."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inference import spelling
from inference.arrays import Array
from inference.model.column import Column, has_long, with_identifiers, with_truths
from inference.reading.strings import (
    MANY_LABELS,
    Strings,
    among,
    bytes_of,
    identifiers,
    label_column,
    matching,
)
from inference.spelling import ABSENT_LABELS, ABSENT_NUMBERS, Mark
from schemas.errors import InputError

_SAMPLE = 200
# Beside codes such as these, NA is Namibia or North America.
_CODE = rf"[A-Z]{{2}}|EMEA|APAC|LATAM|{spelling.PADDED_CODE}"


@dataclass(frozen=True)
class Reading:
    column: Column
    mark: Mark | None = None
    """The decimal mark, if these cells leave no doubt of it."""


@dataclass(frozen=True)
class Doubt:
    """Numbers such as 1.234, which differ with the decimal mark."""

    example: str
    line: int


@dataclass(frozen=True)
class Cells:
    name: str
    written: Strings
    lines: Array
    na: frozenset[str]
    """The user's own words for a missing value."""
    na_is_label: bool = False

    def read(self, mark: Mark | None) -> Reading | Doubt:
        if reading := self._plain_numbers(mark) or self._identifiers(mark):
            return reading
        present = ~among(self._distinct, ABSENT_NUMBERS | self.na)
        if not present.any():
            labels = self.labels(ABSENT_LABELS)
            return Reading(labels if labels.labels else Column(np.full(len(self.lines), np.nan)))
        words = self._distinct.filter(present)
        if len(words) < 20 and {word.lower() for word in words.to_pylist()} <= {"true", "false"}:
            return Reading(self._truths(present))
        # Most text shows at once that it is text, which spares a search of all its labels.
        if pc.any(pc.match_substring_regex(words[:_SAMPLE], r"^\W{0,2}\d|^[A-Z]{3} ")).as_py():
            is_numeral = matching(self._distinct, spelling.NUMERAL) & present
            if not _has_codes(self._distinct.filter(is_numeral)):
                if (is_numeral == present).all():
                    return self._numbers(present, mark)
                if not spelling.are_grades(words[: spelling.MOST_GRADES + 1].to_pylist()):
                    self._refuse_spoilt_numbers(present, is_numeral)
        is_label = self.na_is_label or not among(self._distinct, ["NA"]).any()
        if not is_label and not among(words, ["YES"]).any():  # Beside YES, NO is not Norway.
            is_label = bool(matching(words, _CODE).any())
        column = self.labels(ABSENT_LABELS if is_label else ABSENT_LABELS | {"NA"})
        self._refuse_second_spellings(column)
        return Reading(column)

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

    def _plain_numbers(self, mark: Mark | None) -> Reading | None:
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
        if numbers is None or has_long(numbers):
            return None
        marked = pc.match_substring_regex(head, "[.,]").fill_null(False)
        if not pc.any(marked).as_py():
            return Reading(Column(numbers)) if _are_bare_integers(cells) else None
        if mark is None and matching(head.filter(marked), rf"\s*{spelling.TWO_WAYS}\s*").all():
            return None
        return Reading(Column(numbers), seen) if mark in (None, seen) else None

    def _identifiers(self, mark: Mark | None) -> Reading | None:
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
        return Reading(column) if column else None

    def _numbers(self, present: Array, mark: Mark | None) -> Reading | Doubt:
        misfits = {
            each: present & ~matching(self._distinct, pattern)
            for each, pattern in spelling.WRITTEN_WITH.items()
            if mark in (None, each)
        }
        marks = [each for each, wrong in misfits.items() if not wrong.any()]
        if not marks:
            rarer = min(misfits, key=lambda each: misfits[each].sum())
            fault = f"is not written with a decimal {rarer}, as the others are"
            raise self._fault(misfits[rarer], fault, "Write them all one way")
        if len(marks) > 1 and (two_ways := matching(self._distinct, spelling.TWO_WAYS)).any():
            return Doubt(*self._first(two_ways & present))
        grouping = "," if marks[0] == "point" else "."
        bare = pc.if_else(present, self._distinct, None)
        bare = pc.replace_substring_regex(bare, f"[{grouping}{spelling.SPACERS}]", "")
        bare = pc.replace_substring(pc.replace_substring(bare, ",", "."), spelling.MINUS, "-")
        values = np.asarray(bare.cast(pa.float64()))
        if np.isinf(values).any():
            raise self._fault(np.isinf(values), "is past 1e308", "Correct it")
        numbers = values[self._places]
        if has_long(values) and matching(self._distinct.filter(present), r"-?\d+").all():
            return Reading(with_identifiers(numbers, self.labels(ABSENT_NUMBERS)))
        return Reading(Column(numbers), marks[0] if len(marks) == 1 else None)

    def _truths(self, present: Array) -> Column:
        lowered = pc.if_else(present, pc.ascii_lower(self._distinct), "")
        return with_truths(label_column(lowered, self._places, {""}))

    def _refuse_spoilt_numbers(self, present: Array, is_numeral: Array) -> None:
        """Numbers taken for labels would give a formula one coefficient for every value."""
        counts = np.bincount(self._places, minlength=len(present))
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
            raise self._fault(adorned & odd, "is not a bare number", remedy)
        word, line = self._first(odd)
        remedy = f"Correct it, add na={word} if it means missing"
        if word == self.name:
            remedy = "If the header is repeated there, remove that line"
        elif line == self.lines[-1]:
            remedy += ", add footer=1 if the line is a note"
        raise self._fault(odd, "is not a number, as most of the column is", remedy)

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

    def _fault(self, found: Array, fault: str, remedy: str) -> InputError:
        cell, line = self._first(found)
        return InputError(
            f"In column '{self.name}', '{cell}' on line {line} {fault}. {remedy}, or add "
            f"text={self.name} to keep the column's cells as labels; then send the file again.",
            ("data", self.name),
        )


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
