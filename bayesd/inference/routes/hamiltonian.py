"""The route for any model whose discrete parameters, if it has any, can be summed out."""

import math
from typing import override

from bayesd.inference import costs
from bayesd.inference.attempt import Attempt
from bayesd.inference.routes.formulations import Whole
from bayesd.inference.routes.route import Route
from bayesd.inference.run import Trace
from bayesd.schemas.errors import listing


class Hamiltonian(Route[Whole]):
    """Hamiltonian Monte Carlo on compiled gradients. Its draws stand even if they fail a check."""

    name = "hamiltonian"
    patience = math.inf

    @override
    def applies(self) -> bool:
        return self.formulation.marginal is not None

    @property
    @override
    def reason(self) -> str:
        assert self.formulation.marginal
        dimension = self.formulation.marginal.dimension
        reason = (
            f"Hamiltonian Monte Carlo samples {dimension:,} dimension(s), by a compiled gradient."
        )
        if discrete := listing(v.name for v in self.formulation.left if v.discrete):
            reason += f" The values of {discrete} are summed over, and then drawn exactly."
        return reason

    @override
    def cost(self, attempt: Attempt) -> float:
        return costs.GENERAL_SETUP

    @override
    def sample(self, attempt: Attempt) -> Trace:
        from bayesd.inference.samplers.hamiltonian import sampler

        assert self.formulation.marginal
        return sampler.sample(attempt, self.formulation.marginal)
