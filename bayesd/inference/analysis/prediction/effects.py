"""What changing one predictor does to the response, averaged over rows (g-computation)."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayesd.inference.analysis.bands import FIGURES, describe, no_mean
from bayesd.inference.analysis.blockwise import in_runs
from bayesd.inference.analysis.context import QuestionContext
from bayesd.inference.analysis.imputed import completed
from bayesd.inference.analysis.prediction.averages import Averages, Directions
from bayesd.inference.analysis.prediction.binding import Binding, Population
from bayesd.inference.analysis.prediction.inputs import model_for, repeated
from bayesd.inference.analysis.prediction.intervention import (
    held_interactions,
    held_paths,
    holding_groups,
    own_name,
    shifting,
)
from bayesd.inference.analysis.prediction.novelty import Extent, caution
from bayesd.inference.analysis.prediction.rows import explain_undefined, new_rows
from bayesd.inference.analysis.prediction.totals import RowGroups
from bayesd.inference.analysis.row_inputs import row_inputs, true_values_in
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.analysis.view.model import ModelView
from bayesd.inference.analysis.view.response import ResponseView
from bayesd.inference.arrays import Array
from bayesd.inference.graph import algebra
from bayesd.inference.graph.nodes import Apply, Codes, Node, Numbers, RowInput, columns_of, walk
from bayesd.inference.model.model import Model
from bayesd.inference.tables.dating import dated_like
from bayesd.inference.tables.factors import Contrasts, factor_of
from bayesd.inference.tables.table import Column, Table, read_json
from bayesd.schemas.errors import InputError, did_you_mean, listing
from bayesd.schemas.prediction import MOST_EFFECT_VALUES, Cell, Effect, Effects, EffectsRequest
from bayesd.schemas.results import Caution, Interval, IntervalQuery

DEFAULT_QUANTILES = (0.1, 0.25, 0.5, 0.75, 0.9)
# The step of a central difference, in units of the variable's spread.
_STEP = 1e-6
# No request can name a column so.
_SHIFT = "\0shift"
_FIGURES = (*FIGURES, "p_positive")
_STEPWISE = ("gather", "<", "<=", ">", ">=", "==", "!=", "and", "or", "not")


def _slope(averages: Averages, points: Array, spread: float) -> Array:
    """Near zero, where a log or a root ends, the step shrinks with the values."""
    step = _STEP * min(spread, np.abs(points[points != 0]).min(initial=np.inf))
    step = max(step, 1e-10 * np.abs(points).max())
    with np.errstate(all="ignore"):
        rise = averages.difference(*(averages.changing(Column(points + s)) for s in (step, -step)))
        rise /= 2 * step
    return rise


def _averages(
    response: ResponseView, rows: Binding, grouping: RowGroups, nodes: Sequence[Node], variable: str
) -> Averages:
    if not response.is_circular:
        return Averages(rows, grouping, nodes, variable)
    parts = [algebra.apply(part, node) for part in ("sin", "cos") for node in nodes]
    return Directions(rows, grouping, parts, variable)


def _slope_at_true_values(averages: Averages, response: ResponseView, spread: float) -> Array:
    """Each row's true value differs from draw to draw, so it is moved, and not set."""
    rows, outcomes = averages.rows, [*_outcomes(response).values()]
    nodes = shifting(rows.population.model_view, outcomes, averages.variable, _SHIFT)
    shifted = _averages(response, rows, averages.grouping, nodes, _SHIFT)
    return _slope(shifted, np.zeros(rows.length), spread)


def _describe(
    draws: Array,
    labels: Sequence[dict[str, Any]],
    asked: IntervalQuery,
    open_ended: bool,
    *,
    circular: bool = False,
    **fields: Cell | None,
) -> list[Effect]:
    """Sorts the draws, which have a row for each entry of `labels`."""
    table = np.concatenate(
        in_runs(
            lambda run: describe(draws[run], asked, open_ended=open_ended, circular=circular),
            *draws.shape,
        )
    )
    positive = np.where(np.isnan(draws[:, -1]), np.nan, (draws > 0).mean(axis=1))
    return [
        Effect.model_validate(label | fields | dict(zip(_FIGURES, row, strict=True)))
        for label, row in zip(labels, np.column_stack([table, positive]).tolist(), strict=True)
    ]


def _outcomes(response: ResponseView) -> dict[str | None, Node]:
    if len(by_label := response.probabilities()) > 2:
        return {**by_label}  # type: ignore[dict-item]
    if by_label:  # Of two, the second says it all.
        return dict([by_label.popitem()])
    mean = response.per_trial().coded_mean()
    if not mean.rank:
        return {None: mean}
    flat = algebra.reshape(mean, (mean.size,))
    return {str(k): algebra.select(flat, k) for k in range(mean.size)}


def _typical_values(cells: Array, weights: Array) -> Array:
    """All distinct numbers if they are few, and else quantiles, as of the rows written out."""
    order = np.argsort(cells)
    ordered, weights = (each[weights[order] > 0] for each in (cells[order], weights[order]))
    if len(distinct := np.unique(ordered)) <= len(DEFAULT_QUANTILES):
        return distinct
    ends = np.cumsum(weights / min(1, weights.mean()))
    ranks = np.round(np.multiply(DEFAULT_QUANTILES, ends[-1] - 1))
    common = np.unique(ordered[np.searchsorted(ends, ranks, "right")])
    return common if len(common) > 1 else distinct[[0, -1]]


def _level_rows(view: FitView, model: Model, nodes: Sequence[Node], variable: str) -> Array:
    """A fitted row for each of the variable's levels: the reference, then the rest in order."""
    codes, labels = model.table[variable].categories
    held, rows = np.unique(codes, return_index=True)
    if len(held) > MOST_EFFECT_VALUES:
        message = f"The variable has {len(held):,} levels; choose up to {MOST_EFFECT_VALUES}."
        raise InputError(message, ("values",))
    order = factor_of(variable, model.table, [(variable,)], view.task.recipe.levels).places
    coded = (r for r in row_inputs(*nodes) if isinstance(r, Codes) and variable in r.columns)
    references = (
        r.factor.references[r.columns.index(variable)]
        for r in coded
        if isinstance(r.factor, Contrasts)
    )
    reference = next(filter(None, references), None)
    ranks = [-1 if labels[code] == reference else order[labels[code],] for code in held]
    return rows[np.argsort(ranks)]


def _as_values(column: Column) -> list[Cell]:
    if column.calendar:
        return [*column.calendar.labels(column.local.cells)]
    if column.codes is None:
        return list(column.cells.tolist())
    labels = [column.labels[code] for code in column.codes]
    return [label if column.numbers is None else json.loads(label) for label in labels]


def effects(view: FitView, request: EffectsRequest, context: QuestionContext) -> Effects:
    """Returns average predictions, contrasts and slopes at several values of one predictor.

    They average over the request's rows, or else the fitted ones. Raises `InputError` if the
    predictor moves no response.
    """
    table, variable = context.table or view.model.table, request.variable
    model_view = model_for(view, table)
    population = Population(view, model_view, request.seed)
    reply = Effects(
        **view.verdict_with(),
        interval=Interval(kind=request.interval, prob=request.prob),
        variable=variable,
    )
    for response, outcomes, nodes in _affected(model_view, request):
        needed = [n for n in columns_of(*outcomes.values()) if n != variable or n in table]
        rows = new_rows(population, table, [*needed, *request.grouping_columns], response.name)
        rows.require(request.grouping_columns)
        weights = response.averaging_weights(rows if context.table else None)
        grouping = RowGroups.of(rows, request.by, request.weights, "mean", weights)
        reply.warnings += held_paths(model_view, response, variable)
        singled_out = table.names if context.table else request.by
        reply.warnings += held_interactions(nodes, variable, singled_out)
        labels = [
            {"response": response.name, "category": category, "by": key}
            for category in outcomes
            for key in grouping.keys
        ]
        averages = _averages(response, rows, grouping, nodes, variable)
        _add(reply, averages, response, labels, request, context)
    found = (*reply.predictions, *reply.contrasts, *reply.slopes, *reply.average_slopes)
    if any(effect.mean is None or not np.isfinite(effect.mean) for effect in found):
        reply.warnings.append(no_mean("An effect has no mean"))
    return reply


def _affected(
    view: ModelView, request: EffectsRequest
) -> list[tuple[ResponseView, dict[str | None, Node], list[Node]]]:
    """The responses that the variable moves, their outcomes, and those with the groups held."""
    variable = request.variable
    chosen = [(o, _outcomes(o)) for o in view.predictable(request.response)]
    held = [(o, own, holding_groups(view, [*own.values()], variable)) for o, own in chosen]
    if not (affected := [each for each in held if variable in columns_of(*each[2])]):
        known = columns_of(*(node for _, own in chosen for node in own.values()))
        hint = did_you_mean(variable, known) or f" There are: {listing(known) or 'none'}."
        message = f"'{variable}' is not among the predictors that can change from row to row.{hint}"
        if variable in known:
            message = (
                f"'{variable}' only helps to name groups, so another value of it would make a row "
                "another group's. Give it an effect of its own in the model, or see /predict."
            )
        raise InputError(message, ("variable",))
    if view.model.table[variable].cells.ndim > 1:
        raise InputError(f"'{variable}' holds a list in each row, not one value.", ("variable",))
    return affected


def _is_smooth(nodes: Sequence[Node], variable: str) -> bool:
    """Whether the variable is only computed with, and never compared or used as an index."""
    for node in walk(nodes):
        if isinstance(node, RowInput) and variable in {*columns_of(node)} - {*node.columns}:
            return False  # It is read through a part, such as year(date).
        if isinstance(node, Apply) and node.operation in _STEPWISE:
            watched = node.operands[1:] if node.operation == "gather" else node.operands
            if variable in columns_of(*watched):
                return False
    return True


def _single(
    model: Model, fitted: Column, value: Cell, request: EffectsRequest, context: QuestionContext
) -> Table:
    """The variable with one value, read as its fitted column was."""
    name = request.variable
    one = replace(read_json({name: value}, context.limits), dates=request.dates)
    return Table({name: dated_like(one, model.table)[name].spelt_like(fitted)})


def _with_own_values(averages: Averages, first: Column) -> Averages:
    """The rows keep their values of the variable. If they have none, the first stands for those."""
    rows, variable = averages.rows, averages.variable
    own = rows.table.columns.get(variable) or repeated(first, rows.length)
    table = replace(rows.table, columns={**rows.table.columns, own_name(variable): own})
    return replace(averages, rows=Binding(rows.population, table, rows.length))


def _novelties(
    averages: Averages, values: Sequence[Cell], singles: Sequence[Table], *, with_data: bool
) -> list[Caution]:
    rows, variable = averages.rows, averages.variable
    extent = Extent.of(averages.nodes, rows.population.model_view)
    warnings = extent.flags(rows, rows.table.columns.keys() - {variable})[1] if with_data else []
    found = defaultdict(list)
    for value, one in zip(values, singles, strict=True):
        row = Binding(rows.population, Table({variable: repeated(one[variable], 1)}), 1)
        for code in extent.left_by(row, [variable]):
            found[code].append(value)
    return warnings + [
        caution(code, f"At {listing(own)}", [variable]) for code, own in found.items()
    ]


def _add(
    reply: Effects,
    averages: Averages,
    response: ResponseView,
    labels: Sequence[dict[str, Any]],
    request: EffectsRequest,
    context: QuestionContext,
) -> None:
    variable, nodes, population = request.variable, averages.nodes, averages.rows.population
    model, fitted = population.model, population.model.table[request.variable]
    numeric = all(isinstance(r, Numbers) for r in row_inputs(*nodes) if variable in r.columns)
    if numeric and fitted.numbers is None:  # The numbers were sent in quotes.
        fitted = Column(model.table.numbers(variable))
    if imputation := model.imputations.get(variable):
        fitted = completed(population.view, imputation) if numeric else fitted
    if request.values:
        values = request.values
    elif numeric and fitted.codes is None:
        typical = _typical_values(fitted.local.cells, response.averaging_weights())
        values = _as_values(Column(typical, calendar=fitted.calendar))
    else:
        values = _as_values(fitted.take(_level_rows(population.view, model, nodes, variable)))
    sloped = numeric and len(np.unique(fitted.cells)) > 2 and _is_smooth(nodes, variable)
    described = partial(_describe, labels=labels, asked=request, open_ended=response.is_open_ended)
    singles = [_single(model, fitted, value, request, context) for value in values]
    averages = _with_own_values(averages, singles[0][variable])
    reply.warnings += _novelties(averages, values, singles, with_data=context.table is not None)
    rows, spread, first = averages.rows, fitted.cells.std(), None
    for number, (value, one) in enumerate(zip(values, singles, strict=True)):
        context.monitor.report("averaging", number / len(values))
        column = repeated(one[variable], rows.length)
        draws = averages.at(column)
        if not np.isfinite(draws).all():
            explain_undefined(averages.rows_with(column), response.uncensored_law)
        if first is None:
            first = draws.copy()
        else:
            with np.errstate(all="ignore"):
                reply.contrasts += described(
                    averages.difference(draws, first),
                    circular=response.is_circular,
                    value=value,
                    reference=values[0],
                )
        reply.predictions += described(draws, circular=response.is_circular, value=value)
        del draws
        if sloped:
            points = np.full(rows.length, one.numbers(variable))
            reply.slopes += described(_slope(averages, points, spread), value=value)
    if sloped and imputation in true_values_in(model, response.law.nodes):
        if variable in (context.table or model.table):
            reply.average_slopes += described(_slope_at_true_values(averages, response, spread))
    elif sloped and variable in rows.table:
        reply.average_slopes += described(_slope(averages, rows.table.numbers(variable), spread))
