"""The elementary functions in which large likelihoods spend their time.

NumPy vectorises them in double precision only with AVX-512. A worker calls `accelerate` to get
numba's versions, which are several times quicker elsewhere; the API process does without numba.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from bayesd.inference.arrays import Array

# For fewer entries, the call costs more than it saves.
_WORTHWHILE = 256
_compiled: dict[str, Callable[..., Any]] = {}


def accelerate() -> None:
    from bayesd.inference.numerics import simd

    _compiled.update(vars(simd))


def _elementwise(name: str, plain: Callable[[Array], Array]) -> Callable[[Any], Array]:
    def compute(x: Any) -> Array:
        if not _compiled or getattr(x, "size", 1) < _WORTHWHILE:
            return plain(x)
        source = x if x.dtype == float and x.flags.forc else np.ascontiguousarray(x, dtype=float)
        result = np.empty_like(source)
        _compiled[name](source.ravel("K"), result.ravel("K"))
        return result

    return compute


exp = _elementwise("exp", np.exp)
log = _elementwise("log", np.log)
softplus = _elementwise("softplus", lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))))
log1p = _elementwise("log1p", np.log1p)
log_gamma = _elementwise("log_gamma", special.gammaln)
"""Of positive numbers."""


def invlogit(x: Array) -> Array:
    return np.asarray(1 / (1 + exp(-x)))


def log_add_exp(a: Array, b: Array) -> Array:
    larger = np.maximum(a, b)
    # Between two infinities the gap is undefined, and makes no difference.
    return np.asarray(larger + softplus(np.fmin(np.minimum(a, b) - larger, 0)))


def log_rising(a: Array, x: Array) -> Array:
    """The log of Γ(a + x) / Γ(a). For a huge `a`, the difference of the two logs has no digits."""
    plain = log_gamma(a + x) - log_gamma(a)
    if not (huge := a > 1e5).any():
        return np.asarray(plain)
    stirling = (a - 0.5) * log1p(x / a) + x * (log(a + x) - 1) - x / (a + x) / (12 * a)
    return np.where(huge, stirling, plain)


_LOG_FACTORIALS = special.gammaln(np.arange(1, 4097))


def log_factorial(x: Array) -> Array:
    """Of whole numbers; from a table where they are all small."""
    if np.size(x) and x.min() >= 0 and x.max() < len(_LOG_FACTORIALS):
        return np.asarray(_LOG_FACTORIALS.take(x.astype(np.intp)))
    return np.asarray(special.gammaln(x + 1))


def mean_log1p(factors: Array, values: Array) -> Array:
    """For each row and each of its factors: the mean over its values of log1p(factor * value)."""
    if _compiled and factors.shape[1] > 1:
        return np.asarray(_compiled["mean_log1p"](*map(np.ascontiguousarray, (factors, values))))
    return np.asarray(np.log1p(factors[:, :, None] * values[:, None, :]).mean(axis=2))


def exp_and_power_sums(values: Array) -> Array:
    """For each row: the sums of the exponentials of its values, of them, and of their squares."""
    if _compiled:
        return np.asarray(_compiled["exp_and_power_sums"](np.ascontiguousarray(values)))
    return np.array([np.exp(values).sum(axis=1), values.sum(axis=1), np.vecdot(values, values)])
