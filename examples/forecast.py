"""Daily sales: a forecast of four weeks, and how such forecasts would have fared in the past."""

import numpy as np
import pandas as pd
from checks import recovers
from scipy import signal

import bayesd

client = bayesd.Client()
rng = np.random.default_rng(1)
days = pd.DataFrame({"date": pd.date_range("2024-01-01", periods=328)})
days["holiday"] = rng.random(len(days)) < 0.04
growth = 0.05 * days.index + 0.1 * np.maximum(days.index - 180, 0)
errors = signal.lfilter([1], [1, -0.6], rng.normal(0, 3, len(days)))
days["sales"] = 200 + growth + 15 * (days.date.dt.day_of_week >= 5) - 30 * days.holiday + errors
past, future = days[:-28], days[-28:]

formula = 'sales ~ trend(date) + season(date, period="week") + holiday + ar(date)'
fit = client.fit(formula, past, seed=1)
assert recovers(fit.summary().loc["holiday"], -30)

calendar = future[["date", "holiday"]]
forecast = fit.forecast(calendar)
held = future.sales.between(forecast.predictive_lower, forecast.predictive_upper).mean()
total = fit.forecast(calendar, aggregate={"stat": "sum"}).iloc[0]
print(f"{held:.0%} of the next days lay inside their 95% intervals")
print(f"four weeks: {total.predictive_lower:,.0f} to {total.predictive_upper:,.0f}")
assert held > 0.8
assert abs(future.sales.sum() - total.predictive_mean) < 3.5 * total.predictive_sd

tested = fit.backtest(14, k=3)
print(tested.by_horizon.loc[[1, 7, 14]].round(2))
assert tested.converged and tested.coverage > 0.8
assert tested.mae < past.sales.diff().abs().mean()  # Better than to know the day before.
