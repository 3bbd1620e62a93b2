"""The route that covers a whole posterior with one proposal."""

from typing import override

from bayesd.inference.attempt import Attempt
from bayesd.inference.optimise.mode_search import ModeSearch
from bayesd.inference.routes.formulations import Whole
from bayesd.inference.routes.route import ProposalRoute


class Independence(ProposalRoute[Whole]):
    """Independence Metropolis for all the parameters together."""

    name = "independence"

    @override
    def applies(self) -> bool:
        whole = self.formulation
        if not (whole.is_continuous and whole.is_small):
            return False
        # Beside group effects, one proposal seldom covers what is left of their funnel.
        is_hopeless = whole.has_fallback and whole.target.space.non_centred
        return not is_hopeless or whole.may_have_plateau

    @property
    @override
    def reason(self) -> str:
        dimension = self.formulation.dimension
        return f"With {dimension} dimension(s), one proposal can cover the whole posterior."

    @override
    def cost(self, attempt: Attempt) -> float:
        return attempt.cost_of_proposals(self.formulation.target)

    @override
    def search(self, attempt: Attempt) -> ModeSearch:
        return attempt.search(self.formulation.target)
