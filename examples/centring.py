"""Centring a predictor unties the intercept from the slope. Nothing unties the terms of a sum."""

import numpy as np
from checks import recovers

import bayesd

client = bayesd.Client()
rng = np.random.default_rng(1)
weight = rng.normal(60, 6, 100)
data = {"weight": weight, "height": 115 + 0.9 * weight + rng.normal(0, 5, 100)}
priors = ["a ~ Normal(150, 100)", "b ~ Normal(0, 100)", "sigma ~ HalfNormal(10)"]


def fitted(*statements):
    return client.fit([*statements, *priors], data, seed=1)


def codes(fit):
    return {warning.code for warning in fit.warnings}


raw = fitted("height ~ Normal(a + b * weight, sigma)")
centred = fitted("height ~ Normal(a + b * (weight - mean(weight)), sigma)")
before, after = (fit.draws()[["a", "b"]].corr().loc["a", "b"] for fit in (raw, centred))
print(f"Correlation of intercept and slope: {before:.2f} raw, {after:.2f} centred")
assert before < -0.95
assert abs(after) < 0.1
assert "high_correlation" in codes(raw) - codes(centred)

summed = fitted("height ~ Normal(total, sigma)", "total = a + b")
found = summed.summary()
print(f"The sd of a is {found['sd']['a']:.0f}, and that of a + b {found['sd']['total']:.2f}")
assert "not_identified" in codes(summed)
assert found["sd"]["a"] > 50 * found["sd"]["total"]
assert recovers(found.loc["total"], 169)
