"""Writes the elementary functions in the arithmetic that a processor has, with no branches.

Each is good to about 15 digits. A result below 3e-308 is zero.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy import special

from bayesd.inference.arrays import Array
from bayesd.inference.graph.flat import streams
from bayesd.inference.graph.flat.streams import FUNCTIONS, Routine, Stream, apply, where
from bayesd.inference.numerics.series import ERFCX, fitted

# From this length on, a function's body joins the loop, and below it a compiled one is called.
_INLINED_FROM = 200
_LOG_2_HEAD, _LOG_2_TAIL = 0.693147180369123816490, 1.90821492927058770002e-10
# Adding this rounds a float to a whole number, which then stands in its lowest bits.
_ROUNDER = 1.5 * 2**52
_LEAST_NORMAL = 2.0**-1022
# The gamma function's argument is raised by this much, for Stirling's series to hold.
_SHIFT = 8
_STIRLING = special.bernoulli(14)[2::2] / np.arange(2, 15, 2)


def _atanh_ratio(squares: Array) -> Array:
    return np.asarray(2 * np.arctanh(np.sqrt(squares)) / np.sqrt(squares))


_EXPM1 = fitted(special.exprel, 10, -0.35, 0.35)
_LOG, _SOFTPLUS = fitted(_atanh_ratio, 7, 0, 0.03), fitted(_atanh_ratio, 10, 0, 1 / 9)
_ARCTAN = fitted(lambda squares: np.arctan(squares**0.5) / squares**0.5, 10, 0, 0.172)


def _polynomial(x: Stream, coefficients: Sequence[float]) -> Stream:
    """By Horner's rule on the even and the odd terms, which a processor overlaps."""
    square, halves = x * x, []
    for own in (coefficients[::2], coefficients[1::2]):
        half = streams.constant(own[-1])
        for coefficient in reversed(own[:-1]):
            half = half * square + coefficient
        halves.append(half)
    return halves[1] * x + halves[0]


def _bits(operation: str, x: Stream) -> Stream:
    return Stream(operation, (x,), x.length)


def _reduced(x: Stream) -> tuple[Stream, Stream]:
    """Half the power of two that is nearest to exp(x), and expm1 of what that leaves of x."""
    x = apply("minimum", apply("maximum", x, -708.3), 709.9)
    shifted = x * (1 / np.log(2)) + (_ROUNDER + 1022)
    power = shifted - (_ROUNDER + 1022)
    rest = x - power * _LOG_2_HEAD - power * _LOG_2_TAIL
    return _bits("as_exponent", shifted), rest * _polynomial(rest, _EXPM1)


def _exp(x: Stream) -> Stream:
    half, rest = _reduced(x)
    return half * (rest * 2 + 2)


def _expm1(x: Stream) -> Stream:
    half, rest = _reduced(x)
    return (half * rest + (half - 0.5)) * 2


def _log(x: Stream) -> Stream:
    is_subnormal = x < _LEAST_NORMAL
    normal = where(is_subnormal, x * 2.0**52, x)
    mantissa = _bits("mantissa", normal)
    ratio = (mantissa - 1) / (mantissa + 1)
    exponent = _bits("exponent", normal) - where(is_subnormal, 52, 0)
    plain = exponent * np.log(2) + ratio * _polynomial(ratio * ratio, _LOG)
    return where(x > 0, where(x < np.inf, plain, x), where(apply("==", x, 0), -np.inf, np.nan))


def _log1p(x: Stream) -> Stream:
    """The second term makes up for what rounding 1 + x has lost."""
    rounded = x + 1
    lost = where(apply("abs", x) < 0.5, (x - (rounded - 1)) * (2 - rounded), 0)
    return apply("log", rounded) + lost


def _log1p_of_fraction(x: Stream) -> Stream:
    ratio = x / (x + 2)
    return ratio * _polynomial(ratio * ratio, _SOFTPLUS)


def _decay(x: Stream) -> Stream:
    """exp(-|x|), which is one stream for x and -x, and for a function and its derivative."""
    return apply("exp", -apply("abs", x.operands[0] if x.operation == "negative" else x))


def _invlogit(x: Stream) -> Stream:
    decay = _decay(x)
    return where(x < 0, decay, 1) * (1 / (decay + 1))


def _log_add_exp(a: Stream, b: Stream) -> Stream:
    gap = where(apply("==", a, b), 0, a - b)  # Between two infinities it makes no difference.
    return apply("maximum", a, b) + _bits("log1p_of_fraction", _decay(gap))


def _tanh(x: Stream) -> Stream:
    fall = apply("expm1", apply("abs", x) * -2)
    return where(x < 0, fall, -fall) / (fall + 2)


def _arctan(x: Stream) -> Stream:
    """From the nearest of the angles 0, π/4 and π/2."""
    size = apply("abs", x)
    is_low, is_high = size < np.tan(np.pi / 8), size > np.tan(3 * np.pi / 8)
    top = where(is_low, size, where(is_high, -1, size - 1))
    rest = top / where(is_low, 1, where(is_high, size, size + 1))
    nearest = where(is_low, 0, where(is_high, np.pi / 2, np.pi / 4))
    angle = nearest + rest * _polynomial(rest * rest, _ARCTAN)
    return where(x < 0, -angle, angle)


def _raised(x: Stream) -> tuple[Stream, Stream, Stream]:
    """x at 8 or more; and the rising factorial that this skips, with its derivative."""
    is_small = x < _SHIFT
    rising, derivative = x, streams.constant(1)
    for step in range(1, _SHIFT):
        rising, derivative = rising * (x + step), derivative * (x + step) + rising
    return (
        where(is_small, x + _SHIFT, x),
        where(is_small, rising, 1),
        where(is_small, derivative, 0),
    )


def _log_gamma(x: Stream) -> Stream:
    z, rising, _ = _raised(x)
    inverse = 1 / z
    series = inverse * _polynomial(inverse * inverse, (_STIRLING / np.arange(1, 14, 2)).tolist())
    stirling = (z - 0.5) * (apply("log", z) - 1) + (math.log(2 * np.pi) - 1) / 2 + series
    return stirling - apply("log", rising)


def _digamma(x: Stream) -> Stream:
    z, rising, derivative = _raised(x)
    inverse = 1 / z
    series = inverse * (0.5 + inverse * _polynomial(inverse * inverse, _STIRLING.tolist()))
    return apply("log", z) - series - derivative / rising


def _erfcx_of_positive(x: Stream) -> Stream:
    share = 4 / (x + 4)
    return share * _polynomial(1 - 2 * share, ERFCX)


def _erfcx(x: Stream) -> Stream:
    positive = apply("erfcx_of_positive", apply("abs", x))
    return where(x < 0, apply("exp", x * x) * 2 - positive, positive)


def _log_ndtr(x: Stream) -> Stream:
    half = apply("erfcx_of_positive", apply("abs", x) * np.sqrt(0.5)) * 0.5
    exponent = x * -0.5 * x
    beyond = half * apply("exp", exponent)
    return where(
        x < 0, apply("log", half) + exponent, -_bits("log1p_of_fraction", beyond / (1 - beyond))
    )


def _power(base: Stream, exponent: Stream) -> Stream:
    """By logs. A negative base has a power only if the exponent is whole."""
    size = apply("exp", apply("chain", exponent, apply("log", apply("abs", base))))
    half = exponent * 0.5
    oddness = where(apply("==", half, apply("floor", half)), 0, half - apply("floor", half))
    sign = where(oddness, where(apply("==", oddness, 0.5), -1, np.nan), 1)
    return where(base < 0, size * sign, size)


LIBRARY: dict[str, Callable[[Stream], Stream]] = {
    "exp": _exp,
    "expm1": _expm1,
    "log": _log,
    "log1p_of_fraction": _log1p_of_fraction,
    "log_gamma": _log_gamma,
    "digamma": _digamma,
    "erfcx_of_positive": _erfcx_of_positive,
}
"""The functions that are compiled once, for short loops and single values to call."""
_COMPOSITES: dict[str, Callable[..., Stream]] = {
    "log1p": _log1p,
    "softplus": lambda x: apply("maximum", x, 0) + _bits("log1p_of_fraction", _decay(x)),
    "invlogit": _invlogit,
    "logaddexp": _log_add_exp,
    "tanh": _tanh,
    "arctan": _arctan,
    "erfcx": _erfcx,
    "log_ndtr": _log_ndtr,
    "^": _power,
}
_LEFT_TO_NUMPY = ("erf", "gammaln", "psi", "arctan2")


def expanded(outputs: Sequence[Stream], inlined_from: int = _INLINED_FROM) -> list[Stream]:
    """Returns equal streams in only those operations that have machine code, each made once."""
    done: dict[Stream, Stream] = {}
    distinct: dict[object, Stream] = {}

    def expand(root: Stream) -> Stream:
        for stream in streams.in_order([root], done):
            operands = tuple(done[operand] for operand in stream.operands)
            key = stream.operation, operands, _identity(stream)
            if key not in distinct:
                length = stream.length
                own = Stream(stream.operation, operands, length, stream.data)
                simpler = _simpler(own, inline=length >= inlined_from)
                distinct[key] = expand(simpler) if simpler else own
            done[stream] = done[distinct[key]] = distinct[key]
        return done[root]

    return [expand(output) for output in outputs]


def _identity(stream: Stream) -> object:
    """What tells streams of one operation on the same operands apart."""
    if stream.is_constant and stream.length == 1:
        return stream.data.tobytes()
    return stream.data if isinstance(stream.data, range | str | None) else id(stream.data)


def _simpler(stream: Stream, *, inline: bool) -> Stream | None:
    operation, operands = stream.operation, stream.operands
    if operation in _LEFT_TO_NUMPY:
        return streams.call(Routine(partial(FUNCTIONS[operation])), operands, stream.length)
    if operation in LIBRARY and inline:
        return LIBRARY[operation](*operands)
    return _COMPOSITES[operation](*operands) if operation in _COMPOSITES else None
