"""Weather as a Markov chain: simulate it, recover its matrix, and find its long-run shares."""

import numpy as np
from checks import recovers

import bayesd

client = bayesd.Client()
known = np.array([[0.7, 0.2, 0.1], [0.3, 0.4, 0.3], [0.2, 0.3, 0.5]])  # Sun, cloud, rain.
chain = f"day ~ MarkovChain({known.tolist()}, init=0, steps=999)"
simulation = client.fit([chain], chains=1, draws=1, seed=1)
days = simulation.draws().iloc[0].to_numpy(int)

counts = np.zeros((3, 3), int)
np.add.at(counts, (days[:-1], days[1:]), 1)
model = [
    "moves ~ Multinomial(n, P[today])",
    "P[today] ~ Dirichlet([1, 1, 1])",
    "share = stationary(P)",
]
data = {"today": [0, 1, 2], "moves": counts, "n": counts.sum(axis=1)}
found = client.fit(model, data, seed=1).summary()
for (today, tomorrow), chance in np.ndenumerate(known):
    assert recovers(found.loc[f"P[{today},{tomorrow}]"], chance)

long_run = np.linalg.matrix_power(known, 100)[0]
for state, name in enumerate(["sun", "cloud", "rain"]):
    print(f"{name}: {found['mean'][f'share[{state}]']:.0%} of days; truly {long_run[state]:.0%}")
    assert recovers(found.loc[f"share[{state}]"], long_run[state])
