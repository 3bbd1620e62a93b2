"""The ordinal families against brms's definitions, and `cs()`."""

import numpy as np
import pytest

from tests.inference.model.reading import evaluate, log_likelihood, names_of, refusal
from tests.statistical.forms.categories import INVERSES, masses
from tests.support.asking import ask, fit_from
from tests.support.fitting import LIMIT, model_of

_rng = np.random.default_rng(0)
x, z, arm = *_rng.normal(size=(2, 24)), np.array(list("abc") * 8)
DATA = {"y": np.arange(24) % 4 + 1, "x": x, "z": z, "arm": arm}
CUTS = np.array([-0.8, 0.1, 1.2])


@pytest.mark.parametrize("link", INVERSES)
@pytest.mark.parametrize("family", ["cumulative", "sratio", "cratio", "acat"])
def test_densities_means_and_draws_are_as_brms_defines_them(family, link):
    source, draws = {"formula": "y ~ x", "family": family, "link": link}, 4000
    cuts = CUTS if family == "cumulative" else CUTS[[1, 0, 2]]
    chances = masses(family, link, 0.7 * x[:, None], cuts)
    expected = np.log(chances[np.arange(24), DATA["y"] - 1]).sum()
    values = {"x": 0.7, "threshold": cuts}
    assert log_likelihood(model_of(source, DATA), values) == pytest.approx(expected)
    fit = fit_from(source, DATA, {name: [value] * draws for name, value in values.items()})
    [found] = ask(fit, "predict", data={"x": x[:1]})["predictions"]["y"]
    assert [own["mean"] for own in found["probabilities"].values()] == pytest.approx(chances[0])
    mean, new = chances[0] @ [1, 2, 3, 4], found["predictive"]
    assert abs(new["mean"] - mean) < LIMIT * new["sd"] / draws**0.5
    law = fit.model.observations["y"].law
    assert evaluate(fit.model, law.mean(), values)[0] == pytest.approx(mean - 1)


def test_each_threshold_has_its_own_effect_of_numbers_and_categories():
    model = model_of({"formula": "y ~ x + cs(z + arm)", "family": "sratio"}, DATA)
    assert {"cs(z)[2]", "cs(arm)[c,0]", "threshold[2]"} <= {*names_of(model)}
    slopes, shifts = np.array([0.3, -0.5, 0.9]), np.array([[0.1, 0.2, 0.3], [-1, 0, 1]])
    eta = 0.7 * x[:, None] + np.outer(z, slopes) + np.r_[[[0, 0, 0]], shifts][np.arange(24) % 3]
    expected = np.log(masses("sratio", "logit", eta, CUTS)[np.arange(24), DATA["y"] - 1]).sum()
    values = {"x": 0.7, "threshold": CUTS, "cs(z)": slopes, "cs(arm)": shifts}
    assert log_likelihood(model, values) == pytest.approx(expected)


@pytest.mark.parametrize("terms", ["x", "cs(x)", "1"])
@pytest.mark.parametrize("levels", [[1, 2], [1, 2, 3, 4]])
def test_few_rows_and_two_categories(terms, levels):
    """Three thresholds must not be paired with three rows."""
    data, cuts = {"y": np.array([1, 2, 2]), "x": x[:3]}, CUTS[: len(levels) - 1]
    model = model_of({"formula": f"y ~ {terms}", "family": "acat"}, data, levels={"y": levels})
    chances = masses("acat", "logit", x[:3, None] * (terms != "1"), cuts)
    values = {"x": 1, "cs(x)": np.ones(len(cuts)), "threshold": cuts}
    expected = np.log(chances[[0, 1, 2], data["y"] - 1]).sum()
    assert log_likelihood(model, values) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("formula", "family", "words"),
    [
        ("y ~ cs(x)", "cumulative", "thresholds cross"),
        ("y ~ cs(x)", "gaussian", "sratio, cratio or acat"),
        ("y ~ cs(x)", "categorical", "sratio, cratio or acat"),
        ("y ~ cs(1)", "acat", "write cs(x)"),
        ("y ~ cs(x):z", "acat", "can only be added"),
        ("y ~ (cs(1)|arm)", "acat", "can only be added"),
    ],
)
def test_refusals(formula, family, words):
    assert words in refusal({"formula": formula, "family": family}, DATA).message
