"""Distributions of an angle."""

from typing import Any

import numpy as np
from scipy import special

from bayesd.inference.arrays import Array
from bayesd.inference.model.distributions.domains import ANGLE, POSITIVE, REAL
from bayesd.inference.model.distributions.family import Family
from bayesd.inference.numerics.kernels import log
from bayesd.inference.statistics.circular import wrapped


def _von_mises_log_density(x: Array, tan_half_mu: Array, kappa: Array) -> Any:
    """In tan(mu / 2), so that a regression with that link needs no sine of a parameter."""
    chord = np.square(np.sin(x / 2) - tan_half_mu * np.cos(x / 2)) / (1 + np.square(tan_half_mu))
    return chord * (-2 * kappa) - log(2 * np.pi * special.i0e(kappa))


VON_MISES = Family(
    "VonMises",
    {"mu": REAL, "kappa": POSITIVE},
    ANGLE,
    log_density=_von_mises_log_density,
    draw=lambda rng, size, mu, kappa: wrapped(rng.vonmises(mu, kappa, size)),
    mean=lambda mu, _: wrapped(mu),  # The mean direction.
    defaults={"mu": 0, "kappa": 1},
    links={"mu": "tan_half"},
)
