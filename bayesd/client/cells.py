"""Python's, NumPy's and pandas's values as those of JSON."""

import csv
import io
import json
import math
from collections.abc import Iterable, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

from bayesd.client.errors import InvalidRequest, Json


def stated(**fields: Any) -> Json:
    """Leaves out what is None, so that the service's own defaults hold."""
    return {name: value for name, value in fields.items() if value is not None}


def plain(value: Any) -> Any:
    """A missing value becomes None, a date its ISO form, and a duration a number of days."""
    match value:
        case None | str() | int():
            return value
        case float() | Decimal():
            if math.isinf(value):
                raise InvalidRequest("A number is infinite. Write None or NaN if it is missing.")
            return None if math.isnan(value) else float(value)
        case _ if type(value).__name__ in ("NAType", "NaTType"):  # Without loading pandas.
            return None
        case date() | time():
            return value.isoformat()
        case timedelta():
            return value / timedelta(days=1)
        case Mapping():
            return {str(name): plain(each) for name, each in value.items()}
        case _ if hasattr(value, "to_pylist"):
            return plain(value.to_pylist())
        case _ if type(value).__module__ == "numpy":
            return _from_numpy(value)
        case _ if hasattr(value, "tolist"):
            return plain(value.tolist())
        case Iterable() if not isinstance(value, bytes | set | frozenset):
            return [plain(each) for each in value]
    raise TypeError(f"A {type(value).__name__} cannot be sent to the service.")


def part_label(label: object) -> str:
    """One value as text, and those of several columns as a line of CSV."""
    cell = plain(label)
    if not isinstance(cell, list):
        return str(cell).lower() if isinstance(cell, bool) else str(cell)
    if len(cell) == 1:
        return part_label(cell[0])
    csv.writer(line := io.StringIO()).writerow(map(part_label, cell))
    return line.getvalue().removesuffix("\r\n")


def as_json(value: Any) -> bytes:
    return json.dumps(plain(value), separators=(",", ":")).encode()


def _from_numpy(array: Any) -> Any:
    import numpy as np

    kind = array.dtype.kind
    if kind in "biuU" or (kind == "f" and np.isfinite(array).all()):
        return array.tolist()
    # NumPy lists finer times than microseconds as whole numbers.
    return plain((array.astype(f"{kind}8[us]") if kind in "Mm" else array).tolist())
