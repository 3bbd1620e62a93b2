"""The nodes of a model's graph.

A node is one value, or one value for each row of a table. `shape` describes that one value, and
never includes the rows, so that a graph can be evaluated on any rows in any number.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from operator import attrgetter
from typing import Any, ClassVar, Literal, Protocol, override

import numpy as np

from bayesd.inference.arrays import Array, Shape
from bayesd.inference.tables.factors import Contrasts, Factor
from bayesd.inference.tables.names import source_of, spell
from bayesd.inference.tables.spelling import label_of
from bayesd.inference.tables.table import Table
from bayesd.schemas.errors import InputError


class GraphError(Exception):
    """Raised when values do not fit together. The builder adds the statement and position."""


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Node:
    """An immutable value in a graph. Nodes compare and hash by identity."""

    shape: Shape = ()
    rows: int | None = None
    """The length of the fitted table, if there is a value for each of its rows."""
    factors: Mapping[int, Factor] = field(default_factory=dict)
    """The labels of the axes that have them, by axis counted from the last, -1."""
    operands: tuple["Node", ...] = ()
    varies: bool = False
    """Whether the value differs from draw to draw."""

    @property
    def rank(self) -> int:
        """The number of axes of one value."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of entries in one value."""
        return math.prod(self.shape)

    @property
    def entries(self) -> int:
        """The number of entries in all fitted rows, for one draw."""
        return self.size * (self.rows or 1)

    def describe(self) -> str:
        """Returns its shape in words, for a message: "a vector of 3 in each of 10 rows"."""
        kinds = ["one number", f"a vector of {self.size}", f"an array of shape {list(self.shape)}"]
        return kinds[min(self.rank, 2)] + (f" in each of {self.rows} rows" if self.rows else "")


@dataclass(frozen=True, eq=False, repr=False)
class Constant(Node):
    """A fixed array, the same in every row and draw."""

    value: Array


@dataclass(frozen=True, eq=False, repr=False)
class Parameter(Node):
    """An input whose draws are supplied by name when the graph is evaluated."""

    name: str
    varies: bool = field(default=True, kw_only=True)
    hidden: bool = field(default=False, kw_only=True)
    """Stored, but listed only on request."""


@dataclass(frozen=True, eq=False, repr=False)
class RowInput(Node):
    """An input that is read from each row of a table."""

    columns: tuple[str, ...]
    may_be_missing: ClassVar[bool] = False

    def read(self, table: Table) -> Array:
        """Returns its values, of shape (rows, *shape). Raises `InputError` for unusable cells."""
        raise NotImplementedError


class Numbers(RowInput):
    """The cells of one column, as numbers."""

    @override
    def read(self, table: Table) -> Array:
        return table.numbers(self.columns[0]).reshape(-1, *self.shape)


class LocalDays(Numbers):
    """A column of times, each as its writer's clock showed it."""

    @override
    def read(self, table: Table) -> Array:
        return table[self.columns[0]].local.cells.reshape(-1, *self.shape)


class Truths(Numbers):
    """A column that is used as a test. In new rows too, it may hold only 0 and 1."""

    @override
    def read(self, table: Table) -> Array:
        cells = super().read(table)
        if fault := self.fault(cells, table):
            raise InputError(f"The {fault}", ("data", self.columns[0]))
        return cells

    def fault(self, cells: Array, table: Table) -> str | None:
        """Returns a message on the first cell that is neither 0 nor 1, or None if all are.

        It begins with "column", so that the caller can lead into it.
        """
        if not (bad := (cells != 0) & (cells != 1)).any():
            return None
        name, value = self.columns[0], label_of(float(cells[bad][0]))
        return (
            f"column '{name}' is used as true or false, so it must be 0 or 1, but it holds {value} "
            f"in {table.name_where(cells == cells[bad][0])}. Say which value is meant, "
            f"as in {spell(name)} == {value} or {spell(name)} != {value}."
        )


@dataclass(frozen=True, eq=False, repr=False)
class Codes(RowInput):
    """Each row's place among the levels of a factor."""

    factor: Factor

    @override
    def read(self, table: Table) -> Array:
        return self.factor.codes(table, self.columns).reshape(-1, *self.shape)


@dataclass(frozen=True, eq=False, repr=False)
class OffReference(RowInput):
    """Whether each row has an effect: 0 for a reference level, and 1 for any other."""

    factor: Contrasts

    @override
    def read(self, table: Table) -> Array:
        return (self.factor.find(table, self.columns) >= 0) * 1.0


@dataclass(frozen=True, eq=False, repr=False)
class Matches(RowInput):
    """Whether a column holds a label or, if there is none, the same label as a second column."""

    label: str | None

    @override
    def read(self, table: Table) -> Array:
        codes, labels = table[self.columns[0]].categories
        other_codes, others = (
            table[self.columns[1]].categories if self.label is None else (0, (self.label,))
        )
        places = {label: place for place, label in enumerate(others)}
        in_other = np.array([places.get(label, -1) for label in labels])
        return np.array(in_other[codes] == other_codes, dtype=float, ndmin=1)


@dataclass(frozen=True, eq=False, repr=False)
class Given(RowInput):
    """Values by row that are at hand already, whatever the table."""

    cells: Array

    @override
    def read(self, table: Table) -> Array:
        return self.cells


class Position(RowInput):
    """Each row's number, which pairs it with an entry of a vector as long as the table."""

    @override
    def read(self, table: Table) -> Array:
        return np.arange(self.rows or 0)


@dataclass(frozen=True, eq=False, repr=False)
class Apply(Node):
    """An entry of `OPERATIONS` applied to the operands, with `options` as its keywords."""

    operation: str
    options: Mapping[str, Any]


class Formulas(Protocol):
    """What the evaluator needs of a distribution. Each function takes arrays."""

    def function(self, kind: str) -> Callable[..., Any]:
        """Returns the NumPy function that computes a `Statistic` of this kind."""

    def guarded(self, known: Sequence[Array | None] = ()) -> Callable[..., Any]:
        """Returns the log density, given those operands that are the same in every call."""

    def simulate(self, rng: np.random.Generator, size: Shape, *arguments: Array) -> Array:
        """Returns random values of shape `size`; NaN where an argument is invalid."""


@dataclass(frozen=True, eq=False, repr=False)
class Statistic(Node):
    """A function of a distribution. Its operands are the point, if any, then the arguments."""

    family: Formulas
    kind: Literal["log_density", "log_cdf", "log_survival", "mean", "draw"]


@dataclass(frozen=True, eq=False, repr=False)
class Across(Node):
    """A value that collects its operand over the fitted rows, whatever rows are being evaluated.

    Only the rows `at` count, if it is given. They become the first axis or, if `summed`, are added
    up, each `counts` times.
    """

    summed: bool
    at: Array | None = None
    counts: Array | None = None


def constant(value: Any) -> Constant:
    """Returns a node that holds a number or an array, as floats."""
    array = np.asarray(value, dtype=float)
    return Constant(array, shape=array.shape)


_operands = attrgetter("operands")


def walk[N](outputs: Iterable[N], operands: Callable[[N], Sequence[N]] = _operands) -> list[N]:
    """Returns every node that the outputs depend on, and those too, each once after its operands.

    `operands` may prune the walk. A long sum is a deep graph, so this does not recurse.
    """
    order: dict[N, None] = {}
    path: list[N] = []
    pending = [iter(outputs)]
    while pending:
        for node in pending[-1]:
            if node in order:
                continue
            if below := operands(node):
                path.append(node)
                pending.append(iter(below))
                break
            order[node] = None
        else:
            pending.pop()
            if path:
                order[path.pop()] = None
    return list(order)


def walk_rows(nodes: Iterable[Node]) -> list[Node]:
    """Walks like `walk`, but not into a value without rows, such as the total of a column."""
    return walk(nodes, lambda node: node.operands if node.rows else ())


type Place = tuple[Node, Across | None]
"""A node and, if it has rows, the `Across` that says which rows; None for all of them."""


def unfolded(outputs: Sequence[Node]) -> dict[Place, list[Place]]:
    """Returns each place that the outputs are computed from, after its operands, and those.

    A node stands once for each set of rows that it is evaluated on. One that no parameter affects
    has no operands here.
    """

    found: dict[Place, list[Place]] = {}

    def operands(place: Place) -> list[Place]:
        node, across = place
        rows = node if isinstance(node, Across) else across
        own = node.operands if node.varies else ()
        found[place] = [(each, rows if each.rows else None) for each in own]
        return found[place]

    roots: list[Place] = [(output, None) for output in outputs]
    return {place: found[place] for place in walk(roots, operands)}


def parameters_of(*nodes: Node) -> list[str]:
    """Returns the names of the parameters that these nodes depend on, each once."""
    varying = walk(nodes, lambda node: node.operands if node.varies else ())
    return list(dict.fromkeys(node.name for node in varying if isinstance(node, Parameter)))


def columns_of(*nodes: Node) -> list[str]:
    """Returns the names of the columns that these nodes read from the rows being evaluated."""
    per_row = walk_rows(nodes)
    read = (name for node in per_row if isinstance(node, RowInput) for name in node.columns)
    return list(dict.fromkeys(map(source_of, read)))


def fixed_inputs(*nodes: Node) -> list[Node]:
    """Returns the outermost nodes under these that have rows but depend on the data alone."""
    reached = walk(nodes, lambda node: node.operands if node.rows and node.varies else ())
    return [node for node in reached if node.rows and not node.varies]


def rewrite(outputs: Sequence[Node], rule: Callable[[Node], Node]) -> list[Node]:
    """Returns the outputs of the graph with `rule` applied to each node, operands first."""
    new: dict[Node, Node] = {}
    for node in walk(outputs):
        operands = tuple(new[operand] for operand in node.operands)
        if operands == node.operands:
            new[node] = rule(node)
        else:
            drawn = isinstance(node, Statistic) and node.kind == "draw"
            varies = drawn or any(operand.varies for operand in operands)
            new[node] = rule(replace(node, operands=operands, varies=varies))
    return [new[node] for node in outputs]


def substitute(outputs: Sequence[Node], values: Mapping[str, Node]) -> list[Node]:
    """Returns the outputs of the graph with other nodes in place of the named parameters."""
    return rewrite(outputs, lambda n: values.get(n.name, n) if isinstance(n, Parameter) else n)


def are_alike(first: Node, second: Node) -> bool:
    """Whether two nodes were made by the same steps from the same values."""
    pending, seen = [(first, second)], set()
    while pending:
        a, b = pair = pending.pop()
        if a is b or pair in seen:
            continue
        seen.add(pair)
        if type(a) is not type(b) or (a.shape, len(a.operands)) != (b.shape, len(b.operands)):
            return False
        own = {each.name for each in fields(a)} - {each.name for each in fields(Node)}
        if not all(np.array_equal(getattr(a, name), getattr(b, name)) for name in own):
            return False
        pending += zip(a.operands, b.operands, strict=True)
    return True
