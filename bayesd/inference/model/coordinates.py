"""Unconstrained coordinates, in which every continuous parameter may take any real value.

Each map is built from nodes, so NumPy and PyMC sample in the same coordinates.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesd.inference.arrays import Array, Shape, Values
from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.evaluator import Program
from bayesd.inference.graph.nodes import Node, Parameter, constant, substitute
from bayesd.inference.model.distributions.domains import CORRELATION, SIMPLEX
from bayesd.inference.model.model import Model, Variable
from bayesd.inference.model.time.latent import LatentProcess
from bayesd.inference.model.time.transport import Transport, sites
from bayesd.inference.tables.table import Table

# No statement can spell this name, as it holds a NUL.
POINT = "\0point"
_ZERO = constant(0)
_FEW_COLUMNS = 6
# The share of draws that count as a funnel's neck, and the degree that counts as 1.
_NECK, _NEARLY_ALL = 0.3, 0.6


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


def can_be_non_centred(variable: Variable) -> bool:
    """Whether a variable is a group effect with a `location_and_scale`, or a process in time."""
    return isinstance(variable.prior, LatentProcess) or bool(location_and_scale(variable))


class NonCentring(NamedTuple):
    """How far a group effect is non-centred (Gorinova, Moore and Hoffman 2020), entry by entry.

    Its value is `degree * location + offset + scale^degree * coordinate`: centred at a degree of 0,
    and non-centred at 1. Correlated effects are taken column by column, each given those before it;
    or, if the degree is a single number, all together. For a process in time, the two give the
    sites of its `Transport`: their precision is `1 / degree - 1`, and their pull the offset.
    """

    degree: Node
    offset: Node = _ZERO


FULLY = NonCentring(constant(1))


def _by_columns(variable: Variable) -> bool:
    return bool(variable.prior.event) and variable.node.shape[-1] <= _FEW_COLUMNS


def non_centring_shape(variable: Variable) -> Shape:
    """Returns the shape of the degree and of the offset that `non_centring` gives."""
    is_whole = variable.prior.event and not isinstance(variable.prior, LatentProcess)
    return () if is_whole and not _by_columns(variable) else variable.node.shape


def _columns(
    variable: Variable, value: Callable[[int, Node, Node], Node]
) -> tuple[Node, Node, Node]:
    """Correlated effects, and the conditional mean and sd of each, of which `value` makes it."""
    mean, factor = variable.prior.nodes
    mean = algebra.broadcast(mean, variable.node.shape)
    found: list[tuple[Node, Node, Node]] = []
    standard: list[Node] = []
    for j in range(variable.node.shape[-1]):
        row = algebra.select(factor, j, -2)
        earlier = [apply("*", algebra.select(row, k), z) for k, z in enumerate(standard)]
        location, scale = algebra.add([algebra.select(mean, j), *earlier]), algebra.select(row, j)
        found.append((value(j, location, scale), location, scale))
        standard.append(apply("/", apply("-", found[-1][0], location), scale))
    values, locations, scales = (
        algebra.stack(each, last=True) for each in zip(*found, strict=True)
    )
    return values, locations, scales


def _conditional(variable: Variable, value: Node) -> tuple[Node, Node]:
    """The location and scale of each entry of a group effect that has this value."""
    if _by_columns(variable):
        return _columns(variable, lambda j, *_: algebra.select(value, j))[1:]
    location, scale = variable.prior.nodes[-2:]
    return location, algebra.diagonal(scale) if variable.prior.event else scale


def _along_axes(variable: Variable, node: Node) -> Node:
    if variable.axes is None:
        return node
    return algebra.dot(constant(variable.axes.T), algebra.broadcast(node, variable.node.shape))


def non_centring(
    model: Model, variables: Iterable[Variable], values: Values
) -> dict[str, tuple[Array, Array]]:
    """Returns the degree and the offset that suit each group effect, given draws of the posterior.

    The degree is about the share of an entry's prior variance that the data leave. The offset keeps
    a location far from zero from tying the coordinate to the scale.
    """
    found: dict[str, tuple[Array, Array]] = {}
    for variable in filter(can_be_non_centred, variables):
        if isinstance(variable.prior, LatentProcess):
            precision, pull = sites(model, variable.name, values)
            found[variable.name] = 1 / (1 + precision), pull
            continue
        value = apply("log", variable.node) if variable.prior.traits.of_log else variable.node
        location, scale = _conditional(variable, value)
        gap = _along_axes(variable, apply("-", value, location))
        if variable.beside:  # The data pin the sum, though they may leave both its parts open.
            total = _along_axes(variable, apply("+", value, variable.beside))
            gap = apply("-", total, constant(Program([total], model.table)(values)[0][0].mean(0)))
        outputs = [apply("/", gap, scale), _along_axes(variable, location), scale]
        standard, locations, scales = (each[0] for each in Program(outputs, model.table)(values))
        # The neck of the funnel is where the scale is small, so those draws decide.
        is_narrow = scales <= np.quantile(scales, _NECK, axis=0)
        is_narrow = is_narrow.reshape(
            len(scales), *(1,) * (standard.ndim - scales.ndim), *scales.shape[1:]
        )
        share = np.nan_to_num(standard.var(axis=0, where=is_narrow), nan=1)
        degree = np.where(share > _NEARLY_ALL, 1, share)
        offset = (1 - degree) * np.nan_to_num(np.median(locations, axis=0))
        is_shared = not non_centring_shape(variable)
        found[variable.name] = (
            (np.asarray(degree.mean()), np.zeros(()))
            if is_shared and degree.ndim
            else (degree, offset)
        )
    return found


def _non_centred(variable: Variable, inner: _Map, how: NonCentring) -> _Map:
    degree, offset = how
    if isinstance(variable.prior, LatentProcess):
        precision = apply("-", apply("/", 1, degree), 1)
        pull = apply("-", offset, apply("*", precision, variable.beside or 0))
        transport = Transport.of(variable.prior, precision, pull)
        return _Map(inner.shape, transport.forward, transport.inverse)
    if variable.prior.event and not (degree.rank and _by_columns(variable)):
        return _non_centred_together(
            variable, inner, algebra.total(apply("/", degree, degree.size))
        )

    if variable.beside:
        made_up = apply("*", apply("-", 1, degree), _along_axes(variable, variable.beside))
        offset = apply("-", offset, made_up)

    def shift(location: Node, degree: Node, offset: Node) -> Node:
        return apply("+", apply("*", degree, location), offset)

    def log_stretch(scale: Node, degree: Node) -> Node:
        return apply("*", degree, apply("log", scale))

    def moved(u: Node, location: Node, scale: Node, degree: Node, offset: Node) -> Node:
        stretch = (
            scale if algebra.is_number(degree, 1) else apply("exp", log_stretch(scale, degree))
        )
        return apply("+", shift(location, degree, offset), apply("*", stretch, u))

    def forward(u: Node) -> tuple[Node, Node]:
        if variable.prior.event:
            own = [algebra.broadcast(each, inner.shape) for each in (u, degree, offset)]

            def column(j: int, location: Node, scale: Node) -> Node:
                first, *rest = (algebra.select(each, j) for each in own)
                return moved(first, location, scale, *rest)

            free, _, scale = _columns(variable, column)
        else:
            location, scale = variable.prior.nodes[-2:]
            free = moved(u, _along_axes(variable, location), scale, degree, offset)
            if variable.axes is not None:
                free = algebra.dot(constant(variable.axes), free)
        value, log_jacobian = inner.forward(free)
        stretches = algebra.broadcast(log_stretch(scale, degree), inner.shape)
        return value, apply("+", log_jacobian, stretches)

    def inverse(x: Node) -> Node:
        free = inner.inverse(x)
        location, scale = _conditional(variable, free)
        free, location = (_along_axes(variable, each) for each in (free, location))
        gap = apply("-", free, shift(location, degree, offset))
        return apply("/", gap, apply("exp", log_stretch(scale, degree)))

    return _Map(inner.shape, forward, inverse)


def _non_centred_together(variable: Variable, inner: _Map, degree: Node) -> _Map:
    """Each row of effects is a matrix times a free row: between the identity and the factor."""
    location, factor = variable.prior.nodes
    shift, identity = apply("*", degree, location), constant(np.eye(factor.shape[-1]))
    mix = apply("+", identity, apply("*", degree, apply("-", factor, identity)))
    log_jacobian = algebra.broadcast(apply("log", algebra.diagonal(mix)), inner.shape)
    return _Map(
        inner.shape,
        lambda u: (apply("+", shift, algebra.dot(u, algebra.swap(mix))), log_jacobian),
        lambda x: algebra.dot(apply("-", x, shift), algebra.swap(algebra.inverse(mix))),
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


def _map_of(variable: Variable, how: NonCentring | None) -> _Map:
    shape, support = variable.node.shape, variable.prior.support
    if support.discrete:
        return _bounded(shape, None, None)
    if support is SIMPLEX:
        return _simplex(shape)
    if support is CORRELATION:
        return _correlation(shape)
    bounded = _bounded(shape, *variable.prior.bounds())
    if how:
        return _non_centred(variable, bounded, how)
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
        non_centred: Mapping[str, NonCentring] | None = None,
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
            if self.variables[name].parents or self.variables[name].beside:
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
