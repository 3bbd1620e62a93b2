"""A compiled posterior whose group effects can be non-centred to any degree with no new compile."""

from collections.abc import Mapping

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.graph.nodes import Parameter, constant
from bayesd.inference.model.compiled import CompiledDensity
from bayesd.inference.model.coordinates import NonCentring, Space, non_centring, non_centring_shape
from bayesd.inference.model.target import Target
from bayesd.inference.structure.edges import has_edges


class Centring:
    """A target's density, and the coordinates that it now takes. At first they are the target's.

    Its effects must be fully non-centred. Making one raises `Declined` if it cannot be compiled.
    """

    def __init__(self, target: Target) -> None:
        self.model, self._variables = target.model, list(target.space.variables.values())
        self.effects = [v for v in self._variables if v.name in target.space.non_centred]
        self._settings = {
            v.name: [
                Parameter(f"\0{part} of {v.name}", shape=non_centring_shape(v))
                for part in NonCentring._fields
            ]
            for v in self.effects
        }
        how = {name: NonCentring(*nodes) for name, nodes in self._settings.items()}
        space = Space(self._variables, self.model.table, how)
        own = Target(self.model, space, target.log_density) if how else target
        nodes = [node for each in self._settings.values() for node in each]
        self.density = CompiledDensity(own, {node.name: node.size for node in nodes})
        self.density.set({degree.name: np.ones(1) for degree, _ in self._settings.values()})
        self.space = target.space
        self.has_edges = has_edges(target.model, target.node)

    def _take(self, how: Mapping[str, tuple[Array, Array]]) -> Space:
        for name, nodes in self._settings.items():
            self.density.set({node.name: own for node, own in zip(nodes, how[name], strict=True)})
        fixed = {name: NonCentring(*map(constant, own)) for name, own in how.items()}
        return Space(self._variables, self.model.table, fixed)

    def adapt(self, points: Array) -> Array:
        """Takes the coordinates that these draws suggest, and returns the draws in them."""
        if not self.effects:
            return points
        values = self.space.constrain(points.reshape(-1, points.shape[-1]))
        before, self.space = (
            self.space,
            self._take(non_centring(self.model, self.effects, values)),
        )
        moved = points.copy()
        again = self.space.unconstrain(values).reshape(points.shape)
        for effect in self.effects:  # The others keep their digits, even beside a bound.
            place = before.slices[effect.name]
            moved[..., place] = again[..., place]
        return moved
