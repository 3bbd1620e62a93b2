"""A normal mean and spread. With weak priors, the mean's interval is Student's."""

import numpy as np
from checks import agrees, recovers
from scipy import stats

import bayesd

client = bayesd.Client()
heights = np.random.default_rng(1).normal(170, 8, 200)
model = ["height ~ Normal(mu, sigma)", "mu ~ Normal(170, 100)", "sigma ~ Uniform(0, 50)"]
found = client.fit(model, {"height": heights}, seed=1).summary()
mu, sigma = found.loc["mu"], found.loc["sigma"]
print(
    f"Mean {mu['lower']:.1f} to {mu['upper']:.1f}; sd {sigma['lower']:.1f} to {sigma['upper']:.1f}"
)

low, high = stats.ttest_1samp(heights, 0).confidence_interval()
assert agrees(mu, heights.mean())
assert np.isclose(mu["upper"] - mu["lower"], high - low, rtol=0.08)
assert recovers(sigma, 8)
