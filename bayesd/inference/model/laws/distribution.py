"""One family of distributions, with its arguments."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self, override

from bayesd.inference.arrays import Shape
from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.nodes import GraphError, Node, Statistic, constant
from bayesd.inference.model.distributions.domains import Domain
from bayesd.inference.model.distributions.family import Arguments, Family
from bayesd.inference.model.distributions.traits import Traits
from bayesd.inference.model.laws.law import Argument, Bounds, Change, Law, finite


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
        return self._inputs.copy()

    @cached_property
    def _inputs(self) -> list[Argument]:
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
        return finite(first), finite(last)

    @override
    def log_density(self, value: Node) -> Node:
        return self._at("log_density", value)

    @override
    def log_tail(self, value: Node, *, upper: bool) -> Node:
        if self.family.log_tail is None:
            raise GraphError(f"{self.name} cannot be censored or truncated, as it has no CDF here.")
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
        operands = (replace(self, arguments=linked) if links else self)._padded(len(batch))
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
