"""A number for each draw, as machine code that any threads may run at once."""

import threading
from itertools import accumulate, pairwise

import numpy as np

from bayesd.inference.arrays import LANES, Array, Values
from bayesd.inference.graph.flat import streams
from bayesd.inference.graph.flat.lowering import lowered
from bayesd.inference.graph.native.kernel import Kernel, Workspace
from bayesd.inference.graph.nodes import Node, Parameter, walk
from bayesd.inference.parallel import SHARES, in_threads
from bayesd.inference.tables.table import Table


class CompiledProgram:
    """A node that is one number, on the fitted rows. Making one may raise `Untraceable`."""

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
        """Returns its value in each draw."""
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
        return workspace(np.hstack(columns))[0][:, 0]
