"""The routes that need no compiler: exact draws, and independence Metropolis on some target."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from inference.arrays import Values
from inference.methods import convergence, independence
from inference.methods.gaussian.collapsed import Collapsed
from inference.methods.gaussian.linearity import Linearity
from inference.methods.gaussian.quadratic import Singular
from inference.methods.gaussian.sites import Approximation
from inference.methods.independence import GREATEST_K, Chains
from inference.methods.modes import climb
from inference.methods.proposals import Proposal
from inference.methods.reduction import Reduction
from inference.methods.run import Run, Trace
from inference.methods.survey import MOST_DIMENSIONS, Survey, improper, survey, survey_cost
from inference.methods.target import Declined, Target, initial_values
from inference.posterior import Posterior
from schemas.errors import listing
from schemas.results import Caution

_MOST_ATTEMPTS = 3
# Nanoseconds: past the first a job is a long one, and past the second NUTS is likely quicker.
_QUICK = 1.5e9
_MOST_EFFORT = 1e11


class Improper(Exception):
    """The posterior cannot be normalised, so no route can be right."""

    def __init__(self, caution: Caution) -> None:
        self.caution = caution


@dataclass
class Router:
    run: Run
    reduction: Reduction
    survey: Survey | None = None
    """The latest search for modes."""
    fallback: Trace | None = None
    """The latest draws that failed their checks."""

    def afford(self, nanoseconds: float) -> None:
        if nanoseconds > _MOST_EFFORT:
            raise Declined("it would have taken too long")
        if nanoseconds > _QUICK:
            self.run.monitor.expect_long()

    def trace(self, method: str, values: Values, *, independent: bool = False) -> Trace:
        run = self.run
        complete = self.reduction.complete(values, run.chains * run.draws, run.rng)
        return Trace(
            method,
            run.model,
            Posterior.from_values(run.model, complete, run.chains),
            independent=independent,
        )

    def plain(self, target: Target) -> Trace:
        return self._sample("independence", target, self._search(target))

    def collapsed(self, linearity: Linearity) -> Trace:
        if (
            sum(v.node.size for v in self.reduction.rest.variables.values())
            - sum(v.node.size for v in linearity.latent)
            > 2 * MOST_DIMENSIONS
        ):
            raise Declined("too many other parameters remained")
        target = Collapsed(self.reduction.rest, linearity)
        if target.dimension > MOST_DIMENSIONS:
            raise Declined("too many other parameters remained")
        try:
            if linearity.predictors:
                return self._sample("independence", target, self._approximate(target))
            target.anchor(target.middle(self.run.rng)[0])
            found = self._search(target)
            # The form was made accurate near a guess, which may have been far off.
            if (
                found
                and found.modes
                and target.conditional(found.modes[0].point[None], None)[1].precision[0] < 1e-5
            ):
                target.anchor(found.modes[0].point)
                found = self._search(target)
        except Singular as singular:
            names = [
                v.name
                for v in linearity.latent
                if np.isin(
                    singular.columns, np.arange(target.hidden)[target.expansion.slices[v.name]]
                ).any()
            ]
            if linearity.predictors or any(
                target.model.variables[name].prior.name != "Flat" for name in names
            ):
                raise Declined(f"the data do not tell {listing(names)} apart") from None
            raise Improper(improper(names)) from None
        return self._sample("exact" if linearity.latent else "independence", target, found)

    def _search(self, target: Target) -> Survey | None:
        if not target.dimension:
            return None
        self.afford(survey_cost(target))
        self.run.monitor.report("searching", 0)
        self.survey = survey(
            target, self.run.rng, initial_values(self.run.model, self.run.sampling.init)
        )
        for caution in self.survey.impropriety():
            raise Improper(caution)
        return self.survey

    def _approximate(self, target: Collapsed) -> Survey | None:
        rng = self.run.rng
        approximation = Approximation.of(target)
        self.run.monitor.report("searching", 0)
        point, latent = approximation.settle(target.middle(rng)[0], approximation.start(rng))
        self.afford(self.run.chains * self.run.draws * target.cost)
        if not approximation.is_concave(point, latent):
            approximation.require_one_mode(point, latent, rng)
        found = self._search(target)
        for _ in range(2):
            peaks = found.peaks if found else []
            if found and not peaks:
                break
            if (
                independence.pilot(
                    target, Proposal.at_modes(peaks, target.dimension), rng, 200
                ).efficiency
                > 0.9
            ):
                break
            approximation.average(peaks[0] if peaks else None, rng)
            if found:
                modes = [
                    mode for peak in peaks for mode in climb(target, peak.point[None], peak.factor)
                ]
                found = Survey(target, modes, found.complete)
        return found

    def _sample(self, method: str, target: Target, found: Survey | None) -> Trace:
        run = self.run
        if found and (not found.peaks or len(found.peaks) < len(found.modes)):
            raise Declined("the search for a mode did not settle")
        if found and not found.complete:
            raise Declined("the search kept on finding new modes")
        proposal = Proposal.at_modes(found.peaks if found else [], target.dimension)
        if not target.dimension and target.exact:
            chains = independence.run_chains(run, target, proposal, 1, self._report)
            target.verify(chains.points, chains.drawn)
            return self.trace("exact", self._values(target, chains), independent=True)
        for chains in self._attempts(target, proposal):
            target.verify(chains.points, chains.drawn)
            trace = self.trace(method, self._values(target, chains))
            trace.acceptance_rates = {"all": chains.acceptance_rates}
            trace.pareto_k = k = chains.proposals.pareto_k
            if k >= GREATEST_K:
                trace.faults.append(_heavy_weights(k))
            if not trace.failures:
                self._tell(target, found, chains, trace)
                return trace
            self.fallback = trace
        raise Declined(f"its draws failed a check ({trace.failures[0].code})")

    def _attempts(self, target: Target, proposal: Proposal) -> Iterator[Chains]:
        run = self.run
        proposal, weighted = independence.tune(run, target, proposal)
        thinning = independence.thinning_for(run, target, weighted.efficiency)
        for _ in range(_MOST_ATTEMPTS):
            self.afford(run.chains * run.draws * thinning * target.cost)
            chains = independence.run_chains(run, target, proposal, thinning, self._report)
            yield chains
            thinning = max(
                2 * thinning, independence.thinning_for(run, target, chains.proposals.efficiency)
            )
            if target.dimension:
                proposal = independence.improved(proposal, chains.proposals, richer=True).widened(
                    1.1
                )

    def _report(self, fraction: float) -> None:
        self.run.monitor.report("sampling", fraction)

    @staticmethod
    def _values(target: Target, chains: Chains) -> Values:
        drawn = {
            name: value for name, value in chains.drawn.items() if name in target.model.variables
        }
        return target.space.constrain(chains.points) | drawn

    def _tell(self, target: Target, found: Survey | None, chains: Chains, trace: Trace) -> None:
        peaks = found.peaks if found else []
        subject = f" for {listing(target.space.variables)}" if target.dimension else ""
        places = f", from around {len(peaks)} modes" if peaks[1:] else ""
        kept = f" 1 draw in {chains.thinning} was kept." if chains.thinning > 1 else ""
        k = f" (Pareto k {trace.pareto_k:.2f})" if trace.pareto_k == trace.pareto_k else ""
        self.run.plan.append(
            f"Independence Metropolis accepted {chains.acceptance_rates.mean():.0%} of its proposals{subject}{places}{k}.{kept}"
        )
        if found and found.shares[1:].sum() > 0.05:
            trace.notes.append(convergence.several_modes(found.differing()))


def _heavy_weights(k: float) -> Caution:
    return Caution(
        code="pareto_k",
        message=f"The proposals do not cover the posterior's tails: their weights have a Pareto k of {k:.2f}, which should be below {GREATEST_K}.",
        remedy="Use the method 'auto' or 'nuts'.",
    )
