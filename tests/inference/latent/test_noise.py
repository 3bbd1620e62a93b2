"""The noise of latent entries has the density that it is weighed by."""

import numpy as np
import pytest

from bayesd.inference.latent.noise import Noise, half_squares

SKEWED = np.array([[0.2, -0.1], [1.1, 1.3], [0.1, -0.02]])[..., None]


@pytest.mark.parametrize("coefficients", [None, SKEWED])
@pytest.mark.parametrize("stretches", [0, 0.5, 2])
def test_weighted_noise_has_the_mass_and_mean_of_a_known_normal(coefficients, stretches):
    noise, log_density = Noise(2, coefficients, stretches).draw(100_000, np.random.default_rng(0))
    weights = np.exp(-half_squares((noise - 0.3) / 0.6) - log_density) / 0.6**2
    for terms, expected in [(weights, 1), (weights * noise[0], 0.3), (weights * noise[1], 0.3)]:
        assert abs(terms.mean() - expected) < 4.5 * terms.std() / np.sqrt(len(terms))
