"""`smooth(x, k=10)`: the columns of a penalised spline, which are frozen at the fit."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.graph import algebra
from bayesd.inference.graph.budget import charge
from bayesd.inference.graph.nodes import GraphError, Node
from bayesd.inference.language.syntax import Call
from bayesd.inference.model.building.calls.call import Options, SpecialCall, coordinates
from bayesd.inference.model.building.indexing import IndexContext
from bayesd.inference.numerics import smooths

# As in mgcv, by the number of columns; and for each margin of a tensor product.
_USUAL_SIZES, _USUAL_MARGIN = {1: 10, 2: 30, 3: 110}, 5
MOST_COLUMNS = 300
_LEARNING_STEPS = 200_000
_MOST_KEPT = 2**22


@dataclass(frozen=True, eq=False)
class Smooth:
    """A frozen basis, as the function of a `computed` node."""

    text: str
    """Its key among the frozen values."""
    basis: Mapping[str, Any]
    _latest: list[tuple[Array, Array]] = field(default_factory=list)

    def __call__(self, x: Array) -> Array:
        """Returns the columns at points whose coordinates are along the last axis."""
        points = x.reshape(-1, x.shape[-1])
        # A fit asks for its own rows many times, and each costs a surface hundreds of logs.
        found = next((own for at, own in self._latest if np.array_equal(at, points)), None)
        if found is None:
            found = smooths.evaluate(self.basis, points)
            found.flags.writeable = False
            self._latest[:] = [(points.copy(), found)] * (found.size <= _MOST_KEPT)
        return found.reshape(*x.shape[:-1], -1)


def _smooth(translator: IndexContext, call: Call) -> Node:
    scope, text = translator.scope, translator.source.quote(call)
    if text not in scope.bases:
        x = coordinates(translator, call, len(_USUAL_SIZES))
        if text not in scope.frozen:
            options = Options.of(translator, call, "k", "bs", "knots", "tensor", "center")
            scope.frozen[text] = _learn(scope.cells(x), options)
        basis = scope.frozen[text]
        shape = (sum(basis["widths"]),)
        scope.bases[text] = algebra.operate("computed", [x], shape, function=Smooth(text, basis))
    return scope.bases[text]


def _learn(x: Array, options: Options) -> dict[str, Any]:
    is_tensor = options.flag("tensor", default=False)
    margins = np.hsplit(x, x.shape[1]) if is_tensor else [x]
    kinds = options.choices("bs", ("cr", "tp", "cc") if is_tensor else ("tp", "cr", "cc"))
    asked = options.numbers("k", -1)
    for key, given in ("bs", kinds), ("k", asked):
        if len(given) not in (1, len(margins)):
            raise GraphError(f"give one {key}{' or one for each column' * is_tensor}.")
    kind, kinds = kinds[0], kinds * (len(margins) // len(kinds))
    if kind != "tp" and x.shape[1] > 1 and not is_tensor:
        raise GraphError(f'"{kind}" is for one column. For several, write t2(x, z, bs="{kind}").')
    ends = options.numbers("knots")
    is_enclosed = len(ends) == 2 and ends[0] <= x.min() and x.max() <= ends[1]
    if ends and (kind != "cc" or is_tensor or not is_enclosed):
        raise GraphError('knots are the two ends of the cycle of one "cc" column, and enclose it.')
    usual = _USUAL_MARGIN if len(margins) > 1 else _USUAL_SIZES[x.shape[1]]
    pairs = zip(margins, np.resize(asked, len(margins)), kinds, strict=True)
    sizes = [_size(own, k, usual, basis) for own, k, basis in pairs]
    if math.prod(sizes) > MOST_COLUMNS:
        raise GraphError(f"this basis is past the limit of {MOST_COLUMNS} columns.")
    charge("work", _LEARNING_STEPS * math.prod(sizes))
    try:
        found = smooths.learn(x, kinds, sizes, ends, centred=options.flag("center", default=True))
    except (np.linalg.LinAlgError, ValueError):
        found = {"coefficients": np.nan}
    if not np.isfinite(found["coefficients"]).all():
        raise GraphError("the values lie along a line, or too close together, for this basis.")
    return found | {"k": sizes}


def _size(x: Array, k: float, usual: int, kind: str) -> int:
    """As in mgcv, -1 asks for the usual size. That is cut down to what the data allow."""
    least = smooths.null_dimension(x.shape[1]) + 1 + (kind == "cc")
    if k != -1 and (k % 1 or k < least):
        raise GraphError(f"k must be a whole number, at least {least}.")
    needed = usual if k == -1 else int(k)
    distinct = len(np.unique(x[: 10 * needed], axis=0))
    distinct = distinct if distinct >= needed else len(np.unique(x, axis=0))
    if distinct < (least if k == -1 else needed):
        remedy = "Lower k." if distinct >= least else "Use it as a line, or as categories."
        raise GraphError(f"this has only {distinct} distinct values, too few to smooth. {remedy}")
    return min(needed, distinct)


SMOOTH = SpecialCall("smooth", _smooth)
