"""Models of many shapes, at any number of rows, with the PyMC model that a user would write."""

from dataclasses import replace

import numpy as np
import pymc as pm
from scipy.special import expit

from benchmarks.workloads import Workload, effects

_GROUPED = (("diag", True), ("diag", False))
_LINE = ["a ~ Normal(0, 5)", "b ~ Normal(0, 2)"]
_NOISE = ["s ~ HalfNormal(2)"]
_INTERCEPTS = ["u[g] ~ Normal(0, t)", "t ~ HalfNormal(1)"]
_CROSSED = [*_INTERCEPTS, "v[h] ~ Normal(0, r)", "r ~ HalfNormal(1)"]


def _table(rows):
    """A generator, and columns: `x`, and groups `g` of about 100 rows with their true effects."""
    rng = np.random.default_rng(rows)
    levels = max(8, rows // 100)
    g = rng.permutation(rows) % levels
    return rng, {"x": rng.normal(size=rows).round(4), "g": g}, rng.normal(0, 0.7, levels)[g]


def _workload(statements, data, peer, *, grouped=False, is_linear=True):
    used = {name: cells for name, cells in data.items() if name != "g" or grouped}
    variants = _GROUPED if grouped else Workload.variants
    return Workload({"statements": statements}, used, peer, is_linear=is_linear, variants=variants)


def _line(d):
    return pm.Normal("a", 0, 5) + pm.Normal("b", 0, 2) * d["x"]


def _intercepts(d, centred, column="g"):
    return effects(f"u_{column}", d[column], 0, pm.HalfNormal(f"t_{column}", 1), centred)


def wide(rows):
    rng, width = np.random.default_rng(rows), min(rows // 2, 100, 25_000_000 // rows)
    design = (rng.normal(size=(rows, width)) + rng.normal(size=(rows, 1))).round(3)
    data = {"X": design, "y": rng.normal(design @ rng.normal(size=width) / np.sqrt(width))}

    def peer(d, _):
        mu = pm.Normal("a", 0, 5) + d["X"] @ pm.Normal("b", 0, 1, shape=width)
        pm.Normal("y", mu, pm.HalfNormal("s", 2), observed=d["y"])

    statements = ["y ~ Normal(a + X @ b, s)", _LINE[0], f"b ~ Normal(0, 1, shape={width})"]
    # With correlated columns, a diagonal mass matrix takes many times as long.
    return replace(_workload(statements + _NOISE, data, peer), variants=[("low_rank", None)])


def groups(rows):
    rng, data, u = _table(rows)
    data["y"] = rng.normal(1 + data["x"] / 2 + u)

    def peer(d, centred):
        pm.Normal("y", _line(d) + _intercepts(d, centred), pm.HalfNormal("s", 2), observed=d["y"])

    statements = ["y ~ Normal(a + b * x + u[g], s)", *_LINE, *_INTERCEPTS, *_NOISE]
    return _workload(statements, data, peer, grouped=True)


def _crossed_table(rows):
    """Both groupings grow with the rows: 8 by 5, 400 by 200, and 10,000 by 2,000."""
    rng, data = np.random.default_rng(rows), {}
    data["x"] = rng.normal(size=rows).round(4)
    eta = data["x"] / 2
    for name, levels, sd in (("g", (8, 400, 10_000), 0.7), ("h", (5, 200, 2000), 0.4)):
        count = round(np.interp(rows, (100, 10_000, 1_000_000), levels))
        data[name] = rng.permutation(rows) % count
        eta += rng.normal(0, sd, count)[data[name]]
    return rng, data, eta


def _both_intercepts(d, centred):
    return _line(d) + _intercepts(d, centred) + _intercepts(d, centred, "h")


def crossed(rows):
    rng, data, eta = _crossed_table(rows)
    data["y"] = rng.normal(1 + eta)

    def peer(d, centred):
        pm.Normal("y", _both_intercepts(d, centred), pm.HalfNormal("s", 2), observed=d["y"])

    statements = ["y ~ Normal(a + b * x + u[g] + v[h], s)", *_LINE, *_CROSSED, *_NOISE]
    return _workload(statements, data, peer, grouped=True)


def crossed_binary(rows):
    rng, data, eta = _crossed_table(rows)
    data["y"] = rng.binomial(1, expit(eta))

    def peer(d, centred):
        pm.Bernoulli("y", logit_p=_both_intercepts(d, centred), observed=d["y"])

    statements = ["y ~ Bernoulli(logit_p=a + b * x + u[g] + v[h])", *_LINE, *_CROSSED]
    return _workload(statements, data, peer, grouped=True)


def slopes(rows):
    rng, data, u = _table(rows)
    levels = data["g"].max() + 1
    tilts = u / 4 + rng.normal(0, 0.3, levels)[data["g"]]
    data["y"] = rng.normal(1 + u + (0.5 + tilts) * data["x"])

    def peer(d, centred):
        sds = pm.HalfNormal.dist(1, shape=2)
        chol = pm.expand_packed_triangular(
            2, pm.LKJCholeskyCov("c", n=2, eta=2, sd_dist=sds, compute_corr=False)
        )
        if centred:
            both = pm.MvNormal("u", np.zeros(2), chol=chol, shape=(levels, 2))
        else:
            both = pm.Normal("u", 0, 1, shape=(levels, 2)) @ chol.T
        mu = _line(d) + both[d["g"], 0] + both[d["g"], 1] * d["x"]
        pm.Normal("y", mu, pm.HalfNormal("s", 2), observed=d["y"])

    statements = ["y ~ Normal(a + b * x + u[g, 0] + u[g, 1] * x, s)", *_LINE, *_NOISE]
    statements += ["u[g] ~ MvNormal([0, 0], chol=diag(t) @ cholesky(R))"]
    statements += ["t ~ HalfNormal(1, shape=2)", "R ~ LKJCorr(2, eta=2)"]
    return _workload(statements, data, peer, grouped=True)


def small_groups(rows):
    """Of four binary outcomes each."""
    rng = np.random.default_rng(rows)
    data = {"x": rng.normal(size=rows).round(4), "g": np.arange(rows) // 4}
    data["y"] = rng.binomial(1, expit(data["x"] + rng.normal(0, 1.5, rows)[data["g"]]))

    def peer(d, centred):
        pm.Bernoulli("y", logit_p=_line(d) + _intercepts(d, centred), observed=d["y"])

    statements = ["y ~ Bernoulli(logit_p=a + b * x + u[g])", *_LINE, *_INTERCEPTS]
    return _workload(statements, data, peer, grouped=True)


def logistic(rows):
    rng, data, _ = _table(rows)
    data["w"] = rng.uniform(0, 10, rows).round(2)
    data["y"] = rng.binomial(1, expit(data["x"] + data["w"] / 5 - 1))

    def peer(d, _):
        pm.Bernoulli("y", logit_p=_line(d) + pm.Normal("c", 0, 2) * d["w"], observed=d["y"])

    statements = ["y ~ Bernoulli(logit_p=a + b * x + c * w)", *_LINE, "c ~ Normal(0, 2)"]
    return _workload(statements, data, peer)


def grouped_counts(rows):
    rng, data, u = _table(rows)
    data["y"] = rng.poisson(np.exp(data["x"] / 3 + u - 0.5))

    def peer(d, centred):
        pm.Poisson("y", np.exp(_line(d) + _intercepts(d, centred)), observed=d["y"])

    statements = ["y ~ Poisson(exp(a + b * x + u[g]))", *_LINE, *_INTERCEPTS]
    return _workload(statements, data, peer, grouped=True)


def growth(rows):
    rng, data, _ = _table(rows)
    data["y"] = rng.normal(6 * expit(2 * (data["x"] - 0.3)), 0.5)

    def peer(d, _):
        rise = pm.math.invlogit(pm.HalfNormal("k", 3) * (d["x"] - pm.Normal("m", 0, 2)))
        pm.Normal("y", pm.HalfNormal("top", 10) * rise, pm.HalfNormal("s", 2), observed=d["y"])

    statements = ["y ~ Normal(top * invlogit(k * (x - m)), s)", "top ~ HalfNormal(10)"]
    statements += ["k ~ HalfNormal(3)", "m ~ Normal(0, 2)", *_NOISE]
    return _workload(statements, data, peer, is_linear=False)


def grouped_decay(rows):
    rng, data, u = _table(rows)
    data["x"] = np.abs(data["x"])
    data["y"] = rng.normal(np.exp(1 + u / 2 - 0.8 * data["x"]), 0.3)

    def peer(d, centred):
        mu = np.exp(_line(d) + _intercepts(d, centred))
        pm.Normal("y", mu, pm.HalfNormal("s", 2), observed=d["y"])

    statements = ["y ~ Normal(exp(a + b * x + u[g]), s)", *_LINE, *_INTERCEPTS, *_NOISE]
    return _workload(statements, data, peer, is_linear=False, grouped=True)


def mixture(rows):
    rng = np.random.default_rng(rows)
    data = {"y": np.where(rng.random(rows) < 0.3, *rng.normal([[-2], [2]], 1, (2, rows)))}

    def peer(d, _):
        ordered = pm.distributions.transforms.ordered
        m = pm.Normal("m", 0, 3, shape=2, transform=ordered, initval=[-1, 1])
        pm.NormalMixture("y", pm.Dirichlet("w", [2, 2]), m, pm.HalfNormal("s", 2), observed=d["y"])

    statements = ["y ~ Mixture(w, [Normal(m[0], s), Normal(m[1], s)])", "w ~ Dirichlet([2, 2])"]
    statements += ["m ~ Normal(0, 3, shape=2, ordered=true)", *_NOISE]
    return _workload(statements, data, peer, is_linear=False)


_NORMAL = (wide, groups, slopes, crossed)
_OTHER_FAMILIES = (logistic, grouped_counts, small_groups, crossed_binary)
_CURVED = (growth, grouped_decay, mixture)
SHAPES = {shape.__name__: shape for shape in (*_NORMAL, *_OTHER_FAMILIES, *_CURVED)}
# Past this, its groups would pass the limit on stored values.
MOST_ROWS = {"small_groups": 200_000}
