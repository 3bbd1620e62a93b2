"""`related(z, A)`: independent effects, made to have a known covariance between their levels."""

import numpy as np

from bayesd.inference.graph import algebra
from bayesd.inference.graph.budget import charge
from bayesd.inference.graph.nodes import GraphError, Node, constant
from bayesd.inference.language.syntax import Call
from bayesd.inference.model.building.calls.call import SpecialCall
from bayesd.inference.model.building.further_tables import ROUNDING, covariance, named_table
from bayesd.inference.model.building.indexing import IndexContext
from bayesd.inference.tables.factors import Factor
from bayesd.inference.tables.table import Table
from bayesd.schemas.errors import listing


def _related(translator: IndexContext, call: Call) -> Node:
    if len(call.arguments) != 2 or call.keywords:
        raise GraphError("write related(effects, A), where A is one of the request's tables.")
    effects = translator.node(call.arguments[0])
    factor = effects.factors.get(-effects.rank)
    if not factor or effects.rows or effects.rank > 2:
        raise GraphError("related takes a vector over levels, as in z[species] ~ Normal(0, 1).")
    name, table = named_table(translator.scope, call.arguments[1])
    # Each column of a matrix of effects repeats the call.
    key, known = f"{name}: {factor.labels}", translator.scope.bases
    if key not in known:
        known[key] = _root(name, table, factor)
    return algebra.labelled(algebra.dot(known[key], effects), effects.factors)


def _root(name: str, table: Table, factor: Factor) -> Node:
    """The symmetric root, which is the same in any order of the levels, and exists for twins."""
    labels, matrix = covariance(name, table)
    places = {label: place for place, label in enumerate(labels)}
    if absent := [label for label in factor.labels if label not in places]:
        raise GraphError(f"table '{name}' has no column for {listing(absent)}.")
    own = [places[label] for label in factor.labels]
    charge("constants", len(own) ** 2)
    values, vectors = np.linalg.eigh(matrix[np.ix_(own, own)])
    if not values[0] > -ROUNDING * values[-1]:
        raise GraphError(f"table '{name}' is no covariance: it has the eigenvalue {values[0]:.3g}.")
    return constant(vectors * np.sqrt(values.clip(0)) @ vectors.T)


RELATED = SpecialCall("related", _related)
