"""The Fisher metric, which is exact for a normal posterior however its draws lie."""

import numpy as np
import pytest

from bayesd.inference.samplers.hamiltonian.metric import fisher_metric, fisher_scales

COSTLY_GRADIENT = 1e9


def metric_of(moves, covariance, gradient_cost=COSTLY_GRADIENT):
    moves = moves - moves.mean(axis=0)
    changes = -np.linalg.solve(covariance, moves.T).T
    scales = fisher_scales(moves, changes, np.ones(len(covariance)))
    return fisher_metric(moves, changes, scales, gradient_cost, np.random.default_rng(0))


def variances_left(metric, covariance):
    """The posterior's principal variances in the metric's coordinates."""
    stretch = np.eye(len(covariance)) + metric.axes * metric.stretches @ metric.axes.T
    inverse = np.linalg.inv(metric.scales[:, None] * stretch)
    return np.linalg.eigvalsh(inverse @ covariance @ inverse.T)


def test_scales_are_exact_from_three_draws_that_are_far_too_close():
    sds = np.logspace(-4, 4, 9)
    moves = 1e-3 * np.random.default_rng(0).normal(size=(3, 9))
    np.testing.assert_allclose(fisher_scales(moves, -moves / sds**2, np.ones(9)), sds)


def test_a_coordinate_that_did_not_move_or_is_flat_keeps_its_scale():
    moves, changes = np.array([[0.0, 1, 0, 2]]), np.array([[1.0, 0, 0, -0.5]])
    with np.errstate(all="ignore"):
        assert fisher_scales(moves, changes, np.full(4, 7.0)) == pytest.approx([7, 7, 7, 2])


@pytest.mark.parametrize("seed", range(5))
def test_a_correlated_normal_is_made_round_from_draws_of_another_shape(seed):
    rng = np.random.default_rng(seed)
    sds, axes = np.logspace(-2, 2, 8), np.linalg.qr(rng.normal(size=(8, 8))).Q
    covariance = axes * np.logspace(-2, 2, 8) @ axes.T * np.outer(sds, sds)
    left = variances_left(metric_of(rng.random((40, 8)) * sds, covariance), covariance)
    # Variances within a factor of 1.6 of 1 are left as they are.
    assert left.min() > 1 / 1.6 and left.max() < 1.6


def test_one_wide_direction_is_found_among_hundreds():
    rng, covariance = np.random.default_rng(0), np.eye(300) + 5
    metric = metric_of(rng.multivariate_normal(np.zeros(300), covariance, 400), covariance)
    left = variances_left(metric, covariance)
    assert left.max() / left.min() < np.linalg.cond(covariance) / 100
    np.testing.assert_allclose(metric.axes.T @ metric.axes, np.eye(len(metric.axes.T)), atol=1e-9)


def test_independent_coordinates_pay_for_no_axes():
    moves = np.random.default_rng(0).normal(size=(50, 10))
    assert not metric_of(moves, np.diag(np.logspace(-3, 3, 10))).stretches.size
