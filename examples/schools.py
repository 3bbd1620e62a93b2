"""Partial pooling: small schools are pulled furthest to the middle, and gain by it."""

import numpy as np

import bayesd

client = bayesd.Client()
rng = np.random.default_rng(1)
sizes, truth = np.repeat([2, 5, 40], 15), rng.normal(70, 4, 45)
school = np.repeat(np.arange(45), sizes)
model = [
    "score ~ Normal(level[school], sigma)",
    "level[school] ~ Normal(mu, tau)",
    "mu ~ Normal(70, 20)",
    "tau ~ HalfNormal(10)",
    "sigma ~ HalfNormal(20)",
]
fit = client.fit(model, {"school": school, "score": rng.normal(truth[school], 10)}, seed=1)
groups = fit.ask("summary").shrinkage[0]["groups"].values()
raw, pooled, shrinkage = (
    np.array([g[key] for g in groups]) for key in ("raw", "pooled", "shrinkage")
)
errors = [np.sqrt(np.mean((guess - truth) ** 2)) for guess in (raw, pooled)]
print(f"Error of the raw means {errors[0]:.1f}, of the pooled ones {errors[1]:.1f}")
print(f"Shrinkage with 2 pupils {shrinkage[0]:.0%}, with 40 pupils {shrinkage[-1]:.0%}")
assert errors[1] < errors[0]
assert shrinkage[sizes == 2].min() > shrinkage[sizes == 40].max()
