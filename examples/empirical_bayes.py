"""Empirical Bayes finds about the same effects as full Bayes, but is too sure of them."""

import numpy as np

import bayesd

client = bayesd.Client()
rng = np.random.default_rng(1)
data = {"clinic": np.arange(10), "score": rng.normal(rng.normal(50, 5, 10), 2)}
model = [
    "score ~ Normal(effect[clinic], 2)",
    "effect[clinic] ~ Normal(mu, tau)",
    "mu ~ Normal(50, 20)",
    "tau ~ HalfNormal(10)",
]
plugged_in = client.fit(model, data, method="empirical_bayes", draws=5000, seed=1)
empirical, full = plugged_in.summary(), client.fit(model, data, draws=5000, seed=1).summary()
names = [f"effect[{clinic}]" for clinic in data["clinic"]]
sds = [found["sd"][names].mean() for found in (empirical, full)]
print(f"tau: {empirical['mean']['tau']:.1f} plugged in, {full['mean']['tau']:.1f} on average")
print(f"An effect's sd: {sds[0]:.2f} against {sds[1]:.2f}")

assert "approximation" in {warning.code for warning in plugged_in.warnings}
assert (abs(empirical["mean"] - full["mean"]) / full["sd"])[names].max() < 0.5
assert sds[0] < sds[1]
