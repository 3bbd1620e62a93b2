"""What must be known of a posterior that its chains could not notice: other modes, and plateaus."""

from dataclasses import dataclass, replace
from itertools import accumulate, compress

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.attempt import Attempt, Improper
from bayesd.inference.model.model import improper_priors
from bayesd.inference.model.posterior import Posterior
from bayesd.inference.model.target import Slice, Target, initial_values
from bayesd.inference.optimise import propriety
from bayesd.inference.optimise.mode_search import (
    MOST_DIMENSIONS,
    SHARE_THAT_MATTERS,
    ModeSearch,
    affordable_search,
)
from bayesd.inference.optimise.pooling import SLIGHT_SHARE, has_rivals, pooled_search
from bayesd.inference.run import Finding
from bayesd.inference.samplers.hamiltonian.chains import CHAINS
from bayesd.inference.structure.latent_gaussian import find_latent_gaussian, is_curved
from bayesd.schemas.results import Caution

_NEARLY_ALIKE = 0.05


@dataclass(frozen=True)
class _Known:
    """Faults that hold whatever the draws."""

    cautions: list[Caution]

    def faults(self, posterior: Posterior, *, mixed: bool) -> list[Caution]:  # noqa: ARG002
        return self.cautions


@dataclass(frozen=True)
class _Tails:
    """A search whose plateaus bind, but whose peaks are no guide to where the mass lies."""

    found: ModeSearch

    def faults(self, posterior: Posterior, *, mixed: bool) -> list[Caution]:  # noqa: ARG002
        return self.found.missed_plateaus(posterior)


def scout(attempt: Attempt, target: Target) -> tuple[Array, list[Finding]]:
    """Returns a start for each chain, and all that their draws must be held to.

    Every mode that may matter gets chains of its own, so they must mix between modes to converge.
    """
    run = attempt.run
    init = initial_values(run.model, run.sampling.init)
    starts, findings = target.starts(CHAINS, run.rng, init), list(attempt.findings)
    # One mode of an approximation may lie several sds from the bulk, and so binds nothing.
    if attempt.mode_search and attempt.mode_search.target.exact:
        findings.append(attempt.mode_search)
    found = next((each for each in findings if _is_of(target, each)), None)
    findings = [each for each in findings if each is not found]
    if not (found or target.space.non_centred):
        found = affordable_search(target, run.rng)
    if not isinstance(found, ModeSearch):
        leads = _from_pooled(target, starts, run.rng)
    else:
        peaks = compress(found.peaks, found.shares > SHARE_THAT_MATTERS)
        leads = [p.point + run.rng.standard_normal(starts.shape) @ p.factor.T for p in peaks]
        # With group effects a joint mode may lie far from the bulk.
        is_rough = bool(target.space.non_centred)
        findings += [_Known(found.impropriety()), _Tails(found)] if is_rough else [found]
    if leads:
        leads = [starts, *leads] if init else leads
        chains = np.arange(CHAINS)
        near = np.array(leads)[chains * min(len(leads), CHAINS) // CHAINS, chains]
        starts = np.where(np.isfinite(target(near))[:, None], near, starts)
    return starts, findings


def _from_pooled(target: Target, starts: Array, rng: np.random.Generator) -> list[Array]:
    """The starts, moved to each mode of the pooled model with their group effects nearly alike."""
    model = target.model
    if any(variable.discrete for variable in model.variables.values()):
        return []
    may_have_modes = any(map(is_curved, model.observations.values())) or has_rivals(
        model, find_latent_gaussian(model, reweight=True, approximate=True)
    )
    if not (may_have_modes and (found := pooled_search(model, rng))):
        return []
    leads = []
    for peak in compress(found.peaks, found.shares > SLIGHT_SHARE):
        space, lead = found.target.space, starts.copy()
        near = peak.point + rng.standard_normal((len(starts), space.dimension)) @ peak.factor.T
        for name, place in target.space.slices.items():
            if name in space.slices:
                lead[:, place] = near[:, space.slices[name]]
            elif model.variables[name].columns:
                lead[:, place] *= _NEARLY_ALIKE
        leads.append(lead)
    return leads


def _is_of(target: Target, finding: object) -> bool:
    return isinstance(finding, ModeSearch) and finding.target.space is target.space


def require_propriety(
    target: Target, point: Array, widths: Array, rng: np.random.Generator
) -> None:
    """Raises `Improper` if some variables have endless mass, given the rest at a point in the bulk.

    Then so has the whole posterior. `widths` are rough sds there.
    """
    model, space = target.model, target.space
    if not improper_priors(model) and not model.potentials:
        return
    if cautions := propriety.check_axes(target, point, widths):
        raise Improper(*cautions)
    if target.dimension <= MOST_DIMENSIONS and not space.non_centred:
        return  # It has been searched whole.
    sizes = {
        name: place.stop - place.start
        for name, place in space.slices.items()
        if not space.variables[name].parents
    }
    names = sorted(sizes, key=lambda name: (space.variables[name].prior.proper, sizes[name]))
    totals = accumulate(sizes[name] for name in names)
    free = [
        name for name, total in zip(names, totals, strict=True) if total <= MOST_DIMENSIONS // 4
    ]
    found = affordable_search(Slice(target, free, point), rng) if free else None
    if found and (cautions := replace(found, plateaus=()).impropriety()):
        raise Improper(*cautions)
