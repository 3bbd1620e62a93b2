"""The result routes: for each, its request, its function and what it costs.

The API process and the workers answer from this one table.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from inference.analysis import criteria, diagnostics, export, ppc, summary
from inference.analysis.inquiry import Inquiry
from inference.fit import Fit
from schemas import results
from schemas.archive import Archive
from schemas.base import Reply, Request
from schemas.jobs import Size
from schemas.limits import Limits

type Answer = Reply | results.Document | Archive


@dataclass(frozen=True)
class Question[Q: Request]:
    request: type[Q]
    compute: Callable[[Fit, Q, Inquiry], Answer]
    nanoseconds: Callable[[Size, Q, Inquiry], float]
    """A rough cost, which decides where it is computed."""

    def answer(self, fit: Fit, request: Q, inquiry: Inquiry | None = None) -> Answer:
        return self.compute(fit, request, inquiry or Inquiry.of(request, Limits()))

    def seconds(self, size: Size, request: Q, inquiry: Inquiry) -> float:
        opening = 5 * size.parameters * size.draws + 200 * size.rows
        return (opening + self.nanoseconds(size, request, inquiry)) * 1e-9


def _of_fit[Q: Request](
    request: type[Q], compute: Callable[[Fit, Q], Answer], cost: Callable[[Size, Q], float]
) -> Question[Q]:
    """A question that needs nothing but the fit."""
    return Question(request, lambda fit, q, _: compute(fit, q), lambda size, q, _: cost(size, q))


def _per_value(cost: float) -> Callable[[Size, Any], float]:
    return lambda size, _: cost * size.parameters * size.draws


def _per_row_and_draw(cost: float) -> Callable[[Size, Any], float]:
    return lambda size, _: cost * size.rows * size.draws


QUESTIONS: dict[str, Question[Any]] = {
    "summary": _of_fit(results.SummaryQuery, summary.summary, _per_value(15)),
    "diagnostics": _of_fit(results.ParametersQuery, diagnostics.diagnostics, _per_value(80)),
    "draws": _of_fit(results.TableQuery, summary.draws, _per_value(200)),
    "waic": _of_fit(results.CriterionQuery, criteria.waic, _per_row_and_draw(15)),
    "loo": _of_fit(results.CriterionQuery, criteria.loo, _per_row_and_draw(25)),
    "ppc": _of_fit(
        results.PpcQuery,
        ppc.ppc,
        lambda size, query: 200 * size.rows * min(query.draws, size.draws),
    ),
    "netcdf": _of_fit(results.NetcdfQuery, export.inference_data, _per_row_and_draw(100)),
}
