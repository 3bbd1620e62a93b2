"""The maps to free coordinates, against numerical derivatives."""

import numpy as np
import pytest

from bayesd.inference.graph.evaluator import Program
from bayesd.inference.graph.nodes import constant
from bayesd.inference.model.coordinates import POINT, NonCentring, Space, location_and_scale
from bayesd.inference.model.distributions.domains import CORRELATION, SIMPLEX
from tests.inference.model.examples import MODELS, example, points_in

STEP = 1e-5


def space_of(name, degree):
    model = example(name)
    variables = [v for v in model.variables.values() if not v.discrete]
    degrees = {
        v.name: NonCentring(constant(np.full(v.node.shape, degree)), constant((1 - degree) * 0.3))
        for v in variables
        if degree and location_and_scale(v)
    }
    return model, Space(variables, model.table, degrees)


def free_entries(space, points):
    """The entries that each density is over: not a last probability, nor a repeated correlation."""
    parts = []
    for name, value in space.constrain(points).items():
        support = space.variables[name].prior.support
        if support is SIMPLEX:
            value = value[..., :-1]
        elif support is CORRELATION:
            value = value[..., *np.tril_indices(value.shape[-1], -1)]
        parts.append(value.reshape(len(points), -1))
    return np.concatenate(parts, axis=1)


@pytest.mark.parametrize("degree", [0, 0.4, 1])
@pytest.mark.parametrize("name", MODELS)
def test_the_jacobian_is_that_of_the_map(name, degree):
    model, space = space_of(name, degree)
    steps = STEP * np.eye(space.dimension)
    for point in points_in(space, 3):
        slopes = (
            (free_entries(space, point + steps) - free_entries(space, point - steps)) / 2 / STEP
        )
        found = Program([space.log_jacobian], model.table)({POINT: point[None]})[0].item()
        assert found == pytest.approx(np.linalg.slogdet(slopes)[1], abs=1e-6)


@pytest.mark.parametrize("degree", [0, 0.4, 1])
@pytest.mark.parametrize("name", MODELS)
def test_values_lie_in_their_support_and_map_back(name, degree):
    model, space = space_of(name, degree)
    points = points_in(space, 20)
    values = space.constrain(points)
    np.testing.assert_allclose(space.unconstrain(values), points, atol=1e-8)
    for variable in space.variables.values():
        assert np.isfinite(Program([variable.log_prior()], model.table)(values)[0]).all()
        assert not variable.ordered or (np.diff(values[variable.name]) > 0).all()
