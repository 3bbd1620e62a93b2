"""A quick form of benchmarks/forecasts.py. So few series show only a gross failure."""

import pytest
from scipy import stats

from tests.statistical.decisions import COVERAGE
from tests.statistical.forecasts import FALSE_EFFECTS, HORIZONS, coverage, placebos

LEAST_P = 1e-3


@pytest.mark.parametrize(
    ("kind", "count"), [("changing trend", 4), ("local level", 10), ("counts", 5)]
)
def test_forecast_intervals_hold_what_comes(kind, count):
    found = coverage(kind, count)
    assert all(found["converged"])
    for ahead in HORIZONS:
        assert count - sum(found[ahead]) <= stats.binom.isf(LEAST_P, count, 1 - COVERAGE[0])


@pytest.mark.parametrize("analysis", ["a step, with ar", "a forecast's total"])
def test_a_launch_that_did_nothing_seldom_shows_an_effect(analysis):
    found, most = placebos(analysis, 8), stats.binom.isf(LEAST_P, 8, FALSE_EFFECTS[1])
    assert sum(found["effect"]) <= most and sum(found["warned"]) <= 1


def test_without_serial_errors_it_often_does_and_the_check_warns():
    found = placebos("a step, without ar", 20)
    assert sum(found["effect"]) > stats.binom.isf(0.05, 20, 0.05)
    assert sum(found["warned"]) >= 17
