"""Correlated effects, each entry non-centred to its own degree, given the columns before it."""

import numpy as np
import pytest

from bayesd.inference.graph.evaluator import Program
from bayesd.inference.graph.nodes import constant
from bayesd.inference.model.coordinates import POINT, NonCentring, Space
from tests.support.fitting import model_of

MODEL = [
    "u ~ MvNormal(m, chol=diag(t) @ cholesky(R), shape=[4, 3])",
    "m ~ Normal(0, 1, shape=3)",
    "t ~ HalfNormal(1, shape=3)",
    "R ~ LKJCorr(3, 2)",
]


@pytest.fixture(params=range(3))
def case(request):
    rng, model = np.random.default_rng(request.param), model_of(MODEL)
    degree, offset = rng.choice([0, 0.2, 0.5, 1], (4, 3)), rng.normal(0, 3, (4, 3))
    how = {"u": NonCentring(constant(degree), constant(offset))}
    space = Space(model.variables.values(), model.table, how)
    return model, space, rng.normal(0, 0.7, (5, space.dimension)), degree, offset


def test_each_entry_is_moved_by_its_conditional_mean_and_sd(case):
    _, space, points, degree, offset = case
    values = space.constrain(points)
    for point, u, m, t, correlation in zip(points, *(values[n] for n in "umtR"), strict=True):
        free, covariance = point[space.slices["u"]].reshape(4, 3), correlation * np.outer(t, t)
        for j in range(3):
            slopes = np.linalg.solve(covariance[:j, :j], covariance[:j, j])
            mean = m[j] + (u[:, :j] - m[:j]) @ slopes
            sd = np.sqrt(covariance[j, j] - slopes @ covariance[:j, j])
            moved = degree[:, j] * mean + offset[:, j] + sd ** degree[:, j] * free[:, j]
            np.testing.assert_allclose(u[:, j], moved)


def test_values_map_back(case):
    _, space, points, *_ = case
    np.testing.assert_allclose(space.unconstrain(space.constrain(points)), points, atol=1e-8)


def test_the_jacobian_is_that_of_the_map(case):
    model, space, points, *_ = case

    def entries(points):
        values = space.constrain(points)
        values["R"] = values["R"][:, *np.tril_indices(3, -1)]
        return np.hstack([value.reshape(len(points), -1) for value in values.values()])

    steps = 1e-5 * np.eye(space.dimension)
    for point in points:
        slopes = (entries(point + steps) - entries(point - steps)) / 2e-5
        found = Program([space.log_jacobian], model.table)({POINT: point[None]})[0].item()
        assert found == pytest.approx(np.linalg.slogdet(slopes)[1], abs=1e-6)
