"""What did a launch add? Regions without it say what sales would have been."""

import numpy as np
import pandas as pd
from scipy import signal

import bayesd

client = bayesd.Client()
rng = np.random.default_rng(1)
north, south, own = signal.lfilter([1], [1, -0.7], rng.normal(0, [[4], [4], [1.5]], (3, 180)))
days = pd.DataFrame({"date": pd.date_range("2024-01-01", periods=180)})
days["north"], days["south"] = 100 + north, 80 + south
launched = days.date >= "2024-05-30"
days["sales"] = 20 + 0.6 * days.north + 0.4 * days.south + own + 5 * launched


def lift(before, after):
    """What was sold, less the forecast of it from the days before and the control regions."""
    fit = client.fit("sales ~ north + south + ar(date)", before, seed=1)
    return fit.query({"lift": "sum(data.sales - sales)"}, after).loc["lift"]


found, truth = lift(days[~launched], days[launched]), 5 * launched.sum()
print(f"the launch added {found.lower:.0f} to {found.upper:.0f}; truly {truth}")
assert found.lower > 0 and abs(found["mean"] - truth) < 3.5 * found.sd

placebo = lift(days[:120], days[120:150])
print(f"a month with no launch: {placebo.lower:.0f} to {placebo.upper:.0f}")
assert abs(placebo["mean"]) < 3.5 * placebo.sd
