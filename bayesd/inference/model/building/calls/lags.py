"""`lag(x, k, first=)` and `adstock(x, decay)`: values from earlier steps of the same series."""

from collections.abc import Callable

from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.nodes import Given, GraphError, Node, constant
from bayesd.inference.language.syntax import Call
from bayesd.inference.model.building.arguments import bind
from bayesd.inference.model.building.calls.call import SpecialCall
from bayesd.inference.model.building.indexing import IndexContext
from bayesd.inference.model.building.scope import Scope
from bayesd.inference.model.building.timing import timeline_for
from bayesd.inference.model.time import lags
from bayesd.inference.tables.timeline import Timeline


def _timeline(needs: str, scope: Scope, *nodes: Node) -> Timeline:
    timeline = timeline_for(needs, scope.table, *nodes)
    timeline.require_single_rows(needs)
    return timeline


def _in_every_row(node: Node, scope: Scope) -> Node:
    rows = _timeline("lag", scope, node).steps
    return node if node.rows else apply("+", node, Given((), 0.0 * rows, rows=len(rows)))


def _lag(translator: IndexContext, call: Call) -> Node:
    scope, given = translator.scope, bind(call, ["x", "k"], ["x", "k", "first"])
    back = translator.integer(given["k"]) if "k" in given else 1
    if "x" not in given or back < 1:
        raise GraphError("write lag(x), or lag(x, k) for k steps back, where k is at least 1.")
    first = translator.node(given["first"]) if "first" in given else None
    timeline = _timeline("lag", scope, *filter(None, [first]))
    if first and lags.lags_under([first]):
        raise GraphError("first= is the value before there is a past, so it can hold no lag.")
    if back >= timeline.grid.size:
        raise GraphError(f"no series is longer than {back:,} steps.")

    def source() -> Node:
        return _in_every_row(translator.node(given["x"]), scope)

    awaited = {name.name for name in given["x"].names if not name.in_data} & scope.awaited
    if not awaited and not lags.is_open(known := source()):
        return lags.lagged(known, back, first, timeline)
    if not first:
        raise GraphError("a value that refers to itself needs a start, as in lag(v, first=0).")
    return _opened(scope, back, first, source if awaited else lambda: known, awaited)


def _opened(
    scope: Scope, back: int, first: Node, source: Callable[[], Node], awaited: set[str]
) -> Node:
    mark = lags.opened(back, first, Timeline.of(scope.table))
    scope.open_lags[mark] = source, awaited
    return mark


def close_lags(scope: Scope) -> None:
    """Closes the scope's open lags, if all that they refer to has been defined by now."""
    if not scope.open_lags or any(names & scope.awaited for _, names in scope.open_lags.values()):
        return
    sources: dict[Node, Node] = {}
    while waiting := [mark for mark in scope.open_lags if mark not in sources]:
        sources |= {mark: scope.open_lags[mark][0]() for mark in waiting}  # One may open others.
    lags.close(list(scope.open_lags), list(sources.values()), Timeline.of(scope.table))
    scope.open_lags.clear()


def _adstock(translator: IndexContext, call: Call) -> Node:
    scope, given = translator.scope, bind(call, ["x", "decay"], ["x", "decay"])
    if len(given) < 2:
        raise GraphError(
            "write adstock(x, decay), with a parameter between 0 and 1. In a formula, adstock(x) "
            "and adstock(x, saturation=true) are terms of their own."
        )
    x, decay = (translator.node(given[key]) for key in ("x", "decay"))
    _timeline("adstock", scope, x, decay)
    stock = apply("+", x, apply("*", decay, _opened(scope, 1, constant(0), lambda: stock, set())))
    close_lags(scope)
    return stock


LAG = SpecialCall("lag", _lag)
ADSTOCK = SpecialCall("adstock", _adstock)
