"""Values that are known only by their bounds."""

from dataclasses import dataclass, replace
from typing import Self, override

from bayesd.inference.arrays import Shape
from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.nodes import Node
from bayesd.inference.model.distributions.domains import BOUND, Domain
from bayesd.inference.model.laws.law import Argument, Bounds, Change, Law


@dataclass(frozen=True)
class Censored(Law):
    """A law whose recorded values may be only bounds. Its mean and draws are those of `base`.

    Where `right` holds, the value is at least the one recorded; where `left` holds, at most. The
    log density there is the log probability of that tail.
    """

    base: Law
    right: Node
    left: Node

    name = "Censored"

    @property
    @override
    def support(self) -> Domain:
        return self.base.support

    @override
    def inputs(self) -> list[Argument]:
        sides = [Argument("right", self.right, BOUND), Argument("left", self.left, BOUND)]
        return self.base.inputs() + sides

    @override
    def changed(self, change: Change) -> Self:
        base = self.base.changed(change)
        return replace(self, base=base, right=change(self.right, 0), left=change(self.left, 0))

    @override
    def bounds(self) -> Bounds:
        return self.base.bounds()

    @override
    def log_density(self, value: Node) -> Node:
        density = self.base.log_density(value)
        if not algebra.is_number(self.left, 0):
            density = apply("where", self.left, self.base.log_tail(value, upper=False), density)
        if not algebra.is_number(self.right, 0):
            beyond = apply("-", value, 1) if self.support.discrete else value
            density = apply("where", self.right, self.base.log_tail(beyond, upper=True), density)
        return density

    @override
    def log_tail(self, value: Node, *, upper: bool) -> Node:
        return self.base.log_tail(value, upper=upper)

    @override
    def mean(self) -> Node:
        return self.base.mean()

    @override
    def draw(self, shape: Shape, rows: int | None) -> Node:
        return self.base.draw(shape, rows)
