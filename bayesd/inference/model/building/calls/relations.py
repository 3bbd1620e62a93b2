"""`related(z, A)`: independent effects, made to have a known covariance between their levels."""

import numpy as np

from bayesd.inference.graph import algebra
from bayesd.inference.graph.budget import charge
from bayesd.inference.graph.nodes import GraphError, Node, constant
from bayesd.inference.language.syntax import Call
from bayesd.inference.model.building.calls.call import SpecialCall
from bayesd.inference.model.building.further_tables import named_table, square_matrix
from bayesd.inference.model.building.indexing import IndexContext
from bayesd.schemas.errors import listing

# In units of the largest entry or eigenvalue: what writing a matrix with few digits can do to it.
_ROUNDING = 1e-4


def _related(translator: IndexContext, call: Call) -> Node:
    if len(call.arguments) != 2 or call.keywords:
        raise GraphError("write related(effects, A), where A is one of the request's tables.")
    effects = translator.node(call.arguments[0])
    factor = effects.factors.get(-effects.rank)
    if not factor or effects.rows or effects.rank > 2:
        raise GraphError("related takes a vector over levels, as in z[species] ~ Normal(0, 1).")
    name, table = named_table(translator.scope, call.arguments[1])
    labels, matrix = square_matrix(name, table)
    places = {label: place for place, label in enumerate(labels)}
    if absent := [label for label in factor.labels if label not in places]:
        raise GraphError(f"table '{name}' has no column for {listing(absent)}.")
    own = [places[label] for label in factor.labels]
    matrix = matrix[np.ix_(own, own)]
    if np.abs(matrix - matrix.T).max() > _ROUNDING * np.abs(matrix).max():
        raise GraphError(f"table '{name}' is no covariance, as it is not symmetric.")
    charge("constants", matrix.size)
    # Its symmetric root is the same in any order, and exists for twins too.
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
    if not values[0] > -_ROUNDING * values[-1]:
        raise GraphError(f"table '{name}' is no covariance: it has the eigenvalue {values[0]:.3g}.")
    root = constant(vectors * np.sqrt(values.clip(0)) @ vectors.T)
    return algebra.labelled(algebra.dot(root, effects), effects.factors)


RELATED = SpecialCall("related", _related)
