"""Non-linear formulas, and formulas of several responses, against the statements they stand for."""

import numpy as np
import pytest

from tests.inference.model.reading import log_likelihood, refusal
from tests.support.fitting import model_of

_rng = np.random.default_rng(0)
x, arm = _rng.uniform(0, 5, 40), np.arange(40) % 2
DATA = {"x": x, "arm": arm, "y": _rng.poisson(3, 40), "m": _rng.normal(size=40), "rate": 0 * x}
PRIORS = {"top_Intercept": "Normal(1, 1)", "rate_Intercept": "HalfNormal(1)"}


def test_a_curves_parameters_hide_columns_and_pass_through_the_link():
    formula = ["y ~ top * exp(-rate * x)", "top + rate ~ arm"]
    model = model_of({"formula": formula, "nl": True, "family": "poisson", "priors": PRIORS}, DATA)
    values = {"top_Intercept": 1, "top_arm": 0.5, "rate_Intercept": 0.2, "rate_arm": -0.1}
    by_hand = ["y ~ Poisson(exp((a + 0.5 * arm) * exp(-(0.2 - 0.1 * arm) * x)))", "a ~ Flat()"]
    assert log_likelihood(model, values) == pytest.approx(
        log_likelihood(model_of(by_hand, DATA), {"a": 1})
    )


def test_each_response_has_its_own_family_and_parameters():
    source = {
        "formula": ["m ~ x", "nu = 4", "y ~ m", "shape ~ arm"],
        "family": ["student", "negbinomial"],
    }
    names = {
        "m_Intercept",
        "m_x",
        "m_sigma",
        "y_Intercept",
        "y_m",
        "y_shape_Intercept",
        "y_shape_arm",
    }
    model = model_of(source, DATA)
    assert set(model.variables) == names
    assert model.observations["m"].law.nodes[0].value == 4


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        ({"formula": ["y ~ top * x", "top ~ 1"], "nl": True}, '"top_Intercept"'),
        ({"formula": "y ~ top * x", "nl": True}, "each need a formula"),
        ({"formula": ["y ~ top * x + low", "top ~ 1"], "nl": True}, "no column 'low'"),
        ({"formula": ["y ~ top * x", "top + tip ~ 1"], "nl": True}, "which has sigma, top"),
        ({"formula": ["m ~ x", "y ~ m"], "family": ["gaussian"]}, "one entry for each"),
        ({"formula": "m ~ x", "family": ["gaussian", "poisson"]}, "one entry for each"),
        ({"formula": ["m ~ x", "sigma = 1", "sigma ~ x"]}, "given already"),
    ],
)
def test_a_list_of_formulas_that_does_not_fit_together_is_explained(source, advice):
    assert advice in refusal(source, DATA).message
