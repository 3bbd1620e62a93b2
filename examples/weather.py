"""Weather as a Markov chain: simulate it, recover its matrix, and find its long-run shares."""

import numpy as np
from client import estimates, fit, get, recovers

known = np.array([[0.7, 0.2, 0.1], [0.3, 0.4, 0.3], [0.2, 0.3, 0.5]])  # Sun, cloud, rain.
simulation = fit([f"day ~ MarkovChain({known.tolist()}, init=0, steps=999)"], chains=1, draws=1)
days = np.array([chains[0][0] for chains in get(f"{simulation}/draws")["draws"].values()], int)

counts = np.zeros((3, 3), int)
np.add.at(counts, (days[:-1], days[1:]), 1)
model = [
    "moves ~ Multinomial(n, P[today])",
    "P[today] ~ Dirichlet([1, 1, 1])",
    "share = stationary(P)",
]
found = estimates(fit(model, {"today": [0, 1, 2], "moves": counts, "n": counts.sum(axis=1)}))
for (today, tomorrow), chance in np.ndenumerate(known):
    assert recovers(found[f"P[{today},{tomorrow}]"], chance)

long_run = np.linalg.matrix_power(known, 100)[0]
for state, name in enumerate(["sun", "cloud", "rain"]):
    print(f"{name}: {found[f'share[{state}]']['mean']:.0%} of days; truly {long_run[state]:.0%}")
    assert recovers(found[f"share[{state}]"], long_run[state])
