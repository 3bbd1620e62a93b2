"""ADVI against sampling: it finds the means, but is far too sure of correlated parameters."""

import warnings

import numpy as np

import bayesd

client = bayesd.Client()
rng = np.random.default_rng(1)
x = rng.normal(5, 1, 100)
data = {"x": x, "y": 1 + 0.5 * x + rng.normal(size=100)}
model = ["y ~ Normal(a + b * x, 1)", "a ~ Normal(0, 10)", "b ~ Normal(0, 10)"]

sampled = client.fit(model, data, seed=1).summary().loc["b"]
with warnings.catch_warnings(action="ignore", category=bayesd.ConvergenceWarning):
    fit = client.fit(model, data, method="advi", seed=1)
    summary = fit.summary()
approximate = summary.loc["b"]
print(f"Sampling: {sampled['mean']:.3f} ± {sampled['sd']:.3f}")
print(f"ADVI: {approximate['mean']:.3f} ± {approximate['sd']:.3f}")
print(f"Its last ELBO: {summary.attrs['details']['elbo']['values'][-1]:.1f}")

assert abs(approximate["mean"] - sampled["mean"]) < 0.25 * sampled["sd"]
assert approximate["sd"] < 0.4 * sampled["sd"]
# The service notices, and says so.
assert not fit.converged
assert "approximation" in {warning.code for warning in fit.warnings}
