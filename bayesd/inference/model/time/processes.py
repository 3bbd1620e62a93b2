"""Gaussian processes in discrete time: stationary ARMA, and random walks of order 1 and 2.

Each is a moving average of an autoregression (Hamilton 1994, section 13.1). Its state is the
autoregression's latest values, the newest first.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.nodes import Node, constant

MOST_ORDER = 14
ZERO, ONE = constant(0), constant(1)

type State = list[Node]


def combined(weights: Iterable[Node], values: Iterable[Node]) -> Node:
    """Returns the sum of their products, as far as both go, and without those known to be zero."""
    pairs = zip(weights, values, strict=False)
    return algebra.add(
        [apply("*", *pair) for pair in pairs if not any(algebra.is_number(n, 0) for n in pair)]
    )


def from_partials(partials: Sequence[Node]) -> list[Node]:
    """Returns an autoregression's coefficients, from its partial autocorrelations.

    By the Durbin-Levinson recursion, which maps the cube (-1, 1)^p onto the stationary ones.
    """
    found: list[Node] = []
    for partial in partials:
        pairs = zip(found, found[::-1], strict=True)
        found = [*(apply("-", own, apply("*", partial, other)) for own, other in pairs), partial]
    return found


class Conditional(NamedTuple):
    """A value given those before it: their weights, the newest first, and the sd that is left."""

    weights: Sequence[Node]
    sd: Node


@dataclass(frozen=True, eq=False)
class Process:
    """One process. Each of its nodes is one number, which may differ from step to step."""

    scale: Node
    """The sd of an innovation."""
    ar: tuple[Node, ...] = ()
    ma: tuple[Node, ...] = ()
    start: tuple[Node, ...] = ()
    """For a walk, the sds of its first level and of any first slope. Any other is stationary."""

    @classmethod
    def walk(cls, scale: Node, start: Sequence[Node]) -> Self:
        """Returns the random walk of the order that `start` has entries."""
        return cls(scale, tuple(map(constant, [2, -1] if start[1:] else [1])), (), tuple(start))

    @property
    def size(self) -> int:
        """The number of entries in its state."""
        return max(len(self.ar), len(self.ma) + 1)

    @property
    def nodes(self) -> list[Node]:
        """All its arguments."""
        return [self.scale, *self.ar, *self.ma, *self.start]

    def changed(self, change: Callable[[Node], Node]) -> Self:
        """Returns the process with a function applied to each argument."""
        ar, ma, start = (tuple(map(change, own)) for own in (self.ar, self.ma, self.start))
        return type(self)(change(self.scale), ar, ma, start)

    @property
    def loadings(self) -> State:
        """What each entry of the state adds to the process's value."""
        return [ONE, *self.ma, *[ZERO] * self.size][: self.size]

    def advanced(self, state: State) -> State:
        """Returns the next state, before its innovation is added to the first entry."""
        return [combined(self.ar, state), *state[:-1]]

    def pulled_back(self, adjoint: State) -> State:
        """Returns the transpose of `advanced`, applied to a vector."""
        pairs = zip([*self.ar, *[ZERO] * self.size], [*adjoint[1:], ZERO], strict=False)
        return [apply("+", combined([weight], adjoint), later) for weight, later in pairs]

    @cached_property
    def conditionals(self) -> list[Conditional]:
        """Of the autoregression's first value, its second, and so on. The last holds from then on.

        Where a process that should be stationary is not, an sd is NaN.
        """
        found = [Conditional(self.ar, self.scale)]
        if self.start:
            return [*(Conditional([ONE] * k, sd) for k, sd in enumerate(self.start)), *found]
        while found[0].weights:
            (*weights, partial), sd = found[0]
            left = apply("-", 1, apply("square", partial))
            pairs = zip(weights, weights[::-1], strict=True)
            fewer = [apply("/", apply("+", a, apply("*", partial, b)), left) for a, b in pairs]
            found.insert(0, Conditional(fewer, apply("/", sd, apply("sqrt", left))))
        return found

    def first_state(self, noise: Sequence[Node]) -> State:
        """Returns the state at a series' first step, from `size` standard normal numbers."""
        state: State = []
        for k, shock in enumerate(noise):
            weights, sd = self.conditionals[min(k, len(self.ar))]
            state.insert(0, combined([*weights, sd], [*state[: len(weights)], shock]))
        return state

    @cached_property
    def first_root(self) -> list[State]:
        """The columns of a root of the first state's covariance."""
        places = range(self.size)
        return [self.first_state([ONE if j == k else ZERO for j in places]) for k in places]

    @property
    def variance(self) -> Node:
        """That of its first value, and so of every value if it is stationary."""
        root = [combined(self.loadings, column) for column in self.first_root]
        return combined(root, root)
