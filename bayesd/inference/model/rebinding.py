"""A log density that is compiled once, and then evaluated on one set of data after another."""

import threading
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bayesd.inference.arrays import LANES, Array, or_impossible
from bayesd.inference.graph import algebra
from bayesd.inference.graph.flat import streams
from bayesd.inference.graph.flat.derivatives import gradients
from bayesd.inference.graph.flat.layout import Laid
from bayesd.inference.graph.flat.lowering import lowered
from bayesd.inference.graph.flat.tracer import Tracer, Untraceable
from bayesd.inference.graph.nodes import Node, Place
from bayesd.inference.model.coordinates import POINT
from bayesd.inference.model.model import Model
from bayesd.inference.model.target import Declined
from bayesd.inference.tables.table import Table

if TYPE_CHECKING:
    from bayesd.inference.graph.native.kernel import Workspace

_ENTRIES_AT_ONCE = 2**17


def counted_likelihood(model: Model) -> Node:
    """Returns the log likelihood as sums in which each row has a count of its own, which is 1."""
    terms = [*(own.log_likelihood() for own in model.observations.values()), *model.potentials]
    return algebra.add([algebra.total(term, None, np.ones(term.rows or 1)) for term in terms])


class OpenDensity:
    """Nodes of a point, the first a log density, in which some inputs of their `Form` are open.

    `inputs` replace those of the form. The `opened` ones give only their shapes: each call's data
    hold their values, end to end. The first call of each kind compiles, and may raise `Declined`.
    """

    def __init__(
        self,
        nodes: Sequence[Node],
        table: Table,
        dimension: int,
        inputs: Mapping[Place, Array],
        opened: Collection[Place],
    ) -> None:
        self._nodes, self._table, self._dimension = nodes, table, dimension
        self._inputs, self._opened = inputs, opened
        self._size = sum(inputs[place].size for place in opened)
        self._lock = threading.Lock()

    def with_gradient(self, points: Array, data: Array) -> tuple[Array, Array]:
        """Returns the log density and its gradient. Each row of `data` serves as many points."""
        owners = np.arange(len(points)) // (len(points) // len(data))
        step = LANES * max(1, _ENTRIES_AT_ONCE // (LANES * (self._dimension + self._size)))
        runs = [
            self._by_lane(np.hstack([points[at : at + step], data[owners[at : at + step]]]))
            for at in range(0, len(points), step)
        ]
        values, slopes = map(np.concatenate, zip(*runs, strict=True))
        return or_impossible(values[:, 0]), slopes

    def values(self, points: Array, data: Array) -> list[Array]:
        """Returns each node's value at these points, for one set of data."""
        with self._lock:
            self._shared.inputs[1][: self._size] = data[:, None]
            return [own[:, 0] for own in self._shared(points)]

    @cached_property
    def _by_lane(self) -> "Workspace":
        return self._compiled(with_gradient=True)

    @cached_property
    def _shared(self) -> "Workspace":
        return self._compiled(with_gradient=False)

    def _compiled(self, *, with_gradient: bool) -> "Workspace":
        # It loads LLVM, which the API process does without.
        from bayesd.inference.graph.native.kernel import Kernel, Workspace

        point = streams.variable(POINT, self._dimension)
        data, start = streams.variable("data", max(2, self._size)), 0
        given: dict[Place, Array | Tracer] = dict(self._inputs)
        for place in self._opened:
            cells = self._inputs[place]
            own = streams.take(data, range(start, start := start + cells.size))
            given[place] = Tracer(Laid(cells.shape, [own]))
        try:
            outputs = lowered(self._nodes, self._table, {POINT: point}, given)
            if with_gradient:
                outputs = [outputs[0], *gradients(outputs[0], [point])]
            return Workspace(Kernel(outputs, [point, data]))
        except Untraceable as reason:
            raise Declined(f"a density with {reason} cannot be compiled") from None
