"""Is there a slope? A Bayes factor for a predictor that matters, and for one that does not."""

import numpy as np
from client import compare, fit, get

rng = np.random.default_rng(1)
dose, noise = rng.normal(size=(2, 100))
data = {"dose": dose, "noise": noise, "y": 0.6 * dose + rng.normal(size=100)}
shared = ["a ~ Normal(0, 1)", "b ~ Normal(0, 1)", "sigma ~ HalfNormal(2)"]
both = fit(["y ~ Normal(a + b * dose + c * noise, sigma)", "c ~ Normal(0, 1)", *shared], data)

real, idle = (get(f"{both}/bayes-factor", parameter=name) for name in ("b", "c"))
print(real["reading"], idle["reading"], sep="\n")
assert real["bf10"] > 100
assert idle["bf10"] < 1

# The same number comes from fitting the null model, and comparing the two evidences.
alone = fit(["y ~ Normal(a + b * dose, sigma)", *shared], data)
best, other = compare({"dose alone": alone, "both": both}, "evidence")
print(f"P({best['label']}) = {best['weight']:.2f}")
assert best["label"] == "dose alone"
assert np.isclose(other["elpd_diff"], idle["log_bf10"], atol=0.02)
