"""Fits in the test's own process, by the same code as a worker."""

import numpy as np

from bayesd.inference import engine
from bayesd.inference.analysis.context import table_of
from bayesd.inference.preparation import prepare
from bayesd.inference.run import Unwatched
from bayesd.schemas.fit import FitRequest
from bayesd.schemas.limits import Limits

# A right answer is this many Monte Carlo standard errors off about once in 150,000 tries.
LIMIT = 4.5


def plain(data):
    """Arrays as the lists that JSON would give."""
    if not isinstance(data, dict):
        return data
    return {k: v.tolist() if hasattr(v, "tolist") else v for k, v in data.items()}


def prepared(model, data=None, **fields):
    """`model` is a list of statements, or the whole `model` field."""
    source = model if isinstance(model, dict) else {"statements": model}
    request = FitRequest.model_validate({"model": source, "data": plain(data or {}), **fields})
    task, built = prepare(request, table_of(request, Limits()), Limits())
    engine.check(built, request.sampling)
    return task, built


def model_of(model, data=None, **fields):
    return prepared(model, data, **fields)[1]


def fit_of(model, data=None, *, fields=None, route=None, **sampling):
    """`route` names the only one that may be taken."""
    task, _ = prepared(model, data, sampling={"seed": 1, **sampling}, **(fields or {}))
    return engine.fit(task, Unwatched(), route and [route])


def steps_of(fit):
    return [(step.route, step.outcome) for step in fit.verdict.steps]


def routes_of(fit):
    """All that were tried, in order."""
    return [step.route for step in fit.verdict.steps]


def draws_of(fit, name):
    return fit.posterior.pooled[fit.posterior.names.index(name)]


def codes_of(fit):
    return {warning.code for warning in fit.verdict.warnings}


def assert_posterior(fit, name, exact):
    """The mean and three quantiles of a parameter agree with a frozen SciPy distribution."""
    place, mixing = fit.posterior.names.index(name), fit.posterior.mixing
    draws = fit.posterior.pooled[place]
    noise = 1 / np.sqrt(min(mixing.ess_bulk[place], mixing.ess_tail[place], len(draws)))
    assert abs(draws.mean() - exact.mean()) < LIMIT * noise * exact.std(), name
    for p in (0.05, 0.5, 0.95):
        point = exact.ppf(p)
        share = exact.cdf(point)
        assert abs((draws <= point).mean() - share) <= LIMIT * noise * np.sqrt(p * (1 - p)), name
