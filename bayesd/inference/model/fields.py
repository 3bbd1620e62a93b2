"""Gaussian Markov random fields: joint priors for many effects, such as those on a map."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Self, override

import numpy as np

from bayesd.inference.arrays import Array, Shape
from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.nodes import GraphError, Node, constant
from bayesd.inference.model.distributions.domains import PROBABILITY, REAL, Domain
from bayesd.inference.model.distributions.location_scale import NORMAL
from bayesd.inference.model.laws import Argument, Bounds, Change, Distribution, Law
from bayesd.inference.numerics.graphs import Graph

_STANDARD = Distribution(NORMAL, {"mu": constant(0), "sigma": constant(1)})
# The sd of a component's sum, over the root of its size. It adds about 1% to the variance of an
# intercept, where a tighter one would be a far stiffer direction than any other.
_SUM_SD = 0.1
_LONGEST_JOINED_SUM = 100


@dataclass(frozen=True, eq=False)
class Field(Law):
    """A normal vector around zero, whose log density is a constant less half a sum of squares."""

    @abstractmethod
    def residuals(self, value: Node) -> list[Node]:
        """Returns what is squared. Each is linear in the value, and has few terms."""

    @abstractmethod
    def log_determinant(self) -> Node:
        """Returns that of its precision matrix."""

    @property
    @override
    def support(self) -> Domain:
        return REAL

    @override
    def bounds(self) -> Bounds:
        return None, None

    def log_normaliser(self) -> Node:
        """Returns the log density at zero."""
        return apply(
            "/", apply("-", self.log_determinant(), self.event[0] * math.log(2 * math.pi)), 2
        )

    @override
    def log_density(self, value: Node) -> Node:
        squares = [algebra.reduce("sum", apply("square", each)) for each in self.residuals(value)]
        return apply("-", self.log_normaliser(), apply("/", algebra.add(squares), 2))

    @override
    def log_tail(self, value: Node, *, upper: bool) -> Node:
        raise GraphError(f"{self.name} cannot be censored.")

    @override
    def mean(self) -> Node:
        return constant(np.zeros(self.event))


@dataclass(frozen=True, eq=False)
class MapField(Field):
    """A field over the regions of a map."""

    graph: Graph

    @abstractmethod
    def _from_noise(self, noise: Array, *arguments: Array) -> Array:
        """Draws as (size, count), from standard normals for each edge and then each vertex."""

    @property
    @override
    def event(self) -> Shape:
        return (self.graph.size,)

    @override
    def draw(self, shape: Shape, rows: int | None) -> Node:
        def drawn(noise: Array, *arguments: Array) -> Array:
            lead = noise.shape[:-1]
            each = (np.broadcast_to(argument, lead).ravel() for argument in arguments)
            return self._from_noise(noise.reshape(-1, noise.shape[-1]).T, *each).T.reshape(
                *lead, -1
            )

        noise = _STANDARD.draw((self.graph.edges.shape[1] + self.graph.size,), rows)
        return algebra.operate("computed", [noise, *self.nodes], shape, function=drawn)

    def _differences(self, value: Node) -> Node:
        return apply("-", *(algebra.select(value, ends) for ends in self.graph.edges))


@dataclass(frozen=True, eq=False)
class Intrinsic(MapField):
    """Besag's model: neighbours differ by normal steps, and each component adds up to near zero.

    A region with no neighbour is standard normal (Freni-Sterrantino, Ventrucci and Rue 2018).
    """

    precisions: Array
    """Of a step, in each component."""

    name = "ICAR"

    @override
    def inputs(self) -> list[Argument]:
        return []

    @override
    def changed(self, change: Change) -> Self:
        return self

    @property
    def _sum_sds(self) -> Array:
        return np.where(self.graph.counts > 1, _SUM_SD, 1)

    @override
    def residuals(self, value: Node) -> list[Node]:
        graph = self.graph
        steps = np.sqrt(self.precisions[graph.components[graph.edges[0]]])
        found = [apply("*", self._differences(value), constant(steps))]
        order = np.argsort(graph.components, kind="stable")
        for count in np.unique(graph.counts).tolist():
            members = order[graph.counts[graph.components[order]] == count].reshape(-1, count)
            sd = math.sqrt(count) * self._sum_sds[graph.counts == count][0]
            for own in members if count > _LONGEST_JOINED_SUM else [members]:
                found.append(apply("/", algebra.reduce("sum", algebra.select(value, own), 1), sd))
        return found

    @override
    def log_determinant(self) -> Node:
        scaling = (self.graph.counts - 1) @ np.log(self.precisions) - 2 * np.log(
            self._sum_sds
        ).sum()
        return constant(self.graph.log_pseudo_determinant + scaling)

    @override
    def _from_noise(self, noise: Array, *arguments: Array) -> Array:
        graph, own = self.graph, self.graph.components
        steps = graph.solve(graph.incidence.T @ noise[: -graph.size])
        levels = (self._sum_sds / np.sqrt(graph.counts))[own, None] * noise[-graph.size :][own]
        return np.asarray(steps / np.sqrt(self.precisions)[own, None] + levels)


@dataclass(frozen=True, eq=False)
class Proper(MapField):
    """The conditional autoregression with the precision `D - rho W`, for rho from 0 to 1."""

    rho: Node
    eigenvalues: Array
    multiplicities: Array

    name = "CAR"

    @override
    def inputs(self) -> list[Argument]:
        return [Argument("rho", self.rho, PROBABILITY)]

    @override
    def changed(self, change: Change) -> Self:
        return replace(self, rho=change(self.rho, 0))

    @override
    def residuals(self, value: Node) -> list[Node]:
        degrees = self.graph.degrees
        own = apply("*", value, constant(np.sqrt(degrees)))
        found = [
            apply("*", self._differences(value), apply("sqrt", self.rho)),
            apply("*", own, apply("sqrt", apply("-", 1, self.rho))),
        ]
        return (
            found
            if degrees.all()
            else [*found, algebra.select(value, np.flatnonzero(degrees == 0))]
        )

    @override
    def log_determinant(self) -> Node:
        logs = apply("log1p", apply("*", self.rho, constant(-self.eigenvalues)))
        total = algebra.reduce("sum", apply("*", logs, constant(self.multiplicities)))
        return apply("+", total, np.log(self.graph.degrees.clip(1)).sum())

    @override
    def _from_noise(self, noise: Array, *arguments: Array) -> Array:
        graph, [rhos] = self.graph, arguments
        own = np.where(graph.degrees[:, None], np.outer(graph.degrees, 1 - rhos), 1)
        right = graph.incidence.T @ noise[: -graph.size] * np.sqrt(rhos)
        right += noise[-graph.size :] * np.sqrt(own)
        found = np.full(right.shape, np.nan)
        for draw in np.flatnonzero((rhos >= 0) & (rhos < 1)):
            found[:, draw] = graph.solve_proper(rhos[draw], right[:, draw])
        return found
