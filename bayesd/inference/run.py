"""What every method is given, and what it gives back."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.checks import convergence
from bayesd.inference.model.model import Model
from bayesd.inference.model.posterior import Posterior
from bayesd.inference.plan import Plan
from bayesd.schemas.fit import Sampling
from bayesd.schemas.methods import Details
from bayesd.schemas.results import Caution

# Even perfect draws fail the checks when they are few, so at least these many are judged.
JUDGED_CHAINS = 4
JUDGED_DRAWS = 1000


class NeedsLongQueue(Exception):
    """The job has turned out to be a long one, and must start again among those."""


class Monitor(Protocol):
    """The worker's side of a running fit."""

    def report(self, stage: str, fraction: float) -> None:
        """Reports the share of a stage that is done.

        Raises if the job is no longer wanted, so long loops must call it often.
        """

    def expect_long(self) -> None:
        """Declares that the job is a long one. PyMC is imported only after this.

        Raises `NeedsLongQueue` in a worker for quick jobs.
        """


class Finding(Protocol):
    """What one route has learnt of a posterior, such as a second mode. It binds those after it."""

    def faults(self, posterior: Posterior, *, mixed: bool) -> list[Caution]:
        """Returns how draws contradict it. `mixed` says whether they passed their own checks."""


class Unwatched:
    """A `Monitor` for a fit that no worker watches."""

    def report(self, stage: str, fraction: float) -> None:
        """Ignores the progress."""

    def expect_long(self) -> None:
        """Lets a long job go on."""


@dataclass
class Run:
    """One run of a method: its model and options, its random numbers, and where it reports."""

    model: Model
    sampling: Sampling
    rng: np.random.Generator
    monitor: Monitor = field(default_factory=Unwatched)
    plan: Plan = field(default_factory=Plan)

    @property
    def chains(self) -> int:
        """How many chains to sample: those asked for, and at least `JUDGED_CHAINS`."""
        return max(self.sampling.chains, JUDGED_CHAINS)

    @property
    def draws(self) -> int:
        """How many draws each chain makes: those asked for, and at least `JUDGED_DRAWS`."""
        return max(self.sampling.draws, JUDGED_DRAWS)


@dataclass
class Trace:
    """Draws to be judged. If there are more than the request asks for, they are thinned after."""

    method: str
    model: Model
    posterior: Posterior
    stats: Mapping[str, Array] = field(default_factory=dict)
    """The sampler's statistics, each of shape (chains, draws), under ArviZ's names."""
    independent: bool = False
    """Whether the draws are exact and independent, so that there is no mixing to check."""
    acceptance_rates: Mapping[str, Array] = field(default_factory=dict)
    pareto_k: float | None = None
    faults: list[Caution] = field(default_factory=list)
    """Reasons not to trust the draws that the method itself has found."""
    notes: list[Caution] = field(default_factory=list)
    """Warnings that leave the fit converged."""
    account: str = ""
    """What the sampler chose as it ran, in sentences for the plan."""
    figures: Mapping[str, float] = field(default_factory=dict)
    """For the plan's step, such as `acceptance_rate` and `thinning`."""
    details: Details | None = None
    """What a named method adds to the summary."""
    holds_fixed: bool = False
    """Whether some parameters have the same value in every draw."""
    prior_pull: float = np.inf
    """If it is known: the sd of the log prior over the draws, which spares some checks if small."""

    @cached_property
    def failed_checks(self) -> list[Caution]:
        """The convergence checks that the draws fail; if they are independent, only finiteness."""
        if self.independent:
            return convergence.check_finite(self.model, self.posterior)
        return convergence.check(self.model, self.posterior, self.stats)

    def hold_to(self, findings: Iterable[Finding]) -> None:
        """Adds the faults that these find, one of each kind."""
        for finding in findings:
            known = {fault.code for fault in self.faults}
            found = finding.faults(self.posterior, mixed=not self.failed_checks)
            self.faults += [fault for fault in found if fault.code not in known]

    @property
    def failures(self) -> list[Caution]:
        """Every reason not to trust the draws: `faults`, then failed checks of other kinds."""
        own = {fault.code for fault in self.faults}
        return self.faults + [failure for failure in self.failed_checks if failure.code not in own]


def thinned_stats(stats: Mapping[str, Array], chains: int, kept: Array) -> dict[str, Array]:
    """Returns the sampler's statistics for the first `chains` chains, at the `kept` draws.

    A kept draw answers for divergences among the dropped ones before it, so none is hidden.
    """
    thinned = {name: stat[:chains, kept] for name, stat in stats.items()}
    if "diverging" in stats:
        starts = np.concatenate([[0], kept[:-1] + 1])
        thinned["diverging"] = np.logical_or.reduceat(stats["diverging"][:chains], starts, axis=1)
    return thinned


def evenly(length: int, count: int) -> Array:
    """Returns `count` evenly spaced places in a chain of that length, ending at its last."""
    return (np.arange(1, count + 1) * length) // count - 1
