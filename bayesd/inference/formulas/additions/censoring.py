"""Where a response is known only by bounds, or is seen only within them."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import override

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.formulas.additions.addition import Addition
from bayesd.inference.formulas.covariates import CovariateReader
from bayesd.inference.formulas.script import quoted
from bayesd.inference.graph.nodes import GraphError
from bayesd.inference.language.syntax import Expression
from bayesd.inference.model.building.censoring import CODES, column_of_ends
from bayesd.inference.model.building.scope import CONSTANTS
from bayesd.schemas.errors import listing
from bayesd.schemas.families.family import ResponseFamily

type Limits = tuple[Array, Array]
"""The least and the greatest value that each row may have had."""

# Not "no" or "false": they mean an event in a column that is named `censored`.
_NO_EVENT = re.compile(r"alive|living|surviv(ed|ing)|(right.)?censor(ed)?|ongoing|no.event", re.I)


def _require_numbers(family: ResponseFamily, treatment: str) -> None:
    if family.response in ("binary", "nominal", "ordinal"):
        raise GraphError(f"categories cannot be {treatment}.")


@dataclass(frozen=True)
class Truncation(Addition):
    """The response is seen only from `lb` to `ub`, both included."""

    function = "trunc"
    position = 1

    lb: Expression | None = None
    ub: Expression | None = None

    @property
    def is_fixed(self) -> bool:
        """Whether it is one range that no row can leave, and not each row's own window."""
        return all(name.name in CONSTANTS for end in self.inputs for name in end.names)

    @override
    def require_suitable(self, family: ResponseFamily) -> None:
        _require_numbers(family, "truncated")
        if not self.inputs:
            raise GraphError("write trunc(lb=...), trunc(ub=...), or both.")

    @override
    def wrapped(self, likelihood: str, reader: CovariateReader) -> str:
        ends = {"lower": self.lb, "upper": self.ub}
        given = [f"{side}={reader.text(end)}" for side, end in ends.items() if end]
        return f"Truncated({likelihood}, {', '.join(given)})"


@dataclass(frozen=True)
class Entry(Truncation):
    """The start in R's `Surv(start, stop, status)`, which the row is known to have outlasted."""

    function = ""

    whole: bool = False
    """Whether the times are counts."""

    @property
    @override
    def is_fixed(self) -> bool:
        return False

    @override
    def wrapped(self, likelihood: str, reader: CovariateReader) -> str:
        assert self.lb
        return f"Truncated({likelihood}, lower={reader.text(self.lb)}{' + 1' * self.whole})"


class Bounding(Addition, ABC):
    """Says which rows of the response are known only by bounds."""

    position = 2

    @abstractmethod
    def limits(self, recorded: Array, reader: CovariateReader) -> Limits:
        """Returns the ends of each row's range, in the units of the `recorded` values."""


def _limits(recorded: Array, right: Array | bool, left: Array | bool) -> Limits:
    return np.where(left, -np.inf, recorded), np.where(right, np.inf, recorded)


@dataclass(frozen=True)
class Censoring(Bounding):
    """A test for right censoring or brms's codes, with an interval's upper end; or two tests."""

    function = "cens"

    x: Expression | None = None
    y2: Expression | None = None
    _: KW_ONLY
    right: Expression | None = None
    left: Expression | None = None

    @override
    def require_suitable(self, family: ResponseFamily) -> None:
        _require_numbers(family, "censored")
        if not (self.x or self.right or self.left) or (self.x and self.right):
            raise GraphError("write cens(column).")
        if self.y2 and (self.left or not self.x):
            raise GraphError("an upper end goes with codes, as in cens(code, upper).")

    @property
    @override
    def optional(self) -> list[Expression]:
        return [self.y2] if self.y2 and column_of_ends(self.y2) else []

    @override
    def limits(self, recorded: Array, reader: CovariateReader) -> Limits:
        test = self.x or self.right
        codes = reader.censoring_codes(test) if test else np.zeros(1)
        left = reader.cells(self.left) != 0 if self.left else codes == CODES["left"]
        low, high = _limits(recorded, codes == CODES["right"], left)
        if self.y2:
            high = np.where(codes == CODES["interval"], reader.upper_ends(self.y2), high)
        return low, high

    @override
    def wrapped(self, likelihood: str, reader: CovariateReader) -> str:
        # Later rows may hold other codes, so it is the statement that reads them.
        is_test = self.left or (self.x and reader.is_logical(self.x) and not self.y2)
        given = {"right" if is_test else "code": self.x} if self.x else {"right": self.right}
        given |= {"left": self.left, "upper": self.y2}
        texts = [f"{key}={reader.text(each)}" for key, each in given.items() if each]
        return f"Censored({likelihood}, {', '.join(texts)})"


@dataclass(frozen=True)
class Status(Bounding):
    """Which rows had their event, in the codings of R's `Surv`: 0 and 1, 1 and 2, or booleans."""

    event: Expression
    side: str
    whole: bool
    """Whether the times are counts, so that to outlast one is more than to reach it."""

    @override
    def require_suitable(self, family: ResponseFamily) -> None:
        _require_numbers(family, "censored")

    @override
    def limits(self, recorded: Array, reader: CovariateReader) -> Limits:
        censored = np.equal(self.zero(reader), reader.cells(self.event))
        return _limits(
            recorded, censored & (self.side == "right"), censored & (self.side == "left")
        )

    @override
    def wrapped(self, likelihood: str, reader: CovariateReader) -> str:
        text = f"({reader.text(self.event)} - 1)" if self.zero(reader) else reader.text(self.event)
        side = "above" if self.whole and self.side == "right" else self.side
        return f"Censored({likelihood}, {side}=not {text})"

    def zero(self, reader: CovariateReader) -> int:
        """Returns the code of a row without its event. Raises `GraphError` for other codings."""
        if labels := reader.labels(self.event):
            raise GraphError(_ask_for_event(reader.source.quote(self.event), labels))
        cells = reader.cells(self.event)
        zero = reader.settled(f"status {reader.text(self.event)}", int(cells.max() == 2))
        reader.refuse(
            ~np.isin(cells - zero, (0, 1)),
            "the status, which must be 0 or 1 throughout, or else 1 or 2, is neither",
        )
        return zero


def _ask_for_event(status: str, labels: Sequence[str]) -> str:
    """It offers a label only if all the others plainly mean that nothing has happened."""
    events = [label for label in labels if not _NO_EVENT.fullmatch(label)]
    event = events[0] if len(events) == 1 else "..."
    return (
        f"the status holds {listing(quoted(label[:60]) for label in labels)}. Say which label is "
        f"the event: write {status} == {quoted(event[:60])} in place of {status}."
    )
