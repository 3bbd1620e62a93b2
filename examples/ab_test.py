"""An A/B test: how sure is it that B converts better, and what would a wrong choice cost?"""

import numpy as np
from checks import agrees
from scipy import stats

import bayesd

client = bayesd.Client()
visits = np.array([4000, 4000])
sales = np.random.default_rng(1).binomial(visits, [0.10, 0.125])
fit = client.fit(
    ["sales ~ Binomial(visits, rate[arm])", "rate[arm] ~ Beta(1, 1)"],
    {"arm": ["A", "B"], "visits": visits, "sales": sales},
    seed=1,
)
asked = {
    "wins": 'rate["B"] > rate["A"]',
    "lift": 'rate["B"] / rate["A"] - 1',
    "loss": 'max(rate["A"] - rate["B"], 0)',
}
found = fit.query(asked)
wins, lift, loss = found["mean"]
print(f"P(B is better) = {wins:.3f}; lift {lift:.0%}; expected loss of B {loss:.1e}")

a, b = (stats.beta(1 + won, 1 + n - won) for won, n in zip(sales, visits, strict=True))
assert agrees(found.loc["lift"], b.mean() * (1 + visits[0]) / sales[0] - 1)
assert abs(wins - b.expect(a.cdf, lb=0.05, ub=0.2)) < 0.01
assert wins > 0.95
