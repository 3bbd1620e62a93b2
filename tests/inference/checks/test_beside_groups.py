"""Group effects hide no second mode and no shelf of the other parameters."""

import numpy as np
import pytest
from scipy import stats

from tests.support.fitting import LIMIT, assert_posterior, codes_of, draws_of, fit_of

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


@pytest.mark.parametrize("init", [None, {"mean_in": -1.6, "mean_out": 0.3}])
def test_two_rates_that_can_swap_are_not_fitted_one_way_round(init):
    rng = np.random.default_rng(0)
    t, person = np.tile([0.25, 0.5, 1, 2, 3.5, 5, 7, 9, 12, 24], 12), np.repeat(np.arange(12), 10)
    fast, slow = (rate * rng.lognormal(0, 0.2, 12)[person] for rate in (1.4, 0.2))
    y = rng.lognormal(np.log(10 * (np.exp(-slow * t) - np.exp(-fast * t)) / (fast - slow)), 0.1)
    model = ["y ~ LogNormal(log(10 * (exp(-k_out * t) - exp(-k_in * t)) / (k_in - k_out)), 0.1)"]
    for way in ("in", "out"):
        model += [f"k_{way} = exp(log_{way}[id])", f"log_{way}[id] ~ Normal(mean_{way}, sd_{way})"]
        model += [f"mean_{way} ~ Normal(-0.5, 1)", f"sd_{way} ~ HalfNormal(0.5)"]
    fit = fit_of([*model, "gap = mean_in - mean_out"], {"y": y, "t": t, "id": person}, init=init)
    assert_halved_or_flagged(fit, "gap")


def test_clusters_that_can_swap_are_not_fitted_one_way_round():
    model = ["y ~ Mixture([w, 1 - w], [Normal(a + u[g], 1), Normal(b + u[g], 1)])", "gap = a - b"]
    model += ["w ~ Beta(2, 2)", "a ~ Normal(1, 3)", "b ~ Normal(1, 3)"]
    model += ["u[g] ~ Normal(0, s)", "s ~ HalfNormal(0.3)"]
    assert_halved_or_flagged(fit_of(model, {"y": 6 * (TIMES > 2) + NOISE, "g": GROUP}), "gap")


@pytest.mark.parametrize(
    "model",
    [
        ["y ~ Poisson(exp(b[g]))", "b[g] ~ Flat()"],
        ["y ~ NegativeBinomial(mu=3, alpha=shape[g])", "shape[g] ~ HalfFlat()"],
        [
            "y ~ Poisson(exp(1 + z[g] * exp(log_sd[g])))",
            "z[g] ~ Normal(0, 1)",
            "log_sd[g] ~ Flat()",
        ],
    ],
)
def test_one_endless_entry_among_many_makes_the_posterior_improper(model):
    g = np.arange(450) % 45
    y = np.random.default_rng(0).poisson(3, 450) * (g != 3)
    assert "improper" in codes_of(fit_of(model, {"y": y, "g": g}))


def test_many_flat_entries_that_the_data_bound_are_proper():
    g = np.arange(900) % 45
    y = np.random.default_rng(0).poisson(3, 900)
    fit = fit_of(["y ~ Poisson(exp(b[g]))", "b[g] ~ Flat()"], {"y": y, "g": g}, route="hamiltonian")
    assert fit.converged
    assert_posterior(fit, "b[0]", stats.loggamma(y[g == 0].sum(), loc=-np.log(20)))
