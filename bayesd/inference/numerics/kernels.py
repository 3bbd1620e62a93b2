"""The elementary functions in which large likelihoods spend their time.

NumPy vectorises them in double precision only with AVX-512. A worker calls `accelerate` to get
numba's versions, which are several times quicker elsewhere; the API process does without numba.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from bayesd.inference.arrays import Array, Shape
from bayesd.inference.numerics.tracing import primitive

# For fewer entries, the call costs more than it saves.
_WORTHWHILE, _WORTHWHILE_DRAWS = 256, 4096
# Past this, the log of a rising factorial is taken from Stirling's series.
_STIRLING_FROM = 1e5
_compiled: dict[str, Callable[..., Any]] = {}


def accelerate() -> None:
    """Switches this process to the compiled kernels, which imports numba."""
    if not _compiled:
        from bayesd.inference.numerics import simd

        _compiled.update(vars(simd))


def is_accelerated() -> bool:
    """Whether this process has switched to compiled code, as only a worker does."""
    return bool(_compiled)


def _elementwise(name: str, plain: Callable[[Array], Array]) -> Callable[[Any], Array]:
    def compute(x: Any) -> Array:
        if not _compiled or getattr(x, "size", 1) < _WORTHWHILE:
            return plain(x)
        source = x if x.dtype == float and x.flags.forc else np.ascontiguousarray(x, dtype=float)
        result = np.empty_like(source)
        _compiled[name](source.ravel("K"), result.ravel("K"))
        return result

    return primitive(name, compute)


exp = _elementwise("exp", np.exp)
log = _elementwise("log", np.log)
softplus = _elementwise("softplus", lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))))
log1p = _elementwise("log1p", np.log1p)
log_ndtr = _elementwise("log_ndtr", special.log_ndtr)
erfcx_of_positive = _elementwise("erfcx_of_positive", special.erfcx)
log_gamma = _elementwise("log_gamma", special.gammaln)
"""The log of the gamma function, of positive numbers only."""


def _invlogit(x: Array) -> Array:
    return np.asarray(1 / (1 + exp(-x)))


def _log_add_exp(a: Array, b: Array) -> Array:
    larger = np.maximum(a, b)
    # Between two infinities the gap is undefined, and makes no difference.
    return np.asarray(larger + softplus(np.fmin(np.minimum(a, b) - larger, 0)))


invlogit = primitive("invlogit", _invlogit)
"""The logistic function, 1 / (1 + exp(-x))."""
log_add_exp = primitive("logaddexp", _log_add_exp)
"""log(exp(a) + exp(b)), without overflow."""


def log_rising(a: Array, x: Array) -> Array:
    """Returns the log of the rising factorial, Γ(a + x) / Γ(a).

    For a huge `a` the difference of the two logs has no digits, so Stirling's series is used.
    """
    plain: Array = log_gamma(a + x) - log_gamma(a)
    if not (huge := a > _STIRLING_FROM).any():
        return plain
    stirling = (a - 0.5) * log1p(x / a) + x * (log(a + x) - 1) - x / (a + x) / (12 * a)
    return np.where(huge, stirling, plain)


_LOG_FACTORIALS = special.gammaln(np.arange(1, 4097))


def log_factorial(x: Array) -> Array:
    """Returns log(x!) of whole numbers, from a table where they are all small."""
    if np.size(x) and x.min() >= 0 and x.max() < len(_LOG_FACTORIALS):
        return np.asarray(_LOG_FACTORIALS.take(x.astype(np.intp)))
    return special.gammaln(x + 1)  # type: ignore[no-any-return]


def mean_log1p(factors: Array, values: Array) -> Array:
    """Returns the mean of log1p(factor * value) over each row's values, for each of its factors.

    Both arguments are matrices with the same rows, and the result has the shape of `factors`.
    """
    if _compiled and factors.shape[1] > 1:
        return np.asarray(_compiled["mean_log1p"](*map(np.ascontiguousarray, (factors, values))))
    return np.asarray(np.log1p(factors[:, :, None] * values[:, None, :]).mean(axis=2))


def standard_normal(rng: np.random.Generator, shape: Shape) -> Array:
    """Returns `rng.standard_normal(shape)`. No other thread may use the generator meanwhile."""
    if _compiled and (count := math.prod(shape)) > _WORTHWHILE_DRAWS:
        return np.asarray(_compiled["standard_normal"](rng, count)).reshape(shape)
    return rng.standard_normal(shape)


def exp_and_power_sums(values: Array) -> Array:
    """Returns the sums of exp(x), x and x^2 over each row of a matrix, of shape (3, rows)."""
    if _compiled:
        return np.asarray(_compiled["exp_and_power_sums"](np.ascontiguousarray(values)))
    return np.array([np.exp(values).sum(axis=1), values.sum(axis=1), np.vecdot(values, values)])
