"""Predictions for new rows."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, cast

import numpy as np

from inference.analysis.bands import bands
from inference.analysis.criteria import standard_error
from inference.analysis.documents import as_json, encoded_items, require_sendable
from inference.analysis.expectation import chances
from inference.analysis.inquiry import Inquiry
from inference.analysis.outcomes import mean_outcome, new_outcome
from inference.analysis.prediction.binding import Binding, Population
from inference.analysis.prediction.conditioning import condition
from inference.analysis.prediction.inputs import model_for
from inference.analysis.prediction.rows import (
    checked_likelihood,
    explain_undefined,
    log_predictive,
    measured_rows,
    new_rows,
    sweep_new,
)
from inference.analysis.prediction.single import SingleRow
from inference.analysis.prediction.totals import Grouping, Shares, add_shares
from inference.analysis.readings import readings
from inference.analysis.responses import responses
from inference.analysis.sweep import in_runs
from inference.arrays import Array
from inference.fit import Fit
from inference.model.compaction import fused
from inference.model.graph import Codes, Node, Numbers, Reading, columns_of
from inference.model.model import Observation
from inference.model.table import Table, name_rows
from schemas.errors import InputError, listing
from schemas.prediction import HeldOut, Predictions, PredictRequest, Total
from schemas.results import Caution, Document, Interval


@dataclass(frozen=True)
class Response:
    """What predicting a response needs, worked out once for each fit."""

    observation: Observation
    fitted: Table

    @classmethod
    def of(cls, population: Population, observation: Observation) -> "Response":
        table = population.model.table
        return population.fit.remember(
            ("response", observation.value), lambda: cls(observation, table)
        )

    @cached_property
    def chances(self) -> dict[str, Node]:
        return chances(self.observation)

    @cached_property
    def nodes(self) -> list[Node]:
        """The expected value, a new observation, and the probability of each label."""
        outcomes = mean_outcome(self.observation), new_outcome(self.observation)
        return fused([*outcomes, *self.chances.values()])

    @cached_property
    def readings(self) -> list[Reading]:
        return list(readings(*self.nodes))

    @cached_property
    def groups(self) -> list[Codes]:
        """The readings that may meet a new level."""
        return [r for r in self.readings if isinstance(r, Codes) and not r.factor.closed]

    @cached_property
    def columns(self) -> list[str]:
        return columns_of(*self.nodes)

    @cached_property
    def ranges(self) -> dict[str, tuple[Array, Array]]:
        names = (reading.columns[0] for reading in self.readings if isinstance(reading, Numbers))
        cells = {name: self.fitted.numbers(name) for name in names}
        return {name: (values.min(axis=0), values.max(axis=0)) for name, values in cells.items()}


def predict(fit: Fit, request: PredictRequest, inquiry: Inquiry) -> Document:
    table = inquiry.table or Table({})
    population = Population(fit, model_for(fit, table), request.seed)
    reply = Predictions(
        converged=fit.converged,
        interval=Interval(kind=request.interval, prob=request.prob),
        predictions={},
        aggregate={},
        elpd={},
        labels={},
        warnings=_condition(population, table, request.given, inquiry) if request.given else [],
    )
    for observation in responses(population.model, request.response):
        name, response = observation.name, Response.of(population, observation)
        needed = [*response.columns, *request.grouping_columns, *([name] if name in table else [])]
        rows = new_rows(population, table, needed, name)
        each = 4 + len(request.quantiles) + request.kept_of(fit.posterior.draws)
        numbers = rows.length * each * sum(node.size for node in response.nodes)
        require_sendable(numbers, "Send fewer rows at a time, or ask for fewer draws.")
        flags, warnings = _flags(rows, response)
        reply.warnings.extend(warnings)
        scores = {} if name in request.given else _scores(rows, observation)
        _forecast(reply, rows, response, request, _Notes(flags, scores), inquiry)
        if observation.categories:
            reply.labels[name] = list(observation.categories.labels)
        if scores:
            reply.elpd[name] = _held_out(np.array(list(scores.values())))
    return as_json(reply)


def _condition(
    population: Population, table: Table, given: Sequence[str], inquiry: Inquiry
) -> list[Caution]:
    measurements = []
    for name in dict.fromkeys(given):
        [observation] = responses(population.model, name, ("given",))
        rows = new_rows(
            population, table, [name, *Response.of(population, observation).columns], name
        )
        if not len(at := measured_rows(rows, observation)):
            raise InputError(f"'{name}' is given, but no row holds a value of it.", ("data", name))
        measured = rows.take(at)
        measurements.append((measured, checked_likelihood(measured, observation)))
    if not (unused := condition(measurements, inquiry.monitor)):
        return []
    return [
        Caution(
            code="given_unused",
            message=f"{unused} of the given values are in rows with no new level, so they changed "
            "nothing.",
            remedy="To learn from new rows of known levels, add them to the fit with /update.",
        )
    ]


@dataclass(frozen=True)
class _Notes:
    """What some rows have besides their forecast, by the row's number."""

    flags: dict[int, list[str]]
    scores: dict[int, float]

    def add(self, forecasts: Sequence[dict[str, Any]], start: int) -> None:
        for row, forecast in enumerate(forecasts, start):
            forecast["flags"] = self.flags.get(row, ())
            if row in self.scores:
                forecast["elpd"] = self.scores[row]


def _forecast(
    reply: Predictions,
    rows: Binding,
    response: Response,
    request: PredictRequest,
    notes: _Notes,
    inquiry: Inquiry,
) -> None:
    """Each run of rows is encoded as soon as it is described, so that no row is held for long."""
    fit, name, asked = rows.population.fit, response.observation.name, request.aggregate
    grouping = asked and Grouping.of(rows, asked.by, asked.weights, asked.stat)
    shapes = [node.shape for node in response.nodes]
    sums = grouping.zeros(fit.posterior.draws, shapes) if grouping else []

    def work(at: slice, *blocks: Array) -> tuple[int, Any, list[int], Shares]:
        if not np.isfinite(blocks[1][:, 0]).all():
            explain_undefined(rows.take(np.arange(at.start, at.stop)), response.observation)
        forecasts = _describe(blocks, response, request)
        notes.add(forecasts, at.start)
        meanless = [row for row, own in enumerate(forecasts, at.start) if not _has_means(own)]
        shares = grouping.shares(at, *blocks) if grouping else {}
        return at.start, encoded_items(forecasts), meanless, shares

    reply.predictions[name], undefined = [], []
    rng = fit.rng(f"predict {name}", request.seed)
    for start, text, meanless, shares in _sweep(rows, response, work, rng):
        inquiry.monitor.report("predicting", start / rows.length)
        reply.predictions[name].append(text)
        undefined += meanless
        add_shares(sums, shares)
    if undefined:
        reply.warnings.append(_undefined(name, undefined))
    if grouping:
        described = in_runs(
            lambda run: _describe([own[run] for own in sums], response, request), *sums[0].shape[:2]
        )
        totals = zip(chain(*described), grouping.keys, grouping.sizes, strict=True)
        reply.aggregate[name] = [
            cast(Total, total | {"by": key, "rows": size}) for total, key, size in totals
        ]


def _sweep[R](
    rows: Binding, response: Response, work: Callable[..., R], rng: np.random.Generator
) -> Iterable[R]:
    population, nodes = rows.population, response.nodes
    if rows.length == 1:
        single = population.fit.remember(
            ("single", *nodes), lambda: SingleRow.of(population, nodes)
        )
        if single and (blocks := single.blocks(rows, rng)):
            return [work(slice(0, 1), *blocks)]
    return sweep_new(rows, nodes, work, rng)


def _describe(
    blocks: Sequence[Array], response: Response, request: PredictRequest
) -> list[dict[str, Any]]:
    rows, draws = blocks[0].shape[:2]
    every = bands(np.concatenate(blocks), request, request.quantiles, request.kept_of(draws))
    means, news, *others = (every[at : at + rows] for at in range(0, len(every), rows))
    found: list[dict[str, Any]] = [
        {"expected": mean, "predictive": new} for mean, new in zip(means, news, strict=True)
    ]
    for forecast, *own in zip(found, *others, strict=True) if others else ():
        chances = forecast["probabilities"] = dict(zip(response.chances, own, strict=True))
        forecast["label"] = max(chances.items(), key=lambda pair: pair[1]["mean"])[0]
    return found


def _has_means(forecast: dict[str, Any]) -> bool:
    means = forecast["expected"]["mean"] + forecast["predictive"]["mean"]
    return math.isfinite(means) if isinstance(means, float) else bool(np.isfinite(means).all())


def _flags(rows: Binding, response: Response) -> tuple[dict[int, list[str]], list[Caution]]:
    table = rows.table
    new = {",".join(codes.columns): rows.rows.codes(codes) < 0 for codes in response.groups}
    beyond = {
        name: (table.numbers(name) < least) | (table.numbers(name) > most)
        for name, (least, most) in response.ranges.items()
    }
    flags: dict[int, list[str]] = {}
    warnings = []
    for code, found in (("new_level", new), ("extrapolation", beyond)):
        if columns := [name for name, mask in found.items() if mask.any()]:
            at = np.unique(np.concatenate([table.rows_where(found[name]) for name in columns]))
            for row in at.tolist():
                flags.setdefault(row, []).append(code)
            fact, remedy = _FLAGS[code]
            message = f"In {name_rows(at)}, {listing(repr(name) for name in columns)} {fact}."
            warnings.append(Caution(code=code, message=message, remedy=remedy))
    return flags, warnings


_FLAGS = {
    "new_level": (
        "holds a level that the fit has not seen, which was drawn from the population",
        "Check the spelling. If the group has been measured, name the response in 'given'.",
    ),
    "extrapolation": (
        "lies outside the range of the fitted data",
        "Trust these rows only as far as you trust the model's form beyond its data.",
    ),
}


def _undefined(name: str, rows: Sequence[int]) -> Caution:
    return Caution(
        code="undefined",
        message=f"'{name}' has no mean in {name_rows(np.array(rows))}: its tails are too heavy, or "
        "some draws leave an argument outside its domain.",
        remedy="For heavy tails, use the predictive interval and quantiles. Otherwise check "
        "these rows, and use a link (exp, invlogit) that keeps each argument in its domain.",
    )


def _scores(rows: Binding, observation: Observation) -> dict[int, float]:
    """The elpd of each row that holds the response."""
    if not len(at := measured_rows(rows, observation)):
        return {}
    measured = rows.take(at)
    elpd = log_predictive(measured, checked_likelihood(measured, observation))
    return dict(zip(at.tolist(), elpd.tolist(), strict=True))


def _held_out(elpd: Array) -> HeldOut:
    return HeldOut(elpd=elpd.sum(), se=standard_error(elpd), rows=len(elpd))
