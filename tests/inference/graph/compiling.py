"""Compiles a node with its gradient, and holds both to the other readers of the graph."""

from itertools import accumulate, pairwise

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile.mode import Mode
from pytensor.graph.rewriting.db import RewriteDatabaseQuery

from bayesd.inference.graph.evaluator import Program
from bayesd.inference.graph.flat import streams
from bayesd.inference.graph.flat.derivatives import gradients
from bayesd.inference.graph.flat.lowering import lowered
from bayesd.inference.graph.native.kernel import Kernel, Workspace
from bayesd.inference.graph.nodes import Parameter, walk
from bayesd.inference.model.coordinates import POINT
from bayesd.inference.model.target import non_centred_target
from bayesd.inference.samplers.pymc.translation import Translation
from tests.inference.model.examples import points_in

# This processor, one with AVX2, and one without fused multiplication or rounding instructions.
CPUS = [None, "haswell", "x86-64"]
# With the graphs inside an operation interpreted too.
INTERPRETED = Mode("py", RewriteDatabaseQuery(include=["inline_ofg_expansion"]))
STEP = 1e-6


class Compiled:
    """A node's entries, and the gradient of their weighted sum in each `moved` parameter."""

    def __init__(self, node, table, weights=None, cpu=None, moved=None):
        self.node, self.table = node, table
        self.weights = 1 + np.sin(np.arange(node.entries)) / 2 if weights is None else weights
        sizes = {each.name: each.size for each in walk([node]) if isinstance(each, Parameter)}
        ends = pairwise(accumulate(sizes.values(), initial=0))
        self.places = {name: range(*own) for name, own in zip(sizes, ends, strict=True)}
        self.moved = [name for name in sizes if moved is None or name in moved]
        point = streams.variable(POINT, sum(sizes.values()))
        inputs = {name: streams.take(point, own) for name, own in self.places.items()}
        [value] = lowered([node], table, inputs)
        total = streams.total(value * streams.constant(self.weights), node.entries)
        self.kernel = Kernel([value, *gradients(total, [point])], [point], cpu)

    def __call__(self, draws):
        flat = [draws[name].reshape(-1, len(own)) for name, own in self.places.items()]
        value, slopes = Workspace(self.kernel)(np.hstack(flat))
        return value, {n: slopes[:, self.places[n]].reshape(draws[n].shape) for n in self.moved}

    def assert_as_numpy(self, draws, *, smooth=True):
        """The values everywhere and, if `smooth`, the gradient by differences along two lines in
        each parameter. Returns how many draws have a finite value."""
        program = Program([self.node], self.table)

        def evaluated(values):
            return program(values)[0].swapaxes(0, 1).reshape(-1, self.node.entries)

        (value, slopes), expected = self(draws), evaluated(draws)
        # Samplers take an undefined density for zero, so the two need not be told apart.
        ours, theirs = (np.where(np.isnan(each), -np.inf, each) for each in (value, expected))
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-10)
        finite = np.isfinite(expected).all(axis=1)
        rng = np.random.default_rng(0)
        for name, slope in slopes.items() if smooth else ():
            assert np.isfinite(slope[finite]).all(), name
            own = draws[name]
            for _ in range(2):
                step = STEP * np.where(np.isfinite(own), own, 0) * rng.uniform(-1, 1, own.shape)
                after, before = (evaluated(draws | {name: own + s}) for s in (step, -step))
                with np.errstate(invalid="ignore"):
                    change = (after - before) @ self.weights / 2
                    terms = (slope * step).reshape(len(own), -1)
                    rounding = 1e-13 * (100 + np.abs(expected) @ self.weights)
                    allowed = 1e-5 * np.abs(terms).sum(axis=1) + rounding
                    is_off = np.abs(terms.sum(axis=1) - change) > allowed
                is_off &= finite & np.isfinite(change)
                assert not is_off.any(), (name, own[is_off], terms.sum(1)[is_off], change[is_off])
        return finite.sum()

    @pytensor.config.change_flags(mode="FAST_COMPILE")  # Or numba would compile some inner graphs.
    def assert_as_pytensor(self, draws):
        """The values and gradients of the translation, which takes its densities from PyMC."""
        parameters = {name: pt.tensor(shape=draws[name].shape[1:]) for name in self.places}
        translation = Translation(self.node, self.table)
        tensor, placeholders = translation.tensor(parameters)
        given = list(parameters.values())
        moved = [parameters[name] for name in self.moved]
        theirs = pytensor.grad(tensor.ravel() @ self.weights, moved, disconnected_inputs="ignore")
        function = pytensor.function(
            [*given, *placeholders], [tensor, *theirs], INTERPRETED, on_unused_input="ignore"
        )
        values, slopes = self(draws)
        for k, value in enumerate(values):
            with np.errstate(all="ignore"):
                found = function(*(draws[n][k] for n in parameters), *translation.inputs.values())
            np.testing.assert_allclose(value, found[0].ravel(), rtol=1e-7, atol=1e-9)
            for name, expected in zip(self.moved, found[1:], strict=True):
                np.testing.assert_allclose(slopes[name][k], expected, 1e-6, 1e-8, err_msg=name)


def assert_compiles(model, cpu=None, *, smooth=True):
    """Returns the compiled posterior, and at how many of 9 points it was finite."""
    target = non_centred_target(model)
    compiled = Compiled(target.node, model.table, cpu=cpu)
    return compiled, compiled.assert_as_numpy({POINT: points_in(target.space, 9)}, smooth=smooth)
