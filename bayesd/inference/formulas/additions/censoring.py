"""Where a response is known only by bounds, or is seen only within them."""

from dataclasses import KW_ONLY, dataclass
from typing import override

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.formulas.additions.addition import Addition
from bayesd.inference.formulas.covariates import CovariateReader
from bayesd.inference.formulas.script import quoted
from bayesd.inference.graph.nodes import GraphError
from bayesd.inference.language.syntax import Expression
from bayesd.inference.model.building.censoring import column_of_ends
from bayesd.schemas.families.family import ResponseFamily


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
class Censoring(Addition):
    """A test for right censoring or brms's codes, with an interval's upper end; or two tests."""

    function = "cens"
    position = 2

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

    def ended(self, reader: CovariateReader) -> Array:
        """Returns a mask of the rows that are not censored on the right."""
        test = self.x or self.right
        return np.broadcast_to(reader.censoring_codes(test) != 1 if test else True, reader.rows)

    @override
    def wrapped(self, likelihood: str, reader: CovariateReader) -> str:
        # Later rows may hold other codes, so it is the statement that reads them.
        is_test = self.left or (self.x and reader.is_logical(self.x) and not self.y2)
        given = {"right" if is_test else "code": self.x} if self.x else {"right": self.right}
        given |= {"left": self.left, "upper": self.y2}
        texts = [f"{key}={reader.text(each)}" for key, each in given.items() if each]
        return f"Censored({likelihood}, {', '.join(texts)})"


@dataclass(frozen=True)
class Status(Addition):
    """Which rows had their event, in the codings of R's `Surv`: 0 and 1, 1 and 2, or booleans."""

    position = 2

    event: Expression
    side: str

    @override
    def require_suitable(self, family: ResponseFamily) -> None:
        _require_numbers(family, "censored")

    def ended(self, reader: CovariateReader) -> Array:
        """Returns a mask of the rows that are not censored on the right."""
        return np.asarray((self.side == "left") | (self._zero(reader) < reader.cells(self.event)))

    @override
    def wrapped(self, likelihood: str, reader: CovariateReader) -> str:
        text = f"({reader.text(self.event)} - 1)" if self._zero(reader) else reader.text(self.event)
        return f"Censored({likelihood}, {self.side}=not {text})"

    def _zero(self, reader: CovariateReader) -> int:
        """The code of a row without its event."""
        if labels := reader.labels(self.event):
            test = f"{reader.source.quote(self.event)} == {quoted(labels[0][:60])}"
            raise GraphError(f"say which label is the event, as in Surv(time, {test}).")
        cells = reader.cells(self.event)
        zero = int(cells.max() == 2)
        reader.refuse(
            ~np.isin(cells - zero, (0, 1)),
            "the status, which must be 0 or 1 throughout, or else 1 or 2, is neither",
        )
        return zero
