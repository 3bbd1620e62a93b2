"""What `mi()` and `me()` ask of a whole list of formulas."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.formulas.additions.imputing import Imputing
from bayesd.inference.formulas.covariates import CovariateReader, rewritten
from bayesd.inference.formulas.equation import Curve, Equation
from bayesd.inference.formulas.group_effects import Correlation
from bayesd.inference.formulas.priors import normal_text, scale_text
from bayesd.inference.formulas.right_side import RightSide
from bayesd.inference.formulas.script import Declaration, Script, subscript
from bayesd.inference.formulas.spreads import mean_and_sd
from bayesd.inference.formulas.terms.curved import CurvedTerm
from bayesd.inference.graph.nodes import GraphError
from bayesd.inference.language.syntax import Call, Expression, Name, Source
from bayesd.inference.model.building.expressions import Placed, Translator
from bayesd.inference.model.building.imputations import require_some_values
from bayesd.inference.model.building.missing import (
    Excused,
    cannot_infer,
    needs_known_values,
    refuse_plain_use,
    true_value_calls,
)
from bayesd.inference.model.building.scope import Scope
from bayesd.inference.model.distributions.domains import CORRELATION, POSITIVE
from bayesd.inference.model.imputation import with_stand_ins
from bayesd.inference.tables.names import spell
from bayesd.inference.tables.table import Table

# In sds of the measurements.
_MEAN_PRIOR_SD = 2.5


@dataclass(frozen=True)
class _Mismeasured:
    """The first `me(x, sx)` of a column."""

    source: Source
    call: Call
    name: str


class TrueValues:
    """The columns whose true values some equations infer. Raises `InputError` for a bad `me()`."""

    def __init__(self, equations: Sequence[Equation]) -> None:
        self._equations = equations
        self._imputed = {
            own.name: (own.left.source, addition)
            for own in equations
            if (addition := own.left.addition(Imputing))
        }
        self._mismeasured: dict[str, _Mismeasured] = {}
        for source, call, x in self._calls():
            if call.function == "me":
                with Placed(source, call.start):
                    _require_form(call, x.name, equations)
                self._mismeasured.setdefault(x.name, _Mismeasured(source, call, x.name))

    def _uses(self) -> Iterator[tuple[Source, Expression]]:
        for own in self._equations:
            if isinstance(own.mean, Curve):
                yield own.mean.source, own.mean.expression
            yield from ((side.source, each) for side in own.sides for each in side.expressions)

    def _calls(self) -> Iterator[tuple[Source, Call, Name]]:
        for source, expression in self._uses():
            yield from ((source, *found) for found in true_value_calls(expression))

    def excused(self, table: Table) -> Excused:
        """Returns the columns that may have gaps. Raises `InputError` for one used as it stands."""
        incomplete = table.gaps(self._imputed)
        for side in (side for own in self._equations for side in own.sides):
            self._refuse_misuse(side, incomplete)
        for source, expression in self._uses():
            refuse_plain_use(source, expression, expression.names, incomplete)
        used = {name.name for _, expression in self._uses() for name in expression.names}
        added = {
            column.name: own.name
            for own in self._equations
            if own.name in self._imputed
            for expression in own.left.required
            for column in expression.names
            if column.name in table and column.name not in used
        }
        return added | {name: name for name in self._imputed}

    def _refuse_misuse(self, side: RightSide, incomplete: Collection[str]) -> None:
        """A term may need known values, and a measurement cannot stand beside its true value."""
        calls = [found for each in side.expressions for found in true_value_calls(each)]
        inferred = {x.name for c, x in calls if c.function == "me"}
        inferred |= {
            x.name for _, x in calls if x.name in self._imputed and self._imputed[x.name][1].sdy
        }
        inside = {name.start for call, _ in calls for name in call.names}
        unknown = {x.start for _, x in calls if x.name in inferred}
        for user, expression in _of_known_values(side):
            for name in expression.names:
                if name.name in incomplete or name.start in unknown:
                    raise cannot_infer(side.source, name, user)
        for name in (name for each in side.expressions for name in each.names):
            if name.name in inferred and name.start not in inside:
                true = next(side.source.quote(call) for call, x in calls if x.name == name.name)
                raise side.source.error(
                    f"'{name.name}' only measures {true}, so the data cannot tell their effects "
                    f"apart. Leave it out, or write {true} in its place.",
                    name.start,
                )

    def void_rows(self, table: Table) -> Array:
        """Returns a mask of the rows that lack every response, and what an addition reads of one.

        They say nothing, and nothing can be inferred of them.
        """
        errors = {n.name for _, own in self._imputed.values() for e in own.inputs for n in e.names}
        added = self.excused(table).keys() - {*self._imputed, *errors}
        responses = [table[own.name].missing() for own in self._equations]
        blanks = [
            gaps for name in added if (gaps := table[name].missing()).shape == responses[0].shape
        ]
        if not blanks or len({gaps.shape for gaps in responses}) > 1:
            return np.zeros((), dtype=bool)
        return np.asarray(np.all(responses, axis=0) & np.any(blanks, axis=0))

    def scope(self, table: Table) -> Scope:
        """Returns a scope to scale default priors in, where what was recorded stands for the truth.

        Its table has stand-ins in the gaps, which its `gaps` marks so that they count for nothing.
        """
        for name, (source, _) in self._imputed.items():
            with Placed(source, 0):
                require_some_values(name, table)
        scope = Scope(with_stand_ins(table, self.excused(table)))
        scope.gaps = {name: table[name].missing() for name in self._imputed}
        for source, _, x in self._calls():
            if x.name in self._imputed or x.name in self._mismeasured:
                if table[x.name].as_numbers is None:
                    fault = f"a true value is a number, but '{x.name}' holds text."
                    raise source.error(f"{fault} Code two categories as 0 and 1.", x.start)
                scope.true_values[x.name] = scope.column(x.name)
        for name, own in self._mismeasured.items():
            reader = CovariateReader(scope, own.source, np.ones(table[name].rows or 1))
            reader.cells(own.call.arguments[1])
            scope.errors[name] = Translator(scope, own.source).node(own.call.arguments[1])
        return scope

    def write(self, script: Script) -> None:
        """Writes the normal population of the predictors in `me()`, which are correlated."""
        own = list(self._mismeasured.values())
        if not own:
            return
        means, sds = zip(*(_population(script, each.name) for each in own), strict=True)
        names = [each.name for each in own]
        errors = [rewritten(e.source, e.call.arguments[1], script.scope.table) for e in own]
        if len(own) == 1:
            script.write(f"{spell(names[0])} ~ Normal({means[0]}, {sds[0]}, error={errors[0]})")
            return
        declaration = Correlation(script.free_name("corme"), labels=names, domain=CORRELATION)
        corr = script.parameter(declaration, f"LKJCorr({len(own)}, eta=1)")
        left, mean, sd, error = map(subscript, (list(map(spell, names)), means, sds, errors))
        script.write(f"{left} ~ MvNormal({mean}, sigma={sd}, corr={corr}, error={error})")


def _of_known_values(side: RightSide) -> Iterator[tuple[str, Expression]]:
    """What must follow from the data alone, after the name of what needs it so."""
    for term in side.terms:
        if isinstance(term, CurvedTerm):
            yield from ((f"{term.function}()", column) for column in term.columns)
    for part in (part for each in side.expressions for part in each.walk()):
        if needs_known_values(part):
            yield f"{part.function}()", part


def _require_form(call: Call, name: str, equations: Sequence[Equation]) -> None:
    if len(call.arguments) > 2 or "gr" in dict(call.keywords):
        raise GraphError(
            "me() gives each row a true value of its own. For one in each group, write statements "
            "with a vector over the groups."
        )
    if len(call.arguments) != 2 or call.keywords:
        raise GraphError("write me(x, sx), where sx is the sd of each measurement of x.")
    if any(own.name == name for own in equations):
        x = spell(name)
        raise GraphError(f"'{name}' has a formula, so write {x} | mi(sx) there, and mi({x}) here.")


def _population(script: Script, name: str) -> tuple[str, str]:
    """Writes the mean and the sd of a predictor's true values."""
    cells = np.atleast_1d(script.scope.table.numbers(name))
    mean, sd = mean_and_sd(cells, np.ones(len(cells)))
    if not sd:
        raise GraphError(f"'{name}' is the same in every row, so it has no effect to fit.")
    return (
        script.parameter(
            Declaration(f"meanme_{name}", term="meanme"),
            normal_text(mean, np.array(_MEAN_PRIOR_SD * sd)),
        ),
        script.parameter(
            Declaration(f"sdme_{name}", domain=POSITIVE, term="sdme"),
            f"HalfStudentT(4, {scale_text(sd)})",
        ),
    )
