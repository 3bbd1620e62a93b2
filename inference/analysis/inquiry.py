"""What a question is given besides its fit and its options."""

from dataclasses import dataclass, field
from typing import Self

from inference.methods.run import Monitor, Unwatched
from inference.model.table import Table, read_json
from schemas.base import Request
from schemas.data import WithData
from schemas.limits import Limits


def table_of(request: WithData, limits: Limits) -> Table:
    return read_json(request.data, limits)


@dataclass(frozen=True)
class Inquiry:
    limits: Limits = field(default_factory=Limits)
    monitor: Monitor = field(default_factory=Unwatched)
    table: Table | None = None
    """The request's own data, if it has any."""

    @classmethod
    def of(cls, request: Request, limits: Limits, monitor: Monitor | None = None) -> Self:
        sent = isinstance(request, WithData) and request.has_data and request
        return cls(limits, monitor or Unwatched(), table_of(sent, limits) if sent else None)

    @property
    def rows(self) -> int:
        columns = self.table.columns.values() if self.table else ()
        return max((column.rows or 1 for column in columns), default=1)
