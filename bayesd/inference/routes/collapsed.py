"""The route that integrates a linear, normal part out exactly."""

from typing import override

from bayesd.inference.attempt import Attempt
from bayesd.inference.model.distributions.domains import CORRELATION
from bayesd.inference.model.target import Declined
from bayesd.inference.optimise.mode_search import ModeSearch
from bayesd.inference.routes.formulations import LatentPart
from bayesd.inference.routes.route import ProposalRoute
from bayesd.inference.run import Trace
from bayesd.schemas.errors import listing

# With more left over, a search by differences is slow, and its proposals are seldom good.
_FEW_LEFT, _SLIGHT_HOPE = 12, 0.15
# Correlations of several groupings take about this many proposals for each draw, all told.
_CORRELATED_PROPOSALS = 8


class CollapsedRoute(ProposalRoute[LatentPart]):
    """Independence Metropolis for the hyperparameters, and exact draws of the latent entries."""

    name = "collapsed"

    @override
    def applies(self) -> bool:
        return self.formulation.is_small and not self.formulation.structure.predictors

    @property
    @override
    def reason(self) -> str:
        part = self.formulation
        if not (names := listing(variable.name for variable in part.structure.latent)):
            return "The normal likelihood reduces to its sufficient statistics."
        how = "integrated out, and drawn from their exact distribution given the other parameters"
        return (
            f"The model is linear and normal in {names}, so these are "
            f"{how if part.left else 'drawn from their exact distribution'}.{part.about_priors}"
        )

    @property
    @override
    def exact(self) -> bool:
        return bool(self.formulation.structure.latent)

    @property
    @override
    def budget(self) -> float:
        return super().budget * (_SLIGHT_HOPE if self.formulation.dimension > _FEW_LEFT else 1)

    @override
    def cost(self, attempt: Attempt) -> float:
        return 0  # It depends on the fill of the Cholesky factor, which the search finds.

    @override
    def search(self, attempt: Attempt) -> ModeSearch:
        return self.formulation.search(attempt)

    @override
    def sample(self, attempt: Attempt) -> Trace:
        if self._is_outrun(attempt):
            raise Declined("its proposals would have taken longer than the general sampler")
        method = "exact" if self.exact else "independence"
        return self.formulation.sample_by_proposals(attempt, method)

    def _is_outrun(self, attempt: Attempt) -> bool:
        part = self.formulation
        correlations = sum(variable.prior.support is CORRELATION for variable in part.left)
        if correlations < 2 or not part.has_fallback or part.may_have_plateau:
            return False
        from bayesd.inference.latent.crossing import factoring_cost

        each = factoring_cost(part.latent_model.decomposition)
        return _CORRELATED_PROPOSALS * attempt.draws * each > attempt.general_cost
