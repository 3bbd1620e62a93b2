"""Values that are known only by their bounds."""

from dataclasses import dataclass
from typing import Self, override

import numpy as np

from bayesd.inference.arrays import Shape
from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.nodes import Node, constant
from bayesd.inference.model.distributions.domains import BOUND, Domain
from bayesd.inference.model.laws.law import Argument, Bounds, Change, Law

_NEVER, _ENDLESS = constant(0), constant(np.inf)


@dataclass(frozen=True)
class Censored(Law):
    """A law whose recorded values may be only bounds. Its mean and draws are those of `base`.

    Where `right` holds, the value is at least the one recorded; where `left` holds, at most; where
    `interval` holds, above it and at most `upper`. The log density there is a log probability.
    """

    base: Law
    right: Node
    left: Node
    interval: Node = _NEVER
    upper: Node = _ENDLESS
    """It is infinite where `interval` does not hold."""
    strict: bool = False
    """Whether `right` says that the value is above the one recorded. It matters for counts."""

    name = "Censored"

    @property
    @override
    def support(self) -> Domain:
        return self.base.support

    @property
    @override
    def no_draws(self) -> str | None:
        return self.base.no_draws

    @property
    def tests(self) -> dict[str, Node]:
        """The test for each kind of censoring, by its keyword."""
        return {"right": self.right, "left": self.left, "interval": self.interval}

    @property
    def _reaches(self) -> bool:
        """Whether a value that is censored on the right may be just the one recorded."""
        return self.support.discrete and not self.strict

    def count(self) -> Node:
        """Returns how many of the tests hold, which is 1 for a censored value and else 0."""
        return algebra.add(list(self.tests.values()))

    def range_of(self, value: Node) -> tuple[Node, Node]:
        """Returns the a and b for which a censored value says that a < X <= b."""
        beyond = apply("-", value, self.right) if self._reaches else value
        return apply("where", self.left, -np.inf, beyond), apply(
            "where", self.left, value, self.upper
        )

    @override
    def inputs(self) -> list[Argument]:
        own = self.tests | {"upper": self.upper}
        return self.base.inputs() + [Argument(key, node, BOUND) for key, node in own.items()]

    @override
    def changed(self, change: Change) -> Self:
        own = (change(node, 0) for node in (*self.tests.values(), self.upper))
        right, left, interval, upper = own
        return type(self)(self.base.changed(change), right, left, interval, upper, self.strict)

    @override
    def bounds(self) -> Bounds:
        return self.base.bounds()

    @override
    def log_density(self, value: Node) -> Node:
        density = self.base.log_density(value)
        if not algebra.is_number(self.interval, 0):
            density = apply("where", self.interval, self.base.log_mass(value, self.upper), density)
        if not algebra.is_number(self.left, 0):
            density = apply("where", self.left, self.base.log_tail(value, upper=False), density)
        if not algebra.is_number(self.right, 0):
            beyond = apply("-", value, 1) if self._reaches else value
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
