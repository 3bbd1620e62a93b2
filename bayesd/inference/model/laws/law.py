"""What every law answers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self, override

import numpy as np

from bayesd.inference.arrays import Shape
from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.nodes import Constant, Node, constant
from bayesd.inference.model.distributions.domains import Domain
from bayesd.inference.model.distributions.traits import Traits
from bayesd.inference.numerics.special import HUGE
from bayesd.schemas.errors import InputError

type Bounds = tuple[Node | None, Node | None]
type Change = Callable[[Node, int], Node]
"""Takes an argument and the rank of one of its values, and gives the argument to use instead."""


@dataclass(frozen=True)
class Argument:
    """One argument of a law: its keyword, its value, and the domain that it must lie in."""

    name: str
    node: Node
    domain: Domain

    @property
    def batch(self) -> Shape:
        """Its shape without the axes that one value of its domain takes up."""
        return self.node.shape[: self.node.rank - self.domain.rank]


_NO_TRAITS = Traits()


class Law(ABC):
    """A probability distribution whose arguments are nodes."""

    @property
    @abstractmethod
    def name(self) -> str:
        """Its name in a statement, for messages and translation. Methods ask its `traits`."""

    @property
    @abstractmethod
    def support(self) -> Domain:
        """The set that its values lie in, which `bounds` may narrow."""

    @property
    def event(self) -> Shape:
        """The shape of one value, which is () unless it is multivariate."""
        return ()

    @property
    def proper(self) -> bool:
        """Whether its density integrates to 1, so that it can be drawn from."""
        return True

    @property
    def flat(self) -> bool:
        """Whether it is the improper uniform density over all real numbers."""
        return not self.proper and self.support.lower is None

    @property
    def traits(self) -> Traits:
        """The properties that methods may exploit. A mixture or a censored law has none."""
        return _NO_TRAITS

    @property
    def no_draws(self) -> str | None:
        """Why a law of data has neither a mean nor draws, and what to ask for; None if it has."""
        return None

    def generalised(self) -> "Law":
        """Returns it as a case of a conjugate family (`Uniform(0, 1)` of `Beta`), or itself."""
        return self

    @abstractmethod
    def inputs(self) -> list[Argument]:
        """Returns all its arguments in order, with those of any laws inside it."""

    @abstractmethod
    def changed(self, change: Change) -> Self:
        """Returns a law of the same kind, with `change` applied to every argument."""

    @abstractmethod
    def bounds(self) -> Bounds:
        """Returns the lower and upper ends of a value, each None if there is none."""

    @abstractmethod
    def log_density(self, value: Node) -> Node:
        """Returns the normalised log density or mass, with one entry for each value in the batch.

        It is -inf outside the support, and -inf or NaN where an argument is outside its domain.
        """

    @abstractmethod
    def log_tail(self, value: Node, *, upper: bool) -> Node:
        """Returns the log of P(X > value) if `upper`, and else of P(X <= value).

        Raises `GraphError` if the distribution has no formula for its tails.
        """

    @abstractmethod
    def mean(self) -> Node:
        """Returns the expected value of a proper law, which is NaN where there is none."""

    @abstractmethod
    def draw(self, shape: Shape, rows: int | None) -> Node:
        """Returns a random value of this shape, drawn anew in each of `rows` rows if there are any.

        The shape includes the event's axes. The law must be proper.
        """

    def log_mass(self, lower: Node | None, upper: Node | None, rounding: float = 0) -> Node:
        """Returns the log of P(lower < X <= upper), with its digits however far out that lies.

        An end that no parameter affects may be infinite. The difference of two tails is rounded up
        by as much as a relative error of `rounding` could take from it. Raises as `log_tail` does.
        """
        if not (lower and upper):
            end = lower or upper
            return self._tail_at_end(end, upper=end is lower) if end else constant(0)
        above, below = (
            [self._tail_at_end(end, upper=side) for end in (lower, upper)] for side in (True, False)
        )
        # The mass is the difference of two upper tails, or of two lower ones. The smaller pair
        # keeps its digits, and is chosen by no comparison, which a sampler would take for an edge.
        near, far = apply("minimum", above[0], below[1]), apply("minimum", above[1], below[0])
        # An empty range keeps a trace of mass, or it would spoil a gradient even where unused.
        level = apply("maximum", near, -HUGE)
        ratio = apply("minimum", apply("-", far, level), -1 / HUGE)
        if rounding:
            ratio = apply("+", ratio, apply("*", rounding, apply("-", level, 1)))
        return apply("+", near, apply("log", apply("negative", apply("expm1", ratio))))

    def _tail_at_end(self, end: Node, *, upper: bool) -> Node:
        if end.varies or (isinstance(end, Constant) and np.isfinite(end.value).all()):
            return self.log_tail(end, upper=upper)
        is_infinite = apply("==", apply("abs", end), np.inf)
        # A finite value stands in, to keep gradients finite.
        tail = self.log_tail(apply("where", is_infinite, 0, end), upper=upper)
        limit = apply("where", apply("<" if upper else ">", end, 0), 0, -np.inf)
        return apply("where", is_infinite, limit, tail)

    def just_below(self, value: Node) -> Node:
        """Returns an x for which P(X > x) is P(X >= value)."""
        least = self.support.lower
        if self.support.discrete:
            return apply("-", value, 1)
        if least is None or value.varies:
            return value
        return apply("where", apply("<=", value, least), least - 1, value)  # It may be an atom.

    @property
    def nodes(self) -> list[Node]:
        """The values of its arguments, in the order of `inputs`."""
        return [argument.node for argument in self.inputs()]

    @property
    def batch(self) -> Shape:
        """The shape of the independent values that the arguments describe."""
        return algebra.common_shape([argument.batch for argument in self.inputs()])


class ScoringLaw(Law):
    """A law that gives data a density, but refuses a mean or a draw with its `no_draws`."""

    @override
    def mean(self) -> Node:
        raise InputError(str(self.no_draws))

    @override
    def draw(self, shape: Shape, rows: int | None) -> Node:
        raise InputError(str(self.no_draws))


def finite(bound: Node | None) -> Node | None:
    """Returns an end of a range, or None if it is infinite throughout."""
    return None if isinstance(bound, Constant) and np.isinf(bound.value).all() else bound
