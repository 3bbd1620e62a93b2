"""A quick form of benchmarks/calibration.py."""

import pytest

from tests.statistical.calibration import SCENARIOS, calibrate

FITS = {
    "conjugate": 200,
    "integrated": 60,
    "independence": 150,
    "approximation": 40,
    "skewed groups": 6,
    "several predictors": 15,
    "many sparse counts": 4,
    "enumeration": 60,
}
LEAST_P = 1e-3


@pytest.mark.parametrize("route", FITS)
def test_the_truth_is_uniform_among_the_draws(route):
    found = calibrate(SCENARIOS[route], FITS[route])
    assert found.p > LEAST_P
    assert found.on_route > 0.6
    assert found.converged > 0.97


@pytest.mark.parametrize(
    ("name", "fits"),
    [("sparse counts", 500), ("funnel", 300), ("correlated slopes", 300), ("summed labels", 300)],
)
def test_the_general_sampler_is_calibrated_closely_enough_to_show_a_small_bias(name, fits):
    found = calibrate(SCENARIOS[name], fits)
    assert found.p > LEAST_P > found.p_if_biased
    assert found.on_route > 0.97
    assert found.converged > 0.97


def test_a_dropped_jacobian_is_caught(without_jacobian):
    with without_jacobian():
        assert calibrate(SCENARIOS["independence"], FITS["independence"]).p < LEAST_P
