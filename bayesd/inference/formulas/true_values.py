"""What `mi()` and `me()` ask of a whole list of formulas."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bayesd.inference.formulas.additions.imputing import Imputing
from bayesd.inference.formulas.covariates import CovariateReader, rewritten
from bayesd.inference.formulas.equation import Curve, Equation
from bayesd.inference.formulas.group_effects import Correlation
from bayesd.inference.formulas.priors import normal_text, scale_text
from bayesd.inference.formulas.script import Declaration, Script, subscript
from bayesd.inference.formulas.spreads import mean_and_sd
from bayesd.inference.graph.nodes import GraphError
from bayesd.inference.language.syntax import Call, Expression, Name, Source
from bayesd.inference.model.building.expressions import Placed, Translator
from bayesd.inference.model.building.imputations import require_some_values
from bayesd.inference.model.building.missing import Excused, refuse_plain_use, true_value_calls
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
        for source, expression in self._uses():
            refuse_plain_use(source, expression, expression.names, incomplete)
        used = {name.name for _, expression in self._uses() for name in expression.names}
        errors = {
            own.sdy.name: name
            for name, (_, own) in self._imputed.items()
            if isinstance(own.sdy, Name) and own.sdy.name not in used
        }
        return errors | {name: name for name in self._imputed}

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
