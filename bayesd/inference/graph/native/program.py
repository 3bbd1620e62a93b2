"""Parts of a graph as machine code, for any number of draws."""

import threading
from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from bayesd.inference.arrays import LANES, Array, Values
from bayesd.inference.graph.flat import streams
from bayesd.inference.graph.flat.lowering import lowered
from bayesd.inference.graph.flat.rules import loop_of
from bayesd.inference.graph.native.kernel import Kernel, Workspace
from bayesd.inference.graph.nodes import Node, Parameter, walk
from bayesd.inference.graph.recurrence import Recurrence
from bayesd.inference.parallel import SHARES, in_threads
from bayesd.inference.tables.table import Table


class CompiledProgram:
    """A node without rows, which any threads may run. Making one may raise `Untraceable`."""

    def __init__(self, node: Node, table: Table) -> None:
        self._sizes = {each.name: each.size for each in walk([node]) if isinstance(each, Parameter)}
        given = streams.variable("values", sum(self._sizes.values()))
        ends = pairwise(accumulate(self._sizes.values(), initial=0))
        inputs = {
            n: streams.take(given, range(*own)) for n, own in zip(self._sizes, ends, strict=True)
        }
        self._kernel = Kernel(lowered([node], table, inputs), [given])
        self._local = threading.local()

    def __call__(self, values: Values) -> Array:
        """Returns its entries in each draw, as (draws, entries)."""
        count = max(map(len, values.values()))
        columns = [
            np.broadcast_to(values[name].reshape(-1, size), (count, size))
            for name, size in self._sizes.items()
        ]
        step = -(-count // (SHARES * LANES)) * LANES
        shares = [[own[at : at + step] for own in columns] for at in range(0, count, step)]
        return np.concatenate(in_threads(self._run, shares, self._kernel.cost * step / LANES))

    def _run(self, columns: list[Array]) -> Array:
        if not hasattr(self._local, "workspace"):
            self._local.workspace = Workspace(self._kernel)
        workspace: Workspace = self._local.workspace
        return workspace(np.hstack(columns))[0]


class CompiledRecurrence:
    """A recurrence for inputs of these lengths, in one thread. It maps arrays as that does."""

    def __init__(self, recurrence: Recurrence, lengths: Sequence[int]) -> None:
        inputs = [streams.variable(str(k), length) for k, length in enumerate(lengths)]
        whole = loop_of(recurrence, inputs)
        self._workspace = Workspace(Kernel([whole], inputs))
        places = [whole.data.places(k) for k in range(recurrence.shown)]
        self._values = [self._workspace.outputs[0][p.start : p.stop : p.step] for p in places]
        self._at = slice(None) if recurrence.at is None else recurrence.at
        self._count = len(recurrence.steps)

    def __call__(self, *inputs: Array) -> Array:
        """Returns the shown values, as (1, draws, shown, steps)."""
        draws, moving = max(each.shape[1] for each in inputs), []
        for given, own in zip(inputs, self._workspace.inputs, strict=True):
            if given.shape[1] > 1:
                moving.append((given[0].T, own))
            else:
                own[:] = given[0].T
        found = np.empty((len(self._values), self._count, draws))
        for start in range(0, draws, LANES):
            batch, width = slice(start, start + LANES), min(LANES, draws - start)
            for given, own in moving:
                own[:, :width] = given[:, batch]
            self._workspace.run()
            for shown, values in zip(found, self._values, strict=True):
                shown[:, batch] = values[self._at, :width]
        return np.moveaxis(found, -1, 0)[None]
