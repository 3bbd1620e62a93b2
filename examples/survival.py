"""Survival times with censoring. To take those still alive for dead would shorten every life."""

import numpy as np
from checks import recovers

import bayesd

client = bayesd.Client()
rng = np.random.default_rng(1)
life, follow_up = 10 * rng.weibull(1.5, 300), rng.uniform(2, 14, 300)
data = {"years": np.minimum(life, follow_up), "died": life <= follow_up}
priors = ["shape ~ LogNormal(0, 1)", "scale ~ LogNormal(2, 1)"]

censored = ["years ~ Censored(Weibull(shape, scale), right=not died)", *priors]
fit = client.fit(censored, data, seed=1)
found = fit.summary()
naive = client.fit(["years ~ Weibull(shape, scale)", *priors], data, seed=1).summary()
alive = fit.query("exp(-(5 / scale) ^ shape)").iloc[0]
print(f"Scale {found['mean']['scale']:.1f}; without censoring {naive['mean']['scale']:.1f}")
print(f"Alive after 5 years: {alive['lower']:.0%} to {alive['upper']:.0%}")

assert recovers(found.loc["shape"], 1.5)
assert recovers(found.loc["scale"], 10)
assert recovers(alive, np.exp(-(0.5**1.5)))
assert not recovers(naive.loc["scale"], 10)
