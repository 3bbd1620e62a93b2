"""What the routes share while they are tried in turn."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from bayesd.inference import costs
from bayesd.inference.arrays import Values
from bayesd.inference.effort import Meter, OverBudget, metered
from bayesd.inference.graph.cost import cost_of
from bayesd.inference.model.posterior import Posterior
from bayesd.inference.model.target import Declined, Target, initial_values
from bayesd.inference.optimise.mode_search import (
    SHARE_THAT_MATTERS,
    ModeSearch,
    search_cost,
    search_modes,
)
from bayesd.inference.run import Finding, Run, Trace
from bayesd.inference.structure.conjugacy import Conjugacy
from bayesd.inference.structure.maps import regions_of
from bayesd.inference.structure.smooth_terms import has_process
from bayesd.schemas.errors import FitError
from bayesd.schemas.results import Caution

# Independent proposals give about twice the effective draws of chains, and rarely fail by then.
_SAMPLING_PATIENCE = 2.5


class Improper(Exception):
    """The posterior cannot be normalised, so no route can be right. `cautions` say why."""

    def __init__(self, *cautions: Caution) -> None:
        self.cautions = list(cautions)


@contextmanager
def declining() -> Iterator[None]:
    """Turns a failure of one route's arithmetic into `Declined`, as another's may not fail."""
    try:
        yield
    except FitError:
        raise Declined("it found no point of finite density") from None
    except np.linalg.LinAlgError:
        raise Declined("its proposal became singular") from None
    except OverBudget:
        raise Declined("it was taking too long") from None


@dataclass
class Attempt:
    """One fit's budget, and what its routes have learnt so far."""

    run: Run
    conjugacy: Conjugacy
    """The routes sample its `rest`."""
    has_fallback: bool = True
    """Whether the general sampler comes last, which sets what the routes before it may spend."""
    mode_search: ModeSearch | None = None
    """The latest one."""
    findings: list[Finding] = field(default_factory=list)
    """What the routes that gave way have learnt."""
    failed: Trace | None = None
    """The latest draws that failed their checks."""
    _meter: Meter = field(default_factory=lambda: Meter(np.inf))
    _allowed: float = costs.BY_NAME

    @classmethod
    def by_name(cls, run: Run, conjugacy: Conjugacy | None = None) -> Self:
        """An attempt with nothing to fall back on; by default it takes no closed forms."""
        return cls(run, conjugacy or Conjugacy(run.model, [], []), has_fallback=False)

    @property
    def draws(self) -> int:
        """How many draws a route must make, in all chains."""
        return self.run.chains * self.run.draws

    @cached_property
    def general_cost(self) -> float:
        """The nanoseconds that the general sampler should take for the routes' model."""
        model = self.conjugacy.rest
        each = costs.GENERAL_EVALUATIONS * cost_of(model.log_joint)
        # On a map, a trajectory's steps grow with the number of regions across it.
        each *= max(1, costs.FIELD_STEPS * regions_of(model, model.variables.values()) ** 0.5)
        each *= costs.PROCESS_STEPS if has_process(model) else 1
        return costs.GENERAL_SETUP + self.draws * each

    @contextmanager
    def limited(self, patience: float) -> Iterator[None]:
        """Around a route that may spend this many times `general_cost` before it starts to sample.

        Past that it is stopped by `Declined`, as it is if its arithmetic fails.
        """
        budget = patience * self.general_cost if self.has_fallback else costs.BY_NAME
        self._meter, self._allowed = (
            Meter(budget),
            max(budget, _SAMPLING_PATIENCE * self.general_cost),
        )
        with declining(), metered(self._meter):
            yield

    def afford(self, nanoseconds: float) -> None:
        """Clears the way for that much work.

        Raises `Declined` if it is past the budget, and `NeedsLongQueue` if it is too much for a
        worker of quick jobs.
        """
        if nanoseconds > self._allowed:
            raise Declined("it would have taken too long")
        if nanoseconds > costs.QUICK_JOB:
            self.run.monitor.expect_long()

    def report(self, fraction: float) -> None:
        """Reports the share of the sampling that is done. Raises if the job is no longer wanted."""
        self.run.monitor.report("sampling", fraction)

    def cost_of_proposals(self, target: Target) -> float:
        """The least nanoseconds that finding a target's modes and weighing each draw take."""
        return max(search_cost(target), self.draws * target.cost) if target.dimension else 0

    def search[T: Target](self, target: T) -> ModeSearch[T]:
        """Finds a target's modes and plateaus, to which the route's draws are then held.

        Raises `Improper`, or `Declined` if the target is too costly or cannot reach its own tails.
        """
        if not target.dimension:
            return ModeSearch(target, [], complete=True)
        run = self.run
        self.afford(self.cost_of_proposals(target))
        run.monitor.report("searching", 0)
        init = initial_values(run.model, run.sampling.init)
        found = self.mode_search = search_modes(target, run.rng, init)
        if cautions := found.impropriety():
            raise Improper(*cautions)
        found.require_reach()
        if found.shares[1:].sum() > SHARE_THAT_MATTERS:  # Only proposals weigh modes rightly.
            self._meter.left += costs.SEVERAL_MODES
            self._allowed += costs.SEVERAL_MODES
        return found

    def forget_search(self) -> None:
        """Drops the latest search, as its target was too rough for it to bind another route."""
        self.mode_search = None

    def give_way(self, route: str, reason: Declined) -> None:
        """Records a route's failure. A second mode or a plateau that it found binds the next."""
        self.run.plan.declined(route, str(reason))
        found = self.mode_search
        if found and (found.plateaus or found.shares[1:].sum() > SHARE_THAT_MATTERS):
            self.findings.append(found)
            self.mode_search = None

    def trace(self, method: str, values: Values) -> Trace:
        """Completes draws of the routes' variables with those that have closed forms."""
        run = self.run
        complete = self.conjugacy.complete(values, self.draws, run.rng)
        return Trace(method, run.model, Posterior.from_values(run.model, complete, run.chains))

    def passes(self, trace: Trace) -> bool:
        """Whether draws pass their checks and all that has been learnt. Their faults are added."""
        if self.mode_search:
            trace.faults += self.mode_search.missed_plateaus(trace.posterior)
        trace.hold_to(self.findings)
        if trace.failures:
            self.failed = trace
        return not trace.failures
