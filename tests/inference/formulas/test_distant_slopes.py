"""Group slopes of a predictor that lies far from zero."""

import numpy as np
import pytest

from tests.support.asking import ask
from tests.support.fitting import LIMIT, draws_of, fit_of, prepared

_rng = np.random.default_rng(0)
G, YEAR, Z = np.arange(180) // 10, np.tile(np.arange(2005, 2015), 18), _rng.normal(size=180)
_slopes = _rng.normal(0.05, 0.05, 18)
Y = _rng.poisson(np.exp(1 + _rng.normal(0, 0.5, 18)[G] + _slopes[G] * (YEAR - 2010)))
MODEL = {"formula": "y ~ year + (year + z|g)", "family": "poisson"}


def test_the_origin_of_the_predictor_changes_no_conclusion():
    far, near = (fit_of(MODEL, {"y": Y, "year": YEAR - own, "z": Z, "g": G}) for own in (0, 2010))
    assert far.converged
    pairs = [("year",) * 2, ("year|g_sigma",) * 2, ("1|g_sigma_at_mean", "1|g_sigma")]
    for draws, other in ((draws_of(far, a), draws_of(near, b)) for a, b in pairs):
        assert abs(draws.mean() - other.mean()) < LIMIT * other.std() * (2 / 400) ** 0.5
        assert draws.std() == pytest.approx(other.std(), rel=LIMIT / 400**0.5)
    level, slope = draws_of(far, "1|g_sigma_at_mean"), draws_of(far, "year|g_sigma")
    shared = draws_of(far, "g_corr_at_mean[1,year]") * level * slope
    at_zero = np.sqrt(level**2 - 2 * 2010 * shared + (2010 * slope) ** 2)
    assert draws_of(far, "1|g_sigma") == pytest.approx(at_zero)
    assert draws_of(far, "g_corr[1,year]") == pytest.approx(
        (shared - 2010 * slope**2) / (at_zero * slope)
    )
    assert draws_of(far, "1|g[3]") + 2010 * draws_of(far, "year|g[3]") == pytest.approx(
        draws_of(far, "1|g_at_mean[3]")
    )
    rows = {"year": [2012], "z": [0], "g": [99]}
    assert ask(far, "predict", data=rows)["predictions"]["y"][0]["expected"]["median"] < 5


@pytest.mark.parametrize("priors", [{"g_corr": "lkj(2)"}, {"*_sigma": "exponential(1)"}])
def test_a_users_prior_holds_at_zero(priors):
    task, _ = prepared(MODEL | {"priors": priors}, {"y": Y, "year": YEAR, "z": Z, "g": G})
    assert "at_mean" not in "".join(task.recipe.statements)
