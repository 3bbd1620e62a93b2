"""Gives trends and latent processes what their unconstrained coordinates need."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.compaction import fused
from bayesd.inference.graph.evaluator import whole
from bayesd.inference.graph.nodes import (
    Apply,
    Given,
    Node,
    parameters_of,
    walk,
    walk_rows,
)
from bayesd.inference.model.distributions.domains import REAL
from bayesd.inference.model.model import Observation, Variable
from bayesd.inference.model.time.history import Historic, Trend, meanings
from bayesd.inference.model.time.latent import Path


def with_geometry(
    variables: Mapping[str, Variable], observations: Mapping[str, Observation]
) -> dict[str, Variable]:
    """Returns the variables with their `axes` and `beside`, and the processes last.

    Neighbouring changes of a trend do nearly the same, so the data inform only smooth combinations.
    A process makes up for the rest of its predictor, and a trend's swings for its changes, so their
    coordinates come after those.
    """
    found, nodes = dict(variables), [n for own in observations.values() for n in own.law.nodes]
    for trend in meanings(nodes, Trend):
        if (own := found[trend.changes]).prior.support is REAL and not own.prior.batch:
            found[own.name] = replace(own, axes=trend.axes)
            is_last = all(own.name not in each.parents for each in found.values())
            if trend.beside and is_last and _is_continuous(trend.beside, found):
                found[own.name] = replace(found.pop(own.name), beside=trend.beside)
    waiting = [
        p for p in meanings(nodes, Path) if all(p.name not in v.parents for v in found.values())
    ]
    while waiting:
        path, later = waiting.pop(0), {each.name for each in waiting}
        terms = [n for n in _added_to(path, nodes) if later.isdisjoint(parameters_of(n))]
        places, size = path.prior.places(path.prior.timeline.cells)[0], path.prior.event[0]
        rest = apply(
            "*", algebra.add(terms), Given((), 1 / np.bincount(places)[places], rows=len(places))
        )
        beside = algebra.sum_by(whole(fused([rest])[0], path.prior.timeline.table), places, size)
        found[path.name] = replace(found.pop(path.name), beside=beside)
    return found


def _is_continuous(node: Node, variables: Mapping[str, Variable]) -> bool:
    return not any(variables[name].discrete for name in parameters_of(node))


def _added_to(path: Path, nodes: Sequence[Node]) -> list[Node]:
    """The other terms of the longest sum that a process is a term of."""

    def is_sum(node: Node) -> bool:
        return isinstance(node, Apply) and node.operation == "+" and not node.rank

    for total in filter(is_sum, reversed(walk_rows(nodes))):
        terms = [
            n for n in walk([total], lambda n: n.operands if is_sum(n) else ()) if not is_sum(n)
        ]
        if any(isinstance(term, Historic) and term.meaning is path for term in terms):
            return [term for term in terms if path.name not in parameters_of(term)]
    return []
