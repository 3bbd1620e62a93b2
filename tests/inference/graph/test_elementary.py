"""The machine code of each elementwise function, against NumPy and SciPy over its whole range."""

from functools import cache

import numpy as np
import pytest

from bayesd.inference.graph.flat import streams
from bayesd.inference.graph.flat.streams import FUNCTIONS
from bayesd.inference.graph.native.kernel import Kernel, Workspace
from tests.inference.graph.compiling import CPUS

RNG = np.random.default_rng(0)
EDGES = [0, 0.5, 1, 2, 3, 8, 1 - 2**-53, 1 + 2**-52, 5e-324, 1e-310, 709.7, 709.8, 745, 1.7e308]
SIZES = np.r_[EDGES, np.inf, np.geomspace(1e-307, 1e307, 1500), np.geomspace(1e-3, 800, 2500)]
X = np.r_[SIZES, -SIZES, np.nan]
FEW = np.r_[0, 1e-200, 0.3, 0.5, 1, 2, 3, 7.5, 40, 41, 900, 1e200, np.inf]
A, B = (each.ravel() for each in np.meshgrid(*[np.r_[FEW, -FEW[1:], np.nan]] * 2))
BINARY = [
    *("+", "-", "*", "/", "^", "<", "<=", "==", "!=", "and", "or"),
    *("minimum", "maximum", "logaddexp", "arctan2", "chain"),
]
UNARY = [name for name in FUNCTIONS if name not in (*BINARY, "where")]
POSITIVE = ("log_gamma", "digamma", "erfcx_of_positive")
# These cross zero away from the origin, where only the absolute error can be small.
FLOORS = {"log_gamma": 1e-14, "digamma": 1e-14, "logaddexp": 1e-15}
# An argument's last bit is multiplied by up to 700 on its way through an exponential.
LOOSER = {"erfcx": 3e-13, "log_ndtr": 1e-12, "^": 3e-13}


@cache
def computed(cpu, length):
    """A long stream has the functions written into its loop, and a short one calls them."""
    found = {}
    for names, points in ((UNARY, [X]), (BINARY, [A, B])):
        count, both = len(points[0]), streams.variable("x", length * len(points))
        operands = [
            streams.take(both, range(at, at + length)) for at in range(0, both.length, length)
        ]
        kernel = Kernel([streams.apply(name, *operands) for name in names], [both], cpu)
        given = np.hstack([np.resize(own, (count // length + 1, length)) for own in points])
        results = Workspace(kernel)(given)
        found |= {name: own.ravel()[:count] for name, own in zip(names, results, strict=True)}
    return found


@pytest.mark.parametrize("name", UNARY + BINARY)
def test_a_function_keeps_its_digits(name):
    points = [A, B] if name in BINARY else [X]
    with np.errstate(all="ignore"):
        expected = FUNCTIONS[name](*points).astype(float)
    kept = ~(X < 1e-308) if name in POSITIVE else np.ones(len(expected), dtype=bool)
    if name == "^":  # C's own conventions give 1 ^ nan and (-inf) ^ 0.3 a value.
        kept = np.isfinite(B) & (-np.inf != A) | (np.abs(A) != 1) & np.isfinite(A)
    for cpu, length in [(None, 20), *((cpu, 250) for cpu in CPUS)]:
        np.testing.assert_allclose(
            computed(cpu, length)[name][kept],
            expected[kept],
            rtol=LOOSER.get(name, 2e-14),
            atol=FLOORS.get(name, 1e-307),
            err_msg=f"{cpu}, {length}",
        )
