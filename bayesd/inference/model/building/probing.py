"""Tries arguments that depend on parameters at a few points, for rules that must hold everywhere.

Probabilities that add to 1 only at the edge of the parameters' range would draw a sampler to that
edge, and the result would look like a fit.
"""

from collections.abc import Iterator

import numpy as np

from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.evaluator import Program, Rows
from bayesd.inference.graph.nodes import Apply, Node, Parameter
from bayesd.inference.model.building.outline import Outline
from bayesd.inference.model.coordinates import Space
from bayesd.inference.model.distributions.domains import CHOLESKY, SIMPLEX, TRANSITIONS
from bayesd.inference.model.laws import Law
from bayesd.inference.model.model import Model

_POINTS = 4
_MOST_ROWS = 1000
_TOLERANCE = 1e-6


def require_sound_arguments(model: Model, outline: Outline) -> None:
    """Raises `InputError` for an argument that breaks its rule at every point that is tried.

    Probabilities must add to 1, and a covariance matrix must be symmetric.
    """
    for definition in outline.definitions:
        if definition.role == "parameter":
            law = model.variables[definition.name].prior
        elif definition.role == "observation" and definition.name in model.observations:
            law = model.observations[definition.name].law
        else:
            continue
        for error, rule in _rules(model, law):
            if _fails_everywhere(model, error):
                statement = definition.statement
                raise statement.source.error(rule, statement.right.start)


def _rules(model: Model, law: Law) -> Iterator[tuple[Node, str]]:
    """Values that must be zero, each with the rule in words."""
    for argument in law.inputs():
        node, subject = argument.node, f"{law.name}'s {argument.name}"
        if not (node.varies and node.rank):
            continue
        if argument.domain in (SIMPLEX, TRANSITIONS) and not _is_normalised(model, node):
            each = "each row of " * (argument.domain is TRANSITIONS)
            yield (
                apply("-", algebra.reduce("sum", node, 1), 1),
                f"{each}{subject} must add to 1 whatever the parameters are, and does not. Use a "
                "whole Dirichlet vector, softmax(...), [p, 1 - p], or divide by the sum.",
            )
        elif argument.domain is CHOLESKY and _is(node, "cholesky"):
            # Only its lower triangle is read, so whatever stood above would be silently ignored.
            yield _asymmetry(node.operands[0]), "a covariance matrix must be symmetric."


def _is(node: Node, operation: str) -> bool:
    return isinstance(node, Apply) and node.operation == operation


def _is_normalised(model: Model, node: Node) -> bool:
    if isinstance(node, Parameter):
        return model.variables[node.name].prior.support is SIMPLEX
    return _is(node, "softmax")


def _asymmetry(matrix: Node) -> Node:
    """On the scale of a correlation."""
    sds = algebra.append_axis(apply("sqrt", apply("abs", algebra.diagonal(matrix))))
    return apply("/", apply("-", matrix, algebra.swap(matrix)), apply("*", sds, algebra.swap(sds)))


def _fails_everywhere(model: Model, error: Node) -> bool:
    space = Space(model.variables.values(), model.table)
    points = np.random.default_rng(0).uniform(-1, 1, (_POINTS, space.dimension))
    rows = np.unique(np.linspace(0, (error.rows or 1) - 1, _MOST_ROWS).astype(int))
    program = Program([error], model.table, Rows(model.table, rows))
    [values] = program(space.constrain(np.where(space.discrete, points > 0, points)))
    return bool((np.abs(values) > _TOLERANCE).all(axis=1).any())
