"""Centring a predictor unties the intercept from the slope. Nothing unties the terms of a sum."""

import numpy as np
from client import estimates, fit, get, recovers, warnings

rng = np.random.default_rng(1)
weight = rng.normal(60, 6, 100)
data = {"weight": weight, "height": 115 + 0.9 * weight + rng.normal(0, 5, 100)}
priors = ["a ~ Normal(150, 100)", "b ~ Normal(0, 100)", "sigma ~ HalfNormal(10)"]

raw = fit(["height ~ Normal(a + b * weight, sigma)", *priors], data)
centred = fit(["height ~ Normal(a + b * (weight - mean(weight)), sigma)", *priors], data)
before, after = (
    get(f"{job}/diagnostics", vars="a,b")["correlations"][0]["r"] for job in (raw, centred)
)
print(f"Correlation of intercept and slope: {before:.2f} raw, {after:.2f} centred")
assert before < -0.95
assert abs(after) < 0.1
assert "high_correlation" in warnings(raw) - warnings(centred)

summed = fit(["height ~ Normal(total, sigma)", "total = a + b", *priors], data)
found = estimates(summed)
print(f"The sd of a is {found['a']['sd']:.0f}, and that of a + b {found['total']['sd']:.2f}")
assert "not_identified" in warnings(summed)
assert found["a"]["sd"] > 50 * found["total"]["sd"]
assert recovers(found["total"], 169)
