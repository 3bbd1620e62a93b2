"""Distributions with their arguments: the right-hand side of `~`.

A law answers with nodes, so a mixture or a censored law needs no code in either back end.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Literal, Self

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
    name: str
    node: Node
    domain: Domain

    @property
    def batch(self) -> Shape:
        return self.node.shape[: self.node.rank - self.domain.rank]


_NO_TRAITS = Traits()


class Law(ABC):
    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def support(self) -> Domain: ...

    @property
    def event(self) -> Shape:
        """The shape of one value."""
        return ()

    @property
    def proper(self) -> bool:
        return True

    @property
    def flat(self) -> bool:
        """Whether it is the improper uniform density over all real numbers."""
        return not self.proper and self.support.lower is None

    @property
    def traits(self) -> Traits:
        """A mixture or a censored law has none, whatever it is made of."""
        return _NO_TRAITS

    def generalised(self) -> "Law":
        """The same law as a case of a conjugate family, such as `Uniform(0, 1)` of `Beta`."""
        return self

    @abstractmethod
    def inputs(self) -> list[Argument]: ...

    @abstractmethod
    def changed(self, change: Change) -> Self: ...

    @abstractmethod
    def bounds(self) -> Bounds: ...

    @abstractmethod
    def log_density(self, value: Node) -> Node: ...

    @abstractmethod
    def log_tail(self, value: Node, *, upper: bool) -> Node:
        """The log of P(X > value), or of P(X <= value)."""

    @abstractmethod
    def mean(self) -> Node: ...

    @abstractmethod
    def draw(self, shape: Shape, rows: int | None) -> Node: ...

    @property
    def nodes(self) -> list[Node]:
        return [argument.node for argument in self.inputs()]

    @property
    def batch(self) -> Shape:
        """The shape of the independent values that the arguments describe."""
        return algebra.common_shape([argument.batch for argument in self.inputs()])


@dataclass(frozen=True)
class Distribution(Law):
    family: Family
    arguments: Arguments

    @property
    def name(self) -> str:
        return self.family.name

    @property
    def support(self) -> Domain:
        return self.family.support

    @property
    def event(self) -> Shape:
        return self.family.event(self.arguments) if self.family.event else ()

    @property
    def proper(self) -> bool:
        return self.family.draw is not None

    @property
    def traits(self) -> Traits:
        return self.family.traits

    def generalised(self) -> "Distribution":
        general = self.family.general and self.family.general(self.arguments)
        return Distribution(*general) if general else self

    def inputs(self) -> list[Argument]:
        return [Argument(n, self.arguments[n], d) for n, d in self.family.arguments.items()]

    def changed(self, change: Change) -> Self:
        return replace(
            self, arguments={a.name: change(a.node, a.domain.rank) for a in self.inputs()}
        )

    def bounds(self) -> Bounds:
        ends = (self.support.lower, self.support.upper)
        if self.family.bounds is None:
            lower, upper = (None if end is None else constant(end) for end in ends)
            return lower, upper
        first, last = self.family.bounds(self.arguments)
        return _finite(first), _finite(last)

    def log_density(self, value: Node) -> Node:
        return self._at("log_density", value)

    def log_tail(self, value: Node, *, upper: bool) -> Node:
        if self.family.log_tail is None:
            raise GraphError(f"{self.name} cannot be censored.")
        return self._at("log_survival" if upper else "log_cdf", value)

    def mean(self) -> Node:
        return self._statistic("mean", self.batch + self.event, self._padded(len(self.batch)))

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
    def event(self) -> Shape:
        return self.components[0].event

    def inputs(self) -> list[Argument]:
        inner = [argument for component in self.components for argument in component.inputs()]
        return [Argument("weights", self.weights, SIMPLEX), *inner]

    def changed(self, change: Change) -> Self:
        components = tuple(component.changed(change) for component in self.components)
        return replace(self, weights=change(self.weights, 1), components=components)

    def bounds(self) -> Bounds:
        lowers, uppers = zip(*(component.bounds() for component in self.components), strict=True)
        return _widest("minimum", lowers), _widest("maximum", uppers)

    def log_density(self, value: Node) -> Node:
        return self._mix([component.log_density(value) for component in self.components])

    def log_tail(self, value: Node, *, upper: bool) -> Node:
        return self._mix([component.log_tail(value, upper=upper) for component in self.components])

    def mean(self) -> Node:
        return algebra.add(
            [
                apply("*", self._per_value(algebra.select(self.weights, k)), component.mean())
                for k, component in enumerate(self.components)
            ]
        )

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
    """Where `right` holds, the value is at least the one recorded; where `left` holds, at most."""

    base: Law
    right: Node
    left: Node

    name = "Censored"

    @property
    def support(self) -> Domain:
        return self.base.support

    def inputs(self) -> list[Argument]:
        sides = [Argument("right", self.right, BOUND), Argument("left", self.left, BOUND)]
        return self.base.inputs() + sides

    def changed(self, change: Change) -> Self:
        base = self.base.changed(change)
        return replace(self, base=base, right=change(self.right, 0), left=change(self.left, 0))

    def bounds(self) -> Bounds:
        return self.base.bounds()

    def log_density(self, value: Node) -> Node:
        density = self.base.log_density(value)
        if not algebra.is_number(self.left, 0):
            density = apply("where", self.left, self.base.log_tail(value, upper=False), density)
        if not algebra.is_number(self.right, 0):
            beyond = apply("-", value, 1) if self.support.discrete else value
            density = apply("where", self.right, self.base.log_tail(beyond, upper=True), density)
        return density

    def log_tail(self, value: Node, *, upper: bool) -> Node:
        return self.base.log_tail(value, upper=upper)

    def mean(self) -> Node:
        return self.base.mean()

    def draw(self, shape: Shape, rows: int | None) -> Node:
        return self.base.draw(shape, rows)
