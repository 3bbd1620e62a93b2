"""From a table to a summary, against Bambi with nutpie; and reading a large CSV file.

The names are models, families or sizes: `make bench ARGS="--suite formulas 10000 gamma"`.
"""

import io
import secrets
import warnings
from dataclasses import replace

import arviz as az
import bambi
import numpy as np
import orjson
import pandas as pd
import pyarrow.csv
from scipy.special import expit

from bayesd.reading import read_table
from bayesd.schemas.datasets import ReadOptions
from bayesd.schemas.limits import Limits
from benchmarks.priors import statements_of, unseen
from benchmarks.scaling import MOST_JSON_ROWS, sizes_and_names
from benchmarks.timing import Table, duration, fetch, fit_and_summarise, verdict

LINEAR, AHEAD, READING = 20, 1, 2


def _counts(rng, eta):
    return rng.negative_binomial(3, 3 / (3 + np.exp(eta)))


def _some_zeros(simulate):
    return lambda rng, eta: simulate(rng, eta) * (rng.random(len(eta)) < 0.7)


# For each family: Bambi's name for it, and its data given the predictor.
FAMILIES = {
    "gaussian": ("gaussian", lambda rng, eta: rng.normal(eta)),
    "student_t": ("t", lambda rng, eta: eta + rng.standard_t(4, len(eta))),
    "lognormal": ("lognormal", lambda rng, eta: rng.lognormal(eta)),
    "gamma": ("gamma", lambda rng, eta: rng.gamma(3, np.exp(eta) / 3)),
    "beta": ("beta", lambda rng, eta: rng.beta(20 * expit(eta), 20 * expit(-eta))),
    "weibull": ("weibull", lambda rng, eta: np.exp(eta) * rng.weibull(2, len(eta))),
    "bernoulli": ("bernoulli", lambda rng, eta: rng.binomial(1, expit(eta))),
    "binomial": ("binomial", lambda rng, eta: rng.binomial(10, expit(eta))),
    "beta_binomial": ("beta_binomial", lambda rng, eta: rng.binomial(10, expit(rng.normal(eta)))),
    "poisson": ("poisson", lambda rng, eta: rng.poisson(np.exp(eta))),
    "negative_binomial": ("negativebinomial", _counts),
    "zero_inflated_poisson": (
        "zero_inflated_poisson",
        _some_zeros(lambda rng, eta: rng.poisson(np.exp(1 + eta))),
    ),
    "zero_inflated_negative_binomial": (
        "zero_inflated_negativebinomial",
        _some_zeros(lambda rng, eta: _counts(rng, 1 + eta)),
    ),
    "hurdle_lognormal": ("hurdle_lognormal", _some_zeros(lambda rng, eta: rng.lognormal(eta))),
    "categorical": (
        "categorical",
        lambda rng, eta: np.array(list("pqr"))[np.digitize(rng.logistic(eta), [-1, 1])],
    ),
    "cumulative": ("cumulative", lambda rng, eta: np.digitize(rng.logistic(eta), [-1, 0, 1])),
}
# The family, the rows, the terms and the target.
MODELS = {
    "formula_linear": ("gaussian", 5000, "x + z + kind", LINEAR),
    "formula_mixed": ("gaussian", 3000, "x + z + (1|group)", LINEAR),
    "formula_logistic": ("bernoulli", 5000, "x + z + kind", LINEAR),
    "formula_counts": ("poisson", 5000, "x + z + kind", LINEAR),
}


def _table(family, rows):
    rng = np.random.default_rng(rows)
    x, z = rng.normal(size=(2, rows)).round(4)
    group, kind = rng.integers(50, size=rows), rng.choice(list("abcd"), rows)
    eta = 0.3 + 0.5 * x - 0.3 * z + 0.4 * (kind == "b") + rng.normal(0, 0.3, 50)[group]
    columns = {"x": x, "z": z, "kind": kind, "group": group.astype(str), "n": 10}
    return pd.DataFrame({"y": FAMILIES[family][1](rng, eta), **columns})


def _add(table, client, name, model, repeats):
    family, rows, terms, target = model
    frame, of_trials = _table(family, rows), family in ("binomial", "beta_binomial")
    source = {"formula": f"y {'| trials(n)' * of_trials} ~ {terms}", "family": family}

    statements = statements_of(source, frame.to_dict("list"))

    def fit(data):
        sampling = {"seed": secrets.randbits(31)}
        body = {"model": unseen(source, statements), "sampling": sampling, **data}
        assert fit_and_summarise(client, orjson.dumps(body))[1]["converged"]

    def peer(seed, tune=400, draws=1000):
        formula = f"{'p(y, n)' if of_trials else 'y'} ~ {terms}"
        data = frame.astype({"y": "category"}) if family == "cumulative" else frame
        with warnings.catch_warnings(action="ignore"):
            built = bambi.Model(
                formula, data, family=FAMILIES[family][0], link="log" if family == "gamma" else None
            )
            options = {"chains": 4, "cores": 4, "random_seed": seed, "progressbar": False}
            az.summary(built.fit(inference_method="nutpie", tune=tune, draws=draws, **options))

    file = frame.to_csv(index=False).encode()
    ways = [lambda _: fit({"dataset": fetch(client, "/datasets", file)["id"]})]
    ways += [lambda _: fit({"data": frame.to_dict("list")})] * (rows <= MOST_JSON_ROWS)
    ours = [repeats.median_seconds(way) for way in ways]
    theirs = "", ""
    if rows <= repeats.peer_rows:
        peer(0, tune=10, draws=10)  # This fills its disk cache.
        # Its runs take seconds, and one is enough to show which is ahead.
        few = replace(repeats, count=min(repeats.count, 1 if target == AHEAD else 3))
        other = few.median_seconds(peer)
        theirs = duration(other), verdict(other / max(ours), target)
    table.add(name, f"{rows:,}", *[*map(duration, ours), ""][:2], *theirs)


def _add_reading(table, repeats):
    frame = _table("gaussian", 1_000_000)
    order = np.random.default_rng(0).permutation(len(frame))
    named = frame.assign(name=[f"user-{number:07d}" for number in order])
    for title, each in {"numbers and groups": frame, "with a million labels": named}.items():
        file = each.to_csv(index=False).encode()
        ours = repeats.median_seconds(lambda _, f=file: read_table(f, ReadOptions(), Limits()))
        alone = repeats.median_seconds(lambda _, f=file: pyarrow.csv.read_csv(io.BytesIO(f)))
        ratio = f"{ours / alone:.1f}" + f" (target {READING})" * (ours > READING * alone)
        table.add(f"{len(file) / 1e6:.0f} MB, {title}", duration(ours), duration(alone), ratio)


def compare(client, names, repeats):
    fits = Table("Formulas, from table to summary", "model, rows, upload, JSON, Bambi, ratio")
    reading = Table("Reading a CSV file of a million rows", "file, bayesd, pyarrow, time ratio")
    sizes, wanted = sizes_and_names(names, [*MODELS, *FAMILIES, "csv"])
    for name in wanted:
        if name in MODELS:
            _add(fits, client, name, MODELS[name], repeats)
        for rows in sizes if name in FAMILIES else ():
            _add(fits, client, name, (name, rows, "x + z", AHEAD), repeats)
    if "csv" in wanted:
        _add_reading(reading, repeats)
    return [fits, reading]
