"""Linear, quadratic and cubic fits to a parabola, under WAIC, LOO and k-fold cross-validation."""

import numpy as np

import bayesd

client = bayesd.Client()
rng = np.random.default_rng(1)
x = rng.uniform(-2, 2, 80)
data = {"x": x, "y": 1 + x - 0.8 * x**2 + rng.normal(0, 0.6, 80)}
fits = []
for degree, name in enumerate(["linear", "quadratic", "cubic"], 1):
    curve = " + ".join(f"b[{power}] * x ^ {power}" for power in range(degree + 1))
    priors = [f"b ~ Normal(0, 2, shape={degree + 1})", "sigma ~ HalfNormal(2)"]
    fits.append(client.fit([f"y ~ Normal({curve}, sigma)", *priors], data, name=name, seed=1))

for criterion in ("waic", "loo", "kfold"):
    ranking = client.compare(*fits, criterion=criterion)
    print(criterion, ranking.set_index("name").elpd_diff.round(1).to_dict())
    _, second, last = ranking.itertuples()
    # The line is clearly worst. The cubic's spare term costs too little to tell.
    assert last.name == "linear"
    assert -last.elpd_diff > 3 * last.dse
    assert -second.elpd_diff < 4
