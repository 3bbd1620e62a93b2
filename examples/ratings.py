"""Team ratings from scores, and the chance that the home side wins its next match."""

from itertools import permutations

import numpy as np
from checks import recovers
from scipy import stats

import bayesd

client = bayesd.Client()
rng = np.random.default_rng(1)
teams, strength = np.array(list("ABCDEFGH")), np.linspace(0.5, -0.5, 8)
home, away = np.array(list(permutations(range(8), 2)) * 4).T
gap = strength[home] - strength[away]
data = {"home": teams[home], "away": teams[away]}
data |= {"scored": rng.poisson(np.exp(0.4 + gap)), "conceded": rng.poisson(np.exp(0.1 - gap))}
fit = client.fit(
    [
        "scored ~ Poisson(exp(base + advantage + rating[home] - rating[away]))",
        "conceded ~ Poisson(exp(base + rating[away] - rating[home]))",
        "rating[home] ~ Normal(0, 0.5)",
        "base ~ Normal(0, 1)",
        "advantage ~ Normal(0, 0.5)",
    ],
    data,
    seed=1,
)
found = fit.summary()
assert recovers(found.loc["advantage"], 0.3)
assert np.corrcoef(found["mean"].filter(like="rating["), strength)[0, 1] > 0.9

for first, second in ((1, 6), (6, 1)):
    match = {"home": teams[first], "away": teams[second]}
    [chance] = fit.query("sum(scored > conceded)", match)["mean"]
    lead = strength[first] - strength[second]
    truth = stats.skellam(np.exp(0.4 + lead), np.exp(0.1 - lead)).sf(0)
    print(f"{match['home']} beats {match['away']} at home: {chance:.0%}; truly {truth:.0%}")
    assert abs(chance - truth) < 0.1
