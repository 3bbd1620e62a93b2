"""Quantiles, draws and means of any law within a range, from its tails and its density alone.

Each range leaves out its lower end and includes its upper one. Only NumPy computes these nodes.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from bayesd.inference.arrays import Array, Shape
from bayesd.inference.graph import algebra
from bayesd.inference.graph.evaluator import Program
from bayesd.inference.graph.nodes import Constant, Node, Parameter, Statistic, constant
from bayesd.inference.model.laws.distribution import Distribution
from bayesd.inference.model.laws.law import Law
from bayesd.inference.numerics.roots import first_crossing
from bayesd.inference.tables.table import Table

# Rejection goes on while a round accepts this share of what is left. Inversion does the rest.
_WORTH_REJECTING = 0.05
# The tanh-sinh rule on (0, 1). It reaches to 1e-37 from each end, for the sake of heavy tails.
_STEPS = np.arange(-20, 21) / 5
_LOG_SHARES = -np.logaddexp(0, -np.pi * np.sinh(_STEPS))
_WEIGHTS = np.cosh(_STEPS) * np.exp(_LOG_SHARES + _LOG_SHARES[::-1])
# An integral whose outermost terms are more than this share of it does not converge.
_DIVERGENT = 1e-4
# A sum over whole numbers leaves out this much of each tail, and strides if it has more terms.
_LOG_NEGLECTED, _MOST_TERMS = math.log(1e-12), 4096
_TOLERANCE = 1e-11


@dataclass(frozen=True)
class _Cases:
    """Many values' ranges and arguments, along the first axis. An argument may serve them all."""

    lower: Array
    upper: Array
    arguments: Sequence[Array]

    def __getitem__(self, at: Array) -> "_Cases":
        own = [each if len(each) < len(self.lower) else each[at] for each in self.arguments]
        return _Cases(self.lower[at], self.upper[at], own)


class _Restricted:
    """A law of one number within a range, as functions of arrays. It serves as a `Formulas`."""

    def __init__(self, law: Law, lower: Node, upper: Node) -> None:
        self._operands, self._ranks = [lower, upper], [0, 0]
        self._law, self._x = law.changed(self._stand_in), Parameter("x")
        self.batch = algebra.common_shape([law.batch, lower.shape, upper.shape])
        self._programs: dict[str, Program] = {}

    def _stand_in(self, node: Node, rank: int) -> Node:
        if isinstance(node, Constant) and node.rank == rank:
            return node
        self._operands.append(node)
        self._ranks.append(rank)
        return Parameter(str(len(self._ranks) - 3), shape=node.shape[node.rank - rank :])

    def operands(self, shape: Shape) -> list[Node]:
        """Returns the ends and the arguments, with the axes of a result of this shape."""
        pairs = zip(self._operands, self._ranks, strict=True)
        return [algebra.pad(node, len(shape) + rank) for node, rank in pairs]

    def node(self, compute: Callable[[_Cases], Array]) -> Node:
        """Returns the node whose entries are computed from their cases."""

        def function(*operands: Array) -> Array:
            pairs = zip(operands, self._ranks, strict=True)
            size = np.broadcast_shapes(*(each.shape[: each.ndim - rank] for each, rank in pairs))
            return compute(self._cases(size, operands)).reshape(size)

        return algebra.operate("computed", self.operands(self.batch), self.batch, function=function)

    def _cases(self, size: Shape, operands: Sequence[Array]) -> _Cases:
        flat = []
        for place, (each, rank) in enumerate(zip(operands, self._ranks, strict=True)):
            own = each.shape[each.ndim - rank :]
            is_shared = place > 1 and each.size == math.prod(own)
            flat.append(
                (each if is_shared else np.broadcast_to(each, size + own)).reshape(-1, *own)
            )
        return _Cases(flat[0].astype(float), flat[1].astype(float), flat[2:])

    def _evaluate(
        self, key: str, node: Callable[[Node], Node], cases: _Cases, x: Array, rng: Any = None
    ) -> Array:
        if not len(x):
            return x
        if key not in self._programs:
            self._programs[key] = Program([node(self._x)], Table({}))
        values = {"x": x} | {str(k): each for k, each in enumerate(cases.arguments)}
        return np.broadcast_to(self._programs[key](values, rng)[0][0], x.shape)

    def _log_density(self, cases: _Cases, x: Array) -> Array:
        return self._evaluate("density", self._law.log_density, cases, x)

    def _log_tail(self, cases: _Cases, x: Array, *, upper: bool) -> Array:
        tail = np.where((x < 0) == upper, 0, -np.inf)
        at, node = ~np.isinf(x), partial(self._law.log_tail, upper=upper)
        tail[at] = self._evaluate(f"tail {upper}", node, cases if at.all() else cases[at], x[at])
        return tail

    def _inverse(self, cases: _Cases) -> Callable[[Any, Any], Array]:
        """The quantile function, of the logs of the shares below and above its value."""
        above, below = (
            [self._log_tail(cases, end, upper=side) for end in (cases.lower, cases.upper)]
            for side in (True, False)
        )
        near, far = np.minimum(above[0], below[1]), np.minimum(above[1], below[0])
        log_mass = near + np.log(-np.expm1(far - near))
        start = self._start(cases)

        def quantile(log_below: Any, log_above: Any) -> Array:
            left = np.logaddexp(below[0], log_below + log_mass)
            right = np.logaddexp(above[1], log_above + log_mass)
            found = np.full(len(log_mass), np.nan)
            for upper, target, chosen in (
                (False, left, left <= right),
                (True, right, right < left),
            ):
                if len(at := np.flatnonzero(chosen & np.isfinite(log_mass))):
                    tolerance = _TOLERANCE * np.exp(np.minimum(log_mass[at] - target[at], 0))
                    found[at] = self._solve(cases[at], target[at], start[at], tolerance, upper)
            return found

        return quantile

    def _solve(
        self, cases: _Cases, target: Array, start: Array, tolerance: Array, upper: bool
    ) -> Array:
        """Where the log of one tail, which is all but straight far out, meets a target."""

        def excess(at: Array, x: Array) -> tuple[Array, Array]:
            own = cases[at]
            tail = self._log_tail(own, x, upper=upper)
            gap = target[at] - tail if upper else tail - target[at]
            return gap, np.exp(self._log_density(own, x) - tail)

        support, low, high = self._law.support, cases.lower, cases.upper
        if support.lower is not None:
            before = support.lower - 1 if support.discrete else np.nextafter(support.lower, -np.inf)
            low = np.maximum(low, before)
        if support.upper is not None:
            high = np.minimum(high, support.upper)
        return first_crossing(excess, low, high, start, tolerance, whole=support.discrete)

    def _start(self, cases: _Cases) -> Array:
        """The mean, where that is cheap."""
        if not isinstance(self._law, Distribution):
            return np.full(len(cases.lower), np.nan)
        return self._evaluate("mean", lambda _: self._law.mean(), cases, cases.lower)

    def median(self, cases: _Cases) -> Array:
        """Returns where the tail above each lower end has halved; inf if that is past the upper."""
        target = self._log_tail(cases, cases.lower, upper=True) - np.log(2)
        is_known = np.isfinite(target)
        found = np.where(is_known, np.inf, np.nan)
        at = np.flatnonzero(is_known & (self._log_tail(cases, cases.upper, upper=True) <= target))
        own, tolerance = cases[at], np.full(len(at), _TOLERANCE)
        found[at] = self._solve(own, target[at], self._start(own), tolerance, upper=True)
        return found

    def mean_or_median(self, cases: _Cases) -> Array:
        """Returns the mean of each case, or its median where there is none."""
        found = self._start(cases).copy()
        if len(at := np.flatnonzero(~np.isfinite(found))):
            found[at] = self.median(cases[at])
        return found

    def at_score(self, score: float, cases: _Cases) -> Array:
        """Returns the quantile whose tails are those of a standard normal value."""
        return self._inverse(cases)(special.log_ndtr(score), special.log_ndtr(-score))

    def expectation(self, function: Callable[[Node], Node], cases: _Cases) -> Array:
        """Returns the mean of a function of the value in each case, or NaN where there is none."""
        quantile, of = self._inverse(cases), partial(self._evaluate, "function", function)
        if self._law.support.discrete:
            first, last = quantile(_LOG_NEGLECTED, -1e-12), quantile(-1e-12, _LOG_NEGLECTED)
            return self._summed(of, cases, first, last)
        total, size, outer = np.zeros((3, len(cases.lower)))
        for k, weight in enumerate(_WEIGHTS / _WEIGHTS.sum()):
            term = weight * of(cases, quantile(_LOG_SHARES[k], _LOG_SHARES[-1 - k]))
            total += term
            size += np.abs(term)
            outer += np.abs(term) if k in (0, len(_WEIGHTS) - 1) else 0
        return np.where(np.isfinite(size) & (outer <= _DIVERGENT * size), total, np.nan)

    def _summed(self, of: Callable[..., Array], cases: _Cases, first: Array, last: Array) -> Array:
        stride, x = 1 + (last - first) // _MOST_TERMS, first.copy()
        total, log_mass = np.zeros(len(x)), np.full(len(x), -np.inf)
        at = np.flatnonzero(np.isfinite(last - first))
        while len(at):
            own = cases[at]
            log_term = self._log_density(own, x[at])
            log_mass[at] = np.logaddexp(log_mass[at], log_term)
            total[at] += np.nan_to_num(np.exp(log_term - log_mass[at])) * (
                of(own, x[at]) - total[at]
            )
            # Past 2^53, a small stride would not move it.
            x[at] = np.maximum(x[at] + stride[at], np.nextafter(x[at], np.inf))
            at = at[x[at] <= last[at]]
        return np.where(np.isfinite(log_mass), total, np.nan)

    def simulate(self, rng: np.random.Generator, size: Shape, *operands: Array) -> Array:
        """Returns exact draws: by rejection while that pays, and then by inverting a tail."""
        cases = self._cases(size, operands)
        draws, at = np.empty(len(cases.lower)), np.arange(len(cases.lower))
        while len(at):
            x = self._evaluate("draw", lambda _: self._law.draw((), None), cases, cases.lower, rng)
            draws[at], missed = x, (x <= cases.lower) | (x > cases.upper)
            at, cases = at[missed], cases[missed]
            if missed.mean() > 1 - _WORTH_REJECTING:
                log_share = -rng.standard_exponential(len(at))
                draws[at] = self._inverse(cases)(log_share, np.log(-np.expm1(log_share)))
                break
        return draws.reshape(size)

    def function(self, kind: str) -> Callable[..., Any]:
        """It has only draws."""
        raise NotImplementedError(kind)

    def guarded(self, known: Sequence[Array | None] = ()) -> Callable[..., Any]:
        """It has only draws."""
        raise NotImplementedError(known)


def draw_between(law: Law, lower: Node, upper: Node, shape: Shape, rows: int | None) -> Node:
    """Returns a random value as `Law.draw` does, given that lower < X <= upper."""
    within = _Restricted(law, lower, upper)
    operands = tuple(within.operands(shape))
    return Statistic(within, "draw", shape=shape, rows=rows, operands=operands, varies=True)


def median_beyond(law: Law, lower: Node, limit: Node) -> Node:
    """Returns the median given that X > lower, or inf if that lies past `limit`."""
    within = _Restricted(law, lower, limit)
    return within.node(within.median)


def mean_or_median(law: Law) -> Node:
    """Returns the mean, or the median for arguments that leave it none."""
    within = _Restricted(law, constant(-np.inf), constant(np.inf))
    return within.node(within.mean_or_median)


def quantile_at_score(law: Law, score: float) -> Node:
    """Returns the quantile whose tails are those of a standard normal value."""
    within = _Restricted(law, constant(-np.inf), constant(np.inf))
    return within.node(partial(within.at_score, score))


def expectation_between(
    law: Law, lower: Node, upper: Node, function: Callable[[Node], Node] = lambda x: x
) -> Node:
    """Returns the mean of a function of X, given lower < X <= upper; NaN where there is none."""
    within = _Restricted(law, lower, upper)
    return within.node(partial(within.expectation, function))
