"""The hard models that fit quickly, held to the values that made their data."""

import pytest

from tests.statistical.hard_models import MODELS
from tests.support.fitting import draws_of, fit_of, routes_of

LARGE = {"many_counts", "many_sigmas", "random_walk", "crossed_million"}


@pytest.mark.parametrize("name", [name for name in MODELS if name not in LARGE])
def test_the_fit_converges_near_the_truth(name):
    simulation = MODELS[name]()
    fit = fit_of(simulation.model, simulation.data)
    assert fit.converged, fit.verdict.warnings
    assert "nuts" not in routes_of(fit)
    for parameter, truth in simulation.truth.items():
        draws = draws_of(fit, parameter)
        assert abs(draws.mean() - truth) < 4 * draws.std(), parameter
