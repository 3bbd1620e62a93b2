"""The models that are timed: each as statements, and as users of PyMC and Stan would write it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pymc as pm
from scipy.special import expit

from benchmarks.stan_peer import stan_program
from tests.support.environment import SHARED, reference_case

QUICK_PEER, SLOW_PEER = 0.05, 0.3
LARGE_ROWS = 3000


@dataclass(frozen=True)
class Workload:
    model: dict
    """The `model` field of a request."""
    data: dict
    pymc: Callable | None = None
    """Fills a PyMC model, given the data as arrays and, where there are groups, `centred`."""
    stan: str | None = None
    """A Stan program."""
    is_linear: bool = False
    """Whether it is a linear or generalised linear model, with or without normal group effects."""
    variants: tuple = (("low_rank", None), ("diag", None))
    """nutpie's adaptation and `centred`; the best is the peer."""
    stan_data: str | None = None
    """The program's data as JSON, if they are not the request's columns."""
    fields: dict = field(default_factory=dict)
    """The request's other fields."""

    @property
    def rows(self):
        """The length of the longest column."""
        return max(map(len, self.data.values()))

    def target(self, peer_seconds):
        """Returns the least ratio of effective draws a second, to a peer that takes this long."""
        if self.stan_data:
            return 3 if peer_seconds > SLOW_PEER else 2
        if self.is_linear and self.rows >= LARGE_ROWS:
            return 30
        return 3 if peer_seconds > SLOW_PEER else 2 if peer_seconds >= QUICK_PEER else 1


def effects(name, labels, mean, scale, centred):
    levels, codes = np.unique(labels, return_inverse=True)
    if centred:
        return pm.Normal(name, mean, scale, shape=len(levels))[codes]
    return (mean + scale * pm.Normal(name, 0, 1, shape=len(levels)))[codes]


def howell_line(d, _):
    mu = pm.Normal("intercept", 150, 100) + pm.Normal("slope", 0, 10) * d["weight"]
    pm.Normal("height", mu, pm.Uniform("sigma", 0, 50), observed=d["height"])


def eight_schools(d, centred):
    theta = effects("theta", d["school"], pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), centred)
    pm.Normal("y", theta, d["se"], observed=d["y"])


def kidiq(d, _):
    design = np.c_[np.ones(len(d["mom_hs"])), d["mom_hs"], d["mom_iq"], d["mom_hs"] * d["mom_iq"]]
    mu = design @ pm.Flat("b", shape=4)
    pm.Normal("kid_score", mu, pm.HalfCauchy("sigma", 2.5), observed=d["kid_score"])


def poisson(d, _):
    pm.Poisson("y", np.exp(pm.Normal("b0", 0, 5) + pm.Normal("b1", 0, 5) * d["x"]), observed=d["y"])


def dugongs(d, _):
    decay = pm.Uniform("lambda", 0.5, 1) ** d["age"]
    mu = pm.Normal("alpha", 0, 10) - pm.Normal("beta", 0, 10) * decay
    pm.Normal("length", mu, tau=pm.Gamma("precision", 1, 0.001), observed=d["length"])


def two_clusters(d, _):
    ordered = pm.distributions.transforms.ordered
    mu = pm.Normal("mu", 0, 2, shape=2, transform=ordered, initval=[-1, 1])
    w = pm.Beta("w", 5, 5)
    pm.NormalMixture("y", [w, 1 - w], mu, pm.HalfNormal("sigma", 2, shape=2), observed=d["y"])


def wells(d, _):
    design = np.c_[d["dist"] / 100, d["arsenic"], d["educ"] / 4, d["assoc"]]
    eta = pm.Normal("a", 0, 5) + design @ pm.Normal("b", 0, 2.5, shape=4)
    pm.Bernoulli("switched", logit_p=eta, observed=d["switched"])


def diamonds(d, _):
    mu = pm.StudentT("a", 3, mu=8, sigma=10) + d["X"] @ pm.Normal("b", 0, 1, shape=24)
    pm.Normal("log_price", mu, pm.HalfStudentT("sigma", 3, sigma=10), observed=d["log_price"])


def radon(d, centred):
    a = effects("a", d["county"], pm.Normal("mu", 0, 10), pm.HalfNormal("tau", 1), centred)
    mu = a + pm.Normal("b", 0, 10) * d["floor"]
    pm.Normal("log_radon", mu, pm.HalfNormal("sigma", 1), observed=d["log_radon"])


def election88(d, centred):
    design = np.c_[d["black"], d["female"], d["prev"]]
    eta = pm.Normal("a", 0, 5) + design @ pm.Normal("b", 0, 2.5, shape=3)
    for group in ("state", "age", "edu"):
        eta += effects(group, d[group], 0, pm.HalfNormal(f"tau_{group}", 0.5), centred)
    pm.Bernoulli("y", logit_p=eta, observed=d["y"])


def reference(pymc, *variants):
    name = pymc.__name__
    request, is_linear = reference_case(name)["request"], pymc not in (dugongs, two_clusters)
    variants = variants or Workload.variants
    return Workload(
        request["model"], request["data"], pymc, stan_program(name), is_linear, variants
    )


# For each family: its statement, its data given the predictor, and its PyMC likelihood.
FAMILIES = {
    "normal": (
        "Normal(eta, s)",
        lambda rng, eta: rng.normal(eta),
        lambda eta, y: pm.Normal("y", eta, pm.HalfNormal("s", 5), observed=y),
    ),
    "robust": (
        "StudentT(4, eta, s)",
        lambda rng, eta: eta + rng.standard_t(4, len(eta)),
        lambda eta, y: pm.StudentT("y", 4, eta, sigma=pm.HalfNormal("s", 5), observed=y),
    ),
    "logistic": (
        "Bernoulli(logit_p=eta)",
        lambda rng, eta: rng.binomial(1, expit(eta)),
        lambda eta, y: pm.Bernoulli("y", logit_p=eta, observed=y),
    ),
    "poisson": (
        "Poisson(exp(eta))",
        lambda rng, eta: rng.poisson(np.exp(eta)),
        lambda eta, y: pm.Poisson("y", np.exp(eta), observed=y),
    ),
    "overdispersed": (
        "NegativeBinomial(exp(eta), s)",
        lambda rng, eta: rng.negative_binomial(3, 3 / (3 + np.exp(eta))),
        lambda eta, y: pm.NegativeBinomial("y", np.exp(eta), pm.HalfNormal("s", 5), observed=y),
    ),
}


# For each family, its likelihood in Stan. `base` is the predictor less `X * b`.
_STAN_LIKELIHOODS = {
    "normal": "normal_id_glm(X, {base}, b, s)",
    "robust": "student_t(4, {base} + X * b, s)",
    "logistic": "bernoulli_logit_glm(X, {base}, b)",
    "poisson": "poisson_log_glm(X, {base}, b)",
    "overdispersed": "neg_binomial_2_log_glm(X, {base}, b, s)",
}


def _stan_regression(family, groups):
    """The data say much of each level, so effects are centred, and the first on the intercept."""
    likelihood = _STAN_LIKELIHOODS[family]
    response = "vector[N] y;" if family in ("normal", "robust") else "array[N] int y;"
    data = ["int N, K;", "matrix[N, K] X;", response]
    parameters, model = ["real a;", "vector[K] b;"], ["a ~ normal(0, 5);", "b ~ normal(0, 2);"]
    if likelihood.endswith(" s)"):
        parameters += ["real<lower=0> s;"]
        model += ["s ~ normal(0, 5);"]
    for g in groups:
        data += [f"int N_{g};", f"array[N] int {g};"]
        parameters += [f"real<lower=0> t_{g};", f"vector[N_{g}] u_{g};"]
        model += [
            f"t_{g} ~ std_normal();",
            f"u_{g} ~ normal({'a' if g == groups[0] else 0}, t_{g});",
        ]
    base = " + ".join(f"u_{g}[{g}]" for g in groups) or "a"
    model += [f"y ~ {likelihood.format(base=base)};"]
    blocks = {"data": data, "parameters": parameters, "model": model}
    return "\n".join(f"{name} {{ {' '.join(lines)} }}" for name, lines in blocks.items())


def regression(family, rows, width, *groups):
    """With an intercept for each level of each of the crossed `groups`."""
    rng = np.random.default_rng(rows + width)
    likelihood, simulate, observe = FAMILIES[family]
    data = {"X": (rng.normal(size=(rows, width)) + 0.5 * rng.normal(size=(rows, 1))).round(4)}
    eta = 0.3 + data["X"] @ rng.normal(size=width) * 0.5 / np.sqrt(width)
    names = [f"g{number}" for number in range(len(groups))]
    statements = [f"y ~ {likelihood}", "a ~ Normal(0, 5)", f"b ~ Normal(0, 2, shape={width})"]
    statements += ["eta = a + X @ b" + "".join(f" + u_{name}[{name}]" for name in names)]
    statements += ["s ~ HalfNormal(5)"] * likelihood.endswith(" s)")
    for name, levels in zip(names, groups, strict=True):
        data[name] = rng.integers(levels, size=rows)
        eta += rng.normal(0, 0.6, levels)[data[name]]
        statements += [f"u_{name}[{name}] ~ Normal(0, t_{name})", f"t_{name} ~ HalfNormal(1)"]
    data["y"] = simulate(rng, eta)

    def peer(d, centred):
        eta = pm.Normal("a", 0, 5) + d["X"] @ pm.Normal("b", 0, 2, shape=width)
        for name in names:
            eta += effects(name, d[name], 0, pm.HalfNormal(f"t_{name}", 1), centred)
        observe(eta, d["y"])

    variants = (("diag", False), ("diag", True)) if groups else Workload.variants
    columns = {name: column.tolist() for name, column in data.items()}
    stan = _stan_regression(family, names)
    return Workload({"statements": statements}, columns, peer, stan, family != "robust", variants)


def one_mean():
    y = np.random.default_rng(0).normal(1, 1, 10).tolist()

    def peer(d, _):
        pm.Normal("y", pm.Normal("mu", 0, 5), 1, observed=d["y"])

    model = {"statements": ["y ~ Normal(mu, 1)", "mu ~ Normal(0, 5)"]}
    return Workload(model, {"y": y}, peer, stan_program("one_mean"))


_REFERENCES = [
    (howell_line,),
    (eight_schools, ("diag", False), ("low_rank", False)),
    (kidiq,),
    (poisson,),
    (dugongs,),
    (two_clusters,),
    (wells,),
    (diamonds, ("low_rank", None)),
    (radon, ("diag", False), ("diag", True)),
    (election88, ("diag", False), ("low_rank", False)),
]
_GENERATED = [
    ("logistic", 300, 8),
    ("robust", 500, 3),
    ("normal", 1000, 100),
    ("normal", 400, 2, 20),
    ("poisson", 600, 2, 30),
    ("normal", 100_000, 10),
    ("logistic", 5000, 50),
    ("poisson", 20_000, 5),
    ("overdispersed", 3000, 4),
    ("normal", 20_000, 2, 1995),
    ("normal", 10_000, 2, 400, 40),
    ("logistic", 5000, 3, 100),
    ("poisson", 5000, 2, 500),
]

WORKLOADS = {
    **{entry[0].__name__: partial(reference, *entry) for entry in _REFERENCES if SHARED.exists()},
    "one_mean": one_mean,
    **{"_".join(map(str, entry)): partial(regression, *entry) for entry in _GENERATED},
}
