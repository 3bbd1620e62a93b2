"""`bhaz(gr=centre, df=8)`: the options of a Cox model's baseline hazard."""

from dataclasses import dataclass
from typing import override

from bayesd.inference.formulas.additions.addition import Addition
from bayesd.inference.graph.nodes import GraphError
from bayesd.inference.language.syntax import Expression, Name, Number
from bayesd.inference.model.building.hazards import MOST_SPLINES
from bayesd.inference.numerics.hazards import LEAST_SIZE
from bayesd.schemas.families.family import ResponseFamily


@dataclass(frozen=True)
class BaselineHazard(Addition):
    """A column of strata, and the number of splines."""

    function = "bhaz"

    gr: Expression | None = None
    df: Expression | None = None

    @override
    def require_suitable(self, family: ResponseFamily) -> None:
        if family.response != "hazard":
            raise GraphError("bhaz goes with the family cox.")
        if self.gr and not isinstance(self.gr, Name):
            raise GraphError("gr is one column. For several, add strata(a, b) on the right.")
        sizes = range(LEAST_SIZE, MOST_SPLINES + 1)
        if self.df and not (isinstance(self.df, Number) and self.df.value in sizes):
            raise GraphError(f"df must be a whole number from {LEAST_SIZE} to {MOST_SPLINES}.")
