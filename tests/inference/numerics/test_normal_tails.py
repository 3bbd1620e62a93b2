"""The vectorised normal tails, against SciPy over their whole range."""

import numpy as np
import pytest
from scipy import special

from bayesd.inference.numerics import simd

SIZES = np.r_[0, np.geomspace(1e-300, 1e150, 500), np.linspace(0, 40, 2000), np.inf, np.nan]


@pytest.mark.parametrize(
    ("kernel", "exact", "points"),
    [
        (simd.erfcx_of_positive, special.erfcx, SIZES),
        (simd.log_ndtr, special.log_ndtr, np.r_[SIZES, -SIZES]),
    ],
)
def test_a_kernel_keeps_its_digits(kernel, exact, points):
    found = np.empty_like(points)
    kernel(points, found)
    np.testing.assert_allclose(found, exact(points), rtol=1e-12, atol=1e-306)
