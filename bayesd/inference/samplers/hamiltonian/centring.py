"""A compiled posterior whose group effects can be non-centred to any degree with no new compile."""

import numpy as np

from bayesd.inference.arrays import Array, Values
from bayesd.inference.graph.nodes import Parameter, constant
from bayesd.inference.model.compiled import CompiledDensity
from bayesd.inference.model.coordinates import Space, location_and_scale, non_centring
from bayesd.inference.model.model import Model
from bayesd.inference.model.target import Target

_DEGREE = "\0degree of "


class Centring:
    """The density, and the coordinates that it now takes. At first all effects are non-centred."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.effects = [v for v in model.variables.values() if location_and_scale(v)]
        # Correlated effects have one degree between them.
        self._shapes = {v.name: () if v.prior.event else v.node.shape for v in self.effects}
        degrees = {n: Parameter(_DEGREE + n, shape=shape) for n, shape in self._shapes.items()}
        target = Target(model, Space(model.variables.values(), model.table, degrees))
        self.density = CompiledDensity(target, {node.name: node.size for node in degrees.values()})
        self.space = self._take({name: np.ones(shape) for name, shape in self._shapes.items()})

    def _take(self, degrees: Values) -> Space:
        degrees = {n: own if self._shapes[n] else own.mean() for n, own in degrees.items()}
        self.density.set({_DEGREE + name: own for name, own in degrees.items()})
        nodes = {name: constant(own) for name, own in degrees.items()}
        return Space(self.model.variables.values(), self.model.table, nodes)

    def adapt(self, points: Array) -> Array:
        """Takes the coordinates that these draws suggest, and returns the draws in them."""
        if not self.effects:
            return points
        values = self.space.constrain(points.reshape(-1, points.shape[-1]))
        before, self.space = self.space, self._take(non_centring(self.model, values))
        moved = points.copy()
        again = self.space.unconstrain(values).reshape(points.shape)
        for effect in self.effects:  # The others keep their digits, even beside a bound.
            place = before.slices[effect.name]
            moved[..., place] = again[..., place]
        return moved
