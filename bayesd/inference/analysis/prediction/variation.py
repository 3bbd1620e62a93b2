"""How the rows' values would vary from group to group, in terms of standard normal scores.

A normal effect is its centre plus its scale times a `Score`, and any other is a `Quantile` of its
population at one. What stays linear in the scores is normal, with a known mean and loadings.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import override

from bayesd.inference.analysis.prediction.groups import Key, key_of
from bayesd.inference.analysis.prediction.levels import GroupSource, LevelReader
from bayesd.inference.arrays import Shape
from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.nodes import (
    Apply,
    Codes,
    Matches,
    Node,
    Parameter,
    constant,
    walk,
    walk_rows,
)
from bayesd.inference.model.laws import Law
from bayesd.inference.model.model import Variable

_ADDITIVE = (
    *("+", "-", "negative", "stack", "join", "sum", "cumsum"),
    *("select", "part", "expand", "reshape", "swap"),
)


@dataclass(frozen=True, eq=False, repr=False)
class Score(Parameter):
    """A standard normal number of a new group. It has no draws, and must be integrated out."""

    grouping: str


@dataclass(frozen=True, eq=False, repr=False)
class Quantile(Node):
    """An effect that is not normal. Its operands are its law's, and then its score."""

    name: str
    template: Law

    @property
    def law(self) -> Law:
        """Its population, with the operands as they are now."""
        current = dict(zip(self.template.nodes, self.operands, strict=False))
        return self.template.changed(lambda node, _: current[node])


def rebuilt(node: Node, operands: Sequence[Node]) -> Node:
    """Returns the node on other operands, with rows and draws only if they have them."""
    if (operands := tuple(operands)) == node.operands:
        return node
    varies = any(operand.varies for operand in operands)
    return replace(node, operands=operands, rows=algebra.common_rows(operands), varies=varies)


class Regrouping(LevelReader):
    """Puts typical groups, or the scores of new ones, in place of the fitted rows' own groups.

    Calling it raises `InputError` if the model has no such groups.
    """

    def __init__(self, source: GroupSource) -> None:
        super().__init__(source)
        self._new: dict[Node, Node] = {}
        self._members: dict[str, dict[Key, Node]] = {}

    @override
    def __call__(self, output: Node) -> Node:
        new = self._new
        for node in walk_rows([output]):
            if node not in new:
                new[node] = self._regrouped(node) if node.rows else node
        return new[output]

    def _regrouped(self, node: Node) -> Node:
        match node:
            case Apply("gather", operands=(vector, Codes() as codes)):
                if self._source.groups.of(codes) != "fitted":
                    return self._at_new_level(vector, codes)
        return rebuilt(node, [self._new[operand] for operand in node.operands])

    @override
    def _drawn(self, variable: Variable, codes: Codes) -> Node:
        if variable.ordered:
            raise self._unseen(codes, f"'{variable.name}' is ordered, which has no average here")
        key, shape = key_of(codes), variable.node.shape[1:]
        score = partial(Score, f"\0{variable.name}", ":".join(variable.columns))
        own = value = _at_scores(variable.name, self._prior(variable, codes), shape, score)
        # A row may be a member of one group twice, and then has the same effect twice.
        members = self._members.setdefault(variable.name, {})
        for other, effect in reversed(members.items()):
            if len(self._source.groups.read([*key, *other])) == 2 * len(key):
                tests: list[Node] = [
                    Matches(pair, None, rows=codes.rows) for pair in zip(key, other, strict=True)
                ]
                is_same = algebra.pad(reduce(partial(apply, "and"), tests), len(shape))
                value = apply("where", is_same, effect, value)
        members[key] = own
        return value


def _at_scores(name: str, law: Law, shape: Shape, score: Callable[[], Score]) -> Node:
    traits, places = law.traits, range(math.prod(shape))
    if not (traits.gaussian and traits.location_scale):
        if law.event or not shape:
            return _quantile(name, law, shape, score())
        entries = [_quantile(name, _entry(law, shape, k), (), score()) for k in places]
        return algebra.reshape(algebra.stack(entries), shape)
    scores = [score() for _ in places]
    standard = algebra.reshape(algebra.stack(scores), shape) if shape else scores[0]
    centre, scale = (algebra.pad(node, len(shape)) for node in law.nodes)
    if law.event:
        across = algebra.reshape(standard, (*shape[:-1], 1, shape[-1]))
        spread = algebra.reduce("sum", _broadcasting("*", scale, across), 1)
    else:
        spread = _broadcasting("*", scale, standard)
    value = _broadcasting("+", centre, spread)
    return apply("exp", value) if traits.of_log else value


def _quantile(name: str, law: Law, shape: Shape, score: Score) -> Quantile:
    operands, rows = (*law.nodes, score), algebra.common_rows(law.nodes)
    return Quantile(name, law, shape=shape, rows=rows, operands=operands, varies=True)


def _entry(law: Law, shape: Shape, place: int) -> Law:
    """The law of one of several independent numbers."""

    def argument(node: Node, rank: int) -> Node:
        if node.rank == rank:
            return node
        own = node.shape[node.rank - rank :]
        flat = algebra.reshape(algebra.broadcast(node, shape + own), (math.prod(shape), *own))
        return algebra.select(flat, place, -flat.rank)

    return law.changed(argument)


def _broadcasting(operation: str, *operands: Node) -> Node:
    """Unlike `apply`, it never pairs a vector with rows of the same number."""
    rank = max(node.rank for node in operands)
    return apply(operation, *(algebra.pad(node, rank) for node in operands))


class Variation:
    """Which scores each node of a graph depends on, and whether it is linear in them."""

    def __init__(self, outputs: Iterable[Node]) -> None:
        self._scores: dict[Node, dict[Score, None]] = {}
        self._normal: set[Node] = set()
        self.add(outputs)

    def add(self, outputs: Iterable[Node]) -> None:
        """Takes in further nodes."""
        known = self._scores
        for node in walk(outputs, lambda n: n.operands if n.varies and n not in known else ()):
            if node in known:
                continue
            inner = (score for each in node.operands for score in self.scores(each))
            known[node] = {node: None} if isinstance(node, Score) else dict.fromkeys(inner)
            varying = self.varying(node)
            is_linear = varying and self.is_linear(node) and self._normal.issuperset(varying)
            if is_linear or isinstance(node, Score):
                self._normal.add(node)

    def scores(self, node: Node) -> list[Score]:
        """Returns the scores that a node depends on."""
        return list(self._scores.get(node, ()))

    def varying(self, node: Node) -> list[Node]:
        """Returns those of a node's operands that depend on any score."""
        return [each for each in node.operands if self._scores.get(each)]

    def is_normal(self, node: Node) -> bool:
        """Whether a node depends on scores, and only linearly."""
        return node in self._normal

    def is_linear(self, node: Node) -> bool:
        """Whether a node is linear in all of its `varying` operands together."""
        if not isinstance(node, Apply):
            return False
        varies = [bool(self._scores.get(each)) for each in node.operands]
        if node.operation in ("*", "dot"):
            return not all(varies)
        if node.operation in ("/", "gather"):
            return not varies[1]
        return not varies[0] if node.operation == "where" else node.operation in _ADDITIVE

    def centre(self, normal: Node) -> Node:
        """Returns the mean of a normal node."""
        found: dict[Node, Node] = {}
        for node in walk([normal], self.varying):
            operands = [found.get(each, each) for each in node.operands]
            found[node] = constant(0) if isinstance(node, Score) else rebuilt(node, operands)
        return found[normal]

    def loadings(self, normal: Node) -> dict[Score, Node]:
        """Returns what multiplies each score in a normal node."""
        return {score: self._loading(normal, score) for score in self.scores(normal)}

    def _loading(self, normal: Node, score: Score) -> Node:
        found: dict[Node, Node] = {score: constant(1)}
        for node in walk(
            [normal], lambda n: [o for o in self.varying(n) if score in self._scores[o]]
        ):
            if not isinstance(node, Apply):
                continue
            first, last = node.operands[0], node.operands[-1]
            if node.operation == "+" and (first in found) != (last in found):
                found[node] = algebra.broadcast(found.get(first) or found[last], node.shape)
                continue
            is_sum = node.operation in (*_ADDITIVE, "where")
            operands = [
                found.get(each) or (algebra.broadcast(constant(0), each.shape) if is_sum else each)
                for each in node.operands
            ]
            if node.operation == "where":
                operands[0] = first
            found[node] = rebuilt(node, operands)
        return found[normal]
