"""Python's, NumPy's and pandas's values as those of JSON."""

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
        case _ if hasattr(value, "tolist"):
            return plain(_in_microseconds(value).tolist())
        case Iterable() if not isinstance(value, bytes | set | frozenset):
            return [plain(each) for each in value]
    raise TypeError(f"A {type(value).__name__} cannot be sent to the service.")


def as_json(value: Any) -> bytes:
    return json.dumps(plain(value), separators=(",", ":")).encode()


def _in_microseconds(array: Any) -> Any:
    """NumPy lists finer times as whole numbers."""
    kind = getattr(array.dtype, "str", "")[1:3] if type(array).__module__ == "numpy" else ""
    return array.astype(f"{kind}[us]") if kind in ("M8", "m8") else array
