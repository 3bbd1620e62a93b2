"""The route that proposes linear coefficients from a Laplace approximation."""

from typing import override

from bayesd.inference import costs
from bayesd.inference.attempt import Attempt
from bayesd.inference.graph.cost import cost_of
from bayesd.inference.optimise.mode_search import ModeSearch
from bayesd.inference.routes.formulations import LatentPart
from bayesd.inference.routes.route import ProposalRoute
from bayesd.inference.run import Trace
from bayesd.inference.structure.edges import has_edges
from bayesd.inference.structure.smooth_terms import has_process
from bayesd.schemas.errors import listing

# With more, beside group effects, the proposals are seldom good enough.
_FEW_HYPERPARAMETERS = 3
# On a larger map, or a longer series, so many are refused that split Hamiltonian steps are quicker.
_MOST_REGIONS = 2500


class Laplace(ProposalRoute[LatentPart]):
    """Independence Metropolis for all the parameters, weighed by the exact likelihood."""

    name = "laplace"
    patience = 0.8

    @override
    def applies(self) -> bool:
        part = self.formulation
        if not (part.is_small and part.structure.predictors):
            return False
        if part.has_fallback and part.regions > _MOST_REGIONS:
            return False
        if not (part.has_fallback and part.is_grouped) or part.may_have_plateau:
            return True
        if has_edges(part.model, part.model.log_joint):
            return True
        is_costly = has_process(part.model) or cost_of(part.model.log_joint) > costs.CHEAP_GROUPS
        return is_costly and part.dimension <= _FEW_HYPERPARAMETERS

    @property
    @override
    def reason(self) -> str:
        part = self.formulation
        names = listing(variable.name for variable in part.structure.latent)
        return (
            f"The predictor is linear in {names}, so these are proposed from a Laplace "
            f"approximation{' given the other parameters' * bool(part.left)}, and corrected by "
            f"the exact likelihood.{part.about_priors}"
        )

    @override
    def cost(self, attempt: Attempt) -> float:
        return self.formulation.least_cost(attempt)

    @override
    def search(self, attempt: Attempt) -> ModeSearch:
        return self.formulation.search(attempt)

    @override
    def sample(self, attempt: Attempt) -> Trace:
        return self.formulation.sample_by_proposals(attempt, "independence")
