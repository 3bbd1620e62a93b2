"""A coin, and 3 defects in 20 parts: the draws against the exact Beta posterior."""

import numpy as np
from checks import agrees
from scipy import stats

import bayesd

client = bayesd.Client()
tosses = np.random.default_rng(1).random(100) < 0.6
coin = client.fit(["heads ~ Bernoulli(p)", "p ~ Beta(1, 1)"], {"heads": tosses}, seed=1)
p, exact = coin.summary().loc["p"], stats.beta(1 + tosses.sum(), 1 + (~tosses).sum())
print(f"Chance of heads: {p['mean']:.3f}; exactly {exact.mean():.3f}")
assert agrees(p, exact.mean())

model = ["defects ~ Binomial(parts, rate)", "rate ~ Beta(1, 1)"]
parts = client.fit(model, {"defects": 3, "parts": 20}, method="exact", seed=1)
summary = parts.summary(interval="eti")
rate, formula = summary.loc["rate"], summary.attrs["details"]["closed_form"]["rate"]
print(f"Defect rate: {rate['lower']:.3f} to {rate['upper']:.3f}, from {formula}")
assert formula == {"family": "Beta", "parameters": {"alpha": 4, "beta": 18}}
assert np.allclose(stats.beta(4, 18).cdf([rate["lower"], rate["upper"]]), [0.025, 0.975], atol=0.01)
