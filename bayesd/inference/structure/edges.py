"""Finds whether a density can jump, so that its gradient does not tell what lies ahead."""

from bayesd.inference.graph.nodes import Apply, Node, walk
from bayesd.inference.model.model import Model

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")


def has_edges(model: Model, log_density: Node) -> bool:
    """Whether parameters are compared, or bound the values that the data may take."""
    bounds = (bound for each in model.observations.values() for bound in each.law.bounds())
    return any(bound and bound.varies for bound in bounds) or any(
        isinstance(node, Apply) and node.varies and node.operation in COMPARISONS
        for node in walk([log_density])
    )
