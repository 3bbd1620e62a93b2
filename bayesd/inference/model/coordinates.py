"""Unconstrained coordinates, in which every continuous parameter may take any real value.

Each map is built from nodes, so NumPy and PyMC sample in the same coordinates.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesd.inference.arrays import Array, Values
from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.evaluator import Program
from bayesd.inference.graph.nodes import Node, Parameter, constant, substitute
from bayesd.inference.model.distributions.domains import CORRELATION, SIMPLEX
from bayesd.inference.model.model import Model, Variable
from bayesd.inference.tables.table import Table

# No statement can spell this name, as it holds a NUL.
POINT = "\0point"


@dataclass(frozen=True)
class _Map:
    shape: tuple[int, ...]
    """The shape of the unconstrained coordinates."""
    forward: Callable[[Node], tuple[Node, Node]]
    """Maps them to the value, and to terms that add up to the log Jacobian determinant."""
    inverse: Callable[[Node], Node]


def _bounded(shape: tuple[int, ...], lower: Node | None, upper: Node | None) -> _Map:
    """A log or logit map. It always increases, and so keeps the order of an ordered vector."""
    if lower and upper:
        width = apply("-", upper, lower)

        def between(u: Node) -> tuple[Node, Node]:
            log_jacobian = apply("-", u, apply("*", 2, apply("softplus", u)))
            value = apply("+", lower, apply("*", width, apply("invlogit", u)))
            return value, apply("+", log_jacobian, apply("log", width))

        return _Map(
            shape, between, lambda x: apply("logit", apply("/", apply("-", x, lower), width))
        )
    if lower:
        return _Map(
            shape,
            lambda u: (apply("+", lower, apply("exp", u)), u),
            lambda x: apply("log", apply("-", x, lower)),
        )
    if upper:
        return _Map(
            shape,
            lambda u: (apply("-", upper, apply("exp", apply("negative", u))), apply("negative", u)),
            lambda x: apply("negative", apply("log", apply("-", upper, x))),
        )
    return _Map(shape, lambda u: (u, constant(0)), lambda x: x)


def _ordered(inner: _Map) -> _Map:
    """The first entry, then the log of each gap."""
    length = inner.shape[-1]

    def forward(u: Node) -> tuple[Node, Node]:
        gaps = algebra.part(u, 1, length)
        steps = algebra.join([algebra.part(u, 0, 1), apply("exp", gaps)])
        value, log_jacobian = inner.forward(algebra.along_last("cumsum", steps))
        return value, apply("+", algebra.total(log_jacobian), algebra.total(gaps))

    def inverse(x: Node) -> Node:
        y = inner.inverse(x)
        gaps = apply("-", algebra.part(y, 1, length), algebra.part(y, 0, length - 1))
        return algebra.join([algebra.part(y, 0, 1), apply("log", gaps)])

    return _Map(inner.shape, forward, inverse) if length > 1 else inner


def _simplex(shape: tuple[int, ...]) -> _Map:
    """The log of each probability over the last one."""
    free = shape[-1] - 1

    def forward(u: Node) -> tuple[Node, Node]:
        value = algebra.along_last(
            "softmax", algebra.join([u, constant(np.zeros((*shape[:-1], 1)))])
        )
        return value, apply("log", value)

    def inverse(x: Node) -> Node:
        return apply("log", apply("/", algebra.part(x, 0, free), algebra.part(x, free, free + 1)))

    return _Map((*shape[:-1], free), forward, inverse)


def _correlation(shape: tuple[int, ...]) -> _Map:
    """Fisher's z of each canonical partial correlation; under LKJ these are independent."""
    side, batch = shape[-1], shape[:-2]
    rows, columns = np.tril_indices(side, -1)
    layout = np.full((side, side), len(rows))
    layout[rows, columns] = np.arange(len(rows))
    identity = constant(np.eye(side))

    def triangle(below: Node) -> Node:
        return algebra.select(algebra.join([below, constant(np.zeros((*batch, 1)))]), layout)

    def before(matrix: Node) -> Node:
        """The sum of the entries to the left of each."""
        return apply("-", algebra.along_last("cumsum", matrix), matrix)

    def forward(u: Node) -> tuple[Node, Node]:
        # Half the log of 1 - tanh(u)^2: the share of a row's length that each entry leaves over.
        left = apply("-", apply("+", u, np.log(2)), apply("softplus", apply("*", 2, u)))
        shares = apply("+", triangle(apply("tanh", u)), identity)
        factor = apply("*", shares, apply("exp", before(triangle(left))))
        first, second = (
            algebra.reshape(factor, (*batch, *s, side)) for s in [(side, 1), (1, side)]
        )
        value = apply("where", identity, 1, algebra.reduce("sum", apply("*", first, second), 1))
        return value, apply("*", left, constant(side - columns))

    def inverse(x: Node) -> Node:
        factor = algebra.cholesky(x)
        partial = apply("/", factor, apply("sqrt", apply("-", 1, before(apply("square", factor)))))
        below = algebra.select(algebra.reshape(partial, (*batch, side**2)), rows * side + columns)
        return apply("/", apply("logit", apply("/", apply("+", below, 1), 2)), 2)

    return _Map((*batch, len(rows)), forward, inverse)


def location_and_scale(variable: Variable) -> tuple[Node, Node] | None:
    """Returns the location and scale of a prior that can be non-centred, or else None.

    That is a hierarchical location-scale prior of a variable that is not ordered. Unless it is
    multivariate, its scale must depend on a parameter.
    """
    prior = variable.prior
    if variable.ordered or not prior.traits.location_scale or not variable.parents:
        return None
    location, scale = prior.nodes[-2:]
    return (location, scale) if (scale.rank == 2 if prior.event else scale.varies) else None


def non_centring(model: Model, values: Values) -> dict[str, Array]:
    """Returns how far to non-centre each entry of each group effect, from 0 to 1, given draws.

    That is about the share of its prior variance that the data leave.
    """
    degrees = {}
    for name, variable in model.variables.items():
        if found := location_and_scale(variable):
            location, scale = found
            scale = algebra.diagonal(scale) if variable.prior.event else scale
            value = apply("log", variable.node) if variable.prior.traits.of_log else variable.node
            outputs = [apply("/", apply("-", value, location), scale), algebra.reduce("sum", scale)]
            standard, sizes = (each[0] for each in Program(outputs, model.table)(values))
            # The neck of the funnel is where the scale is small, so those draws decide.
            narrow = standard[np.broadcast_to(sizes <= np.quantile(sizes, 0.3), len(standard))]
            share = np.nan_to_num(narrow.var(axis=0), nan=1)
            degrees[name] = np.where(share > 0.6, 1, share)
    return degrees


def _non_centred(variable: Variable, inner: _Map, degree: Node) -> _Map:
    """Centred at degree 0, non-centred at 1 (Gorinova, Moore and Hoffman 2020), entry by entry."""
    found = location_and_scale(variable)
    assert found is not None
    location, scale = found
    shift = apply("*", degree, location)
    if variable.prior.event:  # Rows of correlated effects: each is the factor times a free row.
        identity = constant(np.eye(scale.shape[-1]))
        mix = apply(
            "+",
            identity,
            apply("*", algebra.total(apply("/", degree, degree.size)), apply("-", scale, identity)),
        )
        log_jacobian = algebra.broadcast(apply("log", algebra.diagonal(mix)), inner.shape)
        return _Map(
            inner.shape,
            lambda u: (apply("+", shift, algebra.dot(u, algebra.swap(mix))), log_jacobian),
            lambda x: algebra.dot(apply("-", x, shift), algebra.swap(algebra.inverse(mix))),
        )
    log_stretch = apply("*", degree, apply("log", scale))
    stretch = apply("exp", log_stretch)

    def forward(u: Node) -> tuple[Node, Node]:
        value, log_jacobian = inner.forward(apply("+", shift, apply("*", stretch, u)))
        return value, apply("+", log_jacobian, algebra.broadcast(log_stretch, inner.shape))

    return _Map(
        inner.shape, forward, lambda x: apply("/", apply("-", inner.inverse(x), shift), stretch)
    )


def _own_units(variable: Variable) -> _Map:
    """No map at all. Outside its support the prior is zero, and so it is here out of order."""
    same = _bounded(variable.node.shape, None, None)
    if not variable.ordered:
        return same
    return _Map(
        same.shape,
        lambda u: (u, apply("log", apply("==", u, algebra.along_last("sort", u)))),
        same.inverse,
    )


def entrywise_map(variable: Variable) -> _Map | None:
    """Returns the unconstraining transform of a variable, if that acts on each entry alone.

    It is None for a discrete or ordered variable, a simplex and a correlation matrix.
    """
    support = variable.prior.support
    tied = support.discrete or support in (SIMPLEX, CORRELATION) or variable.ordered
    return None if tied else _map_of(variable, None)


def _map_of(variable: Variable, degree: Node | None) -> _Map:
    shape, support = variable.node.shape, variable.prior.support
    if support.discrete:
        return _bounded(shape, None, None)
    if support is SIMPLEX:
        return _simplex(shape)
    if support is CORRELATION:
        return _correlation(shape)
    bounded = _bounded(shape, *variable.prior.bounds())
    if degree:
        return _non_centred(variable, bounded, degree)
    return _ordered(bounded) if variable.ordered else bounded


class Space:
    """The unconstrained coordinates of some variables and their parents, in one vector.

    Parents must come first. `non_centred` gives the degree, from 0 to 1, to which each named
    variable is non-centred. A discrete variable keeps its own values as its coordinates, as every
    variable does with `own_units`.
    """

    def __init__(
        self,
        variables: Iterable[Variable],
        table: Table,
        non_centred: Mapping[str, Node] | None = None,
        *,
        own_units: bool = False,
    ) -> None:
        self.variables = {variable.name: variable for variable in variables}
        self._table = table
        self.non_centred = degrees = non_centred or {}
        self._maps = {
            name: _own_units(variable) if own_units else _map_of(variable, degrees.get(name))
            for name, variable in self.variables.items()
        }
        self.slices: dict[str, slice] = {}
        self.dimension = 0
        for name, free in self._maps.items():
            self.slices[name] = slice(self.dimension, self.dimension + math.prod(free.shape))
            self.dimension = self.slices[name].stop
        self.point = Parameter(POINT, shape=(self.dimension,))
        self.values: dict[str, Node] = {}
        """Each variable as a function of the point."""
        log_jacobians = []
        for name, free in self._maps.items():
            place = self.slices[name]
            own = (
                algebra.reshape(algebra.part(self.point, place.start, place.stop), free.shape)
                if free.shape
                else algebra.select(self.point, place.start)
            )
            value, log_jacobian = free.forward(own)
            if self.variables[name].parents:
                value, log_jacobian = self.of_point([value, log_jacobian])
            self.values[name] = value
            log_jacobians.append(algebra.total(log_jacobian))
        self.log_jacobian = algebra.add(log_jacobians)

    def of_point(self, nodes: Sequence[Node]) -> list[Node]:
        """Returns these nodes with each of its variables replaced by a function of `point`."""
        return substitute(nodes, self.values)

    @cached_property
    def discrete(self) -> Array:
        """A mask of the coordinates that are whole numbers."""
        return self._where(lambda variable: variable.discrete)

    @cached_property
    def bounded(self) -> Array:
        """A mask of the coordinates whose variables have a bound, and so are logs or logits."""
        return self._where(lambda variable: any(variable.prior.bounds()))

    def _where(self, holds: Callable[[Variable], bool]) -> Array:
        mask = np.zeros(self.dimension, dtype=bool)
        for name, variable in self.variables.items():
            mask[self.slices[name]] = holds(variable)
        return mask

    def owners(self, chosen: Array) -> list[str]:
        """Returns the names of the variables that a mask of the coordinates touches."""
        return [name for name, place in self.slices.items() if chosen[place].any()]

    def constrain(self, points: Array) -> dict[str, Array]:
        """Maps points of shape (draws, dimension) to each variable's draws, by name."""
        values = self._forward({POINT: points})
        return {name: value[0] for name, value in zip(self.values, values, strict=True)}

    def unconstrain(self, values: Values) -> Array:
        """Maps the variables' draws to points of shape (draws, dimension), undoing `constrain`."""
        free = [value[0].reshape(value.shape[1], -1) for value in self._inverse(values)]
        return (
            np.concatenate(free, axis=1)
            if free
            else np.zeros((max(map(len, values.values()), default=1), 0))
        )

    @cached_property
    def _forward(self) -> Program:
        return Program(list(self.values.values()), self._table)

    @cached_property
    def _inverse(self) -> Program:
        inverses = [free.inverse(self.variables[name].node) for name, free in self._maps.items()]
        return Program(inverses, self._table)
