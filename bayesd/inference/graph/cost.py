"""Counts what evaluating a graph costs."""

from bayesd.inference import costs
from bayesd.inference.graph.nodes import Across, Apply, Node, walk


def cost_of(*nodes: Node) -> float:
    """Roughly the nanoseconds that NumPy takes for one draw of these nodes."""
    cost = 0.0
    for node in walk(nodes):
        if isinstance(node, Across) and node.varies:
            inside = walk(node.operands, lambda n: n.operands if n.rows and n.varies else ())
            rows = (node.operands[0].rows or 1) if node.at is None else len(node.at)
            cost += rows * sum(_own(n) for n in inside if n.rows and n.varies)
        elif node.varies and not node.rows:
            cost += _own(node)
    return cost


def _own(node: Node) -> float:
    if not isinstance(node, Apply):
        return node.size * costs.DISTRIBUTION
    if node.operation == "scan":
        recurrence = node.options["recurrence"]
        return float(costs.OPERATION * recurrence.length * len(recurrence.instructions))
    terms = node.operands[0].shape[-1] if node.operation == "dot" else 0
    return node.size * (costs.OPERATION + costs.MULTIPLY_ADD * terms)
