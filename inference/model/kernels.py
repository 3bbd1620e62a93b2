"""The elementary functions in which large likelihoods spend their time."""

import numpy as np

from inference.arrays import Array

exp = np.exp
log = np.log


def softplus(x: Array) -> Array:
    return np.asarray(np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))))


def mean_log1p(factors: Array, values: Array) -> Array:
    """For each row and each of its factors: the mean over its values of log1p(factor * value)."""
    return np.asarray(np.log1p(factors[:, :, None] * values[:, None, :]).mean(axis=2))
