"""The ways to write a posterior that routes work on: whole, or with a latent Gaussian part."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, override

import numpy as np

from bayesd.inference.attempt import Attempt
from bayesd.inference.model.coordinates import Space
from bayesd.inference.model.model import Model, Variable, improper_priors
from bayesd.inference.model.prior import draw_prior
from bayesd.inference.model.target import Target, non_centred_target
from bayesd.inference.optimise.mode_search import MOST_DIMENSIONS, ModeSearch
from bayesd.inference.run import Trace
from bayesd.inference.structure.latent_gaussian import LatentGaussian
from bayesd.inference.structure.maps import regions_of
from bayesd.inference.structure.marginalisation import Marginalised
from bayesd.schemas.errors import listing

if TYPE_CHECKING:
    from bayesd.inference.latent.collapsed import Collapsed
    from bayesd.inference.latent.latent_model import LatentModel

# With no more entries than this, a proposal fitted to all of them does better than a fixed shape.
_FEW_ENTRIES = 12
# Of the middle half of a prior, in the log of a scale.
_VAGUE_RANGE = 10
# Where the errors of many entries add up, proposals that are worth less than this do not recover.
_LEAST_EFFICIENCY = 0.2


@dataclass
class Formulation(ABC):
    """A model's variables, divided into those that are integrated out and those that are left."""

    model: Model
    has_fallback: bool
    """Whether the general sampler follows, so that only a quicker route is worth trying."""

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

    @cached_property
    def may_have_plateau(self) -> bool:
        """Whether a prior is improper, or so vague in a log that its mass must be searched for."""
        model = self.model
        if model.potentials or improper_priors(model):
            return True
        scales = [v for v in model.variables.values() if not v.parents and any(v.prior.bounds())]
        space = Space([v for v in scales if not v.discrete], model.table)
        if not space.dimension:
            return False
        with np.errstate(all="ignore"):
            draws = draw_prior(space.variables.values(), model.table, 64, np.random.default_rng(0))
            low, high = np.sort(space.unconstrain(draws), axis=0)[[16, 48]]
            return not (high - low < _VAGUE_RANGE).all()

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
    _found: "ModeSearch[Collapsed] | None" = None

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

    @property
    def is_grouped(self) -> bool:
        """Whether a likelihood that is not normal has group effects in its predictors."""
        return bool(self.structure.predictors) and any(v.parents for v in self.structure.latent)

    @property
    def regions(self) -> int:
        """The entries of the largest map or series among the latent variables, or 0."""
        return regions_of(self.model, self.structure.latent)

    @property
    def _errors_add_up(self) -> bool:
        uncertain = self.structure.latent if self.structure.predictors else self.reweighted
        return self.is_grouped or sum(v.node.size for v in uncertain) > _FEW_ENTRIES

    def least_cost(self, attempt: Attempt) -> float:
        """The nanoseconds of weighing each draw once by the exact likelihood, if that is needed."""
        whole = self.latent_model.decomposition
        return attempt.draws * whole.joint_cost if self.structure.predictors else 0

    def search(self, attempt: Attempt) -> "ModeSearch[Collapsed]":
        """The hyperparameters' modes. Raises `Declined` or `Improper`."""
        from bayesd.inference.latent.search import search

        self._found = self._found or search(attempt, self.latent_model)
        return self._found

    def sample_by_proposals(self, attempt: Attempt, method: str) -> Trace:
        """Runs independence Metropolis, which gives way early where a later route does better."""
        from bayesd.inference.samplers import independence

        found = self.search(attempt)
        if self.has_fallback and self._errors_add_up and len(found.peaks) < 2:
            return independence.sample(attempt, found, method, _LEAST_EFFICIENCY)
        return independence.sample(attempt, found, method)
