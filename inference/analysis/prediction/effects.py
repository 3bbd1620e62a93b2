"""What changing one predictor does to the response, averaged over rows (g-computation)."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from inference.analysis.bands import describe
from inference.analysis.expectation import chances, expected
from inference.analysis.inquiry import Inquiry
from inference.analysis.prediction.averages import Averages
from inference.analysis.prediction.binding import Population
from inference.analysis.prediction.inputs import model_for, repeated
from inference.analysis.prediction.rows import explain_undefined, new_rows
from inference.analysis.prediction.totals import Grouping
from inference.analysis.readings import readings
from inference.analysis.responses import responses
from inference.analysis.sweep import in_runs
from inference.arrays import Array
from inference.fit import Fit
from inference.model import algebra
from inference.model.dating import dated_like
from inference.model.graph import Apply, Node, Numbers, Reading, columns_of, parameters_of, walk
from inference.model.model import Model, Observation
from inference.model.table import Column, read_json
from schemas.errors import InputError, did_you_mean, listing
from schemas.prediction import MOST_EFFECT_VALUES, Cell, Effect, Effects, EffectsRequest
from schemas.results import Caution, Interval, IntervalQuery

_DEFAULT_QUANTILES = (0.1, 0.25, 0.5, 0.75, 0.9)
# The step of a central difference, in units of the variable's spread.
_STEP = 1e-6
_FIGURES = ("mean", "sd", "lower", "upper", "p_positive")
_STEPWISE = ("gather", "<", "<=", ">", ">=", "==", "!=", "and", "or", "not")


def _slope(averages: Averages, points: Array, spread: float) -> Array:
    """Near zero, where a log or a root ends, the step shrinks with the values."""
    step = _STEP * min(spread, np.abs(points[points != 0]).min(initial=np.inf))
    step = max(step, 1e-10 * np.abs(points).max())
    with np.errstate(all="ignore"):
        rise = averages.changing(Column(points + step))
        rise -= averages.changing(Column(points - step))
        rise /= 2 * step
    return rise


def _describe(
    draws: Array, subjects: Sequence[dict[str, Any]], asked: IntervalQuery, **fields: Cell | None
) -> list[Effect]:
    """Sorts the draws, which have a row for each subject."""
    table = np.concatenate(in_runs(lambda run: describe(draws[run], asked), *draws.shape))
    positive = np.where(np.isnan(draws[:, -1]), np.nan, (draws > 0).mean(axis=1))
    return [
        Effect.model_validate(subject | fields | dict(zip(_FIGURES, row, strict=True)))
        for subject, row in zip(subjects, np.column_stack([table, positive]).tolist(), strict=True)
    ]


def _outcomes(observation: Observation) -> dict[str | None, Node]:
    if len(by_label := chances(observation)) > 2:
        return {**by_label}  # type: ignore[dict-item]
    if by_label:  # Of two, the second says it all.
        return dict([by_label.popitem()])
    mean = expected(observation)
    if not mean.rank:
        return {None: mean}
    flat = algebra.reshape(mean, (mean.size,))
    return {str(k): algebra.select(flat, k) for k in range(mean.size)}


def _default_values(column: Column, *, numeric: bool) -> list[Cell]:
    cells = np.unique(column.cells)
    if numeric and len(cells) > len(_DEFAULT_QUANTILES):
        common = np.unique(np.quantile(column.cells, _DEFAULT_QUANTILES, method="nearest"))
        cells = common if len(common) > 1 else cells[[0, -1]]
    if len(cells) > MOST_EFFECT_VALUES:
        message = f"The variable has {len(cells):,} levels; choose up to {MOST_EFFECT_VALUES}."
        raise InputError(message, ("values",))
    if column.calendar:
        return [*column.calendar.labels(cells)]
    if column.codes is None:
        return list(cells.tolist())
    labels = [column.labels[code] for code in np.unique(column.codes)]
    return [label if column.numbers is None else json.loads(label) for label in labels]


def effects(fit: Fit, request: EffectsRequest, inquiry: Inquiry) -> Effects:
    table, variable = inquiry.table or fit.model.table, request.variable
    population = Population(fit, model_for(fit, table), request.seed)
    chosen = [(o, _outcomes(o)) for o in responses(population.model, request.response)]
    predictors = {o.name: columns_of(*outcomes.values()) for o, outcomes in chosen}
    if not (chosen := [pair for pair in chosen if variable in predictors[pair[0].name]]):
        known = list(dict.fromkeys(name for names in predictors.values() for name in names))
        hint = did_you_mean(variable, known) or f" There are: {listing(known) or 'none'}."
        message = f"'{variable}' is not among the predictors that can change from row to row.{hint}"
        raise InputError(message, ("variable",))
    if population.model.table[variable].cells.ndim > 1:
        raise InputError(f"'{variable}' holds a list in each row, not one value.", ("variable",))
    reply = Effects(
        converged=fit.converged,
        interval=Interval(kind=request.interval, prob=request.prob),
        variable=variable,
    )
    for observation, outcomes in chosen:
        needed = [n for n in predictors[observation.name] if n != variable or n in table]
        rows = new_rows(population, table, [*needed, *request.grouping_columns], observation.name)
        grouping = Grouping.of(rows, request.by, request.weights, "mean")
        reply.warnings += _held_paths(population.model, observation, variable)
        averages = Averages(rows, grouping, list(outcomes.values()), variable)
        subjects = [
            {"response": observation.name, "category": category, "by": key}
            for category in outcomes
            for key in grouping.keys
        ]
        _add(reply, averages, observation, subjects, request, inquiry)
    return reply


def _held_paths(model: Model, observation: Observation, variable: str) -> list[Caution]:
    """Where the variable also acts through a group's effect or another response."""
    laws = {
        name: model.variables[name].prior_by_row for name in parameters_of(*observation.law.nodes)
    }
    read = columns_of(*observation.law.nodes)
    laws |= {name: other.law for name, other in model.observations.items() if name in read}
    laws.pop(observation.name, None)
    held = [name for name, law in laws.items() if law and variable in columns_of(*law.nodes)]
    if not held:
        return []
    return [
        Caution(
            code="direct_effect",
            message=f"'{variable}' also acts on '{observation.name}' through {listing(held)}, "
            "which is held as it is. So this is only the direct effect.",
            remedy="For the total effect, add the paths with /query.",
        )
    ]


def _is_smooth(nodes: Sequence[Node], variable: str) -> bool:
    """Whether the variable is only computed with, and never compared or used as an index."""
    for node in walk(nodes):
        if isinstance(node, Reading) and variable in {*columns_of(node)} - {*node.columns}:
            return False  # It is read through a part, such as year(date).
        if isinstance(node, Apply) and node.operation in _STEPWISE:
            watched = node.operands[1:] if node.operation == "gather" else node.operands
            if variable in columns_of(*watched):
                return False
    return True


def _add(
    reply: Effects,
    averages: Averages,
    observation: Observation,
    subjects: Sequence[dict[str, Any]],
    request: EffectsRequest,
    inquiry: Inquiry,
) -> None:
    rows, variable, nodes = averages.rows, request.variable, averages.nodes
    fitted = rows.population.model.table[variable]
    numeric = all(isinstance(r, Numbers) for r in readings(*nodes) if variable in r.columns)
    if numeric and fitted.numbers is None:  # The numbers were sent in quotes.
        fitted = Column(rows.population.model.table.numbers(variable))
    values = request.values or _default_values(fitted, numeric=numeric)
    sloped = numeric and len(np.unique(fitted.cells)) > 2 and _is_smooth(nodes, variable)
    described, spread = partial(_describe, subjects=subjects, asked=request), fitted.cells.std()
    first = None
    for number, value in enumerate(values):
        inquiry.monitor.report("averaging", number / len(values))
        one = replace(read_json({variable: value}, inquiry.limits), dates=request.dates)
        one = dated_like(one, rows.population.model.table)
        column = repeated(one[variable].spelt_like(fitted), rows.length)
        draws = averages.at(column)
        if not np.isfinite(draws).all():
            explain_undefined(averages.rows_with(column), observation)
        if first is None:
            first = draws.copy()
        else:
            with np.errstate(all="ignore"):
                reply.contrasts += described(draws - first, value=value, reference=values[0])
        reply.predictions += described(draws, value=value)
        del draws
        if sloped:
            points = np.full(rows.length, one.numbers(variable))
            reply.slopes += described(_slope(averages, points, spread), value=value)
    if sloped and variable in rows.table:
        reply.average_slopes += described(_slope(averages, rows.table.numbers(variable), spread))
