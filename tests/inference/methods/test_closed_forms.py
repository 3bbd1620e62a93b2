import numpy as np
import pytest

from bayesd.inference.fit import Fit
from tests.support.asking import LINE, ask, line_data, line_posterior
from tests.support.exact import COIN, ConjugateLine
from tests.support.fitting import fit_of


def details(model, data):
    stored = Fit.from_archive(fit_of(model, data, method="exact").to_archive())
    return ask(stored, "summary")["details"]


@pytest.mark.parametrize(
    ("model", "data", "name", "family", "parameters"),
    [
        (*COIN, "p", "Beta", {"alpha": 5, "beta": 20}),
        (
            ["n ~ Poisson(rate[g] * days)", "rate[g] ~ Exponential(2)"],
            {"n": [1, 4, 6], "g": ["a", "b", "b"], "days": [1, 2, 3]},
            "rate[b]",
            "Gamma",
            {"alpha": 11, "beta": 7},
        ),
        (
            ["k ~ Categorical(w)", "w ~ Dirichlet([1, 1, 2])"],
            {"k": [0, 2, 2]},
            "w",
            "Dirichlet",
            {"a": [2, 1, 4]},
        ),
        (
            ["y ~ Normal(m, 1)", "m ~ Normal(0, 1)"],
            {"y": [1, 2, 5]},
            "m",
            "Normal",
            {"mu": 2, "sigma": 0.5},
        ),
    ],
)
def test_a_conjugate_posterior_is_named(model, data, name, family, parameters):
    found = details(model, data)["closed_form"][name]
    assert found["family"] == family and found["parameters"].keys() == parameters.keys()
    for key, value in parameters.items():
        assert found["parameters"][key] == pytest.approx(value)


def test_a_regression_with_known_noise_is_ridge_regression():
    data = line_data()
    found, (mean, covariance) = details(LINE, data)["regression"], line_posterior(**data)
    design = np.c_[np.ones(30), data["x"]]
    assert found["coefficients"] == ["a", "b"] and found["mean"] == pytest.approx(mean)
    assert np.array(found["covariance"]) == pytest.approx(covariance)
    assert found["ridge_penalty"] == pytest.approx({"a": 0.04, "b": 0.04})
    by_row = 4 + np.diag(design @ covariance @ design.T)
    assert found["predictive_variance"] == pytest.approx(by_row.mean())


def test_a_regression_with_unknown_noise_is_normal_inverse_gamma():
    line = ConjugateLine()
    found, noise = details(line.statements, line.data), line.beta / (line.alpha - 1)
    variance, regression = found["closed_form"]["v"], found["regression"]
    assert variance["family"] == "InverseGamma"
    assert variance["parameters"] == pytest.approx({"alpha": line.alpha, "beta": line.beta})
    assert regression["mean"] == pytest.approx(line.mean)
    assert np.array(regression["covariance"]) == pytest.approx(noise * line.shape)
    assert regression["noise_variance"] == pytest.approx(noise)
    assert regression["ridge_penalty"] == pytest.approx({"a": 1 / 9, "b": 1 / 9})


def test_a_variance_that_does_not_exist_is_null():
    model = ["y ~ Normal(m, s)", "m ~ Flat()", "s ~ HalfFlat()"]
    regression = details(model, {"y": [1, 2, 4, 7]})["regression"]
    assert regression["covariance"] == [[None]] and regression["ridge_penalty"] == {"m": 0}
