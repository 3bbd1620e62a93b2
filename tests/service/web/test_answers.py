"""What the page says of data whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from scipy import stats

from tests.service.web.browsing import (
    choose,
    download,
    fit,
    fitted,
    number,
    numbers_in,
    press,
    says,
    unfold,
    write,
)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(("wins", "visitors"), [(204, 2000), (345, 3000)])
def test_conversions_are_told_as_rates(page, wins, visitors):
    table = {"variant": ["A", "B"], "conversions": [200, wins], "visitors": [2000, visitors]}
    fitted(page, table, "conversions | trials(visitors) ~ variant", "binomial")
    words = "B, the rate of conversions is higher than with A with probability #: #% against #%."
    chance, *rates = numbers_in(page, "#headline", words)
    a, b = stats.beta(200, 1800), stats.beta(wins, visitors - wins)
    exact = stats.norm.cdf((b.mean() - a.mean()) / np.hypot(a.std(), b.std()))
    assert chance == pytest.approx(exact, abs=0.04)
    assert rates == pytest.approx([100 * b.mean(), 10], abs=0.11)
    assert ("too close to call" in page.inner_text("#headline")) == (exact < 0.9)
    expect(page.locator("#variable option")).to_have_text(["variant"])


@pytest.mark.parametrize("labels", [("stayed", "left"), (0, 1)])
def test_a_family_is_suggested_and_the_success_is_chosen(page, labels):
    outcomes = np.repeat(labels * 2, [80, 20, 50, 50])
    choose(page, {"y": outcomes, "plan": np.repeat(["old", "new"], 100)})
    write(page, "y ~ plan")
    press(page, "Use bernoulli")
    for label, plan, rate in zip(labels, ("old", "new"), (80, 50), strict=True):
        page.select_option("#success", str(label))
        fit(page)
        says(page, "#headline", f"With plan = {plan}, the chance of y = {label} is higher")
        assert numbers_in(page, "#headline", "#% against") == pytest.approx([rate], abs=2)


def test_weights_count_and_are_no_predictor(page):
    table = {"n": [10, 90, 30, 70], "y": [1, 0] * 2, "arm": list("aabb")}
    fitted(page, table, "y | weights(n, scale=false) ~ arm", "bernoulli")
    assert numbers_in(page, "#headline", "#% against #%") == pytest.approx([30, 10], abs=1.5)
    expect(page.locator("#variable option")).to_have_text(["arm"])
    page.select_option("#success", "0")
    fit(page)
    assert numbers_in(page, "#headline", "#% against #%") == pytest.approx([90, 70], abs=1.5)
    page.select_option("#family", "gaussian")
    says(page, "#curl", '"levels": {}')  # No order acts once its control is gone.


def test_the_sentence_is_about_the_first_term(page, rng):
    x = np.linspace(0, 1 / 3, 41)
    table = {"y": 30 * x + rng.normal(size=41), "g": np.resize(["a", "b"], 41), "x": x}
    fitted(page, table, "y ~ x + g")
    says(page, "#headline", "As x goes from 0.033 to 0.3, the mean of y rises")


def test_an_unconverged_fit_has_no_sentence(page, api):
    statements = ["y ~ Normal(b * x, 1)", "b ~ Normal(0, 5)"]
    stuck = {"method": "metropolis", "tune": 10, "proposal_scale": 1e-4}
    job = api.fit(statements, {"y": [1, 2, 4], "x": [1, 2, 3]}, **stuck).split("/")[-1]
    page.goto(f"{page.url}#fit={job}")
    for button in ("Show effects", "Predict"):
        press(page, button)
    for place in ("#verdict", "#effects", "#predictions"):
        says(page, place, "Not converged")
    expect(page.locator("#headline")).to_be_empty()
    expect(page.locator(".answer")).to_have_count(0)


def test_a_quantile_is_not_told_as_a_mean(page, rng):
    table = {"y": rng.normal(size=100), "g": ["a", "b"] * 50}
    fitted(page, table, "y ~ g\nquantile = 0.9", "asym_laplace")
    says(page, "#job", "y ~ g; quantile = 0.9")
    for button, place in (("Show effects", "#effects"), ("Predict", "#predictions")):
        press(page, button)
        says(page, place, "not the quantile")
    expect(page.locator(".answer")).to_have_count(0)


def test_a_curve_that_turns_is_given_no_direction(page, rng):
    x = np.linspace(-2, 2, 81)
    choose(page, {"y": 5 - x**2 + rng.normal(0, 0.2, 81), "x": x})
    write(page, "y ~ ")
    unfold(page, "Smooths, groups, trends and seasons")
    press(page, "s(x)")
    fit(page)
    told = numbers_in(page, "#headline", "The mean of y is # at x = -1.6, # at x = -1, # at x = 0,")
    assert told == pytest.approx([2.44, 4, 5], abs=0.25)
    expect(page.locator("#plot-kind")).to_have_value("smooths")
    expect(page.locator("#plot img")).to_be_visible()


def test_each_response_has_its_sentence(page, rng):
    x = np.linspace(0, 10, 51)
    table = {"up": x + rng.normal(size=51), "down": rng.normal(size=51) - x, "x": x}
    fitted(page, table, "up ~ x\ndown ~ x")
    for words, truth in (("up rises", [1, 9]), ("down falls", [-1, -9])):
        told = numbers_in(page, "#headline", f"{words} with probability over 0.99: from # to #.")
        assert told == pytest.approx(truth, abs=0.7)


def test_all_pairs_are_compared_in_the_population(page, rng):
    arm, site = np.tile([0, 1, 2], 40), np.repeat(range(10), 12)
    y = 2 * arm + rng.normal(size=10)[site] + rng.normal(0, 0.5, 120)
    table = {"y": y, "arm": np.take(list("abc"), arm), "site": [f"s{each}" for each in site]}
    fitted(page, table, "y ~ (1|site) + arm")
    says(page, "#headline", "With arm = c, the mean of y is the highest of the 3")
    page.select_option("#contrasts", "pairwise")
    page.select_option("#groups", "new")
    press(page, "Show effects")
    assert number(page, "Changes", "b to c", 2) == pytest.approx(2, abs=0.4)
    says(page, "#effects", "It is taken over all groups")


@pytest.mark.parametrize("family", ["weibull", "cox"])
def test_times_to_an_event_give_curves(page, rng, family):
    time = rng.exponential(np.tile([5, 15], 150))
    table = {"lost": 1 * (time > 20), "t": time.clip(max=20), "arm": ["a", "b"] * 150}
    fitted(page, table, "t | cens(lost) ~ arm", family)
    if family == "cox":
        assert numbers_in(page, "#headline", "hazard is # times that with a") == pytest.approx(
            [1 / 3], abs=0.12
        )
        press(page, "Show effects")
        assert number(page, "Changes", "hazard ratio of t", 2) == pytest.approx(1 / 3, abs=0.12)
        press(page, "Predict")
        says(page, "#predictions .error", "Fill in the times")
    else:
        assert numbers_in(page, "#headline", ": # against #.") == pytest.approx([15, 5], rel=0.3)
    expect(page.locator("#variable option")).to_have_text(["arm"])
    expect(page.locator("#plot-kind")).to_have_value("survival")
    expect(page.locator("#plot img")).to_be_visible()
    page.fill("#new-rows", "arm\na")
    page.fill("#times", "5")
    press(page, "Predict")
    assert numbers_in(page, "#predictions td >> nth=1", "# (") == pytest.approx([0.37], abs=0.1)


def test_a_series_is_forecast_and_backtested(page, rng):
    days = pd.date_range("2024-01-01", periods=60).strftime("%Y-%m-%d")
    fitted(page, {"y": np.arange(60) + rng.normal(size=60), "day": days}, "y ~ trend(day)")
    page.fill("#horizon", "3")
    press(page, "Forecast")
    assert number(page, "Predictions of y", "2024-03-03", 1) == pytest.approx(62, abs=2)
    expect(page.locator("#forecast img")).to_be_visible()
    assert download(page, "Download the forecast (CSV)")[2]["day"] == "2024-03-03"
    press(page, "Backtest")
    assert numbers_in(page, "#backtest", "missed by # on") == pytest.approx([0.9], abs=0.6)


def test_one_future_row_is_shown_at_every_step(page, rng):
    promo, price = rng.choice(["off", "on"], 60), rng.uniform(1, 3, 60)
    y = np.arange(60) + 20 * (promo == "on") - 5 * price + rng.normal(size=60)
    days = pd.date_range("2024-01-01", periods=60).strftime("%Y-%m-%d")
    table = {"y": y, "promo": promo, "price": price, "day": days}
    fitted(page, table, "y ~ promo + price + trend(day)")
    page.fill("#future", "promo,price\non,2.5")
    page.fill("#horizon", "2")
    press(page, "Forecast")
    expect(page.locator("#forecast tbody tr")).to_contain_text(["on2.52024-03"] * 2)
    assert number(page, "Predictions of y", "2024-03-02", 3) == pytest.approx(68.5, abs=2)
    page.fill("#future", "promo,price\noff,2.5")
    expect(page.locator("#forecast")).to_be_empty()


def test_one_failed_part_condemns_no_other(page, rng):
    x = np.r_[np.tile(np.arange(20), 2), 1]
    choose(page, {"y": x + rng.normal(size=41), "x": x, "shop": [*"n" * 20, *"s" * 20, "w"]})
    unfold(page, "More options")
    page.select_option("#by", "shop")
    for formula in ("y ~ x", "y ~ sqrt(x)"):
        write(page, formula)
        press(page, "Fit")
        says(page, "#job", f"{formula} by shop")
        says(page, "#verdict", "2 of 3 parts converged")
        page.check(f"#tick-{page.url.split('fit=')[1]}")
    press(page, "Compare the ticked fits")
    says(page, "#comparison .error", "choose its “Part”")
    page.select_option("#part", "s")
    says(page, "#job", "part s")
    press(page, "Compare the ticked fits")
    says(page, "#comparison", "In the part s alone")
    page.select_option("#criterion", "kfold")
    expect(page.locator("#comparison")).to_be_empty()


def test_each_part_is_fitted_apart(page, rng):
    x, slope = np.tile(np.arange(20), 2), np.repeat([1, -1], 20)
    choose(page, {"y": slope * x + rng.normal(size=40), "x": x, "shop": np.repeat(["n", "s"], 20)})
    write(page, "y ~ x")
    unfold(page, "More options")
    page.select_option("#by", "shop")
    fit(page)
    page.fill("#new-rows", "x,shop\n10.5,s")
    press(page, "Predict")
    assert number(page, "Predictions of y", "10.5", -6) == pytest.approx(-10.5, abs=1)
    press(page, "s")
    says(page, "#headline", "falls")
    page.reload()
    assert number(page, "Estimates", "x", 1) == pytest.approx(-1, abs=0.15)
    expect(page.locator("#part option")).to_have_text(["all parts", "n", "s"])
    page.select_option("#part", "n")
    says(page, "#headline", "rises")


def test_the_picture_of_a_toss_up_shows_both_intervals_whole(page):
    table = {"variant": ["A", "B"], "conversions": [200, 204], "visitors": [2000, 2000]}
    fitted(page, table, "conversions | trials(visitors) ~ variant", "binomial")
    expect(page.locator("#plot img")).to_be_visible()
    with page.expect_response(
        lambda reply: "/regression" in reply.url and reply.status == 200
    ) as got:
        page.select_option("#plot-kind", "regression")
    expect(page.locator("#plot img")).to_be_visible()
    picture = page.context.new_page()
    picture.set_content(page.request.get(got.value.url).text())
    bands = picture.locator("[id^=FillBetween] path").all()
    frame = picture.locator("clipPath rect")
    top, height = (float(frame.get_attribute(name)) for name in ("y", "height"))
    boxes = [band.evaluate("path => [path.getBBox().y, path.getBBox().height]") for band in bands]
    assert len(boxes) == 4  # Of the means, and of new observations.
    assert all(top < y and y + own < top + height for y, own in boxes)
    assert max(y for y, _ in boxes) < min(y + own for y, own in boxes)
