"""Mixtures of families: their densities, their labels and their refusals."""

import numpy as np
import pytest
from scipy import special, stats

from tests.inference.model.reading import evaluate, log_likelihood, refusal
from tests.support.fitting import codes_of, draws_of, fit_of, model_of

ROWS = 150
_rng = np.random.default_rng(0)
x, low = _rng.normal(1, 1, ROWS), _rng.random(ROWS) < 0.35
y = np.where(low, _rng.normal(x, 1), _rng.normal(9 - 0.5 * x, 1.5))
k = _rng.poisson(np.where(low, 1, 9))
DATA = {"x": x, "y": y, "k": k, "year": 2000 + 5 * x, "w": 1 + np.arange(ROWS) % 3}
DATA["cross"] = _rng.normal(np.where(low, 2, -2) * (x - x.mean()), 0.5)
TWO = "mixture(gaussian, gaussian)"
VALUES = {"mu1_x": 1, "mu2_x": -0.5, "sigma1": 1, "sigma2": 1.5, "theta": [0.3, 0.7]}


def test_the_density_and_the_priors_are_those_of_the_intercepts():
    priors = {"mu1_Intercept": "normal(0, 2)", "mu2_Intercept": "normal(7, 3)"}
    model = model_of({"formula": "y | weights(w) ~ x", "family": TWO, "priors": priors}, DATA)
    centre = np.average(x, weights=DATA["w"])
    values = VALUES | {"mu_levels": [0.2 + centre, 9 - 0.5 * centre]}
    mixed = 0.3 * stats.norm.pdf(y, 0.2 + x, 1) + 0.7 * stats.norm.pdf(y, 9 - 0.5 * x, 1.5)
    assert log_likelihood(model, values) == pytest.approx(DATA["w"] @ np.log(mixed))
    assert evaluate(model, model.derived["mu2_Intercept"], values) == pytest.approx(9)
    expected = np.log(2) + stats.norm.logpdf([0.2, 9], [0, 7], [2, 3]).sum()
    prior = model.variables["mu_levels"].log_prior()
    assert evaluate(model, prior, values) == pytest.approx(expected)


def test_unlike_components_have_their_own_formulas_and_complements():
    source = {
        "formula": ["k ~ 1", "mu2 ~ x", "theta1 ~ x", "zi1 = 0.2"],
        "family": "mixture(zero_inflated_poisson, poisson)",
    }
    values = {"mu1_Intercept": 0, "mu2_Intercept": 2, "mu2_x": 0.1}
    values |= {"theta1_Intercept": -1, "theta1_x": 0.5}
    share, first = special.expit(0.5 * x - 1), 0.2 * (k == 0) + 0.8 * stats.poisson.pmf(k, 1)
    mixed = share * first + (1 - share) * stats.poisson.pmf(k, np.exp(2 + 0.1 * x))
    assert log_likelihood(model_of(source, DATA), values) == pytest.approx(np.log(mixed).sum())


def test_shared_and_fixed_parameters_and_truncated_components():
    entries = ["y | trunc(lb=-4) ~ 1", 'sigma1 = "sigma2"', "theta1 = 1", "theta2 = 3"]
    model = model_of({"formula": entries, "family": "mixture(gaussian, nmix=2)"}, DATA)
    first, second = (stats.norm.pdf(y, mu, 3) / stats.norm.sf(-4, mu, 3) for mu in (0, 8))
    expected = np.log(0.25 * first + 0.75 * second).sum()
    assert log_likelihood(model, {"mu_levels": [0, 8], "sigma2": 3}) == pytest.approx(expected)


def test_separated_clusters_keep_their_labels_though_their_intercepts_are_far_off():
    fit = fit_of({"formula": "y ~ year", "family": TWO}, DATA)
    assert fit.converged
    assert not codes_of(fit)
    for name, truth in {"mu1_year": 0.2, "mu2_year": -0.1, "theta1": 0.35, "sigma2": 1.5}.items():
        draws = draws_of(fit, name)
        assert abs(draws.mean() - truth) < 4 * draws.std() < 0.6


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ x", 'mixture(gaussian, gaussian, order="none")'),
        ("y ~ x", "mixture(gaussian, student)"),
        ("cross ~ x", TWO),
    ],
)
def test_labels_that_can_switch_are_warned_of(formula, family):
    assert "multimodal" in codes_of(fit_of({"formula": formula, "family": family}, DATA))


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"family": "mixture"}, "lists its components"),
        ({"family": "mixture(gaussian)"}, "from 2 to 20"),
        ({"family": "mixture(gaussian, nmix=1e9)"}, "from 2 to 20"),
        ({"family": "mixture(gaussian, student, nmix=c(1, 2, 3))"}, "one for each family"),
        ({"family": "mixture(gaussian, poisson)"}, "counts cannot be mixed"),
        ({"family": "mixture(sratio, sratio)"}, "cannot be mixed"),
        ({"family": "mixture(gaussian, nmix=2, order=7)"}, '"mu" or "none"'),
        ({"link": "log"}, "its own link"),
        ({"formula": "y ~ 0 + x"}, 'order="none"'),
        ({"formula": ["y ~ 1", "theta1 ~ x", "theta2 ~ x"]}, "all but one"),
        ({"formula": ["y ~ 1", "theta1 = 0.5"]}, "or to none"),
        ({"formula": ["y ~ 1", 'sigma1 = "sigma2"', 'sigma2 = "sigma1"']}, "given no value"),
        ({"priors": {"mu1_Intercept": "Cauchy(0, 1)"}}, "one distribution"),
        ({"priors": {"mu1_Intercept": "constant(0)"}}, "cannot be fixed"),
        ({"priors": {"theta": "Beta(1, 1)"}}, "Dirichlet([2, 2])"),
    ],
)
def test_refusals(fields, words):
    assert words in refusal({"formula": "y ~ x", "family": TWO} | fields, DATA).message
