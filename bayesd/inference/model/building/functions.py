"""The functions that an expression may call."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.nodes import GraphError, Node, constant


@dataclass(frozen=True)
class Function:
    """One form of a function: what builds its node, and how many arguments it takes."""

    build: Callable[..., Node]
    arguments: int = 1
    reduces: bool = False
    """Whether it reads whole columns rather than one row at a time."""


def _mean(x: Node) -> Node:
    return apply("/", algebra.reduce("sum", x), x.size)


def _sd(x: Node) -> Node:
    squares = algebra.reduce("sum", apply("square", apply("-", x, _mean(x))))
    return apply("sqrt", apply("/", squares, x.size - 1))


def _along_vector(operation: str, x: Node) -> Node:
    if not x.rank:
        raise GraphError(f"{operation} needs a vector, such as [0, a, b], not {x.describe()}.")
    return algebra.along_last(operation, x)


def _stationary(transitions: Node) -> Node:
    states = algebra.side_of(transitions)
    factors = {-1: transitions.factors[-2]} if -2 in transitions.factors else {}
    shape = transitions.shape[:-1]
    return algebra.operate("stationary", [transitions], shape, factors, states=states)


def _diag(x: Node) -> Node:
    """A vector as a diagonal matrix, or a matrix's diagonal."""
    if x.rank != 1:
        return algebra.diagonal(x)
    places = constant(np.arange(x.size))
    return apply("*", x, apply("==", algebra.append_axis(places), places))


def _transpose(x: Node) -> Node:
    if x.rank != 2:
        raise GraphError(f"transpose needs a matrix, not {x.describe()}.")
    return algebra.swap(x)


def _invprobit(x: Node) -> Node:
    """By way of the log odds, which keep their digits in both tails, for Bernoulli to use."""
    sign = apply("where", apply("<", x, 0), -1, 1)
    z = apply("*", apply("*", sign, x), 0.5**0.5)
    log_tail = apply("-", apply("log", apply("/", apply("erfcx", z), 2)), apply("square", z))
    log_rest = apply("log1p", apply("negative", apply("exp", log_tail)))
    return apply("invlogit", apply("*", sign, apply("-", log_rest, log_tail)))


def _invcloglog(x: Node) -> Node:
    hazard = apply("exp", x)
    log_p = apply("log", apply("negative", apply("expm1", apply("negative", hazard))))
    return apply("invlogit", apply("+", hazard, log_p))


def _invcauchit(x: Node) -> Node:
    """By way of the log odds too. Its tails are arctangents of exp(±asinh(x))."""
    root = apply("sqrt", apply("+", 1, apply("square", x)))
    sides = [apply("+", 1, apply(sign, root, x)) for sign in "+-"]
    logs = [apply("log", apply("inv_tan_half", apply("/", *own))) for own in (sides, sides[::-1])]
    return apply("invlogit", apply("-", *logs))


def _log(x: Node, base: Node | float) -> Node:
    return apply("/", apply("log", x), apply("log", base))


def _folded(operation: str, *operands: Node) -> Node:
    return reduce(partial(apply, operation), operands)


_ELEMENTWISE = (
    *("exp", "expm1", "log10", "log1p", "sqrt", "abs", "sin", "cos", "tanh"),
    *("logit", "invlogit", "softplus", "gammaln", "tan_half", "inv_tan_half"),
)

# A name with two entries has two forms, told apart by the number of arguments.
FUNCTIONS: dict[str, list[Function]] = {
    **{name: [Function(partial(apply, name))] for name in _ELEMENTWISE},
    "log": [Function(partial(apply, "log")), Function(_log, 2)],
    "log2": [Function(partial(_log, base=2))],
    "I": [Function(lambda x: x)],
    "pmin": [Function(partial(_folded, "minimum"), count) for count in range(2, 7)],
    "pmax": [Function(partial(_folded, "maximum"), count) for count in range(2, 7)],
    "invprobit": [Function(_invprobit)],
    "invcloglog": [Function(_invcloglog)],
    "invcauchit": [Function(_invcauchit)],
    "where": [Function(partial(apply, "where"), 3)],
    "softmax": [Function(partial(_along_vector, "softmax"))],
    "sum": [Function(partial(algebra.reduce, "sum"), reduces=True)],
    "mean": [Function(_mean, reduces=True)],
    "sd": [Function(_sd, reduces=True)],
    "min": [
        Function(partial(algebra.reduce, "min"), reduces=True),
        Function(partial(apply, "minimum"), 2),
    ],
    "max": [
        Function(partial(algebra.reduce, "max"), reduces=True),
        Function(partial(apply, "maximum"), 2),
    ],
    "cumsum": [Function(partial(_along_vector, "cumsum"), reduces=True)],
    "stationary": [Function(_stationary, reduces=True)],
    "cholesky": [Function(algebra.cholesky, reduces=True)],
    "diag": [Function(_diag, reduces=True)],
    "transpose": [Function(_transpose, reduces=True)],
}

# What R and Stan call them.
SYNONYMS = {
    "ifelse": "where",
    "plogis": "invlogit",
    "inv_logit": "invlogit",
    "qlogis": "logit",
    "pnorm": "invprobit",
    "Phi": "invprobit",
    "lgamma": "gammaln",
}
KEYWORDS = {"where": ("test", "yes", "no"), "log": ("x", "base")}
