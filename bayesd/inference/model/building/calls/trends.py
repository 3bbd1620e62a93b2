"""`trend(t, changes, slope=, swings=)`: a broken line that goes on changing after the data."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.nodes import GraphError, Node, Parameter, constant
from bayesd.inference.language.syntax import Call
from bayesd.inference.model.building.arguments import bind
from bayesd.inference.model.building.calls.call import SpecialCall
from bayesd.inference.model.building.calls.times import Times, times_of
from bayesd.inference.model.building.indexing import IndexContext
from bayesd.inference.model.time.history import Trend, historic

_MOST_TIMES = 10_000
# Swings that form a straight line are taken out again, to within this share.
_NO_SWING = 1e-6


@dataclass(frozen=True, eq=False)
class _Columns:
    """What each change or swing adds at some times, less a line."""

    frozen: Mapping[str, Any]
    lasts: bool

    def __call__(self, times: Array) -> Array:
        own = self.frozen
        slopes, heights = np.array(own["lines"])
        columns = times[..., None] - own["knots"]
        if not self.lasts:
            columns = 1 - np.abs(columns) / own["spacing"]
        np.maximum(columns, 0, out=columns)
        columns -= heights
        columns -= (times[..., None] - own["end"]) * slopes
        return np.asarray(columns)


def _learnt(cells: Array, count: int, lasts: bool) -> dict[str, Any]:
    """A change lies in the middle of each interval, and a swing peaks at each end of one."""
    spacing, end = float(np.ptp(cells) / (count if lasts else count - 1)), float(cells.max())
    knots = cells.min() + spacing * (np.arange(count) + lasts / 2)
    found = {"knots": knots.tolist(), "spacing": spacing, "end": end, "lines": [0, 0]}
    some = cells[:: len(cells) // _MOST_TIMES + 1]
    return found | {"lines": np.polyfit(some - end, _Columns(found, lasts)(some), 1).tolist()}


def _broken_lines(
    times: Node, vectors: Mapping[str, Parameter], frozen: Mapping[str, Any], even: Array
) -> Iterator[Node]:
    """The term of the changes, and that of any swings. `even` are times all over the fit."""
    bends = _Columns(frozen["changes"], True)(even)
    for key, sizes in vectors.items():
        own, columns = frozen[key], _Columns(frozen[key], key == "changes")
        design, beside = columns(even), None
        if not columns.lasts:
            alike = np.linalg.lstsq(design, bends, rcond=_NO_SWING)[0]
            beside = algebra.dot(constant(alike), vectors["changes"])
        axes = np.linalg.svd(design, full_matrices=False)[2].T
        meaning = Trend(times, sizes.name, own["end"], own["spacing"], axes, beside, columns.lasts)
        by_row = algebra.operate("computed", [times], sizes.shape, function=columns)
        yield historic(algebra.dot(by_row, sizes), meaning)


def _trend(translator: IndexContext, call: Call) -> Node:
    """A broken line with evenly spaced knots, less its own least-squares line, plus any `slope`."""
    scope, text = translator.scope, translator.source.quote(call)
    given = bind(call, ["t", "changes"], ["t", "changes", "slope", "swings"])
    vectors: dict[str, Parameter] = {}
    for key, least in (("changes", 1), ("swings", 2))[: 1 + ("swings" in given)]:
        node = translator.node(given[key]) if key in given else None
        if not isinstance(node, Parameter) or node.rank != 1 or node.size < least:
            raise GraphError(
                "write trend(t, changes), where changes is a vector parameter. Any swings= is "
                "another, of at least two entries."
            )
        vectors[key] = node
    times = times_of(translator, given.get("t"), Times)
    cells = np.unique(scope.cells(times))  # So neither weights nor repeated rows move the line.
    if not np.ptp(cells):
        raise GraphError("a trend needs several times.")
    if text not in scope.frozen:
        found = {key: _learnt(cells, own.size, key == "changes") for key, own in vectors.items()}
        # With more rows it spans those too, which `relearn` tells an update.
        scope.frozen[text] = found | {"middle": float(cells.mean()), "relearn": True}
    frozen = scope.frozen[text]
    even = np.linspace(cells.min(), cells.max(), 4 * max(own.size for own in vectors.values()) + 2)
    terms = [*_broken_lines(times, vectors, frozen, even)]
    if "slope" in given:
        since = apply("-", times, frozen["middle"])
        terms.append(apply("*", translator.node(given["slope"]), since))
    return algebra.add(terms)


TREND = SpecialCall("trend", _trend)
