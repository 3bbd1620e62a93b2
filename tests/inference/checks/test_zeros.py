"""The warning that the zeros follow a predictor which psi lacks."""

import numpy as np
import pytest
from scipy.special import expit

from tests.support.fitting import codes_of, fit_of

GROUP = np.repeat(np.arange(20), 30)
ARM = GROUP % 2


def warned(formula, family, **data):
    fit = fit_of({"formula": formula, "family": family}, {"g": GROUP, "arm": ARM, **data})
    return "varying_zeros" in codes_of(fit)


@pytest.mark.parametrize("term", ["arm", "C(arm)"])
def test_arms_that_differ_in_their_extra_zeros(term):
    rng = np.random.default_rng(0)
    y = rng.poisson(6 - ARM) * (rng.random(600) < 0.3 + 0.3 * ARM)
    assert warned(f"y ~ {term}", "zero_inflated_poisson", y=y)
    assert not warned([f"y ~ {term}", f"psi ~ {term}"], "zero_inflated_poisson", y=y)


def test_clusters_that_differ_in_their_hurdle():
    rng = np.random.default_rng(0)
    y = rng.lognormal(size=600) * (rng.random(600) < expit(rng.normal(size=20))[GROUP])
    assert warned("y ~ arm + (1|g)", "hurdle_lognormal", y=y)
    assert not warned(["y ~ arm + (1|g)", "psi ~ arm + (1|g)"], "hurdle_lognormal", y=y)


def test_a_frequency_table_counts_as_its_rows():
    data = {"arm": np.repeat([0, 1], 3), "y": [0, 5, 6] * 2, "n": [70, 15, 15, 40, 30, 30]}
    model = {"formula": "y | weights(n) ~ arm", "family": "zero_inflated_poisson"}
    assert "varying_zeros" in codes_of(fit_of(model, data))


def test_a_constant_chance_is_seldom_doubted():
    rng, count = np.random.default_rng(1), 0
    for _ in range(30):
        x = rng.lognormal(0, 0.5, 600)
        y = rng.poisson(np.exp(0.3 * x + ARM)) * (rng.random(600) < 0.7)
        count += warned("y ~ x + C(arm)", "zero_inflated_poisson", y=y, x=x)
    assert count <= 1
