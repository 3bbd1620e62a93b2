"""A warning about what the data can tell apart is given where there is something to act on."""

import re

import numpy as np
import pytest

from bayesd.inference.checks import identification
from bayesd.inference.model.posterior import Posterior
from bayesd.inference.model.prior import draw_prior
from tests.support.fitting import LIMIT, codes_of, fit_of, model_of

RNG = np.random.default_rng(0)
X, W, NOISE = RNG.normal(size=(3, 60))
LEVEL = np.array(["a", *RNG.choice(["b", "c"], 59)])
DATA = {
    "y": X + NOISE,
    "x": X,
    "w": W,
    "twin": X + 0.05 * W,
    "age": 50 + 4 * X,
    "f": LEVEL,
    "is_b": (LEVEL == "b") * 1,
    "is_c": (LEVEL == "c") * 1,
    "id": np.arange(60),
    "pair": np.arange(60) // 2,
    "se": np.exp(W / 4),
    "n": np.full(60, 3),
    "k": RNG.poisson(2, 60),
    "X": RNG.normal(size=(60, 4)),
}
PRIORS = {
    **dict.fromkeys("abcd", "Normal(0, 100)"),
    **dict.fromkeys(["s", "tau"], "HalfNormal(2)"),
    **dict.fromkeys(["l1", "l2"], "HalfCauchy(1)"),
    **dict.fromkeys(["z1", "z2"], "Normal(0, 1)"),
    "local": "HalfCauchy(1, shape=4)",
}


def with_priors(model):
    """Statements get a prior for each usual name that they use."""
    if isinstance(model, list):
        used = set(re.findall(r"\w+", " ".join(model))) - {each.split()[0] for each in model}
        model = model + [f"{name} ~ {prior}" for name, prior in PRIORS.items() if name in used]
    return model


def warned(model):
    fit = fit_of(with_priors(model), DATA)
    return {warning.code: sorted(warning.parameters) for warning in fit.verdict.warnings}


@pytest.mark.parametrize(
    "model",
    [
        *({"formula": f"y ~ {terms}"} for terms in ("age", "age + I(age^2)", "age * w", "f")),
        ["y ~ Normal(a + b * age, s)", "a ~ Flat()"],
        ["y ~ Normal(a + b * age + c * age^2, s)"],
        ["y ~ Normal(a + b * age + c * w + d * age * w, s)"],
        ["y ~ Normal(a + b * is_b + c * is_c, s)"],
        ["age ~ Normal(a * se / (l1 + se), s)"],
        ["y ~ Normal(X @ (z * local * tau), s)", "z ~ Normal(0, 1, shape=4)"],
        ["y ~ Normal(X @ beta, s)", "beta ~ Normal(0, local * tau, shape=4)"],
        ["y ~ Normal(a * x + b * w, s)", "a ~ Normal(0, l1 * tau)", "b ~ Normal(0, l2 * tau)"],
        ["y ~ Normal(z1 * l1 * tau * x + z2 * l2 * tau * w, s)"],
        ["y ~ Normal(a + u[id], se)", "u[id] ~ Normal(0, tau)"],
        ["y ~ Normal(a + u[id], s * se)", "u[id] ~ Normal(0, tau)"],
        ["y ~ Normal(u[id], s)", "u[id] ~ Normal(0, 0.5)"],
        ["y ~ Normal(a + u[id] * x, s)", "u[id] ~ Normal(0, tau)"],
        ["y ~ Normal(a + cumsum(u)[id], s)", "u ~ Normal(0, tau, shape=60)"],
        ["y ~ Normal(u[id], s)", "x ~ Normal(u[id], 1)", "u[id] ~ Normal(0, tau)"],
        {"formula": "y ~ x + (1|pair)"},
        {"formula": "k ~ x + (1|id)", "family": "poisson"},
    ],
    ids=str,
)
def test_an_ordinary_model_has_no_warning(model):
    assert not warned(model)


@pytest.mark.parametrize(
    ("model", "code", "names"),
    [
        ({"formula": "y ~ x + twin"}, "high_correlation", ["twin", "x"]),
        (["y ~ Normal(a + b * x + c * twin / 10, s)"], "high_correlation", ["b", "c"]),
        (["y ~ Normal(a + b * age, s)"], "high_correlation", ["a", "b"]),
        (["y ~ Normal(a * x + b * x, s)"], "not_identified", ["a", "b"]),
        (["y ~ Normal(0, s * tau)"], "not_identified", ["s", "tau"]),
    ],
    ids=str,
)
def test_what_the_data_cannot_tell_apart_is_named(model, code, names):
    assert warned(model) == {code: names}


@pytest.mark.parametrize(
    ("model", "names"),
    [
        ({"formula": "y ~ x + (1|id)"}, ["1|id_sigma", "sigma"]),
        (["y ~ Normal(u[id], s)", "u[id] ~ Normal(a, tau)"], ["tau", "s"]),
        (["y ~ Normal(a + tau * z[id], s)", "z[id] ~ Normal(0, 1)"], ["tau", "s"]),
        (["se ~ LogNormal((tau * z)[id], s)", "z[id] ~ Normal(0, 1)"], ["tau", "s"]),
        (["y ~ Normal(a + u[id], s, weights=n / 3)", "u[id] ~ Normal(0, tau)"], ["tau", "s"]),
        (
            ["y ~ Normal(a + u[id], s, weights=n, scale_weights=false)", "u[id] ~ Normal(0, tau)"],
            None,
        ),
    ],
    ids=str,
)
def test_a_normal_effect_with_one_row_a_group_is_not_identified(model, names):
    """The ridge is slow to sample, and the warning follows from the model, so any draws do."""
    model = model_of(with_priors(model), DATA)
    values = draw_prior(model.variables.values(), model.table, 200, np.random.default_rng(0))
    found = identification.check(model, Posterior.from_values(model, values, 2), from_formula=True)
    assert [(each.code, each.parameters) for each in found] == [("not_identified", names)] * bool(
        names
    )


@pytest.mark.parametrize("method", ["auto", "metropolis"])
@pytest.mark.parametrize(
    ("share", "spike", "slab"), [(0.5, 1e-3, 10), (0.002, 0.01, 10), (0.5, 1e-6, 1e6)]
)
@pytest.mark.parametrize("by_hand", [False, True])
def test_a_mixture_prior_is_proper(share, spike, slab, by_hand, method):
    pairs = (share, spike), (1 - share, slab)
    parts = " + ".join(f"{weight} * exp(-(b / {sd})^2 / 2) / {sd}" for weight, sd in pairs)
    mixture = f"b ~ Mixture([{share}, {1 - share}], [Normal(0, {spike}), Normal(0, {slab})])"
    prior = ["b ~ Flat()", f"target += log({parts})"] if by_hand else [mixture]
    fit = fit_of([f"y ~ Normal(b, {10 * slab})", *prior], {"y": [0.1]}, method=method)
    assert "improper" not in codes_of(fit)
    if fit.converged:
        inside = np.mean(np.abs(fit.posterior.pooled) < 5 * spike)
        assert inside == pytest.approx(share + (1 - share) * 4 * spike / slab, abs=LIMIT * 0.5 / 20)
