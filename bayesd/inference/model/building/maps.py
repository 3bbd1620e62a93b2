"""From `u[area] ~ ICAR(W)` or `CAR(W, rho)` to a law, and the regions that it runs over."""

from collections.abc import Iterable, Sequence

import numpy as np

from bayesd.inference.graph.nodes import GraphError
from bayesd.inference.language.syntax import Call, Expression
from bayesd.inference.model.building.arguments import bind
from bayesd.inference.model.building.calls.call import Options
from bayesd.inference.model.building.expressions import Placed, Translator
from bayesd.inference.model.building.further_tables import graph_of, named_table, neighbours
from bayesd.inference.model.building.outline import Definition
from bayesd.inference.model.building.scope import Scope
from bayesd.inference.model.fields import Field, Intrinsic, Proper
from bayesd.inference.tables.factors import Factor, factor_of
from bayesd.schemas.errors import did_you_mean, listing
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

    The regions are frozen at the fit, so that fewer or further rows leave the map as it was.
    Raises `InputError` if the map and the data seem to name their regions differently.
    """
    levels = dict(scope.levels)
    for definition in definitions:
        call, groups = definition.statement.right, definition.groups
        if is_field(call) and len(groups) == 1 and (column := groups[0]) in scope.table:
            with Placed(definition.statement.source, call.start):
                name, pairs = _pairs(call, scope)
                held = factor_of(column, scope.table, [groups], levels).labels
                if (key := f"regions of {name} in {column}") not in scope.frozen:
                    scope.frozen[key] = _regions(name, pairs, held)
                levels[column] = regions = scope.frozen[key]
                if added := sorted(set(held).difference(regions)):
                    raise GraphError(
                        f"the map '{name}' has no region {listing(added)}."
                        f"{did_you_mean(added[0], regions[:1000])} To add a region, send all the "
                        "rows and the new map to /fit."
                    )
    return levels


def _regions(name: str, pairs: Sequence[tuple[str, str]], held: Sequence[str]) -> list[str]:
    """A label that only the data or only the map hold is ordinary.

    Both together are what a misspelling or a shift by one makes.
    """
    mapped = {label for pair in pairs for label in pair}
    unmapped, unseen = [own for own in held if own not in mapped], sorted(mapped.difference(held))
    loose = {label.casefold().strip(): label for label in sorted(mapped)}
    alike = [loose[key] for own in unmapped if (key := own.casefold().strip()) in loose]
    if unmapped and (unseen or alike):
        others = f"{listing(unseen)}, which the data lack" if unseen else listing(alike)
        raise GraphError(
            f"the data hold {listing(unmapped)}, which table '{name}' lacks, while that holds "
            f"{others}. Name each region alike in both. List a true island as its own neighbour."
        )
    return [*held, *unseen]


def field_of(translator: Translator, call: Expression, regions: Factor | None) -> Field:
    """Returns the law of a call that `is_field`. Raises `GraphError` if it is malformed."""
    assert isinstance(call, Call)
    scope, keys = translator.scope, _ARGUMENTS[call.function]
    given = bind(call, keys, keys)
    if not regions or regions.closed or regions.width > 1:
        raise GraphError(_USAGE)
    name, pairs = _pairs(call, scope)
    graph = graph_of(pairs, [label for [label] in regions.levels])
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
