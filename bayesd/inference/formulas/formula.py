"""Expands a request's formulas into statements. From there on it is a model like any other."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.formulas.additions.censoring import Status
from bayesd.inference.formulas.additions.sizes import Trials, Weights
from bayesd.inference.formulas.covariates import CovariateReader, columns_in
from bayesd.inference.formulas.entries import equations
from bayesd.inference.formulas.equation import Equation
from bayesd.inference.formulas.regressions import regression_of
from bayesd.inference.formulas.regressions.joint import write_together
from bayesd.inference.formulas.script import LOC, Script
from bayesd.inference.formulas.true_values import TrueValues
from bayesd.inference.graph.budget import allowance
from bayesd.inference.model.building.builder import require_columns
from bayesd.inference.model.building.expressions import Placed
from bayesd.inference.model.building.scope import Scope
from bayesd.inference.model.building.timing import Claim, lagged_names, suggestions
from bayesd.inference.model.imputation import with_stand_ins
from bayesd.inference.tables.table import Table
from bayesd.schemas.errors import InputError
from bayesd.schemas.fit import Levels, ModelSource
from bayesd.schemas.limits import Limits


class Formula:
    """A request's formulas, families and links, for a table with these `columns`.

    Raises `InputError` for any fault that shows without the cells.
    """

    def __init__(self, model: ModelSource, columns: Sequence[str], limits: Limits) -> None:
        self._priors, self._limits = model.priors, limits
        self._blocks = equations(model, columns, limits)
        self.equations = [equation for block in self._blocks for equation in block]
        _refuse_circles(self.equations)
        self.true_values = TrueValues(self.equations)

    def columns(self, table: Table) -> list[str]:
        """Returns each column that every row needs, once. Raises `InputError` if one is absent."""
        for side in (side for own in self.equations for side in own.sides):
            for name in side.excluded:
                columns_in(side.source, name, table)
        uses = [(own.left.source, each) for own in self.equations for each in own.left.required]
        uses += [use for own in self.equations for use in own.predictors()]
        used = [name for use in uses for name in columns_in(*use, table)]
        return list(dict.fromkeys([*used, *filter(None, (table.time, table.series))]))

    def claims(self) -> Iterator[Claim]:
        """Yields what its terms say of the time and the series."""
        for equation in self.equations:
            for side in equation.sides:
                named = (pair for term in side.terms for pair in term.clock.items())
                yield from (Claim(side.source, role, column) for role, column in named)
                for expression in side.expressions:
                    yield from suggestions(side.source, expression)

    def idle_rows(self, table: Table) -> Array:
        """Returns a mask of the rows that have weight zero, no trials and no successes, or no data.

        Written out case by case, such rows would be gone.
        """
        excused = self.true_values.excused(table)
        filled = with_stand_ins(table, (name for name in excused if excused[name] != name))
        masks = [_idle_rows(equation, filled) for equation in self.equations]
        if len({*map(len, masks)}) > 1:
            return masks[0] & False
        return np.asarray(np.all(masks, axis=0) | self.true_values.void_rows(table))

    def codings(self, table: Table) -> dict[str, int]:
        """Returns how the responses' statuses are coded, to be frozen for any share of the rows.

        Alone, rows that are all 1 would be events, though beside a 2 they are censored. Raises
        `InputError` if the rows keep to no one coding.
        """
        scope = Scope(table)
        for equation in self.equations:
            if status := (left := equation.left).addition(Status):
                rows = np.ones(table[equation.name].rows or 1)
                with allowance(table), Placed(left.source, None):
                    status.zero(CovariateReader(scope, left.source, rows))
        return {key: own for key, own in scope.frozen.items() if isinstance(own, int)}

    def expand(self, table: Table, levels: Levels, frozen: Mapping[str, Any]) -> Script:
        """Returns the statements for a table, whose only gaps in `columns` are excused.

        `frozen` holds the values that an earlier fit froze, if any. Raises `InputError` for data or
        priors that do not suit the formulas.
        """
        require_columns(levels, table)
        scope = replace(self.true_values.scope(table), frozen=dict(frozen), levels=levels)
        script = Script(scope, self._priors, self._limits, [each.prefix for each in self.equations])
        with allowance(table), np.errstate(all="ignore"):
            for block in self._blocks:
                with Placed(block[0].left.source, None):
                    write_together([regression_of(equation, script) for equation in block])
            with Placed(self.equations[0].left.source, None):
                self.true_values.write(script)
                script.finish()
        return script


def _idle_rows(equation: Equation, table: Table) -> Array:
    left = equation.left
    idle = np.zeros(table[equation.name].rows or 1, dtype=bool)
    with allowance(table), np.errstate(all="ignore"), Placed(left.source, None):
        reader = CovariateReader(Scope(table), left.source, idle)
        if weights := left.addition(Weights):
            idle |= reader.cells(weights.w) == 0
        if (trials := left.addition(Trials)) and (none := trials.cells(reader) == 0).any():
            counts = (reader.cells(column, 1).reshape(len(idle), -1) for column in left.columns)
            idle |= none & ~np.hstack(list(counts)).any(axis=1)
    return idle


def _refuse_circles(equations: Sequence[Equation]) -> None:
    """Responses that predict themselves, even through each other, have no joint distribution."""
    needs: dict[str, set[str]] = {}
    for equation in equations:
        own, read = [column.name for column in equation.left.columns], set()
        for source, expression in equation.predictors():
            lagged = lagged_names(expression)
            for part in (name for name in expression.names if id(name) not in lagged):
                if part.name in own:
                    fault = f"'{part.name}' is the response, so it cannot be a predictor too."
                    raise source.error(fault, part.start)
                read.add(part.name)
        needs |= dict.fromkeys(own, read)
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        circle = " -> ".join(error.args[1][:12])
        raise InputError(
            f"Responses cannot predict each other in a circle: {circle}.", LOC
        ) from None
