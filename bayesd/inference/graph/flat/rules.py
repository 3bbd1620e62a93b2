"""How each function that the operations and distributions call is traced."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev
from scipy import special

from bayesd.inference.arrays import Array
from bayesd.inference.graph.flat import linear, streams
from bayesd.inference.graph.flat.layout import MOST_CELLS, Laid
from bayesd.inference.graph.flat.loops import Earlier, Loop, variables
from bayesd.inference.graph.flat.streams import Routine, Stream, apply, where
from bayesd.inference.graph.flat.tracer import (
    RULES,
    Tracer,
    by_numpy,
    laid_out,
    mapped,
    moved,
    stacked,
    unstacked,
)
from bayesd.inference.graph.operations import NUMPY
from bayesd.inference.graph.recurrence import Recurrence
from bayesd.inference.numerics import kernels

_STEP = 1e-6

# i0e(x) √(x + 4), as a series in (x - 4) / (x + 4), to 13 digits for any x >= 0.
_I0E = Chebyshev.interpolate(
    lambda t: special.i0e(4 * (1 + t) / (1 - t)) * (8 / (1 - t)) ** 0.5, 44
)


def _i0e(x: Stream) -> Stream:
    """By Clenshaw's recurrence, whose derivative is then that of plain arithmetic."""
    twice = 2 - 16 / (x + 4)
    last = before = streams.constant(0)
    for coefficient in _I0E.coef[:0:-1].tolist():
        last, before = twice * last - before + coefficient, last
    return (twice * last * 0.5 - before + float(_I0E.coef[0])) / apply("sqrt", x + 4)


_SAME_NAMES = (
    *("where", "negative", "floor", "minimum", "maximum", "sqrt", "exp", "expm1", "log", "log1p"),
    *("logaddexp", "softplus", "invlogit", "sin", "cos", "tanh", "arctan", "arctan2"),
    *("erf", "erfcx", "erfcx_of_positive", "log_ndtr", "gammaln", "log_gamma"),
)
_ALIASES = {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "divide": "/",
    "power": "^",
    "less": "<",
    "less_equal": "<=",
    "equal": "==",
    "not_equal": "!=",
    "absolute": "abs",
    "bitwise_and": "and",
    "bitwise_or": "or",
    "invert": "not",
}
_ELEMENTWISE: dict[str, Callable[..., Stream]] = {
    **{name: partial(apply, name) for name in _SAME_NAMES},
    **{name: partial(apply, operation) for name, operation in _ALIASES.items()},
    "greater": lambda a, b: apply("<", b, a),
    "greater_equal": lambda a, b: apply("<=", b, a),
    "square": lambda x: x * x,
    "i0e": _i0e,
    "log10": lambda x: apply("log", x) * (1 / np.log(10)),
    "logit": lambda p: apply("log", p) - apply("log1p", -p),
    "xlogy": lambda x, y: where(x, x * apply("log", y), 0),
    "isfinite": lambda x: apply("abs", x) < np.inf,
    "isnan": lambda x: apply("!=", x, x),
    "clip": lambda x, lower, upper: apply("minimum", apply("maximum", x, lower), upper),
}


def _by_differences(function: Callable[..., Array]) -> Callable[..., Tracer]:
    """For an elementwise function of logs whose derivatives have no stable closed form."""

    def trace(*values: Any, **options: Any) -> Tracer:
        def compute(*operands: Array) -> Array:
            return function(*np.broadcast_arrays(*operands), **options)

        def pull_back(k: int, adjoint: Array, _: Array, *operands: Array) -> Array:
            after, before = (
                compute(*(x + step * (j == k) for j, x in enumerate(operands)))
                for step in (_STEP, -_STEP)
            )
            own = np.where(adjoint == 0, 0, adjoint * (after - before) / (2 * _STEP))
            return own if len(operands[k]) > 1 else own.sum(axis=0, keepdims=True)

        def of_streams(*operands: Stream) -> Stream:
            length = max(operand.length for operand in operands)
            return streams.call(Routine(compute, pull_back), operands, length)

        return mapped(of_streams, *values)

    return trace


def _log_beta(a: Any, b: Any) -> Any:
    smaller = np.minimum(a, b)
    return kernels.log_gamma(smaller) - kernels.log_rising(a + b - smaller, smaller)


def _gather(source: Any, places: Any, rank: int) -> Any:
    if not isinstance(places, Tracer):
        return moved(lambda entries: NUMPY.gather(entries, places, rank), source)
    count, own = source.shape[-rank], source.shape[3:]
    options = source.reshape(len(source), 1, *(1,) * (places.ndim - 2), count, *own)
    options = np.moveaxis(options, -rank, -1)
    chosen = places.reshape(*places.shape, *(1,) * rank)
    return _take_along_axis(options, np.clip(chosen, 0, count - 1), -1)[..., 0]


def _take_along_axis(options: Any, places: Any, axis: int) -> Any:
    assert axis == -1
    if not isinstance(places, Tracer):
        return moved(lambda entries: np.take_along_axis(entries, places, axis), options)
    # Each lane has places of its own, so every option is looked at.
    is_chosen = places[..., None] == np.arange(options.shape[-1])
    return np.where(is_chosen, options[..., None, :], 0).sum(-1)


def _cumsum(x: Tracer, axis: int) -> Any:
    assert axis == -1
    if (run := x.shape[-1]) <= min(MOST_CELLS, len(x.laid.cells)):
        return stacked(list(accumulate(unstacked(x))))
    return Tracer(Laid(x.shape, [streams.cumulative(x.stream, x.size, run)]))


def _softmax(x: Tracer, axis: int) -> Any:
    assert axis == -1
    # The shift changes no value, and rounding it keeps it out of the gradient.
    weights = np.exp(x - np.floor(x.max(-1))[..., None])
    return weights / weights.sum(-1)[..., None]


def _sort(x: Tracer, axis: int) -> Tracer:
    def pull_back(_: int, adjoint: Array, __: Array, values: Array) -> Array:
        return np.take_along_axis(adjoint, values.argsort(axis).argsort(axis), axis)

    return by_numpy(partial(np.sort, axis=axis), pull_back, [x], x.shape)


def _join(*vectors: Any) -> Tracer:
    def join(*parts: Array) -> Array:
        lead = np.broadcast_shapes(*(part.shape[:-1] for part in parts))
        return np.concatenate([np.broadcast_to(p, (*lead, p.shape[-1])) for p in parts], axis=-1)

    return moved(join, *vectors)


def _sum_by(x: Tracer, owners: Array, size: int) -> Tracer:
    return Tracer(Laid((1, 1, size), [streams.scatter(size, [(x.stream, owners)])]))


def _scan(*inputs: Any, recurrence: Recurrence) -> Tracer:
    stream = loop_of(recurrence, [laid_out(each).in_cells(1).cells[0] for each in inputs])
    places = [streams.as_array(stream.data.places(k)) for k in range(recurrence.shown)]
    shown = streams.take(stream, np.concatenate([own[recurrence.steps] for own in places]))
    return Tracer(Laid((1, 1, recurrence.shown, len(recurrence.steps)), [shown]))


def loop_of(recurrence: Recurrence, inputs: Sequence[Stream]) -> Stream:
    """Returns the stream of all a recurrence's values. Known numbers are folded into its body."""
    is_known = [each.is_constant and each.length == 1 for each in inputs]
    given = variables("given", len(inputs))
    earlier = variables("earlier", len(recurrence.earlier))
    own = [a if known else b for a, b, known in zip(inputs, given, is_known, strict=True)]
    values = recurrence.step(NUMPY, *([Tracer(Laid((), [s])) for s in e] for e in (own, earlier)))
    loop = Loop(
        recurrence.length,
        [each for each, known in zip(given, is_known, strict=True) if not known],
        [Earlier(each, *where) for each, where in zip(earlier, recurrence.earlier, strict=True)],
        [value.stream for value in values],
    )
    return loop.over([each for each, known in zip(inputs, is_known, strict=True) if not known])


def _diff(x: Tracer, append: float | None = None) -> Any:
    x = x if append is None else _join(x, np.array([append]))
    return x[..., 1:] - x[..., :-1] if x.shape[-1] > 1 else np.zeros((*x.shape[:-1], 0))


def _moving(function: Callable[..., Array]) -> Callable[..., Tracer]:
    return lambda x, *given, **options: moved(lambda a: function(a, *given, **options), x)


RULES |= {name: partial(mapped, function) for name, function in _ELEMENTWISE.items()}
RULES |= {f.__name__: _moving(f) for f in (np.expand_dims, np.swapaxes, np.moveaxis, np.diagonal)}
RULES |= {
    "take_along_axis": _take_along_axis,
    "sum": Tracer.sum,
    "min": Tracer.min,
    "max": Tracer.max,
    "size": lambda x: x.size,
    "ones_like": lambda x: np.ones(x.shape),
    "triu": lambda x, k: np.where(np.triu(np.ones(x.shape[-2:]), k), x, 0),
    "vecdot": lambda a, b: (a * b).sum(-1),
    "betaln": _log_beta,
    "patched": lambda values, places, compute, *own: np.where(places, compute(*own), values),
    "log_gamma_tail": _by_differences(NUMPY.log_gamma_tail),
    "log_beta_cdf": _by_differences(NUMPY.log_beta_cdf),
    "stacked": lambda *values, axis: stacked(values, axis),
    "join": _join,
    "sum_by": _sum_by,
    "gather": _gather,
    "cumsum": _cumsum,
    "softmax": _softmax,
    "sort": _sort,
    "diff": _diff,
    "scan": _scan,
    "dot_last": linear.dot_last,
    "cholesky": linear.cholesky,
    "solve": linear.solve,
    "whitened": linear.whitened,
}
