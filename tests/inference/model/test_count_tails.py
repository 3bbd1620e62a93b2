"""The tails of small counts, which are sums, against SciPy and against the general formula."""

import numpy as np
import pytest
from scipy import special, stats

from bayesd.inference.model.distributions import FAMILIES
from bayesd.inference.numerics.count_tails import MOST_SUMMED
from tests.support.fitting import LIMIT, draws_of, fit_of


@pytest.mark.parametrize("most", [0, 1, 6, MOST_SUMMED])
@pytest.mark.parametrize("alpha", [None, 1e-9, 0.01, 1, 30, 1e4])
def test_both_tails_keep_their_digits(alpha, most):
    x, mu = np.arange(most + 1.0)[:, None], np.geomspace(1e-8, 300, 80)[None]
    family, others = FAMILIES["Poisson"], []
    below, above = stats.poisson.cdf(x, mu), stats.poisson.sf(x, mu)
    if alpha:
        family, others = FAMILIES["NegativeBinomial"], [np.full((1, 1), alpha)]
        p, q = alpha / (alpha + mu), mu / (alpha + mu)
        below = np.where(p < q, special.betainc(alpha, x + 1, p), special.betaincc(x + 1, alpha, q))
        above = np.where(p < q, special.betaincc(alpha, x + 1, p), special.betainc(x + 1, alpha, q))
    for kind, exact in (("log_cdf", below), ("log_survival", above)):
        with np.errstate(all="ignore"):
            found = family.function(kind)(x, np.log(mu), *others)
        assert found == pytest.approx(np.log(exact), abs=1e-7)


def test_compiled_tails_give_the_same_posterior():
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    y = rng.negative_binomial(2, 1 / (1 + np.exp(1 + x / 2))) * (rng.random(200) < 0.6)
    data = {"x": x, "y": y.clip(0, 6), "c": y >= 6}
    source = {"formula": "y | cens(c) ~ x", "family": "hurdle_negbinomial"}
    plain, compiled = (fit_of(source, data, route=r) for r in ("independence", "hamiltonian"))
    assert plain.converged and compiled.converged
    for name in ("Intercept", "x", "hu_x"):
        found, wanted = draws_of(compiled, name), draws_of(plain, name)
        assert abs(found.mean() - wanted.mean()) < LIMIT * wanted.std() * np.sqrt(2 / 400)


def test_counts_that_are_mostly_zero_or_censored_fit():
    """Their shape and mean lie on a long ridge, towards the logarithmic series."""
    y = np.repeat([0, 1, 2, 3, 4, 5, 6, 6], [97, 13, 2, 1, 4, 2, 3, 78])
    data = {"x": np.random.default_rng(0).normal(size=200), "y": y, "c": np.arange(200) >= 122}
    assert fit_of({"formula": "y | cens(c) ~ x", "family": "hurdle_negbinomial"}, data).converged
