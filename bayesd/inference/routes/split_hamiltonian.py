"""The route for so many latent entries that independent proposals are seldom accepted."""

from typing import override

from bayesd.inference.attempt import Attempt
from bayesd.inference.routes.formulations import LatentPart
from bayesd.inference.routes.route import Route
from bayesd.inference.run import Trace
from bayesd.schemas.errors import listing


class SplitHamiltonianRoute(Route[LatentPart]):
    """Split Hamiltonian steps for the latent entries, around their normal approximation."""

    name = "split_hamiltonian"

    @override
    def applies(self) -> bool:
        return self.formulation.needs_more_than_proposals

    @property
    @override
    def reason(self) -> str:
        names = listing(variable.name for variable in self.formulation.structure.latent)
        return f"Hamiltonian steps move {names} around a normal approximation."

    @override
    def cost(self, attempt: Attempt) -> float:
        return self.formulation.least_cost(attempt)

    @override
    def sample(self, attempt: Attempt) -> Trace:
        from bayesd.inference.latent import split_hamiltonian

        return split_hamiltonian.sample(attempt, *self.formulation.tuned_proposal(attempt))
