"""The mean of a function of a few normal values, by a rule over standard normal scores."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from scipy import special

from bayesd.inference.arrays import Array
from bayesd.inference.graph import algebra
from bayesd.inference.graph.nodes import Apply, Node, Statistic
from bayesd.inference.graph.operations import NUMPY, OPERATIONS

# The points along each axis of ever finer rules, by the number of axes. More take Sobol's points.
_POINTS = {1: (5, 9, 15, 25, 49, 97, 193), 2: (5, 9, 15, 25, 49), 3: (4, 6, 9, 13)}
_SOBOL_PAIRS = (128, 256, 512, 1024)
# With more points, equal steps out to `_REACH` follow a steep link better than Gauss-Hermite's.
_MOST_HERMITE, _REACH = 25, 9
# Few rows and draws take several points at once, up to so many entries.
_BATCH_ENTRIES = 2**14


@dataclass(frozen=True)
class Rule:
    """The points, (points, axes), and the shares of a mean over standard normal scores."""

    points: Array
    shares: Array
    is_finest: bool

    @classmethod
    def of(cls, axes: int, fineness: int) -> Self:
        """Returns the rule of that fineness, from 0, or else the finest."""
        sizes = _POINTS.get(axes, _SOBOL_PAIRS)
        size = sizes[min(fineness, len(sizes) - 1)]
        points, shares = _product(axes, size) if axes in _POINTS else _sobol(axes, size)
        return cls(points, shares / shares.sum(), size == sizes[-1])


def _product(axes: int, size: int) -> tuple[Array, Array]:
    if size <= _MOST_HERMITE:
        scores, shares = np.polynomial.hermite_e.hermegauss(size)
    else:
        scores = np.linspace(-_REACH, _REACH, size)
        shares = np.exp(-(scores**2) / 2)
    points = np.array(list(product(scores, repeat=axes)))
    near = np.linalg.norm(points, axis=1) <= _REACH
    return points[near], np.prod(list(product(shares, repeat=axes)), axis=1)[near]


def _sobol(axes: int, pairs: int) -> tuple[Array, Array]:
    """In opposite pairs, and with their first two moments made exact."""
    from scipy.stats import qmc  # It is slow to load, and few models need it.

    half = special.ndtri(qmc.Sobol(axes, seed=0).random(pairs))
    half = np.linalg.solve(np.linalg.cholesky(half.T @ half / pairs), half.T).T
    return np.r_[half, -half], np.ones(2 * pairs)


@dataclass(frozen=True)
class Input:
    """What a function reads at each point: the value `pick(points' places, *operands)`."""

    operands: Sequence[Node]
    pick: Callable[..., Array]


def normal_input(rule: Rule, centre: Node, factor: Mapping[int, Node]) -> Input:
    """Returns a normal value, given its row of a Cholesky factor by axis."""

    def pick(at: Array, mean: Array, *entries: Array) -> Array:
        shifts = (own * rule.points[at, axis] for axis, own in zip(factor, entries, strict=True))
        return sum(shifts, mean)

    return Input([centre, *factor.values()], pick)


def tabled_input(rule: Rule, axis: int, value_at: Callable[[float], Node]) -> Input:
    """Returns one number that follows from one score, and so is computed once for all rows."""
    scores, places = np.unique(rule.points[:, axis], return_inverse=True)

    def pick(at: Array, table: Array) -> Array:
        return np.take_along_axis(table, places[at][None, :, None], axis=2)[..., 0]

    return Input([algebra.stack(list(map(value_at, scores.tolist())))], pick)


def mean_by(rule: Rule, steps: Sequence[Node], inputs: Mapping[Node, Input]) -> Node:
    """Returns the mean of the last of some steps, each of which comes after its operands."""
    own = {*steps, *inputs}
    others = [each for step in steps for each in step.operands if each not in own]
    operands = list(
        dict.fromkeys([*others, *(o for each in inputs.values() for o in each.operands)])
    )

    def mean(*arrays: Array) -> Array:
        rows, draws = (max(each.shape[axis] for each in arrays) for axis in (0, 1))
        batch, total = max(1, _BATCH_ENTRIES // (rows * draws)), np.zeros(())
        for start in range(0, len(rule.shares), batch):
            shares = rule.shares[start : start + batch]
            # The points of a batch follow one another along the axis of the draws.
            at = start + np.arange(len(shares)).repeat(draws if shares.size > 1 else 1)
            values = {
                node: np.concatenate([each] * len(shares), 1)
                if len(at) > 1 < each.shape[1]
                else each
                for node, each in zip(operands, arrays, strict=True)
            }
            for node, given in inputs.items():
                values[node] = given.pick(at, *(values[each] for each in given.operands))
            for step in steps:
                values[step] = _computed(step, [values[each] for each in step.operands])
            found = values[steps[-1]]
            found = found.reshape(len(found), len(shares), -1, *steps[-1].shape)
            total = total + np.einsum("rp...,p->r...", found, shares)
        return total

    return algebra.operate("computed", operands, steps[-1].shape, function=mean)


def _computed(step: Node, operands: Sequence[Array]) -> Array:
    if isinstance(step, Apply):
        return np.asarray(OPERATIONS[step.operation](NUMPY, *operands, **step.options))
    assert isinstance(step, Statistic)
    return np.asarray(step.family.function(step.kind)(*operands))
