"""Estimates, intervals and the draws themselves."""

from bayesd.inference.analysis.documents import Bulky, as_json, require_sendable
from bayesd.inference.analysis.estimates import estimates
from bayesd.inference.analysis.imputed import posterior_with
from bayesd.inference.analysis.shrinkage import shrinkage
from bayesd.inference.analysis.variance_shares import variance_shares
from bayesd.inference.analysis.view.fit import FitView
from bayesd.schemas.results import (
    Draws,
    DrawsQuery,
    Estimate,
    Interval,
    Summary,
    SummaryQuery,
    Verdict,
)


def _show_optimum(parameters: dict[str, Estimate], verdict: Verdict) -> None:
    """An optimiser's draws are spread around its estimate, but their mean is not that estimate."""
    points = verdict.details.estimates if verdict.details else None
    for name, point in (points or {}).items():
        if name in parameters:
            parameters[name].mean = point.estimate
            if point.se is not None and verdict.method != "empirical_bayes":
                parameters[name].sd = point.se


def parameters_of(view: FitView, query: SummaryQuery) -> dict[str, Estimate]:
    """Returns the estimates of the `vars`. Raises `InputError` for an unknown one."""
    posterior = posterior_with(view, query.vars)
    parameters = estimates(posterior, posterior.select(query.vars), query)
    _show_optimum(parameters, view.sampler_verdict)
    return parameters


def summary(view: FitView, query: SummaryQuery) -> Summary:
    """Returns the estimates, with the shrinkage and the variance shares of any groups."""
    # Only a fit with groups needs its model to be built.
    grouped = not query.vars and any(any(q.axes) for q in view.posterior.quantities)
    return Summary(
        **view.verdict_with(),
        interval=Interval(kind=query.interval, prob=query.prob),
        parameters=parameters_of(view, query),
        shrinkage=shrinkage(view) if grouped else [],
        icc=variance_shares(view, query) if grouped else [],
        details=view.sampler_verdict.details,
    )


def draws(view: FitView, query: DrawsQuery) -> Bulky:
    """Returns the draws by chain. Raises `InputError` if they are too many."""
    posterior = posterior_with(view, query.vars)
    chosen, kept = posterior.select(query.vars), posterior.matrix[:, :, :: query.thin]
    remedy = "Choose some with vars, keep fewer with thin, or download /netcdf."
    require_sendable(len(chosen) * kept[0].size, remedy)
    reply = Draws.model_construct(
        converged=view.converged,
        warnings=view.sampler_verdict.warnings,
        thin=query.thin,
        draws={posterior.names[place]: kept[place] for place in chosen},
    )
    return as_json(reply)
