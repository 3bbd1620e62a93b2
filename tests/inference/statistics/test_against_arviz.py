import numpy as np
import pytest
from arviz_stats.base import array_stats as az
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats

from bayesd.inference.statistics import psis
from bayesd.inference.statistics.correlation import strongest_pairs
from bayesd.inference.statistics.intervals import interval
from bayesd.inference.statistics.mixing import mixing
from bayesd.schemas.results import IntervalQuery

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning:arviz_stats")


def autoregressive(rng, shape, rho):
    return signal.lfilter([1], [1, -rho], rng.normal(size=shape))


def sticky(rng, shape):
    moved = np.where(rng.random(shape) < 0.05, np.arange(shape[1]), 0)
    return np.take_along_axis(rng.normal(size=shape), np.maximum.accumulate(moved, axis=1), 1)


CHAINS = {
    "independent": lambda rng, shape: rng.normal(size=shape),
    "slow": lambda rng, shape: autoregressive(rng, shape, 0.98),
    "brisk": lambda rng, shape: autoregressive(rng, shape, 0.5),
    "antithetic": lambda rng, shape: autoregressive(rng, shape, -0.8),
    "sticky": sticky,
    "counts": lambda rng, shape: rng.poisson(2, shape) * 1.0,
    "rare": lambda rng, shape: (rng.random(shape) < 0.03) * 1.0,
    "heavy": lambda rng, shape: rng.standard_cauchy(shape),
    "apart": lambda rng, shape: rng.normal(size=shape) + 5 * np.arange(shape[0])[:, None],
    "far": lambda rng, shape: 1e9 + rng.normal(size=shape),
    "constant": lambda rng, shape: np.full(shape, 2.5),
}
SHAPES = [(4, 1000), (4, 333), (1, 500), (1, 101), (2, 4), (3, 5), (2, 7), (4, 10), (8, 50)]


@pytest.mark.parametrize("kind", CHAINS)
@pytest.mark.parametrize("compiled", [False, True])
def test_mixing_equals_arviz(kind, compiled, monkeypatch):
    monkeypatch.setattr("bayesd.inference.numerics.kernels.is_accelerated", lambda: compiled)
    rng = np.random.default_rng(0)
    for shape in SHAPES:
        draws = np.stack([CHAINS[kind](rng, shape) for _ in range(3)])
        expected = {
            "r_hat": az.rhat(draws),
            "ess_bulk": az.ess(draws, method="bulk"),
            "ess_tail": az.ess(draws, method="tail", prob=0.05),
            "mcse_mean": az.mcse(draws, method="mean"),
        }
        for name, found in mixing(draws)._asdict().items():
            np.testing.assert_allclose(found, expected[name], 1e-6, err_msg=f"{name} {shape}")


@pytest.mark.parametrize("length", [1, 2, 3])
def test_chains_too_short_to_judge_have_no_statistics(length):
    assert np.isnan(mixing(np.random.default_rng(0).normal(size=(2, 4, length)))).all()


def test_an_undefined_draw_spoils_only_its_own_quantity():
    draws = np.random.default_rng(0).normal(size=(2, 4, 100))
    draws[0, 1, 5] = np.nan
    found = np.array(mixing(draws))
    assert np.isnan(found[:, 0]).all()
    np.testing.assert_allclose(found[:, 1:], mixing(draws[1:]))


def test_mixing_does_not_depend_on_units():
    draws = autoregressive(np.random.default_rng(0), (4, 500), 0.9)[None]
    plain, tiny = mixing(draws), mixing(draws * 2.0**-70)
    np.testing.assert_allclose(tiny[:3], plain[:3])
    np.testing.assert_allclose(tiny.mcse_mean * 2.0**70, plain.mcse_mean)


@given(
    st.sampled_from(list(CHAINS)),
    st.integers(2, 600),
    st.sampled_from([0.01, 0.5, 0.89, 0.95, 0.999]),
)
def test_intervals_equal_arviz(kind, length, prob):
    draws = CHAINS[kind](np.random.default_rng(length), (2, length))
    for name in ("hdi", "eti"):
        found = interval(np.sort(draws), IntervalQuery(prob=prob, interval=name))
        np.testing.assert_allclose(found, getattr(az, name)(draws, prob), 1e-12, 1e-12)


@pytest.mark.parametrize("length", [25, 101, 226, 4000])
@pytest.mark.parametrize("efficiency", [1, 0.3])
def test_smoothed_weights_equal_arviz(length, efficiency):
    rng = np.random.default_rng(0)
    tails = [stats.genpareto(k).rvs(length, random_state=rng) for k in (-0.3, 0.2, 0.7, 1.5)]
    log_weights = np.log(tails)
    weights, k = psis.smooth(log_weights, efficiency)
    expected, expected_k = az.psislw(-log_weights, r_eff=efficiency)
    np.testing.assert_allclose(k, expected_k, 1e-6)
    np.testing.assert_allclose(weights, np.exp(expected), 1e-6)


def test_the_repeated_draws_of_a_random_walk_are_smoothed_as_in_arviz():
    rng = np.random.default_rng(0)
    log_weights = np.repeat(rng.normal(size=(20, 1000)), rng.integers(1, 8, 1000), axis=1)
    weights, k = psis.smooth(log_weights)
    expected, expected_k = az.psislw(-log_weights)
    np.testing.assert_allclose(k, expected_k, 1e-6)
    np.testing.assert_allclose(np.sort(weights), np.sort(np.exp(expected)), 1e-6)


def test_equal_weights_stay_equal():
    weights, k = psis.smooth(np.zeros((1, 1000)))
    np.testing.assert_allclose(weights, 1e-3)
    assert not k[0] > 0.5


def test_strongest_pairs_are_those_of_the_full_matrix():
    rng = np.random.default_rng(0)
    draws = rng.normal(size=(700, 60))
    draws[650] = -draws[3] + 0.1 * draws[650]
    full = np.triu(np.corrcoef(draws), 1)
    draws = np.vstack([draws, np.ones(60)])
    found = strongest_pairs(draws, 5)
    assert found[0][:2] == (3, 650)
    np.testing.assert_allclose([abs(r) for *_, r in found], np.sort(np.abs(full), None)[:-6:-1])
