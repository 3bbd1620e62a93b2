"""Survival curves and median times, against SciPy and Kaplan-Meier."""

import numpy as np
import pytest
from scipy import stats

from bayesd.inference.analysis.plots.canvas import drawing
from bayesd.inference.analysis.plots.catalogue import sheet_of
from bayesd.inference.analysis.plots.context import PlotContext
from bayesd.inference.analysis.view.fit import FitView
from bayesd.schemas.errors import InputError
from bayesd.schemas.plots import PlotRequest
from tests.inference.formulas.test_cox import cox, study
from tests.support.asking import ask, document, fit_from
from tests.support.fitting import fit_of

M = np.random.default_rng(0).uniform(1, 2, 400)
DATA = {"y": [2, 3, 5], "x": [1, 2, 3], "a": [1, 1, 2], "w": [1, 4, 2], "c": [0, 1, 0]}
TIMES = np.array([-1, 0, 1.5, 4, 60])


def fit_with(statement):
    return fit_from([statement, "m ~ Uniform(1, 2)"], DATA, {"m": M})


def codes_of(reply):
    return {warning["code"] for warning in reply["warnings"]}


@pytest.mark.parametrize("lived", [None, 3])
@pytest.mark.parametrize(
    ("statement", "exact"),
    [
        ("y ~ Censored(Weibull(2, m * x), right=c)", stats.weibull_min(2, scale=2 * M)),
        ("y ~ Truncated(Gamma(2, 1 / m / x), lower=a)", stats.gamma(2, scale=2 * M)),
        ("y ~ Truncated(Normal(m * x, 1), lower=1)", stats.truncnorm(1 - 2 * M, 99, 2 * M)),
        ("log(y) ~ Normal(m, 1)", stats.lognorm(1, scale=np.exp(M))),
        ("y ~ Poisson(m * x)", stats.poisson(2 * M)),
    ],
)
def test_curves_and_medians_are_those_of_the_distribution(statement, exact, lived):
    options = {"survived": "lived"} if lived else {}
    data = {"x": [2], "lived": [lived]}
    reply = ask(
        fit_with(statement), "survival", data=data, times=[*TIMES], interval="eti", **options
    )
    [row], start = reply["curves"]["y"], lived or -np.inf
    chances = exact.sf(np.maximum(TIMES, start)[:, None]) / exact.sf(start)
    medians = exact.isf(exact.sf(start) / 2)
    for band, draws in ((row["survival"], chances), (row["median_time"], medians)):
        assert band["mean"] == pytest.approx(draws.mean(axis=-1))
        assert band["lower"] == pytest.approx(np.quantile(draws, 0.025, axis=-1))
    assert codes_of(reply) == {"extrapolation"}


def test_a_hurdle_that_most_rows_do_not_pass_has_the_median_zero():
    reply = ask(fit_with("y ~ HurdleGamma(0.3, m, 1)"), "survival", times=[0])
    [row] = reply["curves"]["y"]
    assert (row["survival"]["mean"], row["median_time"]["upper"]) == ([pytest.approx(0.3)], 0)


@pytest.mark.parametrize(
    ("statement", "options", "words"),
    [
        ("c ~ Bernoulli(m / 2)", {}, "with a CDF"),
        ("y ~ Density(-m * y)", {}, "with a CDF"),
        ("y ~ Normal(m * x, 1)", {"data": {"z": [1]}}, "needs the column 'x'"),
        ("y ~ Normal(m, 1)", {"data": {"z": [1, None]}, "survived": "z"}, "missing"),
        ("y ~ Exponential(m * x)", {"data": {"x": [1]}, "survived": "z"}, "'z'"),
    ],
)
def test_a_bad_question_is_refused(statement, options, words):
    with pytest.raises(InputError, match=words):
        ask(fit_with(statement), "survival", times=[1], **options)


@pytest.fixture(scope="module")
def stratified():
    data = study("strata")
    data["t"], data["s"] = (
        np.minimum(data["t"], 6 - 4 * data["g"]),
        data["s"] * (data["t"] < 6 - 4 * data["g"]),
    )
    return fit_of(cox("Surv(t, s) ~ x + strata(g)"), data)


def test_a_cox_curve_is_right_until_its_stratums_last_time_and_null_after(stratified):
    data = {"x": [0, 0, -4], "g": [0, 1, 1]}
    reply = ask(stratified, "survival", data=data, times=[1.5, 5, 7])
    first, second, lasting = reply["curves"]["t"]
    for row, truths in ((first, [(1.5 / 5) ** (1 / 0.3), 1]), (second, [1.5**0.5])):
        band, known = row["survival"], len(truths)
        errors = (band["mean"][:known] - np.exp(np.negative(truths))) / band["sd"][:known]
        assert np.abs(errors).max() < 3.5
        assert band["mean"][known:] == band["upper"][known:] == [None] * (3 - known)
    assert (
        abs(first["median_time"]["mean"] - 5 * np.log(2) ** 0.3) < 3.5 * first["median_time"]["sd"]
    )
    assert set(lasting["median_time"].values()) == {None}
    assert "beyond_follow_up" in codes_of(reply)


def test_the_report_of_a_cox_model_shows_its_curves(stratified):
    assert "Survival of t, by g" in document(stratified, "report").decode()


def test_curves_from_before_the_first_entry_say_so():
    fit = fit_of(cox("Surv(a, t, s) ~ x"), study("late", 100))
    asked = {"data": {"x": [0], "age": [50]}, "times": [60]}
    assert "delayed_entry" in codes_of(ask(fit, "survival", **asked))
    assert "delayed_entry" not in codes_of(ask(fit, "survival", **asked, survived="age"))


def lines_of(fit, **options):
    with drawing():
        sheet = sheet_of(PlotContext(FitView(fit), PlotRequest(kind="survival", **options)))
        return [line.get_data() for line in sheet.panels[0].lines]


def test_the_plot_weighs_its_rows():
    fit = fit_with("y ~ Censored(Weibull(2, m * x), right=c, weights=w)")
    (times, curve), (_, steps), *_ = lines_of(fit, x="a")
    rows = ask(fit, "survival", data={"x": [1, 2]}, times=[*times])["curves"]["y"]
    means = np.average([row["survival"]["mean"] for row in rows], axis=0, weights=[1, 4])
    assert curve == pytest.approx(means, abs=0.02)
    assert steps == pytest.approx([1, 0.8, 0.8])


def test_under_delayed_entry_the_curve_follows_kaplan_meier():
    fit = fit_of(cox("Surv(a, t, s) ~ x"), study("late", 1500))
    (times, curve), (ends, steps), _ = lines_of(fit)
    # The estimate's own sd is about 0.025 here, as few rows are at risk at first.
    assert np.abs(np.interp(ends, times, curve) - steps).max() < 0.08


@pytest.fixture(scope="module")
def frail():
    statements = ["y ~ Exponential(u[a])", "u[a] ~ Gamma(m, m)", "m ~ Uniform(1, 3)"]
    return fit_from(statements, DATA, {"m": np.full(8000, 2.0), "u": np.full((8000, 2), 0.3)})


@pytest.mark.parametrize(
    ("rows", "groups", "expected"),
    [
        ({"a": 1}, None, np.exp(-0.3)),
        ({}, "typical", np.exp(-1)),
        ({"a": 1}, "new", 4 / 9),
        ({}, None, 4 / 9),
    ],
)
def test_curves_are_of_the_groups_that_are_asked_for(frail, rows, groups, expected):
    reply = ask(frail, "survival", data={"x": [0]} | rows, times=[1], groups=groups)
    assert reply["curves"]["y"][0]["survival"]["mean"] == pytest.approx([expected], abs=0.02)
    assert reply["groups"] == (groups or ("fitted" if rows else "new"))
    assert ("new_level" in codes_of(reply)) == (not rows and not groups)


def test_those_who_have_lasted_are_of_the_less_frail_groups(frail):
    """Under a gamma frailty, the population's curve is (1 + t / 2)^-2."""
    rows = {"a": [1, 9, 9], "lived": [3, 3, 0]}
    curves = ask(frail, "survival", data=rows, times=[4], survived="lived")["curves"]["y"]
    found = [row["survival"]["mean"][0] for row in curves]
    assert found == pytest.approx([np.exp(-0.3), (2.5 / 3) ** 2, 1 / 9], abs=0.02)
    # Their rate is Gamma(2, 5).
    median = 3 + np.log(2) / stats.gamma(2, scale=1 / 5).median()
    assert curves[1]["median_time"]["median"] == pytest.approx(median, abs=0.2)


def test_effects_under_delayed_entry_are_of_whole_lifetimes():
    fit = fit_with("y ~ Censored(Truncated(Gamma(2, 1 / m / x), lower=a), right=c)")
    for rows in ({}, {"data": {"x": [1]}}):
        reply = ask(fit, "effects", variable="x", values=[1, 3], scale="ratio", **rows)
        assert reply["predictions"][0]["mean"] == pytest.approx(2 * M.mean())
        assert reply["contrasts"][0]["mean"] == pytest.approx(3)
