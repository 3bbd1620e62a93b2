"""Horizons over times as people keep them: working days, opening hours, zones and date codes."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bayesd.client import frames
from bayesd.inference.analysis.prediction.time.places import ahead
from bayesd.inference.analysis.ranking import Entrant, by_prediction
from bayesd.inference.tables.schedule import Schedule
from bayesd.inference.tables.steps import packed_dates
from bayesd.schemas.errors import InputError
from bayesd.schemas.limits import Limits
from bayesd.schemas.results import Loo
from tests.support.asking import ask, fit_from
from tests.support.fitting import LIMIT, codes_of, fit_of, model_of

DRAWS = 1000
DAYS, WORKING = pd.date_range("2024-01-01", periods=28), pd.bdate_range("2024-01-01", periods=60)
HOURS = pd.date_range("2024-10-15", "2024-10-29 23:00", freq="h", tz="Europe/Berlin")
MONTHS = pd.date_range("2015-01-01", periods=60, freq="MS")
MONDAYS = pd.date_range("2024-01-01", periods=20, freq="7D")


def rows(*series):
    times = [time.isoformat() for own in series for time in own]
    labels = np.repeat([*"ab"][: len(series)], [len(own) for own in series])
    return {"t": times, "g": labels, "y": np.random.default_rng(0).normal(size=len(times))}


def known(data):
    """AR errors of 0.9 around zero."""
    model = ["y ~ Normal(a, 1, ar=0.9)", "a ~ Normal(0, 1)"]
    return fit_from(model, data, {"a": np.zeros(DRAWS)}, fields={"time": "t", "series": "g"})


def means(reply):
    return [row["expected"]["mean"] for row in reply["predictions"]["y"]]


def codes(reply):
    return [warning["code"] for warning in reply["warnings"]]


@pytest.mark.parametrize(
    ("times", "later"),
    [
        (WORKING.delete([0, 31]), ["2024-03-25", "2024-03-26"]),
        (DAYS[DAYS.day_of_week < 6], ["2024-01-29", "2024-01-30"]),
        (DAYS[DAYS.day_of_week.isin([0, 3])], ["2024-01-29", "2024-02-01"]),
        (HOURS[HOURS.hour.isin(range(9, 18))], ["2024-10-30 09:00:00", "2024-10-30 10:00:00"]),
        (MONTHS[MONTHS.month.isin([6, 7, 8])], ["2020-06-01", "2020-07-01"]),
    ],
    ids=["working days", "closed on Sundays", "twice a week", "opening hours", "summers"],
)
def test_a_horizon_keeps_to_the_schedule(times, later):
    model = model_of({"formula": "y ~ ar(t)"}, rows(times))
    assert ahead(model, None, 2, Limits())["t"].values() == later


def test_random_gaps_make_no_schedule():
    rng = np.random.default_rng(0)
    kept = (rng.random(rng.integers(15, 80)) < rng.uniform(0.3, 0.95) for _ in range(500))
    assert sum(Schedule.of(np.flatnonzero(own), [7]).cycle > 1 for own in kept) <= 3


def test_a_process_runs_on_through_a_weekend():
    data = rows(WORKING)
    data["y"][-1] = 10
    found = means(ask(known(data), "predict", horizon=1))
    assert found == pytest.approx([10 * 0.9**3], abs=LIMIT * 1.3 / np.sqrt(DRAWS))


def test_working_days_have_a_season_and_a_backtest_of_their_own():
    data = rows(WORKING)
    data["y"] += 20 * (WORKING.day_of_week == 0)
    fit = fit_of({"formula": 'y ~ season(t, period="week")'}, data)
    assert not codes_of(fit)
    week = ask(fit, "predict", horizon=5)
    assert means(week) == pytest.approx([20, 0, 0, 0, 0], abs=LIMIT / np.sqrt(12))
    assert not codes(week)
    asked = ask(fit, "predict", data={"t": ["2024-03-23", "2024-03-25"]})
    assert [row["flags"] for row in asked["predictions"]["y"]] == [["extrapolation"], []]
    tested = ask(fit, "backtest", horizon=5, k=2)
    assert (tested["origins"], tested["rows"]) == (["2024-03-08", "2024-03-15"], 10)


@pytest.mark.parametrize(
    ("formula", "data", "words"),
    [
        ("y ~ ar(t)", rows(MONDAYS + pd.to_timedelta(np.eye(20)[9], "D")), "at t 2024-03-05"),
        ("y ~ ar(t, gr=g)", rows(MONDAYS, MONDAYS.shift(3, "D")), "the series fall on different"),
        ("y ~ trend(t)", rows([*MONTHS, pd.Timestamp("2019-12-12")]), "at t 2019-12-12"),
        ("y ~ lag(y)", rows(WORKING), "times that never have a row"),
    ],
)
def test_a_horizon_that_would_count_the_wrong_steps_is_refused(formula, data, words):
    with pytest.raises(InputError, match=words):
        ahead(model_of({"formula": formula}, data, time="t"), None, 2, Limits())


@pytest.mark.parametrize("form", ["%Y%m", "%Y%m%d", "%Y.%m", "%G%V"])
def test_numbers_that_spell_out_dates_are_refused(form):
    data = rows(MONTHS) | {"t": MONTHS.strftime(form).astype(float)}
    if form == "%G%V":
        data["t"] = pd.date_range("2024", periods=60, freq="7D").strftime(form).astype(int)
    with pytest.raises(InputError, match="look like dates in the form YYYY"):
        model_of({"formula": "y ~ trend(t)"}, data)


def test_plain_numbers_spell_out_nothing():
    count = np.arange(300)
    for own in (1900 + count, 200_000 + count, 1990 + count / 12, 2000 + count / 10, count * 100):
        assert packed_dates(own) is None


def test_winter_hours_are_the_same_with_and_without_their_offset():
    data = rows(HOURS)
    data["y"][-1] = 10
    fit = known(data)
    reply = ask(fit, "predict", horizon=1)
    assert reply["rows"]["t"] == ["2024-10-30 00:00:00+01:00"]
    for time in (*reply["rows"]["t"], "2024-10-30 00:00", "2024-10-29T23:00Z"):
        assert means(ask(fit, "predict", data={"t": [time], "g": ["a"]})) == pytest.approx([9])


def test_each_series_keeps_its_own_zone():
    reply = ask(known(rows(HOURS, HOURS.tz_convert("America/St_Johns"))), "predict", horizon=1)
    assert reply["rows"]["t"] == ["2024-10-30 00:00:00+01:00", "2024-10-29 20:30:00-02:30"]
    index = frames.predictions(reply, None, ahead=True).index
    assert {*index.get_level_values("t")} == {pd.Timestamp("2024-10-29T23:00Z")}


def test_a_total_over_series_that_end_apart_says_so():
    fit, total = known(rows(DAYS, DAYS[:20])), {"stat": "sum"}
    assert codes(ask(fit, "predict", horizon=2, aggregate=total)) == ["uneven_ends"]
    assert codes(ask(fit, "query", horizon=2, expressions={"all": "sum(y)"})) == ["uneven_ends"]
    assert not codes(ask(fit, "predict", horizon=2, aggregate=total | {"by": ["g"]}))
    assert not codes(ask(known(rows(DAYS, DAYS[8:])), "predict", horizon=2, aggregate=total))


def test_a_failed_loo_of_a_series_points_to_a_backtest():
    score = Loo.model_validate(
        ask(fit_of({"formula": "y ~ ar(t)"}, rows(DAYS)), "loo", pointwise=True)
    )
    score.pareto_k.rows = [3]
    reply = by_prediction([Entrant(job, None, score) for job in "ab"], "loo")
    assert reply.reason.endswith("Compare by 'backtest'.")


@pytest.mark.parametrize(
    ("times", "period", "name"),
    [(MONDAYS, 52, "year"), (MONTHS, 12, "year"), (HOURS, 24, "day"), (HOURS, 168, "week")],
)
def test_a_period_in_steps_is_not_taken_for_days(times, period, name):
    with pytest.raises(InputError, match=f'period="{name}"'):
        model_of({"formula": f"y ~ season(t, period={period})"}, rows(times))
    assert model_of({"formula": "y ~ season(t, period=28)"}, rows(MONDAYS))


def test_a_gap_is_predicted_from_both_sides():
    data = {"t": [1, 2, 5, 6], "g": "a", "y": [0, 1, 5, 4]}
    reply = ask(known(data), "predict", data={"t": [3, 4], "g": "a", "y": [2, None]})
    joint = 0.9 ** abs(np.subtract.outer(*[[3, 4, 1, 2, 5, 6]] * 2)) / (1 - 0.9**2)
    weights = np.linalg.solve(joint[2:, 2:], joint[2:, :2]).T
    mean, sd = weights @ data["y"], np.sqrt(np.diag(joint[:2, :2] - weights @ joint[2:, :2]))
    np.testing.assert_allclose(means(reply), mean, rtol=1e-5)
    found = reply["predictions"]["y"]
    error = LIMIT / np.sqrt(DRAWS)
    np.testing.assert_allclose([row["predictive"]["mean"] for row in found], mean, atol=2 * error)
    np.testing.assert_allclose([row["predictive"]["sd"] for row in found], sd, rtol=error)
    assert found[0]["elpd"] == pytest.approx(stats.norm.logpdf(2, mean[0], sd[0]), abs=error)


@pytest.mark.parametrize(
    ("zone", "own", "other"), [("America/New_York", "-05:00", "Z"), ("UTC", "+01:00", "-04:00")]
)
def test_utc_and_local_times_do_not_mix_where_the_clock_is_read(zone, own, other):
    data = rows(HOURS.tz_convert(zone))

    def predicted(term, offset):
        model = [f"y ~ Normal(a * {term}, 1)", "a ~ Normal(0, 1)"]
        fit = fit_from(model, data, {"a": np.ones(8)})
        return ask(fit, "predict", data={"t": [f"2024-11-05T08:00{offset}"]})

    for term in ('(season(t, period="day", k=1) @ [1, 1])', "weekday(t)"):
        assert predicted(term, own)
        assert predicted(term, "")
        with pytest.raises(InputError, match="as its clock shows it"):
            predicted(term, other)
    assert predicted("t", other)


def test_a_gap_is_expected_where_it_is_predicted_beside_a_walk():
    model = ["y ~ Normal(a, 1, ar=0.9, walk=0.1)", "a ~ Normal(0, 1)"]
    data = {"t": [1, 2, 4, 5], "y": [0, 0, 8, 8]}
    fit = fit_from(model, data, {"a": np.zeros(DRAWS)}, fields={"time": "t"})
    [row] = ask(fit, "predict", data={"t": [3]})["predictions"]["y"]
    error = LIMIT * row["predictive"]["sd"] / np.sqrt(DRAWS)
    assert row["expected"]["mean"] == pytest.approx(row["predictive"]["mean"], abs=error)
    assert row["expected"]["mean"] == pytest.approx(4, abs=0.1)
