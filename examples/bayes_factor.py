"""Is there a slope? A Bayes factor for a predictor that matters, and for one that does not."""

import numpy as np

import bayesd

client = bayesd.Client()
rng = np.random.default_rng(1)
dose, noise = rng.normal(size=(2, 100))
data = {"dose": dose, "noise": noise, "y": 0.6 * dose + rng.normal(size=100)}
shared = ["a ~ Normal(0, 1)", "b ~ Normal(0, 1)", "sigma ~ HalfNormal(2)"]
full = ["y ~ Normal(a + b * dose + c * noise, sigma)", "c ~ Normal(0, 1)", *shared]
both = client.fit(full, data, name="both", seed=1)

real, idle = both.bayes_factor("b"), both.bayes_factor("c")
print(real.reading, idle.reading, sep="\n")
assert real.bf10 > 100
assert idle.bf10 < 1

# The same number comes from fitting the null model, and comparing the two evidences.
alone = client.fit(["y ~ Normal(a + b * dose, sigma)", *shared], data, name="dose alone", seed=1)
ranking = client.compare(alone, both, criterion="evidence")
print(ranking[["name", "weight"]])
assert ranking.index[0] == alone.id
assert np.isclose(ranking.loc[both.id, "elpd_diff"], idle.log_bf10, atol=0.02)
