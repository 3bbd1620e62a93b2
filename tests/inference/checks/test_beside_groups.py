"""Group effects hide no second mode and no shelf of the other parameters."""

import numpy as np
import pytest
from scipy import stats

from tests.support.fitting import LIMIT, codes_of, draws_of, fit_of

NOISE = np.random.default_rng(0).normal(size=200)
TIMES, GROUP = np.linspace(0, 5, 200), np.arange(200) % 8


def assert_halved_or_flagged(fit, name):
    if fit.converged:
        assert np.mean(draws_of(fit, name) > 0) == pytest.approx(0.5, abs=LIMIT * 0.5 / 400**0.5)
    else:
        assert "multimodal" in codes_of(fit)


@pytest.mark.parametrize("seed", [1, 2])
def test_a_curve_with_a_mirror_image_is_not_fitted_at_one_of_them(seed):
    model = ["y ~ Normal(d * tanh(a + u[g] + b * t), 0.1)", *(f"{n} ~ Normal(0, 3)" for n in "abd")]
    model += ["u[g] ~ Normal(0, s)", "s ~ HalfNormal(0.02)"]
    data = {"t": TIMES, "g": GROUP, "y": 2 * np.tanh(TIMES - 2) + 0.1 * NOISE}
    assert_halved_or_flagged(fit_of(model, data, seed=seed), "d")


@pytest.mark.parametrize("seed", [1, 2])
def test_a_frequency_and_its_alias_are_not_fitted_at_one_of_them(seed):
    """At these times, a frequency of 29.5 with the opposite amplitude gives the same wave."""
    model = ["y ~ Poisson(exp(b * sin(w * t) + u[g]))", "b ~ Normal(0, 2)", "w ~ Uniform(0, 40)"]
    model += ["u[g] ~ Normal(0, s)", "s ~ HalfNormal(1)"]
    y = np.random.default_rng(0).poisson(np.exp(np.sin(33 * 4 * TIMES)))
    assert_halved_or_flagged(fit_of(model, {"t": 4 * TIMES, "g": GROUP, "y": y}, seed=seed), "b")


@pytest.mark.parametrize("seed", [1, 2])
def test_a_shelf_of_the_scale_of_counts_is_not_missed(seed):
    """By quadrature, 4% of the mass has a scale under 0.018, and much of that underflows."""
    g = np.arange(96) % 12
    y = np.random.default_rng(1).poisson(np.exp(1 + 0.35 * stats.zscore(NOISE[:12])[g]))
    model = ["y ~ Poisson(exp(a + u[g]))", "u[g] ~ Normal(0, t)", "a ~ Normal(0, 5)"]
    fit = fit_of([*model, "t ~ Gamma(0.001, 0.001)"], {"y": y, "g": g}, seed=seed)
    assert not fit.converged or np.mean(draws_of(fit, "t") < 0.018) > 0.01
