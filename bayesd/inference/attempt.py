"""What the routes of `auto` share while they are tried in turn."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bayesd.inference.arrays import Values
from bayesd.inference.model.posterior import Posterior
from bayesd.inference.model.target import Declined, Target, cost_of, initial_values
from bayesd.inference.optimise.mode_search import (
    SHARE_THAT_MATTERS,
    ModeSearch,
    search_cost,
    search_modes,
)
from bayesd.inference.run import Finding, Run, Trace
from bayesd.inference.structure.conjugacy import Conjugacy
from bayesd.schemas.errors import FitError
from bayesd.schemas.results import Caution

# In nanoseconds: past this a job is a long one; and what compiling for NUTS takes.
_QUICK, _COMPILING = 1.5e9, 8e9
# What NUTS spends on as good a draw, in evaluations of the density.
_NUTS_EVALUATIONS = 400


class Improper(Exception):
    """The posterior cannot be normalised, so no route can be right."""

    def __init__(self, *cautions: Caution) -> None:
        self.cautions = list(cautions)


@contextmanager
def declining() -> Iterator[None]:
    """Around a route: its arithmetic may fail where that of another would not."""
    try:
        yield
    except FitError:
        raise Declined("it found no point of finite density") from None
    except np.linalg.LinAlgError:
        raise Declined("its proposal became singular") from None


@dataclass
class Attempt:
    run: Run
    conjugacy: Conjugacy
    has_other_routes: bool = True
    mode_search: ModeSearch | None = None
    """The latest search for modes."""
    findings: list[Finding] = field(default_factory=list)
    """What the routes that gave way have learnt."""
    failed: Trace | None = None
    """The latest draws that failed their checks."""

    @classmethod
    def unreduced(cls, run: Run) -> "Attempt":
        """For a named method, which takes no closed forms and has nothing to fall back on."""
        return cls(run, Conjugacy(run.model, [], []), has_other_routes=False)

    @property
    def draws(self) -> int:
        return self.run.chains * self.run.draws

    @cached_property
    def nuts_cost(self) -> float:
        return _COMPILING + self.draws * _NUTS_EVALUATIONS * cost_of(self.run.model.log_joint)

    def afford(self, nanoseconds: float) -> None:
        """Effort is counted from the model, never by the clock, so a seed repeats its draws."""
        if nanoseconds > _COMPILING and nanoseconds > self.nuts_cost * (
            1 if self.has_other_routes else 100
        ):
            raise Declined("it would have taken too long")
        if nanoseconds > _QUICK:
            self.run.monitor.expect_long()

    def report(self, fraction: float) -> None:
        self.run.monitor.report("sampling", fraction)

    def search(self, target: Target) -> ModeSearch:
        if not target.dimension:
            return ModeSearch(target, [], complete=True)
        run = self.run
        self.afford(max(search_cost(target), self.draws * target.cost))
        run.monitor.report("searching", 0)
        found = self.mode_search = search_modes(
            target, run.rng, initial_values(run.model, run.sampling.init)
        )
        if cautions := found.impropriety():
            raise Improper(*cautions)
        found.require_reach()
        return found

    def give_way(self) -> None:
        """After a route has failed: if its search found more than one peak, that binds the next."""
        found = self.mode_search
        if found and (found.plateaus or found.shares[1:].sum() > SHARE_THAT_MATTERS):
            self.findings.append(found)
            self.mode_search = None

    def trace(self, method: str, values: Values) -> Trace:
        """From draws of the reduced model's variables."""
        run = self.run
        complete = self.conjugacy.complete(values, self.draws, run.rng)
        return Trace(method, run.model, Posterior.from_values(run.model, complete, run.chains))

    def passes(self, trace: Trace) -> bool:
        trace.faults += (
            self.mode_search.missed_plateaus(trace.posterior) if self.mode_search else []
        )
        trace.hold_to(self.findings)
        if trace.failures:
            self.failed = trace
        return not trace.failures
