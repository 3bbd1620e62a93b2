"""From the right-hand side of `~` to a law."""

import inspect
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from inference.language import syntax
from inference.language.syntax import Expression
from inference.model import algebra
from inference.model.building.expressions import Translator
from inference.model.distributions import FAMILIES
from inference.model.distributions.family import Family
from inference.model.graph import GraphError, Node, constant
from inference.model.laws import Censored, Distribution, Law, Mixture
from schemas.errors import did_you_mean

# How many axes one value has, for the keywords of other parameterisations that are not numbers.
_RANKS = {("Categorical", "logit_p"): 1, ("MvNormal", "cov"): 2, ("MvNormal", "tau"): 2}
_SYNONYMS = {
    "w": "weights",
    "comp_dists": "components",
    "dist": "distribution",
    "init_dist": "init",
}


def law_of(
    translator: Translator, expression: Expression, implied: Mapping[str, Node] | None = None
) -> Law:
    """`implied` holds arguments that the data settle, for a distribution that takes them."""
    with translator.at(expression):
        if not isinstance(expression, syntax.Call):
            raise GraphError("a distribution such as Normal(0, 1) is needed here.")
        name = expression.function
        if name == "Mixture":
            return _mixture(translator, expression)
        if name == "Censored":
            return _censored(translator, expression)
        if name not in FAMILIES:
            known = [*FAMILIES, "Mixture", "Censored"]
            hint = did_you_mean(name, known) or f" There are: {', '.join(known)}."
            raise GraphError(f"there is no distribution '{name}'.{hint}")
        family = FAMILIES[name]
        written = _bind(expression, family.positional or list(family.arguments), _keywords(family))
        given = {key: node for key, node in (implied or {}).items() if key in family.arguments}
        for key, value in written.items():
            given[key] = _argument(translator, family, key, value)
        law = Distribution(family, _canonical(family, given))
        algebra.common_shape([law.batch + law.event])  # Both raise if the arguments disagree.
        return law


def _bind(call: syntax.Call, order: Sequence[str], known: Sequence[str]) -> dict[str, Expression]:
    if len(call.arguments) > len(order):
        names = f" ({', '.join(order)})" if order else ""
        raise GraphError(f"{call.function} takes at most {len(order)} unnamed arguments{names}.")
    bound = dict(zip(order, call.arguments, strict=False))
    for written, value in call.keywords:
        key = written if written in known else _SYNONYMS.get(written, written)
        if key not in known:
            hint = did_you_mean(written, known) or f" It takes: {', '.join(known) or 'none'}."
            raise GraphError(f"{call.function} has no argument '{written}'.{hint}")
        if key in bound:
            raise GraphError(f"'{key}' is given twice.")
        bound[key] = value
    return bound


@cache
def _signature(alternative: Any) -> dict[str, bool]:
    """The keywords of another parameterisation, and whether each is required."""
    parameters = inspect.signature(alternative).parameters.values()
    return {p.name: p.default is inspect.Parameter.empty for p in parameters}


def _keywords(family: Family) -> list[str]:
    others = (key for alternative in family.alternatives for key in _signature(alternative))
    return list(dict.fromkeys([*family.arguments, *others]))


def _argument(translator: Translator, family: Family, key: str, value: Expression) -> Node:
    if key == "init" and isinstance(value, syntax.Call) and value.function == "Categorical":
        return law_of(translator, value).nodes[0]
    node = translator.node(value)
    rank = (
        family.arguments[key].rank if key in family.arguments else _RANKS.get((family.name, key), 0)
    )
    with translator.at(value):
        return node if key == "init" and not node.rows else _of_rank(translator, key, node, rank)


def _of_rank(translator: Translator, key: str, node: Node, rank: int) -> Node:
    """Where one value is a vector or a matrix, a column or a table of the data is that value."""
    if node.rank == rank - 1 and node.rows:
        return translator.whole(node)
    if node.rank < rank and key != "mu":
        kind = "a vector" if rank == 1 else "a matrix"
        raise GraphError(f"'{key}' must be {kind}, not {node.describe()}.")
    return algebra.pad(node, rank)


def _canonical(family: Family, given: dict[str, Node]) -> dict[str, Node]:
    written = ", ".join(given)
    for alternative in family.alternatives:
        keys = _signature(alternative)
        if all(key in given for key, required in keys.items() if required):
            converted = alternative(**{key: given.pop(key) for key in keys if key in given})
            if given.keys() & converted.keys():
                raise GraphError(f"{family.name} cannot take all of {written} at once.")
            given |= converted
    for key, default in family.defaults.items():
        given.setdefault(key, algebra.pad(constant(default), family.arguments[key].rank))
    if given.keys() != family.arguments.keys():
        others = "".join(f"; or by {', '.join(_signature(a))}" for a in family.alternatives)
        raise GraphError(
            f"{family.name} is specified by {', '.join(family.arguments)}{others}. "
            f"Here it has {written or 'no arguments'}."
        )
    return given


def _mixture(translator: Translator, call: syntax.Call) -> Law:
    bound = _bind(call, ["weights", "components"], ["weights", "components"])
    listed = bound.get("components")
    if "weights" not in bound or not isinstance(listed, syntax.Vector):
        raise GraphError("write Mixture([w, 1 - w], [Normal(...), Normal(...)]).")
    weights = _of_rank(translator, "weights", translator.node(bound["weights"]), 1)
    components = tuple(law_of(translator, item) for item in listed.items)
    if weights.shape[-1] != len(components):
        raise GraphError(f"there are {weights.shape[-1]} weights but {len(components)} components.")
    if len({(component.support.discrete, component.event) for component in components}) > 1:
        raise GraphError("components must be of one shape, and all discrete or all continuous.")
    if any(isinstance(component, Censored) or not component.proper for component in components):
        raise GraphError("a component cannot be flat or censored; censor the whole mixture.")
    return Mixture(weights, components)


def _censored(translator: Translator, call: syntax.Call) -> Law:
    bound = _bind(call, ["distribution"], ["distribution", "right", "left"])
    if "distribution" not in bound or len(bound) < 2:
        raise GraphError("write Censored(Weibull(...), right=condition), or left=condition.")
    base = law_of(translator, bound["distribution"])
    if isinstance(base, Censored):
        raise GraphError("give both right= and left= to one Censored.")
    right, left = (
        translator.node(bound[k]) if k in bound else constant(0) for k in ("right", "left")
    )
    if right.varies or left.varies:
        raise GraphError("which rows are censored must follow from the data alone.")
    return Censored(base, right, left)
