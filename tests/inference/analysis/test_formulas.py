"""What formulas add to the workflow: frozen bases, fixed effects and correlated group effects."""

import numpy as np
import pytest

from bayesd.inference.analysis.prediction.update import updated
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.fit import Fit
from bayesd.inference.model.prior import draw_prior
from bayesd.inference.tables.table import read_json
from bayesd.schemas.errors import InputError
from bayesd.schemas.limits import Limits
from bayesd.schemas.prediction import UpdateRequest
from tests.support.asking import ask, downloaded, fit_from, line_data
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
    assert twice["median"] == pytest.approx(2 * once["median"])
    with pytest.raises(InputError, match="needs the column 'x'"):
        expected(fit, {})


def test_a_fixed_effect():
    fit = any_fit("y ~ region + x", 40)
    north = ask(fit, "summary")["parameters"]["region[north]"]["mean"]
    assert ask(fit, "effects", variable="region")["contrasts"][0]["mean"] == pytest.approx(north)
    with pytest.raises(InputError, match="'south' in row 1"):
        expected(fit, {"region": ["east", "south"], "x": 0})
    new = read_json({"region": "south", "x": 0, "y": 1}, Limits())
    task, model = updated(FitView(fit), UpdateRequest(), new, Limits())
    assert model.variables["region"].node.factors[-1].labels == ("north", "south", "west")
    assert task.recipe.statements[:2] == fit.task.recipe.statements[:2]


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


def test_identifiers_too_long_for_a_float_stay_apart(tmp_path):
    ids, effects = [10**17 + k for k in (1, 2, 2, 2)], np.tile([0, 8], (8, 1))
    data = {"y": [0] * 4, "x": [0, 1, 0, 1], "g": ids, "h": ids[::-1]}
    model = ["y ~ Normal(exp(x) * u[g] + (g == h), 1)", "u[g] ~ Normal(0, 1)"]
    fit = fit_from(model, data, {"u": effects})
    [average] = ask(fit, "effects", variable="x", values=[0])["predictions"]
    assert average["mean"] == pytest.approx(6.5)
    stored = downloaded(fit, tmp_path, groups=["constant_data"]).constant_data
    assert stored["g"].values.tolist() == list(map(str, ids))


@pytest.mark.parametrize("answers", [["True", "False", "Unsure"], ["True", "False"]])
def test_the_word_true_is_one_label_in_old_and_new_rows(answers):
    model = ['y ~ Normal(b * (said == "True"), 1)', "b ~ Normal(0, 1)"]
    fit = fit_from(model, {"y": [0] * len(answers), "said": answers}, {"b": [2] * 8})
    new = {"y": [1], "said": ["True"]}
    assert ask(fit, "predict", data=new)["predictions"]["y"][0]["expected"]["mean"] == 2
    [contrast] = ask(fit, "effects", variable="said", values=["False", "True"])["contrasts"]
    assert contrast["mean"] == 2
    _, again = updated(FitView(fit), UpdateRequest(data=new), read_json(new, Limits()), Limits())
    assert len(again.table["said"].held) == len(answers)


def test_correlated_effects_serve_every_route_from_the_stored_columns(tmp_path):
    first = fit_of({"formula": "y ~ x + (1 + x|g)"}, DATA, draws=250)
    fit = Fit.from_archive(first.to_archive())
    slopes = ask(fit, "draws", vars=["x|g[B]"])["draws"]["x|g[B]"]
    assert np.array_equal(np.ravel(slopes), fit.posterior.values["g_effects"][:, 1, 1])
    assert np.array_equal(downloaded(fit, tmp_path).posterior["x|g"].sel(g="B"), slopes)
    new = {"x": np.linspace(0, 1, 300), "g": ["A", "Y", "Z"] * 100}
    [effect] = ask(fit, "effects", variable="x", values=[2], data=new)["predictions"]
    [total] = ask(fit, "predict", data=new | {"x": 2}, aggregate={"stat": "mean"})["aggregate"]["y"]
    assert effect["sd"] == pytest.approx(total["expected"]["sd"])
    assert ask(fit, "kfold", k=2, group="g")["elpd"] < ask(fit, "loo")["elpd"] + 10
    assert ask(fit, "evidence")["log_evidence"] < ask(fit, "loo")["elpd"]
    more = {"x": [1], "y": [1], "g": ["Z"]}
    _, model = updated(FitView(fit), UpdateRequest(data=more), read_json(more, Limits()), Limits())
    assert model.size == fit.model.size + 2
