"""The left side of a formula: the response, and what follows it after `|`."""

from dataclasses import dataclass

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.formulas.algebra import summands
from bayesd.inference.formulas.covariates import CovariateReader
from bayesd.inference.graph import algebra
from bayesd.inference.graph.nodes import GraphError
from bayesd.inference.language import dialects, syntax
from bayesd.inference.language.syntax import Expression, Source
from bayesd.inference.model.building.arguments import bind
from bayesd.inference.model.building.expressions import Placed
from bayesd.inference.model.building.ordinals import category_labels, ordinal_labels
from bayesd.inference.model.building.scope import Scope
from bayesd.inference.model.model import SCALES
from bayesd.inference.tables.factors import listed_factor
from bayesd.inference.tables.names import spell
from bayesd.inference.tables.spelling import is_figure
from bayesd.schemas.errors import InputError, did_you_mean
from bayesd.schemas.families import ResponseFamily

# The arguments of each addition. The first may go unnamed.
_ADDITIONS = {
    "trials": ["n"],
    "se": ["s", "sigma"],
    "weights": ["w", "scale"],
    "cens": ["right", "left"],
}
_MOST_FRACTIONAL_LEVELS = 20


@dataclass(frozen=True)
class LeftSide:
    """The response's column, its transformation if any, and each addition's arguments by name."""

    column: syntax.Name
    scale: str | None
    additions: dict[str, dict[str, Expression]]

    @property
    def text(self) -> str:
        """The response as it stands on the left of its statement: `y`, or `log(y)`."""
        name = spell(self.column.name)
        return f"{self.scale}({name})" if self.scale else name

    @property
    def expressions(self) -> list[Expression]:
        """All that it reads from the data: the response, and then the additions' arguments."""
        return [self.column, *(e for given in self.additions.values() for e in given.values())]


def left_side(source: Source, left: Expression, family: ResponseFamily) -> LeftSide:
    """Reads a parsed left side. Raises `InputError` if it is malformed or not for this family."""
    additions: dict[str, dict[str, Expression]] = {}
    if isinstance(left, syntax.Chain) and left.operators == ("|",):
        left, listed = left.operands
        for added, call in summands(listed):
            with Placed(source, call.start):
                additions |= _addition(call, family, additions, added=added)
    if family.response == "trials" and "trials" not in additions:
        fault = (
            "this family needs the trials: y | trials(n) ~ ..., or y | trials(y + failures) in "
            "place of cbind(y, failures). For 0 or 1, use bernoulli."
        )
        raise source.error(fault)
    match left:
        case syntax.Name():
            return LeftSide(left, None, additions)
        case syntax.Call(
            "log", (syntax.Chain(("+",), (syntax.Name() as column, syntax.Number(1))),), ()
        ):
            scale = "log1p"
        case syntax.Call(scale, (syntax.Name() as column,), ()) if scale in SCALES:
            pass
        case _:
            hint = dialects.for_response(left.function) if isinstance(left, syntax.Call) else ""
            hint = hint or " Send any other function of it as a column."
            raise source.error(f"the response is one column, or its {', '.join(SCALES)}.{hint}")
    if family.response != "real":
        raise source.error("only a gaussian or student_t response can be transformed.")
    return LeftSide(column, scale, additions)


def _addition(
    call: Expression,
    family: ResponseFamily,
    earlier: dict[str, dict[str, Expression]],
    *,
    added: bool,
) -> dict[str, dict[str, Expression]]:
    name = call.function if isinstance(call, syntax.Call) and added else ""
    if not isinstance(call, syntax.Call) or name not in _ADDITIONS or name in earlier:
        known = "trials(n), se(s), weights(w) and cens(c), each once, joined by '+'"
        raise GraphError(f"after '|' there can be {known}.{did_you_mean(name, _ADDITIONS)}")
    if name == "trials" and family.response != "trials":
        raise GraphError('trials needs "family": "binomial" or "beta_binomial".')
    if name == "se" and family.response != "real":
        raise GraphError('se needs "family": "gaussian" or "student_t".')
    keys = _ADDITIONS[name]
    given = bind(call, keys[:1], keys)
    if not given or (name != "cens" and keys[0] not in given):
        raise GraphError(f"write {name}(column).")
    return {name: given}


def require_suitable(name: str, family: ResponseFamily, scope: Scope) -> None:
    """Raises `InputError` for text, zeros or non-binary numbers that the family cannot give.

    The builder would refuse these too, but only a formula can offer another family.
    """
    table, kind = scope.table, family.response
    column, numbers = table[name], table[name].as_numbers
    if kind in ("nominal", "ordinal") or name in scope.levels:
        return
    if numbers is None:
        if kind == "binary" or any(map(is_figure, column.labels[:1000])):
            return
        bad, fault = column.cells >= 0, f"text, such as '{column.held[0][:60]}',"
        other = "bernoulli" if len(column.held) == 2 else "cumulative (ordered) or categorical"
        remedy = f"For labels, use the family {other}."
    elif kind in ("log", "amount") and "psi" not in family.auxiliaries:
        bad, fault = numbers == 0, "0, which this family cannot give,"
        remedy = "For amounts with exact zeros, use the family hurdle_lognormal."
        if "logit" in family.links:
            remedy = "For shares of a count, use y | trials(n) and the family beta_binomial."
    elif kind == "binary" and column.numbers is not None:
        bad, fault = (numbers != 0) & (numbers != 1), "a number other than 0 or 1"
        remedy = "For successes out of n, use y | trials(n) and the family binomial."
        if bad.any() and len(column.held) == 2:
            remedy = f"List its two values in 'levels', the success last: {', '.join(column.held)}."
    else:
        return
    if bad.any():
        rows = table.rows_where(np.atleast_1d(bad))
        message = f"The response '{name}' holds {fault} in {table.name_rows(rows)}. {remedy}"
        raise InputError(message, ("data", name, int(rows[0])))


def labels_of_response(name: str, family: ResponseFamily, scope: Scope) -> list[str]:
    """Returns the response's categories in the model's order, or none if it is a number.

    Raises `GraphError` if they are too few or too many for the family.
    """
    table = scope.table
    if family.response not in ("binary", "nominal", "ordinal"):
        return []
    if family.response == "binary" and table[name].numbers is not None and name not in scope.levels:
        return ["false", "true"] if table[name].is_boolean else []
    if family.response == "ordinal":
        labels = ordinal_labels(table, name, scope.levels)
    else:
        labels = category_labels(table, name, scope.levels, binary=family.response == "binary")
    if len(labels) < 2:
        raise GraphError(f"'{name}' is '{labels[0]}' in every row. 'levels' can list the others.")
    numbers = None if name in scope.levels else table[name].as_numbers
    if numbers is not None and len(labels) > _MOST_FRACTIONAL_LEVELS and (numbers % 1).any():
        raise GraphError(
            f"'{name}' looks like a measurement: each of its {len(labels):,} values would be a "
            "category. Use another family, or list the categories in 'levels'."
        )
    if family.response == "binary" and len(labels) > 2:
        raise GraphError(
            f"bernoulli needs two categories, but '{name}' has {len(labels)}, such as "
            f"{', '.join(labels[:3])}. For more, use categorical or cumulative."
        )
    return labels


def on_mean_scale(
    left: LeftSide, family: ResponseFamily, labels: list[str], scope: Scope, reader: CovariateReader
) -> Array:
    """Returns the response on the scale of its mean, with shape (rows,), for scaling priors.

    Categories are given by their codes. It is NaN in rows that say nothing of the mean, and in
    invalid ones, which the builder will name.
    """
    name = left.column.name
    if labels:
        return listed_factor(name, labels).codes(scope.table, [name]) * 1.0
    values = reader.cells(left.column)
    if operation := "log" if family.response == "log" else left.scale:
        values = scope.cells(algebra.apply(operation, scope.column(name)))
    if family.response == "trials":
        values = values / reader.cells(left.additions["trials"]["n"])
    return np.where(np.isfinite(values), values, np.nan)
