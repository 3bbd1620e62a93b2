"""Judges any method's draws: whether the fit has converged, and what the user must be told."""

import numpy as np

from bayesd.inference.checks import (
    borders,
    convergence,
    identification,
    second_modes,
    smooths,
    waves,
    weights,
    zeros,
)
from bayesd.inference.fit import Fit
from bayesd.inference.model.building.ordinals import assumed_orders
from bayesd.inference.model.posterior import Posterior
from bayesd.inference.parallel import array_work
from bayesd.inference.plan import in_words
from bayesd.inference.preparation import Task
from bayesd.inference.run import Run, Trace, evenly, thinned_stats
from bayesd.schemas.results import Caution, Verdict


def judged(task: Task, run: Run, trace: Trace, notes: list[Caution]) -> Fit:
    """Returns the finished fit: checked on all the draws, then thinned to those asked for.

    `notes` are the warnings about its priors.
    """
    model, sampling, steps = run.model, run.sampling, run.plan.steps
    with array_work():
        failures = failures_of(trace)
        warnings = failures + trace.notes + assumed_orders(model, task.recipe.levels)
        known = {warning.code for warning in warnings}
        warnings += [each for each in _advice(task, trace, notes) if each.code not in known]
    posterior, stats = trace.posterior, trace.stats
    chains, draws = posterior.matrix.shape[1:]
    if (chains, draws) != (sampling.chains, sampling.draws):
        kept = evenly(draws, sampling.draws)
        posterior = Posterior(
            posterior.quantities, np.ascontiguousarray(posterior.matrix[:, : sampling.chains, kept])
        )
        stats = thinned_stats(stats, sampling.chains, kept)
        steps[-1].figures["judged_draws"] = chains * draws
        if not failures and posterior.draws < convergence.LEAST_ESS:
            warnings.append(_few_draws(posterior.draws))
    verdict = Verdict(
        converged=not failures,
        method=trace.method,
        plan=in_words(steps),
        steps=steps,
        warnings=warnings,
        acceptance_rates={
            name: rates[: sampling.chains].tolist()
            for name, rates in trace.acceptance_rates.items()
        },
        pareto_k=trace.pareto_k,
        details=trace.details,
    )
    return Fit(task, verdict, posterior, stats, known_model=model)


def failures_of(trace: Trace) -> list[Caution]:
    """Returns why draws have not converged, first the causes that no sampler could notice."""
    own, model = trace.failures, trace.model
    codes = {each.code for each in own}
    is_exact = trace.independent and trace.method == "exact"
    # These claim a maximum, not a posterior.
    is_point = trace.method in ("map", "mle", "bootstrap") or trace.holds_fixed
    if is_exact or is_point or {"improper", "not_finite"} & codes:
        return own
    found = borders.check(model, trace.posterior, diverged="divergences" in codes)
    # Weighted proposals follow a search along every axis; a chain may have had none.
    found += second_modes.check(model, trace.posterior, singly=trace.pareto_k is None)
    return found + [each for each in own if each.code not in {fault.code for fault in found}]


def _advice(task: Task, trace: Trace, notes: list[Caution]) -> list[Caution]:
    """The warnings about the model that leave a fit converged."""
    if trace.holds_fixed:
        return []
    model, by_formula = trace.model, task.recipe.formula is not None
    found = identification.check(
        model, trace.posterior, from_formula=by_formula, prior_pull=trace.prior_pull
    )
    for kind in (zeros, smooths, waves):
        found += kind.check(model, trace.posterior)
    if trace.method != "bootstrap":  # It takes them as a survey's.
        found += weights.check(model, task.recipe.statements)
    # Beyond its bound a separated likelihood is flat, which needs no second warning.
    told = {name for note in notes if note.code == "separation" for name in note.parameters}
    return notes + [each for each in found if not each.parameters or {*each.parameters} - told]


def _few_draws(draws: int) -> Caution:
    return Caution(
        code="few_draws",
        message=f"The fit converged, but only {draws} draws were stored, so intervals are rough.",
        remedy=f"Store at least {convergence.LEAST_ESS} draws in all.",
    )
