"""Forecasts and backtests through the client, against the service's own replies."""

import numpy as np
import pandas as pd
import pytest

import bayesd

DATES = pd.date_range("2024-01-01", periods=59)


@pytest.fixture(scope="module")
def shops():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"date": np.tile(DATES, 2), "shop": np.repeat([*"AB"], len(DATES))})
    frame["offer"] = rng.integers(0, 2, len(frame))
    frame["y"] = 10 * frame.offer + np.cumsum(rng.normal(0, 0.3, len(frame)))
    return frame.sample(frac=1, random_state=1)


@pytest.fixture(scope="module")
def fit(client, shops):
    return client.fit("y ~ offer + shop + ar(date, gr=shop)", shops, seed=1)


def test_a_forecast_is_indexed_by_time_and_series(api, fit):
    found = fit.forecast({"offer": [0, 1]}, horizon=2)
    later = pd.to_datetime(["2024-02-29", "2024-03-01"])
    assert list(found.index) == [(day, shop) for shop in "AB" for day in later]
    body = {"horizon": 2, "data": {"offer": [0, 1]}}
    rows = api.post(f"/jobs/{fit.id}/predict", json=body).json()["predictions"]["y"]
    assert list(found.predictive_mean) == [row["predictive"]["mean"] for row in rows]
    assert np.diff(found.predictive_mean)[::2] == pytest.approx(10, abs=0.5)


def test_future_rows_keep_their_index_and_a_lacking_predictor_is_named(fit):
    future = pd.DataFrame({"date": pd.Timestamp("2024-03-05"), "shop": "B", "offer": 1}, ["next"])
    assert list(fit.forecast(future).index) == ["next"]
    with pytest.raises(bayesd.InvalidRequest, match="offer"):
        fit.forecast(3)


def test_a_backtest_has_a_table_by_horizon_and_ranks_fits(client, shops, fit):
    tested = fit.backtest(3, k=3)
    assert tested.origins == ["2024-02-19", "2024-02-22", "2024-02-25"]
    assert tested.by_horizon["rows"].to_dict() == {1: 6, 2: 6, 3: 6}
    assert tested.by_horizon.elpd.sum() == pytest.approx(tested.elpd)
    plain = client.fit("y ~ offer + shop", shops, time="date", series="shop", seed=1)
    ranked = client.compare(plain, fit, criterion="backtest", horizon=3, k=3)
    assert ranked.index[0] == fit.id and ranked.elpd.iloc[0] == pytest.approx(tested.elpd)


@pytest.mark.filterwarnings("ignore::bayesd.ResultWarning")
def test_the_api_process_leaves_recurrences_to_a_worker(api, client, shops, fit):
    lagged = client.fit("y ~ adstock(offer)", shops, time="date", series="shop", seed=1)
    for own in (fit, lagged):
        own.loo(), own.ppc(), own.effects("offer"), own.forecast({"offer": 1}, horizon=2)
    assert not [each for each in api.http_process().memory_maps() if "llvmlite" in each.path]
