"""Predictions for new rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np

from inference.analysis.expectation import chances
from inference.analysis.inquiry import Inquiry
from inference.analysis.prediction.bands import bands
from inference.analysis.prediction.binding import Binding, Population, readings
from inference.analysis.prediction.conditioning import condition
from inference.analysis.prediction.inputs import model_for
from inference.analysis.prediction.outcomes import mean_outcome, new_outcome
from inference.analysis.prediction.rows import (
    blocks,
    checked_likelihood,
    explain_undefined,
    log_predictive,
    measured_rows,
    new_rows,
)
from inference.analysis.prediction.totals import Grouping
from inference.analysis.responses import responses
from inference.analysis.summary import require_sendable
from inference.arrays import Array
from inference.fit import Fit
from inference.model.compaction import fused
from inference.model.graph import Codes, Node, Numbers, Reading, columns_of
from inference.model.model import Observation
from inference.model.table import Table, name_rows
from schemas.errors import InputError, listing
from schemas.prediction import Forecast, HeldOut, Prediction, Predictions, PredictRequest, Total
from schemas.results import Caution, Interval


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
    def columns(self) -> list[str]:
        return columns_of(*self.nodes)

    @cached_property
    def ranges(self) -> dict[str, tuple[Array, Array]]:
        names = (reading.columns[0] for reading in self.readings if isinstance(reading, Numbers))
        cells = {name: self.fitted.numbers(name) for name in names}
        return {name: (values.min(axis=0), values.max(axis=0)) for name, values in cells.items()}


def predict(fit: Fit, request: PredictRequest, inquiry: Inquiry) -> Predictions:
    table = inquiry.table or Table({})
    population = Population(fit, model_for(fit, table), request.seed)
    reply = Predictions(
        converged=fit.converged, interval=Interval(kind=request.interval, prob=request.prob)
    )
    if request.given:
        reply.warnings += _condition(population, table, request.given, inquiry)
    for observation in responses(population.model, request.response):
        name, response = observation.name, Response.of(population, observation)
        needed = [*response.columns, *request.grouping_columns, *([name] if name in table else [])]
        rows = new_rows(population, table, needed, name)
        forecasts, totals = _forecast(rows, response, request, inquiry)
        predictions = [cast(Prediction, {**forecast, "flags": []}) for forecast in forecasts]
        reply.predictions[name] = predictions
        if totals:
            reply.aggregate[name] = totals
        if observation.categories:
            reply.labels[name] = list(observation.categories.labels)
        reply.warnings += _flag(rows, response, predictions) + _undefined(name, predictions)
        if name not in request.given and len(at := measured_rows(rows, observation)):
            reply.elpd[name] = _score(rows.take(at), observation, [predictions[row] for row in at])
    return reply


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


def _forecast(
    rows: Binding, response: Response, request: PredictRequest, inquiry: Inquiry
) -> tuple[list[Forecast], list[Total]]:
    fit, nodes = rows.population.fit, response.nodes
    kept = request.kept_of(fit.posterior.draws)
    each = (4 + len(request.quantiles) + kept) * sum(node.size for node in nodes)
    require_sendable(rows.length * each, "Send fewer rows at a time, or ask for fewer draws.")

    def describe(arrays: Sequence[Array]) -> list[Forecast]:
        means, news, *others = (bands(a, request, request.quantiles, kept) for a in arrays)
        found = [Forecast(expected=m, predictive=n) for m, n in zip(means, news, strict=True)]
        for forecast, *own in zip(found, *others, strict=True) if others else ():
            forecast["probabilities"] = dict(zip(response.chances, own, strict=True))
            forecast["label"] = list(response.chances)[np.argmax([band["mean"] for band in own])]
        return found

    asked = request.aggregate
    grouping = asked and Grouping.of(rows, asked.by, asked.weights, asked.stat)
    sums = grouping.zeros(fit.posterior.draws, [node.shape for node in nodes]) if grouping else []
    forecasts = []
    rng = fit.rng(f"predict {response.observation.name}", request.seed)
    for at, arrays in blocks(rows, nodes, rng):
        inquiry.monitor.report("predicting", at.start / rows.length)
        if not np.isfinite(arrays[1][:, 0]).all():
            explain_undefined(rows.take(np.arange(at.start, at.stop)), response.observation)
        forecasts += describe(arrays)
        if grouping:
            grouping.add(sums, at, arrays)
    if not grouping:
        return forecasts, []
    described = zip(describe(sums), grouping.keys, grouping.sizes, strict=True)
    return forecasts, [Total(**forecast, by=key, rows=size) for forecast, key, size in described]


def _flag(rows: Binding, response: Response, predictions: list[Prediction]) -> list[Caution]:
    table = rows.table
    groups = [r for r in response.readings if isinstance(r, Codes) and not r.factor.closed]
    new = {",".join(codes.columns): codes.read(table) < 0 for codes in groups}
    beyond = {
        name: (table.numbers(name) < least) | (table.numbers(name) > most)
        for name, (least, most) in response.ranges.items()
    }
    warnings = []
    for code, found in (("new_level", new), ("extrapolation", beyond)):
        if columns := [name for name, mask in found.items() if mask.any()]:
            at = np.unique(np.concatenate([table.rows_where(found[name]) for name in columns]))
            for row in at.tolist():
                predictions[row]["flags"].append(code)
            fact, remedy = _FLAGS[code]
            message = f"In {name_rows(at)}, {listing(repr(name) for name in columns)} {fact}."
            warnings.append(Caution(code=code, message=message, remedy=remedy))
    return warnings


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


def _undefined(name: str, predictions: list[Prediction]) -> list[Caution]:
    means = np.array([prediction["expected"]["mean"] for prediction in predictions], dtype=float)
    draws = np.array([prediction["predictive"]["mean"] for prediction in predictions], dtype=float)
    bad = ~np.isfinite(means + draws).reshape(len(means), -1).all(axis=1)
    if not bad.any():
        return []
    return [
        Caution(
            code="undefined",
            message=f"'{name}' has no mean in {name_rows(np.flatnonzero(bad))}: its tails are too "
            "heavy, or some draws leave an argument outside its domain.",
            remedy="For heavy tails, use the predictive interval and quantiles. Otherwise check "
            "these rows, and use a link (exp, invlogit) that keeps each argument in its domain.",
        )
    ]


def _score(rows: Binding, observation: Observation, predictions: list[Prediction]) -> HeldOut:
    elpd = log_predictive(rows, checked_likelihood(rows, observation))
    for prediction, own in zip(predictions, elpd.tolist(), strict=True):
        prediction["elpd"] = own
    with np.errstate(all="ignore"):
        se = np.sqrt(len(elpd) * elpd.var(ddof=1)) if len(elpd) > 1 else None
    return HeldOut(elpd=elpd.sum(), se=se, rows=len(elpd))
