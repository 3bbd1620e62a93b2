"""Flat, ridge and lasso priors on two predictors that say nearly the same, and one that is idle."""

import numpy as np
from checks import recovers

import bayesd

client = bayesd.Client()
rng = np.random.default_rng(1)
X = rng.normal(size=(50, 3))
X[:, 1] = X[:, 0] + rng.normal(0, 0.02, 50)
data = {"X": X, "y": X @ [1, 1, 0] + rng.normal(size=50)}
priors = {"flat": "Flat(", "ridge": "Normal(0, 1, ", "lasso": "Laplace(0, 0.2, "}
models = {k: ["y ~ Normal(X @ b, 1)", f"b ~ {prior}shape=3)"] for k, prior in priors.items()}

sds = {}
for name, model in models.items():
    fit = client.fit(model, data, seed=1)
    sds[name], total = fit.summary()["sd"]["b[0]"], fit.query("b[0] + b[1]").iloc[0]
    print(f"{name}: the sd of b[0] is {sds[name]:.2f}, and b[0] + b[1] is {total['mean']:.2f}")
    assert recovers(total, 2)
assert sds["flat"] > 5 * max(sds["ridge"], sds["lasso"])

# A normal prior is ridge regression, and a Laplace prior's mode has exact zeros.
exact = client.fit(models["ridge"], data, method="exact", seed=1)
ridge = exact.summary().attrs["details"]["regression"]
penalty = ridge["ridge_penalty"]["b[0]"]
assert np.allclose(ridge["mean"], np.linalg.solve(X.T @ X + penalty * np.eye(3), X.T @ data["y"]))
mode = client.fit(models["lasso"], data, method="map", seed=1).summary()
assert mode["mean"].abs().min() < 1e-6
