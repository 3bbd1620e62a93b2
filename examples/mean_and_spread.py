"""A normal mean and spread. With weak priors, the mean's interval is Student's."""

import numpy as np
from client import agrees, estimates, fit, recovers, width
from scipy import stats

heights = np.random.default_rng(1).normal(170, 8, 200)
model = ["height ~ Normal(mu, sigma)", "mu ~ Normal(170, 100)", "sigma ~ Uniform(0, 50)"]
found = estimates(fit(model, {"height": heights}))
mu, sigma = found["mu"], found["sigma"]
print(
    f"Mean {mu['lower']:.1f} to {mu['upper']:.1f}; sd {sigma['lower']:.1f} to {sigma['upper']:.1f}"
)

low, high = stats.ttest_1samp(heights, 0).confidence_interval()
assert agrees(mu, heights.mean())
assert np.isclose(width(mu), high - low, rtol=0.08)
assert recovers(sigma, 8)
