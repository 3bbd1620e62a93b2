"""What formulas add to the workflow: frozen bases, fixed effects and correlated group effects."""

import numpy as np
import pytest

from inference.analysis.prediction.update import updated
from inference.model.prior import draw_prior
from inference.model.table import read_json
from schemas.errors import InputError
from schemas.limits import Limits
from schemas.prediction import UpdateRequest
from tests.support.asking import ask, fit_from, line_data
from tests.support.fitting import LIMIT, fit_of, model_of

DATA = line_data(24) | {
    "region": ["east", "north", "west"] * 8,
    "g": list("ABCD") * 6,
    "count": np.arange(24) % 5,
}


def any_fit(formula, count=4000, **source):
    """Its draws are from the prior, which serves wherever only the arithmetic is in question."""
    source["formula"] = formula
    model = model_of(source, DATA)
    draws = draw_prior(model.variables.values(), model.table, count, np.random.default_rng(0))
    return fit_from(source, DATA, draws)


def expected(fit, data, **options):
    [rows] = ask(fit, "predict", data=data, **options)["predictions"].values()
    return [row["expected"] for row in rows]


@pytest.mark.parametrize("terms", ["poly(x, 2)", "bs(x, df=4)", "scale(x) * region", "(x|g)"])
def test_a_row_alone_is_predicted_as_it_was_fitted(terms):
    fit = any_fit(f"y ~ {terms}", 40)
    [alone] = expected(fit, {name: DATA[name][4] for name in ("x", "region", "g")})
    assert alone["mean"] == pytest.approx(DATA["y"][4] - ask(fit, "ppc")["residuals"]["y"][4])


def test_an_offset_scales_the_mean_and_cannot_be_left_out():
    fit = any_fit("count ~ offset(log(abs(x)))", 40, family="poisson")
    once, twice = expected(fit, {"x": [3, 6]})
    assert twice["mean"] == pytest.approx(2 * once["mean"])
    with pytest.raises(InputError, match="needs the column 'x'"):
        expected(fit, {})


def test_a_fixed_effect():
    fit = any_fit("y ~ region + x", 40)
    north = ask(fit, "summary")["parameters"]["region[north]"]["mean"]
    assert ask(fit, "effects", variable="region")["contrasts"][0]["mean"] == pytest.approx(north)
    with pytest.raises(InputError, match="'south' in row 1"):
        expected(fit, {"region": ["east", "south"], "x": 0})
    new = read_json({"region": "south", "x": 0, "y": 1}, Limits())
    task, model = updated(fit, UpdateRequest(), new, Limits())
    assert model.variables["region"].node.factors[-1].labels == ("north", "south", "west")
    assert task.recipe.statements == fit.task.recipe.statements


def test_a_new_group_has_the_covariance_of_the_population():
    fit = any_fit("y ~ x + (1 + x|g)")
    values = fit.posterior.values
    zero, one = (np.array(e["draws"]) for e in expected(fit, {"g": "new", "x": [0, 1]}, draws=True))
    first = (zero - values["Intercept"]) / values["1|g_sigma"]
    second = (one - zero - values["x"]) / values["x|g_sigma"]
    r = values["g_corr"][:, 0, 1]
    independent = np.cov(first, (second - r * first) / np.sqrt(1 - r**2))
    assert np.abs(independent - np.eye(2)).max() < LIMIT * np.sqrt(2 / 4000)


def test_the_summary_shows_group_effects_under_their_own_names():
    reply = ask(any_fit("y ~ x + (1 + x|g)", 40), "summary")
    assert {name.split("[")[0] for name in reply["parameters"]} == {
        *("Intercept", "x", "sigma", "g_corr"),
        *("1|g", "x|g", "1|g_sigma", "x|g_sigma"),
    }
    assert list(reply["shrinkage"][0]["groups"]) == list("ABCD")


def test_names_with_commas_can_be_listed():
    fit = any_fit("y ~ poly(x, 2) + (region|g)", 40)
    found = ask(fit, "summary", vars=["g_corr[1,region[west]], poly(x, 2),,sigma,"])["parameters"]
    assert (len(found), next(iter(found))) == (4, "g_corr[1,region[west]]")
    with pytest.raises(InputError, match=r"no parameter 'poly\(x, 3\)'"):
        ask(fit, "summary", vars=["sigma,poly(x, 3)"])


def test_folds_that_leave_out_a_level_of_a_fixed_effect_are_refused():
    fit = fit_of({"formula": "y ~ region + scale(x)"}, DATA)
    assert ask(fit, "kfold", k=3)["converged"]
    with pytest.raises(InputError, match="cannot be predicted from the others"):
        ask(fit, "kfold", group="region")
