"""A line against least squares, with the interval for the mean and that for a new case."""

import numpy as np
from client import agrees, estimates, fit, post, width

rng = np.random.default_rng(1)
x = rng.uniform(0, 10, 60)
data = {"x": x, "y": 2 + 0.5 * x + rng.normal(0, 1, 60)}
model = ["y ~ Normal(a + b * x, sigma)", "a ~ Flat()", "b ~ Flat()", "sigma ~ HalfNormal(5)"]
slope, intercept = np.polyfit(x, data["y"], 1)

job = fit(model, data)
found = estimates(job)
assert agrees(found["a"], intercept)
assert agrees(found["b"], slope)
assert np.isclose(estimates(fit(model, data, method="mle"))["b"]["mean"], slope)

grid = [0, 2.5, 5, 7.5, 10]
rows = post(f"{job}/predict", data={"x": grid})["predictions"]["y"]
for at, row in zip(grid, rows, strict=True):
    mean, case = row["expected"], row["predictive"]
    print(f"x = {at:4}: {mean['mean']:.2f}, widths {width(mean):.2f} and {width(case):.2f}")
    assert case["lower"] < mean["lower"] < mean["upper"] < case["upper"]
# The line is best known in the middle of the data.
assert np.argmin([width(row["expected"]) for row in rows]) == 2
