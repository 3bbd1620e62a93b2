"""In which year did the accident rate fall? A discrete parameter, by `auto` and by Gibbs."""

import numpy as np
from checks import recovers

import bayesd

client = bayesd.Client()
year = np.arange(1950, 2020)
data = {"year": year, "accidents": np.random.default_rng(1).poisson(np.where(year < 1985, 5, 1.5))}
model = [
    "accidents ~ Poisson(where(year < change, before, after))",
    "change ~ DiscreteUniform(1951, 2019)",
    "before ~ Exponential(0.2)",
    "after ~ Exponential(0.2)",
]
for method in ("auto", "gibbs"):
    fit = client.fit(model, data, method=method, seed=1)
    found, [near] = fit.summary(), fit.query("abs(change - 1985) <= 3")["mean"]
    print(f"{method}: {found['median']['change']:.0f}; P(within 3 years of 1985) = {near:.2f}")
    assert near > 0.8
    assert recovers(found.loc["before"], 5)
    assert recovers(found.loc["after"], 1.5)
