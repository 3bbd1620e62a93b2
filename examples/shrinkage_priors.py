"""Flat, ridge and lasso priors on two predictors that say nearly the same, and one that is idle."""

import numpy as np
from client import estimates, fit, get, query, recovers

rng = np.random.default_rng(1)
X = rng.normal(size=(50, 3))
X[:, 1] = X[:, 0] + rng.normal(0, 0.02, 50)
data = {"X": X, "y": X @ [1, 1, 0] + rng.normal(size=50)}
priors = {"flat": "Flat(", "ridge": "Normal(0, 1, ", "lasso": "Laplace(0, 0.2, "}
models = {k: ["y ~ Normal(X @ b, 1)", f"b ~ {prior}shape=3)"] for k, prior in priors.items()}

sds = {}
for name, model in models.items():
    job = fit(model, data)
    sds[name], total = estimates(job)["b[0]"]["sd"], query(job, "b[0] + b[1]")
    print(f"{name}: the sd of b[0] is {sds[name]:.2f}, and b[0] + b[1] is {total['mean']:.2f}")
    assert recovers(total, 2)
assert sds["flat"] > 5 * max(sds["ridge"], sds["lasso"])

# A normal prior is ridge regression, and a Laplace prior's mode has exact zeros.
ridge = get(f"{fit(models['ridge'], data, method='exact')}/summary")["details"]["regression"]
penalty = ridge["ridge_penalty"]["b[0]"]
assert np.allclose(ridge["mean"], np.linalg.solve(X.T @ X + penalty * np.eye(3), X.T @ data["y"]))
mode = estimates(fit(models["lasso"], data, method="map"))
assert min(abs(coefficient["mean"]) for coefficient in mode.values()) < 1e-6
