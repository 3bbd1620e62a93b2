"""Reads the terms of `target +=` as minus a weighted sum of squares, and a rest."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.compaction import separate
from bayesd.inference.graph.evaluator import from_data
from bayesd.inference.graph.nodes import Apply, Node, Parameter, are_alike, constant, rewrite, walk
from bayesd.inference.model.model import Model
from bayesd.inference.structure.affine import REARRANGING

_NEVER_NEGATIVE = ("square", "exp", "abs", "sqrt", "invlogit", "softplus")
# Operations whose result has the sign of their operands, if those agree.
_KEEP_SIGN = ("+", "sum", *REARRANGING)


@dataclass(frozen=True)
class Summand:
    """A part of the log density: the total of `value` times or over some factors, `copies` times.

    The copies make up for rows and entries that it was broadcast to as a part of a sum.
    """

    value: Node
    factors: tuple[tuple[str, Node], ...] = ()
    """Each with its operation, "*" or "/"."""
    copies: float = 1

    @property
    def node(self) -> Node:
        """What it adds to the log density, not yet summed over its rows and entries."""
        scaled = reduce(lambda node, by: apply(by[0], node, by[1]), self.factors, self.value)
        return apply("*", scaled, self.copies)

    @property
    def base(self) -> Node | None:
        """The node that `value` is the square of, or None."""
        return _base(self.value)

    def is_penalty(self, model: Model) -> bool:
        """Whether it is a square with a weight that cannot be positive in any draw."""
        return bool(self.base) and np.prod([_sign(by, model) for _, by in self.factors]) < 0

    def residual(self) -> Node:
        """Returns the node r for which a penalty is -r^2 / 2."""
        residual = self.base
        assert residual
        for operation, factor in self.factors:
            for part in filter(None, separate(factor)):
                residual = apply(operation, residual, apply("sqrt", apply("abs", part)))
        return apply("*", residual, np.sqrt(2 * self.copies))


def summands_of(potential: Node) -> Iterator[Summand]:
    """Yields summands whose totals add up to a term's, with each square that it holds apart."""
    [potential] = rewrite([potential], _as_square)
    squares: dict[Node, int] = {}  # For each node that leads to any: the entries that are squared.
    for node in walk([potential], _linear_operands):
        inner = [squares[operand] for operand in _linear_operands(node) if operand in squares]
        if inner or (node.varies and _base(node)):
            squares[node] = max(inner, default=node.entries)
    minus = ("*", constant(-1))
    pending: list[tuple[Node, tuple[tuple[str, Node], ...], float]]
    pending = [(potential, (), potential.entries)]
    while pending:
        node, factors, entries = pending.pop()
        operands = _linear_operands(node) if node in squares else ()
        first, last = (*operands, node)[0], (node, *operands)[-1]
        match _operation(node) if operands else "":
            case "+":
                pending += [(last, factors, entries), (first, factors, entries)]
            case "-":
                pending += [(last, (*factors, minus), entries), (first, factors, entries)]
            case "negative":
                pending.append((first, (*factors, minus), entries))
            case "*":
                other, own = sorted((first, last), key=lambda each: squares.get(each, 0))
                pending.append((own, (*factors, ("*", other)), entries))
            case "/":
                pending.append((first, (*factors, ("/", node.operands[1])), entries))
            case "sum" if not any(factor.rows or factor.rank for _, factor in factors):
                pending.append((first, factors, entries * first.size / node.size))
            case _:
                yield Summand(node, factors, entries / Summand(node, factors).node.entries)


def _operation(node: Node) -> str:
    return node.operation if isinstance(node, Apply) else ""


def _base(node: Node) -> Node | None:
    return node.operands[0] if _operation(node) == "square" else None


def _as_square(node: Node) -> Node:
    """Writes `x * x`, `-x * x` and `c * x * x` with a square."""
    if _operation(node) != "*" or not node.operands[1].varies:
        return node
    left, x = node.operands
    if are_alike(left, x):
        return apply("square", x)
    if _operation(left) in ("*", "negative") and are_alike(left.operands[-1], x):
        return apply(_operation(left), *left.operands[:-1], apply("square", x))
    return node


def _linear_operands(node: Node) -> Sequence[Node]:
    """The operands through which a square would keep a plain weight in the node's total."""
    if not isinstance(node, Apply) or not node.varies:
        return ()
    if node.operation in ("+", "-", "negative", "*", "sum"):
        return node.operands
    return node.operands[:1] if node.operation == "/" else ()


def _sign(root: Node, model: Model) -> int:
    """1 if no entry can be negative in any draw, -1 if none can be positive, and else 0."""
    signs: dict[Node, int] = {}
    for node in walk([root], lambda n: n.operands if n.varies else ()):
        operation = _operation(node)
        inner = [signs[operand] for operand in node.operands] if node.varies else []
        if not node.varies:
            value = from_data(node, model.table)
            sign = 1 if (value >= 0).all() else -1 if (value <= 0).all() else 0
            signs[node] = sign if np.isfinite(value).all() else 0
        elif isinstance(node, Parameter):
            lower = model.variables[node.name].prior.bounds()[0]
            signs[node] = int(lower is not None and not lower.varies and _sign(lower, model) > 0)
        elif operation in _NEVER_NEGATIVE:
            signs[node] = 1
        elif operation in ("*", "/"):
            signs[node] = inner[0] * inner[1]
        elif operation == "negative":
            signs[node] = -inner[0]
        elif operation in ("gather", "^"):
            signs[node] = int(inner[0] > 0)
        else:
            signs[node] = inner[0] if operation in _KEEP_SIGN and len(set(inner)) == 1 else 0
    return signs[root]
