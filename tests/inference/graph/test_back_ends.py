"""The NumPy evaluator and the translation to PyTensor read one graph in the same way."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest

from bayesd.inference.graph.evaluator import Program
from bayesd.inference.graph.nodes import Apply, Statistic, walk
from bayesd.inference.graph.operations import OPERATIONS
from bayesd.inference.model.coordinates import POINT, Space
from bayesd.inference.model.distributions import FAMILIES
from bayesd.inference.samplers.pymc.translation import Translation
from tests.inference.graph.compiling import INTERPRETED
from tests.inference.model.examples import MODELS, example, points_in


def free_density(name):
    model = example(name)
    space = Space(model.variables.values(), model.table)
    return model, space, space.of_point([model.log_joint, space.log_jacobian])


@pytest.mark.parametrize("name", MODELS)
def test_both_give_the_same_log_density(name):
    model, space, nodes = free_density(name)
    points = points_in(space, 3)
    for node in filter(lambda node: node.varies, nodes):
        translation = Translation(node, model.table)
        point = pt.tensor(shape=(space.dimension,))
        value, placeholders = translation.tensor({POINT: point})
        function = pytensor.function(
            [point, *placeholders], value, INTERPRETED, on_unused_input="ignore"
        )
        with np.errstate(all="ignore"):
            expected = [function(each, *translation.inputs.values()) for each in points]
        assert np.isfinite(expected).all()
        program = Program([node], model.table)
        np.testing.assert_allclose(program({POINT: points})[0][0], expected, rtol=1e-7)
        np.testing.assert_allclose(program({POINT: points[:1]})[0][0], expected[:1], rtol=1e-7)


def test_the_models_use_every_operation_and_distribution():
    nodes = [node for name in MODELS for node in walk(free_density(name)[2])]
    used = {
        n.operation
        for n in nodes
        if isinstance(n, Apply) and (n.varies or n.operation in ("spline", "computed"))
    }
    # These order draws from the prior, and sum out conjugate and discrete parts.
    assert set(OPERATIONS) - used == {"sort", "log_rising", "sum_by"}
    assert {node.family.name for node in nodes if isinstance(node, Statistic)} == set(FAMILIES)


@pytest.mark.parametrize("name", MODELS)
def test_blocks_of_rows_add_up_to_the_whole(name):
    model, space, _ = free_density(name)
    values = space.constrain(points_in(space, 5))
    for observation in model.observations.values():
        program = Program([observation.log_likelihood()], model.table)
        blocks = [block for _, [block] in program.blocks(values, entries=1)]
        assert np.concatenate(blocks).shape == (observation.rows, 5)
        np.testing.assert_allclose(np.concatenate(blocks), program(values)[0])
