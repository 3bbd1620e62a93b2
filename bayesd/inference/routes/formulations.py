"""The ways to write a posterior that routes work on: whole, or with a latent Gaussian part."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, override

from bayesd.inference.attempt import Attempt
from bayesd.inference.latent.pseudo_marginal import lone_effect
from bayesd.inference.model.coordinates import Space
from bayesd.inference.model.model import Model, Variable
from bayesd.inference.model.target import Target, non_centred_target
from bayesd.inference.optimise.mode_search import MOST_DIMENSIONS, ModeSearch
from bayesd.inference.run import Trace
from bayesd.inference.samplers.adaptive_importance import first_proposal, tune
from bayesd.inference.samplers.proposals import Proposal
from bayesd.inference.structure.latent_gaussian import LatentGaussian
from bayesd.inference.structure.marginalisation import Marginalised
from bayesd.schemas.errors import listing

if TYPE_CHECKING:
    from bayesd.inference.latent.collapsed import Collapsed
    from bayesd.inference.latent.latent_model import LatentModel

# With no more entries than this, a proposal fitted to all of them does better than a fixed shape.
_FEW_ENTRIES = 12
# Below these efficiencies, proposals cost more than integrating each group, or Hamiltonian steps.
_PSEUDO_MARGINAL_BELOW, _HAMILTONIAN_BELOW = 0.4, 0.3


@dataclass
class Formulation(ABC):
    """A model's variables, divided into those that are integrated out and those that are left."""

    model: Model

    @property
    @abstractmethod
    def left(self) -> list[Variable]:
        """The variables that are not integrated out."""

    @property
    @abstractmethod
    def dimension(self) -> int:
        """How many coordinates they have, or a lower bound that is above `MOST_DIMENSIONS`."""

    @property
    def is_small(self) -> bool:
        """Whether so few dimensions are left that their modes can be searched for."""
        return self.dimension <= MOST_DIMENSIONS

    @property
    def reweighted(self) -> list[Variable]:
        """The variables that are integrated out under a stand-in for their prior."""
        return []


class Whole(Formulation):
    """The formulation in which nothing is integrated out."""

    @property
    @override
    def left(self) -> list[Variable]:
        return list(self.model.variables.values())

    @property
    @override
    def dimension(self) -> int:
        return self.target.dimension

    @property
    def is_continuous(self) -> bool:
        """Whether there are variables, and none is discrete."""
        return bool(self.left) and not any(variable.discrete for variable in self.left)

    @cached_property
    def marginal(self) -> Target | None:
        """That of the continuous variables; None if the discrete ones cannot be summed out."""
        target = self.target if self.is_continuous else Marginalised.of(self.model)
        return target if target and target.dimension else None

    @cached_property
    def target(self) -> Target:
        """The posterior, with its group effects non-centred."""
        return non_centred_target(self.model)


@dataclass
class LatentPart(Formulation):
    """The formulation with a latent Gaussian part integrated out. Its routes share work here."""

    structure: LatentGaussian
    hands_over: bool
    """Whether routes follow that can make use of a poor proposal."""
    _searched: bool = field(default=False, init=False)
    _poor: "tuple[Target, Proposal] | None" = field(default=None, init=False)

    @property
    @override
    def left(self) -> list[Variable]:
        return self.structure.hyperparameters

    @cached_property
    @override
    def dimension(self) -> int:
        if len(self.left) <= MOST_DIMENSIONS and any(variable.node.rank for variable in self.left):
            return Space(self.left, self.model.table).dimension
        return len(self.left)

    @property
    @override
    def reweighted(self) -> list[Variable]:
        return self.structure.reweighted

    @property
    def about_priors(self) -> str:
        """A sentence on the reweighted priors, after a space; empty if there are none."""
        names = listing(variable.name for variable in self.reweighted)
        return names and f" The prior of {names} enters through the acceptance ratio."

    @cached_property
    def latent_model(self) -> "LatentModel":
        """Its algebra, which takes a pass over the rows. Raises `Declined` if that is too large."""
        from bayesd.inference.latent.latent_model import LatentModel

        return LatentModel.of(self.model, self.structure)

    @cached_property
    def lone_effect(self) -> Variable | None:
        """The group effect whose entries could each be integrated out on their own, if any."""
        return lone_effect(self.model, self.structure) if self.structure.predictors else None

    @property
    def needs_more_than_proposals(self) -> bool:
        """Whether independent proposals have proved poor, or may be and have not been tried."""
        return self.is_small and (bool(self._poor) if self._searched else self._errors_add_up)

    @property
    def _errors_add_up(self) -> bool:
        latent, approximate = self.structure.latent, self.structure.predictors
        uncertain = sum(v.node.size for v in (latent if approximate else self.reweighted))
        return uncertain > _FEW_ENTRIES or bool(approximate and any(v.parents for v in latent))

    def least_cost(self, attempt: Attempt) -> float:
        """The nanoseconds of weighing each draw once by the exact likelihood, if that is needed."""
        whole = self.latent_model.decomposition
        return attempt.draws * whole.joint_cost if self.structure.predictors else 0

    def search(self, attempt: Attempt) -> "ModeSearch[Collapsed]":
        """The hyperparameters' modes. Raises `Declined` or `Improper`."""
        from bayesd.inference.latent.search import search

        self._searched = True
        return search(attempt, self.latent_model)

    def sample_by_proposals(self, attempt: Attempt, method: str) -> Trace:
        """Runs independence Metropolis, which gives way early where a later route does better."""
        from bayesd.inference.samplers import independence

        found = self.search(attempt)
        if not (self.hands_over and self._errors_add_up) or len(found.peaks) > 1:
            return independence.sample(attempt, found, method)
        effort = (_PSEUDO_MARGINAL_BELOW, 1) if self.lone_effect else (_HAMILTONIAN_BELOW,)
        try:
            return independence.sample(attempt, found, method, *effort)
        except independence.PoorProposal as poor:
            self._poor = poor.target, poor.proposal
            raise

    def tuned_proposal(self, attempt: Attempt) -> "tuple[Collapsed, Proposal]":
        """The target and the hyperparameters' proposal that have proved poor, or else new ones."""
        from bayesd.inference.latent.collapsed import Collapsed

        if not self._poor:
            found = self.search(attempt)
            self._poor = found.target, tune(attempt.run, found.target, first_proposal(found))[0]
        target, proposal = self._poor
        assert isinstance(target, Collapsed)
        return target, proposal
