"""Several columns that are one observation, as in `[y, z] ~ MvNormal(...)`."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import override

from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.nodes import GraphError, Node
from bayesd.inference.model.distributions import FAMILIES
from bayesd.inference.model.laws import Distribution, Law, Mixture
from bayesd.inference.model.model import Observation, Scale


@dataclass(frozen=True)
class JointObservation(Observation):
    """Its `value` stacks the columns. The density is of a whole row, and so is a draw."""

    scales: dict[str, Scale | None] = field(kw_only=True)
    """The transform of each column, in order."""

    @property
    @override
    def columns(self) -> tuple[str, ...]:
        return tuple(self.scales)

    @override
    def marginals(self) -> list[Observation]:
        return [
            Marginal(
                name,
                self.value.operands[place],
                _marginal_law(self.law, place),
                scale,
                self.weights,
                frequencies=self.frequencies,
                present=self.present,
                stated_weights=self.stated_weights,
                joint=self,
            )
            for place, (name, scale) in enumerate(self.scales.items())
        ]

    @cached_property
    @override
    def modelled(self) -> Node:
        pairs = zip(self.scales.values(), self.value.operands, strict=True)
        return algebra.stack([apply(s.operation, value) if s else value for s, value in pairs])

    @override
    def log_likelihood(self) -> Node:
        pairs = zip(self.scales.values(), self.value.operands, strict=True)
        jacobians = [scale.log_jacobian(value) for scale, value in pairs if scale]
        if not jacobians or self.law.support.discrete:
            return super().log_likelihood()
        added = apply("*", algebra.add(jacobians), self.weights or 1)
        return apply("+", super().log_likelihood(), added)

    @override
    def draw(self) -> Node:
        drawn = super().draw()
        if not any(self.scales.values()):
            return drawn
        entries = ((s, algebra.select(drawn, k)) for k, s in enumerate(self.scales.values()))
        return algebra.stack([scale.inverse(entry) if scale else entry for scale, entry in entries])


@dataclass(frozen=True)
class Marginal(Observation):
    """One column of a joint observation, with the others integrated out. It is in no density."""

    joint: JointObservation = field(kw_only=True)

    @property
    @override
    def whole(self) -> Observation:
        return self.joint


def _marginal_law(law: Law, place: int) -> Law:
    if isinstance(law, Mixture):
        return replace(law, components=tuple(_marginal_law(c, place) for c in law.components))
    if not (isinstance(law, Distribution) and law.family.marginal):
        takers = ", ".join(name for name, family in FAMILIES.items() if family.marginal)
        raise GraphError(f"several columns are observed together by {takers}, or a Mixture.")
    return Distribution(*law.family.marginal(law.arguments, place))
