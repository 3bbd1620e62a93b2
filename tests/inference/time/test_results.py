"""The plots of time, and the routes that could mistake a series for independent rows."""

from functools import cache

import numpy as np
import pytest

from bayesd.inference.analysis.plots.canvas import drawing
from bayesd.inference.analysis.plots.catalogue import sheet_of
from bayesd.inference.analysis.plots.context import PlotContext
from bayesd.inference.analysis.view.fit import FitView
from bayesd.schemas.errors import InputError
from bayesd.schemas.plots import PlotRequest
from tests.support.asking import ask, document, fit_from
from tests.support.fitting import LIMIT, model_of

DRAWS, STEPS, RNG = 2000, 28, np.random.default_rng(0)
T, G = np.tile(np.arange(STEPS), 2), np.repeat(["a", "b"], STEPS)
X, Y, S = RNG.normal(size=2 * STEPS), RNG.normal(size=2 * STEPS), RNG.gamma(1, 1, 2 * STEPS)
DATA = {"t": (np.datetime64("2024-01-01") + T).astype(str), "g": G, "x": X, "s": S, "y": Y}
NEXT = "2024-01-29"
GROUPS = ["u[g] ~ Normal(0, tau)", "tau ~ HalfNormal(1)"]
EFFECTS = {"u": [1, -1], "tau": 1}
CYCLE = "a + season(t, period='week', k=1) @ c"
MODELS = {
    "ar": (["y ~ Normal(u[g] + 2 * x, 0.6, ar=0.8)", *GROUPS], EFFECTS),
    "walk": (["y ~ Normal(u[g], 0.6, walk=0.3)", *GROUPS], EFFECTS),
    "latent": (["y ~ Normal(u[g] + e, 1)", "e ~ ARMA(0.6, ar=0.8)", *GROUPS], EFFECTS | {"e": Y}),
    "lag": (["y ~ Normal(u[g] + 0.5 * lag(y) + x, 1)", *GROUPS], EFFECTS),
    "season": (
        [f"y ~ Normal({CYCLE}, 1)", "a ~ Normal(0, 9)", "c ~ Normal(0, 1, shape=2)"],
        {"a": 3, "c": [1, 0]},
    ),
    "stock": (["y ~ Normal(a + x + 2 * adstock(s, 0.5), 1)", "a ~ Normal(0, 9)"], {"a": 3}),
    "late": (["y ~ Normal(a + lag(s), 1)", "a ~ Normal(0, 9)"], {"a": 3}),
}


@cache
def fitted(name):
    statements, values = MODELS[name]
    draws = {key: np.broadcast_to(own, (DRAWS, *np.shape(own))) for key, own in values.items()}
    return fit_from(statements, DATA, draws, fields={"time": "t", "series": "g"})


def sheet(name, kind, **options):
    with drawing():
        found = sheet_of(PlotContext(FitView(fitted(name)), PlotRequest(kind=kind, **options)))
        found.encode("png")
    return found


def means(panel):
    return [line.get_ydata() for line in panel.lines if line.get_zorder() == 3]


def test_a_forecast_is_drawn_whole_as_the_closed_form_has_it():
    options = {"horizon": 4, "future": ["x:0,0,9,0"], "series": ["b"], "interval": "eti"}
    [panel], ahead = sheet("ar", "forecast", **options).panels, np.arange(1, 5)
    errors, sds = (Y + 1 - 2 * X)[STEPS:], np.sqrt(1 - 0.64**ahead)
    history, later = means(panel)
    assert history[1:] == pytest.approx(2 * X[STEPS + 1 :] - 1 + 0.8 * errors[:-1])
    exact = np.array([0, 0, 18, 0]) - 1 + 0.8**ahead * errors[-1]
    assert later == pytest.approx(exact, abs=LIMIT / np.sqrt(DRAWS))
    top = panel.collections[-1].get_paths()[0].vertices[:, 1].max()
    assert top == pytest.approx(exact[2] + 1.96 * sds[2], abs=LIMIT * 2.7 / np.sqrt(DRAWS))
    assert panel.get_ylim()[1] > top
    assert panel.get_xticklabels()[-1].get_text() == "2024-02-01"


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("stock", {}, "later values of 'x', 's'"),
        ("late", {}, "later values of 's'"),
        ("ar", {"future": ["z:1"]}, "does not begin with a column"),
        ("ar", {"future": ["x:1,2"], "horizon": 3}, "one value, or 3"),
        ("ar", {"future": ["x:1,y:2"]}, "no predictor"),
        ("walk", {"series": ["c"]}, "no series 'c'"),
    ],
)
def test_a_forecast_names_what_it_lacks(name, options, words):
    with pytest.raises(InputError, match=words):
        sheet(name, "forecast", **options)


@pytest.mark.parametrize("name", ["ar", "walk"])
def test_components_with_errors_add_up_to_the_response(name):
    panels = sheet(name, "components").panels
    assert np.sum([means(panel) for panel in panels], axis=0).ravel() == pytest.approx(Y)


def test_a_season_is_drawn_over_one_period():
    panel = sheet("season", "components").panels[-1]
    assert means(panel)[0] == pytest.approx(np.cos(2 * np.pi * np.arange(7) / 7))
    assert panel.get_xticklabels()[0].get_text() == "Mon"


def test_a_stock_is_one_component():
    stock = [S[: k + 1] @ 0.5 ** np.arange(k, -1, -1) for k in range(STEPS)]
    assert means(sheet("stock", "components").panels[0])[0] == pytest.approx(2 * np.array(stock))


@pytest.mark.parametrize(("name", "x"), [("walk", "t"), ("season", "t"), ("stock", "s")])
def test_no_regression_is_drawn_along_time_or_a_stock(name, x):
    with pytest.raises(InputError, match="components plot"):
        sheet(name, "regression", x=x)


def test_a_regression_holds_the_recorded_lags():
    x, y = sheet("lag", "regression").legend["mean, 95% HDI"][1].get_data()
    assert y == pytest.approx(x + 0.5 * Y[T < STEPS - 1].mean())


def test_a_report_shows_the_history_where_the_future_is_unknown():
    page = document(fitted("ar"), "report").decode()
    assert "A forecast would need later values of x" in page
    assert "Components of y" in page
    assert "&#34;series&#34;: &#34;g&#34;" in page


@pytest.mark.parametrize(("name", "shares"), [("ar", [1 / 2]), ("latent", [1 / 3]), ("walk", [])])
def test_the_icc_counts_all_of_a_process_variance(name, shares):
    summary = ask(fitted(name), "summary")
    assert [own["mean"] for own in summary["icc"]] == pytest.approx(shares)
    assert not summary["shrinkage"]


@pytest.mark.parametrize("name", ["ar", "latent", "lag"])
def test_a_series_past_is_not_mixed_with_another_group_or_given_rows(name):
    with pytest.raises(InputError, match="own past"):
        ask(fitted(name), "predict", horizon=1, data={"x": 0}, groups="new")
    with pytest.raises(InputError, match="/update"):
        ask(fitted(name), "predict", data={"t": [NEXT], "g": "c", "x": 0, "y": 1}, given=["y"])


def test_an_unseen_series_is_flagged():
    data = {"t": NEXT, "g": ["a", "A"], "x": 0, "s": 1}
    rows = ask(fitted("stock"), "predict", data=data)["predictions"]["y"]
    assert [row["flags"] for row in rows] == [[], ["new_level"]]


def test_a_balanced_grid_averages_over_a_season():
    statements, values = MODELS["season"]
    statements = [statements[0].replace("a +", "a + x +"), *statements[1:]]
    fit = fit_from(statements, DATA, {key: [own] * 100 for key, own in values.items()})
    reply = ask(fit, "effects", variable="x", values=[0], grid="balanced")
    assert reply["predictions"][0]["mean"] == pytest.approx(3)


def test_series_that_are_compared_without_their_walks_say_so():
    reply = ask(fitted("walk"), "effects", variable="g")
    assert "direct_effect" in [warning["code"] for warning in reply["warnings"]]


def test_a_lag_of_a_response_with_gaps_says_what_to_do():
    data = DATA | {"y": np.where(T == 5, None, Y)}
    with pytest.raises(InputError, match="its own gaps"):
        model_of({"formula": "y | mi() ~ lag(y)"}, data, time="t", series="g")
