"""Warnings that a prior, and not the data, decides an estimate."""

import numpy as np
import pytest
from scipy.special import expit

from tests.support.fitting import codes_of, fit_of

RNG = np.random.default_rng(0)
X, Z = RNG.normal(size=(2, 300))
G = np.array(["a", "b", "c"])[np.arange(300) % 3]
COIN = RNG.random(300) < 0.4


def named(fit, code):
    return next((w.parameters for w in fit.verdict.warnings if w.code == code), [])


@pytest.mark.parametrize(
    ("formula", "family", "y", "names"),
    [
        ("y ~ x", "bernoulli", X > 0.2, ["Intercept", "x"]),
        ("y ~ g + x", "bernoulli", COIN & (G != "c"), ["g[c]"]),
        ("y ~ g + x", "bernoulli", COIN & (G != "a"), ["Intercept", "g[b]", "g[c]"]),
        ("y ~ g + (1|h)", "bernoulli", COIN | (G == "b"), ["g[b]"]),
        ("y ~ g", "poisson", RNG.poisson(3, 300) * (G != "b"), ["g[b]"]),
        ("y ~ g", "cumulative", RNG.integers(3, size=300) * (G != "b"), ["g[b]"]),
        ("y ~ g", "hurdle_lognormal", np.exp(X) * (COIN | (G == "c")), ["psi_g[c]"]),
        ("y ~ x", "bernoulli", RNG.random(300) < expit(12 * X), []),
        ("y ~ g", "bernoulli", COIN & ((G != "c") | (np.cumsum(COIN & (G == "c")) == 1)), []),
        ("y ~ x + I(2 * x)", "bernoulli", RNG.random(300) < expit(X), []),
    ],
)
def test_separation_is_named_where_the_data_give_only_a_bound(formula, family, y, names):
    data = {"x": X, "g": G, "h": np.arange(300) % 10, "y": y}
    fit = fit_of({"formula": formula, "family": family}, data)
    assert fit.converged and named(fit, "separation") == names
    assert "prior_data_conflict" not in codes_of(fit)


def test_separation_is_found_under_a_users_prior():
    model = ["y ~ Bernoulli(logit_p=b * x)", "b ~ Normal(0, 5)"]
    assert named(fit_of(model, {"x": X, "y": X > 0}), "separation") == ["b"]


YEARS = np.arange(1995, 2015)
TREND = {"year": YEARS, "y": RNG.normal(50 + 0.5 * (YEARS - 2005), 1.5), "g": YEARS % 4}


@pytest.mark.parametrize("prior", ["Normal(50, 10)", "Normal(0, 1)", "Laplace(50, 3)"])
@pytest.mark.parametrize("groups", ["", " + (1|g)"])
def test_an_intercept_prior_that_is_meant_for_centred_years(prior, groups):
    fit = fit_of({"formula": f"y ~ year{groups}", "priors": {"Intercept": prior}}, TREND)
    assert named(fit, "prior_data_conflict") == ["Intercept"]


def test_its_remedy_works():
    fit = fit_of({"formula": "y ~ center(year)", "priors": {"Intercept": "Normal(50, 10)"}}, TREND)
    assert not fit.verdict.warnings


@pytest.mark.parametrize(
    ("priors", "names"),
    [
        (["m ~ Normal(0, 1)", "s ~ HalfNormal(100)"], ["m"]),
        (["m ~ Normal(40, 1)", "s ~ HalfNormal(5)"], ["m"]),
        (["m ~ Uniform(0, 45)", "s ~ HalfNormal(50)"], ["m"]),
        (["m ~ Normal(0, 100)", "s ~ Uniform(0, 1)"], ["s"]),
        (["m ~ Normal(0, 100)", "s ~ HalfNormal(0.1)"], ["s"]),
        (["m ~ Normal(50, 0.1)", "s ~ Gamma(30, 10)"], []),
        (["m ~ Cauchy(0, 0.01)", "s ~ HalfCauchy(0.01)"], []),
        (["m ~ Uniform(0, 1e6)", "s ~ Uniform(0, 1e6)"], []),
    ],
)
def test_a_conflict_is_named_only_where_the_prior_moves_the_answer(priors, names):
    assert named(fit_of(["y ~ Normal(m, s)", *priors], TREND), "prior_data_conflict") == names


def test_priors_that_are_true_are_seldom_said_to_conflict():
    rng, warned = np.random.default_rng(1), 0
    model = [
        "y ~ Normal(a + X @ b, s)",
        "a ~ Normal(0, 1)",
        "b ~ Normal(0, 0.3, shape=4)",
        "s ~ LogNormal(0, 0.3)",
    ]
    for _ in range(60):
        design = rng.normal(size=(12, 4))
        y = rng.normal(rng.normal() + design @ rng.normal(0, 0.3, 4), rng.lognormal(0, 0.3))
        warned += "prior_data_conflict" in codes_of(fit_of(model, {"X": design, "y": y}))
    assert warned <= 2


@pytest.mark.parametrize(
    ("shape", "k", "n", "names"), [(200, 5, 100, ["p"]), (50, 0, 30, ["p"]), (200, 45, 100, [])]
)
def test_a_prior_that_outweighs_data_which_contradict_it(shape, k, n, names):
    fit = fit_of(["k ~ Binomial(n, p)", f"p ~ Beta({shape}, {shape})"], {"k": k, "n": n})
    assert named(fit, "prior_data_conflict") == names


@pytest.mark.parametrize("prior", ["Exponential(1)", "HalfNormal(10)"])
@pytest.mark.parametrize(("sd", "names"), [(1000, ["1|g_sigma"]), (0, [])])
def test_a_group_sd_on_the_wrong_scale(prior, sd, names):
    rng, g = np.random.default_rng(1), np.arange(100) % 10
    data = {"y": rng.normal(rng.normal(0, sd, 10)[g], 300), "g": g}
    fit = fit_of({"formula": "y ~ (1|g)", "priors": {"1|g_sigma": prior}}, data)
    assert named(fit, "prior_data_conflict") == names
