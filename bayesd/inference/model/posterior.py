"""Draws of named quantities."""

import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, product

import numpy as np
from pydantic import BaseModel

from bayesd.inference.arrays import Array, Values
from bayesd.inference.graph.evaluator import Program
from bayesd.inference.graph.nodes import Node, Parameter
from bayesd.inference.model.model import Model
from bayesd.inference.statistics.mixing import ChainDiagnostics, mixing
from bayesd.inference.tables.factors import joined
from bayesd.schemas.errors import InputError, did_you_mean


class Axis(BaseModel, frozen=True):
    """The name of a quantity's axis, and the label of each place along it."""

    name: str
    labels: tuple[str, ...]


class Quantity(BaseModel, frozen=True):
    """A parameter or a derived value: its shape, and the labels of the axes that have them."""

    name: str
    shape: tuple[int, ...]
    axes: tuple[Axis | None, ...]
    hidden: bool = False
    """Stored, but listed only when it is asked for by name."""
    column_of: str | None = None
    """The parameter that it makes up, with its neighbours, and that is not stored itself."""

    @classmethod
    def of(cls, name: str, node: Node, column_of: str | None = None) -> "Quantity":
        """Returns the description of a node's value under this name."""
        factors = (node.factors.get(axis) for axis in range(-node.rank, 0))
        axes = tuple(f and Axis(name=f.name, labels=f.labels) for f in factors)
        return cls(
            name=name,
            shape=node.shape,
            axes=axes,
            hidden=isinstance(node, Parameter) and node.hidden,
            column_of=column_of,
        )

    @property
    def size(self) -> int:
        """The number of its elements."""
        return math.prod(self.shape)

    def elements(self) -> list[str]:
        """Returns its elements' names in the order of its array: `a`, `effect[A]`, `P[0,1]`."""
        if not self.shape:
            return [self.name]
        axes = zip(self.axes, self.shape, strict=True)
        labels = [axis.labels if axis else map(str, range(length)) for axis, length in axes]
        return [f"{self.name}[{label}]" for label in joined(product(*labels))]


def quantities_of(model: Model) -> list[Quantity]:
    """Returns what a fit of the model stores, in order."""
    wholes = {part: name for name, parts in model.named_columns.items() for part in parts}
    return [
        Quantity.of(name, node, wholes.get(name))
        for name, node in model.reported.items()
        if name not in model.named_columns
    ]


def element_names(name: str, node: Node) -> list[str]:
    """Returns the name of each element of a node's value, as `Quantity.elements` does."""
    return Quantity.of(name, node).elements()


def spread_places(length: int, count: int) -> Array:
    """Returns up to `count` distinct indices, spread evenly over `range(length)`."""
    count = min(count, length)
    return (2 * np.arange(count) + 1) * length // (2 * count)


@dataclass(frozen=True)
class Posterior:
    """The draws of some quantities from all chains, in one array."""

    quantities: Sequence[Quantity]
    matrix: Array
    """(elements, chains, draws): each element's draws lie together, as every statistic wants."""
    known_mixing: ChainDiagnostics | None = None

    @classmethod
    def from_values(cls, model: Model, values: Values, chains: int) -> "Posterior":
        """Returns the draws of all that a model reports, computing the derived values.

        `values` holds the variables' draws, chain after chain.
        """
        derived = {name: node for name, node in model.reported.items() if name not in values}
        computed = Program(list(derived.values()), model.table)(values) if derived else []
        everything = {**values, **{n: v[0] for n, v in zip(derived, computed, strict=True)}}
        return cls.from_arrays(quantities_of(model), everything, chains)

    @classmethod
    def from_arrays(
        cls, quantities: Sequence[Quantity], values: Values, chains: int
    ) -> "Posterior":
        """Returns a posterior with a copy of each quantity's draws, which lie chain after chain."""
        draws = max(map(len, values.values())) // chains
        posterior = cls(quantities, np.empty((sum(q.size for q in quantities), chains, draws)))
        for quantity in quantities:
            posterior.values[quantity.name][:] = values[quantity.name]
        return posterior

    @property
    def chains(self) -> int:
        """The number of chains."""
        return int(self.matrix.shape[1])

    @property
    def draws(self) -> int:
        """The number of draws in all chains together."""
        return math.prod(self.matrix.shape[1:])

    @property
    def pooled(self) -> Array:
        """The draws chain after chain, of shape (elements, draws)."""
        return self.matrix.reshape(len(self.matrix), -1)

    @cached_property
    def slices(self) -> dict[str, slice]:
        """The elements of each quantity, and of each matrix that is stored by columns, by name."""
        slices: dict[str, slice] = {}
        stops = accumulate(quantity.size for quantity in self.quantities)
        for quantity, stop in zip(self.quantities, stops, strict=True):
            own = slices[quantity.name] = slice(stop - quantity.size, stop)
            if whole := quantity.column_of:
                slices[whole] = slice(slices.get(whole, own).start, stop)
        return slices

    @cached_property
    def names(self) -> list[str]:
        """The name of each element, in the order of `matrix`."""
        return [name for quantity in self.quantities for name in quantity.elements()]

    @cached_property
    def values(self) -> Mapping[str, Array]:
        """Each quantity's draws as a view of shape (draws, *shape), as the evaluator takes them."""
        values = {}
        for q in self.quantities:
            own = self.pooled[self.slices[q.name]]
            values[q.name] = own.T.reshape(self.draws, *q.shape)
            if whole := q.column_of:
                values[whole] = self.pooled[self.slices[whole]].reshape(-1, *own.shape).T
        return values

    def spread(self, count: int, names: Iterable[str] | None = None) -> dict[str, Array]:
        """Returns up to `count` draws, spread evenly over the chains, of the named quantities.

        By default, it returns those of every quantity.
        """
        chosen = spread_places(self.draws, count)
        return {name: self.values[name][chosen] for name in names or self.values}

    @cached_property
    def mixing(self) -> ChainDiagnostics:
        """The convergence diagnostics of each element, computed unless they were stored."""
        return self.known_mixing or mixing(self.matrix)

    def select(self, wanted: Sequence[str]) -> list[int]:
        """Returns the indices of the elements that a `vars` option names, or of all not hidden.

        A correlation matrix stands for each of its pairs once. Raises `InputError` for an unknown
        name.
        """
        if not wanted:
            return [place for q in self.quantities if not q.hidden for place in self._listed(q)]
        places = {name: [place] for place, name in enumerate(self.names)}
        places |= {name: list(range(s.start, s.stop)) for name, s in self.slices.items()}
        named, chosen = {quantity.name: quantity for quantity in self.quantities}, []
        for name in (name for text in wanted for name in _names_in(text, places)):
            chosen += self._listed(named[name]) if name in named else places[name]
        return list(dict.fromkeys(chosen)) or self.select([])

    def _listed(self, quantity: Quantity) -> list[int]:
        """Its elements or, of correlation matrices, those above the diagonal."""
        part, shape = self.slices[quantity.name], quantity.shape
        if len(shape) > 1 and shape[-1] == shape[-2] > 1:
            some = self.values[quantity.name][spread_places(self.draws, 8)]
            is_symmetric = np.allclose(some, some.swapaxes(-1, -2))
            if is_symmetric and np.allclose(some.diagonal(0, -2, -1), 1, rtol=1e-12, atol=0):
                places = np.arange(part.start, part.stop).reshape(shape)
                return list(places[..., *np.triu_indices(shape[-1], 1)].ravel().tolist())
        return list(range(part.start, part.stop))


def _names_in(text: str, known: Collection[str]) -> Iterator[str]:
    """Commas part names, but also occur inside them, as in `P[0,1]`. The longest name wins."""
    parts, start = text.split(","), 0
    most = 1 + max(name.count(",") for name in known) if parts[1:] else 1
    while start < len(parts):
        for stop in range(min(start + most, len(parts)), start, -1):
            joined = ",".join(parts[start:stop])
            if (name := joined if joined in known else joined.strip()) in known:
                yield name
                break
        else:
            if name:
                [name] = re.findall(r"^(?:\[[^]]*]|\([^)]*\)|[^,])+", ",".join(parts[start:]))
                hint = did_you_mean(name, list(known)[-2000:])
                message = f"The fit has no parameter '{name.strip()}'.{hint}"
                raise InputError(message, ("query", "vars"))
        start = stop
