"""From the right-hand side of `~` to a law."""

import math
from collections.abc import Mapping
from functools import cache, partial

from bayesd.inference.graph import algebra
from bayesd.inference.graph.nodes import GraphError, Node, constant
from bayesd.inference.language import syntax
from bayesd.inference.language.syntax import Expression
from bayesd.inference.model.building import censoring, hazards
from bayesd.inference.model.building.arguments import bind, signature
from bayesd.inference.model.building.expressions import Translator
from bayesd.inference.model.distributions import FAMILIES
from bayesd.inference.model.distributions.family import Family
from bayesd.inference.model.laws import Censored, Density, Distribution, Law, Mixture, Truncated
from bayesd.schemas.errors import did_you_mean

_MOST_COMPONENTS = 100


def law_of(
    translator: Translator, expression: Expression, implied: Mapping[str, Node] | None = None
) -> Law:
    """Returns the law that an expression writes, with its arguments in canonical form.

    `implied` holds arguments that the data settle, for a distribution that takes them. Raises
    `InputError`, placed in the text, for an unknown distribution or arguments that do not fit.
    """
    with translator.at(expression):
        if not isinstance(expression, syntax.Call):
            raise GraphError("a distribution such as Normal(0, 1) is needed here.")
        name = expression.function
        if name in _COMPOSITES:
            return _COMPOSITES[name](translator, expression)
        if name not in FAMILIES:
            known = [*FAMILIES, *_COMPOSITES]
            hint = did_you_mean(name, known) or f" There are: {', '.join(known)}."
            raise GraphError(f"there is no distribution '{name}'.{hint}")
        family = FAMILIES[name]
        written = bind(expression, family.positional or list(family.arguments), _keywords(family))
        given = {key: node for key, node in (implied or {}).items() if key in family.arguments}
        for key, value in written.items():
            given[key] = _argument(translator, family, key, value)
        law = Distribution(family, _canonical(family, given))
        algebra.common_shape([law.batch + law.event])  # Both raise if the arguments disagree.
        return law


@cache
def _keywords(family: Family) -> list[str]:
    others = (key for alternative in family.alternatives for key in signature(alternative))
    return list(dict.fromkeys([*family.arguments, *others]))


def _argument(translator: Translator, family: Family, key: str, value: Expression) -> Node:
    inner = FAMILIES.get(value.function) if isinstance(value, syntax.Call) else None
    if key == "init" and inner and inner.traits.categories == "nominal":
        return law_of(translator, value).nodes[0]
    node = translator.node(value)
    rank = family.arguments[key].rank if key in family.arguments else family.ranks.get(key, 0)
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
        keys = signature(alternative)
        if all(key in given for key, required in keys.items() if required):
            converted = alternative(**{key: given.pop(key) for key in keys if key in given})
            if given.keys() & converted.keys():
                raise GraphError(f"{family.name} cannot take all of {written} at once.")
            given |= converted
    for key, default in family.defaults.items():
        given.setdefault(key, algebra.pad(constant(default), family.arguments[key].rank))
    if given.keys() != family.arguments.keys():
        others = "".join(f"; or by {', '.join(signature(a))}" for a in family.alternatives)
        raise GraphError(
            f"{family.name} is specified by {', '.join(family.arguments)}{others}. "
            f"Here it has {written or 'no arguments'}."
        )
    return given


def _mixture(translator: Translator, call: syntax.Call) -> Law:
    bound = bind(call, ["weights", "components"], ["weights", "components"])
    listed = bound.get("components")
    if "weights" not in bound or not isinstance(listed, syntax.Vector | syntax.Call):
        raise GraphError("write Mixture([w, 1 - w], [Normal(...), Normal(...)]).")
    weights = _of_rank(translator, "weights", translator.node(bound["weights"]), 1)
    if isinstance(listed, syntax.Vector):
        components = tuple(law_of(translator, item) for item in listed.items)
    else:
        components = _unstacked(law_of(translator, listed))
    if weights.shape[-1] != len(components):
        raise GraphError(f"there are {weights.shape[-1]} weights but {len(components)} components.")
    if len({(component.support.discrete, component.event) for component in components}) > 1:
        raise GraphError("components must be of one shape, and all discrete or all continuous.")
    if any(isinstance(component, Censored) or not component.proper for component in components):
        raise GraphError("a component cannot be flat or censored; censor the whole mixture.")
    if scoring := [component.name for component in components if component.no_draws]:
        raise GraphError(f"{scoring[0]} cannot be a component of a mixture.")
    if len({component.support.atoms for component in components}) > 1:
        raise GraphError("a hurdle can be mixed only with other hurdles.")
    return Mixture(weights, components)


def _unstacked(law: Law) -> tuple[Law, ...]:
    """As in PyMC, `Normal(mu, sigma)` with vectors for arguments is one component an entry."""
    if not law.batch or law.batch[-1] > _MOST_COMPONENTS:
        raise GraphError(f"list the components, or give vectors of up to {_MOST_COMPONENTS}.")

    def entry(k: int, node: Node, rank: int) -> Node:
        axis = -rank - 1
        return algebra.select(node, k % node.shape[axis], axis) if node.rank > rank else node

    return tuple(law.changed(partial(entry, k)) for k in range(law.batch[-1]))


def _truncated(translator: Translator, call: syntax.Call) -> Law:
    keys = ["distribution", "lower", "upper"]
    bound = bind(call, keys, keys)
    if "distribution" not in bound or len(bound) < 2:
        raise GraphError("write Truncated(Gamma(...), lower=1), or upper=, or both.")
    base = law_of(translator, bound["distribution"])
    if isinstance(base, Censored):
        raise GraphError("truncate first, and then censor: Censored(Truncated(...), ...).")
    if base.event or not base.proper:
        raise GraphError(f"{base.name} cannot be truncated.")
    lower, upper = (
        censoring.end_of(translator, bound[key]) if key in bound else constant(default)
        for key, default in (("lower", -math.inf), ("upper", math.inf))
    )
    if base.support.discrete and (lower.varies or upper.varies):
        raise GraphError("a discrete distribution's ends must follow from the data alone.")
    law = Truncated(base, lower, upper)
    algebra.common_shape([law.batch])  # It raises if the arguments disagree.
    return law


def _censored(translator: Translator, call: syntax.Call) -> Law:
    bound = bind(call, ["distribution"], ["distribution", *censoring.KEYWORDS])
    if "distribution" not in bound or len(bound) < 2:
        raise GraphError("write Censored(Weibull(...), right=condition), or left=condition.")
    base = law_of(translator, bound.pop("distribution"))
    if base.event:
        raise GraphError(f"{base.name} cannot be censored.")
    if isinstance(base, Censored):
        raise GraphError("give both right= and left= to one Censored.")
    return censoring.censored(translator, base, bound)


def _density(translator: Translator, call: syntax.Call) -> Law:
    bound = bind(call, ["log_density"], ["log_density", "discrete"])
    if "log_density" not in bound:
        raise GraphError("write Density(expression), with the log density of one row.")
    discrete = "discrete" in bound and bool(translator.integer(bound["discrete"]))
    return Density(translator.node(bound["log_density"]), discrete)


_COMPOSITES = {
    "Mixture": _mixture,
    "Truncated": _truncated,
    "Censored": _censored,
    "Cox": hazards.cox,
    "Density": _density,
}
