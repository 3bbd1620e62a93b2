"""A boolean spans what the same column does as two labels, as in R."""

import numpy as np
import pytest

from tests.inference.model.reading import names_of
from tests.support.asking import ask
from tests.support.fitting import fit_of, model_of

RNG = np.random.default_rng(3)
X, Z, GROUP = RNG.normal(size=80), RNG.normal(size=80), RNG.choice(["p", "q"], 80)
DATA = {"x": X, "z": Z, "g": GROUP, "flag": Z > 0, "word": np.where(Z > 0, "on", "off")}
DATA["y"] = np.where(Z > 0, 3 + 2 * X, -X) + RNG.normal(0, 0.1, 80)


def names(terms):
    return [n for n in names_of(model_of({"formula": f"y ~ {terms}"}, DATA)) if n != "sigma"]


@pytest.mark.parametrize("flag", ["flag", "I(z > 0)"])
@pytest.mark.parametrize(
    "terms", ["{}", "0 + {}", "{}:x", "{} * x", "{} / x", "{}:g", "0 + {}:g", "x + (0 + {}|g)"]
)
def test_it_has_as_many_coefficients_as_two_labels(terms, flag):
    assert len(names(terms.format(flag))) == len(names(terms.format("word")))


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ("flag * x", ["Intercept", "flag", "x", "flag:x"]),
        ("0 + flag", ["flag[false]", "flag[true]"]),
        ("flag:x", ["Intercept", "flag:x[false]", "flag:x[true]"]),
        ("0 + I(z > 0)", ["I(z > 0)[false]", "I(z > 0)[true]"]),
        ("I(1 * flag):x", ["Intercept", "I(1 * flag):x"]),
    ],
)
def test_the_one_contrast_keeps_the_plain_name(terms, expected):
    assert names(terms) == expected


@pytest.mark.parametrize("flag", ["flag", "I(z > 0)"])
def test_each_level_gets_its_own_line(flag):
    model = {"formula": f"y ~ 0 + {flag} / x", "priors": {flag: "Normal(0, 50)"}}
    fit = fit_of(model, DATA)
    found = ask(fit, "summary")["parameters"]
    for label, rows in (("false", Z <= 0), ("true", Z > 0)):
        least_squares = np.polyfit(X[rows], DATA["y"][rows], 1)
        for name, value in zip((f"{flag}:x", flag), least_squares, strict=True):
            own = found[f"{name}[{label}]"]
            assert abs(own["mean"] - value) < 4.5 * own["mcse_mean"]
    new = {"x": 1, "flag": [0, 1], "z": [-1, 1]}
    means = [row["expected"]["mean"] for row in ask(fit, "predict", data=new)["predictions"]["y"]]
    assert means == pytest.approx([-1, 5], abs=0.1)
