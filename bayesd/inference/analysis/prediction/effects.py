"""What changing one predictor does to the response, averaged over rows (g-computation)."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from bayesd.inference.analysis.bands import no_mean
from bayesd.inference.analysis.context import QuestionContext
from bayesd.inference.analysis.imputed import completed
from bayesd.inference.analysis.prediction.averages import Averages, Directions
from bayesd.inference.analysis.prediction.binding import Binding, Population
from bayesd.inference.analysis.prediction.contrasts import Comparison
from bayesd.inference.analysis.prediction.grid import balanced_grid
from bayesd.inference.analysis.prediction.groups import Groups
from bayesd.inference.analysis.prediction.inputs import model_for, repeated
from bayesd.inference.analysis.prediction.integration import population_means
from bayesd.inference.analysis.prediction.intervention import (
    as_stated,
    held_interactions,
    held_paths,
    holding_groups,
    own_name,
    shifting,
)
from bayesd.inference.analysis.prediction.novelty import Extent, caution
from bayesd.inference.analysis.prediction.outcomes import Outcomes, outcomes_of, scale_of
from bayesd.inference.analysis.prediction.rows import explain_undefined, new_rows
from bayesd.inference.analysis.prediction.time.replay import fed_back
from bayesd.inference.analysis.prediction.totals import RowGroups
from bayesd.inference.analysis.prediction.variation import Regrouping
from bayesd.inference.analysis.row_inputs import row_inputs, true_values_in
from bayesd.inference.analysis.view.expectation import in_every_row
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.analysis.view.model import ModelView
from bayesd.inference.analysis.view.response import ResponseView
from bayesd.inference.arrays import Array
from bayesd.inference.graph import algebra
from bayesd.inference.graph.evaluator import from_data
from bayesd.inference.graph.nodes import Apply, Codes, Node, Numbers, RowInput, columns_of, walk
from bayesd.inference.model.model import Model
from bayesd.inference.tables.dating import dated_like
from bayesd.inference.tables.factors import Contrasts, factor_of
from bayesd.inference.tables.table import Column, Table, read_json
from bayesd.schemas.errors import InputError, did_you_mean, listing
from bayesd.schemas.prediction import MOST_EFFECT_VALUES, Cell, Effects, EffectsRequest
from bayesd.schemas.results import Caution, Interval

DEFAULT_QUANTILES = (0.1, 0.25, 0.5, 0.75, 0.9)
# The step of a central difference, in units of the variable's spread.
_STEP = 1e-6
# No request can name a column so.
_SHIFT = "\0shift"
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
    response: ResponseView,
    plain: Averages,
    nodes: Sequence[Node],
    columns: Sequence[Column],
) -> Averages:
    """The averages of other nodes, over all new groups too. `columns` are values to be set."""
    kind = Directions if response.is_circular else Averages
    if response.is_circular:
        nodes = [algebra.apply(part, node) for part in ("sin", "cos") for node in nodes]
    means, points = population_means(nodes, partial(plain.probed, columns))
    if points > 1:
        plain.require_affordable(means, points)
    means = [in_every_row(mean, Node(rows=response.rows)) for mean in means]
    return kind(plain.rows, plain.grouping, means, plain.variable)


def _slope_at_true_values(plain: Averages, outcomes: Outcomes, spread: float) -> Array:
    """Each row's true value differs from draw to draw, so it is moved, and not set."""
    rows, zeros = plain.rows, np.zeros(plain.rows.length)
    nodes = shifting(rows.population.model_view, [*outcomes.nodes.values()], plain.variable, _SHIFT)
    shifted = Averages(rows, plain.grouping, nodes, _SHIFT)
    return _slope(_averages(outcomes.response, shifted, nodes, [Column(zeros)]), zeros, spread)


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


def effects(view: FitView, request: EffectsRequest, context: QuestionContext) -> Effects:
    """Returns average predictions, contrasts and slopes at several values of one predictor.

    They average over the request's rows, or else the fitted ones, or a balanced grid of either.
    Raises `InputError` if the predictor moves no response.
    """
    table, variable = context.table or view.model.table, request.variable
    model_view = model_for(view, table)
    groups = Groups.chosen(view, _stated(view, request, context), request.groups, variable)
    population = Population(view, model_view, request.seed, groups=groups, intervenes=True)
    regrouping, scale = Regrouping(population), scale_of(model_view, request)
    reply = Effects(
        **view.verdict_with(),
        interval=Interval(kind=request.interval, prob=request.prob),
        variable=variable,
        scale=scale,
        best=request.best,
    )
    chosen = [own.changed(regrouping) for own in outcomes_of(model_view, request, scale)]
    if request.grid == "balanced":
        chosen = [own.changed(partial(as_stated, model_view)) for own in chosen]
    for outcomes, nodes in _affected(model_view, chosen, variable):
        response = outcomes.response
        rows, weights = _rows(population, outcomes, request, context)
        grouping = RowGroups.of(rows, request.by, request.weights, "mean", weights)
        reply.warnings += outcomes.warnings
        reply.warnings += held_paths(model_view, response, variable, regrouping)
        singled_out = table.names if context.table else request.by
        reply.warnings += held_interactions(nodes, variable, singled_out)
        if outcomes.time is not None:
            reply.times[response.name] = outcomes.time
        if not request.by and (trials := _average_trials(response, rows, grouping, request)):
            reply.trials[response.name] = trials
        _add(reply, Averages(rows, grouping, nodes, variable), outcomes, request, context)
    found = (*reply.predictions, *reply.contrasts, *reply.slopes, *reply.average_slopes)
    if any(effect.mean is None or not np.isfinite(effect.mean) for effect in found):
        reply.warnings.append(no_mean("An effect has no mean"))
    reply.warnings += groups.cautions() if request.grid == "rows" else []
    return reply.model_copy(update=groups.told())


def _average_trials(
    response: ResponseView, rows: Binding, grouping: RowGroups, request: EffectsRequest
) -> float | None:
    """None if the response has no trials, or the rows do not give them."""
    if not (node := response.trials) or not all(name in rows.table for name in columns_of(node)):
        return None
    if rows.table.gaps(columns_of(node)) or (node.rows and request.grid == "balanced"):
        return None
    trials = np.broadcast_to(from_data(rows(node), rows.table), rows.length)
    # By default a row's weight in a rate holds its trials, which must not count twice.
    weights = grouping.weights / (1 if request.weights else np.where(trials > 0, trials, 1))
    return float(weights @ trials / weights.sum()) if weights.sum() > 0 else None


def _stated(view: FitView, request: EffectsRequest, context: QuestionContext) -> Table:
    """The columns that the rows come with. A balanced grid has groups only where it is told to."""
    if request.grid == "rows":
        return context.table or view.model.table
    named = {name: own for name, own in view.model.table.columns.items() if name in request.by}
    return Table(named | {**(context.table or Table({})).columns})


def _rows(
    population: Population, outcomes: Outcomes, request: EffectsRequest, context: QuestionContext
) -> tuple[Binding, Array]:
    """The rows to average over, and how much each counts by default."""
    response, nodes = outcomes.response, [*outcomes.nodes.values()]
    table, weights = context.table or population.view.model.table, None
    if request.grid == "balanced":
        table, weights = balanced_grid(population, response, nodes, request.by, context.table)
    needed = [name for name in columns_of(*nodes) if name != request.variable or name in table]
    rows = new_rows(population, table, [*needed, *request.grouping_columns], response.name)
    rows.require(request.grouping_columns)
    if weights is None:
        weights = response.averaging_weights(rows if context.table else None)
    return rows, weights


def _affected(
    view: ModelView, chosen: Sequence[Outcomes], variable: str
) -> list[tuple[Outcomes, list[Node]]]:
    """The outcomes that the variable moves, and their nodes with the groups held."""
    held = [(own, holding_groups(view, [*own.nodes.values()], variable)) for own in chosen]
    if not (affected := [each for each in held if variable in columns_of(*each[1])]):
        known = columns_of(*(node for own in chosen for node in own.nodes.values()))
        hint = did_you_mean(variable, known) or f" There are: {listing(known) or 'none'}."
        message = f"'{variable}' is not among the predictors that can change from row to row.{hint}"
        if variable in known and variable in (view.model.table.time, view.model.table.series):
            message = (
                f"'{variable}' only says where a row lies in the series, and has no effect of its "
                "own. For the course of a series, see /predict and the forecast plot."
            )
        elif variable in known:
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
    order = walk(nodes)
    signs = set(map(_sign_test, order))
    for node in (node for node in order if node not in signs):
        if isinstance(node, RowInput) and variable in {*columns_of(node)} - {*node.columns}:
            return False  # It is read through a part, such as year(date).
        if isinstance(node, Apply) and node.operation in _STEPWISE:
            watched = node.operands[1:] if node.operation == "gather" else node.operands
            if variable in columns_of(*watched):
                return False
    return True


def _sign_test(node: Node) -> Node | None:
    """The `x < 0` of a value times its own sign, by which the probit link is written smoothly."""
    match node:
        case Apply("*", operands=(Apply("where", operands=(Apply("<") as test, _, _)), value)):
            return (
                test
                if test.operands[0] is value and algebra.is_number(test.operands[1], 0)
                else None
            )
    return None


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
    outcomes: Outcomes,
    request: EffectsRequest,
    context: QuestionContext,
) -> None:
    variable, nodes, population = request.variable, averages.nodes, averages.rows.population
    response = outcomes.response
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
        values = Column(typical, calendar=fitted.calendar).values()
    else:
        values = fitted.take(_level_rows(population.view, model, nodes, variable)).values()
    sloped = numeric and len(np.unique(fitted.cells)) > 2 and _is_smooth(nodes, variable)
    sloped &= not any(own.law.support.discrete for own in fed_back(population.model_view).values())
    singles = [_single(model, fitted, value, request, context) for value in values]
    averages = _with_own_values(averages, singles[0][variable])
    reply.warnings += _novelties(averages, values, singles, with_data=context.table is not None)
    rows, spread, plain = averages.rows, fitted.cells.std(), averages
    order = (
        np.argsort([one.numbers(variable) for one in singles]) if numeric else range(len(values))
    )
    tried = dict.fromkeys(order[k] for k in (0, len(values) // 2, -1))
    columns = [repeated(singles[k][variable], rows.length) for k in tried]
    averages = _averages(response, plain, nodes, columns)
    labels = [
        {"response": response.name, "category": category, "by": key}
        for category in outcomes.nodes
        for key in averages.grouping.keys
    ]
    keys = [one.numbers(variable).item() if numeric else one[variable].held for one in singles]
    comparison = Comparison(
        response, labels, values, [*map(keys.index, keys)], request, reply.scale
    )
    described = comparison.described
    for number, (value, one) in enumerate(zip(values, singles, strict=True)):
        context.monitor.report("averaging", number / len(values))
        column = repeated(one[variable], rows.length)
        draws = averages.at(column)
        if not np.isfinite(draws).all():
            explain_undefined(averages.rows_with(column), response.uncensored_law)
        comparison.add(value, draws)
        del draws
        if sloped:
            points = np.full(rows.length, one.numbers(variable))
            reply.slopes += described(_slope(averages, points, spread), value=value)
    comparison.finish()
    reply.predictions += comparison.predictions
    reply.contrasts += comparison.contrasts
    reply.warnings += comparison.warnings
    if sloped and imputation in true_values_in(model, [*outcomes.nodes.values()]):
        if variable in (context.table or model.table):
            reply.average_slopes += described(_slope_at_true_values(plain, outcomes, spread))
    elif sloped and variable in rows.table:
        reply.average_slopes += described(_slope(averages, rows.table.numbers(variable), spread))
