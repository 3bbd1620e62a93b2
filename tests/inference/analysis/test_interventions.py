"""What effects and queries hold fixed, what they take from new rows, and what they warn of."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from bayesd.inference.analysis.bands import describe
from bayesd.inference.analysis.plots.regression import curves
from bayesd.inference.analysis.prediction.update import updated
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.tables.table import read_json
from bayesd.schemas.errors import InputError
from bayesd.schemas.limits import Limits
from bayesd.schemas.prediction import UpdateRequest
from bayesd.schemas.results import IntervalQuery
from tests.support.asking import ask, fit_from
from tests.support.fitting import draws_of, fit_of


def codes_of(reply):
    return [warning["code"] for warning in reply["warnings"]]


@pytest.fixture(scope="module")
def trial():
    rng, person = np.random.default_rng(0), np.repeat(np.arange(16), 3)
    arm = np.where(person < 8, "control", "drug")
    y = rng.normal(rng.normal(0, 2, 16)[person], 0.3)
    return fit_of(
        {"formula": "y ~ arm + (1|arm:subject)"}, {"y": y, "arm": arm, "subject": person % 8}
    )


@pytest.mark.parametrize(
    "rows", [{}, {"data": {"subject": [1, "new"]}}, {"data": {"subject": 9, "arm": "drug"}}]
)
def test_a_row_keeps_its_own_subject_in_another_arm(trial, rows):
    [contrast] = ask(trial, "effects", variable="arm", **rows)["contrasts"]
    coefficient = draws_of(trial, "arm[drug]")
    assert contrast["mean"] == pytest.approx(coefficient.mean())
    assert contrast["sd"] == pytest.approx(coefficient.std(ddof=1))


def test_so_it_does_in_a_plot(trial):
    points = trial.model.table["arm"].take(np.array([0, -1]))
    view = FitView(trial)
    found = curves(view, view.responses["y"], "arm", points, np.random.default_rng(0))
    gaps = found.means[0, 1] - found.means[0, 0]
    assert gaps.std() == pytest.approx(draws_of(trial, "arm[drug]").std(), rel=0.15)


def test_a_column_that_only_names_groups_has_no_effect(trial):
    with pytest.raises(InputError, match="only helps to name groups"):
        ask(trial, "effects", variable="subject")


@pytest.mark.parametrize(
    ("terms", "levels", "order"),
    [
        ("dose", {}, ["high", "Low", "none"]),
        ("dose", {"dose": ["none", "Low", "high"]}, ["none", "Low", "high"]),
        ('C(dose, reference="none")', {}, ["none", "high", "Low"]),
        ("0 + dose", {"dose": ["none", "Low", "high"]}, ["none", "Low", "high"]),
    ],
)
def test_contrasts_follow_the_levels_and_the_reference(terms, levels, order):
    data = {"dose": ["high", "Low", "none"] * 4, "x": np.arange(12), "y": np.sin(np.arange(12))}
    fit = fit_of({"formula": f"y ~ {terms} + x"}, data, fields={"levels": levels})
    contrasts = ask(fit, "effects", variable="dose")["contrasts"]
    assert [(each["reference"], each["value"]) for each in contrasts] == [
        (order[0], v) for v in order[1:]
    ]
    by = ask(fit, "effects", variable="x", by="dose")["average_slopes"]
    assert [each["by"]["dose"] for each in by] == levels.get("dose", ["high", "Low", "none"])


def test_the_effect_on_trials_is_a_rate_over_all_trials():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 400))
    data = {
        "x": [0, 1, 0, 1],
        "z": np.array([0, 0, 3, 3]),
        "n": np.array([900, 50, 0, 50]),
        "y": [0] * 4,
    }
    model = ["y ~ Binomial(n, invlogit(a + b * x + z))", "a ~ Normal(0, 1)", "b ~ Normal(0, 1)"]
    fit = fit_from(model, data, {"a": a, "b": b})
    rates = expit((a + b)[:, None] + data["z"])
    for rows, weights in (({}, data["n"]), ({"data": {"z": data["z"]}}, None)):
        found = ask(fit, "effects", variable="x", **rows)["predictions"][1]["mean"]
        assert found == pytest.approx(np.average(rates, axis=1, weights=weights).mean())


@pytest.mark.parametrize("empty", [("a1", "b2"), ("a2", "b3")])
def test_an_empty_cell_is_explained_and_the_advice_works(empty):
    cells = [(a, b) for a in ("a1", "a2") for b in ("b1", "b2", "b3") if (a, b) != empty] * 3
    a, b = zip(*cells, strict=True)
    fit = fit_of({"formula": "y ~ a * b"}, {"a": [*a], "b": [*b], "y": np.sin(np.arange(15))})
    words = "No fitted row has a = '{}' and b = '{}'".format(*empty)
    with pytest.raises(InputError, match=words):
        ask(fit, "effects", variable="a")
    with pytest.raises(InputError, match=words):
        ask(fit, "predict", data=dict(zip("ab", empty, strict=True)))
    others = sorted({*b} - {empty[1]})
    assert len(ask(fit, "effects", variable="a", by="b", data={"b": others})["contrasts"]) == 2


@pytest.fixture(scope="module")
def campaign():
    model = [
        *("y ~ Normal(lift, 1)", "lift = b * (tv - mean(tv))", "b ~ Normal(0, 5)"),
        *("spent = sum(tv)", "roi = sum(lift) / spent", "share = tv / spent"),
        *("miss = mean(y - lift)", "typical = mean(y)"),
    ]
    return fit_of(model, {"tv": [1, 2, 3, 6], "y": [-4, -2, 0, 6.5]})


def test_only_what_the_likelihood_uses_is_frozen(campaign):
    b, asked = draws_of(campaign, "b").mean(), ["roi", "spent", "share", "mean(tv)", "typical"]
    reply = ask(campaign, "query", data={"tv": [10, 30]}, expressions={k: k for k in asked})
    found = {name: each["mean"] for name, each in reply["results"].items()}
    expected = {"roi": b * 34 / 40, "spent": 40, "share[0]": 0.25, "share[1]": 0.75}
    assert found == pytest.approx(expected | {"mean(tv)": 3, "typical": 0.125})
    assert codes_of(reply) == ["extrapolation"]


def test_in_a_derived_value_a_response_is_its_column(campaign):
    asked = {"new": "sd(y)", "miss": "miss", "typical": "typical", "again": "mean(y)"}
    found = ask(campaign, "query", data={"tv": [3, 3], "y": [1, 4]}, expressions=asked)["results"]
    assert found["miss"]["mean"] == found["typical"]["mean"] == 2.5
    assert abs(found["again"]["mean"]) < 0.1


def test_an_update_takes_reported_totals_over_the_joint_rows(campaign):
    new = read_json({"tv": 8, "y": 10}, Limits())
    task, _ = updated(FitView(campaign), UpdateRequest(), new, Limits())
    assert task.recipe.frozen["mean(tv)"] == 3 and task.recipe.frozen["sum(tv)"] == 20


def test_every_route_with_new_rows_warns_where_they_leave_the_fitted_ones():
    rng = np.random.default_rng(0)
    data = {
        "x": rng.random(40),
        "z": rng.random(40),
        "g": np.arange(40) % 4,
        "y": rng.normal(size=40),
    }
    fit = fit_of({"formula": "y ~ x + z + (1|g)"}, data)
    for route, options in (
        ("predict", {}),
        ("query", {"expressions": {"it": "y"}}),
        ("effects", {"variable": "x"}),
    ):
        assert not codes_of(ask(fit, route, data={"x": 0.5, "z": 0.5, "g": 1}, **options))
        strange = ask(fit, route, data={"x": 0.5, "z": 7, "g": 9}, **options)
        assert codes_of(strange) == ["new_level", "extrapolation"], route
    assert codes_of(ask(fit, "effects", variable="x", values=[0.5, 2])) == ["extrapolation"]
    assert codes_of(ask(fit, "effects", variable="g", values=[1, 9])) == ["new_level"]


def test_every_result_carries_the_warnings_of_its_fit():
    data = {"g": np.repeat(["a", "b"], 30), "y": np.arange(60) < 12}
    fit = fit_of({"formula": "y ~ g", "family": "bernoulli"}, data)
    asked = {"predict": {"data": {"g": "b"}}, "effects": {"variable": "g"}, "kfold": {"k": 2}}
    asked |= {"query": {"expressions": {"it": "Intercept"}}, "bayes-factor": {"parameter": "g[b]"}}
    plain = ("summary", "diagnostics", "draws", "loo", "waic", "ppc", "sensitivity", "evidence")
    for route, options in (dict.fromkeys(plain, {}) | asked).items():  # noqa: RUF024
        assert "separation" in codes_of(ask(fit, route, **options)), route


def test_a_mean_that_one_draw_would_stand_for_is_null():
    fit = fit_of({"formula": "log(y) ~ x"}, {"y": [12, 30, 7, 95, 41], "x": [0, 1, 0, 1, 0]})
    predicted = ask(fit, "predict", data={"x": 0})
    effects = ask(fit, "effects", variable="x")
    queried = ask(fit, "query", data={"x": 0}, expressions={"it": "expected(y)"})
    found = (
        predicted["predictions"]["y"][0]["expected"],
        effects["predictions"][0],
        queried["results"]["it"],
    )
    for reply, each in zip((predicted, effects, queried), found, strict=True):
        assert each["mean"] is each["sd"] is None and "undefined" in codes_of(reply)
        assert each["median"] == pytest.approx(found[0]["median"]) and 10 < each["median"] < 60


@pytest.mark.parametrize(
    ("law", "least", "most"),
    [
        *((law, 0, 0) for law in (stats.norm(), stats.bernoulli(0.001), stats.poisson(0.01))),
        *((law, 0, 0.01) for law in (stats.lognorm(1), stats.t(4), stats.nbinom(0.1, 0.01))),
        (stats.lognorm(1.5), 0, 0.03),
        (stats.cauchy(), 0.8, 1),
        (stats.pareto(0.7), 0.99, 1),
    ],
)
def test_how_often_draws_are_left_without_a_mean(law, least, most):
    draws = law.rvs((300, 4000), random_state=0).astype(float)
    assert least <= np.isnan(describe(draws, IntervalQuery(), open_ended=True)[:, 0]).mean() <= most


def test_one_sites_effect_under_a_crossed_grouping_is_said_to_be_held(trial):
    rng, site, arm = np.random.default_rng(1), np.repeat(np.arange(6), 20), np.arange(120) % 2
    data = {"y": rng.normal(2 * (site - 2) * arm), "site": site, "arm": arm}
    fit = fit_of({"formula": "y ~ C(arm) + (1|site) + (1|site:arm)"}, data)
    assert codes_of(ask(fit, "effects", variable="arm", by="site")) == ["direct_effect"]
    assert not codes_of(ask(fit, "effects", variable="arm"))
    assert not codes_of(ask(trial, "effects", variable="arm", by="subject"))


@pytest.mark.parametrize("formula", ["y ~ a * b", "y ~ 0 + a:b"])
def test_the_last_cell_of_a_design_is_empty(formula):
    data = {"y": np.arange(10.0) ** 2, "a": list("ppqqr" * 2), "b": list("uvuvu" * 2)}
    with pytest.raises(InputError, match="No fitted row has a = 'r' and b = 'v'"):
        ask(fit_of({"formula": formula}, data), "effects", variable="b")


def test_an_interaction_whose_only_cell_is_empty():
    data = {"y": np.arange(6.0), "a": list("ppq" * 2), "b": list("uvu" * 2)}
    with pytest.raises(InputError, match="No row has a = 'q' and b = 'v'"):
        fit_of({"formula": "y ~ a * b"}, data)
