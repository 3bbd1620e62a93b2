"""Predictions for new rows."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple, cast

import numpy as np

from bayesd.inference.analysis.bands import FIGURES, bands, no_mean
from bayesd.inference.analysis.blockwise import in_runs
from bayesd.inference.analysis.context import QuestionContext
from bayesd.inference.analysis.documents import Bulky, as_json, encoded_items, require_sendable
from bayesd.inference.analysis.prediction.binding import Binding, Population
from bayesd.inference.analysis.prediction.conditioning import condition
from bayesd.inference.analysis.prediction.groups import Groups
from bayesd.inference.analysis.prediction.inputs import model_for
from bayesd.inference.analysis.prediction.novelty import Extent, Flags
from bayesd.inference.analysis.prediction.rows import (
    checked_response,
    explain_undefined,
    log_predictive,
    map_new_rows,
    measured_rows,
    new_rows,
)
from bayesd.inference.analysis.prediction.single import SingleRow
from bayesd.inference.analysis.prediction.time.places import uneven_ends
from bayesd.inference.analysis.prediction.time.replay import follows_itself
from bayesd.inference.analysis.prediction.totals import RowGroups, Shares, Totals, add_shares
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.analysis.view.model import ModelView
from bayesd.inference.analysis.view.response import ResponseView
from bayesd.inference.arrays import Array
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.compaction import fused
from bayesd.inference.graph.nodes import Node, Numbers, columns_of, constant
from bayesd.inference.model.building.imputations import normal
from bayesd.inference.model.imputation import Imputation
from bayesd.inference.model.time.lags import lags_under
from bayesd.inference.statistics.sums import standard_error
from bayesd.inference.tables.table import Table
from bayesd.inference.tables.timeline import Timeline
from bayesd.schemas.errors import InputError, listing
from bayesd.schemas.prediction import HeldOut, Predictions, PredictRequest, Total
from bayesd.schemas.results import Caution, Interval

# No request can name a column so.
_INFORMED = "\0informed"
_NOISE = normal(constant(0), constant(1))


@dataclass(frozen=True)
class PredictiveGraph:
    """What predicting a response needs, worked out once for each open fit."""

    nodes: list[Node]
    """The expected value, a new observation, and the probability of each label."""
    labels: list[str]
    columns: list[str]
    extent: Extent
    open_ended: bool
    circular: bool

    @classmethod
    def of(cls, population: Population, response: ResponseView) -> "PredictiveGraph":
        """Returns the response's graph, which the open fit remembers."""

        def build() -> PredictiveGraph:
            by_label = response.probabilities()
            nodes = fused([response.mean(), response.draw(), *by_label.values()])
            extent = Extent.of(nodes, population.model_view)
            return cls(
                nodes,
                list(by_label),
                columns_of(*nodes),
                extent,
                response.is_open_ended,
                response.is_circular,
            )

        return population.view.remember(("response", response.value), build)

    def informed(self, imputation: Imputation) -> "PredictiveGraph":
        """Returns the graph with the true value as the answer in rows that `_INFORMED` marks."""
        true = recorded = imputation.value
        if imputation.error:
            recorded = apply("+", true, apply("*", imputation.error, _NOISE.draw((), true.rows)))
        own = [true, recorded, *(apply("==", true, code) for code in range(len(self.labels)))]
        marked = Numbers((_INFORMED,), rows=true.rows)
        pairs = zip(own, self.nodes, strict=True)
        return replace(self, nodes=[apply("where", marked, *pair) for pair in pairs])


class Sums(NamedTuple):
    """The totals of the nodes of a response's graph."""

    graph: PredictiveGraph
    totals: Totals


def predict(view: FitView, request: PredictRequest, context: QuestionContext) -> Bulky:
    """Returns each new row's expected value and predictive distribution, and any totals.

    Rows that hold a response are scored too or, if it is `given`, inform the new levels and
    their own gaps. Raises `InputError` if the rows do not suit the model.
    """
    reply, sums = by_row(view, request, context)
    add_totals(reply, sums, request)
    return as_json(reply)


def by_row(
    view: FitView, request: PredictRequest, context: QuestionContext
) -> tuple[Predictions, dict[str, Sums]]:
    """Returns the reply of `predict` but for its totals, and by response the draws of those."""
    sums = {}
    table = context.table or Table({})
    groups = Groups.chosen(view, table, request.groups)
    population = Population(
        view, model_for(view, table), request.seed, conditions=bool(request.given), groups=groups
    )
    conditioned = _condition(population, table, request.given, context) if request.given else []
    reply = Predictions(
        **view.verdict_with(conditioned),
        interval=Interval(kind=request.interval, prob=request.prob),
        predictions={},
        aggregate={},
        elpd={},
        labels={},
    )
    for response in population.model_view.predictable(request.response):
        name, graph = response.name, PredictiveGraph.of(population, response)
        needed = [*graph.columns, *request.grouping_columns, *([name] if name in table else [])]
        rows = new_rows(population, table, needed, name)
        rows.require(request.grouping_columns)
        each = len(FIGURES) + len(request.quantiles) + request.kept_of(view.posterior.draws)
        numbers = rows.length * each * sum(node.size for node in graph.nodes)
        require_sendable(numbers, "Send fewer rows at a time, or ask for fewer draws.")
        flags, warnings = graph.extent.flags(rows)
        reply.warnings.extend(warnings)
        scores, held_out = ({}, None) if name in request.given else _scores(rows, response)
        imputation = population.model.imputations.get(name)
        if imputation and (informed := rows.informed(imputation)).any():
            rows, graph = rows.with_column(_INFORMED, informed * 1.0), graph.informed(imputation)
        if own := _forecast(reply, rows, response, graph, request, _Notes(flags, scores), context):
            sums[name] = own
        if response.categories:
            reply.labels[name] = list(response.categories.labels)
        if held_out:
            reply.elpd[name] = held_out
    reply.warnings += groups.cautions()
    if request.horizon:
        timeline = Timeline.of(view.model.table)
        reply.rows = {timeline.time: timeline.unit.written(table[timeline.time])}
        reply.rows |= {name: table[name].values() for name in timeline.columns[1:]}
        if request.aggregate and timeline.series not in request.grouping_columns:
            reply.warnings += uneven_ends(view.model, table)
    return reply.model_copy(update=groups.told()), sums


def add_totals(reply: Predictions, sums: Mapping[str, Sums], request: PredictRequest) -> None:
    """Describes each response's totals in a reply."""
    is_told = any(warning.code == "undefined" for warning in reply.warnings)
    for name, own in sums.items():
        described = _describe_totals(own, request)
        totals = zip(described, own.totals.keys, own.totals.sizes, strict=True)
        reply.aggregate[name] = [
            cast(Total, total | {"by": key, "rows": size}) for total, key, size in totals
        ]
        if not is_told and not all(map(_has_means, described)):
            reply.warnings.append(no_mean(f"A total of '{name}' has no mean"))


def _describe_totals(sums: Sums, request: PredictRequest) -> list[dict[str, Any]]:
    draws = sums.totals.draws
    runs = in_runs(
        lambda run: _describe([own[run] for own in draws], sums.graph, request), *draws[0].shape[:2]
    )
    return list(chain(*runs))


def _given_together(view: ModelView, given: Sequence[str]) -> list[ResponseView]:
    """Columns of one observation are not independent evidence, so they count as that one."""
    found = {}
    for name in given:
        [response] = view.predictable(name, ("given",))
        whole = response.whole
        if 1 < (count := len({*given} & {*whole.columns})) < len(whole.columns):
            message = f"{listing(whole.columns)} are one observation, so give one of them or all."
            raise InputError(message, ("given",))
        found[whole.name] = whole if count > 1 else response
    return list(found.values())


def _condition(
    population: Population, table: Table, given: Sequence[str], context: QuestionContext
) -> list[Caution]:
    measurements = []
    for response in _given_together(population.model_view, given):
        name, read = response.name, columns_of(*response.law.nodes)
        if follows_itself(response.law.nodes, population.model_view.responses):
            raise InputError(
                f"The values of '{name}' follow each other in time, and 'given' cannot inform a "
                "series' path. Add these rows with /update, and predict from the new job.",
                ("given",),
            )
        rows = new_rows(population, table, [*response.columns, *read], name)
        if not len(at := measured_rows(rows, response)):
            raise InputError(f"'{name}' is given, but no row holds a value of it.", ("data", name))
        measured = rows.take(at)
        measurements.append((measured, checked_response(measured, response).row_log_likelihood()))
    if not (unused := condition(measurements, context.monitor)):
        return []
    return [
        Caution(
            code="given_unused",
            message=f"{unused} of the given values are in rows with no new level or gap, so they "
            "changed nothing.",
            remedy="To learn from new rows of known levels, add them to the fit with /update.",
        )
    ]


@dataclass(frozen=True)
class _Notes:
    """What some rows have besides their forecast, by the row's number."""

    flags: Flags
    scores: dict[int, float]

    def add(self, forecasts: Sequence[dict[str, Any]], start: int) -> None:
        for row, forecast in enumerate(forecasts, start):
            forecast["flags"] = self.flags.get(row, ())
            if row in self.scores:
                forecast["elpd"] = self.scores[row]


def _forecast(
    reply: Predictions,
    rows: Binding,
    response: ResponseView,
    graph: PredictiveGraph,
    request: PredictRequest,
    notes: _Notes,
    context: QuestionContext,
) -> Sums | None:
    """Each run of rows is encoded as soon as it is described, so that no row is held for long."""
    view, name, asked = rows.population.view, response.name, request.aggregate
    if asked and graph.circular:
        message = f"'{name}' is an angle, which has no total. /effects gives mean directions."
        raise InputError(message, ("aggregate",))
    grouping = asked and RowGroups.of(rows, asked.by, asked.weights, asked.stat)
    shapes = [node.shape for node in graph.nodes]
    sums = grouping.zeros(view.posterior.draws, shapes) if grouping else []

    def work(at: slice, *blocks: Array) -> tuple[int, Any, list[int], Shares]:
        if not np.isfinite(blocks[1][:, 0]).all():
            explain_undefined(rows.take(np.arange(at.start, at.stop)), response.uncensored_law)
        forecasts = _describe(blocks, graph, request)
        notes.add(forecasts, at.start)
        meanless = [row for row, own in enumerate(forecasts, at.start) if not _has_means(own)]
        shares = grouping.shares(at, *blocks) if grouping else {}
        return at.start, encoded_items(forecasts), meanless, shares

    reply.predictions[name], undefined = [], []
    rng = view.rng(f"predict {name}", request.seed)
    for start, text, meanless, shares in _map_rows(rows, graph, work, rng):
        context.monitor.report("predicting", start / rows.length)
        reply.predictions[name].append(text)
        undefined += meanless
        add_shares(sums, shares)
    if undefined and lags_under(graph.nodes):
        reply.warnings.append(_without_past(name, rows.table.name_rows(np.array(undefined))))
    elif undefined:
        reply.warnings.append(
            no_mean(f"'{name}' has no mean in {rows.table.name_rows(np.array(undefined))}")
        )
    return Sums(graph, grouping.totals(sums)) if grouping else None


def _without_past(name: str, rows: str) -> Caution:
    return Caution(
        code="undefined",
        message=f"'{name}' has no mean in {rows}. Either a lag reads a step there that the series "
        "lacks, and there is no prediction at all, or the forecast's tail is too heavy.",
        remedy="For the first rows, give the lag a first=. For a heavy tail, use the median.",
    )


def _map_rows[R](
    rows: Binding, graph: PredictiveGraph, work: Callable[..., R], rng: np.random.Generator
) -> Iterable[R]:
    population, nodes = rows.population, graph.nodes
    if rows.length == 1 and population.groups.are_fitted and _INFORMED not in rows.table:
        single = population.view.remember(
            ("single", *nodes), lambda: SingleRow.of(population, nodes)
        )
        if single and (blocks := single.blocks(rows, rng)):
            return [work(slice(0, 1), *blocks)]
    return map_new_rows(rows, nodes, work, rng)


def _describe(
    blocks: Sequence[Array], graph: PredictiveGraph, request: PredictRequest
) -> list[dict[str, Any]]:
    rows, draws = blocks[0].shape[:2]
    every = bands(
        np.concatenate(blocks),
        request,
        request.quantiles,
        request.kept_of(draws),
        open_ended=graph.open_ended,
        circular=graph.circular,
    )
    means, news, *others = (every[at : at + rows] for at in range(0, len(every), rows))
    found: list[dict[str, Any]] = [
        {"expected": mean, "predictive": new} for mean, new in zip(means, news, strict=True)
    ]
    for forecast, *own in zip(found, *others, strict=True) if others else ():
        chances = forecast["probabilities"] = dict(zip(graph.labels, own, strict=True))
        forecast["label"] = max(chances.items(), key=lambda pair: pair[1]["mean"])[0]
    return found


def _has_means(forecast: dict[str, Any]) -> bool:
    means = forecast["expected"]["mean"] + forecast["predictive"]["mean"]
    return math.isfinite(means) if isinstance(means, float) else bool(np.isfinite(means).all())


def _scores(rows: Binding, response: ResponseView) -> tuple[dict[int, float], HeldOut | None]:
    """The elpd of each row that holds the response, and their total."""
    if not len(at := measured_rows(rows, response)):
        return {}, None
    measured = rows.take(at)
    response = checked_response(measured, response)
    counts = response.counts_in(measured)
    elpd = counts * log_predictive(measured, response.case_log_likelihood())
    if lags_under(response.law.nodes):  # A series' first rows may have no prediction.
        at, counts, elpd = (own[~np.isnan(elpd)] for own in (at, counts, elpd))
    total = HeldOut(elpd=elpd.sum(), se=standard_error(elpd, counts), rows=len(elpd))
    return dict(zip(at.tolist(), elpd.tolist(), strict=True)), total
