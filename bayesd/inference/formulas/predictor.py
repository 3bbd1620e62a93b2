"""The linear predictor that the terms of one formula are written into."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from bayesd.inference.arrays import Array
from bayesd.inference.formulas.covariates import CovariateReader, Covariates
from bayesd.inference.formulas.links import LinkScale
from bayesd.inference.formulas.script import Script


class Baseline:
    """Takes the place of a predictor's intercept, as thresholds do. It adds nothing to the sum."""

    def write(self, predictor: "LinearPredictor", sd: Array) -> None:
        """Declares its parameters, if it does so here. `sd` is that of an intercept's prior."""

    def follow(self, common: str) -> None:
        """Learns the text of the common terms' sum, once they are written."""


@dataclass
class LinearPredictor:
    """Collects the addends of one formula, and holds all that a term needs to write its own."""

    script: Script
    reader: CovariateReader
    covariates: Covariates
    """What the atoms of all its terms are in the data."""
    scale: LinkScale
    """The units of default priors."""
    has_intercept: bool
    """Whether some term spans an intercept."""
    prefix: str
    """What its parameters' names start with: `sigma_`, or nothing for the mean."""
    outcome_labels: Sequence[str]
    """The levels of a categorical response that have a sum of their own. Else there are none."""
    baseline: Baseline | None
    """What takes the intercept's place, if anything does."""
    varying: list[tuple[frozenset[str], float]] = field(default_factory=list)
    """For each slope that is a curve: that curve's columns, and the remoteness of its number."""
    _addends: dict[str | None, list[str]] = field(init=False)
    _length: int = field(init=False, default=0)

    def __post_init__(self) -> None:
        self._addends = {outcome: [] for outcome in self.outcomes}
        self.script.rows[self.prefix] = self.reader.rows
        self.script.steps[self.prefix] = self.scale.step

    def reach(self, columns: Iterable[str]) -> float:
        """Returns the remoteness of the `varying` slopes that a term of these columns offsets.

        With `s(x, by=year)`, the intercept and `s(x)` are those of the year 0.
        """
        own = set(columns)
        return math.hypot(*(far for of, far in self.varying if own & of or not own))

    @property
    def outcomes(self) -> Sequence[str | None]:
        """The key of each sum: the `outcome_labels`, or None where there is just one."""
        return self.outcome_labels or (None,)

    @property
    def slopes(self) -> Sequence[str]:
        """The `classes` of a slope's declaration: `sigma_*`, or for a mean `y_*` and `*`."""
        return [f"{self.prefix}*", *["*"] * (self.prefix in self.script.means)]

    def add(self, outcome: str | None, factors: Sequence[str]) -> None:
        """Adds a product to an outcome's sum. Raises `InputError` past a statement's length."""
        addend = " * ".join(factors)
        self._addends[outcome].append(addend)
        self._length += len(addend)
        self.script.require_within("max_statement_length", self._length)

    @property
    def sums(self) -> list[str]:
        """The text of each outcome's sum."""
        return [" + ".join(addends) or "0" for addends in self._addends.values()]

    @property
    def text(self) -> str:
        """The sum as an expression; for a categorical response, a vector that starts with 0."""
        return f"[0, {', '.join(self.sums)}]" if self.outcome_labels else self.sums[0]
