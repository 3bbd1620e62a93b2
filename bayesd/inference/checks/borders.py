"""Finds where the density stops being computable, right beside the draws.

Every sampler takes an overflow or a NaN for zero density, and so cuts the posterior off there
without noticing. That is right only at a bound which the model declares: the end of a support, the
end of an argument's domain, or a test such as `where(a < b, 0, -inf)`. The check reads only the
model and the draws, so it holds for any method.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bayesd.inference.arrays import Array, Values
from bayesd.inference.checks.convergence import MOST_NAMED
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.evaluator import Program
from bayesd.inference.graph.nodes import Apply, Node, parameters_of, walk
from bayesd.inference.model.distributions.domains import Domain
from bayesd.inference.model.laws import Censored, Law, Mixture
from bayesd.inference.model.model import Model
from bayesd.inference.model.posterior import Posterior
from bayesd.inference.model.target import Target
from bayesd.inference.structure.edges import COMPARISONS
from bayesd.inference.structure.summands import laws_of, log_terms
from bayesd.schemas.errors import listing
from bayesd.schemas.results import Caution

# The operations that can turn ordinary numbers into an infinity or a NaN, or round them to a bound.
_FALLIBLE = {
    **{name: f"{name}()" for name in ("exp", "expm1", "log", "log10", "log1p", "sqrt", "logit")},
    **{name: f"{name}()" for name in ("gammaln", "softmax", "cholesky", "stationary")},
    "^": "a power",
    "/": "a division",
    "solve": "a matrix inverse",
}
# A few draws, moved this many times as far from their centre, show whether any border is in reach.
_SCREENED, _INFLATION = 64, 3
# A step of this many sds takes about a tenth of a border's density, per sd, across it. So this
# share of the draws crosses a border that cuts 1% off a normal distribution.
_STEP, _SHARE_THAT_MATTERS = 0.25, 0.003
_MOST_DRAWS, _MOST_VALUES = 4000, 20_000_000
_MOST_TRACED, _BISECTIONS = 48, 30
# A log density that has fallen this far on its way to a border has gone to zero by itself.
_VANISHED = 6
# A batch this large takes the compiled kernels, which underflow a little sooner than NumPy's.
_BATCH = 256


class _Crossings(NamedTuple):
    """Steps from draws across borders: each draw, and a point just on either side of its border."""

    draws: Array
    inside: Array
    outside: Array
    share: float
    """The share of all draws that each crossing stands for."""


def check(model: Model, posterior: Posterior, *, diverged: bool = False) -> list[Caution]:
    """Returns a fault if the posterior has mass beside a non-finite density that no bound explains.

    A gradient overflows sooner than its density, so chains that `diverged` are searched further.
    """
    step, matters = (
        (4 * _STEP, 10 * _SHARE_THAT_MATTERS) if diverged else (_STEP, _SHARE_THAT_MATTERS)
    )
    fallible = [n for n in _varying(model) if isinstance(n, Apply) and n.operation in _FALLIBLE]
    if not fallible:
        return []
    target = Target(model)
    with np.errstate(all="ignore"):
        if not _has_border_in_reach(target, fallible, posterior):
            return []
        found = _crossings(target, posterior, step)
        if not len(found.inside):
            return []
        unexplained = ~_is_declared(target, found.inside, found.outside)
        if found.share * unexplained.sum() <= matters:
            return []
        first = unexplained.argmax()
        pair = np.repeat([found.draws[first], found.outside[first]], _BATCH // 2, axis=0)
        return [_caution(model, target.space.constrain(pair))]


def _varying(model: Model) -> list[Node]:
    return [node for node in walk(log_terms(model)) if node.varies]


def _points(target: Target, posterior: Posterior, count: int) -> tuple[Array, Array]:
    """Draws in free coordinates, and the coordinates that can be moved in all of them."""
    points = target.space.unconstrain(posterior.spread(count))
    return points, np.isfinite(points).all(axis=0) & ~target.space.discrete


def _has_border_in_reach(target: Target, fallible: Sequence[Node], posterior: Posterior) -> bool:
    points, free = _points(target, posterior, _SCREENED)
    far = points + np.where(free, (_INFLATION - 1) * (points - np.median(points, axis=0)), 0)
    if any(node.rows for node in fallible):
        return not np.isfinite(target(far)).all()
    # The rows need not be read, which on some routes would take longer than the fit.
    values = Program(fallible, target.model.table)(target.space.constrain(far))
    return not all(np.isfinite(value).all() for value in values)


def _crossings(target: Target, posterior: Posterior, step: float) -> _Crossings:
    """Borders that a step of so many sds takes draws across, where the density is still high."""
    count = int(np.clip(_MOST_VALUES // target.dimension, _SCREENED, _MOST_DRAWS))
    points, free = _points(target, posterior, count)
    rng = np.random.default_rng(0)
    # Differences of draws have the posterior's own scales and correlations.
    steps = np.where(free, rng.permutation(points) - rng.permutation(points), 0) * step / 2**0.5
    before, after = target(points), target(points + steps)
    crossed = np.flatnonzero(np.isfinite(before) & ~np.isfinite(after))
    traced = rng.permutation(crossed)[:_MOST_TRACED]
    inside, outside, heights = points[traced], (points + steps)[traced], before[traced]
    if not len(traced):
        return _Crossings(inside, inside, outside, 0)
    for _ in range(_BISECTIONS):
        middle = np.where(free, (inside + outside) / 2, inside)
        finite = np.isfinite(found := target(middle))
        inside[finite], heights[finite], outside[~finite] = (
            middle[finite],
            found[finite],
            middle[~finite],
        )
    # In many dimensions any step goes downhill.
    falls = (before - after)[np.isfinite(before - after)]
    high = before[traced] - heights < _VANISHED + (max(0, np.median(falls)) if len(falls) else 0)
    share = len(crossed) / len(traced) / len(points)
    return _Crossings(points[traced[high]], inside[high], outside[high], share)


def _on_both_sides(
    model: Model, nodes: Sequence[Node], values: Values
) -> Iterator[tuple[int, Array, Array]]:
    """Each node's place, and blocks of its values under each half of the draws."""
    count = max(map(len, values.values()))
    for rows in dict.fromkeys(node.rows for node in nodes):
        places = [place for place, node in enumerate(nodes) if node.rows == rows]
        for _, blocks in Program([nodes[place] for place in places], model.table).blocks(values):
            for place, block in zip(places, blocks, strict=True):
                by_draw = np.broadcast_to(
                    block.swapaxes(0, 1), (count, len(block), *block.shape[2:])
                )
                yield place, by_draw[: count // 2], by_draw[count // 2 :]


def _is_declared(target: Target, inside: Array, outside: Array) -> Array:
    """For each pair of points: whether a test turns between them, or a value meets its bound."""
    model = target.model
    gaps = [
        apply("-", *node.operands)
        for node in _varying(model)
        if isinstance(node, Apply) and node.operation in COMPARISONS
    ]
    laws = list(laws_of(model))
    gaps += [apply("-", value, bound) for law, value in laws for bound in _bounds(law)]
    gaps = [gap for gap in gaps if gap.varies]
    arguments = [each for law, _ in laws for each in law.inputs() if each.node.varies]
    values = target.space.constrain(np.concatenate([inside, outside]))
    declared = np.zeros(len(inside), dtype=bool)
    nodes = gaps + [argument.node for argument in arguments]
    for place, near, far in _on_both_sides(model, nodes, values):
        if place < len(gaps):
            met = (np.sign(near) != np.sign(far)) & np.isfinite(near + far)
        else:
            domain = arguments[place - len(gaps)].domain
            met = _is_past(domain, far) & ~_is_past(domain, near)
        declared |= met.reshape(len(met), -1).any(axis=1)
    return declared


def _bounds(law: Law) -> list[Node]:
    if isinstance(law, Censored):
        return _bounds(law.base)
    if isinstance(law, Mixture):
        return [bound for component in law.components for bound in _bounds(component)]
    return [bound for bound in law.bounds() if bound]


def _is_past(domain: Domain, values: Array) -> Array:
    """Which values lie outside a domain; not exactly on its end, where only rounding puts one."""
    ordinary = np.isfinite(values) & (values != domain.lower) & (values != domain.upper)
    return np.asarray(~domain.contains(values) & ordinary.all(axis=tuple(range(-domain.rank, 0))))


def _caution(model: Model, pair: Values) -> Caution:
    """Names the first operation that fails between the two halves of these draws."""
    nodes, failed = _varying(model), {}
    for place, near, far in _on_both_sides(model, nodes, pair):
        if (lost := np.isfinite(near) & ~np.isfinite(far)).any():
            failed[place] = bool(np.isnan(far[lost]).any())
    place = min(failed, default=len(nodes) - 1)
    operation, names = getattr(nodes[place], "operation", ""), parameters_of(nodes[place])
    at = [f"{name} = {pair[name][-1]:.4g}" for name in names if pair[name].ndim == 1]
    where = f" near {listing(at)}" if at else ""
    subject = f"{_FALLIBLE.get(operation, 'a value')} that depends on {listing(names)}"
    if failed.get(place):
        cause = "is undefined"
        remedy = (
            "Give priors whose bounds keep it defined, such as HalfNormal under a root or a log. "
            "If the bound is meant, state it: target += where(x > 0, 0, -inf)."
        )
    else:
        cause = "overflows" if operation in ("exp", "expm1", "^") else "is lost to rounding"
        remedy = (
            "Write it in logs, as in invlogit(a - log(3)) for exp(a) / (3 + exp(a)), or logit_p= "
            "for a probability. Or use priors that rule out such values."
        )
    return Caution(
        code="undefined_density",
        message=f"The density cannot be computed where the posterior has mass: {subject} "
        f"{cause}{where}. The draws stop there, so the estimates are biased.",
        parameters=names[:MOST_NAMED],
        remedy=remedy,
    )
