"""The result routes: for each, its request, its function and what it costs.

The API process and the workers answer from this one table.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from bayesd.inference import costs
from bayesd.inference.analysis import (
    backtest,
    criteria,
    diagnostics,
    evidence,
    export,
    kfold,
    parts,
    ppc,
    sensitivity,
    summary,
)
from bayesd.inference.analysis.context import QuestionContext
from bayesd.inference.analysis.documents import Bulky
from bayesd.inference.analysis.plots import catalogue, report
from bayesd.inference.analysis.prediction import by_part, effects, predict, query, survival
from bayesd.inference.analysis.prediction.rows import for_fit
from bayesd.inference.analysis.tabulation import tabulated
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.fit import Fit
from bayesd.inference.many.batch import Batch, Stored, single
from bayesd.schemas import criticism, plots, prediction, results
from bayesd.schemas.archive import Archive
from bayesd.schemas.base import Reply, Request
from bayesd.schemas.evidence import BayesFactorQuery, EvidenceQuery
from bayesd.schemas.jobs import Size
from bayesd.schemas.limits import Limits

type Answer = Reply | results.Document | Archive


@dataclass(frozen=True)
class Question[Q: Request]:
    """A result route: its request, the function that answers it, and its cost."""

    request: type[Q]
    compute: Callable[[FitView, Q, QuestionContext], Answer | Bulky]
    nanoseconds: Callable[[Size, Q, QuestionContext], float]
    """A rough cost, which decides where it is computed."""
    closer_look: Callable[[FitView, Q, QuestionContext], float] | None = None
    """The cost as the fit shows it, where its size gives only an upper bound."""
    reads_rows: bool = True
    """Whether it evaluates the model, which only a worker does where rows have a history."""
    of_parts: Callable[[Batch, Q, QuestionContext], Answer | Bulky] | None = None
    """Answers for all parts of a batch. Without it, one must be chosen."""

    def answer(self, fit: Stored, request: Q, context: QuestionContext | None = None) -> Answer:
        """Returns the answer from a view of the fit. Raises `InputError` if it has none."""
        try:
            return self._answer(fit, request, context or QuestionContext.of(request, Limits()))
        finally:
            if fit.unload:
                fit.unload()

    def _answer(self, fit: Stored, request: Q, context: QuestionContext) -> Answer:
        if isinstance(fit, Batch) and self.of_parts:
            answer = self.of_parts(fit, request, context)
        else:
            view = FitView(single(fit))
            answer = self.compute(view, request, context := for_fit(context, view, request))
        if isinstance(request, results.TableQuery) and request.format != "json":
            reply = answer.reply if isinstance(answer, Bulky) else answer
            assert isinstance(reply, results.Result)
            return tabulated(reply, request.format, context.table)
        return answer.as_json() if isinstance(answer, Bulky) else answer

    def seconds(
        self,
        size: Size,
        request: Q,
        context: QuestionContext,
        open_fit: Callable[[], Fit] | None = None,
        is_mapped: bool = False,
    ) -> float:
        """Returns the rough time of opening the fit and answering; infinite if only a worker may.

        The fit is opened for a closer look only where that is cheap and the answer may not be.
        One that `is_mapped` is opened without its draws.
        """
        if (size.steps and self.reads_rows) or getattr(request, "horizon", None):
            return math.inf
        values = size.parameters * (1 if is_mapped else size.draws)
        opening: float = costs.OPEN_VALUE * values + costs.OPEN_ROW * size.rows
        parts = size.parts or 0
        opening += costs.OPEN_PART * (min(parts, context.rows) if context.table else parts)
        cost = self.nanoseconds(size, request, context)
        if self.closer_look and open_fit and opening < costs.SLIGHT_RESULT < cost:
            cost = min(cost, self.closer_look(FitView(open_fit()), request, context))
        return (opening + cost) * 1e-9


def _of_fit[Q: Request](
    request: type[Q],
    compute: Callable[[FitView, Q], Answer | Bulky],
    cost: Callable[[Size, Q], float],
    *,
    reads_rows: bool = True,
) -> Question[Q]:
    """A question that needs nothing but the fit."""
    return Question(
        request,
        lambda view, q, _: compute(view, q),
        lambda size, q, _: cost(size, q),
        None,
        reads_rows,
    )


def _per_value(cost: float) -> Callable[[Size, Any], float]:
    return lambda size, _: cost * size.parameters * size.draws


def _per_row_and_draw(cost: float) -> Callable[[Size, Any], float]:
    return lambda size, _: cost * size.rows * size.draws


def _summary_cost(size: Size, _: results.SummaryQuery) -> float:
    return costs.SUMMARY_VALUE * size.parameters * size.draws + costs.SUMMARY_ROW * size.rows


def _loo_cost(size: Size, request: results.LooQuery, _: QuestionContext) -> float:
    return math.inf if request.refit else costs.LOO_ROW_AND_DRAW * size.rows * size.draws


def _ppc_cost(size: Size, request: results.PpcQuery) -> float:
    replicates = min(request.draws or ppc.USUAL_REPLICATES, size.draws)
    by_row = costs.PPC_REPLICATE * replicates + costs.PPC_ROW
    return size.rows * by_row + costs.PPC_CASE * (size.cases or 0)


def _sensitivity_cost(size: Size, _: results.ParametersQuery) -> float:
    values = costs.SENSITIVITY_VALUE * size.parameters
    return size.draws * (values + costs.SENSITIVITY_ROW_AND_DRAW * size.rows)


def _predict_cost(
    size: Size, request: prediction.PredictRequest, context: QuestionContext
) -> float:
    by_draw = costs.PREDICT_ROW_AND_DRAW + costs.CONDITION_ROW_AND_DRAW * bool(request.given)
    sent = costs.PREDICT_SENT_DRAW * request.kept_of(size.draws)
    return context.rows * (size.draws * by_draw + sent)


def _query_cost(size: Size, request: prediction.QueryRequest, context: QuestionContext) -> float:
    """Any expression may have a value for each row or group, and each value is summarised."""
    rows = context.rows if request.has_data else size.rows
    terms = sum(1 + len(text) / costs.QUERY_TERM_LENGTH for text in request.expressions.values())
    return costs.QUERY_VALUE * size.draws * (rows + size.parameters) * terms


def _effects_cost(
    size: Size, request: prediction.EffectsRequest, context: QuestionContext
) -> float:
    rows = context.rows if request.has_data else size.rows
    values = len(request.values) or len(effects.DEFAULT_QUANTILES)
    if request.grid == "balanced":  # Its cells may far outnumber the rows.
        return math.inf
    points = costs.EFFECTS_POINTS if request.groups == "new" else 1
    return costs.EFFECTS_ROW_AND_DRAW * rows * size.draws * values * points


def _survival_cost(
    size: Size, request: prediction.SurvivalRequest, context: QuestionContext
) -> float:
    each = costs.SURVIVAL_TIME * len(request.times) + costs.SURVIVAL_MEDIAN
    return context.rows * size.draws * each


QUESTIONS: dict[str, Question[Any]] = {
    "summary": replace(
        _of_fit(results.SummaryQuery, summary.summary, _summary_cost, reads_rows=False),
        of_parts=parts.summary,
    ),
    "diagnostics": _of_fit(
        results.ParameterTableQuery,
        diagnostics.diagnostics,
        _per_value(costs.DIAGNOSTICS_VALUE),
        reads_rows=False,
    ),
    "draws": _of_fit(results.DrawsQuery, summary.draws, _per_value(costs.DRAWS_VALUE)),
    "waic": _of_fit(
        results.CriterionQuery, criteria.waic, _per_row_and_draw(costs.WAIC_ROW_AND_DRAW)
    ),
    "loo": Question(results.LooQuery, criteria.loo, _loo_cost),
    "ppc": _of_fit(results.PpcQuery, ppc.ppc, _ppc_cost),
    "netcdf": _of_fit(results.NetcdfQuery, export.inference_data, export.nanoseconds),
    "sensitivity": _of_fit(results.ParameterTableQuery, sensitivity.sensitivity, _sensitivity_cost),
    "predict": Question(
        prediction.PredictRequest, predict.predict, _predict_cost, of_parts=by_part.predict
    ),
    "query": Question(prediction.QueryRequest, query.query, _query_cost, query.nanoseconds),
    "effects": Question(prediction.EffectsRequest, effects.effects, _effects_cost),
    "survival": Question(prediction.SurvivalRequest, survival.survival, _survival_cost),
    "kfold": Question(criticism.KfoldRequest, kfold.kfold, lambda *_: math.inf),
    "backtest": Question(criticism.BacktestRequest, backtest.backtest, lambda *_: math.inf),
    "plots": Question(plots.PlotRequest, catalogue.draw, lambda *_: math.inf),
    "report": Question(plots.ReportRequest, report.report, lambda *_: math.inf),
    # These load numba, which the API process does without.
    "evidence": Question(EvidenceQuery, evidence.evidence, lambda *_: math.inf),
    "bayes-factor": Question(BayesFactorQuery, evidence.bayes_factor, lambda *_: math.inf),
}
