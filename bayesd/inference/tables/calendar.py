"""What the numbers in a column of dates stand for."""

from dataclasses import dataclass, field

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.tables.moments import (
    DAY,
    NO_DAY,
    DateLayout,
    Orders,
    as_bytes,
    layouts_of,
    written,
)


@dataclass(frozen=True)
class Calendar:
    """A fit's columns of dates share one, so that `end - start` is the days between the two."""

    origin: int
    """The moment that is day 0."""
    offset: int | None = None
    """From UTC, of the clock that days are counted on. None if offsets are ignored."""
    orders: Orders = field(default_factory=dict)
    """As the fitted dates were written, which settles a doubt about later ones."""

    @property
    def is_clock(self) -> bool:
        """Whether it is for times of day with no date, which count from midnight."""
        return self.origin == NO_DAY

    def days(self, moments: Array) -> Array:
        return np.asarray((moments - self.origin) / DAY)

    def moments(self, days: Array) -> Array:
        return np.asarray(np.round(days * DAY) + self.origin)

    def labels(self, days: Array) -> list[str]:
        return written(self.moments(days))

    def read(self, layout: DateLayout, orders: Orders) -> Array:
        """The days of some labels, in the writer's local time; NaN for one that names none."""
        moments = layout.moments(orders.get(layout.mark or "", "dmy"))
        return self.days(moments) if layout.is_clock == self.is_clock else moments * np.nan

    def leads(self, layout: DateLayout) -> Array:
        """How many milliseconds the writer's clock is ahead of this one."""
        offsets = layout.offsets
        return np.array(0) if self.offset is None or offsets is None else offsets - self.offset

    def shifted(self, days: Array, milliseconds: Array) -> Array:
        return self.days(self.moments(days) + milliseconds)

    def day_of(self, text: str, *, local: bool = False) -> float | None:
        """Of a date in a statement or an option. None if it is none, or could be two."""
        for layout in layouts_of(as_bytes([text or " "])):
            mark, lead = layout.mark or "", np.array(0) if local else self.leads(layout)
            days = {
                order: self.shifted(self.read(layout, {mark: order}), -lead).item()
                for order in layout.orders
            }
            days = {order: day for order, day in days.items() if not np.isnan(day)}
            if len(set(days.values())) == 1:
                return float(days.popitem()[1])
            return days.get(self.orders[mark]) if mark in self.orders else None
        return None

    def label_of(self, text: str) -> str:
        """The one spelling of a date, in its local time. Any other text is its own."""
        day = self.day_of(text, local=True)
        return text if day is None else self.labels(np.array([day]))[0]

    def part(self, name: str, days: Array) -> Array:
        """The weekday, from 1 for Monday to 7; the month, from 1 to 12; or the year."""
        dates = self.moments(days).astype("M8[ms]").astype("M8[D]")
        if name == "weekday":
            part = (dates.astype(np.int64) + 3) % 7 + 1  # 1970 began on a Thursday.
        else:
            years, months = np.divmod(dates.astype("M8[M]").astype(np.int64), 12)
            part = months + 1 if name == "month" else years + 1970
        return np.where(np.isnan(days), np.nan, part)
