"""Estimates, intervals and the draws themselves."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from inference.analysis.shrinkage import shrinkage
from inference.analysis.tables import as_csv
from inference.arrays import Array
from inference.fit import Fit
from inference.posterior import Posterior
from inference.statistics.intervals import interval
from inference.statistics.mixing import quantiles
from schemas.errors import InputError
from schemas.results import (
    Document,
    Draws,
    Estimate,
    Interval,
    IntervalQuery,
    Summary,
    SummaryQuery,
    TableQuery,
    Verdict,
)

QUANTILES = [0.025, 0.05, 0.25, 0.5, 0.75, 0.95, 0.975]
MOST_NUMBERS_AS_TEXT = 25_000_000
_BLOCK_ENTRIES = 2**18


def moments(ordered: Array) -> tuple[Array, Array]:
    """The mean and sd of each sorted row. A constant's sum would round, and leave it an sd."""
    mean = np.where(ordered[:, 0] == ordered[:, -1], ordered[:, 0], ordered.mean(axis=1))
    deviations = ordered - mean[:, None]
    return mean, np.sqrt(np.vecdot(deviations, deviations) / (ordered.shape[1] - 1))


def estimates(
    posterior: Posterior, chosen: Sequence[int], asked: IntervalQuery
) -> dict[str, Estimate]:
    found = {}
    step = max(1, _BLOCK_ENTRIES // posterior.draws)
    for start in range(0, len(chosen), step):
        block = list(chosen[start : start + step])
        ordered = posterior.pooled[block]
        ordered.sort(axis=1)
        with np.errstate(all="ignore"):
            mean, sd = moments(ordered)
            ends, points = interval(ordered, asked), quantiles(ordered, QUANTILES)
        undefined = np.isnan(ordered[:, -1])
        ends[undefined] = points[undefined] = np.nan
        columns = {"mean": mean, "sd": sd, "lower": ends[:, 0], "upper": ends[:, 1]}
        columns |= {name: column[block] for name, column in posterior.mixing._asdict().items()}
        rows = np.stack(list(columns.values()), axis=1).tolist()
        for place, row, own in zip(block, rows, points.tolist(), strict=True):
            by_probability = dict(zip(map(str, QUANTILES), own, strict=True))
            found[posterior.names[place]] = Estimate(
                **dict(zip(columns, row, strict=True)),
                median=by_probability["0.5"],
                quantiles=by_probability,
            )
    return found


def _show_optimum(parameters: dict[str, Estimate], verdict: Verdict) -> None:
    """An optimiser's draws are spread around its estimate, but their mean is not that estimate."""
    points = verdict.details.estimates if verdict.details else None
    for name, point in (points or {}).items():
        if name in parameters:
            parameters[name].mean = point.estimate
            if point.se is not None and verdict.method != "empirical_bayes":
                parameters[name].sd = point.se


def summary(fit: Fit, query: SummaryQuery) -> Summary | Document:
    parameters = estimates(fit.posterior, fit.posterior.select(query.vars), query)
    _show_optimum(parameters, fit.verdict)
    if query.format == "csv":
        fields = [name for name in Estimate.model_fields if name != "quantiles"]
        header = ["parameter", *fields, *(f"q{p}" for p in QUANTILES), "converged"]
        verdict = str(fit.converged).lower()
        rows = (
            [name, *(getattr(e, field) for field in fields), *e.quantiles.values(), verdict]
            for name, e in parameters.items()
        )
        return as_csv(header, rows)
    # Only a fit with groups needs its model to be built.
    grouped = not query.vars and any(any(q.axes) for q in fit.posterior.quantities)
    return Summary(
        converged=fit.converged,
        warnings=fit.verdict.warnings,
        interval=Interval(kind=query.interval, prob=query.prob),
        parameters=parameters,
        shrinkage=shrinkage(fit) if grouped else [],
        details=fit.verdict.details,
    )


def require_sendable(numbers: int, remedy: str) -> None:
    if numbers > MOST_NUMBERS_AS_TEXT:
        limit = f"the limit of {MOST_NUMBERS_AS_TEXT:,} numbers in a reply"
        raise InputError(f"{numbers:,} is past {limit}. {remedy}", ("query",))


def draws(fit: Fit, query: TableQuery) -> Draws | Document:
    posterior = fit.posterior
    chosen = posterior.select(query.vars)
    require_sendable(len(chosen) * posterior.draws, "Choose some with vars, or download /netcdf.")
    names = [posterior.names[place] for place in chosen]
    if query.format == "csv":
        places = product(*map(range, posterior.matrix.shape[1:]))
        rows = zip(places, posterior.pooled[chosen].T, strict=True)
        return as_csv(["chain", "draw", *names], ([*place, *row.tolist()] for place, row in rows))
    by_name = dict(zip(names, posterior.matrix[chosen].tolist(), strict=True))
    return Draws.model_construct(converged=fit.converged, draws=by_name)
