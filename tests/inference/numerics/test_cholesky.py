"""The compiled kernels against NumPy."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import special

from bayesd.inference.latent.bases import accurate_form, cheapest_form
from bayesd.inference.latent.quadratic import Quadratic
from bayesd.inference.latent.residuals import Design, Residuals
from bayesd.inference.numerics import kernels, simd
from bayesd.inference.structure.affine import Basis, Term


@given(st.integers(0, 2**32), st.integers(1, 60), st.integers(0, 3), st.booleans())
def test_a_form_has_the_minimum_determinant_and_covariance_of_its_dense_matrix(
    seed, size, groups, dense
):
    rng, rows, count = np.random.default_rng(seed), 80, 11
    columns = [np.array([size]), *(rng.integers(size, size=rows) for _ in range(groups))]
    columns += [np.array([column]) for column in range(size * dense)]
    terms = [Term(column, rng.normal(size=rows), (np.array([1]),)) for column in columns]
    prior = Term(np.arange(size), np.ones(size), (np.array([2]),))
    factors = np.vstack([np.ones(count), rng.lognormal(size=(2, count))])
    residuals = [Residuals(rows, terms), Residuals(size, [prior])]
    form = cheapest_form(
        accurate_form(residuals, Basis(np.arange(size) // 20), factors[:, :1]), factors[:, :1]
    )
    noise = rng.normal(size=(size, count))
    found = form.condition(factors, count, noise)

    design = np.zeros((rows, size + 1))
    for term in terms:
        np.add.at(design, (np.arange(rows), term.column), term.value)
    log_determinants = []
    for draw, (_, likelihood, prior_weight) in enumerate(factors.T):
        full = np.vstack([design * likelihood, np.eye(size, size + 1) * prior_weight])
        least = np.linalg.lstsq(full[:, :-1], -full[:, -1])[1][0]
        reached = np.square(full @ np.append(found.latent[:, draw], 1)).sum()
        assert np.allclose(
            [found.least_squares[draw], reached], [least, least + noise[:, draw] @ noise[:, draw]]
        )
        log_determinants.append(np.linalg.slogdet(full[:, :-1].T @ full[:, :-1])[1] / 2)
    assert np.ptp(found.log_determinant - log_determinants) < 1e-8


@given(arrays(float, 67, elements=st.floats() | st.floats(-750, 750) | st.floats(-2, 2)))
def test_the_vectorised_functions_equal_numpys(x):
    result = np.empty_like(x)
    pairs = [(simd.exp, np.exp), (simd.log, np.log), (simd.softplus, lambda x: np.logaddexp(0, x))]
    for ours, theirs in [*pairs, (simd.log1p, np.log1p)]:
        ours(x, result)
        with np.errstate(all="ignore"):
            np.testing.assert_allclose(result, theirs(x), rtol=2e-15, atol=1e-306)


@given(arrays(float, 67, elements=st.floats(1e-300, 1e300) | st.floats(1e-3, 20)))
def test_the_vectorised_log_gamma_equals_scipys(x):
    result = np.empty_like(x)
    simd.log_gamma(x, result)
    np.testing.assert_allclose(result, special.gammaln(x), rtol=4e-15, atol=2e-14)


@given(st.floats(1e-3, 1e3) | st.floats(1e3, 1e7) | st.floats(1e7, 1e200), st.integers(0, 50))
def test_a_rising_factorial_keeps_its_digits(start, count):
    expected = np.log(start + np.arange(count)).sum()
    assert abs(kernels.log_rising(np.array(start), np.array(count)) - expected) < 1e-9


def test_digits_that_sparse_columns_cancel_are_counted_as_lost():
    size, one = 40, np.ones(40)
    near = Residuals(size, [Term(np.arange(size), one), Term(np.array([size]), 1e7 * one)])
    form = Quadratic(Design([near]).cross_products(), Basis(np.zeros(size, dtype=int)))
    assert form.condition(np.ones((1, 1)), 1).precision[0] < 1e-11
