"""A law that is cut down to a range."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self, override

import numpy as np

from bayesd.inference.arrays import Shape
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.nodes import Node, constant
from bayesd.inference.model.distributions.domains import BOUND, Domain
from bayesd.inference.model.laws.conditional_means import mean_between
from bayesd.inference.model.laws.law import Argument, Bounds, Change, Law, finite
from bayesd.inference.model.laws.numerical import draw_between

# The share of a log probability that rounding may have changed.
_ROUNDING = 1e-13


@dataclass(frozen=True)
class Truncated(Law):
    """`base`, given that its value lies from `lower` to `upper`, both included.

    An end may be infinite. Those of a discrete law are whole numbers.
    """

    base: Law
    lower: Node
    upper: Node

    name = "Truncated"

    @property
    @override
    def support(self) -> Domain:
        return self.base.support

    @property
    @override
    def no_draws(self) -> str | None:
        return self.base.no_draws

    @override
    def inputs(self) -> list[Argument]:
        ends = [Argument("lower", self.lower, BOUND), Argument("upper", self.upper, BOUND)]
        return self.base.inputs() + ends

    @override
    def changed(self, change: Change) -> Self:
        base = self.base.changed(change)
        return replace(self, base=base, lower=change(self.lower, 0), upper=change(self.upper, 0))

    @override
    def bounds(self) -> Bounds:
        lower, upper = self.base.bounds()
        return (
            _narrowest("maximum", finite(self.lower), lower),
            _narrowest("minimum", finite(self.upper), upper),
        )

    @property
    def _range(self) -> Bounds:
        """The ends as `log_mass` takes them, with the lower one left out."""
        lower = finite(self.lower)
        return lower and self.base.just_below(lower), finite(self.upper)

    def log_kept(self) -> Node:
        """Returns the log of the share of `base` that lies between the ends."""
        return self.base.log_mass(*self._range)

    def _given_kept(self, log_chance: Node) -> Node:
        """Divides by the share that is kept, and rounds down.

        Far beyond the range, as under a Poisson mean of 1e20, the two logs agree in every digit.
        Under an sd of 1e20, the tails at the two ends do, as if nothing were kept. Either would be
        a perfect fit of any value, and so a false mode.
        """
        kept = self.base.log_mass(*self._range, _ROUNDING)
        return apply("-", log_chance, apply("*", 1 - _ROUNDING, kept))

    @override
    def log_density(self, value: Node) -> Node:
        density = self._given_kept(self.base.log_density(value))
        for end, test in ((self.lower, "<"), (self.upper, ">")):
            if finite(end):
                density = apply("+", density, apply("where", apply(test, value, end), -np.inf, 0))
        return density

    @override
    def log_tail(self, value: Node, *, upper: bool) -> Node:
        first, last = self._range
        value = apply("maximum", value, first) if first else value
        value = apply("minimum", value, last) if last else value
        tail = self.base.log_mass(*((value, last) if upper else (first, value)))
        if end := last if upper else first:
            tail = apply("where", apply("==", value, end), -np.inf, tail)
        return self._given_kept(tail)

    @override
    def mean(self) -> Node:
        return self.mean_of(None)

    def mean_of(self, function: Callable[[Node], Node] | None) -> Node:
        """Returns the expected value of a function of its value, or NaN where there is none."""
        return mean_between(self.base, *self._range, function)

    @override
    def draw(self, shape: Shape, rows: int | None) -> Node:
        lower, upper = self._range
        return draw_between(
            self.base, lower or constant(-np.inf), upper or constant(np.inf), shape, rows
        )


def _narrowest(operation: str, first: Node | None, second: Node | None) -> Node | None:
    return apply(operation, first, second) if first and second else first or second
