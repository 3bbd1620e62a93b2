"""The elementary functions in which large likelihoods spend their time.

NumPy vectorises them in double precision only with AVX-512. A worker calls `accelerate` to get
numba's versions, which are several times quicker elsewhere; the API process does without numba.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from inference.arrays import Array

# For fewer entries, the call costs more than it saves.
_WORTHWHILE = 256
_compiled: dict[str, Callable[..., Any]] = {}


def accelerate() -> None:
    from inference.model import simd

    _compiled.update(exp=simd.exp, log=simd.log, softplus=simd.softplus, mean_log1p=simd.mean_log1p)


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
