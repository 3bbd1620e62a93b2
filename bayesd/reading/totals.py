"""Rows of totals, subtotals and means, which a model must not take for observations.

A row is certainly a total if it is both labelled as one and adds up. With only one of the two it
may be data (a firm named Total, a sum by chance), and the user has to say.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayesd.inference.arrays import Array
from bayesd.inference.tables.column import Column
from bayesd.inference.tables.spelling import MOST_GROUPS, NUMERAL
from bayesd.reading import sums
from bayesd.reading.strings import Strings, matching

_TOTAL = (
    r"(?:grand|sub|running|sous)?[- ]?tota(?:ls?|les?|li|ux|is|al|lt|lsumma)|subtotaal|eindtotaal"
    r"|(?:gesamt|zwischen|teil|end)?(?:summe|ergebnis)|(?:ins)?gesamt|zusammen|ensemble|somme"
    r"|sum|suma|soma|somma|(?:del)?summa|i alt|yhteensä|kokku|razem|ogółem|łącznie|celkem|celkom"
    r"|součet|spolu|összesen|végösszeg|ukupno|skupaj|toplam|jumlah|tổng(?: cộng)?|σύνολο"
    r"|итого?|всего|сумма|разом|всього|усього|общо|المجموع|الإجمالي|סה.כ|कुल|योग|รวม"
)
# These scripts put no space between a group's name and the word.
_UNSPACED_TOTAL = "[合总總総小][计計]|集計|汇总|합계|총계|소계"
_MEAN = r"averages?|avg|mean|mittelwert|durchschnitt|moyenne|m[eé]dia|promedio|gemiddelde|平均"
_STATISTIC = r"median|s\.?d|se|sem|st(?:an)?d.*|var(?:iance)?|m(?:in|ax)(?:imum)?|count|n"
_ALL = "all|overall|both|alle|todos|tous|tutti"
_NO_LETTER = r"[ -@\[-`{-~]"
_WORD = f"{_TOTAL}|{_UNSPACED_TOTAL}|{_MEAN}|{_ALL}"
_MENTION = rf"(?:^|{_NO_LETTER})(?:{_WORD})(?:$|{_NO_LETTER})|{_UNSPACED_TOTAL}"
_QUALIFIER = r"grand|g[eé]n[eé]rale?|geral|complessivo|genel|общий|końcowa"
_LONGEST_LABEL = 80
_FEW_LABELS = 200

# Digits of evidence, as `sums` counts them. The more rows were tried, the more it takes.
_IF_MARKED, _IF_ALONE, _IF_SEARCHED = 2, 2.7, 5
_MOST_COLUMNS = 40
_LABEL_COLUMNS = 6
"""A total's label, or the gap in place of one, is in one of the first columns."""
_MOST_LEVELS = 6
_LONG = 5000
_SMALL_COUNT = 20
_FIRST_SUBTOTALS = 12
_FEW_ROWS = 10
_EDGE = 8
"""So many rows at the foot of a table may be a block of statistics."""


@dataclass(frozen=True)
class Totals:
    rows: Array
    is_certain: bool = False
    column: int = 0
    """The place of the column that labels them."""


def find_totals(written: Sequence[Strings], columns: Sequence[Column | None]) -> list[Totals]:
    """From each column's cells, and its values unless it has none. No row is found twice."""
    numbers = [c.numbers for c in columns if c and c.numbers is not None and not c.labels]
    if not numbers:
        return []
    texts = [at for at, column in enumerate(columns) if not column or column.numbers is None]
    labels = {
        place: mentions
        for place in texts[:_LABEL_COLUMNS]
        if (mentions := _mentions(written[place], columns[place]))
    }
    gaps = [_gaps(*pair) for pair in zip(written[:_LABEL_COLUMNS], columns, strict=False)]
    if len(numbers) > _MOST_COLUMNS:
        numbers = numbers[: _MOST_COLUMNS // 2] + numbers[-_MOST_COLUMNS // 2 :]
    rows = _Rows(written, numbers, labels, gaps, None)
    found: list[Totals] = []
    with np.errstate(all="ignore"):
        rows = rows.without_categories()
        # Totals of one level hide those of the next, until they are gone.
        while len(found) < _MOST_LEVELS and (totals := next(rows.totals(), None)):
            if len(totals.rows) == len(rows):
                break
            found.append(Totals(rows.places[totals.rows], totals.is_certain, totals.column))
            rows = rows.without(totals.rows)
    return found


@dataclass(frozen=True)
class _Mentions:
    """The labels of a column that speak of a total or a mean."""

    words: Strings
    codes: Array
    """Each row's place among the words, or -1."""

    @cached_property
    def rows(self) -> Array:
        return np.flatnonzero(self.codes >= 0)

    def outright(self, pattern: str) -> Array:
        """The rows whose label is one of these words and no more: 'Total', not 'Total fat'."""
        qualified = (
            rf"(?i){_NO_LETTER}*(?:(?:{_QUALIFIER}) )?(?:{pattern})(?: (?:{_QUALIFIER}))?[ -/:=]*"
        )
        return np.asarray(self.rows[matching(self.words, qualified)[self.codes[self.rows]]])

    def unique(self, rows: Array) -> Array:
        return np.asarray(rows[np.bincount(self.codes[self.rows])[self.codes[rows]] == 1])


def _mentions(cells: Strings, column: Column | None) -> _Mentions | None:
    if column and len(column.labels) <= MOST_GROUPS:
        words = pa.array(column.labels, pa.string())
        if not (found := _are_mentions(words)).any():
            return None
        return _Mentions(words, np.where(found[column.keys] & (column.keys >= 0), column.keys, -1))
    rows = np.arange(len(cells))
    if column:  # Among very many identifiers, those in the middle are left to the arithmetic.
        rows = np.append(rows[:_EDGE], rows[-_EDGE:])
        cells = pa.chunked_array([*cells[:_EDGE].chunks, *cells[-_EDGE:].chunks])
    encoded = pc.dictionary_encode(cells.fill_null("")).combine_chunks()
    words, places = pc.utf8_trim_whitespace(encoded.dictionary), np.asarray(encoded.indices)
    if not (found := _are_mentions(words)).any():
        return None
    codes = np.full(rows[-1] + 1, -1)
    codes[rows] = np.where(found[places], places, -1)
    return _Mentions(words, codes)


def _are_mentions(words: Strings) -> Array:
    if len(words) < _FEW_LABELS:  # Arrow would compile the pattern anew for every column.
        found = (
            len(w) <= _LONGEST_LABEL and re.search(_MENTION, w.lower()) for w in words.to_pylist()
        )
        return np.array(list(map(bool, found)), dtype=bool)
    is_short = pc.less_equal(pc.utf8_length(words), _LONGEST_LABEL)
    lowered = pc.utf8_lower(pc.if_else(is_short, words, ""))
    return np.asarray(pc.match_substring_regex(lowered, _MENTION))


def _gaps(cells: Strings, column: Column | None) -> Array:
    return column.missing() if column else np.asarray(pc.equal(cells.fill_null(""), ""))


@dataclass(frozen=True)
class _Rows:
    """What is left of a table to search."""

    written: Sequence[Strings]
    numbers: Sequence[Array]
    labels: dict[int, _Mentions]
    gaps: Sequence[Array]
    kept: Array | None

    def __len__(self) -> int:
        return len(self.numbers[0])

    @cached_property
    def places(self) -> Array:
        """In the whole table."""
        return np.arange(len(self)) if self.kept is None else self.kept

    def without(self, rows: Array) -> "_Rows":
        return _Rows(
            self.written,
            [np.delete(values, rows) for values in self.numbers],
            {at: _Mentions(m.words, np.delete(m.codes, rows)) for at, m in self.labels.items()},
            [np.delete(gaps, rows) for gaps in self.gaps],
            np.delete(self.places, rows),
        )

    def without_categories(self) -> "_Rows":
        """Spares a long table the full search, where its start shows a word to be a category."""
        labels = {}
        for place, mentions in self.labels.items():
            if len(self) > _LONG and len(mentions.rows) > _FEW_LABELS:
                head = slice(mentions.rows[_FEW_LABELS])
                start = _Rows(
                    self.written,
                    [values[head] for values in self.numbers],
                    {place: _Mentions(mentions.words, mentions.codes[head])},
                    [gaps[head] for gaps in self.gaps],
                    None,
                )
                if not sums.stand_out(self.numbers, mentions.rows) and not any(start.totals()):
                    continue
            labels[place] = mentions
        return replace(self, labels=labels)

    def totals(self) -> Iterator[Totals]:
        """The better founded come first."""
        yield from map(Totals, self._statistics())
        yield from self._labelled_sums()
        for place, mentions in self.labels.items():
            yield from (
                Totals(rows, False, place) for rows in self._suspects(mentions) if len(rows)
            )
            rows = mentions.unique(mentions.outright(_WORD))
            if self._hold_numbers(rows).any() and self._stand_among_numbers(place, rows):
                yield Totals(rows, False, place)
        yield from map(Totals, self._unlabelled_sums())

    def _statistics(self) -> Iterator[Array]:
        """A mean at the foot of the table, with any standard deviation or count beside it."""
        for place, mentions in self.labels.items():
            means = mentions.unique(mentions.outright(_MEAN))
            if not len(means) or means[-1] < len(self) - _EDGE:
                continue
            foot = self.written[place].take(self.places[-_EDGE:]).fill_null("")
            is_named = matching(foot, rf"(?i)\s*(?:{_WORD}|{_STATISTIC})[.:\s]*")
            rows = np.arange(len(self) - int(is_named[::-1].cumprod().sum()), len(self))
            if means[-1] not in rows or not self._hold_numbers(rows).any():
                continue
            above = (np.append(values[: rows[0]], values[means[-1]]) for values in self.numbers)
            # Among a few rows to predict, 'average' is more likely one of the ratings.
            if (
                len(self) > _FEW_ROWS
                or self._stand_among_numbers(place, rows)
                or sums.evidence_of_means([*above], rows[:1]) >= _IF_MARKED
            ):
                yield rows

    def _labelled_sums(self) -> Iterator[Totals]:
        trials = [(place, mentions.rows) for place, mentions in self.labels.items()]
        if len(trials) > 1:
            trials.insert(0, (trials[0][0], np.unique(np.concatenate([r for _, r in trials]))))
        trials += [(place, mentions.outright(_WORD)) for place, mentions in self.labels.items()]
        for place, rows in trials:
            # A row that holds no number has not shown itself to be a sum.
            rows = rows[self._hold_numbers(rows)]
            if not 0 < len(rows) < len(self):
                continue
            if (
                sums.evidence_of_sums(self.numbers, rows) >= _IF_MARKED
                or sums.evidence_of_margins(self.numbers, rows) >= _IF_ALONE
            ):
                yield Totals(rows, True, place)

    def _suspects(self, mentions: _Mentions) -> Iterator[Array]:
        """Labelled rows that do not all add up, and yet are unlike a category of that name."""
        rows = mentions.rows[self._hold_numbers(mentions.rows)]
        if not 0 < len(rows) < len(self):
            return
        if sums.share_of_sums(self.numbers, rows) >= 0.5:
            yield rows
        if len(rows) > 1 and sums.evidence_of_means(self.numbers, rows) >= _IF_ALONE:
            yield rows
        # They leave empty a column that every other row fills.
        for gaps in self.gaps:
            empty = rows[gaps[rows]]
            if not 0 < len(empty) == np.count_nonzero(gaps) < len(self) / 2:
                continue
            # So may a category, to which a question does not apply, but its numbers are ordinary.
            alike = np.intersect1d(rows, mentions.outright(_WORD))
            alike = alike[np.isin(mentions.codes[alike], mentions.codes[empty])]
            is_whole_label = len(alike) > 0 and gaps[alike].all()
            if len(mentions.unique(empty)) == len(empty) or (
                is_whole_label and sums.stand_out(self.numbers, empty)
            ):
                yield empty
        totals = np.intersect1d(rows, mentions.outright(f"{_TOTAL}|{_UNSPACED_TOTAL}"))
        if 0 < 3 * len(totals) <= len(self) and sums.add_up(self.numbers, totals):
            yield totals
        if len(totals) > 1 and sums.evidence_of_rates(self.numbers, totals) >= _IF_ALONE:
            yield totals
        for row in mentions.unique(totals):
            is_at_edge = row == len(self) - 1 or (row == 0 and len(self) > 5)
            if is_at_edge or any(_dwarfs_the_rest(values, row) for values in self.numbers):
                yield np.array([row])

    def _unlabelled_sums(self) -> Iterator[Array]:
        for gaps in self.gaps:
            if 0 < np.count_nonzero(gaps) <= len(self) // 2:
                rows = np.flatnonzero(gaps)
                if not sums.stand_out(self.numbers, rows):
                    continue
                rows = rows[self._hold_numbers(rows)]
                if len(rows) and sums.evidence_of_sums(self.numbers, rows) >= _IF_MARKED:
                    yield rows
        for row in {row for values in self.numbers for row in sums.grand_totals(values)}:
            if len(self) > 3 and sums.evidence_of_sums(self.numbers, np.array([row])) >= _IF_ALONE:
                yield np.array([row])
        yield from self._subtotals(self.numbers)
        for rows in self._subtotals([values[::-1] for values in self.numbers]):
            yield len(self) - 1 - rows[::-1]

    @staticmethod
    def _subtotals(numbers: Sequence[Array]) -> Iterator[Array]:
        """Those below their rows. The first few decide whether the rest are worth finding."""
        for values in numbers:
            chain = sums.subtotals(values)
            first = np.fromiter(islice(chain, _FIRST_SUBTOTALS), int)
            if len(first) and np.abs(values[first]).max() not in range(_SMALL_COUNT):
                covered = [each[: first[-1] + 1] for each in numbers]
                if sums.evidence_of_sums(covered, first) >= _IF_SEARCHED:
                    yield np.append(first, np.fromiter(chain, int))

    def _stand_among_numbers(self, place: int, rows: Array) -> bool:
        """Whether the column's other cells are numbers, so that a word there is no category."""
        others = np.delete(self.places, rows)[:_FEW_LABELS]
        cells = pc.utf8_trim_whitespace(self.written[place].take(others).fill_null(""))
        cells = cells.filter(pc.not_equal(cells, ""))
        return len(cells) > 2 and bool(matching(cells, NUMERAL).all())

    def _hold_numbers(self, rows: Array) -> Array:
        return np.asarray(np.any([~np.isnan(values[rows]) for values in self.numbers], axis=0))


def _dwarfs_the_rest(values: Array, row: int) -> bool:
    """It is near the sum of the others, as a total is when some of its parts are withheld."""
    rest = np.nansum(values) - values[row]
    return bool(len(values) > 5 and 0 < 0.9 * rest <= values[row] <= 1.5 * rest)
