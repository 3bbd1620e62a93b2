"""Empirical Bayes finds about the same effects as full Bayes, but is too sure of them."""

import numpy as np
from client import estimates, fit, warnings

rng = np.random.default_rng(1)
data = {"clinic": np.arange(10), "score": rng.normal(rng.normal(50, 5, 10), 2)}
model = [
    "score ~ Normal(effect[clinic], 2)",
    "effect[clinic] ~ Normal(mu, tau)",
    "mu ~ Normal(50, 20)",
    "tau ~ HalfNormal(10)",
]
plugged_in = fit(model, data, method="empirical_bayes", draws=5000)
empirical, full = estimates(plugged_in), estimates(fit(model, data, draws=5000))
names = [f"effect[{clinic}]" for clinic in data["clinic"]]
sds = [np.mean([found[name]["sd"] for name in names]) for found in (empirical, full)]
print(f"tau: {empirical['tau']['mean']:.1f} plugged in, {full['tau']['mean']:.1f} on average")
print(f"An effect's sd: {sds[0]:.2f} against {sds[1]:.2f}")

assert "approximation" in warnings(plugged_in)
assert all(abs(empirical[n]["mean"] - full[n]["mean"]) < 0.5 * full[n]["sd"] for n in names)
assert sds[0] < sds[1]
