"""The route that sums discrete parameters out."""

from functools import cached_property
from typing import override

from bayesd.inference.attempt import Attempt
from bayesd.inference.optimise.mode_search import MOST_DIMENSIONS, ModeSearch
from bayesd.inference.routes.formulations import Whole
from bayesd.inference.routes.route import ProposalRoute
from bayesd.inference.structure.enumeration import Enumerated, can_enumerate
from bayesd.schemas.errors import listing


class Enumeration(ProposalRoute[Whole]):
    """Independence Metropolis for the continuous parameters, with the discrete ones summed out."""

    name = "enumeration"

    @cached_property
    def _target(self) -> Enumerated:
        return Enumerated(self.formulation.model)

    @property
    def _discrete(self) -> list[str]:
        return [variable.name for variable in self.formulation.left if variable.discrete]

    @override
    def applies(self) -> bool:
        is_finite = bool(self._discrete) and can_enumerate(self.formulation.model)
        return is_finite and self._target.dimension <= MOST_DIMENSIONS

    @property
    @override
    def reason(self) -> str:
        return f"The values of {listing(self._discrete)} are summed over, and then drawn exactly."

    @property
    @override
    def exact(self) -> bool:
        return not self._target.dimension

    @override
    def cost(self, attempt: Attempt) -> float:
        return attempt.cost_of_proposals(self._target)

    @override
    def search(self, attempt: Attempt) -> ModeSearch:
        return attempt.search(self._target)
