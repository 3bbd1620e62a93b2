"""A log density and its gradient as machine code."""

from collections.abc import Mapping
from itertools import accumulate, pairwise, starmap
from typing import override

import numpy as np

from bayesd.inference import costs
from bayesd.inference.arrays import LANES, Array, or_impossible
from bayesd.inference.effort import spend
from bayesd.inference.graph.flat import streams
from bayesd.inference.graph.flat.derivatives import gradients
from bayesd.inference.graph.flat.lowering import lowered
from bayesd.inference.graph.flat.tracer import Untraceable
from bayesd.inference.graph.native.kernel import Kernel, Workspace
from bayesd.inference.model.coordinates import POINT
from bayesd.inference.model.target import Declined, Target
from bayesd.inference.parallel import in_threads

TEAMS = 2
"""How many threads may evaluate one density at once, each for `LANES` points."""


class CompiledDensity:
    """A target's log density with its gradient. One thread at a time may call it.

    `settings` gives the size of each further `Parameter` of the density, which `set` fills.
    Making one raises `Declined` if the density cannot be compiled.
    """

    def __init__(self, target: Target, settings: Mapping[str, int] | None = None) -> None:
        # One input for them all lets like terms be joined.
        sizes = settings or {}
        ends = pairwise(accumulate(sizes.values(), initial=0))
        self._places = dict(zip(sizes, starmap(range, ends), strict=True))
        point = streams.variable(POINT, target.dimension)
        given = streams.variable("settings", max(2, sum(sizes.values())))
        inputs = {name: streams.take(given, own) for name, own in self._places.items()}
        try:
            [value] = lowered([target.node], target.model.table, {POINT: point, **inputs})
            kernel = Kernel([value, *gradients(value, [point])], [point, given])
        except Untraceable as reason:
            raise Declined(f"a density with {reason} cannot be compiled") from None
        self.dimension = target.dimension
        self.cost = kernel.cost
        """Roughly the nanoseconds of one run, for all its lanes."""
        self.workspaces = [Workspace(kernel) for _ in range(TEAMS)]
        """The first input of each is the point, and the outputs are the value and the gradient."""

    def set(self, settings: Mapping[str, Array]) -> None:
        """Gives the settings these values from now on."""
        for workspace in self.workspaces:
            for name, value in settings.items():
                workspace.inputs[1][self._places[name]] = np.reshape(value, (-1, 1))

    def __call__(self, points: Array) -> tuple[Array, Array]:
        """Returns the log density at each point, -inf where it is undefined, and the gradient."""
        runs = -(-len(points) // LANES)
        if runs * self.cost < TEAMS * costs.WORTH_A_THREAD or runs < TEAMS:
            values, slopes = self.workspaces[0](points)
        else:
            cuts = pairwise(np.arange(TEAMS + 1) * runs // TEAMS * LANES)
            shares = [(own, points[a:b]) for own, (a, b) in zip(self.workspaces, cuts, strict=True)]
            parts = in_threads(lambda share: share[0](share[1]), shares)
            values, slopes = map(np.concatenate, zip(*parts, strict=True))
        return or_impossible(values[:, 0]), slopes


class CompiledTarget(Target):
    """A target that is evaluated by its compiled density, and so has a gradient.

    One thread at a time may call it. Making one raises `Declined` if it cannot be compiled.
    """

    is_graph = False

    def __init__(self, target: Target, density: CompiledDensity | None = None) -> None:
        self.model, self.space, self._target = target.model, target.space, target
        self._density = density or CompiledDensity(target)

    def with_gradient(self, points: Array) -> tuple[Array, Array]:
        """Returns the log density at each point, -inf where it is undefined, and the gradient."""
        spend(len(points) * self.cost)
        return self._density(points)

    @property
    @override
    def cost(self) -> float:
        return self._density.cost / LANES + costs.COMPILED_POINT * self.dimension

    @override
    def sketch(self) -> Target:
        return self

    @override
    def prior_points(self, count: int, rng: np.random.Generator) -> Array:
        return self._target.prior_points(count, rng)

    @override
    def _log_density(self, points: Array) -> Array:
        return self._density(points)[0]
