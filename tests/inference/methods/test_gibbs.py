import numpy as np
import pytest
from scipy import special, stats

from bayesd.inference.methods.gibbs.conditional import FullConditional, Kernel
from tests.support.exact import ConjugateLine, Schools, on_grid
from tests.support.fitting import LIMIT, assert_posterior, codes_of, draws_of, fit_of, model_of


def test_a_conjugate_regression_needs_no_metropolis_step():
    line = ConjugateLine()
    fit = fit_of(line.statements, line.data, method="gibbs")
    assert fit.converged and not fit.verdict.acceptance_rates
    steps = fit.verdict.details.steps
    assert steps == {"a": "multivariate normal", "b": "multivariate normal", "v": "inverse gamma"}
    for name, exact in line.posteriors.items():
        assert_posterior(fit, name, exact)


def test_a_scale_that_is_not_conjugate_takes_a_metropolis_step():
    schools = Schools()
    fit = fit_of(schools.statements, schools.data, method="gibbs")
    assert fit.converged and list(fit.verdict.acceptance_rates) == ["tau"]
    assert all(0.25 < rate < 0.65 for rate in fit.verdict.acceptance_rates["tau"])
    assert_posterior(fit, "tau", schools.tau)


def test_a_change_point_and_its_rates_are_all_drawn_exactly():
    counts = np.random.default_rng(0).poisson(np.repeat([4, 2], [15, 15]))
    model = [
        "n ~ Poisson(where(t < k, early, late))",
        "early ~ Gamma(2, 0.5)",
        "late ~ Exponential(0.5)",
        "k ~ DiscreteUniform(1, 29)",
    ]
    fit = fit_of(model, {"n": counts, "t": np.arange(30)}, method="gibbs")
    assert fit.verdict.details.steps == {"early": "gamma", "late": "gamma", "k": "categorical"}
    k, before = np.arange(1, 30), np.cumsum(counts)[:-1]
    parts = [(2 + before, 0.5 + k), (1 + counts.sum() - before, 30.5 - k)]
    chances = special.softmax(sum(special.gammaln(a) - a * np.log(b) for a, b in parts))
    assert_posterior(fit, "k", stats.rv_discrete(values=(k, chances)))
    place = fit.posterior.names.index("early")
    error = draws_of(fit, "early").mean() - chances @ (parts[0][0] / parts[0][1])
    assert abs(error) < LIMIT * fit.posterior.mixing.mcse_mean[place]


def test_independent_entries_are_accepted_one_by_one():
    counts, group = np.array([0, 3, 1, 12, 9, 4]), [0, 1, 0, 2, 2, 1]
    model = ["n ~ Poisson(rate[g])", "rate[g] ~ LogNormal(1, 1)"]
    fit = fit_of(model, {"n": counts, "g": group}, method="gibbs")
    assert fit.converged
    grid = np.linspace(0.005, 30, 3000)
    for level in range(3):
        logs = stats.poisson.logpmf(counts[np.equal(group, level), None], grid).sum(axis=0)
        exact = on_grid(grid, logs + stats.lognorm(1, scale=np.e).logpdf(grid))
        assert_posterior(fit, f"rate[{level}]", exact)


def test_entries_that_constrain_one_another_step_together():
    model = ["w ~ Dirichlet([2, 3, 4])", "target += 5 * log(w[0])"]
    fit = fit_of(model, method="gibbs")
    assert fit.converged and fit.verdict.details.steps == {"w": "metropolis"}
    assert_posterior(fit, "w[0]", stats.beta(7, 7))
    assert_posterior(fit, "w[2]", stats.beta(4, 10))


def test_a_beta_and_a_normal_conditional():
    """`z` ties each to a second law, so that neither is integrated out beforehand."""
    model = [
        "y ~ Binomial(20, p)",
        "z ~ Bernoulli(p)",
        "w ~ Normal(where(z, m, 0), 1)",
        "p ~ Beta(2, 3)",
        "m ~ Normal(0, 2)",
    ]
    fit = fit_of(model, {"y": 3, "w": 2.5}, method="gibbs")
    assert fit.verdict.details.steps == {"p": "beta", "z": "categorical", "m": "normal"}
    odds = 0.2 / 0.8 * stats.norm(0, np.sqrt(5)).pdf(2.5) / stats.norm.pdf(2.5)
    grid = np.linspace(0.0005, 0.9995, 1000)
    mixed = odds * stats.beta(6, 20).pdf(grid) + stats.beta(5, 21).pdf(grid)
    assert_posterior(fit, "p", on_grid(grid, np.log(mixed)))
    grid = np.linspace(-12, 12, 2401)
    mixed = odds * stats.norm(2, np.sqrt(0.8)).pdf(grid) + stats.norm(0, 2).pdf(grid)
    assert_posterior(fit, "m", on_grid(grid, np.log(mixed)))


@pytest.mark.parametrize(
    ("law", "prior", "kernel"),
    [
        ("Normal(0, tau=s)", "Gamma(2, 2)", Kernel("gamma", 1)),
        ("Normal(0, x * sqrt(s))", "InverseGamma(2, 2)", Kernel("gamma", -1)),
        ("Normal(0, s)", "HalfFlat()", Kernel("gamma", -2)),
        ("Exponential(scale=s)", "InverseGamma(2, 2)", Kernel("gamma", -1)),
        ("Normal(0, s)", "InverseGamma(2, 2)", None),
        ("Normal(s, sqrt(s))", "InverseGamma(2, 2)", None),
        ("Poisson(s + 1)", "Gamma(2, 2)", None),
        ("Poisson(where(x > s, s, 1))", "Gamma(2, 2)", None),
        ("Poisson(s * where(x > 1, s, 1))", "Gamma(2, 2)", None),
        ("Censored(Exponential(s), left=x > 1)", "Gamma(2, 2)", None),
        ("Binomial(5, s / 2)", "Beta(2, 2)", None),
        ("Normal(s * s, 1)", "Normal(0, 1)", None),
        ("Normal(s * (1 / s) * s * s, 1)", "Normal(0, 1)", None),
    ],
)
def test_only_true_conjugacy_is_taken_for_it(law, prior, kernel):
    model = model_of([f"y ~ {law}", f"s ~ {prior}"], {"y": [1, 2], "x": [1, 2]})
    assert FullConditional(model, model.variables["s"]).kernel == kernel


def test_a_vague_precision_keeps_its_digits_in_any_units():
    y = np.random.default_rng(0).normal(3e6, 1e4, 12)
    fit = fit_of(
        ["y ~ Normal(m, tau=t)", "m ~ Flat()", "t ~ Gamma(0.001, 0.001)"], {"y": y}, method="gibbs"
    )
    shape, rate = 0.001 + 5.5, 0.001 + 6 * y.var()
    assert fit.converged and not fit.verdict.acceptance_rates
    assert_posterior(fit, "t", stats.gamma(shape, scale=1 / rate))
    assert_posterior(fit, "m", stats.t(2 * shape, y.mean(), np.sqrt(rate / shape / 12)))


def test_an_improper_posterior_is_not_converged():
    model = ["y ~ Normal(a + b, 1)", "a ~ Flat()", "b ~ Flat()"]
    fit = fit_of(model, {"y": [1, 2, 3]}, method="gibbs")
    assert not fit.converged and "improper" in codes_of(fit)
