"""A survey that reached too few of the young, post-stratified by each age group's true size."""

import numpy as np

import bayesd

client = bayesd.Client()
ages = ["18-29", "30-44", "45-59", "60-74", "75+"]
support = np.array([0.7, 0.6, 0.45, 0.35, 0.3])
people, asked = np.array([25, 28, 22, 17, 8]), np.array([60, 140, 400, 800, 600])
yes = np.random.default_rng(1).binomial(asked, support)
model = [
    "yes ~ Binomial(asked, logit_p=effect[age])",
    "effect[age] ~ Normal(mu, tau)",
    "mu ~ Normal(0, 1.5)",
    "tau ~ HalfNormal(1)",
]
fit = client.fit(model, {"age": ages, "asked": asked, "yes": yes}, seed=1)
census = {"age": ages, "asked": 1, "people": people}
[total] = fit.predict(census, aggregate={"weights": "people"}).itertuples()

truth, raw = np.average(support, weights=people), yes.sum() / asked.sum()
print(f"Raw {raw:.0%}; post-stratified {total.expected_mean:.0%}; truly {truth:.0%}")
assert abs(total.expected_mean - truth) < 3.5 * total.expected_sd
assert raw < total.expected_lower - 0.05
