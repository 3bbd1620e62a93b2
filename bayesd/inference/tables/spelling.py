"""How people write labels, numbers and the lack of one. The patterns suit `re` and Arrow."""

import re
import unicodedata
from collections.abc import Collection
from string import ascii_lowercase
from typing import Literal

from bayesd.inference.arrays import Array

type Mark = Literal["point", "comma"]

EXACT_INTEGERS = 2**53
TRUTHS = {"false": 0.0, "true": 1.0}
MOST_GROUPS = 20_000
"""More labels than this are identifiers, which nobody has typed."""

MOST_DOSES = 20
"""So many numbers with a unit, such as 10 mg, are still fine labels."""

MOST_GRADES = 10
"""So many whole numbers may well be categories."""

# As Excel writes them in English, German, French, Spanish, Italian, Portuguese and Dutch.
_SPREADSHEET_ERRORS = """
    #N/A #DIV/0! #VALUE! #REF! #NAME? #NUM! #NULL! #SPILL! #CALC! #ERROR! #FIELD! #BLOCKED!
    #NV #WERT! #BEZUG! #ZAHL! #VALEUR! #NOM? #NOMBRE! #NUL! #N/D #¡DIV/0! #¡VALOR! #¡REF! #¡NUM!
    #¡NULO! #¿NOMBRE? #VALORE! #RIF! #NOME? #VALOR! #NÚM! #NULO! #N/B #WAARDE! #VERW! #DEEL/0!
"""
# In a column of labels, only these mean that a value is missing: 'None' and '-' may be categories.
ABSENT_LABELS = frozenset(
    [
        "",
        ".",
        "N/A",
        "n/a",
        "NaN",
        "nan",
        "NULL",
        "null",
        "<NA>",
        r"\N",
        *_SPREADSHEET_ERRORS.split(),
    ]
)
ABSENT_NUMBERS = ABSENT_LABELS | {
    *(
        "NA",
        "na",
        "N.A.",
        "n.a.",
        "NAN",
        "None",
        "..",
        "?",
        "-",
        "--",
        "\N{EN DASH}",
        "\N{EM DASH}",
    ),
    *(f".{letter}" for letter in ascii_lowercase),  # Stata's reasons for a missing number.
}

MINUS = "\N{MINUS SIGN}"
SPACERS = " '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\u2009"


def _numeral(mark: str, grouping: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{grouping}{SPACERS}]\d{{3}})+"
    lakhs = rf"[1-9]\d?(?:[{grouping}]\d\d)+[{grouping}]\d{{3}}"
    digits = rf"(?:(?:\d+|{grouped}|{lakhs})(?:[{mark}]\d*)?|[{mark}]\d+)"
    return rf"[-+{MINUS}]?{digits}(?:[eE][-+]?\d+)?"


WRITTEN_WITH: dict[Mark, str] = {"point": _numeral(".", ","), "comma": _numeral(",", ".")}
NUMERAL = f"(?:{'|'.join(WRITTEN_WITH.values())})"
# 1.234 is a little over one in London, and over a thousand in Berlin.
TWO_WAYS = rf"[-+{MINUS}]?[1-9]\d{{0,2}}[.,]\d{{3}}"
PADDED_CODE = r"0\d+"
CURRENCY = (
    r"(?:(?:US|AU?|CA?|NZ|HK|MX|R|S)?\$|[€£¥₹₩₽₺₪฿₫₴₦₱]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK"
    r"|DKK|PLN|CZK|HUF|BRL|MXN|ZAR|kr\.?|zł|Kč|Ft)"
)
_GAP = f"[{SPACERS}]*"
_SIGNED = rf"(?:{NUMERAL}|\({NUMERAL}\))"
AMOUNT = (
    rf"-?{CURRENCY}{_GAP}(?:{_SIGNED}|-)|-{_GAP}{CURRENCY}|"
    rf"{_SIGNED}{_GAP}(?:{CURRENCY}|%)|{NUMERAL}[{SPACERS}]?-|%{NUMERAL}"
    rf"|\((?:{CURRENCY}{_GAP})?{NUMERAL}(?:{_GAP}(?:{CURRENCY}|%))?\)"
)
MEASUREMENT = rf"{NUMERAL}[{SPACERS}]?[A-Za-z°µ][A-Za-z/²³]{{0,7}}|[A-Z]{{3}} {NUMERAL}"

_FIGURE = re.compile(f"{NUMERAL}|{AMOUNT}", re.ASCII)
_PLAIN = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE](?:-\d+|\+?[12]?\d?\d))?", re.ASCII)
_PADDED = re.compile(PADDED_CODE)
_CONTROLS = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\x7f\xad\u200e\u200f]")
_ANSWERS = {"yes", "no", "y", "n", "t", "f", "m"}
_UNSEEN = {0xA0: " ", 0x202F: " ", 0x200B: None, 0xFEFF: None}


def is_figure(cell: str) -> bool:
    """Whether a cell is a number in any notation, a sum of money, or a percentage."""
    return _FIGURE.fullmatch(cell) is not None


def is_numeral(label: str) -> bool:
    """Whether a label is a plain decimal number: a point, an exponent, and no grouping."""
    return _PLAIN.fullmatch(label) is not None


def are_codes(figures: Collection[str]) -> bool:
    """Whether all are digits and some have leading zeros. Beside `007`, `7` is a label too."""
    return any(map(_PADDED.fullmatch, figures)) and all(map(str.isdigit, figures))


def are_grades(labels: Collection[str]) -> bool:
    """Whether the labels are a few counts with an open end, such as 0, 1, 2 and 3+.

    Those can only be categories.
    """
    if len(labels) > MOST_GRADES or all(map(str.isdigit, labels)):
        return False
    return all(label.removesuffix("+").isdigit() for label in labels)


def tidy(text: str) -> str:
    """Returns text in NFC, stripped, with no-break spaces made plain and zero-width ones gone.

    Spellings that no eye can tell apart are then one.
    """
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(_UNSEEN)
    return text.strip()


def one_line(name: str) -> str:
    """Returns a column's name tidied and on one line, however its cell was wrapped."""
    return " ".join(filter(None, map(str.strip, tidy(name).splitlines())))


def label_of(value: object) -> str:
    """Returns a cell as a label. Numbers match by value: 7 and 7.0 are '7', but '007' is not."""
    if isinstance(value, str):
        return tidy(value)
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and value.is_integer() and abs(value) <= EXACT_INTEGERS:
        return str(int(value))
    return str(value)


def by_value(label: str) -> str:
    """Returns one label for all spellings of a value, such as `1`, `1.0` and `true`.

    Any other label is returned as it is.
    """
    if (truth := TRUTHS.get(label.lower())) is not None:
        return label_of(truth)
    return label_of(float(label)) if "." in label and is_numeral(label) else label


def second_spelling(labels: Collection[str]) -> tuple[str, str] | None:
    """Returns two labels that look like spellings of one, such as 'Male' and 'male', or None.

    More than `MOST_GROUPS` labels are not compared.
    """
    if len(labels) > MOST_GROUPS:
        return None
    plain = {label: _plain(label) for label in labels}
    # Short codes may differ by case alone, as the genotypes Aa and aa do.
    shortest = 1 if set(plain.values()) <= _ANSWERS else 3
    seen: dict[str, str] = {}
    for label, key in plain.items():
        other = seen.setdefault(key if len(key) >= shortest else by_value(label), label)
        if other != label:
            return other, label
    return None


def _plain(label: str) -> str:
    label = unicodedata.normalize("NFKC", by_value(label)).casefold().removesuffix(".")
    return " ".join((label if label.isprintable() else _CONTROLS.sub("", label)).split())


def are_mostly_numbers(counts: Array, is_number: Array) -> bool:
    """Whether a column is numbers with some words among them, from how often each cell occurs."""
    figures, words = is_number.sum(), (~is_number).sum()
    return bool(2 * counts[is_number].sum() >= counts.sum() or figures > max(MOST_DOSES, 5 * words))
