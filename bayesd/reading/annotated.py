"""A table together with what its reader has to tell of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import orjson

from bayesd.inference.tables.table import Table


@dataclass(frozen=True)
class AnnotatedTable(Table):
    notes: Mapping[str, str] = field(default_factory=dict)
    """By column: what reading has changed in it, or which rows it showed to be no data."""

    def to_bytes(self) -> bytes:
        """The notes follow the arrays, so that no file gets the id and the reply of another."""
        packed = super().to_bytes()
        return packed + orjson.dumps(self.notes) if self.notes else packed
