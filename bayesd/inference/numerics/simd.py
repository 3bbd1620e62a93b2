"""exp, log and their kin with no branches or calls, so that the compiler can vectorise them.

Each is within a few units of the last place, and log_gamma within 1e-14 near its zeros. exp flushes
results below 1e-307 to zero.
"""

import math
from typing import Any

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.numerics.jit import (
    FLOATS,
    FLOATS_OUT,
    GENERATOR,
    INTEGER,
    MATRIX,
    compiled,
    inlined,
)
from bayesd.inference.numerics.series import ERFCX

_LOG_2 = math.log(2)
# log 2 in two parts; the first has so few digits that its product with an exponent is exact.
_LOG_2_HIGH = float(np.float32(_LOG_2))
_LOG_2_LOW = -1.904654299957768e-09
# Adding this leaves a small number's nearest integer in the low bits.
_ROUNDER = 1.5 * 2**52
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
# The coefficients of Taylor's series of exp(r), and of 2 atanh(s) / s in powers of s^2.
_E = tuple(1 / math.factorial(n) for n in range(13))
_A = tuple(2 / (2 * n + 1) for n in range(10))
# Stirling's series, which is exact to rounding from 8 up.
_S = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)
_X = tuple(ERFCX)
_RUN = 160
_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


@inlined
def _bits(x: Any) -> Any:
    return np.float64(x).view(np.int64)


@inlined
def _float(bits: Any) -> Any:
    return np.int64(bits).view(np.float64)


@inlined
def _exp(x: float) -> Any:
    """2^k e^r, with |r| below half of log 2. Taylor's series is grouped to run in parallel."""
    shifted = x * (1 / _LOG_2) + _ROUNDER
    k = shifted - _ROUNDER
    r = x - k * _LOG_2_HIGH - k * _LOG_2_LOW
    r2 = r * r
    r4 = r2 * r2
    high = _E[8] + r * _E[9] + r2 * (_E[10] + r * _E[11]) + r4 * _E[12]
    middle = _E[4] + r * _E[5] + r2 * (_E[6] + r * _E[7])
    series = 1 + (r + r2 * (_E[2] + r * _E[3]) + r4 * (middle + r4 * high))
    value = 2 * series * _float((_bits(shifted) + 1022) << 52)
    return 0.0 if x < -707 else np.inf if x > 709.8 else value


@inlined
def _twice_atanh(s: float) -> Any:
    """log((1 + s) / (1 - s)), for |s| below 0.172."""
    s2 = s * s
    s4 = s2 * s2
    s8 = s4 * s4
    high = _A[4] + s2 * _A[5] + s4 * (_A[6] + s2 * _A[7]) + s8 * (_A[8] + s2 * _A[9])
    return s * (_A[0] + s2 * _A[1] + s4 * (_A[2] + s2 * _A[3]) + s8 * high)


@inlined
def _log(x: float) -> Any:
    """k log 2 + log m, with m between the roots of 1/2 and of 2."""
    tiny = x < 1e-300
    bits = _bits(x * 2.0**100 if tiny else x)
    biased = ((bits - _ROOT_HALF_BITS + (1023 << 52)) >> 52) & 0xFFF
    m = _float(bits - ((biased - 1023) << 52))
    k = _float(biased + _ROUNDER_BITS) - (_ROUNDER + (1123 if tiny else 1023))
    value = k * _LOG_2 + _twice_atanh((m - 1) / (m + 1))
    unusual = -np.inf if x == 0 else x if x > 0 else np.nan
    return value if (x > 0) & (x < np.inf) else unusual


@compiled(FLOATS, FLOATS_OUT)
def exp(source: Array, result: Array) -> None:
    """Writes the exponential of each entry of `source` into `result`."""
    for i in range(len(source)):
        result[i] = _exp(source[i])


@compiled(FLOATS, FLOATS_OUT)
def log(source: Array, result: Array) -> None:
    """Writes the natural log of each entry of `source` into `result`."""
    for i in range(len(source)):
        result[i] = _log(source[i])


@compiled(FLOATS, FLOATS_OUT)
def log1p(source: Array, result: Array) -> None:
    """Writes log(1 + x) of each entry of `source` into `result`."""
    for i in range(len(source)):
        rounded = 1 + source[i]
        lost = (source[i] - (rounded - 1)) / rounded
        result[i] = _log(rounded) + (lost if abs(source[i]) < 1 else 0)


@compiled(FLOATS, FLOATS_OUT)
def log_gamma(source: Array, result: Array) -> None:
    """Writes log Γ(x) of each positive entry of `source` into `result`, a different array.

    A small argument is first raised by 8, as Γ(x + 1) is x Γ(x).
    """
    for i in range(len(source)):
        x = source[i]
        pair = x * (x + 7)
        result[i] = _log(pair * (pair + 6) * (pair + 10) * (pair + 12) if x < 8 else 1.0)
    for i in range(len(source)):
        x = source[i] + 8 if source[i] < 8 else source[i]
        r = 1 / x
        r2 = r * r
        r4 = r2 * r2
        series = _S[0] + r2 * _S[1] + r4 * (_S[2] + r2 * _S[3])
        series += r4 * r4 * (_S[4] + r2 * _S[5] + r4 * _S[6])
        result[i] = (x - 0.5) * (_log(x) - 1) + (_LOG_ROOT_TWO_PI - 0.5) + r * series - result[i]


@compiled(FLOATS, FLOATS_OUT)
def softplus(source: Array, result: Array) -> None:
    """Writes log(1 + exp(x)) of each entry of `source` into `result`, a different array."""
    # Two short loops keep more of the processor busy than one long chain of dependent steps.
    for i in range(len(source)):
        result[i] = _exp(-abs(source[i]))
    for i in range(len(source)):
        small = result[i]
        halved = small > 0.4142
        s = (small - 1 if halved else small) / (small + (3 if halved else 2))
        result[i] = (source[i] if source[i] > 0 else 0) + (
            _twice_atanh(s) + (_LOG_2 if halved else 0)
        )


@inlined
def _erfcx(x: float) -> Any:
    share = 4 / (x + 4)
    t = 1 - 2 * share
    t2 = t * t
    even, odd = _X[22], 0.0
    for k in range(20, -1, -2):
        even, odd = even * t2 + _X[k], odd * t2 + _X[k + 1]
    return share * (odd * t + even)


@compiled(FLOATS, FLOATS_OUT)
def erfcx_of_positive(source: Array, result: Array) -> None:
    """Writes exp(x²) erfc(x) of each entry of `source`, zero or more, into `result`."""
    for i in range(len(source)):
        result[i] = _erfcx(source[i])


@compiled(FLOATS, FLOATS_OUT)
def log_ndtr(source: Array, result: Array) -> None:
    """Writes the log of the normal CDF at each entry of `source` into `result`, another array."""
    for i in range(len(source)):
        result[i] = 0.5 * _erfcx(abs(source[i]) * math.sqrt(0.5))
    for i in range(len(source)):
        result[i] *= _exp(0.0 if source[i] < 0 else -0.5 * source[i] * source[i])
    for i in range(len(source)):
        x, tail = source[i], result[i]
        rest = 1 - tail  # What this rounding loses is added again.
        result[i] = _log(tail if x < 0 else rest) - (0.5 * x * x if x < 0 else tail + (rest - 1))


@compiled(MATRIX, MATRIX)
def mean_log1p(factors: Array, values: Array) -> Array:
    """Returns the mean of log1p(factor * value) over each row's values, for each of its factors.

    It multiplies runs of terms, and so takes one log for each run.
    """
    count, length = factors.shape[1], values.shape[1]
    means = np.zeros(factors.shape)
    products = np.empty(count)
    for row in range(len(factors)):
        run = 16 if np.abs(factors[row]).max() * np.abs(values[row]).max() < 1e18 else 1
        for start in range(0, length, run):
            products[:] = 1
            for value in values[row, start : start + run]:
                for j in range(count):
                    products[j] *= 1 + factors[row, j] * value
            for j in range(count):
                means[row, j] += _log(products[j]) * (1 / length)
    return means


@compiled(MATRIX)
def exp_and_power_sums(values: Array) -> Array:
    """Returns the sums of exp(x), x and x^2 over each row, of shape (3, rows), in one pass.

    Partial sums are kept side by side, so that the loop can be vectorised.
    """
    sums = np.empty((3, len(values)))
    exps, firsts, seconds = np.empty(_RUN), np.empty(_RUN), np.empty(_RUN)
    for row in range(len(values)):
        exps[:] = firsts[:] = seconds[:] = 0
        for start in range(0, values.shape[1], _RUN):
            run = values[row, start : start + _RUN]
            for j in range(len(run)):
                exps[j] += _exp(run[j])
                firsts[j] += run[j]
                seconds[j] += run[j] * run[j]
        sums[0, row], sums[1, row], sums[2, row] = exps.sum(), firsts.sum(), seconds.sum()
    return sums


@compiled(GENERATOR, INTEGER)
def standard_normal(rng: np.random.Generator, count: int) -> Array:
    """Returns the very numbers that NumPy would, in a third of its time."""
    return rng.standard_normal(count)
