"""Sums small discrete parameters out of the graph, wherever they stand, and draws them afterwards.

Discrete variables that share no term are summed apart. So are the entries of one variable, if each
cell of each term sees only one of them: a label for each row, or a spike-and-slab indicator for
each coefficient.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import accumulate, product
from typing import Self, override

import numpy as np

from bayesd.inference.arrays import Array, Values
from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.compaction import compact_total
from bayesd.inference.graph.evaluator import Program, whole
from bayesd.inference.graph.nodes import Node, constant, parameters_of, substitute
from bayesd.inference.graph.separation import owners_of
from bayesd.inference.model.coordinates import FULLY, Space, location_and_scale
from bayesd.inference.model.model import Model, Variable
from bayesd.inference.model.prior import draw_prior
from bayesd.inference.model.target import Target
from bayesd.inference.numerics import kernels
from bayesd.inference.structure.enumeration import finite_range
from bayesd.inference.structure.summands import log_terms
from bayesd.inference.tables.table import Table

MOST_CASES = 64
"""Of one sum. Each case is a copy of the terms that it bears on."""
_VALUES_AT_ONCE = 2**22


@dataclass(frozen=True)
class _Sum:
    """Over the cases of some discrete variables: all their entries together, or each on its own."""

    cases: Sequence[dict[str, Array]]
    log_densities: Sequence[Node]
    """For each case: one number, or one for each entry."""

    @classmethod
    def of(cls, variables: Sequence[Variable], terms: Sequence[Node], table: Table) -> Self | None:
        ranges = [finite_range(variable) or range(MOST_CASES + 1) for variable in variables]
        first, counts = variables[0].node, [each.stop - each.start for each in ranges]
        found = (owners_of(term, first, table) for term in terms if not variables[1:])
        owners = [each for each in found if each is not None]
        if first.size > 1 and len(owners) == len(terms):
            if counts[0] > MOST_CASES:
                return None
            cases = [{first.name: np.full(first.shape, float(value))} for value in ranges[0]]
            totals = [partial(_by_entry, owners=each, size=first.size) for each in owners]
        else:
            sizes = [variable.node.size for variable in variables]
            if np.log(counts) @ sizes > math.log(MOST_CASES + 0.5):
                return None
            entries = [own for own, size in zip(ranges, sizes, strict=True) for _ in range(size)]
            cases = [_named(variables, np.array(case, float)) for case in product(*entries)]
            totals = [partial(compact_total)] * len(terms)
        log_densities = []
        for case in cases:
            given = substitute(terms, {name: constant(value) for name, value in case.items()})
            parts = [total(term, table) for total, term in zip(totals, given, strict=True)]
            log_densities.append(algebra.add(parts))
        return cls(cases, log_densities)

    @property
    def log_marginal(self) -> Node:
        return algebra.total(reduce(partial(apply, "logaddexp"), self.log_densities))


def _named(variables: Sequence[Variable], entries: Array) -> dict[str, Array]:
    parts = np.split(entries, np.cumsum([variable.node.size for variable in variables])[:-1])
    return {v.name: part.reshape(v.node.shape) for v, part in zip(variables, parts, strict=True)}


def _by_entry(term: Node, table: Table, owners: Array, size: int) -> Node:
    cells = whole(term, table)
    return algebra.sum_by(algebra.reshape(cells, (cells.size,)), owners.ravel(), size)


class Marginalised(Target):
    """The posterior of the continuous variables, with their group effects non-centred."""

    def __init__(self, model: Model, rest: Sequence[Node], sums: Sequence[_Sum]) -> None:
        kept = {name: v for name, v in model.variables.items() if not v.discrete}
        effects = [
            v for v in kept.values() if location_and_scale(v) and kept.keys() >= {*v.parents}
        ]
        space = Space(kept.values(), model.table, {v.name: FULLY for v in effects})
        totals = [compact_total(term, model.table) for term in rest]
        super().__init__(
            model, space, algebra.add([*totals, *(each.log_marginal for each in sums)])
        )
        self._sums = sums

    @classmethod
    def of(cls, model: Model) -> Self | None:
        """Returns the target; None if a sum has too many cases, or a bound depends on one."""
        discrete = {name for name, variable in model.variables.items() if variable.discrete}
        for variable in model.variables.values():
            bounds = filter(None, variable.prior.bounds())
            if discrete.intersection(parameters_of(*bounds)) or (
                variable.discrete and variable.ordered
            ):
                return None
        rest: list[Node] = []
        linked: list[tuple[set[str], list[Node]]] = []
        for term in log_terms(model):
            if not (names := discrete.intersection(parameters_of(term))):
                rest.append(term)
                continue
            met = [each for each in linked if each[0] & names]
            linked = [each for each in linked if not each[0] & names]
            terms = [*(own for _, each in met for own in each), term]
            linked.append((names.union(*(each for each, _ in met)), terms))
        sums = [
            _Sum.of([v for name, v in model.variables.items() if name in names], terms, model.table)
            for names, terms in linked
        ]
        return None if None in sums else cls(model, rest, list(filter(None, sums)))

    @property
    @override
    def hidden(self) -> int:
        return sum(len(each.cases) * each.log_densities[0].size for each in self._sums)

    @override
    def prior_points(self, count: int, rng: np.random.Generator) -> Array:
        model = self.model
        return self.space.unconstrain(draw_prior(model.variables.values(), model.table, count, rng))

    @override
    def draw_hidden(self, values: Values, rng: np.random.Generator) -> dict[str, Array]:
        count, drawn = max(map(len, values.values()), default=1), {}
        for each in self._sums:
            program = Program(each.log_densities, self.model.table)
            step, parts = max(1, _VALUES_AT_ONCE // self.hidden), []
            for start in range(0, count, step):
                cases = program({name: own[start : start + step] for name, own in values.items()})
                # NumPy is slow along a short last axis, so the cases come first.
                logs = np.concatenate(np.broadcast_arrays(*cases))
                *below, total = accumulate(kernels.exp(logs - logs.max(axis=0)))
                level = total * rng.random((min(step, count - start), *total.shape[1:]))
                parts.append(sum((own <= level for own in below), np.zeros(level.shape, dtype=int)))
            chosen = np.concatenate(parts)
            for name, value in each.cases[0].items():
                options = np.array([case[name] for case in each.cases])
                by_entry = chosen.ndim > 1
                own = options.reshape(len(options), -1)[chosen, 0] if by_entry else options[chosen]
                drawn[name] = own.reshape(count, *value.shape)
        return drawn

    @override
    def weigh(self, points: Array, rng: np.random.Generator) -> tuple[Array, dict[str, Array]]:
        return self(points), self.draw_hidden({"": points, **self.space.constrain(points)}, rng)
