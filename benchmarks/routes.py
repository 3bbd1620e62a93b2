"""Every result route over HTTP, beside the nearest PyMC or ArviZ call.

A size is `ROWS` or `ROWS:GROUPS`: `make bench ARGS="--suite routes 100 10000:2000"`.
"""

import io
import json
import re
import warnings
from statistics import median

import arviz as az
import numpy as np
import nutpie
import orjson
import pymc as pm
import xarray as xr

from benchmarks.pymc_peer import Criteria
from benchmarks.timing import Table, duration, extra_memory, fetch, timed, verdict

SIZES = ("100", "10000", "1000000")
FEW_ROWS = 20_000
# These peers never read the rows. Others hold rows times draws: 32 GB at a million rows.
BY_PARAMETER = ("summary", "diagnostics", "draws", "netcdf", "query", "bayes-factor")
WITH_NUTPIE = ("update", "kfold")
MOST_REPEATS, FOLDS = 3, 2
PRIORS = ["a ~ Normal(0, 5)", "b ~ Normal(0, 2)", "u[g] ~ Normal(0, tau)", "tau ~ HalfNormal(1)"]
PRIORS += ["sigma ~ HalfNormal(5)"]
MODEL = ["y ~ Normal(a + b * x + c * z + u[g], sigma)", "c ~ Normal(0, 2)", *PRIORS]
RIVAL = ["y ~ Normal(a + b * x + u[g], sigma)", *PRIORS]


def generate(rows, groups):
    rng = np.random.default_rng(rows)
    (x, z), g = rng.normal(size=(2, rows)).round(4), np.arange(rows) % groups
    y = rng.normal(0.3 + 0.5 * x + 0.1 * z + rng.normal(0, 0.6, groups)[g]).round(4)
    return {"x": x, "z": z, "g": g, "y": y}


def _first(data, count, names="xzgy"):
    return {name: data[name][:count] for name in names}


def _encoded(body):
    return orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY)


def _fit_body(statements, data, seed):
    return {"model": {"statements": statements}, "data": data, "sampling": {"seed": seed}}


def requests(client, data, seed):
    """By route: its address and its body. The jobs are new, so no reply comes from a cache."""
    job, rival = (
        fetch(client, "/fit?wait=300", _encoded(_fit_body(model, data, seed)))["id"]
        for model in (MODEL, RIVAL)
    )
    tenth = len(data["y"]) // 10
    asked = {
        "summary": ("?prob=0.9", None),
        "diagnostics": ("", None),
        "draws": ("", None),
        "netcdf": ("?groups=posterior", None),
        "loo": ("?pointwise=true", None),
        "waic": ("", None),
        "ppc": ("", None),
        "predict": ("", {"data": _first(data, tenth, "xzg")}),
        "query": ("", {"expressions": {"ratio": "b / sigma"}}),
        "effects": ("", {"variable": "x", "values": [0, 1]}),
        "update": ("", {"data": _first(data, 10)}),
        "kfold": ("", {"k": FOLDS}),
        "evidence": ("", None),
        "bayes-factor": ("?parameter=c", None),
        "sensitivity": ("", None),
    }
    return {name: (f"/jobs/{job}/{name}{query}", body) for name, (query, body) in asked.items()} | {
        # The first job's LOO is known by now, to the peer as well.
        "compare": ("/compare", {"jobs": [job, rival]}),
        "check": ("/check", _fit_body(MODEL, data, seed)),
    }


def _receive(client, path, body):
    """Until the last byte is in. A reply that is not ready is asked for again."""
    patient = path if path == "/check" else f"{path}{'&' if '?' in path else '?'}wait=300"
    while (reply := client.request("POST" if body else "GET", patient, content=body)).is_success:
        if reply.status_code == 200:
            return
    raise AssertionError(reply.text)


class Calls:
    """For each route that has one: a method that takes a trace, and says what it calls."""

    def __init__(self, data):
        self.data = data
        with pm.Model(coords={"g": np.unique(data["g"])}) as self.model:
            x, z, g, y = (pm.Data(f"{name}_data", data[name]) for name in "xzgy")
            u = pm.Normal("u", 0, pm.HalfNormal("tau", 1), dims="g")
            mu = pm.Normal("a", 0, 5) + pm.Normal("b", 0, 2) * x + pm.Normal("c", 0, 2) * z + u[g]
            pm.Normal("y", mu, pm.HalfNormal("sigma", 5), observed=y, shape=y.shape)
        self._criteria, self._compiled = Criteria(self.model), None

    def of(self, route):
        return getattr(self, route.replace("-", "_"), None)

    def compile(self):
        self._compiled = self._compiled or nutpie.compile_pymc_model(self.model)

    def summary(self, trace):
        """az.summary"""
        az.summary(trace, round_to="none")

    def diagnostics(self, trace):
        """az.summary, autocorr"""
        az.summary(trace, kind="diagnostics")
        trace.posterior.to_dataset().azstats.autocorr(dim="draw")

    def draws(self, trace):
        """to_dict, json.dumps"""
        json.dumps(trace.posterior.to_dataset().to_dict())

    def netcdf(self, trace):
        """to_netcdf"""
        trace.to_netcdf()

    def loo(self, trace):
        """compute_log_likelihood, az.loo"""
        self._known = self._criteria.loo(trace)

    def waic(self, trace):
        """compute_log_likelihood, NumPy"""
        self._criteria.waic(trace)

    def ppc(self, trace):
        """sample_posterior_predictive, az.loo_pit, az.residual_r2"""
        self._criteria.ppc(trace)

    def predict(self, trace):
        """sample_posterior_predictive"""
        self._simulate(trace, _first(self.data, len(self.data["y"]) // 10))

    def query(self, trace):
        """az.summary"""
        az.summary(xr.Dataset({"ratio": trace.posterior["b"] / trace.posterior["sigma"]}))

    def effects(self, trace):
        """sample_posterior_predictive at each value"""
        for value in (0, 1):
            self._simulate(trace, self.data | {"x": self.data["x"] * 0 + value}).mean(axis=-1)

    def update(self, _):
        """nutpie"""
        self._sample({n: np.append(cells, cells[:10]) for n, cells in self.data.items()})

    def kfold(self, _):
        """nutpie for each fold"""
        folds = np.random.default_rng(0).permutation(len(self.data["y"])) % FOLDS
        for fold in range(FOLDS):
            self._sample({name: cells[folds != fold] for name, cells in self.data.items()})

    def bayes_factor(self, trace):
        """sample_prior_predictive, az.bayes_factor"""
        prior = pm.sample_prior_predictive(4000, self.model, var_names=["c"])
        both = xr.DataTree.from_dict({"posterior": trace.posterior, "prior": prior.prior})
        az.bayes_factor(both, var_names="c")

    def sensitivity(self, trace):
        """compute_log_prior, compute_log_likelihood, az.psense_summary"""
        densities = self._criteria.log_likelihood(trace)
        densities = pm.compute_log_prior(densities, model=self.model, progressbar=False)
        az.psense_summary(densities)

    def compare(self, trace):
        """the second az.loo, az.compare"""
        az.compare({"first": self._known, "second": self._criteria.loo(trace)})

    def check(self, trace):
        """sample_prior_predictive"""
        pm.sample_prior_predictive(trace.posterior.sizes["draw"], self.model)

    def _simulate(self, trace, data):
        pm.set_data(self._named(data), self.model)
        found = pm.sample_posterior_predictive(trace, self.model, progressbar=False)
        pm.set_data(self._named(self.data), self.model)
        return found.posterior_predictive["y"].values

    def _sample(self, data):
        nutpie.sample(self._compiled.with_data(**self._named(data)), chains=4, progress_bar=False)

    def _named(self, data):
        cast = {f"{name}_data": cells for name, cells in data.items()}
        return {name: cells.astype(self.model[name].dtype) for name, cells in cast.items()}


def _downloaded(client, asked):
    content = client.get(asked["netcdf"][0] + ",observed_data").content
    return xr.open_datatree(io.BytesIO(content)).load()


def _warm_up(client):
    """Fills PyMC's cache of compiled code, which serves the same model at any size."""
    data = generate(20, 2)
    asked, calls = requests(client, data, 0), Calls(data)
    trace = _downloaded(client, asked).isel(draw=slice(0, 30), missing_dims="ignore")
    for route, (path, body) in asked.items():
        _receive(client, path, body and _encoded(body))
        if route not in WITH_NUTPIE and (call := calls.of(route)):
            call(trace)


def _add(table, client, rows, groups, repeats):
    data = generate(rows, groups)
    turns = min(repeats.count, MOST_REPEATS) if rows <= FEW_ROWS else 1
    asked = [requests(client, data, seed) for seed in range(turns)]
    if repeats.peer_rows:
        trace, calls = _downloaded(client, asked[0]), Calls(data)
    for route in asked[0]:
        sent = [(path, body and _encoded(body)) for path, body in (own[route] for own in asked)]
        with extra_memory(client.process) as gained:
            ours = median(timed(_receive, client, *each)[0] for each in sent)
        peer = ("", "", "")
        wanted = rows <= repeats.peer_rows or (repeats.peer_rows and route in BY_PARAMETER)
        if wanted and (call := calls.of(route)):
            if route in WITH_NUTPIE:
                calls.compile()
            theirs = timed(call, trace)[0]
            peer = call.__doc__, duration(theirs), verdict(theirs / ours, 1)
        table.add(f"{rows:,}", f"{groups:,}", route, duration(ours), f"{gained[0]:.0f}", *peer)


def compare(client, names, repeats):
    table = Table("Routes", "rows, groups, route, bayesd, extra MB, peer's calls, peer, ratio")
    sizes = [found for name in names or SIZES if (found := re.fullmatch(r"(\d+)(?::(\d+))?", name))]
    with warnings.catch_warnings(action="ignore"):
        if sizes and repeats.peer_rows:
            _warm_up(client)
        for size in sizes:
            rows = int(size[1])
            _add(table, client, rows, int(size[2] or np.clip(rows // 100, 5, 1000)), repeats)
    return [table]
