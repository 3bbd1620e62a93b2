"""What a route is, and the one loop that tries routes in turn."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from typing import Any, ClassVar, override

from bayesd.inference.attempt import Attempt, Improper
from bayesd.inference.model.target import Declined
from bayesd.inference.optimise.mode_search import ModeSearch
from bayesd.inference.routes.formulations import Formulation
from bayesd.inference.run import Trace

_FOR_PLATEAUS = 10


class Route[F: Formulation](ABC):
    """One way to draw from the exact posterior, in one formulation of it.

    To add one, define a subclass in this package and put its name into `planner.routes`. Making a
    route must cost nothing. The API process makes them too, so numba is imported only in methods.
    """

    name: ClassVar[str]
    """What the plan and the tests call it."""
    patience: ClassVar[float] = 3
    """What it may spend before it starts to sample, as a multiple of the general sampler's cost."""
    general: ClassVar[bool] = False
    """Whether it samples any model whole, closed forms included. It then never gives way."""

    def __init__(self, formulation: F) -> None:
        self.formulation = formulation

    @abstractmethod
    def applies(self) -> bool:
        """Whether it is worth trying. This is asked once the routes before it have given way."""

    @property
    @abstractmethod
    def reason(self) -> str:
        """Why it applies and what it does, in sentences for the user."""

    @property
    def exact(self) -> bool:
        """Whether the method `exact` may take it."""
        return False

    @property
    def budget(self) -> float:
        """Its `patience`, or more where the next route would need what its search finds."""
        return self.patience * (_FOR_PLATEAUS if self.formulation.may_have_plateau else 1)

    @abstractmethod
    def cost(self, attempt: Attempt) -> float:
        """The least nanoseconds that it should take. Work beyond that goes through `afford`."""

    @abstractmethod
    def sample(self, attempt: Attempt) -> Trace:
        """Draws that pass every check.

        Raises `Declined` to give way to the next route, and `Improper` if none can be right.
        """


class ProposalRoute[F: Formulation](Route[F]):
    """A route that weighs independent proposals from around the modes of a few dimensions.

    The named methods that draw in their own way, and the evidence, start from its search.
    """

    @abstractmethod
    def search(self, attempt: Attempt) -> ModeSearch:
        """The modes, with a target that is ready to weigh proposals. Raises as `sample` does."""

    @override
    def sample(self, attempt: Attempt) -> Trace:
        from bayesd.inference.samplers import independence

        return independence.sample(attempt, self.search(attempt), "independence")


def first_to_pass[R: Route[Any], T](
    attempt: Attempt, routes: Iterable[R], take: Callable[[R], T]
) -> tuple[R, T]:
    """The first route that is affordable and that `take` does not decline, and what it gives.

    The others are recorded in the plan. If all decline, it raises the last one's `Declined`.
    `Improper` ends the loop.
    """
    reason = Declined("too many parameters could not be integrated out")
    for route in routes:
        try:
            with nullcontext() if route.general else attempt.limited(route.budget):
                attempt.afford(route.cost(attempt))
                return route, take(route)
        except Declined as declined:
            attempt.give_way(route.name, reason := declined)
        except Improper:
            attempt.run.plan.declined(route.name, "no sampler can cover this posterior")
            raise
    raise reason
