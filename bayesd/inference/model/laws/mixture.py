"""Finite mixtures."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Self, override

import numpy as np

from bayesd.inference.arrays import Shape
from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.nodes import Node
from bayesd.inference.model.distributions.discrete import CATEGORICAL
from bayesd.inference.model.distributions.domains import SIMPLEX, Domain
from bayesd.inference.model.laws.distribution import Distribution
from bayesd.inference.model.laws.law import Argument, Bounds, Change, Law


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
