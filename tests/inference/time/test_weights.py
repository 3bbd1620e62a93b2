"""Weights beside a trend, and beside any effect that each row has to itself."""

import numpy as np
import pytest

from bayesd.schemas.errors import InputError
from tests.statistical.forms.curves import lattice
from tests.statistical.random_models import disagreement
from tests.support.fitting import LIMIT, draws_of, fit_of, model_of

T = np.arange(100)
Y = np.abs(T - 50) / 25 + np.random.default_rng(0).normal(0, 0.3, 100)
DATA = {"y": Y, "t": T, "w": np.where(T < 50, 1, 5), "s": np.full(100, 0.3), "g": T % 5}
MAP = {"W": dict(zip("ab", np.array(lattice(10)).tolist(), strict=True))}


def test_a_trend_with_whole_weights_is_that_of_the_rows_written_out():
    # This default is on the verge of being widened, which would then depend on the draws.
    model = {"priors": {"trend(t)_swing": "HalfNormal(1)"}}
    weighted = fit_of(model | {"formula": "y | weights(w) ~ trend(t)"}, DATA)
    rows = {name: cells.repeat(DATA["w"]) for name, cells in DATA.items()}
    written = fit_of(model | {"formula": "y ~ trend(t)"}, rows)
    assert disagreement(weighted, written) < LIMIT


@pytest.mark.parametrize("family", ["gaussian", "student"])
@pytest.mark.parametrize("term", ["rw(t)", "ar(t)", "(1|t)", 'car(W, gr=t, type="icar")'])
def test_copies_of_rows_that_the_mean_can_meet_are_refused(term, family):
    tables = MAP if "car" in term else {}
    with pytest.raises(InputError, match="effect for each row"):
        model_of({"formula": f"y | weights(w) ~ {term}", "family": family}, DATA, tables=tables)


@pytest.mark.parametrize(
    "formula",
    [
        "y | weights(w, scale=true) ~ rw(t)",
        "y | weights(w) + se(s) ~ (1|t)",
        "y | weights(w) ~ (1|g)",
        ["y | weights(w) ~ 1", "sigma ~ rw(t)"],
    ],
)
def test_models_that_keep_some_noise_are_accepted(formula):
    assert model_of({"formula": formula}, DATA).rows == len(T)


def test_the_advice_for_means_of_several_values_finds_their_noise():
    rng = np.random.default_rng(1)
    y = rng.normal(0, 0.1, 100).cumsum() + rng.normal(0, 2 / np.sqrt(DATA["w"]))
    fit = fit_of({"formula": ["y ~ rw(t)", "sigma ~ offset(-log(w) / 2)"]}, DATA | {"y": y})
    log_sigma = draws_of(fit, "sigma_Intercept")
    assert fit.converged
    assert abs(log_sigma.mean() - np.log(2)) < 3 * log_sigma.std()
