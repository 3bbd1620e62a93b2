"""A survey that reached too few of the young, post-stratified by each age group's true size."""

import numpy as np
from client import fit, post, recovers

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
job = fit(model, {"age": ages, "asked": asked, "yes": yes})
census = {"age": ages, "asked": 1, "people": people}
[total] = post(f"{job}/predict", data=census, aggregate={"weights": "people"})["aggregate"]["yes"]

truth, raw, weighted = (
    np.average(support, weights=people),
    yes.sum() / asked.sum(),
    total["expected"],
)
print(f"Raw {raw:.0%}; post-stratified {weighted['mean']:.0%}; truly {truth:.0%}")
assert recovers(weighted, truth)
assert raw < weighted["lower"] - 0.05
