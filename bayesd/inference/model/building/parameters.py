"""From `name ~ prior` to a variable."""

import math
from collections.abc import Mapping

from bayesd.inference.arrays import Shape
from bayesd.inference.graph import algebra
from bayesd.inference.graph.budget import charge
from bayesd.inference.graph.nodes import GraphError, Node, Parameter
from bayesd.inference.language import syntax
from bayesd.inference.language.syntax import Expression
from bayesd.inference.model.building import checks
from bayesd.inference.model.building.arguments import labels_of, split_options
from bayesd.inference.model.building.distributions import law_of
from bayesd.inference.model.building.expressions import Translator
from bayesd.inference.model.building.grouping import GroupIndex
from bayesd.inference.model.building.maps import field_of, is_field
from bayesd.inference.model.building.scope import Scope
from bayesd.inference.model.distributions.domains import CORRELATION
from bayesd.inference.model.laws import Censored, Law, Mixture
from bayesd.inference.model.model import Variable
from bayesd.inference.tables.factors import Factor, listed_factor
from bayesd.schemas.errors import did_you_mean

OPTIONS = ("shape", "ordered", "labels", "hidden", "pooled")
_MOST_AXES = 4


def variable_of(
    name: str, right: Expression, translator: Translator, grouping: GroupIndex | None
) -> Variable:
    """Returns the variable that `name ~ right` defines, with its shape and labels.

    Raises `GraphError` or `InputError` if the prior and its options do not agree.
    """
    call, options = split_options(right, OPTIONS)
    if is_field(call):
        return _on_a_map(name, call, options, translator, grouping)
    written = _prior(name, call, translator)
    labels = None
    if "labels" in options:
        labels = listed_factor(f"{name}_label", labels_of(options["labels"]))
    asked = shape_of(translator, options["shape"]) if "shape" in options else None
    if labels and not asked and not written.event:
        asked = (len(labels.levels),)
    if grouping:
        prior, shape = _over_levels(written, grouping, asked)
    else:
        prior = written.changed(lambda node, _: translator.whole(node))
        shape = asked or prior.batch + prior.event
    _require_fit(prior, shape)
    ordered, hidden, pooled = (
        key in options and bool(translator.integer(options[key]))
        for key in ("ordered", "hidden", "pooled")
    )
    if ordered:
        _require_orderable(prior, shape)
    factors = _factors(prior, shape, grouping.factor if grouping else None, labels)
    node = Parameter(name, shape=shape, factors=factors, hidden=hidden)
    # A correlation matrix is formed from its factor in side^3 steps.
    charge("draw", node.size * (shape[-1] if prior.support is CORRELATION else 1))
    if isinstance(prior, Mixture):  # It is as many times larger as it has components.
        prior.log_density(node)
    if not grouping:
        return Variable(node, prior, ordered)
    by_row = None if grouping.factor.closed else written
    return Variable(node, prior, ordered, grouping.columns, by_row, pooled=pooled)


def _on_a_map(
    name: str,
    call: Expression,
    options: Mapping[str, Expression],
    translator: Translator,
    grouping: GroupIndex | None,
) -> Variable:
    prior = field_of(translator, call, grouping.factor if grouping else None)
    assert grouping
    if options.keys() - {"hidden"}:
        raise GraphError(f"{prior.name} gives one number to each region.")
    checks.check_arguments(prior, translator.scope)
    hidden = "hidden" in options and bool(translator.integer(options["hidden"]))
    node = Parameter(name, shape=prior.event, factors={-1: grouping.factor}, hidden=hidden)
    return Variable(node, prior, columns=grouping.columns)


def shape_of(translator: Translator, expression: Expression) -> Shape:
    """Returns the shape that `shape=` gives. Raises `InputError` if it is invalid or too large."""
    items = expression.items if isinstance(expression, syntax.Vector) else [expression]
    shape = tuple(translator.integer(item) for item in items)
    if min(shape) < 1 or len(shape) > _MOST_AXES or math.prod(shape) > algebra.LARGEST_VALUE:
        raise translator.source.error(
            f"a shape is 1 to {_MOST_AXES} positive whole numbers, whose product is within the "
            f"limit of {algebra.LARGEST_VALUE:,} entries.",
            expression.start,
        )
    return shape


def span_of(variable: Variable, scope: Scope) -> tuple[float, float] | None:
    """Returns the least and greatest value of a discrete variable; None for a continuous one.

    An end that is not fixed counts as infinite.
    """
    if not variable.discrete:
        return None
    lower, upper = (
        scope.cells(end) if end and not end.varies else None for end in variable.prior.bounds()
    )
    return (
        -math.inf if lower is None else float(lower.min()),
        math.inf if upper is None else float(upper.max()),
    )


def _prior(name: str, call: Expression, translator: Translator) -> Law:
    law = law_of(translator, call)
    if isinstance(law, Censored) or law.no_draws or law.support.atoms:
        hint = did_you_mean(name, translator.scope.table.names)
        raise GraphError(f"{law.name} describes data, and '{name}' is not in them.{hint}")
    checks.check_arguments(law, translator.scope)
    return law


def _over_levels(law: Law, grouping: GroupIndex, asked: Shape | None) -> tuple[Law, Shape]:
    """The prior of all levels at once, and their shape. `asked` is the shape of one level."""
    count = len(grouping.factor.levels)
    batches = [a.batch[1:] if grouping.leads(a.node) else a.batch for a in law.inputs()]
    each = asked or algebra.common_shape(batches) + law.event
    if not asked and not law.event and each == (count,):
        raise GraphError(
            f"an argument is a vector of {count}, and it is unclear whether it runs over the "
            f"levels of '{grouping.factor.name}'. Give a column with each row's value, or shape=."
        )

    def by_level(node: Node, rank: int) -> Node:
        rank += len(each) - len(law.event)
        if node.rows:
            return grouping.by_level(algebra.pad(node, rank))
        if grouping.leads(node) and rank >= node.rank > 0:  # Its first axis must stay first.
            return algebra.reshape(node, (count, *(1,) * (rank + 1 - node.rank), *node.shape[1:]))
        return node

    return law.changed(by_level), (count, *each)


def _require_fit(prior: Law, shape: Shape) -> None:
    described, event = prior.batch + prior.event, prior.event
    if len(shape) > _MOST_AXES + 1:  # The further one may run over levels.
        raise GraphError(f"a parameter is past the limit of {_MOST_AXES} axes.")
    if (
        algebra.common_shape([described, shape]) != shape
        or shape[len(shape) - len(event) :] != event
    ):
        raise GraphError(
            f"the arguments describe values of shape {list(described)}, "
            f"which does not fit shape {list(shape)}."
        )


def _require_orderable(prior: Law, shape: Shape) -> None:
    own_bounds = any(bound and bound.rank for bound in prior.bounds())
    if not shape or prior.event or prior.support.discrete or own_bounds:
        raise GraphError("ordered=true needs a vector of continuous values with common bounds.")


def _factors(
    prior: Law, shape: Shape, levels: Factor | None, labels: Factor | None
) -> Mapping[int, Factor]:
    """The labels of a variable's axes: its own, and those of its prior's arguments."""
    own = {-len(shape): levels} if levels else {}
    if labels:
        if shape[-1] != len(labels.levels):
            raise GraphError(f"there are {len(labels.levels)} labels for {shape[-1]} entries.")
        own |= dict.fromkeys(range(-max(1, len(prior.event)), 0), labels)
    inherited = [
        {
            axis + argument.domain.rank - len(prior.event): factor
            for axis, factor in argument.node.factors.items()
            if axis < -argument.domain.rank
        }
        for argument in prior.inputs()
    ]
    factors = algebra.common_factors([Node(factors=each) for each in (own, *inherited)])
    return {axis: f for axis, f in factors.items() if len(f.levels) == shape[axis]}
