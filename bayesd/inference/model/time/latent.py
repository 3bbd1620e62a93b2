"""The prior of a process whose values at all steps are parameters, as under a count response."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, override

import numpy as np

from bayesd.inference.arrays import Array, Shape
from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.nodes import Node
from bayesd.inference.model.distributions.domains import POSITIVE, REAL
from bayesd.inference.model.fields import Field
from bayesd.inference.model.laws import Argument, Change
from bayesd.inference.model.time.errors import STANDARD
from bayesd.inference.model.time.history import by_row, historic
from bayesd.inference.model.time.processes import ZERO, Conditional, Process, combined
from bayesd.inference.model.time.state_space import StateSpace
from bayesd.inference.tables.timeline import Grid, Timeline


@dataclass(frozen=True, eq=False)
class LatentProcess(Field):
    """The values of a process's autoregression: for each series, its first state and all after."""

    timeline: Timeline
    process: Process

    @property
    @override
    def name(self) -> str:
        return "RandomWalk" if self.process.start else "ARMA"

    @cached_property
    def _entries(self) -> Grid:
        grid = self.timeline.grid
        return Grid(grid.first - (self.process.size - 1), grid.last)

    @property
    @override
    def event(self) -> Shape:
        return (self._entries.size,)

    def places(self, cells: Array) -> Array:
        """Returns the places in its value of these cells' states, as (state, cells)."""
        grid = self.timeline.grid
        newest = self._entries.cells(grid.runs[cells], grid.steps[cells])
        return np.asarray(newest - np.arange(self.process.size)[:, None])

    def by_row(self, value: Node, name: str) -> Node:
        """Returns the process in each fitted row, given the parameter of that name."""
        state = [by_row(value, own, self.timeline) for own in self.places(self.timeline.cells)]
        return historic(combined(self.process.loadings, state), Path(name, self))

    @override
    def inputs(self) -> list[Argument]:
        own = self.process
        sds = [Argument("sigma", own.scale, POSITIVE)]
        sds += [Argument("start", sd, POSITIVE) for sd in own.start]
        return [*(Argument("coefficient", node, REAL) for node in (*own.ar, *own.ma)), *sds]

    @override
    def changed(self, change: Change) -> Self:
        return replace(self, process=self.process.changed(lambda node: change(node, 0)))

    @cached_property
    def _kinds(self) -> list[Array]:
        """The entries to which each of the process's conditionals applies."""
        kinds = self._entries.ages.clip(max=len(self.process.ar))
        return [np.flatnonzero(kinds == kind) for kind in range(len(self.process.ar) + 1)]

    def by_entry(self) -> Conditional:
        """Returns the conditional of every entry given the earlier ones, as vectors."""
        own, order = self.process.conditionals, len(self.process.ar)
        kinds = self._entries.ages.clip(max=order)
        weights = [[[*each.weights, *[ZERO] * order][k] for each in own] for k in range(order)]
        *found, sd = (
            algebra.select(algebra.stack(n), kinds) for n in (*weights, [c.sd for c in own])
        )
        return Conditional(found, sd)

    @override
    def residuals(self, value: Node) -> list[Node]:
        found = []
        for at, (weights, sd) in zip(self._kinds, self.process.conditionals, strict=True):
            if len(at):
                own, *earlier = (algebra.select(value, at - k) for k in range(len(weights) + 1))
                found.append(apply("/", apply("-", own, combined(weights, earlier)), sd))
        return found

    @override
    def log_determinant(self) -> Node:
        pairs = zip(self._kinds, self.process.conditionals, strict=True)
        return algebra.add([apply("*", -2 * len(at), apply("log", own.sd)) for at, own in pairs])

    @override
    def draw(self, shape: Shape, rows: int | None) -> Node:
        grid, entries, size = self.timeline.grid, self._entries, self.process.size
        noise = [
            algebra.select(STANDARD.draw(grid.first.shape, None), grid.runs) for _ in range(size)
        ]
        states = StateSpace((self.process,)).simulated(
            grid, self.process.first_state(noise), [STANDARD.draw((grid.size,), None)]
        )
        backs = (size - 1 - entries.ages).clip(0)
        assert math.prod(shape) == entries.size and not rows
        places = backs * grid.size + grid.cells(entries.runs, entries.steps + backs)
        return algebra.select(algebra.join(states), places)


@dataclass(frozen=True, eq=False)
class Path:
    """The meaning of a latent process in each row."""

    name: str
    """Of its parameter."""
    prior: LatentProcess
