"""Expands a node that is affine in some parameters into a sum of terms.

A term is value * factors * coefficient. The value comes from the data. The coefficient is one entry
of the latent parameters, or 1. The factors are entries of nodes that depend on the hyperparameters
only, such as `tau` in `tau * z[group]`, or one over a scale. Where entries are the steps of a
random walk, the coefficients are its levels instead.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, zip_longest
from typing import Any

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.graph import algebra
from bayesd.inference.graph.compaction import merge_rows, separate
from bayesd.inference.graph.evaluator import from_data, whole
from bayesd.inference.graph.nodes import Across, Apply, Node, Parameter, walk
from bayesd.inference.graph.operations import NUMPY, OPERATIONS
from bayesd.inference.model.target import Declined
from bayesd.inference.structure.walks import Walks
from bayesd.inference.tables.table import Table

REARRANGING = ("select", "part", "expand", "reshape", "swap", "stack", "join")
LONGEST_DENSE_SUM = 100
"""All the entries of a sum meet each other, which fills the Cholesky factor of a longer one."""
# Terms times entries; past this, the expansion would take gigabytes.
_MOST_CELLS = 2e8
_MOST_TERMS = 20_000
# Steps of a cumulative sum that make no walk all meet each other, at a cost of their number cubed.
_MOST_DENSE_STEPS = 1000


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
    """The coefficient's place among the columns of the `Basis`; one past the last stands for 1."""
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


@dataclass(frozen=True)
class Basis:
    """The columns that terms refer to: the latent entries, with a walk's levels for its steps.

    The change from the entries has a determinant of 1 or -1, so no density needs a Jacobian.
    """

    owners: Array
    """For each column, the number of its parameter."""
    differences: Any = None
    """The sparse matrix that turns columns into entries; None if they are the same."""

    def entries(self, columns: Array) -> Array:
        """Returns the latent entries at these values of the columns. Both are (size, draws)."""
        return columns if self.differences is None else self.differences @ columns

    def pull_back(self, gradient: Array) -> Array:
        """Turns a gradient in the latent entries, (size, draws), into one in the columns."""
        return gradient if self.differences is None else self.differences.T @ gradient


class Expansion:
    """Expands nodes into terms, over one numbering of the latent entries and of the factors.

    `slices` has each latent parameter's places among the `size` entries. The random walks under
    `roots` make the `basis`; any other cumulative sum is dense. Making one raises as `terms` does.
    """

    def __init__(
        self, table: Table, latent: Sequence[Parameter], roots: Sequence[Node] = ()
    ) -> None:
        self._table = table
        self.slices: dict[str, slice] = {}
        self.size = 0
        for parameter in latent:
            self.slices[parameter.name] = slice(self.size, self.size + parameter.size)
            self.size += parameter.size
        self.factors: list[Node] = []
        """Nodes with no rows. Their entries, end to end, are what terms refer to."""
        self._entries = 1
        self._places: dict[tuple[Node, bool, int], Array] = {}
        self._walks, self._settled = Walks(self.size), False
        sizes = np.array([parameter.size for parameter in latent], dtype=int)
        owners = np.repeat(np.arange(len(latent)), sizes)
        self._find_walks(roots)
        self._settled = True
        self.basis = Basis(owners, self._walks.differences())

    def _find_walks(self, roots: Sequence[Node]) -> None:
        nodes = [node for node in self._latent_nodes(roots) if isinstance(node, Apply)]
        for node in nodes:
            if node.operation == "cumsum" and not node.rows:
                self._terms(node, None)
        for node in filter(is_long_sum, nodes):
            self._terms(node, None)

    def terms(self, node: Node, at: Array | None = None) -> list[Term]:
        """Returns terms that add up to a node, in the rows `at` or else in all.

        The node must be affine in the latent parameters, as `find_latent_gaussian` makes sure. New
        factors are appended to `factors`. Raises `TooLarge` if there would be too many terms.
        """
        terms = self._terms(node, at)
        if not self._walks:
            return terms
        _require_room(len(terms) * 2**self._walks.order, node)
        return [
            Term(column, value, term.factors)
            for term in terms
            for column, value in self._walks.in_basis(term.column, term.value)
        ]

    def _latent_nodes(self, roots: Sequence[Node]) -> dict[Node, None]:
        """The nodes under these that depend on a latent parameter, each after its operands."""
        latent: dict[Node, None] = {}
        for each in walk(roots, lambda n: n.operands if n.varies else ()):
            own = isinstance(each, Parameter) and each.name in self.slices
            if own or not latent.keys().isdisjoint(each.operands):
                latent[each] = None
        return latent

    def _terms(self, node: Node, at: Array | None) -> list[Term]:
        """As `terms`, but with entries and levels as `Walks` numbers them."""
        latent = set(self._latent_nodes([node]))
        expanded: dict[Node, list[Term]] = {}
        for each in walk([node], lambda n: _expanded_operands(n, latent)):
            expanded[each] = self._expand(each, latent, expanded, at)
            _require_room(len(expanded[each]), each)
        return expanded[node]

    def _expand(
        self, node: Node, latent: set[Node], done: Mapping[Node, list[Term]], at: Array | None
    ) -> list[Term]:
        if isinstance(node, Parameter) and node in latent:
            place = self.slices[node.name]
            columns = np.arange(place.start, place.stop).reshape(1, *node.shape)
            return [Term(columns, np.ones((1,) * columns.ndim))]
        if isinstance(node, Across) and node in latent:  # Its rows become the first axis.
            return [term.map(lambda a: a[None]) for term in self._terms(node.operands[0], node.at)]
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
            case "sum" if is_long_sum(node):
                return _collected((self._total(term, first) for term in done[first]), first)
            case "sum":
                terms = done[first]
                for axis in node.options["axes"][::-1]:
                    terms = _summed(terms, -1, first.shape[axis])
                return terms
            case "cumsum":
                return _collected((self._cumulated(term, node) for term in done[first]), node)
            case "dot":
                return self._dot(first, last, inner[0], done[inner[0]], at)
        return self._rearranged(node, [done[operand] for operand in node.operands])

    def _cumulated(self, whole: Term, node: Node) -> Iterator[Term]:
        """The terms of a term's cumulative sum: one for a walk, and else one for each column."""
        for term in _alike_steps(whole, node, with_column=False):
            steps, weights = np.broadcast_arrays(term.column, term.value)
            # A drift is the same column in every step.
            is_walk = term.column.shape[-1] > 1 and not node.rows and weights.any()
            if is_walk and (levels := self._walks.levels(steps, weights, add=not self._settled)):
                yield Term(*levels, term.factors)
                continue
            for each in _alike_steps(term, node, with_column=True):
                yield Term(each.column, each.value.cumsum(axis=-1), each.factors)

    def _total(self, whole: Term, node: Node) -> list[Term]:
        """The terms of the sum of a term's entries: if it can be, the last level of a walk."""
        term = whole.map(lambda a: np.broadcast_to(a, (1, *node.shape)).reshape(1, -1))
        if term.value.any() and not any(np.ptp(factor) for factor in term.factors):
            one = term.map(lambda a: a[:, 0])
            if not np.ptp(term.column):
                return [Term(one.column, term.value.sum(axis=1), one.factors)]
            if total := self._walks.total(term.column, term.value, add=not self._settled):
                return [Term(*total, one.factors)]
        return _summed([term], -1, node.size)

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
    if node.operation in ("+", "-", "negative", "reshape"):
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


def is_long_sum(node: Node) -> bool:
    """Whether a node adds up so many entries into one number that they must not all meet."""
    is_total = isinstance(node, Apply) and node.operation == "sum" and node.entries == 1
    return is_total and not (node.rows or node.rank) and node.operands[0].size > LONGEST_DENSE_SUM


def _require_room(terms: int, node: Node) -> None:
    if terms > _MOST_TERMS or terms * node.entries > _MOST_CELLS:
        raise TooLarge


def _collected(parts: Iterable[Iterable[Term]], node: Node) -> list[Term]:
    """Lists the terms that come of a node, and stops as soon as they are too many."""
    terms = []
    for term in chain.from_iterable(parts):
        terms.append(term)
        _require_room(len(terms), node)
    return terms


def _alike_steps(term: Term, node: Node, *, with_column: bool) -> Iterator[Term]:
    """Splits a term into some whose factors, and column if asked, are one along the last axis."""
    length = node.shape[-1]
    value = np.broadcast_to(term.value, (len(term.value), *node.shape))
    arrays = (term.column,) * with_column + term.factors
    keys = [a.reshape(-1, length) for a in arrays if a.shape[-1] > 1] or [np.zeros((1, length))]
    table, left = np.concatenate(keys), value.reshape(-1, length).any(axis=0)
    kinds: list[Array] = []
    while left.any() or not kinds:
        kinds.append(left & (table == table[:, [left.argmax()]]).all(axis=0))
        left &= ~kinds[-1]
        _require_room(len(kinds), node)
        if len(kinds) > _MOST_DENSE_STEPS:
            raise TooLarge
    for alike in kinds:
        own = term.map(partial(_step, place=int(alike.argmax())))
        yield Term(own.column if with_column else term.column, value * alike, own.factors)


def _step(array: Array, place: int) -> Array:
    return array[..., [place]] if array.shape[-1] > 1 else array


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
