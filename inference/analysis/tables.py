"""Replies as CSV."""

import csv
import io
import math
from collections.abc import Iterable, Sequence

from schemas.results import Document


def _cell(value: object) -> object:
    if isinstance(value, str):  # A spreadsheet would run text that starts like a formula.
        return f"'{value}" if value.lstrip()[:1] in tuple("=+-@") else value
    return "" if isinstance(value, float) and not math.isfinite(value) else value


def as_csv(header: Sequence[str], rows: Iterable[Iterable[object]]) -> Document:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, header))
    writer.writerows(map(_cell, row) for row in rows)
    return Document(text.getvalue().encode(), "text/csv; charset=utf-8")
