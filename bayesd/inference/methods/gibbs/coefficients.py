"""All normal coefficients and group effects in one draw, however they are correlated."""

from typing import override

import numpy as np

from bayesd.inference import costs
from bayesd.inference.arrays import Array, Values
from bayesd.inference.graph.evaluator import Program
from bayesd.inference.latent.collapsed import Collapsed
from bayesd.inference.latent.latent_model import LatentModel
from bayesd.inference.methods.gibbs.conditional import FullConditional
from bayesd.inference.methods.gibbs.steps import State, Update
from bayesd.inference.model.coordinates import POINT
from bayesd.inference.model.model import Model, Variable
from bayesd.inference.structure.latent_gaussian import LatentGaussian


class Coefficients(Update):
    """The update that draws all latent variables at once, from their joint normal conditional."""

    kind = "multivariate normal"

    def __init__(self, model: Model, structure: LatentGaussian, state: State) -> None:
        self._model = LatentModel.of(model, structure)
        self.names = [variable.name for variable in structure.latent]
        self.target = self._collapsed(state)
        self.cost = 2 * costs.GIBBS_CALL + 4 * self.target.cost

    def _collapsed(self, state: State) -> Collapsed:
        return self._model.collapsed(self._model.decomposition.space.unconstrain(state)[0])

    @override
    def draw(self, state: State, rng: np.random.Generator) -> State:
        target = self.target
        points = target.space.unconstrain(state)
        density, found = target.conditional(
            points, rng.standard_normal((target.hidden, len(points)))
        )
        # At hyperparameters where the arithmetic has lost its digits, the chain stays.
        usable = np.isfinite(density)
        return {
            name: np.where(usable, value.T, state[name].T).T
            for name, value in target.decomposition.named(found.latent).items()
        }

    @override
    def adapt(self, state: State, sweep: int, sweeps: int) -> None:
        if sweep == sweeps // 4:
            self.target = self._collapsed(state)


class Integrated(FullConditional):
    """A hyperparameter's density with the coefficients integrated out, which must be drawn next.

    Given the group effects themselves, a small scale could hardly move (Liu 1994).
    """

    def __init__(self, model: Model, variable: Variable, coefficients: Coefficients) -> None:
        super().__init__(model, variable)
        self.separable, self.kernel = variable.node.size == 1, None
        self._coefficients = coefficients
        self._log_jacobian = Program([coefficients.target.space.log_jacobian], model.table)

    @override
    def _log_density(self, values: Values) -> Array:
        target = self._coefficients.target
        points = target.space.unconstrain(values)
        return np.asarray(target(points) - self._log_jacobian({POINT: points})[0][0])
