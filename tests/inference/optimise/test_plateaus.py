"""Mass that a vague prior leaves on a shelf is sampled, or else the fit does not converge."""

import numpy as np
import pytest
from scipy import stats

from bayesd.inference.model.posterior import Posterior
from bayesd.inference.model.target import non_centred_target
from bayesd.inference.optimise.mode_search import search_modes
from bayesd.inference.parallel import array_work
from tests.support.fitting import LIMIT, assert_posterior, codes_of, draws_of, fit_of, model_of

SCORES = stats.zscore(np.random.default_rng(0).normal(size=12))
LOGS = np.linspace(-500, 5, 20_000)


def groups(spread):
    return {"y": spread * SCORES, "g": np.arange(12)}


def statements(prior):
    return ["y ~ Normal(u[g], 1)", "u[g] ~ Normal(0, t)", f"t ~ {prior}"]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("prior", "log_prior"),
    [("LogNormal(0, 20)", stats.norm(0, 20).logpdf), ("Gamma(0.1, 1)", stats.loggamma(0.1).logpdf)],
)
def test_a_shelf_gets_its_share_of_the_draws(prior, log_prior, seed):
    data = groups(1.75)
    sds = np.sqrt(1 + np.exp(2 * LOGS))[:, None]
    mass = np.exp(stats.norm.logpdf(data["y"], 0, sds).sum(axis=1) + log_prior(LOGS))
    share = mass[LOGS < -4].sum() / mass.sum()
    fit = fit_of(statements(prior), data, seed=seed)
    noise = np.sqrt(share * (1 - share) / np.nanmin(fit.posterior.mixing.ess_tail))
    assert fit.converged
    assert share > 0.015
    assert abs((np.log(draws_of(fit, "t")) < -4).mean() - share) < LIMIT * noise


def test_a_shelf_level_with_the_mode_is_sampled_beside_a_flat_prior():
    model = ["y ~ Normal(a + u[g], 1)", "u[g] ~ Normal(0, t)", "a ~ Flat()"]
    fit = fit_of([*model, "t ~ LogNormal(0, 100)"], groups(1.2))
    mass = (1 + np.exp(2 * LOGS)) ** -5.5 * np.exp(-6 * 1.2**2 / (1 + np.exp(2 * LOGS)))
    mass *= stats.norm(0, 100).pdf(LOGS)
    share = mass[LOGS < -70].sum() / mass.sum()
    noise = 0.5 / np.sqrt(np.nanmin(fit.posterior.mixing.ess_bulk))
    assert fit.converged
    assert abs((np.log(draws_of(fit, "t")) < -70).mean() - share) < LIMIT * noise


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("mean", ["0", "m"])
def test_a_shelf_past_the_floating_point_numbers_never_converges(mean, seed):
    model = ["y ~ Normal(u[g], 1)", f"u[g] ~ Normal({mean}, t)", "t ~ Gamma(0.001, 0.001)"]
    fit = fit_of(model + ["m ~ Normal(0, 10)"] * (mean == "m"), groups(1.9), seed=seed)
    assert not fit.converged
    assert "improper" in codes_of(fit)


def test_a_shelf_is_found_where_another_parameter_must_make_way():
    rng, g = np.random.default_rng(1), np.arange(96) % 12
    y = 0.67 * SCORES[g] + stats.zscore(rng.normal(size=(8, 12))).ravel()
    model = ["y ~ Normal(u[g], s)", "u[g] ~ Normal(0, t)", "s ~ HalfNormal(5)"]
    fit = fit_of([*model, "t ~ LogNormal(0, 10000)"], {"y": y, "g": g})
    assert "improper" in codes_of(fit)


@pytest.mark.parametrize("prior", ["Gamma(0.001, 0.001)", "Gamma(0.01, 0.01)", "LogNormal(0, 100)"])
def test_a_shelf_with_no_mass_changes_nothing(prior):
    model = ["y ~ Normal(u[g], 1)", "u[g] ~ Normal(m, t)", "m ~ Flat()", f"t ~ {prior}"]
    fit = fit_of(model, groups(2.6))
    assert fit.converged
    assert fit.verdict.method == "exact"


def test_chains_that_stay_at_the_peak_are_faulted():
    model = model_of(statements("LogNormal(0, 20)"), groups(1.6))
    fit = fit_of(statements("HalfNormal(5)"), groups(2.6))
    values = fit.posterior.spread(4000)
    with array_work():
        found = search_modes(non_centred_target(model), np.random.default_rng(0))
        [fault] = found.missed_plateaus(Posterior.from_values(model, values, 4))
    assert fault.parameters == ["t"]


@pytest.mark.parametrize("seed", range(4))
def test_the_stairs_of_a_change_point_are_no_shelf(seed):
    x = np.arange(50)
    y = np.random.default_rng(0).poisson(np.where(x < 30, 3, 5))
    model = ["y ~ Poisson(where(x < k, a, b))", "k ~ Uniform(0, 50)"]
    model += ["a ~ Exponential(0.2)", "b ~ Exponential(0.2)"]
    fit = fit_of(model, {"x": x, "y": y}, seed=seed, method="independence")
    assert "improper" not in codes_of(fit)


@pytest.mark.parametrize("sd", [300, 1000, 10_000])
def test_a_logistic_curve_written_out_does_not_cut_off_a_separated_slope(sd):
    z = np.arange(40) % 2
    model = ["y ~ Bernoulli(exp(a + b * z) / (1 + exp(a + b * z)))", "a ~ Normal(0, 2)"]
    fit = fit_of([*model, f"b ~ Normal(0, {sd})"], {"z": z, "y": np.arange(40) % 4 > 0})
    assert fit.converged
    assert_posterior(fit, "b", stats.halfnorm(2, sd))


def test_only_the_same_odds_make_a_logistic_curve():
    def derived(expression):
        model = model_of([f"p = {expression}", "a ~ Normal(0, 1)", "b ~ Normal(0, 1)"])
        return model.derived["p"].operation

    assert derived("exp(2 * a) / (exp(2 * a) + 1)") == "invlogit"
    for other in ("1 + exp(2 * b)", "1 + exp(3 * a)", "2 + exp(2 * a)", "1 + exp(2 + a)"):
        assert derived(f"exp(2 * a) / ({other})") != "invlogit"
