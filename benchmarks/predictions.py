"""Predictions for new rows, against `pm.sample_posterior_predictive`."""

import numpy as np
import nutpie
import orjson
import pymc as pm

from benchmarks.timing import Table, duration, fetch, fit_and_summarise, verdict
from benchmarks.workloads import FAMILIES, regression

# Python and the service's caches take some requests to reach their steady speed.
WARM_UP = 20
TARGETS = {1: 100, 100: 20}
MODELS = {"predict_normal": ("normal", 1000, 3, 30), "predict_logistic": ("logistic", 1000, 3, 30)}


def _peer(family, data):
    with pm.Model() as model:
        design, group = pm.Data("X", np.array(data["X"])), pm.Data("g0", np.array(data["g0"]))
        effects = pm.HalfNormal("t", 1) * pm.Normal("z", 0, 1, shape=max(data["g0"]) + 1)
        eta = pm.Normal("a", 0, 5) + design @ pm.Normal("b", 0, 2, shape=3) + effects[group]
        FAMILIES[family][2](eta, pm.Data("observed", np.array(data["y"])))
    return model, nutpie.sample(
        nutpie.compile_pymc_model(model), chains=4, seed=1, progress_bar=False
    )


def _add(table, client, name, repeats):
    workload, rng = regression(*MODELS[name]), np.random.default_rng(0)
    request = {"model": workload.model, "data": workload.data}
    job, _ = fit_and_summarise(client, orjson.dumps(request))
    model, trace = _peer(MODELS[name][0], workload.data)

    def new_rows(rows):
        """Other ones each time, so that no reply comes from a cache."""
        return {
            "X": rng.normal(size=(rows, 3)).tolist(),
            "g0": rng.integers(30, size=rows).tolist(),
        }

    for rows, target in TARGETS.items():

        def ours(_, rows=rows):
            fetch(client, f"{job}/predict", orjson.dumps({"data": new_rows(rows)}))

        def theirs(_, rows=rows):
            pm.set_data(new_rows(rows) | {"observed": workload.data["y"][:rows]}, model=model)
            pm.sample_posterior_predictive(trace, model=model, predictions=True, progressbar=False)

        for turn in range(WARM_UP):
            ours(turn)
        own = repeats.median_seconds(ours)
        theirs(0)
        other = repeats.median_seconds(theirs)
        table.add(name, rows, duration(own), duration(other), verdict(other / own, target))


def compare(client, names, repeats):
    table = Table("Predictions", "model, new rows, bayesd, peer, ratio")
    for name in MODELS:
        if not names or name in names:
            _add(table, client, name, repeats)
    return [table]
