"""What changing one predictor does to the response, averaged over rows (g-computation)."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from inference.analysis.expectation import chances, expected
from inference.analysis.inquiry import Inquiry
from inference.analysis.prediction.bands import bands
from inference.analysis.prediction.binding import Binding, Population, readings
from inference.analysis.prediction.inputs import model_for, repeated
from inference.analysis.prediction.rows import blocks, explain_undefined, new_rows
from inference.analysis.prediction.totals import Grouping
from inference.analysis.responses import responses
from inference.arrays import Array
from inference.fit import Fit
from inference.model import algebra
from inference.model.compaction import fused
from inference.model.graph import Apply, Node, Numbers, columns_of, walk
from inference.model.model import Observation
from inference.model.table import Column, read_json
from schemas.errors import InputError, did_you_mean, listing
from schemas.prediction import MOST_EFFECT_VALUES, Cell, Effect, Effects, EffectsRequest
from schemas.results import Interval

_DEFAULT_QUANTILES = (0.1, 0.25, 0.5, 0.75, 0.9)
# The step of a central difference, in units of the variable's spread.
_STEP = 1e-6
_STEPWISE = ("gather", "<", "<=", ">", ">=", "==", "!=", "and", "or", "not")


@dataclass(frozen=True)
class _Averages:
    """A response's expected value, averaged over each group of rows."""

    rows: Binding
    grouping: Grouping
    observation: Observation
    outcomes: dict[str | None, Node]
    """By category, for a response that has more than two."""
    variable: str

    @cached_property
    def _nodes(self) -> list[Node]:
        return fused(list(self.outcomes.values()))

    def at(self, column: Column) -> Array:
        """With the variable set to this column: (outcomes x groups, draws)."""
        table, draws = self.rows.table, self.rows.population.fit.posterior.draws
        changed = replace(table, columns={**table.columns, self.variable: column})
        rows = Binding(self.rows.population, changed, self.rows.length)
        kept, grouping = _distinct(rows, columns_of(*self._nodes), self.grouping)
        totals = grouping.zeros(draws, [()] * len(self._nodes))
        for at, arrays in blocks(kept, self._nodes):
            grouping.add(totals, at, arrays)
        return np.concatenate(totals)

    def explain(self, column: Column) -> None:
        table = replace(self.rows.table, columns={**self.rows.table.columns, self.variable: column})
        explain_undefined(Binding(self.rows.population, table, self.rows.length), self.observation)

    def slope(self, points: Array, spread: float) -> Array:
        """Near zero, where a log or a root ends, the step shrinks with the values."""
        step = _STEP * min(spread, np.abs(points[points != 0]).min(initial=np.inf))
        step = max(step, 1e-10 * np.abs(points).max())
        with np.errstate(all="ignore"):
            rise = self.at(Column(points + step)) - self.at(Column(points - step))
        return np.asarray(rise / (2 * step))

    def describe(
        self, draws: Array, request: EffectsRequest, **fields: Cell | None
    ) -> list[Effect]:
        subjects = [(category, key) for category in self.outcomes for key in self.grouping.keys]
        positive = np.where(np.isnan(draws).any(axis=1), np.nan, (draws > 0).mean(axis=1))
        return [
            Effect.model_validate(
                {"response": self.observation.name, "category": category, "by": key}
                | {"p_positive": share, **band, **fields}
            )
            for (category, key), band, share in zip(
                subjects, bands(draws, request), positive, strict=True
            )
        ]


def _distinct(
    rows: Binding, columns: Sequence[str], grouping: Grouping
) -> tuple[Binding, Grouping]:
    """Each kind of row once, with the weight of all its copies."""
    cells = np.column_stack([grouping.groups, *(rows.table[name].cells for name in columns)])
    keys = np.ascontiguousarray(cells).view(f"V{cells.itemsize * cells.shape[1]}")[:, 0]
    _, first, kinds = np.unique(keys, return_index=True, return_inverse=True)
    weights = np.bincount(kinds, grouping.weights)
    return rows.take(first), Grouping(grouping.keys, grouping.groups[first], weights)


def _outcomes(observation: Observation) -> dict[str | None, Node]:
    if len(by_label := chances(observation)) > 2:
        return {**by_label}  # type: ignore[dict-item]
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
        _add(reply, _Averages(rows, grouping, observation, outcomes, variable), request, inquiry)
    return reply


def _is_smooth(nodes: Sequence[Node], variable: str) -> bool:
    """Whether the variable is only computed with, and never compared or used as an index."""
    for node in walk(nodes):
        if isinstance(node, Apply) and node.operation in _STEPWISE:
            watched = node.operands[1:] if node.operation == "gather" else node.operands
            if variable in columns_of(*watched):
                return False
    return True


def _add(reply: Effects, averages: _Averages, request: EffectsRequest, inquiry: Inquiry) -> None:
    rows, variable, nodes = averages.rows, request.variable, list(averages.outcomes.values())
    fitted = rows.population.model.table[variable]
    numeric = all(isinstance(r, Numbers) for r in readings(*nodes) if variable in r.columns)
    values = request.values or _default_values(fitted, numeric=numeric)
    sloped = numeric and len(np.unique(fitted.cells)) > 2 and _is_smooth(nodes, variable)
    describe, spread = partial(averages.describe, request=request), fitted.cells.std()
    first = None
    for number, value in enumerate(values):
        inquiry.monitor.report("averaging", number / len(values))
        column = repeated(read_json({variable: value}, inquiry.limits)[variable], rows.length)
        draws = averages.at(column)
        if not np.isfinite(draws).all():
            averages.explain(column)
        reply.predictions += describe(draws, value=value)
        if first is None:
            first = draws
        else:
            reply.contrasts += describe(draws - first, value=value, reference=values[0])
        if sloped:
            reply.slopes += describe(averages.slope(column.cells, spread), value=value)
    if sloped and variable in rows.table:
        reply.average_slopes += describe(averages.slope(rows.table.numbers(variable), spread))
