"""From `u[area] ~ ICAR(W)` or `CAR(W, rho)` to a law, and the regions that it runs over."""

from collections.abc import Iterable, Sequence

import numpy as np

from bayesd.inference.graph.nodes import GraphError
from bayesd.inference.language.syntax import Call, Expression
from bayesd.inference.model.building.arguments import bind
from bayesd.inference.model.building.calls.call import Options
from bayesd.inference.model.building.expressions import Placed, Translator
from bayesd.inference.model.building.further_tables import named_table, neighbours
from bayesd.inference.model.building.outline import Definition
from bayesd.inference.model.building.scope import Scope
from bayesd.inference.model.fields import Field, Intrinsic, Proper
from bayesd.inference.numerics.graphs import Graph
from bayesd.inference.tables.factors import Factor, factor_of
from bayesd.schemas.errors import listing
from bayesd.schemas.fit import Levels

_ARGUMENTS = {Intrinsic.name: ["W", "scaled"], Proper.name: ["W", "rho"]}
_USAGE = "write u[area] ~ ICAR(W), or u[area] ~ CAR(W, rho), where W is a table of neighbours."


def is_field(expression: Expression) -> bool:
    """Whether an expression is the call of a prior on a map."""
    return isinstance(expression, Call) and expression.function in _ARGUMENTS


def _pairs(call: Expression, scope: Scope) -> tuple[str, list[tuple[str, str]]]:
    assert isinstance(call, Call)
    if not call.arguments:
        raise GraphError(_USAGE)
    name, table = named_table(scope, call.arguments[0])
    return name, neighbours(name, table)


def with_regions(definitions: Iterable[Definition], scope: Scope) -> Levels:
    """Returns the scope's levels, with those regions of each map that no row holds.

    Raises `InputError` if the map and the data seem to name their regions differently.
    """
    levels = dict(scope.levels)
    for definition in definitions:
        call, groups = definition.statement.right, definition.groups
        if is_field(call) and len(groups) == 1 and (column := groups[0]) in scope.table:
            with Placed(definition.statement.source, call.start):
                name, pairs = _pairs(call, scope)
                mapped = dict.fromkeys(label for pair in pairs for label in pair)
                held = factor_of(column, scope.table, [groups], levels).labels
                unseen = sorted(mapped.keys() - set(held))
                _require_same_names(name, [label for label in held if label not in mapped], unseen)
            levels[column] = [*held, *unseen]
    return levels


def _require_same_names(name: str, unmapped: Sequence[str], unseen: Sequence[str]) -> None:
    """Either alone is ordinary. Both together are what a misspelling or a shift by one makes."""
    if unmapped and unseen:
        raise GraphError(
            f"the data hold {listing(unmapped)}, which table '{name}' lacks, while that holds "
            f"{listing(unseen)}, which the data lack. Name each region alike in both. List a true "
            "island as its own neighbour."
        )


def field_of(translator: Translator, call: Expression, regions: Factor | None) -> Field:
    """Returns the law of a call that `is_field`. Raises `GraphError` if it is malformed."""
    assert isinstance(call, Call)
    scope, keys = translator.scope, _ARGUMENTS[call.function]
    given = bind(call, keys, keys)
    if not regions or regions.closed or regions.width > 1:
        raise GraphError(_USAGE)
    name, pairs = _pairs(call, scope)
    ends = np.array([[regions.places[label,] for label in pair] for pair in pairs], dtype=int)
    edges = np.unique(np.sort(ends.reshape(-1, 2), axis=1), axis=0).T
    graph = Graph(len(regions.levels), edges[:, edges[0] != edges[1]])
    if not graph.edges.size:
        raise GraphError(f"table '{name}' has no pair of neighbours.")
    # What takes many solves is kept, for as long as the regions are the same.
    key = f"{call.function}({name}) on {graph.size} regions"
    if call.function == Intrinsic.name:
        if not Options(translator, given).flag("scaled", default=False):
            return Intrinsic(graph, np.ones(len(graph.counts)))
        if key not in scope.frozen:
            scope.frozen[key] = graph.typical_variances().tolist()
        return Intrinsic(graph, np.array(scope.frozen[key]))
    rho = translator.node(given["rho"]) if "rho" in given else None
    if not rho or rho.entries > 1 or rho.rank:
        raise GraphError(_USAGE)
    if key not in scope.frozen:
        scope.frozen[key] = np.array(graph.spectrum()).tolist()
    return Proper(graph, rho, *np.array(scope.frozen[key]))
