"""Tells group effects, which come from a population, from fixed effects."""

from collections import defaultdict

from bayesd.inference.graph.nodes import Apply, Node, parameters_of, walk
from bayesd.inference.model.model import Model, Variable

# A value is still linear in its variable after one of these, or after a product with data.
_KEEPING = ("gather", "select", "part", "expand", "reshape", "swap", "negative", "+", "-")
_SCALING = ("*", "/", "dot")


def pooled_variables(model: Model) -> list[Variable]:
    """Returns the group effects: variables over levels that are partially pooled.

    Their prior has parameters, or a parameter scales them, as in `tau * z[g]`, or it says `pooled`.
    """
    over_levels = [v for v in model.variables.values() if v.prior_by_row and v.prior.proper]
    if all(variable.parents for variable in over_levels):
        return over_levels
    laws = [o.law for o in model.observations.values()] + [
        v.prior for v in model.variables.values()
    ]
    users = defaultdict(list)
    for node in walk([*model.derived.values(), *(node for law in laws for node in law.nodes)]):
        if isinstance(node, Apply):
            for operand in node.operands:
                users[operand].append(node)
    return [v for v in over_levels if v.parents or v.pooled or _is_scaled(v, users)]


def _is_scaled(variable: Variable, users: dict[Node, list[Apply]]) -> bool:
    reached: list[Node] = [variable.node]
    for node in reached:
        for user in users[node]:
            others = set(parameters_of(*user.operands)) - {variable.name}
            if user.operation in _SCALING and others:
                return True
            if user.operation in _SCALING + _KEEPING and not others and user not in reached:
                reached.append(user)
    return False
