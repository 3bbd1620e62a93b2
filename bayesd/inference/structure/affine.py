"""Expands a node that is affine in some parameters into a sum of terms.

A term is value * factors * coefficient. The value comes from the data. The coefficient is one entry
of the latent parameters, or 1. The factors are entries of nodes that depend on the hyperparameters
only, such as `tau` in `tau * z[group]`, or one over a scale.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.graph import algebra
from bayesd.inference.graph.compaction import merge_rows, separate
from bayesd.inference.graph.evaluator import from_data, whole
from bayesd.inference.graph.nodes import Across, Apply, Node, Parameter, constant, walk
from bayesd.inference.graph.operations import NUMPY, OPERATIONS
from bayesd.inference.model.target import Declined
from bayesd.inference.tables.table import Table

REARRANGING = ("select", "part", "expand", "reshape", "swap", "stack", "join")
# Terms times entries; past this, the expansion would take gigabytes.
_MOST_CELLS = 2e8
_MOST_TERMS = 20_000


class TooLarge(Declined):
    """The Gaussian structure is there, but using it would cost more than it saves."""

    def __init__(self) -> None:
        super().__init__("it would have taken too long")


@dataclass(frozen=True)
class Term:
    """One product of a value from the data, some factors, and a latent entry or 1.

    Each array broadcasts to (rows, *shape), and stays small where it is the same throughout.
    """

    column: Array
    """The coefficient's place among the latent entries; one past the last stands for 1."""
    value: Array
    factors: tuple[Array, ...] = ()
    """Places among `Expansion.factors`, counted from 1; 0 stands for 1."""

    def map(self, change: Callable[[Array], Array]) -> "Term":
        """Returns the term with a function applied to each of its arrays."""
        return Term(change(self.column), change(self.value), tuple(map(change, self.factors)))

    def times(self, other: "Term") -> "Term":
        """Returns the product with another term, which must have no latent coefficient."""
        return Term(self.column, _product(self.value, other.value), self.factors + other.factors)


def _product(a: Array, b: Array) -> Array:
    """Multiplies two arrays, with no copy of a large one that is multiplied by 1."""
    small, large = sorted((a, b), key=np.size)
    return large if (small == 1).all() and large.shape == np.broadcast(a, b).shape else a * b


class Expansion:
    """Expands nodes into terms, over one numbering of the latent entries and of the factors.

    `slices` has each latent parameter's places among the `size` entries.
    """

    def __init__(self, table: Table, latent: Sequence[Parameter]) -> None:
        self._table = table
        self.slices: dict[str, slice] = {}
        self.size = 0
        for parameter in latent:
            self.slices[parameter.name] = slice(self.size, self.size + parameter.size)
            self.size += parameter.size
        sizes = np.array([parameter.size for parameter in latent], dtype=int)
        self.owners = np.repeat(np.arange(len(latent)), sizes)
        """For each latent entry, the number of its parameter."""
        self.factors: list[Node] = []
        """Nodes with no rows. Their entries, end to end, are what terms refer to."""
        self._entries = 1
        self._places: dict[tuple[Node, bool, int], Array] = {}

    def terms(self, node: Node, at: Array | None = None) -> list[Term]:
        """Returns terms that add up to a node, in the rows `at` or else in all.

        The node must be affine in the latent parameters, as `find_latent_gaussian` makes sure. New
        factors are appended to `factors`. Raises `TooLarge` if there would be too many terms.
        """
        latent: set[Node] = set()
        for each in walk([node], lambda n: n.operands if n.varies else ()):
            own = isinstance(each, Parameter) and each.name in self.slices
            if own or not latent.isdisjoint(each.operands):
                latent.add(each)
        expanded: dict[Node, list[Term]] = {}
        for each in walk([node], lambda n: _expanded_operands(n, latent)):
            found = expanded[each] = self._expand(each, latent, expanded, at)
            if len(found) > _MOST_TERMS or len(found) * (each.rows or 1) * each.size > _MOST_CELLS:
                raise TooLarge
        return expanded[node]

    def _expand(
        self, node: Node, latent: set[Node], done: Mapping[Node, list[Term]], at: Array | None
    ) -> list[Term]:
        if isinstance(node, Parameter) and node in latent:
            place = self.slices[node.name]
            columns = np.arange(place.start, place.stop).reshape(1, *node.shape)
            return [Term(columns, np.ones((1,) * columns.ndim))]
        if isinstance(node, Across) and node in latent:  # Its rows become the first axis.
            return [term.map(lambda a: a[None]) for term in self.terms(node.operands[0], node.at)]
        inner = _expanded_operands(node, latent)
        if not inner:
            return [self._coefficient(node, at)]
        assert isinstance(node, Apply)
        first, last = node.operands[0], node.operands[-1]
        match node.operation:
            case "+":
                return done[first] + done[last]
            case "-":
                return done[first] + _negated(done[last])
            case "negative":
                return _negated(done[first])
            case "*" | "/":
                other = last if inner[0] is first else first
                by = self._coefficient(other, at, inverted=node.operation == "/")
                return [term.times(by) for term in done[inner[0]]]
            case "where":
                test = from_data(first, self._table, at) != 0
                sides = zip((test, ~test), node.operands[1:], strict=True)
                return [
                    Term(t.column, np.where(on, t.value, 0), t.factors)
                    for on, side in sides
                    for t in done[side]
                ]
            case "gather":
                places = from_data(last, self._table, at).astype(np.intp)
                return [term.map(lambda a: _gathered(a, places)) for term in done[first]]
            case "sum":
                terms = done[first]
                for axis in node.options["axes"][::-1]:
                    terms = _summed(terms, -1, first.shape[axis])
                return terms
            case "cumsum":
                ones = constant(np.triu(np.ones((node.shape[-1],) * 2)))
                return self._dot(first, ones, first, done[first], at)
            case "dot":
                return self._dot(first, last, inner[0], done[inner[0]], at)
        return self._rearranged(node, [done[operand] for operand in node.operands])

    def _dot(
        self, left: Node, right: Node, inner: Node, terms: list[Term], at: Array | None
    ) -> list[Term]:
        def as_left(a: Array) -> Array:
            return a[..., None] if right.rank == 2 else a

        def as_right(a: Array) -> Array:
            return a.reshape(1, *(1,) * (left.rank - 1), *a.shape[1:])

        other, own_form, other_form = (
            (right, as_left, as_right) if inner is left else (left, as_right, as_left)
        )
        by = self._coefficient(other, at).map(other_form)
        return _summed(
            [term.map(own_form).times(by) for term in terms], -right.rank, right.shape[0]
        )

    def _rearranged(self, node: Apply, operands: Sequence[list[Term]]) -> list[Term]:
        """An operation that only moves entries is applied to the terms' own arrays."""

        def move(arrays: Sequence[object]) -> Array:
            pairs = zip(map(np.asarray, arrays), node.operands, strict=True)
            full = [
                np.broadcast_to(a, (a.shape[0] if a.ndim else 1, *o.shape))[:, None]
                for a, o in pairs
            ]
            moved = OPERATIONS[node.operation](NUMPY, *full, **node.options)[:, 0]
            return np.asarray(moved, dtype=np.result_type(*full))

        nothing = Term(np.array(self.size), np.array(0.0))
        return [
            Term(
                move([term.column for term in layer]),
                move([term.value for term in layer]),
                tuple(map(move, zip_longest(*(term.factors for term in layer), fillvalue=0))),
            )
            for layer in zip_longest(*operands, fillvalue=nothing)
        ]

    def _coefficient(self, node: Node, at: Array | None, *, inverted: bool = False) -> Term:
        """A node that is free of the latent parameters, or one over it, as one term."""
        fixed, varying = separate(node)
        value = from_data(fixed, self._table, at)
        value = value.reshape(len(value), *(1,) * (node.rank + 1 - value.ndim), *value.shape[1:])
        factors = (self._register(varying, at, inverted),) if varying else ()
        return Term(
            np.full((1,) * value.ndim, self.size), 1 / value if inverted else value, factors
        )

    def _register(self, node: Node, at: Array | None, inverted: bool) -> Array:
        key = (node, inverted, id(at) if node.rows else 0)
        if key not in self._places:
            merged = merge_rows([node], self._table) if node.rows else None
            entries = whole(node, self._table, merged.at if merged else None)
            places = self._entries + np.arange(entries.size).reshape(-1, *node.shape)
            places = places[merged.kinds] if merged else places
            self._places[key] = places[at] if node.rows and at is not None else places
            self.factors.append(algebra.apply("/", 1, entries) if inverted else entries)
            self._entries += entries.size
        return self._places[key]


def _expanded_operands(node: Node, latent: set[Node]) -> Sequence[Node]:
    """The operands that are expanded first; none for a node that is taken whole.

    A node with rows is opened even if it has no latent part, so that its data can be summed once.
    """
    if not isinstance(node, Apply) or not (node in latent or (node.rows and node.varies)):
        return ()
    first, last = node.operands[0], node.operands[-1]
    if node.operation in ("+", "-", "negative"):
        return node.operands
    if node.operation in ("*", "/", "dot"):
        if node in latent:
            return [first if first in latent else last]
        return (
            [first]
            if not last.varies
            else [last]
            if not first.varies and node.operation != "/"
            else ()
        )
    if node.operation == "gather":
        return [first] if not last.varies and not first.rows else ()
    if node not in latent:
        return ()
    return node.operands[1:] if node.operation == "where" else node.operands


def _negated(terms: Sequence[Term]) -> list[Term]:
    return [Term(term.column, -term.value, term.factors) for term in terms]


def _gathered(array: Array, places: Array) -> Array:
    if array.shape[1] == 1:
        return array.reshape((1,) * places.ndim + array.shape[2:])
    return np.asarray(array[0][places])


def _summed(terms: Sequence[Term], axis: int, length: int) -> list[Term]:
    if len(terms) * length > _MOST_TERMS:
        raise TooLarge

    def entry(array: Array, place: int) -> Array:
        return np.moveaxis(array, axis, 0)[place if array.shape[axis] > 1 else 0, ...]

    return [term.map(partial(entry, place=place)) for term in terms for place in range(length)]
