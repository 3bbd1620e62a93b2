"""Fits with `by` against a loop over the faster peer, and the bootstrap against a loop of refits.

The names are batches, `bootstrap`, or a count of parts: `make bench ARGS="--suite many 200"`.
A peer is timed on a few parts, with its compiling left out, and its time is scaled up. Every side
has the same fixed priors; `normal_defaults` leaves them to the formula, as most users would.
"""

import secrets
import warnings
from dataclasses import dataclass, replace
from statistics import median

import numpy as np
import nutpie
import orjson
import pymc as pm
import stanli
import statsmodels.api as sm
from scipy.special import expit

from benchmarks.pymc_peer import PymcPeer
from benchmarks.timing import DRAWS, Table, Timing, duration, fit_and_summarise, timed, verdict

ROWS, GROUPS, PEER_PARTS = 100, 10, 30
BOOTSTRAP_ROWS, PEER_REFITS = 10_000, 50
TARGET = 10


@dataclass(frozen=True)
class Batch:
    parts: int
    is_logistic: bool = False
    is_mixed: bool = False
    has_priors: bool = True

    @property
    def model(self):
        priors = {"Intercept": "Normal(0, 5)", "x": "Normal(0, 5)", "z": "Normal(0, 5)"}
        priors |= {} if self.is_logistic else {"sigma": "HalfNormal(2)"}
        priors |= {"1|g_sigma": "HalfNormal(2)"} if self.is_mixed else {}
        return {
            "formula": "y ~ x + z" + " + (1|g)" * self.is_mixed,
            "family": "bernoulli" if self.is_logistic else "gaussian",
            "priors": priors if self.has_priors else {},
        }

    def columns(self):
        """Each has the shape (parts, rows)."""
        rng = np.random.default_rng(0)
        x, z = rng.normal(size=(2, self.parts, ROWS)).round(4)
        a, b, c = rng.normal(0, 0.6, (3, self.parts, 1))
        part, g = np.indices(x.shape)
        g %= GROUPS
        eta = a + b * x + c * z + self.is_mixed * rng.normal(size=(self.parts, GROUPS))[part, g]
        y = rng.binomial(1, expit(eta)) if self.is_logistic else rng.normal(eta).round(4)
        return {"part": part, "x": x, "z": z, "y": y} | ({"g": g} if self.is_mixed else {})


BATCHES = {
    "normal": Batch(2000),
    "normal_defaults": Batch(2000, has_priors=False),
    "logistic": Batch(2000, is_logistic=True),
    "mixed": Batch(200, is_mixed=True),
}


def _stanli(batch):
    """Returns what fits one part. The program is translated once, and built for each."""
    response = "array[N] int" if batch.is_logistic else "vector[N]"
    parameters, model, level = "real a; vector[2] b;", "a ~ normal(0, 5); b ~ normal(0, 5);", "a"
    if batch.is_mixed:
        parameters += f"real<lower=0> tau; vector[{GROUPS}] u;"
        model, level = model + "tau ~ normal(0, 2); u ~ normal(a, tau);", "u[g]"
    if batch.is_logistic:
        model += f"y ~ bernoulli_logit_glm(X, {level}, b);"
    else:
        parameters += "real<lower=0> sigma;"
        model += f"sigma ~ normal(0, 2); y ~ normal_id_glm(X, {level}, b, sigma);"
    mir = stanli.stan_to_mir(
        f"data {{ int N; matrix[N, 2] X; array[N] int g; {response} y; }}"
        f"parameters {{ {parameters} }} model {{ {model} }}"
    )

    def fit(design, y, seed):
        data = {"N": ROWS, "X": design, "y": y, "g": np.arange(ROWS) % GROUPS + 1}
        text = orjson.dumps(data, option=orjson.OPT_SERIALIZE_NUMPY).decode()
        summary = (
            stanli.Model(mir=mir, data=text).sample(chains=4, seed=seed + 1, refresh=0).summary()
        )
        return np.nanmin([summary.ess_bulk, summary.ess_tail])

    return fit


def _nutpie(batch):
    """Returns what fits one part. The model is compiled once, and only its data change."""
    with pm.Model() as model:
        design, y = pm.Data("X", np.zeros((ROWS, 2))), pm.Data("y", np.zeros(ROWS))
        level = pm.Normal("a", 0, 5)
        if batch.is_mixed:
            levels = pm.Normal("u", level, pm.HalfNormal("tau", 2), shape=GROUPS)
            level = levels[np.arange(ROWS) % GROUPS]
        eta = level + design @ pm.Normal("b", 0, 5, shape=2)
        if batch.is_logistic:
            pm.Bernoulli("seen", logit_p=eta, observed=y.astype(int))
        else:
            pm.Normal("seen", eta, pm.HalfNormal("sigma", 2), observed=y)
    peer = PymcPeer(model, nutpie.compile_pymc_model(model), None)

    def fit(design, y, seed):
        return (
            replace(peer, compiled=peer.compiled.with_data(X=design, y=y.astype(float)))
            .fit(seed)
            .ess
        )

    return fit


_PEERS = {"stanli": _stanli, "nutpie": _nutpie}


def _loop(fit, columns):
    """What a loop over all parts would take, and the sum of their least ESS."""
    count = len(columns["y"])
    tried = min(count, PEER_PARTS)
    tables = [(np.c_[columns["x"][k], columns["z"][k]], columns["y"][k]) for k in range(tried)]
    fit(*tables[0], 0)  # This pays for what is loaded on first use.
    seconds, sizes = timed(lambda: [fit(*table, seed) for seed, table in enumerate(tables)])
    return Timing(seconds * count / tried, sum(sizes) * count / tried)


def _requested(client, model, columns, by=None, **sampling):
    """The seconds from a request to its summary, and that summary."""
    data = {name: cells.ravel().tolist() for name, cells in columns.items()}
    sampling["seed"] = secrets.randbits(31)
    body = orjson.dumps({"model": model, "data": data, "by": by, "sampling": sampling})
    seconds, (job, summary) = timed(fit_and_summarise, client, body)
    client.delete(job)
    return seconds, summary


def _batch_fit(client, batch, columns):
    """A part that did not converge adds no effective draws. The result is how many did."""
    seconds, summary = _requested(client, batch.model, columns, "part")
    sizes = [
        min(row[key] for row in part["parameters"].values() for key in ("ess_bulk", "ess_tail"))
        for part in summary["parts"].values()
        if part["converged"]
    ]
    return Timing(seconds, sum(sizes), len(sizes))


def _add_batch(table, client, name, batch, repeats):
    columns = batch.columns()
    runs = repeats.of(lambda _: _batch_fit(client, batch, columns))
    seconds, speed = median(run.seconds for run in runs), median(run.speed for run in runs)
    names = repeats.peers.names if batch.has_priors else ()
    theirs = [""] * 5
    if loops := {peer: _loop(_PEERS[peer](batch), columns) for peer in names}:
        peer, best = max(loops.items(), key=lambda each: each[1].speed)
        target = 1 if batch.is_mixed else TARGET
        ratios = verdict(best.seconds / seconds, target), verdict(speed / best.speed, target)
        theirs = peer, duration(best.seconds), f"{best.speed:,.0f}", *ratios
    converged = f"{min(run.result for run in runs):,}"
    table.add(name, f"{batch.parts:,}", converged, duration(seconds), f"{speed:,.0f}", *theirs)


def _add_bootstrap(table, client, repeats):
    rng, rows = np.random.default_rng(0), BOOTSTRAP_ROWS
    x, z = rng.normal(size=(2, rows)).round(4)
    y, w = rng.binomial(1, expit(x - z / 2)), rng.lognormal(0, 0.5, rows).round(4)
    model = {"formula": "y | weights(w, scale=true) ~ x + z", "family": "bernoulli"}
    design = np.c_[np.ones(rows), x, z]

    def fit(_):
        columns = {"x": x, "z": z, "y": y, "w": w}
        seconds, summary = _requested(client, model, columns, method="bootstrap")
        assert summary["converged"]
        return seconds

    def refit(picks, start=None):
        glm = sm.GLM(y[picks], design[picks], sm.families.Binomial(), var_weights=w[picks])
        return glm.fit(start)

    ours = median(repeats.of(fit))
    with warnings.catch_warnings(action="ignore"):
        start, resamples = refit(slice(None)).params, rng.integers(rows, size=(PEER_REFITS, rows))
        theirs = timed(lambda: [refit(own, start) for own in resamples])[0] * DRAWS / PEER_REFITS
    cells = duration(ours), duration(theirs), verdict(theirs / ours, 1)
    table.add("weighted logistic", f"{rows:,}", f"{DRAWS:,}", *cells)


def compare(client, names, repeats):
    batches = Table(
        f"Many fits of {ROWS} rows, from request to summary (ESS is each part's least, summed)",
        "model, parts, converged, bayesd, ESS a second, "
        "peer, its loop, its ESS a second, time ratio, ESS ratio",
    )
    bootstrap = Table("The bootstrap", "model, rows, refits, bayesd, statsmodels, ratio")
    counts = [int(name) for name in names if name.isdigit()]
    wanted = [name for name in names if not name.isdigit()] or [*BATCHES, "bootstrap"]
    for name in filter(BATCHES.__contains__, wanted):
        for parts in counts or [BATCHES[name].parts]:
            _add_batch(batches, client, name, replace(BATCHES[name], parts=parts), repeats)
    if "bootstrap" in wanted:
        _add_bootstrap(bootstrap, client, repeats)
    return [batches, bootstrap]
