"""Numbers written as money or per cent, and codes that are written like decimals."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from bayesd.inference.arrays import Array
from bayesd.inference.tables import spelling
from bayesd.inference.tables.spelling import MINUS, NUMERAL
from bayesd.reading.strings import Strings, bytes_of, least_byte, matching

_SYMBOL = re.compile(f"{spelling.CURRENCY}|%")
_SPACE = "[ \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\u2009]*"
_DECIMAL_POINT_CURRENCIES = ("$", "US$", "£", "¥", "₹")
_SAMPLE = 200
_MOST_ITEMS = 40
"""After the point of a code such as 2.10, unless most of the lower numbers occur too."""
# No item is numbered 1.05 or -1.5, or has so many digits.
_MEASURED = rf"[-+{MINUS}].*|.*[eE].*|\d*[.,](?:0\d+|\d{{4,}})|.*\d\D\d+\D\d.*"


@dataclass(frozen=True)
class Amounts:
    symbol: str
    numerals: Strings
    """The cells without it, and with a minus sign in place of brackets."""

    @property
    def is_per_cent(self) -> bool:
        return self.symbol == "%"

    @property
    def groups_by_commas(self) -> bool:
        """Whether 1,234 can only be in the thousands."""
        return self.symbol in _DECIMAL_POINT_CURRENCIES


def amounts(cells: Strings, present: Array) -> Amounts | None:
    """If every cell that is present is a sum in one currency, or every one a percentage."""
    first = next((c for c in cells.filter(present)[:2].to_pylist() if c != "0"), "")
    if not (found := _SYMBOL.search(first)):
        return None
    symbol = re.escape(found[0])
    bare = pc.replace_substring_regex(cells, f"{_SPACE}{symbol}{_SPACE}", "", max_replacements=1)
    is_marked = matching(cells, rf"[-+({MINUS}]?{_SPACE}{symbol}.*|.*{symbol}\)?|0")
    # An accountant writes a loss in brackets, and nothing as a dash.
    for written, meant in ((r"^\( *(.*?) *\)$", r"-\1"), (r"^-\?*$", "0"), ("^(.*)-$", r"-\1")):
        bare = pc.replace_substring_regex(bare, written, meant)
    if (is_marked & matching(bare, NUMERAL))[present].all():
        return Amounts(found[0], bare)
    return None


def may_hide_codes(cells: Strings) -> bool:
    """Whether any decimals end in a needless zero. Reading the bytes is quicker than a pattern."""
    if matching(cells[:_SAMPLE].drop_null(), _MEASURED).any():
        return False
    if least_byte(cells, np.uint8) <= ord(" "):
        return True
    for chunk in cells.chunks:
        bounds, text = bytes_of(chunk)
        if len(text) and (ends := bounds[1:][text.take(bounds[1:] - 1) == ord("0")]).size:
            for decimals in (2, 3):
                if np.isin(text.take(ends - decimals - 1, mode="clip"), list(b".,")).any():
                    return True
    return False


def twin_decimals(cells: Strings, values: Array, counts: Array) -> tuple[int, int, bool] | None:
    """Two distinct cells such as 1.1 and 1.10, and whether the column looks like numbered items.

    None if there are no such two, or if other cells show that these are measurements.
    """
    decimals = np.flatnonzero(matching(cells, r"\d+[.,]\d+") & ~np.isnan(values))
    if len(decimals) < 2 or matching(cells.filter(~np.isnan(values)), _MEASURED).any():
        return None
    items = np.asarray(pc.replace_substring_regex(cells.take(decimals), r"^\d+.", "").cast("int64"))
    order = np.lexsort((items, values[decimals]))
    twins = np.flatnonzero((np.diff(values[decimals][order]) == 0) & (np.diff(items[order]) != 0))
    if not len(twins):
        return None
    is_counted = items.max() <= max(_MOST_ITEMS, 2 * len(np.unique(items)))
    is_repeated = np.median(counts[decimals]) >= 3
    short, long = decimals[order[twins[0] : twins[0] + 2]]
    return int(short), int(long), bool(is_counted or is_repeated)
