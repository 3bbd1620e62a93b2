"""One response's formulas, as far as they can be read without the data."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from bayesd.inference.formulas.response import LeftSide
from bayesd.inference.formulas.right_side import RightSide
from bayesd.inference.language.syntax import Expression, Source
from bayesd.schemas.families.family import ResponseFamily


@dataclass(frozen=True)
class Curve:
    """The right side of a non-linear formula: arithmetic, in which some names are parameters."""

    source: Source
    expression: Expression
    parameters: Mapping[str, RightSide]


@dataclass(frozen=True)
class Equation:
    """A response with its family, the formula of its mean, and those of its other parameters."""

    left: LeftSide
    family: ResponseFamily
    link: str
    mean: RightSide | Curve
    names: Mapping[str, str]
    """What the user calls each of the family's other parameters, by its key there."""
    others: Mapping[str, RightSide]
    """The formulas of those that have one, by that key."""
    fixed: Mapping[str, tuple[Source, Expression]]
    """The values of those that are fixed, by that key."""
    prefix: str
    """What its parameters' names start with: `y_` beside other responses, and else nothing."""

    @property
    def name(self) -> str:
        """The response's column."""
        return self.left.column.name

    @property
    def sides(self) -> list[RightSide]:
        """All its right sides that are made of terms."""
        of_mean = self.mean.parameters.values() if isinstance(self.mean, Curve) else [self.mean]
        return [*of_mean, *self.others.values()]

    @property
    def mean_prefixes(self) -> list[str]:
        """The prefix of each linear predictor that its mean is made of."""
        if isinstance(self.mean, Curve):
            return [f"{self.prefix}{name}_" for name in self.mean.parameters]
        return [self.prefix]

    def predictors(self) -> Iterator[tuple[Source, Expression]]:
        """Yields what its right sides read from the data, each with the text that it stands in."""
        if isinstance(curve := self.mean, Curve):
            names = (name for name in curve.expression.names if name.name not in curve.parameters)
            yield from ((curve.source, name) for name in names)
        for side in self.sides:
            yield from ((side.source, each) for each in side.expressions)
