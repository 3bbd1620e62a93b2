"""A line against least squares, with the interval for the mean and that for a new case."""

import numpy as np
import pandas as pd
from checks import agrees

import bayesd

client = bayesd.Client()
rng = np.random.default_rng(1)
x = rng.uniform(0, 10, 60)
data = {"x": x, "y": 2 + 0.5 * x + rng.normal(0, 1, 60)}
model = ["y ~ Normal(a + b * x, sigma)", "a ~ Flat()", "b ~ Flat()", "sigma ~ HalfNormal(5)"]
slope, intercept = np.polyfit(x, data["y"], 1)

fit = client.fit(model, data, seed=1)
found = fit.summary()
assert agrees(found.loc["a"], intercept)
assert agrees(found.loc["b"], slope)
assert np.isclose(client.fit(model, data, method="mle", seed=1).summary()["mean"]["b"], slope)

# A named index is a column too, and the predictions come back under it.
rows = fit.predict(pd.DataFrame(index=pd.Index([0, 2.5, 5, 7.5, 10], name="x")))
print(rows.filter(regex="expected_mean|lower|upper").round(2))
assert (rows.predictive_lower < rows.expected_lower).all()
assert (rows.expected_upper < rows.predictive_upper).all()
# The line is best known in the middle of the data.
assert (rows.expected_upper - rows.expected_lower).idxmin() == 5
