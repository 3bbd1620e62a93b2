"""A likelihood that is flat only nearby is not one that the data leave free."""

import numpy as np
import pytest

from tests.support.fitting import fit_of

X = np.arange(50.0)
DATA = {"x": X, "y": np.random.default_rng(0).poisson(np.where(X < 30, 4, 6.5))}


@pytest.mark.parametrize(
    ("mean", "prior", "flat"),
    [
        ("where(x < k, a, b)", "Uniform(0, 50)", []),
        ("where(x < k, a, a + b)", "Uniform(60, 70)", ["b", "k"]),
        ("(a + b) * where(x < k, 1, 1.6)", "Uniform(0, 50)", ["a", "b"]),
    ],
)
def test_a_change_point_is_identified_within_the_data(mean, prior, flat):
    model = [f"y ~ Poisson({mean})", "a ~ Gamma(4, 1)", "b ~ Gamma(4, 1)", f"k ~ {prior}"]
    fit = fit_of(model, DATA, method="metropolis")
    named = [w.parameters for w in fit.verdict.warnings if w.code == "not_identified"]
    assert sorted(name for names in named for name in names) == flat


def test_groups_whose_scales_differ_vastly_are_identified():
    g = np.arange(60) % 2
    y = np.where(g, 1e5, 1) * np.random.default_rng(0).normal(size=60)
    assert not fit_of({"formula": ["y ~ g", "sigma ~ g"]}, {"y": y, "g": g}).verdict.warnings
