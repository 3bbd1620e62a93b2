"""Means over the whole population of groups, within each draw.

The mean passes through what is linear, and has a closed form under `exp`. What is left is a
function of a few linear predictors, however many group terms they hold, and takes a quadrature.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import count, product

import numpy as np
from scipy import special

from bayesd.inference.analysis.prediction.variation import Quantile, Score, Variation, rebuilt
from bayesd.inference.analysis.view.expectation import mean_of
from bayesd.inference.arrays import Array
from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.nodes import Apply, GraphError, Node, Statistic, constant, walk
from bayesd.inference.model.laws.numerical import quantile_at_score
from bayesd.schemas.errors import InputError

# The points along each axis of the ever finer rules, by the number of axes.
_POINTS = {1: (5, 9, 15, 25, 49, 97, 193), 2: (5, 9, 15, 25, 49), 3: (4, 6, 9, 13)}
_SOBOL_PAIRS = (128, 256, 512, 1024)
# With more points, equal steps out to `_REACH` follow a steep link better than Gauss-Hermite's.
_MOST_HERMITE, _REACH = 25, 9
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


def _rule(axes: int, size: int) -> tuple[Array, Array]:
    """The points (points, axes) and the weights of a mean over standard normal scores."""
    if axes not in _POINTS:
        from scipy.stats import qmc  # It is slow to load, and few models need it.

        half = special.ndtri(qmc.Sobol(axes, seed=0).random(size))
        root = np.linalg.cholesky(half.T @ half / size)  # The first two moments are made exact.
        half = np.linalg.solve(root, half.T).T
        return np.r_[half, -half], np.full(2 * size, 0.5 / size)
    if size <= _MOST_HERMITE:
        scores, weights = np.polynomial.hermite_e.hermegauss(size)
    else:
        scores = np.linspace(-_REACH, _REACH, size)
        weights = np.exp(-(scores**2) / 2)
    points = np.array(list(product(scores, repeat=axes)))
    joint = np.prod(list(product(weights, repeat=axes)), axis=1)
    near = np.linalg.norm(points, axis=1) <= _REACH
    return points[near], joint[near] / joint[near].sum()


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
        centres = list(map(variation.centre, inputs))
        factor = _cholesky(list(map(variation.loadings, inputs)))
        sizes = _POINTS.get(len(inputs), _SOBOL_PAIRS)
        points, weights = _rule(len(inputs), sizes[min(self._fineness, len(sizes) - 1)])
        self.points = max(self.points, len(points))
        self.is_finest &= self._fineness >= len(sizes) - 1
        copies: dict[tuple[object, ...], Node] = {}  # Points that share a coordinate share work.
        terms = []
        for point, weight in zip(points.tolist(), weights.tolist(), strict=True):
            at: dict[Node, Node] = {}
            for node, centre, row in zip(inputs, centres, factor, strict=True):
                if (key := (node, *(point[k] for k in row))) not in copies:
                    shifts = [apply("*", own, point[k]) for k, own in row.items()]
                    copies[key] = algebra.add([centre, *shifts])
                at[node] = copies[key]
            for node in steps:
                operands = [at.get(each, each) for each in node.operands]
                if (key := (node, *operands)) not in copies:
                    copy = rebuilt(node, operands)
                    if isinstance(copy, Quantile):
                        assert isinstance(node, Quantile)
                        copy = _quantiles(copy, [point[inputs.index(s)] for s in node.scores])
                    copies[key] = copy
                at[node] = copies[key]
            terms.append(apply("*", weight, at[output]))
        # As a plain sum, an average over rows would take it apart, and repeat what its terms share.
        return algebra.labelled(algebra.add(terms), {})

    def _steps(
        self, output: Node, is_input: Callable[[Node], bool]
    ) -> tuple[list[Node], list[Node]]:
        """The nodes by which it is computed from some inputs, and those inputs."""
        order = walk([output], lambda n: () if is_input(n) else self._variation.varying(n))
        return [n for n in order if not is_input(n)], list(filter(is_input, order))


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


def _quantiles(effect: Quantile, scores: Sequence[float]) -> Node:
    law = effect.law
    try:
        law.log_tail(constant(0), upper=True)
        is_smooth = not (law.event or law.support.discrete)
    except GraphError:
        is_smooth = False
    if not is_smooth:
        message = f"The groups' '{effect.name}' is {law.name}, which cannot be averaged over here."
        raise InputError(f"{message} Draw new groups with /predict.", ("groups",))
    wholes = (algebra.broadcast(quantile_at_score(law, score), effect.shape) for score in scores)
    flat = (algebra.reshape(whole, (effect.size,)) for whole in wholes)
    entries = [algebra.select(whole, place) for place, whole in enumerate(flat)]
    return algebra.reshape(algebra.stack(entries), effect.shape)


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
