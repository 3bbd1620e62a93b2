"""A normal response whose errors follow a process, which Kalman's filter integrates out.

Its law in each row is the one given the earlier rows, so their densities multiply to the joint one.
"""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Literal, NamedTuple, override

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.evaluator import from_data
from bayesd.inference.graph.nodes import Node, constant
from bayesd.inference.model.distributions.location_scale import NORMAL
from bayesd.inference.model.laws import Distribution
from bayesd.inference.model.model import Observation
from bayesd.inference.model.time.history import by_row, historic, of_rows
from bayesd.inference.model.time.state_space import Filtered, StateSpace
from bayesd.inference.model.time.sufficient import reduced_log_likelihood
from bayesd.inference.tables.table import Table
from bayesd.inference.tables.timeline import Timeline

STANDARD = Distribution(NORMAL, {"mu": constant(0), "sigma": constant(1)})

type Part = Literal["mean", "sd", "draw", "level"]


@dataclass(frozen=True, eq=False)
class SerialErrors:
    """The differences of a response from the mean that its statement writes."""

    timeline: Timeline
    system: StateSpace
    """Its arguments are one number, or one in each row."""
    centre: Node
    residuals: Node
    present: Array
    """A mask of the rows that have one."""

    @property
    def sigma(self) -> Node:
        """The sd of what is new in each row: an ARMA's innovation, or else the white noise."""
        last = self.system.processes[-1]
        return self.system.noise if last.start else last.scale

    @property
    def has_walk(self) -> bool:
        """Whether they wander, and so have a level and no fixed variance."""
        return any(process.start for process in self.system.processes)

    @cached_property
    def observed(self) -> Array:
        """A mask of the cells that have a residual, and then a false for the cell -1."""
        return np.append(self.present, False)[self.timeline.rows]

    @cached_property
    def homes(self) -> Array:
        """For each cell, the row that gives it its arguments: its own, or the next one's."""
        rows = self.timeline.rows[:-1]
        held = np.flatnonzero(rows >= 0)
        return np.asarray(rows[held[np.searchsorted(held, np.arange(len(rows)))]])

    def filtered(self, *, with_moments: bool = False, at: Array | None = None) -> Filtered:
        """Returns what the filter makes of all fitted rows, in the cells `at` or else all."""
        timeline, grid = self.timeline, self.timeline.grid
        system = self.system.changed(lambda node: of_rows(node, self.homes, timeline))
        values, first = of_rows(self.residuals, self.homes, timeline), system.first_moments()
        return system.filtered(
            grid, values, self.observed[:-1], first, with_moments=with_moments, at=at
        )

    @cached_property
    def reduced(self) -> Node | None:
        """The log density of all residuals, by sufficient statistics if they have few."""
        return reduced_log_likelihood(
            self.system, self.residuals, self.observed[:-1], self.timeline
        )

    @cached_property
    def mean(self) -> Node:
        """That of the response, or of its log, given the earlier rows."""
        return apply("+", self.centre, self.parts["mean"])

    @cached_property
    def parts(self) -> dict[Part, Node]:
        """In each row: an error's mean and sd given the past, a draw of it, and any walk's level.

        Only new rows have the level, which takes the smoother.
        """
        mean, variance = (
            by_row(each, self.timeline.cells, self.timeline) for each in self.filtered()[:2]
        )
        sd = apply("sqrt", variance)
        drawn = apply("+", mean, apply("*", sd, STANDARD.draw((), mean.rows)))
        found: dict[Part, Node] = {"mean": mean, "sd": sd, "draw": drawn}
        found["level"] = apply("*", mean, np.nan)
        return {part: historic(node, ErrorPart(self, part)) for part, node in found.items()}


class ErrorPart(NamedTuple):
    """The meaning of one of the `parts` of some errors."""

    errors: SerialErrors
    part: Part


@dataclass(frozen=True)
class SerialObservation(Observation):
    """An observation with serial errors. Its draws in new rows follow each other as those do."""

    errors: SerialErrors = field(kw_only=True)

    @classmethod
    def of(cls, plain: Observation, errors: SerialErrors) -> "SerialObservation":
        """Returns a normal or lognormal observation with these errors in place of its own."""
        assert isinstance(plain.law, Distribution)
        law = Distribution(plain.law.family, {"mu": errors.mean, "sigma": errors.parts["sd"]})
        own = {each.name: getattr(plain, each.name) for each in fields(plain)}
        return replace(cls(**own, errors=errors), law=law)

    @override
    def total_log_likelihood(self, table: Table) -> Node:
        errors = self.errors
        # A parameter may have been pinned since, or rows left out.
        is_intact = self.law.nodes == [errors.mean, errors.parts["sd"]]
        if not (is_intact and (self.weights_in(table) == errors.present).all() and errors.reduced):
            return super().total_log_likelihood(table)
        jacobian = self.scale.log_jacobian(self.value) if self.scale else constant(0)
        if self.law.traits.of_log:
            jacobian = apply("-", jacobian, apply("log", self.modelled))
        return apply("+", errors.reduced, (from_data(jacobian, table) * errors.present).sum())

    @override
    def draw(self) -> Node:
        value = apply("+", self.errors.centre, self.errors.parts["draw"])
        value = apply("exp", value) if self.law.traits.of_log else value
        return self.scale.inverse(value) if self.scale else value
