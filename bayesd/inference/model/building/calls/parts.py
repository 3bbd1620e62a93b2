"""`by_part(levels, W, u)`: a level for each connected part of a map, spread over its regions."""

import numpy as np

from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.nodes import GraphError, Node, constant
from bayesd.inference.language.syntax import Call
from bayesd.inference.model.building.calls.call import SpecialCall
from bayesd.inference.model.building.further_tables import graph_of, named_table, neighbours
from bayesd.inference.model.building.indexing import IndexContext

_USAGE = (
    "write by_part(levels, W, u), where u runs over the regions of the map W, and each of the "
    "levels is labelled by one region of its part."
)


def _by_part(translator: IndexContext, call: Call) -> Node:
    if len(call.arguments) != 3 or call.keywords:
        raise GraphError(_USAGE)
    levels, field = map(translator.node, call.arguments[::2])
    named, regions = levels.factors.get(-1), field.factors.get(-1)
    if not (named and regions) or any(own.rows or own.rank > 1 for own in (levels, field)):
        raise GraphError(_USAGE)
    pairs = neighbours(*named_table(translator.scope, call.arguments[1]))
    places = {label: place for place, label in enumerate(regions.labels)}
    if not places.keys() >= {*named.labels, *(label for pair in pairs for label in pair)}:
        raise GraphError(_USAGE)
    parts = graph_of(pairs, regions.labels).components
    own = parts[[places[label] for label in named.labels]]
    if len(set(own)) < len(own):
        raise GraphError("two of these levels are labelled by regions of the same part.")
    entries = np.full(parts.max() + 1, -1)
    entries[own] = np.arange(len(own))
    spread = algebra.select(levels, entries[parts].clip(0))
    return algebra.labelled(
        apply("*", spread, constant(1.0 * (entries[parts] >= 0))), field.factors
    )


BY_PART = SpecialCall("by_part", _by_part)
