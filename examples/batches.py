"""A conjugate regression, updated batch by batch, ends where one fit of all the rows does."""

import numpy as np

import bayesd

client = bayesd.Client()
rng = np.random.default_rng(1)
x = rng.normal(size=90)
y = 1 - 2 * x + rng.normal(0, 0.5, 90)
model = ["y ~ Normal(a + b * x, 0.5)", "a ~ Normal(0, 2)", "b ~ Normal(0, 2)"]


def closed_form(fit):
    return fit.summary().attrs["details"]["regression"]


fit = client.fit(model, {"x": x[:30], "y": y[:30]}, method="exact", seed=1)
for batch in (slice(30, 60), slice(60, 90)):
    before = closed_form(fit)["covariance"][1][1]
    fit = fit.update({"x": x[batch], "y": y[batch]})
    after = closed_form(fit)["covariance"][1][1]
    print(f"The slope's sd falls from {before**0.5:.3f} to {after**0.5:.3f}")
    assert after < before

at_once = closed_form(client.fit(model, {"x": x, "y": y}, method="exact", seed=1))
for moment in ("mean", "covariance"):
    assert np.allclose(closed_form(fit)[moment], at_once[moment], rtol=1e-9, atol=0)
