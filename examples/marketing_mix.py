"""A marketing mix: advertising lingers, and television's returns diminish."""

import numpy as np
import pandas as pd
from checks import recovers
from scipy import signal

import bayesd

client = bayesd.Client()
rng = np.random.default_rng(1)
weeks = pd.DataFrame({"week": pd.date_range("2022-01-03", periods=156, freq="7D")})
weeks["tv"] = rng.gamma(2, 30, 156) * (rng.random(156) < 0.4)
weeks["search"] = rng.gamma(4, 5, 156)


def stock(spend, decay):
    return signal.lfilter([1], [1, -decay], spend)


by_tv = 120 * stock(weeks.tv, 0.6) / (50 + stock(weeks.tv, 0.6))
by_search = 1.5 * stock(weeks.search, 0.2)
weeks["sales"] = 300 + by_tv + by_search + rng.normal(0, 6, 156)

formula = "sales ~ adstock(tv, saturation=true) + adstock(search)"
fit = client.fit(formula, weeks, time="week", seed=1)
found = fit.summary()
print(found[["mean", "lower", "upper"]].round(2))
for name, truth in {"(tv)_decay": 0.6, "(tv)_half": 50, "(search)_decay": 0.2}.items():
    assert recovers(found.loc[f"adstock{name}"], truth)

# What was sold, less what would have been with no spending on one channel, carry-over included.
for channel, truth in {"tv": by_tv.sum(), "search": by_search.sum()}.items():
    added = fit.query("sum(data.sales - sales)", weeks.assign(**{channel: 0})).iloc[0]
    print(f"{channel}: {added['mean'] / weeks[channel].sum():.2f} of sales for each unit spent")
    assert recovers(added, truth)
