"""Truncated laws against SciPy's densities, normalised by sums and quadrature."""

import numpy as np
import pytest
from scipy import integrate, special, stats

from bayesd.inference.graph.evaluator import Program
from bayesd.inference.graph.nodes import constant
from bayesd.schemas.errors import InputError
from tests.support.asking import ask, fit_from
from tests.support.fitting import LIMIT, assert_posterior, fit_of, model_of

INF = np.inf


def mixed(x):
    return np.logaddexp(np.log(0.3) + stats.norm.logpdf(x), np.log(0.7) + stats.norm.logpdf(x, 9))


def inflated(k):
    return np.log(0.4 * (k == 0) + 0.6 * stats.poisson.pmf(k, 3))


CONTINUOUS = [
    ("Normal(1, 2)", stats.norm(1, 2).logpdf, 0, INF),
    ("Normal(0, 1)", stats.norm.logpdf, 50, 51),
    ("Normal(0, 1)", stats.norm.logpdf, -INF, -45),
    ("Normal(0, 1)", stats.norm.logpdf, 0.5, 0.5001),
    ("StudentT(3, 1, 2)", stats.t(3, 1, 2).logpdf, 0, INF),
    ("StudentT(1, 1, 2)", stats.t(1, 1, 2).logpdf, -3, 40),
    ("Cauchy(1, 2)", stats.cauchy(1, 2).logpdf, -3, 40),
    ("Logistic(1000, 2)", stats.logistic(1000, 2).logpdf, 990, 1100),
    ("Gamma(2, 3)", stats.gamma(2, scale=1 / 3).logpdf, 400, INF),
    ("Gamma(20, 1)", stats.gamma(20).logpdf, 0, 0.01),
    ("Weibull(1.5, 2)", stats.weibull_min(1.5, scale=2).logpdf, 1, 30),
    ("Exponential(2)", stats.expon(scale=0.5).logpdf, 1, 3),
    ("LogNormal(0, 1)", stats.lognorm(1).logpdf, 2, INF),
    ("Beta(2, 5)", stats.beta(2, 5).logpdf, 0.9, 1),
    ("InverseGamma(3, 2)", stats.invgamma(3, scale=2).logpdf, 5, INF),
    ("Mixture([0.3, 0.7], [Normal(0, 1), Normal(9, 1)])", mixed, 1, 8),
]
DISCRETE = [
    ("Poisson(0.3)", stats.poisson(0.3).logpmf, 1, INF),
    ("Poisson(2)", stats.poisson(2).logpmf, 300, INF),
    ("Poisson(900)", stats.poisson(900).logpmf, 0, 700),
    ("NegativeBinomial(mu=4, alpha=2)", stats.nbinom(2, 1 / 3).logpmf, 30, 50),
    ("Binomial(20, 0.1)", stats.binom(20, 0.1).logpmf, 12, INF),
    ("ZeroInflatedPoisson(0.6, 3)", inflated, 0, 4),
    ("ZeroInflatedPoisson(0.6, 3)", inflated, 12, INF),
]


def law_of(base, lower, upper):
    return model_of([f"x ~ Truncated({base}, lower={lower}, upper={upper})"]).variables["x"].prior


def value_of(node, draws=1):
    program = Program([node], model_of(["a ~ Normal(0, 1)"]).table)
    return program({"": np.empty(draws)}, np.random.default_rng(3))[0][0]


@pytest.mark.parametrize(("base", "log_density", "lower", "upper"), CONTINUOUS)
def test_a_continuous_law_has_the_right_density_tails_mean_and_draws(
    base, log_density, lower, upper
):
    law = law_of(base, lower, upper)
    draws = value_of(law.draw((), None), 4000)
    assert lower <= draws.min() and draws.max() <= upper
    points = np.quantile(draws, [0.1, 0.5, 0.9])
    peak = log_density(points[1])

    def area(start, stop, power=0):
        return integrate.quad(lambda x: x**power * np.exp(log_density(x) - peak), start, stop)[0]

    mass = area(lower, upper)
    for share, x in zip([0.1, 0.5, 0.9], points, strict=True):
        below, at = area(lower, x) / mass, constant(x)
        assert abs(below - share) < LIMIT * np.sqrt(share * (1 - share) / len(draws))
        assert value_of(law.log_density(at)) == pytest.approx(log_density(x) - peak - np.log(mass))
        assert np.exp(value_of(law.log_tail(at, upper=False))) == pytest.approx(below)
        assert np.exp(value_of(law.log_tail(at, upper=True))) == pytest.approx(1 - below)
    assert value_of(law.mean()) == pytest.approx(area(lower, upper, 1) / mass, rel=2e-6)


@pytest.mark.parametrize(("base", "log_mass", "lower", "upper"), DISCRETE)
def test_a_discrete_law_includes_both_ends(base, log_mass, lower, upper):
    law, values = law_of(base, lower, upper), np.arange(lower, min(upper, lower + 800) + 1)
    with np.errstate(divide="ignore"):
        chances = special.softmax(log_mass(values))
    at = constant(values)
    assert np.exp(value_of(law.log_density(at))[0]) == pytest.approx(chances)
    assert np.exp(value_of(law.log_tail(at, upper=False))[0]) == pytest.approx(chances.cumsum())
    assert value_of(law.log_density(constant(lower - 1))) == -INF
    assert value_of(law.mean()) == pytest.approx(chances @ values)
    draws = value_of(law.draw((), None), 4000)
    shares = (draws[:, None] == values).mean(axis=0)
    assert shares.sum() == pytest.approx(1)
    assert np.abs((shares - chances).cumsum()).max() < LIMIT * 0.5 / np.sqrt(len(draws))


@pytest.mark.parametrize("base", ["Cauchy(0, 1)", "StudentT(0.9, 0, 1)", "InverseGamma(1, 1)"])
def test_a_heavy_tail_that_is_kept_has_no_mean(base):
    assert np.isnan(value_of(law_of(base, 1, INF).mean()))


def test_a_truncated_prior_gives_the_truncated_posterior():
    model = ["y ~ Normal(m, 1)", "m ~ Truncated(Normal(0, 1), lower=1, upper=3)"]
    sd = 0.5
    exact = stats.truncnorm((1 - 0.75) / sd, (3 - 0.75) / sd, 0.75, sd)
    assert_posterior(fit_of(model, {"y": [0.5, 1, 1.5]}), "m", exact)


@pytest.mark.parametrize("route", ["independence", "hamiltonian"])
def test_delayed_entry_gives_the_conjugate_posterior(route):
    rng = np.random.default_rng(0)
    entry = rng.uniform(0, 900, 30) * (np.arange(30) > 5)
    data = {"y": entry + rng.exponential(0.5, 30), "entry": entry}
    model = ["y ~ Truncated(Exponential(rate), lower=entry, upper=1e4)", "rate ~ Gamma(2, 1)"]
    exact = stats.gamma(32, scale=1 / (1 + (data["y"] - entry).sum()))
    assert_posterior(fit_of(model, data, route=route), "rate", exact)


@pytest.mark.parametrize(
    ("left", "law", "exact", "inverse"),
    [
        ("log(y)", "Normal(m, 1)", stats.norm(0.5), np.exp),
        ("sqrt(y)", "Logistic(m, 1)", stats.logistic(0.5), np.square),
        ("y", "Normal(m, 1)", stats.norm(0.5), np.positive),
    ],
)
def test_a_prediction_has_the_truncated_mean_of_the_column(left, law, exact, inverse):
    model = [f"{left} ~ Truncated({law}, lower=a, upper=2)", "m ~ Normal(0, 1)"]
    fit = fit_from(model, {"y": [1.5, 1.8], "a": [0, 0]}, {"m": np.full(400, 0.5)})
    for lower, row in zip(
        [0, 1], ask(fit, "predict", data={"a": [0, 1]})["predictions"]["y"], strict=True
    ):
        mean = exact.expect(inverse, lb=lower, ub=2, conditional=True)
        assert row["expected"]["mean"] == pytest.approx(mean, rel=1e-5)


@pytest.mark.parametrize(
    ("law", "words"),
    [
        ("Truncated(Normal(m, 1))", "write Truncated"),
        ("Truncated(Normal(m, 1), lower=2)", "cannot be below 2"),
        ("Truncated(Normal(m, 1), lower=5, upper=0)", "must be below its upper"),
        ("Truncated(Normal(m, 1), lower=inf)", "cannot be inf"),
        ("Truncated(Poisson(exp(m)), lower=0.5)", "whole number"),
        ("Truncated(Poisson(3), lower=m)", "data alone"),
        ("Truncated(Gamma(exp(m), 1), upper=-1)", "must be below its upper"),
        ("Truncated(Flat(), lower=m)", "cannot be truncated"),
        ("Truncated(Censored(Normal(m, 1), right=y > 2), lower=0)", "truncate first"),
    ],
)
def test_what_cannot_be_truncated_is_refused(law, words):
    with pytest.raises(InputError, match=words):
        model_of([f"y ~ {law}", "m ~ Normal(0, 1)"], {"y": [1, 3]})


@pytest.mark.parametrize(
    ("base", "value"),
    [("Poisson(1e20)", 3), ("Poisson(1e60)", 3), ("Normal(1e18, 1)", 3), ("Normal(-1e30, 1)", 3)],
)
def test_a_law_far_beyond_its_range_is_no_perfect_fit(base, value):
    assert value_of(law_of(base, 1, 6).log_density(constant(value))) < -100


@pytest.mark.parametrize(
    "base", ["Normal(1, 1e17)", "StudentT(3, 1, 1e40)", "Weibull(1e-20, 1)", "Cauchy(1e20, 1)"]
)
def test_a_law_far_wider_than_its_range_is_no_perfect_fit(base):
    assert value_of(law_of(base, 1, 6).log_density(constant(3))) < -1.6


def test_counts_that_are_cut_at_both_ends_have_no_false_mode():
    y = np.repeat(np.arange(1, 7), [45, 35, 18, 8, 3, 1])
    x = np.random.default_rng(0).normal(size=len(y))
    fit = fit_of({"formula": "y | trunc(lb=1, ub=6) ~ x", "family": "poisson"}, {"y": y, "x": x})
    assert fit.converged
    assert ask(fit, "summary")["parameters"]["Intercept"]["mean"] == pytest.approx(0.48, abs=0.1)
