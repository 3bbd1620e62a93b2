"""Importance, rejection and sequential Monte Carlo, and draws from a model with no data."""

import numpy as np
import pytest
from scipy import stats

from bayesd.schemas.errors import FitError, InputError
from tests.support.exact import (
    COIN,
    COIN_EVIDENCE,
    COIN_POSTERIOR,
    ConjugateLine,
    Schools,
)
from tests.support.fitting import LIMIT, assert_posterior, draws_of, fit_of, prepared, routes_of

EVERY = pytest.mark.parametrize("method", ["importance", "rejection", "smc"])


def assert_evidence(fit, exact):
    found = fit.verdict.details.evidence
    assert found.se < 0.2 and abs(found.log_evidence - exact) < LIMIT * found.se


@EVERY
def test_a_coin(method):
    fit = fit_of(*COIN, method=method)
    assert fit.converged and fit.verdict.method == method
    assert_posterior(fit, "p", COIN_POSTERIOR)
    if method != "rejection":
        assert_evidence(fit, COIN_EVIDENCE)


@EVERY
def test_a_regression(method):
    line = ConjugateLine()
    fit = fit_of(line.statements, line.data, method=method)
    assert fit.converged
    for name, exact in line.posteriors.items():
        assert_posterior(fit, name, exact)
    if method != "rejection":
        assert_evidence(fit, line.log_evidence)


@EVERY
def test_far_modes_are_weighted_rightly(method):
    model = ["y ~ Normal(m ^ 2, 0.5)", "m ~ Normal(1, 3)"]
    fit = fit_of(model, {"y": 25}, method=method)
    share, place = 1 / (1 + np.exp(10 / 9)), fit.posterior.names.index("m")
    error = np.sqrt(share * (1 - share) / fit.posterior.mixing.ess_bulk[place])
    assert fit.converged and abs((draws_of(fit, "m") < 0).mean() - share) < LIMIT * error


@EVERY
def test_a_discrete_parameter_is_summed_over(method):
    model = ["y ~ Binomial(n, p)", "n ~ DiscreteUniform(4, 12)", "p ~ Beta(4, 4)"]
    fit = fit_of(model, {"y": 4}, method=method)
    n = np.arange(4, 13)
    chances = stats.betabinom(n, 4, 4).pmf(4)
    assert_posterior(fit, "n", stats.rv_discrete(values=(n, chances / chances.sum())))


@pytest.mark.parametrize("method", ["importance", "smc"])
def test_a_funnel(method):
    schools = Schools(spread=1)
    fit = fit_of(schools.statements, schools.data, method=method)
    assert fit.converged
    assert_posterior(fit, "tau", schools.tau)
    assert_evidence(fit, schools.log_evidence)


def test_smc_starts_from_a_very_vague_prior():
    fit = fit_of(["y ~ Normal(m, 1e-3)", "m ~ Normal(0, 1e5)"], {"y": 2}, method="smc")
    assert_posterior(fit, "m", stats.norm(2, 1e-3))
    assert_evidence(fit, stats.norm(0, 1e5).logpdf(2))


def test_rejection_covers_a_cauchy_tail_and_reports_its_rate():
    fit = fit_of(["x ~ Flat()", "target += -log(1 + x ^ 2)"], method="rejection")
    assert stats.kstest(draws_of(fit, "x"), stats.cauchy.cdf).pvalue > 1e-4
    assert 0 < fit.verdict.acceptance_rates["all"][0] < 1


@pytest.mark.parametrize("density", ["-0.6 * log(1 + x ^ 2)", "-x ^ 2 - 0.9 * log(abs(x - 0.3))"])
def test_rejection_refuses_a_tail_or_a_spike_that_has_no_bound(density):
    with pytest.raises(InputError, match="no bound"):
        prepared(["x ~ Flat()", f"target += {density}"], sampling={"method": "rejection"})


def test_an_improper_posterior_fails_importance_sampling():
    model = ["y ~ Normal(a + b, 1)", "a ~ Flat()", "b ~ Flat()"]
    with pytest.raises(FitError, match="no posterior"):
        fit_of(model, {"y": [1, 2, 3]}, method="importance")


def test_a_model_with_no_data_is_drawn_from_directly_even_far_in_a_tail():
    model = ["x ~ TruncatedNormal(0, 1, lower=30, upper=31)", "y ~ Normal(x, 1)", "z = y - x"]
    fit = fit_of(model)
    assert fit.converged and routes_of(fit) == ["closed_form"]
    assert_posterior(fit, "x", stats.truncnorm(30, 31))
    assert_posterior(fit, "z", stats.norm())
