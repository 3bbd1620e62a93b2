"""Proportional hazards over a baseline that is a spline."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self, override

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.nodes import Apply, Codes, Node, constant
from bayesd.inference.model.distributions.domains import BOUND, NON_NEGATIVE, SIMPLEX, Domain
from bayesd.inference.model.laws.law import Argument, Bounds, Change, ScoringLaw
from bayesd.inference.numerics.hazards import HazardBasis
from bayesd.inference.numerics.ties import Ties

_MOST_CELLS = 2**23


@dataclass(frozen=True)
class Cox(ScoringLaw):
    """A time whose hazard is `mu` times a mixture, by `baseline`, of its stratum's M-splines.

    After the last time of a stratum, its density and tails are NaN.
    """

    mu: Node
    baseline: Node
    stratum: Node
    bases: Sequence[HazardBasis] = ()
    """One for each stratum. There are none until they have been learnt from the response."""
    ties: Ties | None = None
    """If there are any, a density is the mean one over the window that ends at its time."""

    name = "Cox"
    no_draws = (
        "A Cox model says nothing of what follows the last observed time, so it has no mean and no "
        "draws. /survival and the survival plot give its curves and median times, and /effects its "
        "hazard ratios. For means, use a family such as weibull."
    )

    @property
    @override
    def support(self) -> Domain:
        return NON_NEGATIVE

    @override
    def inputs(self) -> list[Argument]:
        return [
            Argument("mu", self.mu, NON_NEGATIVE),
            Argument("baseline", self.baseline, SIMPLEX),
            Argument("strata", self.stratum, BOUND),
        ]

    @override
    def changed(self, change: Change) -> Self:
        mu, baseline, stratum = (change(each.node, each.domain.rank) for each in self.inputs())
        return replace(self, mu=mu, baseline=baseline, stratum=stratum)

    @override
    def bounds(self) -> Bounds:
        return constant(0), None

    def by_stratum(self, figure: Callable[[HazardBasis], float]) -> Node:
        """Returns a figure of each row's basis."""
        figures = [figure(basis) for basis in self.bases]
        return (
            algebra.gather(constant(figures), self.stratum) if figures[1:] else constant(*figures)
        )

    @override
    def log_density(self, value: Node) -> Node:
        if not (ties := self.ties):
            log_hazard = apply("log", self._mixed(HazardBasis.hazards, value))
            log_hazard = apply("+", apply("log", self.mu), log_hazard)
            return apply("+", log_hazard, self.log_tail(value, upper=True))
        width = algebra.operate("computed", [value], value.shape, function=ties.windows)
        within = self._mixed(lambda basis, t: basis.at(t) - basis.at(t - ties.windows(t)), value)
        survived = self.log_tail(apply("-", value, width), upper=True)
        ended = _log_chance(apply("*", self.mu, within))
        return apply("+", survived, apply("-", ended, apply("log", width)))

    @override
    def log_tail(self, value: Node, *, upper: bool) -> Node:
        if table := self._table():
            scaled = apply("*", table, constant([basis.scales for basis in self.bases]))
            mixed = self._mixed(HazardBasis.local, value, algebra.along_last("cumsum", scaled))
        else:
            mixed = self._mixed(HazardBasis.at, value)
        cumulative = apply("*", self.mu, mixed)
        return apply("negative", cumulative) if upper else _log_chance(cumulative)

    def _table(self) -> Node | None:
        """The weights of all strata, if each row takes its own stratum's and they are not too many.

        One sparse product then serves all rows, which is several times quicker.
        """
        if not (isinstance(self.baseline, Apply) and self.baseline.operation == "gather"):
            return None
        (table, places), own = self.baseline.operands, self.stratum
        if not (isinstance(places, Codes) and isinstance(own, Codes)) or table.rows:
            return None
        is_own = (places.columns, places.factor.levels) == (own.columns, own.factor.levels)
        return table if is_own and table.size * (own.rows or 1) <= _MOST_CELLS else None

    def _mixed(
        self,
        columns_of: Callable[[HazardBasis, Array], Array],
        time: Node,
        table: Node | None = None,
    ) -> Node:
        """Each row's columns, times its weights or its row of a table of them."""
        bases, size, table = self.bases, self.baseline.size, table or self._table()
        width = table.size if table else size

        def design(times: Array, strata: Array) -> Array:
            times, strata = np.broadcast_arrays(times, strata)
            columns = np.zeros((*times.shape, width))
            for code in map(int, np.unique(strata)):
                own, start = strata == code, code * size % width
                columns[own, start : start + size] = columns_of(bases[code], times[own])
            return columns

        operands = [time, algebra.pad(self.stratum, time.rank)]
        columns = algebra.operate("computed", operands, (*time.shape, width), function=design)
        weights = algebra.reshape(table, (width,)) if table else self.baseline
        if weights.rows:
            return algebra.reduce("sum", apply("*", columns, weights), 1)
        return algebra.dot(columns, weights)


def _log_chance(cumulative_hazard: Node) -> Node:
    return apply("log", apply("negative", apply("expm1", apply("negative", cumulative_hazard))))
