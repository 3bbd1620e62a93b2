"""Means over the whole population of groups, within each draw.

The mean passes through what is linear, and has a closed form under `exp`. What is left is a
function of a few linear predictors, however many group terms they hold, and takes a quadrature.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import count

import numpy as np

from bayesd.inference.analysis.prediction.quadrature import (
    Rule,
    mean_by,
    normal_input,
    tabled_input,
)
from bayesd.inference.analysis.prediction.variation import Quantile, Score, Variation, rebuilt
from bayesd.inference.analysis.view.expectation import mean_of
from bayesd.inference.arrays import Array
from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.nodes import Apply, GraphError, Node, Statistic, constant, walk
from bayesd.inference.model.laws.numerical import quantile_at_score
from bayesd.schemas.errors import InputError

# A rule serves if a finer one moves nine in ten draws by less than this share of their spread.
_TOLERANCE, _LAST_TOLERANCE = 0.02, 0.1
_REMEDY = "Use 'groups': 'typical', or draw new groups with /predict."

type Loadings = Mapping[Score, Node]


def population_means(
    nodes: Sequence[Node], probe: Callable[[Sequence[Node]], Array]
) -> tuple[list[Node], int]:
    """Returns the nodes with their scores integrated out, and the most points of any rule used.

    `probe` evaluates nodes in a few rows, as (cells, draws), by which the rules are chosen. Raises
    `InputError` if none is accurate enough.
    """
    variation = Variation(nodes)
    coarse = _Integration(variation, nodes, 0)
    if coarse.points == 1:
        return coarse.means, 1
    before = probe(coarse.means)
    for fineness in count(1):
        fine = _Integration(variation, nodes, fineness)
        change = _change(before, after := probe(fine.means))
        if change <= _TOLERANCE:
            return coarse.means, coarse.points
        if fine.is_finest:
            break
        coarse, before = fine, after
    if change <= _LAST_TOLERANCE:
        return fine.means, fine.points
    raise InputError(
        "The mean over all groups could not be computed accurately. It may be infinite, as under a "
        f"log link with heavy-tailed effects. {_REMEDY}",
        ("groups",),
    )


def _change(before: Array, after: Array) -> float:
    """Rows whose data leave the value undefined are for the caller to explain."""
    with np.errstate(all="ignore"):
        low, middle, high = np.quantile(after, [0.16, 0.5, 0.84], axis=1, method="nearest")
        spread = (high - low) / 2 + 0.002 * np.abs(middle) + 1e-12
        changes = np.abs(after - before) / spread[:, None]
    changes = np.where(np.isnan(before) & np.isnan(after), 0, np.nan_to_num(changes, nan=np.inf))
    return float(np.quantile(changes, 0.9, axis=1, method="nearest").max())


class _Integration:
    """The means of some nodes, under rules of one fineness."""

    def __init__(self, variation: Variation, nodes: Sequence[Node], fineness: int) -> None:
        self._variation, self._fineness = variation, fineness
        self.points, self.is_finest = 1, True
        self._stand_ins: dict[Node, Node | None] = {}
        found: dict[Node, Node] = {}
        for node in walk(nodes, self._parts):
            found[node] = self._mean(node, [found[part] for part in self._parts(node)])
        self.means = [found[node] for node in nodes]

    def _parts(self, node: Node) -> Sequence[Node]:
        """The nodes from whose means its own follows."""
        variation = self._variation
        if not variation.varying(node):
            return ()
        if node not in self._stand_ins:
            self._stand_ins[node] = same = _with_same_mean(node)
            variation.add(filter(None, [same]))
        if same := self._stand_ins[node]:
            return [same]
        if isinstance(node, Apply) and node.operation in ("*", "dot"):
            left, right = map(variation.scores, node.operands)
            return node.operands if {*left}.isdisjoint(right) else ()
        return node.operands if variation.is_linear(node) else ()

    def _mean(self, node: Node, parts: Sequence[Node]) -> Node:
        variation = self._variation
        if isinstance(node, Score):
            return constant(0)
        if not variation.scores(node):
            return node
        if parts:
            return parts[0] if self._stand_ins[node] else rebuilt(node, parts)
        match node:
            case Apply("exp", operands=(normal,)) if variation.is_normal(normal):
                loadings = variation.loadings(normal)
                half = apply("/", _inner(loadings, loadings), 2)
                return apply("exp", apply("+", variation.centre(normal), half))
        return self._by_quadrature(node)

    def _by_quadrature(self, output: Node) -> Node:
        variation = self._variation
        steps, inputs = self._steps(output, lambda n: variation.is_normal(n) and not n.rank)
        if len(inputs) > len(variation.scores(output)):
            steps, inputs = self._steps(output, lambda n: isinstance(n, Score))
        rule = Rule.of(len(inputs), self._fineness)
        self.points = max(self.points, len(rule.points))
        self.is_finest &= rule.is_finest
        normal = [node for node in inputs if not isinstance(node, Quantile)]
        factor = _cholesky(list(map(variation.loadings, normal)))
        found = {
            node: normal_input(rule, variation.centre(node), row)
            for node, row in zip(normal, factor, strict=True)
        }
        for axis, effect in enumerate((n for n in inputs if isinstance(n, Quantile)), len(normal)):
            self._require_quantiles(effect)
            found[effect] = tabled_input(rule, axis, partial(quantile_at_score, effect.law))
        return mean_by(rule, steps, found)

    def _steps(
        self, output: Node, is_normal_input: Callable[[Node], bool]
    ) -> tuple[list[Node], list[Node]]:
        """The nodes by which it is computed from some inputs, and those inputs."""

        def is_input(node: Node) -> bool:
            return isinstance(node, Quantile) or is_normal_input(node)

        order = walk([output], lambda n: () if is_input(n) else self._variation.varying(n))
        return [n for n in order if not is_input(n)], list(filter(is_input, order))

    def _require_quantiles(self, effect: Quantile) -> None:
        law = effect.law
        try:
            law.log_tail(constant(0), upper=True)
        except GraphError:
            pass
        else:
            is_nested = len(self._variation.scores(effect)) > 1
            if not (is_nested or law.event or law.support.discrete):
                return
        raise InputError(
            f"The model is not linear in the groups' '{effect.name}', whose {law.name} population "
            "cannot be averaged over here. Draw new groups with /predict.",
            ("groups",),
        )


def _with_same_mean(node: Node) -> Node | None:
    """An effect's mean given its population, or the argument that is a distribution's mean."""
    if isinstance(node, Quantile):
        return algebra.broadcast(mean_of(node.law, None), node.shape)
    if not (isinstance(node, Statistic) and node.kind == "mean"):
        return None
    samples = [np.full((1, 1, *each.shape), 0.5) for each in node.operands]
    with np.errstate(all="ignore"):
        mean = node.family.function("mean")(*samples)
    found = (each for each, sample in zip(node.operands, samples, strict=True) if sample is mean)
    return next((algebra.broadcast(each, node.shape) for each in found), None)


def _inner(first: Loadings, second: Loadings) -> Node:
    """The covariance of two normal values."""
    return algebra.add([apply("*", own, second[s]) for s, own in first.items() if s in second])


def _cholesky(rows: Sequence[Loadings]) -> list[dict[int, Node]]:
    """The nonzero entries of a lower factor of their covariance, which may be singular.

    It is found by the modified Gram-Schmidt process.
    """
    factor: list[dict[int, Node]] = []
    directions: list[Loadings] = []
    for row in rows:
        rest, entries = dict(row), {}
        for place, direction in enumerate(directions):
            if rest.keys() & direction.keys():
                entries[place] = along = _inner(rest, direction)
                for score, own in direction.items():
                    rest[score] = apply("-", rest.get(score, 0), apply("*", along, own))
        length = apply("sqrt", _inner(rest, rest))
        divisor = apply("maximum", length, 1e-150)
        factor.append(entries | {len(directions): length})
        directions.append({score: apply("/", own, divisor) for score, own in rest.items()})
    return factor
