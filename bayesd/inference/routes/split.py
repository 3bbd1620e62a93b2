"""The route for a map or a series so large that the errors of a Laplace approximation add up."""

from typing import override

from bayesd.inference.attempt import Attempt
from bayesd.inference.model.target import Declined
from bayesd.inference.routes.formulations import LatentPart
from bayesd.inference.routes.route import Route
from bayesd.inference.run import Trace
from bayesd.inference.samplers.adaptive_importance import first_proposal

# With fewer, the general sampler is quicker.
_FEWEST_REGIONS = 500


class SplitSteps(Route[LatentPart]):
    """Hamiltonian steps that follow a Laplace approximation exactly, and its error by gradients."""

    name = "split"

    @override
    def applies(self) -> bool:
        part = self.formulation
        pays = part.regions >= _FEWEST_REGIONS or not part.has_fallback
        return part.is_small and bool(part.structure.predictors) and pays

    @property
    @override
    def reason(self) -> str:
        return (
            "A Laplace approximation whitens the latent entries, and Hamiltonian steps correct it "
            "by the exact likelihood."
        )

    @override
    def cost(self, attempt: Attempt) -> float:
        return 3 * self.formulation.least_cost(attempt)

    @override
    def sample(self, attempt: Attempt) -> Trace:
        from bayesd.inference.latent import split_hamiltonian

        found = self.formulation.search(attempt)
        if len(found.peaks) > 1:
            raise Declined("it has several modes")
        return split_hamiltonian.sample(attempt, found.target, first_proposal(found).heavier())
