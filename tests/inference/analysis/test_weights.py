"""A frequency table and its rows written out give the same results."""

import re

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from bayesd.inference.analysis.view import cases
from bayesd.inference.analysis.view.fit import FitView
from bayesd.schemas.errors import InputError
from tests.support.asking import ask, document, downloaded, fit_from
from tests.support.fitting import LIMIT, codes_of, draws_of, fit_of, model_of, plain

MODEL = ["y ~ Poisson(exp(a + b * x){})", "a ~ Normal(0, 2)", "b ~ Normal(0, 2)"]
TABLE = {
    "x": np.repeat([0.0, 1, 2, 3, 4, 5, 9], 4),
    "y": np.tile([0, 1, 2, 6], 7),
    "n": np.array([90, 40, 9, 1] * 3 + [2, 5, 7, 0] * 3 + [0, 0, 0, 0]),
    "g": np.arange(28) % 7,
}
ROWS = {name: np.repeat(column, TABLE["n"]) for name, column in TABLE.items()}


def with_weights(text):
    return [MODEL[0].format(text), *MODEL[1:]]


@pytest.fixture(scope="module")
def pair():
    """With the very same draws."""
    draws = fit_of(with_weights(""), ROWS).posterior.values
    return fit_from(with_weights(", weights=n"), TABLE, draws), fit_from(
        with_weights(""), ROWS, draws
    )


@pytest.mark.parametrize("route", ["loo", "waic"])
def test_criteria(pair, route):
    found, expected = (ask(fit, route, pointwise=True) for fit in pair)
    for field in ("elpd", "se", "p", "cases"):
        assert found[field] == pytest.approx(expected[field]), field
    assert found["pointwise"]["cases"] == TABLE["n"].tolist()
    assert sum(found["pointwise"]["elpd"]) == pytest.approx(found["elpd"])


def test_effects_and_their_default_values(pair):
    found, expected = (ask(fit, "effects", variable="x") for fit in pair)
    for field in ("predictions", "contrasts", "average_slopes"):
        for ours, theirs in zip(found[field], expected[field], strict=True):
            assert ours["value"] == theirs["value"]
            assert ours["mean"] == pytest.approx(theirs["mean"], rel=1e-6)


def test_predictive_checks(pair):
    found, expected = (ask(fit, "ppc", draws=1000) for fit in pair)
    assert len(found["observed"]["y"]) == 28 and found["weights"]["y"] == TABLE["n"].tolist()
    assert found["r2"]["y"]["mean"] == pytest.approx(expected["r2"]["y"]["mean"], abs=0.01)
    for name, theirs in expected["statistics"]["y"].items():
        ours, sd = found["statistics"]["y"][name], (theirs["upper"] - theirs["lower"]) / 4
        assert ours["observed"] == pytest.approx(theirs["observed"]), name
        assert ours["mean"] == pytest.approx(theirs["mean"], abs=LIMIT * sd / 9), name
    assert found["coverage"]["y"] == pytest.approx(expected["coverage"]["y"], abs=0.02)


def test_kfold_deals_cases_and_not_rows(pair):
    found, loo = ask(pair[0], "kfold", k=5, pointwise=True), ask(pair[0], "loo")
    assert found["folds"] is None and found["cases"] == TABLE["n"].sum()
    assert found["elpd"] == pytest.approx(loo["elpd"], abs=3)
    assert found["se"] == pytest.approx(loo["se"], rel=0.05)


def test_grouped_folds_agree(pair):
    found, expected = (ask(fit, "kfold", group="g", k=7) for fit in pair)
    assert found["elpd"] == pytest.approx(expected["elpd"], abs=0.5)
    assert found["se"] == pytest.approx(expected["se"], rel=0.02)


def test_the_download_is_written_out_for_arviz(pair, tmp_path):
    found, expected = (downloaded(fit, tmp_path) for fit in pair)
    for group, name in (("log_likelihood", "y"), ("observed_data", "y"), ("constant_data", "x")):
        np.testing.assert_allclose(found[group][name], expected[group][name])


def test_the_report_checks_the_cases(pair):
    def observed(page):
        return re.findall(r'<th scope="row">(mean|sd|share of zeros)<td>(\d\.\d)', page)

    found, expected = (document(fit, "report").decode() for fit in pair)
    assert observed(found) == observed(expected) != []
    assert "which stand for 462 cases" in found


def test_held_out_rows_count_their_cases(pair):
    found, expected = (
        ask(f, "predict", data=d)["elpd"]["y"] for f, d in zip(pair, (TABLE, ROWS), strict=True)
    )
    assert (found["elpd"], found["se"]) == pytest.approx((expected["elpd"], expected["se"]))


def test_a_query_that_adds_up_weighted_rows_says_so(pair):
    def codes(text):
        return [w["code"] for w in ask(pair[0], "query", expressions={"it": text})["warnings"]]

    assert codes("mean(expected(y))") == codes("sum(y)") == ["unweighted"]
    assert codes("sum(n * expected(y)) / sum(n)") == codes("mean([a, b])") == []


def test_very_many_cases_are_checked_on_a_sample(pair, monkeypatch):
    monkeypatch.setattr(cases, "MOST_WRITTEN_OUT", 2000)
    huge = TABLE | {"n": TABLE["n"] * 10**8}
    fit = fit_from(with_weights(", weights=n"), huge, pair[0].posterior.values)
    reply = ask(fit, "ppc")
    assert [warning["code"] for warning in reply["warnings"]] == ["sampled"]
    error = ROWS["y"].std() / 2000**0.5
    assert abs(reply["statistics"]["y"]["mean"]["observed"] - ROWS["y"].mean()) < LIMIT * error


def survey(rows=400):
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows)
    return {"x": x, "y": rng.normal(x), "w": 5000 * expit(x) + 0.5}


@pytest.mark.parametrize(
    ("model", "advice"),
    [
        ({"formula": "y | weights(w{}) ~ x"}, ", scale="),
        (
            {"statements": ["y ~ Normal(b * x, 1, weights=w{})", "b ~ Normal(0, 9)"]},
            ", scale_weights=",
        ),
    ],
)
def test_survey_weights_are_asked_about_and_the_advice_works(model, advice):
    def written(option):
        [(key, text)] = model.items()
        return {key: text.format(option) if key == "formula" else [text[0].format(option), text[1]]}

    with pytest.raises(InputError, match=f"survey weights.*{advice[2:]}true.*{advice[2:]}false"):
        model_of(written(""), survey())
    scaled, kept = (fit_of(written(advice + answer), survey()) for answer in ("true", "false"))
    sds = [draws_of(fit, "x" if "formula" in model else "b").std() for fit in (scaled, kept)]
    assert sds[0] == pytest.approx(400**-0.5, rel=0.2)
    assert sds[0] / sds[1] == pytest.approx(survey()["w"].mean() ** 0.5, rel=0.1)


@pytest.mark.parametrize(("option", "warns"), [("", True), (", scale=false", False)])
def test_rounded_survey_weights_are_pointed_out(option, warns):
    data = survey() | {"w": np.random.default_rng(0).integers(20, 900, 400)}
    fit = fit_of({"formula": f"y | weights(w{option}) ~ x"}, data)
    assert ("whole_weights" in codes_of(fit)) == warns


@pytest.mark.parametrize("kind", ["histogram", "regions"])
def test_a_large_frequency_table_is_not_taken_for_a_survey(kind):
    rng, bins = np.random.default_rng(0), np.linspace(-2, 2, 200)
    data = {"y": bins, "x": bins * 0 + [0, 1] * 100, "n": rng.integers(20, 900, 200)}
    if kind == "regions":
        data |= {"y": data["x"], "x": rng.normal(size=100).repeat(2)}
    assert "whole_weights" not in codes_of(fit_of({"formula": "y | weights(n) ~ x"}, data))


def test_shares_weight_the_averages_but_each_row_is_one_case():
    data = survey()
    fit = fit_of({"formula": "y | weights(w, scale=true) ~ x"}, data)
    mean = ask(fit, "ppc")["statistics"]["y"]["mean"]
    assert mean["observed"] == pytest.approx(np.average(data["y"], weights=data["w"]))
    assert 0.2 < mean["p_value"] < 0.8 and ask(fit, "loo")["cases"] == 400
    sample = FitView(fit).responses["y"].cases.alike(fit.rng(""))
    assert abs(data["y"][sample].mean() - mean["observed"]) < LIMIT * stats.sem(data["y"])


def test_weights_that_are_all_zero_are_refused():
    with pytest.raises(InputError, match="All weights of y are zero"):
        model_of(with_weights(", weights=n * 0"), TABLE)


@pytest.mark.parametrize(
    ("formula", "family", "y"),
    [
        ("y | weights(n) ~ g", "bernoulli", [0, 1] * 3),
        ("y | trials(n) ~ g", "binomial", [0, 0, 9, 4, 5, 7]),
    ],
)
def test_a_level_with_no_cases_is_no_level_of_a_formula(formula, family, y):
    data = {"y": y, "g": list("aabbcc"), "n": [0, 0, 40, 10, 10, 40]}
    fit = fit_of({"formula": formula, "family": family}, data)
    assert list(fit.posterior.names) == ["Intercept", "g[c]"]
    assert fit.task.recipe.dropped_rows == [0, 1]


def test_successes_in_no_trials_are_still_refused():
    model = {"formula": "y | trials(n) ~ 1", "family": "binomial"}
    with pytest.raises(InputError, match="row 0"):
        model_of(model, {"y": [1, 2, 3], "n": [0, 5, 5]})


def test_effects_weigh_new_rows_that_hold_the_weights(pair):
    found, expected = (
        ask(pair[0], "effects", variable="x", values=[1], **rows)["average_slopes"][0]["mean"]
        for rows in ({"data": plain(TABLE)}, {})
    )
    assert found == pytest.approx(expected)
