"""How people write numbers, and the lack of one. The patterns suit both `re` and Arrow."""

import re
from typing import Literal

type Mark = Literal["point", "comma"]

# In a column of labels, only these mean that a value is missing: 'None' and '-' may be categories.
ABSENT_LABELS = frozenset(["", "#N/A", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>"])
ABSENT_NUMBERS = ABSENT_LABELS | {
    *("NA", "na", "N.A.", "n.a.", "NAN", "None", r"\N", ".", "..", "?", "-", "--"),
    *("\N{EN DASH}", "\N{EM DASH}", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"),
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
_CURRENCY = "[$€£¥₹]"
AMOUNT = (
    rf"-?{_CURRENCY} ?{NUMERAL}|{NUMERAL}[{SPACERS}]?(?:{_CURRENCY}|%|-)|\({_CURRENCY}?{NUMERAL}\)"
)
MEASUREMENT = rf"{NUMERAL}[{SPACERS}]?[A-Za-z°µ][A-Za-z/²³]{{0,7}}|[A-Z]{{3}} {NUMERAL}"

_FIGURE = re.compile(f"{NUMERAL}|{AMOUNT}", re.ASCII)


def is_figure(cell: str) -> bool:
    return _FIGURE.fullmatch(cell) is not None
