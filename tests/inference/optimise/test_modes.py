"""The search for modes, where a spike or a vague prior could mislead it."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from tests.support.fitting import draws_of, fit_of, routes_of


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("spike", [1e-2, 1e-4])
def test_a_wide_mode_does_not_swallow_a_spike_within_it(spike, seed):
    prior = f"b ~ Mixture([0.5, 0.5], [Normal(0, {spike}), Normal(0, 20)])"
    fit = fit_of(["y ~ Normal(b, 10)", prior], {"y": [8]}, seed=seed)
    narrow, wide = stats.norm.pdf(8, 0, [10, np.hypot(10, 20)])
    found = (np.abs(draws_of(fit, "b")) < 5 * spike).mean()
    assert fit.converged
    assert abs(found - narrow / (narrow + wide)) < 4.5 * 0.5 / np.sqrt(1000)


@pytest.mark.parametrize("seed", range(4))
def test_a_steep_logistic_regression_under_vague_priors_takes_the_quick_route(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 100, 200)
    model = ["y ~ Bernoulli(logit_p=a + b * x)", "a ~ Normal(0, 100)", "b ~ Normal(0, 100)"]
    fit = fit_of(model, {"x": x, "y": rng.binomial(1, expit(0.4 * (x - 50)))})
    assert fit.converged
    assert len(routes_of(fit)) == 1


def test_a_vague_precision_of_groups_keeps_the_normal_approximation():
    rng, g = np.random.default_rng(1), np.arange(600) % 30
    model = ["y ~ Poisson(exp(m + u[g]))", "u[g] ~ Normal(0, tau=q)", "q ~ Gamma(0.001, 0.001)"]
    data = {"y": rng.poisson(np.exp(rng.normal(size=30)[g])), "g": g}
    fit = fit_of([*model, "m ~ Normal(0, 1000)"], data)
    assert fit.converged
    assert len(routes_of(fit)) == 1
