"""PyMC's ADVI, in coordinates that are centred and scaled anew for each round of steps."""

import numpy as np
import pymc as pm
import pytensor

from bayesd.inference.arrays import Array
from bayesd.inference.model.target import Target
from bayesd.inference.samplers.pymc.compilation import POINT_NAME, with_data
from bayesd.inference.samplers.pymc.translation import Translation

# PyMC's sd is the softplus of its parameter, and this one gives 1.
_UNIT = np.log(np.expm1(1))
# Adam remembers a huge gradient for long, and takes tiny steps until it has forgotten.
_MEMORY = 0.99


class MeanField:
    """A target's mean-field ADVI, compiled once and then run in rounds."""

    def __init__(self, target: Target, rng: np.random.Generator) -> None:
        size = target.dimension
        self._centre, self._sds = (pytensor.shared(np.ones(size), shape=(size,)) for _ in range(2))
        self._rate = pytensor.shared(np.array(0.0))
        with pm.Model():
            point = self._centre + self._sds * pm.Flat(POINT_NAME, shape=size)
            translation = Translation(target.node, target.model.table)
            pm.Potential("density", with_data(translation, point)[0])
            advi = pm.ADVI(random_seed=int(rng.integers(2**30)))
        self._step = advi.objective.step_function(
            score=True, obj_optimizer=pm.adam(learning_rate=self._rate, beta2=_MEMORY)
        )
        self._parameters = [advi.approx.groups[0].params_dict[name] for name in ("mu", "rho")]

    def improve(
        self, centre: Array, sds: Array, rate: float, steps: int
    ) -> tuple[Array, Array, Array]:
        """Takes Adam steps from these means and sds. Returns new ones, and each step's ELBO.

        The means and sds are averaged over the later steps, to cancel their noise.
        """
        self._centre.set_value(centre)
        self._sds.set_value(sds)
        self._rate.set_value(np.array(rate))
        for parameter, start in zip(self._parameters, (0.0, _UNIT), strict=True):
            parameter.set_value(np.full(len(centre), start))
        losses, total, first = np.empty(steps), np.zeros((2, len(centre))), steps // 4
        for step in range(steps):
            losses[step] = self._step()
            if step >= first:
                total += [parameter.get_value(borrow=True) for parameter in self._parameters]
        mu, rho = total / (steps - first)
        return centre + sds * mu, sds * np.logaddexp(0, rho), np.log(sds).sum() - losses
