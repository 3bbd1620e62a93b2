"""`[x, z] ~ MvNormal(..., error=[sx, sz])`: correlated predictors, each measured with error.

The measurements and their errors are jointly normal in each row. That is factored into one
normal law for each measurement given those before it, and then one for each true value given all
measurements and the true values before it. So in a new row too, each measurement informs them all.
"""

from collections.abc import Iterator, Sequence

from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.nodes import GraphError, Node, constant
from bayesd.inference.language.syntax import Vector
from bayesd.inference.model.building import checks
from bayesd.inference.model.building.arguments import split_options
from bayesd.inference.model.building.distributions import law_of
from bayesd.inference.model.building.expressions import Translator
from bayesd.inference.model.building.imputations import (
    error_of,
    imputation_of,
    normal,
    require_some_values,
)
from bayesd.inference.model.building.outline import Definition, Outline
from bayesd.inference.model.imputation import Imputation
from bayesd.inference.model.model import Observation

# The graph grows as the cube of their number.
_MOST_COLUMNS = 8


class _Sequence:
    """Jointly normal values, of which the first is conditioned on, again and again."""

    def __init__(self, means: list[Node], covariance: list[list[Node]]) -> None:
        self._means, self._covariance = means, covariance

    @property
    def first(self) -> tuple[Node, Node]:
        """The mean and the sd of the first that is left."""
        return self._means[0], apply("sqrt", self._covariance[0][0])

    def condition(self, value: Node, is_certain: Node | float = 0) -> None:
        """Takes the first out. Where it `is_certain`, it has no variance and tells nothing."""
        (mean, *means), ((variance, *shared), *rows) = self._means, self._covariance
        gains = [apply("/", each, apply("+", variance, is_certain)) for each in shared]
        surprise = apply("-", value, mean)
        self._means = [
            apply("+", m, apply("*", g, surprise)) for m, g in zip(means, gains, strict=True)
        ]
        # Each row starts at the diagonal.
        self._covariance = [
            [apply("-", old, apply("*", gain, s)) for old, s in zip(row, shared[k:], strict=True)]
            for k, (row, gain) in enumerate(zip(rows, gains, strict=True))
        ]


def mismeasured_together(
    definition: Definition, outline: Outline, translator: Translator
) -> Iterator[tuple[Observation, Imputation]]:
    """Yields each column's observation and imputation. Raises `GraphError` for another form."""
    scope, names, listed = translator.scope, definition.defined, definition.error
    law = law_of(translator, split_options(definition.statement.right, ["error"])[0])
    is_plain = {*names} <= outline.mismeasured and not any(p.scale for p in definition.parts)
    is_normal = law.traits.gaussian and law.event == (len(names),)
    if not (
        is_plain and is_normal and isinstance(listed, Vector) and len(listed.items) == len(names)
    ):
        raise GraphError(
            "several columns with errors are predictors, each read by me(), under "
            "MvNormal(..., error=[sx, sz])."
        )
    if len(names) > _MOST_COLUMNS:
        raise GraphError(f"this is past the limit of {_MOST_COLUMNS} predictors in me().")
    for name in names:
        require_some_values(name, scope.table)
    checks.check_arguments(law, scope)
    errors = [error_of(*pair, translator) for pair in zip(listed.items, names, strict=True)]
    columns = list(map(scope.column, names))
    sequence, observations = _jointly(law.nodes[0], law.nodes[1], errors), []
    for name, column in zip(names, columns, strict=True):
        observations.append(Observation(name, column, normal(*sequence.first)))
        sequence.condition(column)
    for observation, error in zip(observations, errors, strict=True):
        mean, sd = sequence.first
        truth = normal(apply("-", observation.value, mean), sd)
        imputation = imputation_of(observation, truth, error, outline, scope)
        yield observation, imputation
        sequence.condition(apply("-", observation.value, imputation.value), apply("==", error, 0))


def _jointly(mean: Node, root: Node, errors: Sequence[Node]) -> _Sequence:
    """The measurements, and then their errors."""
    count, zero = len(errors), constant(0)
    mean, rows = (
        algebra.broadcast(mean, (count,)),
        [algebra.select(root, k, -2) for k in range(count)],
    )

    def covariance(first: int, second: int) -> Node:
        noise = apply("square", errors[first % count]) if (second - first) % count == 0 else zero
        if second >= count:
            return noise
        return apply("+", algebra.reduce("sum", apply("*", rows[first], rows[second])), noise)

    return _Sequence(
        [algebra.select(mean, k) for k in range(count)] + [zero] * count,
        [[covariance(k, other) for other in range(k, 2 * count)] for k in range(2 * count)],
    )
