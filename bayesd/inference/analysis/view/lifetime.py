"""A response as the time until an event."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from bayesd.inference.analysis.view.expectation import in_every_row
from bayesd.inference.analysis.view.model import ModelView
from bayesd.inference.analysis.view.response import ResponseView
from bayesd.inference.arrays import Array
from bayesd.inference.graph.nodes import GraphError, Node, constant
from bayesd.inference.graph.operations import NUMPY, OPERATIONS
from bayesd.inference.model.laws import Cox, Law, Truncated, innermost
from bayesd.inference.model.laws.law import finite
from bayesd.inference.model.laws.numerical import median_beyond
from bayesd.inference.numerics.follow_up import FollowUp
from bayesd.schemas.errors import InputError, Location


@dataclass(frozen=True)
class Lifetime:
    """A response that is one number with a CDF. Its nodes take times that are `on_scale`."""

    response: ResponseView

    @classmethod
    def among(cls, view: ModelView, name: str | None, loc: Location = ("response",)) -> list[Self]:
        """Returns the named response, or all with a CDF. Raises `InputError` if there is none."""
        named = view.as_written(name, loc)
        if not (found := [cls(response) for response in named if has_cdf(response)]):
            law = innermost(named[0].law)
            raise InputError(
                f"A survival curve needs a time in each row, from a distribution with a CDF, "
                f"which '{named[0].name}' under {law.name} is not.",
                loc,
            )
        return found

    @cached_property
    def law(self) -> Law:
        """That of all cases: with no censoring, and no truncation by a column, as by late entry."""
        law = self.response.uncensored_law
        if not isinstance(law, Truncated):
            return law
        lower = constant(-np.inf) if law.lower.rows else law.lower
        upper = constant(np.inf) if law.upper.rows else law.upper
        return Truncated(law.base, lower, upper) if finite(lower) or finite(upper) else law.base

    @cached_property
    def known_times(self) -> tuple[Node, Node]:
        """From when and until when the law tells of each row. Only a Cox model has such limits."""
        if not isinstance(law := innermost(self.law), Cox):
            return constant(-np.inf), constant(np.inf)
        first = law.by_stratum(lambda basis: basis.knots[0] if basis.starts_late else -np.inf)
        return first, law.by_stratum(lambda basis: basis.knots[-1])

    @cached_property
    def last_observed(self) -> float:
        """The greatest value, or end of an interval, in the fitted rows."""
        ends = np.r_[self.response.observed(), self.response.limits()[1]]
        return float(ends[np.isfinite(ends)].max())

    def on_scale(self, times: Array) -> Array:
        """Returns times in the column's units as the law takes them."""
        if scale := self.response.scale:
            with np.errstate(all="ignore"):
                moved = OPERATIONS[scale.operation](NUMPY, times)
            times = np.where(np.isnan(moved), np.copysign(np.inf, times), moved)
        return np.floor(times) if self.law.support.discrete else times

    def log_survival(self, time: Node) -> Node:
        """Returns the log of each row's chance to outlast a time; NaN after its `known_times`."""
        return in_every_row(self.law.log_mass(time, None), self.response.value)

    def median(self, lived: Node) -> Node:
        """Returns the median of those who outlast `lived`, in the column's units.

        It is infinite where it lies after the `known_times`.
        """
        median = median_beyond(self.law, lived, self.known_times[1])
        return self.response.scale.inverse(median) if self.response.scale else median

    def follow_up(self) -> FollowUp | None:
        """Returns when each row was at risk, if only entry and right censoring hide any time."""
        response, law = self.response, self.response.uncensored_law
        side, entry = response.censoring(), np.full(response.rows, -np.inf)
        if not np.isin(side, (0, 1)).all():
            return None
        if isinstance(law, Truncated) and response.is_truncated_by_row:
            if law.upper.rows or law.lower.varies:
                return None
            entry = response.cells_of(law.lower)
        whole = law.support.discrete  # A count of at least k is one of more than k - 1.
        exits = response.limits()[0] - whole * side
        return FollowUp(entry - whole, exits, side == 0, response.cases.weights)


def has_cdf(response: ResponseView) -> bool:
    """Whether a response is one number, from a distribution with a CDF."""
    if response.value.rank or response.categories or response.trials:
        return False
    try:
        response.law.log_tail(constant(0), upper=True)
    except GraphError:
        return False
    return True
