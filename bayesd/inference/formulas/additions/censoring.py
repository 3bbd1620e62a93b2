"""Where a response is known only by bounds, or is seen only within them."""

from dataclasses import KW_ONLY, dataclass
from typing import override

import numpy as np

from bayesd.inference.formulas.additions.addition import Addition
from bayesd.inference.formulas.covariates import CovariateReader
from bayesd.inference.formulas.script import quoted
from bayesd.inference.graph.nodes import GraphError
from bayesd.inference.language.syntax import Expression
from bayesd.schemas.errors import listing
from bayesd.schemas.families.family import ResponseFamily

_CODES = {"left": -1, "none": 0, "right": 1, "interval": 2}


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
        given = [f"{side}={reader.number(end)}" for side, end in ends.items() if end]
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

    @override
    def wrapped(self, likelihood: str, reader: CovariateReader) -> str:
        sides = {"right": self.right, "left": self.left}
        tests = self._decoded(self.x, reader) if self.x else {}
        for side, test in sides.items():
            if test and side in tests:
                raise GraphError(f"the codes already say which rows are {side}-censored.")
            tests |= {side: reader.number(test)} if test else {}
        if self.y2:
            tests["upper"] = reader.number(self.y2)
        return f"Censored({likelihood}, {', '.join(f'{k}={test}' for k, test in tests.items())})"

    def _decoded(self, codes: Expression, reader: CovariateReader) -> dict[str, str]:
        """The test for each kind of censoring."""
        text = reader.text(codes)
        if labels := reader.labels(codes):
            if unknown := [label for label in labels if label not in _CODES]:
                raise GraphError(
                    f"the codes of cens are {listing(_CODES)}, and not '{unknown[0][:60]}'. For "
                    f'other labels, compare: cens({reader.source.quote(codes)} == "...").'
                )
            kinds = [kind for kind in _CODES if kind in labels and kind != "none"]
            tests = {kind: f"{text} == {quoted(kind)}" for kind in kinds}
            if ("interval" in tests) != bool(self.y2):
                raise GraphError("intervals need both their code and an upper end: cens(c, upper).")
            return tests or {"right": f'{text} != "none"'}
        cells = reader.cells(codes)
        if not (self.y2 or (cells == -1).any()):
            return {"right": text}  # As a test, it refuses R's 1 and 2 with the remedy.
        allowed = list(_CODES.values())[: 3 + bool(self.y2)]
        reader.refuse(~np.isin(cells, allowed), f"the code is none of {listing(allowed)}")
        # What is left over is a test too, and so refuses any other code in later rows.
        others = {"left": f"({text} == -1)"} | ({"interval": f"({text} == 2)"} if self.y2 else {})
        rest = f"{text} + {others['left']}" + (f" - 2 * {others['interval']}" if self.y2 else "")
        return {"right": rest, **others}


@dataclass(frozen=True)
class Status(Addition):
    """Which rows had their event, in the codings of R's `Surv`: 0 and 1, 1 and 2, or booleans."""

    position = 2

    event: Expression
    side: str

    @override
    def require_suitable(self, family: ResponseFamily) -> None:
        _require_numbers(family, "censored")

    @override
    def wrapped(self, likelihood: str, reader: CovariateReader) -> str:
        if labels := reader.labels(self.event):
            test = f"{reader.source.quote(self.event)} == {quoted(labels[0][:60])}"
            raise GraphError(f"say which label is the event, as in Surv(time, {test}).")
        cells, text = reader.cells(self.event), reader.text(self.event)
        is_from_one = bool(cells.max() == 2)
        reader.refuse(
            ~np.isin(cells - is_from_one, (0, 1)),
            "the status, which must be 0 or 1 throughout, or else 1 or 2, is neither",
        )
        return f"Censored({likelihood}, {self.side}=not {f'({text} - 1)' if is_from_one else text})"
