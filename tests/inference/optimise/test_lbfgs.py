"""L-BFGS from many starts, on functions whose peaks are known."""

import numpy as np
from scipy import optimize

from bayesd.inference.optimise.lbfgs import ascend
from bayesd.inference.parallel import array_work


def climbed(density, starts, scales=1.0, turns=300):
    with array_work():
        return ascend(density, starts, np.asarray(scales), turns, 1e-12)


def rosenbrock(points):
    return -optimize.rosen(points.T), -np.array([optimize.rosen_der(each) for each in points])


def gamma(points):
    return (3 * np.log(points) - points).sum(axis=1), 3 / points - 1


STARTS = np.random.default_rng(0).uniform(-2, 2, (8, 2))


def test_every_start_follows_a_curved_valley_to_its_end():
    found = climbed(rosenbrock, STARTS)
    assert found.settled.all()
    np.testing.assert_allclose(found.points, 1, atol=1e-3)
    np.testing.assert_array_equal(found.values, rosenbrock(found.points)[0])


def test_a_start_climbs_as_it_would_alone():
    together = climbed(rosenbrock, STARTS, turns=15)
    alone = [climbed(rosenbrock, start[None], turns=15).points[0] for start in STARTS]
    np.testing.assert_allclose(together.points, alone)


def test_a_climb_that_runs_out_of_turns_has_gained_and_is_not_settled():
    found = climbed(rosenbrock, STARTS, turns=5)
    assert not found.settled.any()
    assert (found.values > rosenbrock(STARTS)[0]).all()


def test_rough_scales_make_a_badly_scaled_normal_quick():
    rng, sds = np.random.default_rng(1), np.logspace(-6, 6, 50)

    def normal(points):
        return -np.square(points / sds).sum(axis=1) / 2, -points / sds**2

    found = climbed(normal, 30 * sds * rng.normal(size=(4, 50)), sds * rng.uniform(0.5, 2, 50), 60)
    assert found.settled.all()
    np.testing.assert_allclose(found.points / sds, 0, atol=1e-4)


def test_steps_back_off_from_where_the_density_is_undefined_and_a_start_there_stays():
    found = climbed(gamma, np.array([[1e-3], [80.0], [-1.0]]), 100.0)
    np.testing.assert_allclose(found.points.ravel(), [3, 3, -1], atol=1e-4)
