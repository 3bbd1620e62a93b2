"""Fits the parts of a table in the test's own process, by the same code as a worker."""

import numpy as np

from bayesd.inference.analysis.context import table_of
from bayesd.inference.many.batch import Batch
from bayesd.inference.many.division import divide
from bayesd.inference.many.fitting import fit_parts
from bayesd.inference.run import Unwatched
from bayesd.schemas.errors import InputError
from bayesd.schemas.fit import FitRequest
from bayesd.schemas.limits import Limits
from tests.support.fitting import LIMIT, plain


def divided(model, data, by="part", **fields):
    source = model if isinstance(model, dict) else {"statements": model}
    body = {"model": source, "data": plain(data), "by": by, "sampling": {"seed": 1}, **fields}
    request = FitRequest.model_validate(body)
    return divide(request, table_of(request, Limits()), Limits())


def _explain(error):
    if not isinstance(error, InputError):
        raise error
    return error.problem()


def batch_of(model, data, by="part", **fields):
    """It has been through its stored form."""
    parts = divided(model, data, by, **fields).parts
    request = parts.division.request
    results = fit_parts(parts, Limits(), Unwatched(), _explain)
    return Batch.from_archive(Batch.of(request.by, request.sampling.seed, results).to_archive())


def rows_of(data, label):
    own = np.asarray(data["part"]) == label
    return {name: np.asarray(cells)[own] for name, cells in data.items()}


def distance(fit, other):
    """The largest gap between the fits' distribution functions at three quantiles, in errors."""
    first, second = fit.posterior, other.posterior
    assert first.names == second.names
    sizes = [np.fmin(own.mixing.ess_bulk, own.mixing.ess_tail) for own in (first, second)]
    noise, p = np.sqrt(1 / sizes[0] + 1 / sizes[1]), np.array([[0.05], [0.5], [0.95]])
    points = np.quantile(np.hstack([first.pooled, second.pooled]), p[:, 0], axis=1)[..., None]
    gaps = (first.pooled <= points).mean(-1) - (second.pooled <= points).mean(-1)
    return np.nanmax(abs(gaps) / noise / np.sqrt(p * (1 - p)))


def assert_alike(fit, other):
    assert distance(fit, other) < LIMIT
    assert fit.converged == other.converged
    codes = [{warning.code for warning in own.verdict.warnings} for own in (fit, other)]
    assert codes[0] == codes[1]
