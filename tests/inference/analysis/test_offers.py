"""What a job offers to ask is what the results can answer."""

import numpy as np
import pytest

from bayesd.inference.analysis.offers import effect_variables, has_lifetime
from bayesd.inference.analysis.view.model import ModelView
from tests.support.asking import ask
from tests.support.fitting import fit_of, model_of

rng, ROWS = np.random.default_rng(1), 48
DATA = {
    **{name: rng.normal(size=ROWS) for name in "xzy"},
    **{name: rng.uniform(0.5, 1.5, ROWS) for name in ("w", "e", "life")},
    "k": rng.poisson(2, ROWS),
    "n": rng.integers(10, 20, ROWS),
    "c": np.arange(ROWS) % 2,
    "low": np.full(ROWS, -9) - np.arange(ROWS),
    "g": [*"abcdef"] * 8,
    "arm": [*"AABB"] * 12,
    "t": np.arange(ROWS) // 6,
}


def view_of(formula, family="gaussian", **fields):
    return ModelView(model_of({"formula": formula, "family": family, **fields}, DATA))


@pytest.mark.parametrize(
    ("formula", "family", "variables"),
    [
        ("y ~ 1", "gaussian", ""),
        ("y | weights(w) + cens(c) ~ (1|g) + arm + x", "gaussian", "arm x g"),
        ("y ~ z + x + (x|g)", "gaussian", "z x g"),
        ("y ~ x + arm + z", "gaussian", "x arm z"),
        ("y | se(e) + trunc(lb=low) ~ x", "gaussian", "x"),
        ("y ~ me(x, e) + offset(z)", "gaussian", "x"),
        ("y ~ s(x) + (1|g:arm)", "gaussian", "x"),
        ("y ~ x + ar(t, gr=g)", "gaussian", "x"),
        ("y ~ x + (1|mm(g, arm, weights=cbind(w, e)))", "gaussian", "x g arm"),
        ("y ~ 0 + x", "gaussian", "x"),
        (["y ~ x", "sigma ~ z"], "gaussian", "x"),
        ("k | trials(n) ~ arm", "binomial", "arm"),
        ("k ~ x + offset(log(e))", "poisson", "x"),
        ("k ~ e + offset(log(e))", "poisson", "e"),
        ("k ~ 0 + x", "poisson", "x"),
        ("k | rate(e) ~ x", "negbinomial", "x"),
        ("c ~ x + offset(z)", "bernoulli(probit)", "x"),
        ("c ~ 0 + x", "bernoulli", "x"),
        ("k ~ x + offset(z)", "zero_inflated_poisson", "x"),
        ("g ~ x", "categorical", "x"),
        ("k ~ x", "cumulative", "x"),
        ("y ~ 0 + arm + x", "gaussian", "arm x"),
        ("k ~ x + offset(z)", "cumulative", "x"),
        ("life | cens(c) ~ x + offset(z)", "weibull", "x"),
        ("life ~ x + offset(z)", "gamma", "x"),
        ("life | cens(c) ~ x + strata(arm)", "cox", "x"),
    ],
)
def test_only_columns_with_an_estimated_effect_are_offered(formula, family, variables):
    assert effect_variables(view_of(formula, family)) == variables.split()


def test_a_column_inside_a_curve_is_no_offset():
    statements = ["y ~ Normal(z + b * (x - a), 1)", "a ~ Normal(0, 1)", "b ~ Normal(0, 1)"]
    assert effect_variables(ModelView(model_of(statements, DATA))) == ["x"]


@pytest.mark.parametrize(
    ("formula", "family", "expected"),
    [
        ("life | cens(c) ~ x", "lognormal", True),
        ("life ~ x", "cox", True),
        ("life ~ x", "weibull", True),
        ("life ~ x", "lognormal", False),
        ("life | cens(-c) ~ x", "lognormal", False),
        ("y | cens(c) ~ x", "gaussian", False),
        ("k | cens(c) ~ x", "poisson", False),
    ],
)
def test_a_time_to_an_event_is_told_from_other_censored_values(formula, family, expected):
    assert has_lifetime(view_of(formula, family)) is expected


def test_effects_are_rates_and_their_trials_make_them_counts():
    data = {"k": [10, 90, 30], "n": [100, 300, 200], "arm": [*"ABA"], "w": [1, 2, 1]}
    fit = fit_of({"formula": "k | trials(n) + weights(w) ~ arm", "family": "binomial"}, data)
    reply = ask(fit, "effects", variable="arm")
    assert reply["trials"] == {"k": pytest.approx(225)}
    assert reply["predictions"][1]["mean"] == pytest.approx(0.3, abs=0.01)
    assert ask(fit, "effects", variable="arm", weights="w")["trials"] == pytest.approx(
        reply["trials"]
    )
    rows = {"arm": [*"AB"], "n": [10, 30]}
    assert ask(fit, "effects", variable="arm", data=rows)["trials"] == {"k": pytest.approx(20)}
    assert ask(fit, "effects", variable="arm", data={"arm": ["A"]})["trials"] == {}
    assert ask(fit, "effects", variable="arm", by=["w"])["trials"] == {}
