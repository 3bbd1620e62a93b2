"""Asks a fit questions in the test's own process, by the same code as the service."""

import json

import numpy as np
import xarray as xr

from bayesd.inference.analysis.questions import QUESTIONS
from bayesd.inference.fit import Fit
from bayesd.inference.model.posterior import Posterior
from bayesd.schemas.results import Verdict
from bayesd.store.documents import encode
from tests.support.fitting import plain, prepared


def document(fit, route, **options):
    if "data" in options:
        options["data"] = plain(options["data"])
    question = QUESTIONS[route]
    return encode(question.answer(fit, question.request.model_validate(options))).content


def ask(fit, route, **options):
    return json.loads(document(fit, route, **options))


def downloaded(fit, folder, **options):
    path = folder / "download.nc"
    path.write_bytes(document(fit, "netcdf", **options))
    with xr.open_datatree(path) as tree:
        return tree.load()


def fit_from(model, data, draws, *, stats=None, fields=None, chains=4):
    """A fit with the given draws, so that an answer can be worked out from them independently."""
    task, built = prepared(model, data, sampling={"seed": 1}, **(fields or {}))
    values = {name: np.asarray(value, dtype=float) for name, value in draws.items()}
    verdict = Verdict(converged=True, method="exact", plan="", warnings=[])
    return Fit(task, verdict, Posterior.from_values(built, values, chains), stats or {})


LINE = ["y ~ Normal(a + b * x, 2)", "a ~ Normal(0, 10)", "b ~ Normal(0, 10)"]


def line_data(rows=30, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(1, 2, rows)
    return {"x": x, "y": 1 + 0.8 * x + rng.normal(0, 2, rows)}


def line_posterior(x, y):
    """The exact mean and covariance of `a` and `b` under LINE."""
    design = np.column_stack([np.ones(len(x)), x])
    covariance = np.linalg.inv(design.T @ design / 4 + np.eye(2) / 100)
    return covariance @ design.T @ y / 4, covariance


def line_fit(data=None, model=LINE):
    data = data or line_data()
    exact = line_posterior(data["x"], data["y"])
    a, b = np.random.default_rng(1).multivariate_normal(*exact, 4000).T
    return fit_from(model, data, {"a": a, "b": b})
