"""One column of the user's data, and how JSON's values become one."""

import array
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self, overload

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.tables import spelling
from bayesd.inference.tables.calendar import Calendar
from bayesd.inference.tables.spelling import (
    ABSENT_NUMBERS,
    EXACT_INTEGERS,
    TRUTHS,
    is_numeral,
    label_of,
)


class PackedLabels(Sequence[str]):
    """A sequence of labels stored end to end in UTF-8, and decoded on demand.

    A million identifiers, which few models use, then cost little.
    """

    def __init__(self, text: Array, bounds: Array) -> None:
        self.text, self.bounds = text, bounds

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def __iter__(self) -> Iterator[str]:
        text = self.text.tobytes()
        return (text[start:stop].decode() for start, stop in pairwise(self.bounds.tolist()))

    @overload
    def __getitem__(self, place: int) -> str: ...
    @overload
    def __getitem__(self, place: slice) -> Sequence[str]: ...
    def __getitem__(self, place: int | slice) -> str | Sequence[str]:
        chosen = range(len(self))[place]
        if isinstance(chosen, range):
            return [self[each] for each in chosen]
        return self.text[self.bounds[chosen] : self.bounds[chosen + 1]].tobytes().decode()


@dataclass(frozen=True)
class Column:
    """The cells of one column, as numbers, as codes of labels, or as both.

    True and false are labels that also count as 1 and 0. A missing cell is NaN among the numbers
    and -1 among the codes.
    """

    numbers: Array | None = None
    codes: Array | None = None
    labels: Sequence[str] = ()
    """Distinct, and sorted unless they are packed."""
    verbatim: bool = False
    """Whether the user has said that these are labels, however they look."""
    order: tuple[str, ...] = ()
    """Its categories in the order that its file declares, if it does."""
    is_nominal: bool = False
    """Whether that order only arranges the categories that rows hold, and is no scale of grades."""
    calendar: Calendar | None = None
    """For dates, whose numbers are days and whose labels are in ISO form."""
    leads: Array | None = None
    """For times whose offsets from UTC differ: the milliseconds by which each one's local time is
    ahead of the calendar's clock. The numbers measure elapsed time, and the labels are local."""
    row_numbers: Array | None = None
    """Where true values are inferred, each cell's own: that of its row in the fit's request, or a
    negative one in new rows. They are not stored."""

    @property
    def cells(self) -> Array:
        """Its numbers if it has them, and else its codes, with the rows on the first axis."""
        cells = self.codes if self.numbers is None else self.numbers
        assert cells is not None
        return cells

    @property
    def keys(self) -> Array:
        """An array whose entries are equal only where the cells are.

        That does not hold of `cells` for long identifiers, which lose digits as floats.
        """
        if self.row_numbers is not None:  # Equal measurements may be of different true values.
            return self.row_numbers
        if self.leads is not None:  # One moment may be two local times.
            return np.unique(self.cells + 1j * self.leads, return_inverse=True, equal_nan=False)[1]
        return self.cells if self.codes is None else self.codes

    @property
    def local(self) -> "Column":
        """The column with times as their writers' clocks showed them. Any other is itself."""
        if self.calendar is None or self.leads is None:
            return self
        return Column(self.calendar.shifted(self.cells, self.leads), calendar=self.calendar)

    @property
    def rows(self) -> int | None:
        """The number of rows, or None for a single value."""
        return len(self.cells) if self.cells.ndim else None

    @property
    def is_boolean(self) -> bool:
        """Whether it has labels, and all are "true" or "false"."""
        return bool(self.labels) and all(label in TRUTHS for label in self.labels)

    @property
    def is_text(self) -> bool:
        """Whether it must be compared by label: it holds words, or very long identifiers."""
        return self.numbers is None or (self.codes is not None and has_long(self.numbers))

    @cached_property
    def categories(self) -> tuple[Array, Sequence[str]]:
        """Each cell's index among the distinct labels, and those labels; for numbers too."""
        if self.codes is not None:
            return self.codes, self.labels
        values, codes = np.unique(self.local.cells, return_inverse=True)
        labels = self.calendar.labels(values) if self.calendar else map(label_of, values.tolist())
        return codes, tuple(labels)

    @cached_property
    def counts(self) -> Array:
        """The number of cells that hold each label, which may be 0 once rows are dropped."""
        codes, labels = self.categories
        return np.bincount(codes.ravel() + 1, minlength=len(labels) + 1)[1:]

    @cached_property
    def held(self) -> list[str]:
        """The labels that some cell holds."""
        pairs = zip(self.categories[1], self.counts.tolist(), strict=True)
        return [label for label, count in pairs if count]

    @cached_property
    def as_numbers(self) -> Array | None:
        """Its cells as numbers, reading numerals in quotes too; None if they are not numbers.

        Whether such numerals are meant as labels or as numbers, only their use in a model can say.
        """
        if self.numbers is not None or self.verbatim:
            return self.numbers
        return np.asarray(_values(self.labels)[self.cells]) if _are_numbers(self.held) else None

    def missing(self) -> Array:
        """Returns a mask of the rows that lack a value in any cell."""
        gaps = np.isnan(self.cells) if self.codes is None else self.codes < 0
        return gaps.any(axis=tuple(range(1, gaps.ndim))) if gaps.ndim > 1 else gaps.reshape(-1)

    def spelt_like(self, other: "Column") -> "Column":
        """Returns this column of new rows, read as the fitted column `other` was.

        Alone, "True" is read as a boolean; beside "Unsure" it was a word, and must stay one. And
        numerals that were fitted as numbers are numbers, whatever a later file declares.
        """
        if self.verbatim and other.codes is None and _are_numbers(self.held):
            return Column(_values(self.labels)[self.cells])
        if not self.is_boolean or other.numbers is not None:
            return self
        words = {label.lower(): label for label in other.labels}
        return Column(None, self.codes, tuple(words.get(label, label) for label in self.labels))

    def label_of(self, text: str) -> str:
        """Returns its own spelling of a label that a statement or a request gives."""
        if self.calendar:
            return self.calendar.label_of(text)
        return text.lower() if text.lower() in TRUTHS and self.is_boolean else text

    def as_written(self) -> "Column":
        """Returns the column for a reply, with dates as their labels. Any other is itself."""
        if not self.calendar:
            return self
        codes, labels = self.categories
        return Column(None, np.where(np.isnan(self.cells), -1, codes), labels)

    def values(self) -> list[Any]:
        """Returns the cells of a complete column as a request would write them."""
        if self.calendar:
            return [*self.calendar.labels(self.local.cells)]
        if self.codes is None:
            return list(self.cells.tolist())
        labels = [self.labels[code] for code in self.codes]
        return [label if self.numbers is None else json.loads(label) for label in labels]

    def on(self, calendar: Calendar) -> "Column":
        """Returns the same dates, as days on another calendar."""
        assert self.calendar is not None
        if self.calendar == calendar:
            return self
        days = calendar.days(self.calendar.moments(self.cells))
        return Column(days, calendar=calendar, leads=self.leads)

    def rearranged(self, move: Callable[[Array], Array]) -> Self:
        """Returns the column with `move` applied to each array that has an entry for every cell."""
        arrays = self.numbers, self.codes, self.leads, self.row_numbers
        numbers, codes, leads, rows = (each if each is None else move(each) for each in arrays)
        return replace(self, numbers=numbers, codes=codes, leads=leads, row_numbers=rows)

    def reshaped(self, *shape: int) -> Self:
        """Returns the column with its cells in this shape."""
        return self.rearranged(lambda cells: cells.reshape(shape))

    def take(self, rows: Array) -> Self:
        """Returns a column of these rows."""
        return self.rearranged(lambda cells: cells[rows])

    def with_held_labels(self) -> Self:
        """Returns the column without the labels that no cell holds."""
        if self.codes is None:
            return self
        present, places = np.unique(self.codes, return_inverse=True)
        held = [self.labels[code] for code in present.tolist() if code >= 0]
        ranks = {label: rank for rank, label in enumerate(sorted(held))}
        codes = np.array([-1] * (len(present) - len(held)) + [*map(ranks.get, held)], np.int32)
        return replace(self, codes=codes[places], labels=tuple(ranks))


def column_of(cells: Sequence[Any]) -> Column:
    """Returns the column of these JSON values. Raises `TypeError` for a list or an object."""
    if (numbers := _bare_numbers(cells)) is not None:
        return Column(numbers)
    labels = {cell: "" if cell is None else label_of(cell) for cell in dict.fromkeys(cells)}
    are_bare = any(isinstance(cell, int | float) for cell in labels)
    words = [label for label in labels.values() if label not in ABSENT_NUMBERS]
    if words and all(word.lower() in TRUTHS for word in words):
        return with_truths(_labelled(cells, labels, {word: word.lower() for word in words}))
    # Beside "7" in quotes, NA may be just another label. Beside 7 or "7.5", it is a gap.
    if _are_numbers(words) and (are_bare or any("." in word for word in words)):
        labelled = _labelled(cells, labels, {word: word for word in words})
        if not are_bare:
            return labelled
        return with_identifiers(_values(labelled.labels)[labelled.cells], labelled)
    return _labelled(cells, labels, {label: label for label in labels.values() if label})


def with_truths(labelled: Column) -> Column:
    """Returns a column of the labels "true" and "false" that also holds them as 1 and 0."""
    return replace(labelled, numbers=_values(labelled.labels)[labelled.cells])


def with_identifiers(numbers: Array, labelled: Column) -> Column:
    """Returns a column of the numbers, which keeps the labels if they are long whole numbers.

    Those lose digits as floats, and would then be merged into one group.
    """
    if has_long(numbers) and all(label.lstrip("-").isdigit() for label in labelled.labels):
        return replace(labelled, numbers=numbers)
    return Column(numbers)


def has_long(numbers: Array) -> bool:
    """Whether any number is so large that a float cannot tell it from the next whole one."""
    return bool(np.fmax.reduce(np.abs(numbers), axis=None) >= EXACT_INTEGERS)


def _bare_numbers(cells: Sequence[Any]) -> Array | None:
    """The usual column, in one pass."""
    first = next((cell for cell in cells if cell is not None), 0)
    if type(first) not in (int, float):
        return None
    try:
        numbers = np.frombuffer(array.array("d", cells))
    except TypeError:
        if not set(map(type, cells)) <= {int, float, type(None)}:
            return None
        numbers = np.array(cells, dtype=float)
    if has_long(numbers) and any(type(c) is int and abs(c) >= EXACT_INTEGERS for c in cells):
        return None
    return numbers


def _values(labels: Sequence[str]) -> Array:
    """The number that each stands for, and last a NaN for the code -1."""
    values = (float(each) if is_numeral(each) else TRUTHS.get(each, np.nan) for each in labels)
    return np.array([*values, np.nan])


def _are_numbers(words: Sequence[str]) -> bool:
    return all(is_numeral(w) or w in TRUTHS for w in words) and not spelling.are_codes(words)


def _labelled(cells: Sequence[Any], written: dict[Any, str], kept: dict[str, str]) -> Column:
    """`written` gives each cell as text, and `kept` the label of each text that is no gap."""
    places = {label: code for code, label in enumerate(sorted(set(kept.values())))}
    code_of = {cell: places[kept[text]] if text in kept else -1 for cell, text in written.items()}
    codes = np.fromiter(map(code_of.__getitem__, cells), np.int32, len(cells))
    return Column(None, codes, tuple(places))
