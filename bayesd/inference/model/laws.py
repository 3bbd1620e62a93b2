"""Distributions with their arguments: the right-hand side of `~`.

A law answers with nodes, so a mixture or a censored law needs no code in either back end.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Literal, Self, override

import numpy as np

from bayesd.inference.arrays import Shape
from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.nodes import Constant, GraphError, Node, Statistic, constant
from bayesd.inference.model.distributions.discrete import CATEGORICAL
from bayesd.inference.model.distributions.domains import BOUND, SIMPLEX, Domain
from bayesd.inference.model.distributions.family import Arguments, Family
from bayesd.inference.model.distributions.traits import Traits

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

    @property
    def nodes(self) -> list[Node]:
        """The values of its arguments, in the order of `inputs`."""
        return [argument.node for argument in self.inputs()]

    @property
    def batch(self) -> Shape:
        """The shape of the independent values that the arguments describe."""
        return algebra.common_shape([argument.batch for argument in self.inputs()])


@dataclass(frozen=True)
class Distribution(Law):
    """A family of distributions with a node for each of its canonical arguments."""

    family: Family
    arguments: Arguments

    @property
    @override
    def name(self) -> str:
        return self.family.name

    @property
    @override
    def support(self) -> Domain:
        return self.family.support

    @property
    @override
    def event(self) -> Shape:
        return self.family.event(self.arguments) if self.family.event else ()

    @property
    @override
    def proper(self) -> bool:
        return self.family.draw is not None

    @property
    @override
    def traits(self) -> Traits:
        return self.family.traits

    @override
    def generalised(self) -> "Distribution":
        general = self.family.general and self.family.general(self.arguments)
        return Distribution(*general) if general else self

    @override
    def inputs(self) -> list[Argument]:
        return [Argument(n, self.arguments[n], d) for n, d in self.family.arguments.items()]

    @override
    def changed(self, change: Change) -> Self:
        return replace(
            self, arguments={a.name: change(a.node, a.domain.rank) for a in self.inputs()}
        )

    @override
    def bounds(self) -> Bounds:
        ends = (self.support.lower, self.support.upper)
        if self.family.bounds is None:
            lower, upper = (None if end is None else constant(end) for end in ends)
            return lower, upper
        first, last = self.family.bounds(self.arguments)
        return _finite(first), _finite(last)

    @override
    def log_density(self, value: Node) -> Node:
        return self._at("log_density", value)

    @override
    def log_tail(self, value: Node, *, upper: bool) -> Node:
        if self.family.log_tail is None:
            raise GraphError(f"{self.name} cannot be censored.")
        return self._at("log_survival" if upper else "log_cdf", value)

    @override
    def mean(self) -> Node:
        return self._statistic("mean", self.batch + self.event, self._padded(len(self.batch)))

    @override
    def draw(self, shape: Shape, rows: int | None) -> Node:
        operands = self._padded(len(shape) - len(self.event))
        return replace(self._statistic("draw", shape, operands), rows=rows, varies=True)

    def _at(self, kind: Literal["log_density", "log_cdf", "log_survival"], value: Node) -> Node:
        rank = self.support.rank
        batch = algebra.common_shape([self.batch, value.shape[: value.rank - rank]])
        links = self.family.links
        linked = {n: apply(links[n], a) if n in links else a for n, a in self.arguments.items()}
        operands = replace(self, arguments=linked)._padded(len(batch))
        return self._statistic(kind, batch, [algebra.pad(value, len(batch) + rank), *operands])

    def _padded(self, rank: int) -> list[Node]:
        return [algebra.pad(a.node, rank + a.domain.rank) for a in self.inputs()]

    def _statistic(
        self,
        kind: Literal["log_density", "log_cdf", "log_survival", "mean", "draw"],
        shape: Shape,
        operands: Sequence[Node],
    ) -> Node:
        return Statistic(
            self.family,
            kind,
            shape=shape,
            rows=algebra.common_rows(operands),
            operands=tuple(operands),
            varies=any(operand.varies for operand in operands),
        )


def _finite(bound: Node | None) -> Node | None:
    return None if isinstance(bound, Constant) and np.isinf(bound.value).all() else bound


@dataclass(frozen=True)
class Mixture(Law):
    """A finite mixture, in which the last axis of `weights` runs over the components."""

    weights: Node
    components: tuple[Law, ...]

    name = "Mixture"

    @property
    def support(self) -> Domain:
        """The widest of the components' supports."""
        probes = np.array([-1.5, -1, 0, 0.5, 1, 2])
        supports = [component.support for component in self.components]
        return supports[0] if self.event else max(supports, key=lambda s: s.contains(probes).sum())

    @property
    @override
    def event(self) -> Shape:
        return self.components[0].event

    @override
    def inputs(self) -> list[Argument]:
        inner = [argument for component in self.components for argument in component.inputs()]
        return [Argument("weights", self.weights, SIMPLEX), *inner]

    @override
    def changed(self, change: Change) -> Self:
        components = tuple(component.changed(change) for component in self.components)
        return replace(self, weights=change(self.weights, 1), components=components)

    @override
    def bounds(self) -> Bounds:
        lowers, uppers = zip(*(component.bounds() for component in self.components), strict=True)
        return _widest("minimum", lowers), _widest("maximum", uppers)

    @override
    def log_density(self, value: Node) -> Node:
        return self._mix([component.log_density(value) for component in self.components])

    @override
    def log_tail(self, value: Node, *, upper: bool) -> Node:
        return self._mix([component.log_tail(value, upper=upper) for component in self.components])

    @override
    def mean(self) -> Node:
        return algebra.add(
            [
                apply("*", self._per_value(algebra.select(self.weights, k)), component.mean())
                for k, component in enumerate(self.components)
            ]
        )

    @override
    def draw(self, shape: Shape, rows: int | None) -> Node:
        batch = shape[: len(shape) - len(self.event)]
        chosen = Distribution(CATEGORICAL, {"p": self.weights}).draw(batch, rows)
        value = self.components[0].draw(shape, rows)
        for k, component in enumerate(self.components[1:], 1):
            is_chosen = self._per_value(apply("==", chosen, k))
            value = apply("where", is_chosen, component.draw(shape, rows), value)
        # Invalid weights choose NaN, which must not pass for the first component.
        return apply("+", value, self._per_value(apply("*", 0, chosen)))

    def _per_value(self, node: Node) -> Node:
        for _ in self.event:
            node = algebra.append_axis(node)
        return node

    def _mix(self, logs: Sequence[Node]) -> Node:
        # Weights that do not add to 1 would let a sampler raise the density without bound.
        excess = apply("abs", apply("-", algebra.reduce("sum", self.weights, 1), 1))
        terms = [
            apply("+", apply("log", algebra.select(self.weights, k)), log)
            for k, log in enumerate(logs)
        ]
        mixed = reduce(partial(apply, "logaddexp"), terms)
        return apply("+", mixed, apply("where", apply("<", excess, 1e-6), 0, -np.inf))


def _widest(operation: str, ends: Sequence[Node | None]) -> Node | None:
    widest = ends[0]
    for end in ends[1:]:
        widest = None if widest is None or end is None else apply(operation, widest, end)
    return widest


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
