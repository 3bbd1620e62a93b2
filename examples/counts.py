"""A posterior predictive check rejects a normal model for counts, and accepts a Poisson one."""

import numpy as np

import bayesd

client = bayesd.Client()
data = {"calls": np.random.default_rng(1).poisson(1.2, 300)}


def p_values(model):
    statistics = client.fit(model, data, seed=1).ppc(draws=500).statistics["calls"]
    found = {name: statistic["p_value"] for name, statistic in statistics.items()}
    print(model[0], {name: round(p, 2) for name, p in found.items()})
    return found


normal = p_values(["calls ~ Normal(mu, sigma)", "mu ~ Normal(0, 5)", "sigma ~ HalfNormal(5)"])
poisson = p_values(["calls ~ Poisson(rate)", "rate ~ Gamma(1, 0.2)"])
# The normal model gets the mean right, but makes negative counts, no zeros and no skew.
assert 0.05 < normal["mean"] < 0.95
assert max(normal["min"], normal["zeros"], normal["skewness"]) < 0.01
assert all(0.01 < p < 0.99 for p in poisson.values())
