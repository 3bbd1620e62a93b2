"""The left side of a formula: the response, and what follows it after `|`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.formulas.additions import ADDITIONS
from bayesd.inference.formulas.additions.addition import Addition
from bayesd.inference.formulas.additions.censoring import (
    Bounding,
    Censoring,
    Entry,
    Limits,
    Status,
    Truncation,
)
from bayesd.inference.formulas.additions.sizes import Rate, Trials
from bayesd.inference.formulas.algebra import summands
from bayesd.inference.formulas.covariates import CovariateReader
from bayesd.inference.graph.nodes import GraphError
from bayesd.inference.graph.operations import NUMPY, OPERATIONS
from bayesd.inference.language import dialects, syntax
from bayesd.inference.language.syntax import Expression, Source
from bayesd.inference.model.building.arguments import bind, from_call, literal_label
from bayesd.inference.model.building.expressions import Placed
from bayesd.inference.model.building.ordinals import category_labels, ordinal_labels
from bayesd.inference.model.building.scope import Scope
from bayesd.inference.model.model import SCALES
from bayesd.inference.tables.factors import listed_factor
from bayesd.inference.tables.names import spell
from bayesd.schemas.errors import did_you_mean
from bayesd.schemas.families.family import ResponseFamily

_MOST_FRACTIONAL_LEVELS = 20


@dataclass(frozen=True)
class LeftSide:
    """The response's column, its transformation if any, and its additions."""

    source: Source
    column: syntax.Name
    scale: str | None
    additions: tuple[Addition, ...]
    """In the order of their `position`."""
    beside: tuple[syntax.Name, ...] = ()
    """The further columns of a response that has one for each category."""

    @property
    def columns(self) -> list[syntax.Name]:
        """All the columns of the response."""
        return [self.column, *self.beside]

    @property
    def text(self) -> str:
        """The response as it stands on the left of its statement: `y`, or `log(y)`."""
        if self.beside:
            return f"[{', '.join(spell(column.name) for column in self.columns)}]"
        name = spell(self.column.name)
        return f"{self.scale}({name})" if self.scale else name

    @property
    def expressions(self) -> list[Expression]:
        """All that it reads from the data: the response, and then the additions' arguments."""
        return [*self.columns, *(each for addition in self.additions for each in addition.inputs)]

    @property
    def required(self) -> list[Expression]:
        """Those of its `expressions` that need a value in every row."""
        optional = [each for addition in self.additions for each in addition.optional]
        return [each for each in self.expressions if not any(each is own for own in optional)]

    def limits(self, reader: CovariateReader) -> Limits:
        """Returns the range of each row's response, which is one value unless it is censored."""
        recorded = reader.cells(self.column)
        found = (each for each in self.additions if isinstance(each, Bounding))
        bounding = next(found, None)
        return bounding.limits(recorded, reader) if bounding else (recorded, recorded)

    def addition[A: Addition](self, kind: type[A]) -> A | None:
        """Returns its addition of this kind, if it has one."""
        return next((each for each in self.additions if isinstance(each, kind)), None)


def left_sides(source: Source, left: Expression, family: ResponseFamily) -> list[LeftSide]:
    """Reads a parsed left side, which has several responses under `mvbind`.

    Raises `InputError` if it is malformed or not for this family.
    """
    additions: list[Addition] = []
    if isinstance(left, syntax.Chain) and left.operators == ("|",):
        left, listed = left.operands
        for added, call in summands(listed):
            with Placed(source, call.start):
                additions.append(_addition(call, added=added))
                _require_fit(additions, family)
    with Placed(source, 0):
        left, beside = _categories(left, family)
        responses, implied = _unwrapped(left, family)
        for addition in implied:
            additions.append(addition)
            _require_fit(additions, family)
        if family.response == "trials" and not any(isinstance(a, Trials) for a in additions):
            raise GraphError(
                "this family needs the trials: y | trials(n) ~ ..., or cbind(y, failures) ~ .... "
                "For 0 or 1, use bernoulli."
            )
        ordered = tuple(sorted(additions, key=lambda addition: addition.position))
        return [
            LeftSide(source, *_transformed(each, family), ordered, beside) for each in responses
        ]


def _addition(call: Expression, *, added: bool) -> Addition:
    name = call.function if isinstance(call, syntax.Call) and added else ""
    if not isinstance(call, syntax.Call) or name not in ADDITIONS:
        known = ", ".join(f"{each}()" for each in ADDITIONS)
        hint = dialects.for_addition(name) or did_you_mean(name, ADDITIONS)
        raise GraphError(f"after '|' there can be {known}, joined by '+'.{hint}")
    return from_call(ADDITIONS[name], call)


def _require_fit(additions: Sequence[Addition], family: ResponseFamily) -> None:
    """Checks the last one."""
    spelt: dict[type[Addition], type[Addition]] = {Status: Censoring, Entry: Truncation}
    kinds = [spelt.get(type(each), type(each)) for each in additions]
    if kinds[-1] in kinds[:-1]:
        raise GraphError(f"the response has its {kinds[-1].function}() already.")
    additions[-1].require_suitable(family)


def _categories(
    left: Expression, family: ResponseFamily
) -> tuple[Expression, tuple[syntax.Name, ...]]:
    """The first of the columns in `cbind(a, b, c)`, and the others. Any other response has none."""
    if not (isinstance(left, syntax.Call) and left.function == "cbind"):
        return left, ()
    if family.response != "composition":
        if len(left.children()) == 2 and "{trials}" in family.likelihood:
            return left, ()
        raise GraphError(
            "cbind gives successes and failures (the family binomial), or the counts (multinomial) "
            "or shares (dirichlet) of several categories. For several responses, write mvbind."
        )
    names = [each for each in left.arguments if isinstance(each, syntax.Name)]
    if len({each.name for each in names}) < max(2, len(left.children())):
        raise GraphError("here cbind takes two or more different columns, by their names alone.")
    return names[0], tuple(names[1:])


def _unwrapped(
    left: Expression, family: ResponseFamily
) -> tuple[Sequence[Expression], list[Addition]]:
    """The responses inside R's `cbind`, `Surv` or `mvbind`, and the additions that it implies."""
    match left:
        case syntax.Call("mvbind", responses, ()) if responses:
            return responses, []
        case syntax.Call("cbind") if len(left.children()) == 2:
            return _successes(*left.children())
        case syntax.Call("Surv"):
            return _survival(left, whole=family.response in ("count", "trials"))
    return [left], []


def _successes(k: Expression, failures: Expression) -> tuple[Sequence[Expression], list[Addition]]:
    """After `cbind(k, n - k)`, new rows need only `n`."""
    if not isinstance(k, syntax.Name):
        raise GraphError(
            "the successes in cbind(successes, failures) are a column alone. Send them as one, or "
            "swap the two, which turns the sign of every effect."
        )
    match failures:
        case syntax.Chain((*signs, "-"), (*parts, syntax.Name(k.name))):
            n = syntax.Chain(tuple(signs), tuple(parts), start=parts[0].start, end=parts[-1].end)
            return [k], [Trials(n if signs else parts[0])]
    return [k], [Trials(k, more=failures)]


def _survival(call: syntax.Call, *, whole: bool) -> tuple[Sequence[Expression], list[Addition]]:
    given = bind(call, ["time", "time2", "event"], ["time", "time2", "event", "type"])
    kind = literal_label(given.pop("type")) if "type" in given else "right"
    if "time" not in given or kind not in ("right", "left", "counting"):
        raise GraphError(
            "write Surv(time, status) or Surv(start, stop, status). For intervals, write "
            'lower | cens(kind, upper), where kind is "left", "none", "right" or "interval".'
        )
    first, *rest = (given[key] for key in ("time", "time2", "event") if key in given)
    side = "left" if kind == "left" else "right"
    if len(rest) == 2:
        return [rest[0]], [Entry(first, whole=whole), Status(rest[1], side, whole)]
    return [first], [Status(each, side, whole) for each in rest]


def _transformed(left: Expression, family: ResponseFamily) -> tuple[syntax.Name, str | None]:
    match left:
        case syntax.Name():
            return left, None
        case syntax.Call(
            "log", (syntax.Chain(("+",), (syntax.Name() as column, syntax.Number(1))),), ()
        ):
            scale = "log1p"
        case syntax.Call(scale, (syntax.Name() as column,), ()) if scale in SCALES:
            pass
        case _:
            hint = dialects.for_response(left.function) if isinstance(left, syntax.Call) else ""
            hint = hint or " Send any other function of it as a column."
            raise GraphError(f"the response is one column, or its {', '.join(SCALES)}.{hint}")
    if family.response != "real":
        raise GraphError("only a response of any sign, such as a gaussian one, can be transformed.")
    return column, scale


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
    values = _typical(*left.limits(reader))
    is_atom = np.isin(values, family.atoms)
    if operation := "log" if family.response == "log" else left.scale:
        values = OPERATIONS[operation](NUMPY, values)
    if trials := left.addition(Trials):
        values = values / trials.cells(reader)
    if rate := left.addition(Rate):
        values = values / reader.cells(rate.denom)
    return np.where(np.isfinite(values) & ~is_atom, values, np.nan)


def _typical(low: Array, high: Array) -> Array:
    """A value in each row's range: its middle or its one end, but no further out than need be.

    A row that is censored long before any event says nothing, so it must not stretch a scale.
    """
    middle = np.where(np.isfinite(low), np.where(np.isfinite(high), low / 2 + high / 2, low), high)
    least, most = np.fmin.reduce(high), np.fmax.reduce(low)
    return np.clip(middle, least, most) if least < most else middle
