"""How people write dates and times. A moment is a whole number of milliseconds since 1970.

Labels that differ only in their digits share a layout. Each layout is matched once, and its
digits are then read for all its labels together, so a million timestamps cost little.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from bayesd.inference.arrays import Array

type Order = Literal["dmy", "mdy", "ymd"]
type Orders = Mapping[str, Order]
"""For each mark that parts a day from a month: which of them comes first."""

MARKS = "/.-"
MINUTE = 60_000
DAY = 1440 * MINUTE
NO_DAY = int(np.datetime64("0000-01-01", "ms").astype(np.int64))
"""A time of day alone is a moment of this day, which no date names."""
WIDEST = 56
"""The bytes of a label that are looked at. No date is this long."""
# Weekdays and months by name make thousands of layouts. Only other text makes more.
_MOST_LAYOUTS = 20_000
# Years of two digits run from 1940 to 2039.
_FIRST_SHORT_YEAR = 40
# Outside these, four digits after a day and a month are more likely a build or a serial number.
_LIKELY_YEARS = 1500, 2200

# In English, German, French, Spanish, Italian, Portuguese and Dutch. Any start of one will do.
_MONTHS = (
    "january januar jänner janvier enero gennaio janeiro januari",
    "february februar février febrero febbraio fevereiro februari",
    "march märz mrz mars marzo março maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august août agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre diciembre dicembre dezembro",
)
_MONTH_NUMBERS = {
    name[:length]: number
    for number, names in enumerate(_MONTHS, 1)
    for name in names.split()
    for length in range(3, len(name) + 1)
    if name[:length] != "jui"
}

# These match layouts, in which each digit is a 0 and each byte a character.
_NAME, _DAY = r"(?P<name>[a-z\x80-\xff]{3,12})\.?", r"(?P<day>00?)(?:st|nd|rd|th|er)?"
_DATES = (
    r"(?P<year>0000)([-/])(?P<month>00?)\2(?P<day>00?)",
    r"(?P<year>0000)\.(?P<month>00)\.(?P<day>00)",  # 2024.1.2 is a version.
    r"(?P<first>00?)(?P<mark>[-/.]) ?(?P<second>00?)(?P=mark) ?(?P<year>0000)",
    r"(?P<first>00?)(?P<mark>/)(?P<second>00?)/(?P<year>00)",
    r"(?P<first>00)(?P<mark>[-.])(?P<second>00)(?P=mark)(?P<year>00)",
    rf"{_DAY}(?: de |\. |[-/. ]?){_NAME}(?: de |, |[-/ ]?)(?P<year>0000|00)",
    rf"{_NAME}[- ]{_DAY}(?:, ?|[- ])(?P<year>0000)",
    r"(?P<year>0000)[-/ ](?P<name>[a-z]{3})[-/ ](?P<day>00?)",
)
# Each stands for its first day.
_PERIODS = (
    r"(?P<year>0000)-(?P<month>00)",
    r"(?P<year>0000)[- ]?m(?P<month>00?)",
    r"(?P<month>00)/(?P<year>0000)",
    rf"{_NAME}[-/ ](?P<year>0000|00)",
    rf"(?P<year>0000)[-/ ]{_NAME}",
    r"(?P<year>0000)[-/ ]?q(?P<quarter>0)",
    r"q(?P<quarter>0)[-/ ](?P<year>0000)",
    r"(?P<year>0000)-?w(?P<week>00)",
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}\.?,? )?"
_TIME = (
    r"(?P<hour>00?):(?P<minute>00)(?::(?P<seconds>00)(?:[.,](?P<fraction>0{1,3})0{0,6})?)?"
    r"(?: ?(?P<half>[ap])\.?m\.?)?"
)
_ZONE = r" ?(?P<zone>z|utc|gmt|(?P<sign>[-+])(?P<hours>00)(?::?(?P<minutes>00))?)"
_FORMS = [
    re.compile(form, re.IGNORECASE | re.ASCII)
    for form in (
        *(rf"{_WEEKDAY}{date}(?:(?:,? {{1,2}}|[t:]){_TIME}(?:{_ZONE})?)?" for date in _DATES),
        *_PERIODS,
        _TIME,
    )
]
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"000000000")
_MIXERS = np.random.default_rng(0).integers(2**63, size=WIDEST // 8, dtype=np.uint64) * 2 + 1


def _form_of(layout: bytes) -> re.Match[str] | None:
    text = layout.rstrip(b"\0").decode("latin-1")
    if "0" not in text or len(text) >= WIDEST:
        return None
    found = next(filter(None, (form.fullmatch(text) for form in _FORMS)), None)
    return None if found and "name" in found.re.groupindex and not _month_in(found) else found


def _month_in(form: re.Match[str]) -> int:
    return _MONTH_NUMBERS.get(form["name"].encode("latin-1").decode(errors="replace").lower(), 0)


def has_a_form(label: str) -> bool:
    """Whether it is laid out as a date or a time is, though its digits may name none."""
    return _form_of(label[:WIDEST].encode().translate(_DIGITS_AS_ZEROS)) is not None


def is_local(label: str) -> bool:
    """Whether it is laid out as a date or a time that states no offset from UTC."""
    return any(layout.offsets is None for layout in layouts_of(as_bytes([label or " "])))


@dataclass(frozen=True)
class DateLayout:
    """The labels that write a date or a time in one way, and differ only in their digits."""

    form: re.Match[str]
    places: Array
    """Their indices among all the labels."""
    text: Array
    """Their bytes, a row for each."""

    @cached_property
    def _fields(self) -> dict[str, str]:
        return {name: text for name, text in self.form.groupdict().items() if text}

    @property
    def mark(self) -> str | None:
        """The separator between a day and a month of which either could come first, or None."""
        return self._fields.get("mark")

    @property
    def is_clock(self) -> bool:
        """Whether it is a time of day with no date."""
        return "year" not in self._fields

    @property
    def is_unmistakable(self) -> bool:
        """Whether it has a day, and a month's name or a whole year, as codes seldom do."""
        has_day = self.mark is not None or "day" in self._fields
        return has_day and ("name" in self._fields or self._fields["year"] == "0000")

    @property
    def may_be_a_code(self) -> bool:
        """Whether it could be a ratio such as 1:20, or a season such as 2010-11.

        Only other labels beside it can show that it is not.
        """
        if self.is_clock:
            return self.form[0] == "0:00"
        is_month = self.form[0] == "0000-00"
        return is_month and bool((self._number("month") == (self._number("year") + 1) % 100).all())

    @property
    def as_days_of_a_year(self) -> Array | None:
        """If its short years could be days, as in Jan-24: those in a leap year, or NaN for none."""
        if self._fields.keys() != {"name", "year"} or self._fields["year"] != "00":
            return None
        month = (2000 - 1970) * 12 + _month_in(self.form)
        first, end = _first_days(np.array([month - 1, month]))
        days = first + self._number("year") - 1
        return np.where((first <= days) & (days < end), days, np.nan)

    @property
    def may_begin_with_year(self) -> bool:
        """Whether a short year could come first, as in 24-01-13.

        With slashes, that is too rare to ask about.
        """
        return self.mark in (".", "-") and self._fields["year"] == "00"

    @property
    def orders(self) -> tuple[Order, ...]:
        """The orders of day, month and year that could give different dates."""
        orders: tuple[Order, ...] = ("dmy", "mdy", "ymd")
        return orders[: 1 + bool(self.mark) + self.may_begin_with_year]

    @property
    def offsets(self) -> Array | None:
        """Each label's offset from UTC in milliseconds, or None if the layout states none."""
        if "zone" not in self._fields:
            return None
        minutes = 60 * self._number("hours") + self._number("minutes")
        return np.asarray(minutes * (-MINUTE if self.form["sign"] == "-" else MINUTE))

    @property
    def are_midnights(self) -> bool:
        """Whether every label has no time of day, or 00:00."""
        return not self._time.any()

    def moments(self, order: Order = "dmy") -> Array:
        """Returns each label's moment on its writer's clock; NaN if there is no such time."""
        if (key := order if self.mark else "dmy") not in self._known:
            self._known[key] = self._time + (NO_DAY if self.is_clock else self._days(key) * DAY)
        return self._known[key]

    @cached_property
    def _known(self) -> dict[Order, Array]:
        return {}

    def _number(self, field: str, absent: int = 0) -> Array:
        if field not in self._fields:
            return np.array(absent, dtype=np.int32)
        start, stop = self.form.span(field)
        number = self.text[:, start].astype(np.int32)
        for place in range(start + 1, stop):
            number *= 10
            number += self.text[:, place]
        return number - ord("0") * int("1" * (stop - start))

    def _days(self, order: Order) -> Array:
        names = ("year", "month", "day")
        if self.mark:
            names = ("year", "first", "second") if order == "mdy" else ("year", "second", "first")
            if order == "ymd" and self._fields["year"] == "00":
                names = ("first", "second", "year")
        year, month, day = (self._number(name, absent=1) for name in names)
        if "name" in self._fields:
            month = np.array(_month_in(self.form))
        if "quarter" in self._fields:
            month = 3 * self._number("quarter") - 2
        if self._fields["year"] == "00":
            year = year + np.where(year < _FIRST_SHORT_YEAR, 2000, 1900)
        least, most = _LIKELY_YEARS if self.mark or not self.is_unmistakable else (1, 9999)
        exists = (year >= least) & (year <= most) & (month >= 1) & (month <= 12) & (day >= 1)
        months = (year - 1970) * 12 + month - 1
        days = _first_days(months) + (day - 1)
        if "week" in self._fields:  # By ISO 8601, a week is of the year in which its Thursday lies.
            week = self._number("week")
            thursdays = days + -days % 7 + 7 * (week - 1)  # 1970 began on one.
            exists &= (week >= 1) & (thursdays < _first_days(months + 12))
            return np.where(exists, thursdays - 3, np.nan)
        return np.where(exists & (days < _first_days(months + 1)), days, np.nan)

    @cached_property
    def _time(self) -> Array:
        hour, minute, seconds = map(self._number, ("hour", "minute", "seconds"))
        exists = (hour < 24) & (minute < 60) & (seconds < 60)
        if half := self._fields.get("half"):
            exists &= hour <= 12
            hour = hour % 12 + 12 * (half.lower() == "p")
        fraction = self._number("fraction") * 10 ** (3 - len(self._fields.get("fraction", "")))
        return np.where(exists, ((hour * 60 + minute) * 60 + seconds) * 1000 + fraction, np.nan)


def _first_days(months: Array) -> Array:
    """NumPy's calendar is slow, so for many labels it is asked once about each month in range."""
    first, last = months.min(), months.max()
    if last - first < months.size - 1:
        return np.asarray(_first_days(np.arange(first, last + 1))[months - first])
    return months.astype("M8[M]").astype("M8[D]").astype(float)


def as_bytes(labels: Sequence[str]) -> Array:
    """Returns a row of UTF-8 bytes for each label, padded with zeros and cut off at `WIDEST`."""
    encoded = np.array([label[:WIDEST].encode()[:WIDEST] for label in labels], dtype=bytes)
    return encoded.view(np.uint8).reshape(len(labels), -1)


def layouts_of(text: Array) -> Iterator[DateLayout]:
    """Yields the rows of bytes that are written as dates or times, grouped by their layout."""
    zeroed: Array = np.frombuffer(text.tobytes().translate(_DIGITS_AS_ZEROS), np.uint8)
    zeroed = zeroed.reshape(text.shape)
    groups = [np.arange(len(text))]
    if not np.array_equal(zeroed[1:], zeroed[:-1]):
        words = np.pad(zeroed, [(0, 0), (0, -text.shape[1] % 8)]).view(np.uint64)
        digests = (words ^ words >> np.uint64(29)) @ _MIXERS[: len(words[0])]
        ranks = np.argsort(digests)
        ends = np.flatnonzero(np.diff(digests[ranks])) + 1
        groups = np.split(ranks, ends) if len(ends) < _MOST_LAYOUTS else []
    for places in groups:
        if form := _form_of(zeroed[places[0]].tobytes()):
            yield DateLayout(form, places, text if len(groups) == 1 else text.take(places, axis=0))


def with_offsets(moments: Array, offsets: Array) -> list[str]:
    """Returns local moments in ISO form, with their clocks' milliseconds ahead of UTC."""
    return [
        text + " 00:00:00" * (":" not in text) + "+-"[offset < 0] + clock
        for text, offset, clock in zip(
            written(moments), offsets.tolist(), _clocks(np.abs(offsets)), strict=True
        )
    ]


def _clocks(spans: Array) -> list[str]:
    return [
        f"{minutes // 60:02}:{minutes % 60:02}"
        for minutes in (spans // MINUTE).astype(int).tolist()
    ]


def written(moments: Array) -> list[str]:
    """Returns moments in ISO form, without a time or a fraction that is zero.

    As text, these sort by time.
    """
    texts = np.datetime_as_string(moments.astype("M8[ms]")).tolist()
    texts = (text.removesuffix(".000").removeprefix("0000-01-01T") for text in texts)
    return [text.removesuffix("T00:00:00").replace("T", " ") for text in texts]


def written_with_offsets(moments: Array, offsets: Array) -> list[str]:
    """Returns local times in ISO form, each with its offset from UTC, given in milliseconds."""
    texts = np.datetime_as_string(moments.astype("M8[ms]")).tolist()
    minutes = np.broadcast_to(offsets // 60_000, len(texts)).astype(int).tolist()
    zones = (f"{'-' if own < 0 else '+'}{abs(own) // 60:02}:{abs(own) % 60:02}" for own in minutes)
    return [text.removesuffix(".000") + zone for text, zone in zip(texts, zones, strict=True)]
