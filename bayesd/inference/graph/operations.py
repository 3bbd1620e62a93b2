"""The arithmetic of the graph, written once for NumPy and for PyTensor.

Each operation takes the array library `xp` first. It acts on the last axes of its operands, so it
is blind to the axes of rows and draws that stand before them.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy import special

from bayesd.inference.arrays import Array
from bayesd.inference.numerics import kernels
from bayesd.inference.numerics.special import log_beta_cdf, log_gamma_tail
from bayesd.inference.numerics.tracing import primitive

type Operation = Callable[..., Any]

_LARGE_SIDE = 32


def _named(name: str) -> Operation:
    return lambda xp, *operands: getattr(xp, name)(*operands)


def _test(name: str) -> Operation:
    """Truth is 1.0 or 0.0, so that tests can be added and subtracted."""
    return lambda xp, *operands: getattr(xp, name)(*operands).astype("float64")


ELEMENTWISE: dict[str, Operation] = {
    **{name: _named(name) for name in ("exp", "log", "log10", "log1p", "expm1", "sqrt", "square")},
    **{name: _named(name) for name in ("abs", "sin", "cos", "tanh", "minimum", "maximum")},
    **{name: _named(name) for name in ("logit", "invlogit", "softplus", "gammaln", "erfcx")},
    **{name: _named(name) for name in ("logaddexp", "log_rising")},
    "tan_half": lambda xp, a: xp.sin(a / 2) / xp.cos(a / 2),
    "inv_tan_half": lambda xp, a: 2 * xp.arctan(a),
    "+": lambda _, a, b: a + b,
    "-": lambda _, a, b: a - b,
    "*": lambda _, a, b: a * b,
    "/": lambda _, a, b: a / b,
    "^": lambda _, a, b: a**b,
    "negative": lambda _, a: -a,
    "<": _test("less"),
    "<=": _test("less_equal"),
    ">": _test("greater"),
    ">=": _test("greater_equal"),
    "==": _test("equal"),
    "!=": _test("not_equal"),
    "and": lambda xp, a, b: (xp.not_equal(a, 0) & xp.not_equal(b, 0)).astype("float64"),
    "or": lambda xp, a, b: (xp.not_equal(a, 0) | xp.not_equal(b, 0)).astype("float64"),
    "not": lambda xp, a: xp.equal(a, 0).astype("float64"),
    "where": lambda xp, test, a, b: xp.where(xp.not_equal(test, 0), a, b),
}


def _stationary(xp: Any, transitions: Any, *, states: int) -> Any:
    """The distribution s with s P = s: it solves s (I - P + 1) = 1, as its terms add to 1."""
    system = xp.swapaxes(np.eye(states) - transitions + 1, -1, -2)
    return xp.solve(system, xp.ones_like(system[..., :1]))[..., 0]


def _spline(_: Any, x: Array, *, knots: list[float], degree: int, skip: int) -> Array:
    """B-splines of a column. No parameter affects them, so only NumPy computes them."""
    from scipy.interpolate import BSpline  # It takes 0.2 s to load, and few models need it.

    finite = np.isfinite(x)
    design = BSpline.design_matrix(np.where(finite, x, 0).ravel(), knots, degree, extrapolate=True)
    return np.where(finite[..., None], design.toarray()[:, skip:].reshape(*x.shape, -1), np.nan)


STRUCTURAL: dict[str, Operation] = {
    "sum": lambda xp, x, *, axes: xp.sum(x, axis=axes),
    "min": lambda xp, x, *, axes: xp.min(x, axis=axes),
    "max": lambda xp, x, *, axes: xp.max(x, axis=axes),
    "softmax": lambda xp, x: xp.softmax(x, axis=-1),
    "cumsum": lambda xp, x: xp.cumsum(x, axis=-1),
    "sort": lambda xp, x: xp.sort(x, axis=-1),
    "expand": lambda xp, x, *, axes: xp.expand_dims(x, axes),
    "reshape": lambda _, x, *, rank, to: x.reshape((*tuple(x.shape)[: x.ndim - rank], *to)),
    "swap": lambda xp, x, *, axes: xp.swapaxes(x, *axes),
    "select": lambda _, x, *, places, axis: x[(..., places, *(slice(None),) * (-axis - 1))],
    "part": lambda _, x, *, start, stop: x[..., start:stop],
    "stack": lambda xp, *items, axis: xp.stacked(*items, axis=axis),
    "join": lambda xp, *vectors: xp.join(*vectors),
    "gather": lambda xp, source, places, *, rank: xp.gather(source, places, rank),
    "sum_by": lambda xp, x, *, owners, size: xp.sum_by(x, owners, size),
    "dot": lambda xp, left, right, *, rank: xp.dot_last(left, right, rank),
    "cholesky": lambda xp, matrix: xp.cholesky(matrix),
    "solve": lambda xp, matrix, right: xp.solve(matrix, right),
    "stationary": _stationary,
    "spline": _spline,
    "scan": lambda xp, *inputs, recurrence: xp.scan(*inputs, recurrence=recurrence),
    # Of the data or of random numbers alone, so that no gradient has to pass through it.
    "computed": lambda _, *operands, function: function(*operands),
}

OPERATIONS = ELEMENTWISE | STRUCTURAL


def _gather(source: Array, places: Array, rank: int) -> Any:
    """Entries of the first of the source's `rank` axes, chosen anew in each row and draw."""
    places = places.astype(np.intp, copy=False)
    # A discrete parameter may be proposed out of range; its prior then rejects it.
    if len(source) == 1 and places.shape[1:] == (1,):
        chosen = np.clip(places[:, 0], -1, source.shape[2] - 1)
        if chosen.ndim > 1 or len(chosen) <= source.shape[1]:
            return source[0].swapaxes(0, 1)[chosen]
        # The long axis goes innermost. `take` copies all of its source, so that must be short.
        if 2 * source.shape[2] < len(chosen):
            taken = np.moveaxis(source[0], 1, -1).take(chosen, axis=-1)
        else:
            taken = np.ascontiguousarray(np.moveaxis(source[0].swapaxes(0, 1)[chosen], 0, -1))
        return np.moveaxis(taken, -1, 0)
    rows, draws = np.ogrid[: source.shape[0], : source.shape[1]]
    lead = (..., *(None,) * (places.ndim - 2))
    return source[rows[lead], draws[lead], places.clip(0, source.shape[-rank] - 1)]


def _dot_last(left: Array, right: Array, rank: int) -> Array:
    """The product of left's last axis with the first of right's `rank` axes; right has no rows."""
    if left.ndim == 3 and left.shape[1] == 1:  # A design matrix: one matrix product for all draws.
        if rank == 2:
            return np.tensordot(left[:, 0], right[0], (1, 1))
        if len(left) > right.shape[1]:  # NumPy is quickest with the long axis innermost.
            return np.asarray(right[0] @ left[:, 0].T).T
        return np.asarray(left[:, 0] @ right[0].T)
    if left.ndim == 4 and rank == 2:
        return np.asarray(left @ right)
    own = "ij"[: left.ndim - 3]
    other = "l" * (rank - 1)
    return np.asarray(np.einsum(f"...{own}k,...k{other}->...{own}{other}", left, right))


def _join(*vectors: Array) -> Array:
    lead = np.broadcast_shapes(*{vector.shape[:-1] for vector in vectors})
    joined = np.empty((*lead, sum(vector.shape[-1] for vector in vectors)))
    start = 0
    for vector in vectors:
        joined[..., start : start + vector.shape[-1]] = vector
        start += vector.shape[-1]
    return joined


def _sum_by(x: Array, owners: Array, size: int) -> Array:
    cases = x.reshape(-1, x.shape[-1])
    places = owners + size * np.arange(len(cases))[:, None]
    return np.bincount(places.ravel(), cases.ravel(), size * len(cases)).reshape(
        *x.shape[:-1], size
    )


def _each_or_nan(solver: Callable[..., Array]) -> Callable[..., Array]:
    """One singular matrix makes NumPy give up a whole batch; here it spoils its own draw alone."""

    def solve_batch(*matrices: Array) -> Array:
        try:
            return solver(*matrices)
        except np.linalg.LinAlgError:
            lead = np.broadcast_shapes(*(matrix.shape[:-2] for matrix in matrices))
            if not lead:
                return np.full(matrices[-1].shape, np.nan)
            full = (np.broadcast_to(matrix, lead + matrix.shape[-2:]) for matrix in matrices)
            return np.stack([solve_batch(*each) for each in zip(*full, strict=True)])

    return solve_batch


def _whitened(gap: Array, chol: Array) -> Any:
    """The z with chol z = gap. A large factor that serves few vectors is not inverted."""
    side, lead = chol.shape[-1], np.broadcast_shapes(gap.shape[:-1], chol.shape[:-2])
    if side < _LARGE_SIDE or np.prod(lead) * _LARGE_SIDE > chol.size // side:
        return np.einsum("...ij,...j->...i", NUMPY.solve(chol, np.eye(side)), gap)
    z = np.empty((*lead, side))
    for k in range(side):
        z[..., k] = (gap[..., k] - np.vecdot(chol[..., k, :k], z[..., :k])) / chol[..., k, k]
    return z


def logsumexp(x: Array, axis: int = -1) -> Array:
    """Returns log(sum(exp(x))) along an axis, without overflow.

    SciPy's costs 100 microseconds a call, and is slow along a short axis.
    """
    x = np.moveaxis(x, axis, 0)
    x = np.ascontiguousarray(x) if len(x) < 16 else x
    peak = np.nan_to_num(x.max(axis=0), nan=0, posinf=0, neginf=0)
    return np.asarray(peak + kernels.log(kernels.exp(x - peak).sum(axis=0)))


def _stack(*items: Array, axis: int) -> Array:
    """With the new axis outermost in memory, as NumPy is slow along a short innermost one."""
    return np.moveaxis(np.stack(np.broadcast_arrays(*items)), 0, axis)


def _softmax(x: Array, axis: int) -> Array:
    x = np.moveaxis(x, axis, 0)
    x = np.ascontiguousarray(x) if len(x) < 16 else x
    weights = kernels.exp(x - x.max(axis=0))
    weights /= weights.sum(axis=0)
    return np.moveaxis(weights, 0, axis)


def _patched(values: Array, where: Array, compute: Callable[..., Array], *operands: Array) -> Array:
    """`values` with `compute(*operands)` in some places, and computed only for those."""
    if not where.any():
        return values
    values = np.array(values)
    values[where] = compute(*(np.broadcast_to(each, where.shape)[where] for each in operands))
    return values


_OWN = {
    **{
        name: getattr(special, name)
        for name in ("erf", "gammainc", "gammaincc", "betainc", "betaln")
    },
    "exp": kernels.exp,
    "log": kernels.log,
    "log1p": kernels.log1p,
    "softplus": kernels.softplus,
    "logit": special.logit,
    "invlogit": kernels.invlogit,
    "gammaln": special.gammaln,
    "log_rising": kernels.log_rising,
    "erfcx": special.erfcx,
    "erfcx_of_positive": kernels.erfcx_of_positive,
    "log_ndtr": kernels.log_ndtr,
    "logaddexp": kernels.log_add_exp,
}
_PRIMITIVES: dict[str, Callable[..., Any]] = {
    "log_gamma_tail": lambda *operands, upper: log_gamma_tail(NUMPY, *operands, upper=upper),
    "log_beta_cdf": lambda *operands: log_beta_cdf(NUMPY, *operands),
    "patched": _patched,
    "stacked": _stack,
    "softmax": _softmax,
    "gather": _gather,
    "dot_last": _dot_last,
    "join": _join,
    "sum_by": _sum_by,
    "cholesky": _each_or_nan(np.linalg.cholesky),
    "solve": _each_or_nan(np.linalg.solve),
    "whitened": _whitened,
    "scan": lambda *inputs, recurrence: recurrence(*inputs),
}
NUMPY: Any = SimpleNamespace(
    **vars(np) | _OWN | {name: primitive(name, each) for name, each in _PRIMITIVES.items()}
)
"""The array library for arrays, and for tracers of them."""
