"""Experiments nested in laboratories: those of one laboratory are not independent evidence."""

import numpy as np
from checks import recovers

import bayesd

client = bayesd.Client()
rng = np.random.default_rng(1)
lab = np.repeat(np.arange(10), 6)
se = rng.uniform(0.1, 0.3, 60)
measured = rng.normal(rng.normal(rng.normal(2, 1, 10)[lab], 0.3), se)
data = {"lab": lab, "experiment": np.arange(60), "measured": measured, "se": se}
shared = [
    "measured ~ Normal(theta[experiment], se)",
    "mu ~ Normal(0, 10)",
    "within ~ HalfNormal(2)",
]
levels = [
    "theta[experiment] ~ Normal(level[lab], within)",
    "level[lab] ~ Normal(mu, between)",
    "between ~ HalfNormal(2)",
]
nested = client.fit(levels + shared, data, seed=1).summary()
naive = client.fit(["theta[experiment] ~ Normal(mu, within)", *shared], data, seed=1).summary()
print(f"The sd of the overall effect: {nested['sd']['mu']:.2f}; naively {naive['sd']['mu']:.2f}")

for name, truth in {"mu": 2, "between": 1, "within": 0.3}.items():
    assert recovers(nested.loc[name], truth)
assert nested["sd"]["mu"] > 1.5 * naive["sd"]["mu"]
