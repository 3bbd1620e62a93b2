"""Reverse-mode differentiation, as a rewrite from streams to streams."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from functools import partial

import numpy as np

from bayesd.inference.graph.flat import streams
from bayesd.inference.graph.flat.loops import Earlier, Loop, variables
from bayesd.inference.graph.flat.streams import (
    TESTS,
    Operand,
    Places,
    Routine,
    Stream,
    apply,
    where,
)

_ROOT_PI = np.sqrt(np.pi)


def gradients(output: Stream, inputs: Sequence[Stream]) -> list[Stream]:
    """Returns the gradient of a stream of length 1 in each input, as streams of their lengths.

    Whatever does not affect the output adds nothing to a gradient, even where it is undefined: the
    other branch of a `where`, say. At a tie of `minimum` or `maximum`, the first operand counts.
    A root has the slope 0 at 0, so that `sqrt(a * x * b)` has a gradient where the data x are 0.
    """
    order, moved = streams.in_order([output]), set(inputs)
    for stream in order:
        if stream.operation not in _FLAT and not moved.isdisjoint(stream.operands):
            moved.add(stream)
    whole: dict[Stream, list[Stream]] = defaultdict(list, {output: [streams.constant(1)]})
    placed: dict[Stream, list[tuple[Stream, Places]]] = defaultdict(list)

    def adjoint_of(stream: Stream) -> Stream:
        parts = [streams.scatter(stream.length, placed[stream])] if placed[stream] else []
        return streams.add([*whole[stream], *parts])

    for stream in reversed(order):
        if stream not in moved or not stream.operands or not (whole[stream] or placed[stream]):
            continue
        adjoint = adjoint_of(stream)
        if stream.operation == "take":
            placed[stream.operands[0]].append((adjoint, stream.data))
            continue
        if stream.operation == "scan":
            for operand, own in _through_loop(stream, adjoint, moved):
                whole[operand].append(own)
            continue
        for k, operand in enumerate(stream.operands):
            if operand in moved:
                whole[operand].extend(_pull_back(stream, k, adjoint))
    return [streams.at_length(adjoint_of(each), each.length) for each in inputs]


def _through_loop(
    stream: Stream, adjoint: Stream, moved: Container[Stream]
) -> Iterator[tuple[Stream, Stream]]:
    """The adjoints of a loop's moved operands, by a loop that runs the other way.

    A value's adjoint is what comes from outside, plus what each later step that read it hands back.
    """
    loop: Loop = stream.data
    outside, handed = variables("outside", len(loop.values)), variables("back", len(loop.earlier))
    totals = list(outside)
    for earlier, own in zip(loop.earlier, handed, strict=True):
        totals[earlier.value] += own
    wanted = [k for k, operand in enumerate(stream.operands) if operand in moved]
    read = [each.variable for each in loop.earlier]
    objective = streams.add(a * b for a, b in zip(totals, loop.values, strict=True))
    back = Loop(
        loop.steps,
        [*loop.given, *read, *outside],
        [Earlier(own, k, loop.earlier[k].back) for k, own in enumerate(handed)],
        gradients(objective, [*read, *(loop.given[k] for k in wanted)]),
        not loop.backward,
    )
    values = [streams.take(stream, loop.places(each.value, each.back)) for each in loop.earlier]
    adjoints = [_entries(adjoint, loop.places(k)) for k in range(len(loop.values))]
    found = back.over([*stream.operands, *values, *adjoints])
    for place, k in enumerate(wanted, len(read)):
        operand, own = stream.operands[k], streams.take(found, back.places(place))
        yield operand, streams.total(own, loop.steps) if operand.length == 1 else own


def _entries(adjoint: Stream, places: range) -> Stream:
    """Most of a loop's values are read either whole or not at all, which needs no scatter."""
    if adjoint.operation == "scatter" and all(
        isinstance(own, range) and (len(own), own.step) == (len(places), places.step)
        for own in adjoint.data
    ):
        pairs = list(zip(adjoint.operands, adjoint.data, strict=True))
        if all(own == places or (own.start - places.start) % places.step for _, own in pairs):
            return streams.add(part for part, own in pairs if own == places)
    return streams.take(adjoint, places)


def _pull_back(stream: Stream, k: int, adjoint: Stream) -> Iterator[Stream]:
    """What a stream's adjoint adds to that of its k-th operand."""
    operand, length = stream.operands[k], stream.length
    match stream.operation:
        case "sum":
            yield adjoint
            return
        case "product":
            yield streams.product(stream.data.T, adjoint)
            return
        case "cumulative":
            run, backward = stream.data
            yield streams.cumulative(adjoint, length, run, backward=not backward)
            return
        case "call":
            routine = Routine(partial(stream.data.pull_back, k))
            known = [streams.at_length(adjoint, length), stream, *stream.operands]
            yield streams.call(routine, known, operand.length)
            return
        case "scatter":
            own, length = streams.take(adjoint, stream.data[k]), len(stream.data[k])
        case "where":
            if not k:
                return
            own = _only(adjoint, stream.operands[0], holds=k == 1)
        case "minimum" | "maximum":
            first, second = stream.operands
            is_second = second < first if stream.operation == "minimum" else first < second
            own = _only(adjoint, is_second, holds=k == 1)
        case _:
            own = _chain(adjoint, _PARTIALS[stream.operation][k](stream, *stream.operands))
    yield streams.total(own, length) if operand.length == 1 else own


def _only(adjoint: Stream, test: Stream, *, holds: bool) -> Stream:
    return where(test, adjoint, 0) if holds else where(test, 0, adjoint)


def _chain(adjoint: Stream, derivative: Operand) -> Stream:
    """Their product, in which a zero adjoint, or a fixed zero, outweighs an undefined factor."""
    if not isinstance(derivative, Stream):
        return adjoint * derivative
    for fixed, other in ((adjoint, derivative), (derivative, adjoint)):
        if fixed.is_constant and np.isfinite(fixed.data).all():
            return fixed * other if fixed.data.all() else apply("chain", fixed, other)
    return apply("chain", adjoint, derivative)


def _hazard(log_cdf: Stream, x: Stream) -> Stream:
    """The normal density over its CDF. In the left tail, their logs would cancel."""
    left = np.sqrt(2 / np.pi) / apply("erfcx_of_positive", apply("abs", x) * np.sqrt(0.5))
    right = apply("exp", x * -0.5 * x - log_cdf) * (1 / np.sqrt(2 * np.pi))
    return where(x < 0, left, right)


def _erfcx_slope(value: Stream, x: Stream) -> Stream:
    """For a large x the exact form cancels, and the asymptotic series holds."""
    inverse = 1 / x
    return where(x > 1000, value * inverse * (inverse * inverse - 1), 2 * x * value - 2 / _ROOT_PI)


def _power_slope(base: Stream, exponent: Stream) -> Stream:
    slope = apply("chain", exponent, apply("^", base, exponent - 1))
    return where(apply("and", apply("==", base, 0), exponent < 1), 0, slope)


def _share(result: Stream, term: Stream) -> Stream:
    """Of a term in a `logaddexp`. One of -inf has none, even if the other is -inf too."""
    return where(term > -np.inf, apply("exp", term - result), 0)


_FLAT = (*TESTS, "floor")
# For each operand: the partial derivative, from the result and the operands.
_PARTIALS: dict[str, tuple[Callable[..., Operand], ...]] = {
    "+": (lambda *_: 1, lambda *_: 1),
    "-": (lambda *_: 1, lambda *_: -1),
    "*": (lambda _, __, b: b, lambda _, a, __: a),
    "/": (lambda _, __, b: 1 / b, lambda y, _, b: -y * (1 / b)),
    "^": (
        lambda _, a, b: _power_slope(a, b),
        lambda y, a, _: apply("chain", y, apply("log", a)),
    ),
    "negative": (lambda *_: -1,),
    "abs": (lambda _, x: (x > 0) - (x < 0),),
    "sqrt": (lambda y, _: where(y, 0.5 / y, 0),),
    "exp": (lambda y, _: y,),
    "expm1": (lambda _, x: apply("exp", x),),
    "log": (lambda _, x: 1 / x,),
    "log1p": (lambda _, x: 1 / (1 + x),),
    "logaddexp": (lambda y, a, _: _share(y, a), lambda y, _, b: _share(y, b)),
    "softplus": (lambda _, x: apply("invlogit", x),),
    "invlogit": (lambda y, x: y * apply("invlogit", -x),),
    "sin": (lambda _, x: apply("cos", x),),
    "cos": (lambda _, x: -apply("sin", x),),
    "tanh": (lambda _, x: 4 * apply("invlogit", 2 * x) * apply("invlogit", -(2 * x)),),
    "arctan": (lambda _, x: 1 / (1 + x * x),),
    "arctan2": (lambda _, a, b: b / (a * a + b * b), lambda _, a, b: -a / (a * a + b * b)),
    "erf": (lambda _, x: apply("exp", -(x * x)) * (2 / _ROOT_PI),),
    **dict.fromkeys(["erfcx", "erfcx_of_positive"], (_erfcx_slope,)),
    "log_ndtr": (_hazard,),
    "log_gamma": (lambda _, x: apply("digamma", x),),
    "gammaln": (lambda _, x: apply("psi", x),),
}
