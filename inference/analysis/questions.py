"""The result routes: for each, its request, its function and what it costs.

The API process and the workers answer from this one table.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from inference.analysis import criteria, diagnostics, export, ppc, summary
from inference.fit import Fit
from schemas import results
from schemas.archive import Archive
from schemas.base import Reply, Request
from schemas.jobs import Size

type Answer = Reply | results.Document | Archive


@dataclass(frozen=True)
class Question[Q: Request]:
    request: type[Q]
    answer: Callable[[Fit, Q], Answer]
    nanoseconds: Callable[[Size, Q], float]
    """A rough cost, which decides where it is computed."""

    def seconds(self, size: Size, request: Q) -> float:
        opening = 5 * size.parameters * size.draws + 200 * size.rows
        return (opening + self.nanoseconds(size, request)) * 1e-9


def _per_value(cost: float) -> Callable[[Size, Any], float]:
    return lambda size, _: cost * size.parameters * size.draws


def _per_row_and_draw(cost: float) -> Callable[[Size, Any], float]:
    return lambda size, _: cost * size.rows * size.draws


QUESTIONS: dict[str, Question[Any]] = {
    "summary": Question(results.SummaryQuery, summary.summary, _per_value(15)),
    "diagnostics": Question(results.ParametersQuery, diagnostics.diagnostics, _per_value(80)),
    "draws": Question(results.TableQuery, summary.draws, _per_value(200)),
    "waic": Question(results.CriterionQuery, criteria.waic, _per_row_and_draw(15)),
    "loo": Question(results.CriterionQuery, criteria.loo, _per_row_and_draw(25)),
    "ppc": Question(
        results.PpcQuery,
        ppc.ppc,
        lambda size, query: 200 * size.rows * min(query.draws, size.draws),
    ),
    "netcdf": Question(results.NetcdfQuery, export.inference_data, _per_row_and_draw(100)),
}
