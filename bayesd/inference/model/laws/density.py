"""A response whose log density is an expression."""

from dataclasses import dataclass, replace
from typing import Self, override

from bayesd.inference.graph import algebra
from bayesd.inference.graph.nodes import GraphError, Node
from bayesd.inference.model.distributions.domains import BOUND, INTEGER, REAL, Domain
from bayesd.inference.model.laws.law import Argument, Bounds, Change, ScoringLaw


@dataclass(frozen=True)
class Density(ScoringLaw):
    """The log density of the recorded values, as the user wrote it. It knows no other value."""

    expression: Node
    discrete: bool = False

    name = "Density"
    no_draws = (
        "Density(...) gives only the density of the recorded values, so it has no mean, no draws "
        "and no CDF. /loo, /waic and /kfold score it, and /query gives any other expression."
    )

    @property
    @override
    def support(self) -> Domain:
        return INTEGER if self.discrete else REAL

    @override
    def inputs(self) -> list[Argument]:
        return [Argument("log density", self.expression, BOUND)]

    @override
    def changed(self, change: Change) -> Self:
        return replace(self, expression=change(self.expression, 0))

    @override
    def bounds(self) -> Bounds:
        return None, None

    @override
    def log_density(self, value: Node) -> Node:
        return algebra.broadcast(self.expression, value.shape)

    @override
    def log_tail(self, value: Node, *, upper: bool) -> Node:
        raise GraphError("Density cannot be censored or truncated; write that in its expression.")
