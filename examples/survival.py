"""Survival times with censoring. To take those still alive for dead would shorten every life."""

import numpy as np
from client import estimates, fit, query, recovers

rng = np.random.default_rng(1)
life, follow_up = 10 * rng.weibull(1.5, 300), rng.uniform(2, 14, 300)
data = {"years": np.minimum(life, follow_up), "died": life <= follow_up}
priors = ["shape ~ LogNormal(0, 1)", "scale ~ LogNormal(2, 1)"]

job = fit(["years ~ Censored(Weibull(shape, scale), right=not died)", *priors], data)
found, naive = estimates(job), estimates(fit(["years ~ Weibull(shape, scale)", *priors], data))
alive = query(job, "exp(-(5 / scale) ^ shape)")
print(f"Scale {found['scale']['mean']:.1f}; without censoring {naive['scale']['mean']:.1f}")
print(f"Alive after 5 years: {alive['lower']:.0%} to {alive['upper']:.0%}")

assert recovers(found["shape"], 1.5)
assert recovers(found["scale"], 10)
assert recovers(alive, np.exp(-(0.5**1.5)))
assert not recovers(naive["scale"], 10)
