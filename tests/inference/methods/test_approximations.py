"""`laplace` and `advi`."""

import numpy as np
import pytest
from scipy import stats

from tests.support.asking import LINE, line_data, line_posterior
from tests.support.exact import Schools
from tests.support.fitting import assert_posterior, codes_of, draws_of, fit_of


def test_laplace_is_exact_for_a_normal_posterior():
    data = line_data()
    fit, (mean, covariance) = fit_of(LINE, data, method="laplace"), line_posterior(**data)
    assert fit.converged and codes_of(fit) == {"approximation"}
    for name, centre, variance in zip("ab", mean, np.diag(covariance), strict=True):
        assert_posterior(fit, name, stats.norm(centre, np.sqrt(variance)))


def test_laplace_is_normal_in_the_log_of_a_rate():
    fit = fit_of(["n ~ Poisson(rate)", "rate ~ Gamma(2, 1)"], {"n": [30, 28]}, method="laplace")
    assert fit.converged and fit.verdict.pareto_k < 0.7
    assert_posterior(fit, "rate", stats.lognorm(1 / np.sqrt(60), scale=20))


@pytest.mark.parametrize(
    ("model", "code"),
    [
        (["m ~ Flat()", "target += -0.05 * m ^ 2 - m ^ 4"], "poor_approximation"),
        (["m ~ Normal(0, 5)", "target += -(m ^ 2 - 25) ^ 2"], "multimodal"),
    ],
    ids=["too wide", "one of two modes"],
)
def test_a_poor_approximation_is_not_converged(model, code):
    fit = fit_of(model, method="laplace")
    assert not fit.converged and {code, "approximation"} <= codes_of(fit)


@pytest.mark.parametrize("seed", range(10))
def test_tails_that_are_too_light_fail_one_check_or_the_other(seed):
    """The estimate of k is near its threshold here, so it cannot be the only guard."""
    fit = fit_of(["m ~ Cauchy(0, 1)"], method="laplace", seed=seed)
    assert not fit.converged and codes_of(fit) & {"pareto_k", "poor_approximation"}


def test_laplace_integrates_out_many_group_effects():
    schools = Schools(groups=250)
    fit = fit_of(schools.statements, schools.data, method="laplace")
    assert fit.converged
    assert abs(draws_of(fit, "tau").mean() - schools.tau.mean()) < 0.15 * schools.tau.std()


def test_advi_finds_the_best_mean_field_and_says_that_it_is_too_narrow():
    data = line_data()
    data["x"] = data["x"] + 6
    # A start far from the mode leaves the work to the optimiser.
    fit = fit_of(LINE, data, method="advi", init={"a": 20, "b": -5})
    mean, covariance = line_posterior(**data)
    sds = 1 / np.sqrt(np.diag(np.linalg.inv(covariance)))
    assert fit.posterior.pooled.std(axis=1) == pytest.approx(sds, rel=0.1)
    assert (
        np.abs(fit.posterior.pooled.mean(axis=1) - mean) < 0.15 * np.sqrt(np.diag(covariance))
    ).all()
    assert not fit.converged and codes_of(fit) & {"pareto_k", "poor_approximation"}
    assert "not_settled" not in codes_of(fit)

    design = np.c_[np.ones(30), data["x"]]
    evidence = stats.multivariate_normal(cov=4 * np.eye(30) + 100 * design @ design.T).logpdf(
        data["y"]
    )
    best = evidence + np.log(sds).sum() - np.linalg.slogdet(covariance)[1] / 2
    elbo = fit.verdict.details.elbo.values
    assert elbo[0] < best - 5 and np.mean(elbo[-20:]) == pytest.approx(best, abs=0.2)
