"""A model's log density taken apart, for the checks that must know where a value comes from."""

from collections.abc import Iterator

from bayesd.inference.graph.nodes import Apply, Node, walk
from bayesd.inference.model.laws import Law
from bayesd.inference.model.model import Model
from bayesd.inference.model.time.errors import SerialObservation


def laws_of(model: Model) -> Iterator[tuple[Law, Node]]:
    """Yields each prior and each likelihood, with the value that it describes."""
    yield from ((variable.prior, variable.node) for variable in model.variables.values())
    yield from ((each.law, each.modelled) for each in model.observations.values())


def log_terms(model: Model) -> list[Node]:
    """Returns the terms of the log density, not yet summed over their rows and entries.

    The rows of a response with serial errors all hang together, so they are one term.
    """
    priors = [variable.log_densities for variable in model.variables.values()]
    likelihoods = (
        o.total_log_likelihood(model.table)
        if isinstance(o, SerialObservation)
        else o.log_likelihood()
        for o in model.observations.values()
    )
    return [*priors, *likelihoods, *model.potentials]


def is_sum(node: Node) -> bool:
    """Whether a node is a sum or a difference that varies by row and by draw."""
    return (
        isinstance(node, Apply) and node.operation in ("+", "-") and bool(node.rows) and node.varies
    )


def summands(node: Node) -> list[Node]:
    """Returns the terms of a linear predictor, unsigned. Any other node is its own one term."""
    reached = walk([node], lambda each: each.operands if is_sum(each) else ())
    return [each for each in reached if not is_sum(each)]
