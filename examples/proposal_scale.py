"""Random-walk Metropolis: how the size and shape of a step move the acceptance rate and the ESS."""

import warnings

import numpy as np

import bayesd

client = bayesd.Client()


def walk(model, scale):
    # Most of these steps are bad ones, on purpose.
    with warnings.catch_warnings(action="ignore", category=bayesd.ResultWarning):
        fit = client.fit(model, method="metropolis", proposal_scale=scale, draws=4000, seed=1)
        diagnostics = fit.diagnostics()
    rate = np.mean(diagnostics.acceptance_rates["all"])
    ess = min(each["ess_bulk"] for each in diagnostics.parameters.values())
    print(f"  step {scale}: accepted {rate:.0%}, ESS {ess:.0f}")
    return rate, ess


print("Two modes, at -3 and 3")
bumps = ["x ~ Flat()", "target += log(exp(-(x + 3) ^ 2 / 2) + exp(-(x - 3) ^ 2 / 2))"]
rates, sizes = zip(*(walk(bumps, scale) for scale in (0.2, 6, 200)), strict=True)
assert rates[0] > rates[1] > rates[2]
# Small steps never cross the valley, and huge ones are nearly all refused.
assert sizes[1] > 3 * max(sizes[0], sizes[2])

print("A normal with a correlation of 0.98")
ridge = ["x ~ MvNormal([0, 0], cov=[[1, 0.98], [0.98, 1]])"]
rates, sizes = zip(*(walk(ridge, scale) for scale in (0.05, 1, 20)), strict=True)
assert rates[0] > rates[1] > rates[2]
assert sizes[1] > max(sizes[0], sizes[2])
# No round step does as well as one of the target's own shape.
_, shaped = walk(ridge, {"vars": ["x"], "cov": [[2.8, 2.744], [2.744, 2.8]]})
assert shaped > 3 * sizes[1]
