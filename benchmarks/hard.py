"""Models that are hard to sample, against the faster peer.

Each has a Stan program. Those that take PyMC only a few lines have those too.
"""

from functools import partial

import numpy as np
import orjson
import pymc as pm

from benchmarks.priors import priors_of, statements_of
from benchmarks.race import Race
from benchmarks.stan_peer import stan_program
from benchmarks.workloads import Workload, effects
from tests.statistical.hard_models import MODELS as SIMULATIONS
from tests.support.environment import SHARED

_ORDERED = pm.distributions.transforms.ordered


def pilots(d, centred):
    mu = sum(
        effects(u, d[group], 10 * pm.Normal(f"mu_{u}"), pm.Uniform(f"sigma_{u}", 0, 100), centred)
        for u, group in (("a", "group"), ("b", "scenario"))
    )
    pm.Normal("y", mu, pm.Uniform("sigma_y", 0, 100), observed=d["y"])


def item_response(d, _):
    theta = effects("theta", d["person"], 0, pm.HalfCauchy("sigma_theta", 2), centred=False)
    log_a = effects("log_a", d["item"], 0, pm.HalfCauchy("sigma_a", 2), centred=False)
    b = effects("b", d["item"], pm.Normal("mu_b", 0, 5), pm.HalfCauchy("sigma_b", 2), centred=True)
    pm.Bernoulli("y", logit_p=np.exp(log_a) * (theta - b), observed=d["y"])


def trend_changes(d, _):
    mu = pm.Normal("m", 0, 5) + pm.Normal("k", 0, 5) * d["t"]
    mu += d["A"] @ pm.Laplace("delta", 0, 0.05, shape=25)
    mu += d["X"] @ pm.Normal("beta", 0, 10, shape=34)
    pm.Normal("y", mu, pm.HalfNormal("sigma", 0.5), observed=d["y"])


def _observe(d, mu):
    pm.Normal("y", mu, pm.HalfNormal("sigma", 2), observed=d["y"])


def lasso(d, _):
    b = pm.Laplace("b", 0, pm.HalfCauchy("tau", 1), shape=50)
    _observe(d, pm.Normal("a", 0, 5) + d["X"] @ b)


def horseshoe_100(d, _):
    scale = pm.HalfCauchy("tau", 1) * pm.HalfCauchy("local", 1, shape=100)
    b = pm.Deterministic("b", scale * pm.Normal("z", shape=100))
    _observe(d, pm.Normal("a", 0, 5) + d["X"] @ b)


def student_effects(d, _):
    nu, a = pm.Gamma("nu", 2, 0.1), pm.Normal("a", 0, 5)
    level = pm.StudentT("level", nu, mu=a, sigma=pm.HalfNormal("tau", 1), shape=60)
    _observe(d, level[d["g"]] + pm.Normal("b", 0, 2) * d["x"])


def gamma_effects(d, _):
    k = pm.LogNormal("k", 1, 1.5)
    rate = np.exp(pm.Normal("a", 0, 5) + pm.Normal("b", 0, 2) * d["x"])
    pm.Poisson("y", pm.Gamma("u", k, k, shape=100)[d["g"]] * rate, observed=d["y"])


def five_clusters(d, _):
    mu = pm.Normal("mu", 0, 10, shape=5, transform=_ORDERED, initval=np.linspace(-8, 8, 5))
    sigma = pm.LogNormal("sigma", 0, 0.5, shape=5)
    pm.NormalMixture("y", pm.Dirichlet("w", np.full(5, 2)), mu, sigma, observed=d["y"])


def labelled_mixture(d, _):
    mu, w = pm.Normal("mu", 0, 5, shape=2, transform=_ORDERED, initval=[-1, 1]), pm.Beta("w", 2, 2)
    pm.NormalMixture("y", [1 - w, w], mu, pm.HalfNormal("sigma", 2), observed=d["y"])


def change_point(d, _):
    bend = pm.Normal("change", 0, 2) * pm.math.maximum(d["x"] - pm.Uniform("point", 0, 10), 0)
    _observe(d, pm.Normal("a", 0, 5) + pm.Normal("b", 0, 2) * d["x"] + bend)


def two_groups(d, centred):
    tau = pm.LogNormal("tau", 0, 5)
    _observe(d, effects("theta", d["g"], pm.Normal("mu", 0, 10), tau, centred))


def eight_groups(d, centred):
    tau = pm.InverseGamma("tau", 0.001, 0.001, initval=1)
    _observe(d, effects("theta", d["g"], pm.Normal("mu", 0, 10), tau, centred))


_DIAGONAL, _NON_CENTRED = (("diag", None),), (("diag", False), ("low_rank", False))
_IN_PYMC = {
    model.__name__: {"pymc": model, "variants": variants}
    for model, variants in (
        (pilots, _NON_CENTRED),
        (item_response, _DIAGONAL),
        (trend_changes, (("low_rank", None),)),
        (lasso, Workload.variants),
        (horseshoe_100, _DIAGONAL),
        (student_effects, _DIAGONAL),
        (gamma_effects, Workload.variants),
        (five_clusters, _DIAGONAL),
        (labelled_mixture, _DIAGONAL),
        (change_point, Workload.variants),
        (two_groups, _NON_CENTRED),
        (eight_groups, _NON_CENTRED),
    )
}
_LINEAR = {"distant_age", "null_slope", "one_row_groups", "many_counts", "crossed_million"}
# Of the cases in ../shared/hard, `arma` needs statements about time, which the language lacks.
_CASES = "pilots two_processes horseshoe city_map item_response trend_changes recapture"


def _case(name):
    case = orjson.loads((SHARED / "hard" / f"{name}.json").read_bytes())
    data = orjson.loads((SHARED / "data" / case["data_file"]).read_bytes())
    return Workload(case["request"]["model"], data, stan=case["stan"], **_IN_PYMC.get(name, {}))


def _simulated(name):
    made = SIMULATIONS[name]()
    stan = stan_program(name, priors_of(statements_of(made.model, made.data)))
    options = {"stan": stan, "is_linear": name in _LINEAR, **_IN_PYMC.get(name, {})}
    return Workload(made.model, made.data, **options)


MODELS = {
    **{name: partial(_case, name) for name in _CASES.split() if SHARED.exists()},
    **{name: partial(_simulated, name) for name in SIMULATIONS},
}


def compare(client, names, repeats):
    race = Race("Hard models", client, repeats)
    for name in MODELS:
        if not names or name in names:
            for run in race.add(name, MODELS[name]())[0]:
                client.delete(run.result)
    return [race]
