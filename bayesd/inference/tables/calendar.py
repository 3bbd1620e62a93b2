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
    """The origin and the clock by which a column's numbers count days.

    A fit's columns of dates share one, so that `end - start` is the days between the two.
    """

    origin: int
    """The moment that is day 0."""
    offset: int | None = None
    """The milliseconds by which its clock is ahead of UTC. None if offsets are ignored."""
    orders: Orders = field(default_factory=dict)
    """The order of day and month in the fitted dates, which settles a doubt about later ones."""

    @property
    def is_clock(self) -> bool:
        """Whether it is for times of day with no date, which count from midnight."""
        return self.origin == NO_DAY

    def days(self, moments: Array) -> Array:
        """Converts milliseconds since 1970 to days since the origin."""
        return np.asarray((moments - self.origin) / DAY)

    def moments(self, days: Array) -> Array:
        """Converts days since the origin to whole milliseconds since 1970."""
        return np.asarray(np.round(days * DAY) + self.origin)

    def labels(self, days: Array) -> list[str]:
        """Returns these days as dates or times in ISO form."""
        return written(self.moments(days))

    def read(self, layout: DateLayout, orders: Orders) -> Array:
        """Returns the day of each label in its writer's local time; NaN if it names none."""
        moments = layout.moments(orders.get(layout.mark or "", "dmy"))
        return self.days(moments) if layout.is_clock == self.is_clock else moments * np.nan

    def leads(self, layout: DateLayout) -> Array:
        """Returns the milliseconds by which each label's clock is ahead of this one."""
        offsets = layout.offsets
        return np.array(0) if self.offset is None or offsets is None else offsets - self.offset

    def shifted(self, days: Array, milliseconds: Array) -> Array:
        """Returns these days, later by that many milliseconds."""
        return self.days(self.moments(days) + milliseconds)

    def day_of(self, text: str, *, local: bool = False) -> float | None:
        """Returns the day that a text names, or None if it is no date or is ambiguous.

        With `local`, any offset from UTC that it states is ignored.
        """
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
        """Returns a date in ISO form, in its local time, and any other text as it is."""
        day = self.day_of(text, local=True)
        return text if day is None else self.labels(np.array([day]))[0]

    def part(self, name: str, days: Array) -> Array:
        """Returns each day's "weekday" (1 for Monday to 7), "month" (1 to 12) or "year"."""
        dates = self.moments(days).astype("M8[ms]").astype("M8[D]")
        if name == "weekday":
            part = (dates.astype(np.int64) + 3) % 7 + 1  # 1970 began on a Thursday.
        else:
            years, months = np.divmod(dates.astype("M8[M]").astype(np.int64), 12)
            part = months + 1 if name == "month" else years + 1970
        return np.where(np.isnan(days), np.nan, part)
