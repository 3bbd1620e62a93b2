"""Fits a task by the method that it names, and gives the verdict."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from bayesd.inference.checks import convergence, identification, zeros
from bayesd.inference.fit import Fit
from bayesd.inference.formulas.defaults import with_priors
from bayesd.inference.methods import (
    advi,
    auto,
    empirical_bayes,
    exact,
    importance,
    laplace,
    point,
    rejection,
    smc,
)
from bayesd.inference.methods.gibbs import sampler as gibbs
from bayesd.inference.model.building.ordinals import assumed_orders
from bayesd.inference.model.model import Model
from bayesd.inference.model.posterior import Posterior
from bayesd.inference.model.target import initial_values
from bayesd.inference.numerics import kernels
from bayesd.inference.optimise import optimum
from bayesd.inference.parallel import array_work
from bayesd.inference.preparation import Task, prepare
from bayesd.inference.priors import conflict, relaxation, widening
from bayesd.inference.run import (
    JUDGED_CHAINS,
    JUDGED_DRAWS,
    Detailed,
    Monitor,
    NeedsLongQueue,
    Run,
    Trace,
    Unwatched,
    evenly,
    thinned_stats,
)
from bayesd.inference.samplers import nuts, random_walk
from bayesd.inference.tables.table import read_json
from bayesd.inference.verdict import failures as failures_of
from bayesd.schemas.errors import InputError, listing
from bayesd.schemas.fit import FitRequest, Sampling
from bayesd.schemas.limits import UNLIMITED
from bayesd.schemas.results import Caution, Verdict


@dataclass(frozen=True)
class Method:
    sample: Callable[[Run], Trace]
    seconds: Callable[[Model, Sampling], float]
    """A rough cost, which picks the queue. A job that proves longer is moved."""
    options: tuple[str, ...] = ()
    """Those of `_SPECIAL_OPTIONS` that it takes."""
    check: Callable[[Model, Sampling], object] = lambda *_: None
    """Raises `InputError` for a model that it cannot fit. It runs before the job is accepted."""
    intention: Callable[[Model, Sampling], str] | None = None
    """What it would try first, in words, if it has a choice."""


def _walk_seconds(model: Model, sampling: Sampling) -> float:
    steps = sampling.draws + (1000 if sampling.tune is None else sampling.tune)
    return steps * (5e-5 + 1e-8 * sampling.chains * (model.rows + model.size))


def _needs_pymc(*_: object) -> float:
    return np.inf


_MOST_JUDGED_VALUES = 10**9
_MOST_FITS = 5
_WALK_OPTIONS, _POINT_OPTIONS = ("proposal", "proposal_scale"), ("optimizer",)
_SPECIAL_OPTIONS = _WALK_OPTIONS + _POINT_OPTIONS
_planned = partial(Method, seconds=auto.expected_seconds, intention=auto.intention)

METHODS: dict[str, Method] = {
    "auto": _planned(auto.sample),
    "exact": _planned(exact.sample, check=auto.check_exact),
    "independence": _planned(auto.sample_by_name, check=auto.check_independence),
    "nuts": Method(nuts.sample, _needs_pymc, check=nuts.check),
    "metropolis": Method(random_walk.sample, _walk_seconds, _WALK_OPTIONS, random_walk.check),
    "gibbs": Method(gibbs.sample, gibbs.seconds),
    "importance": Method(importance.sample, auto.expected_seconds, check=importance.check),
    "rejection": Method(rejection.sample, auto.expected_seconds, check=rejection.check),
    "smc": Method(smc.sample, _needs_pymc, check=smc.check),
    "advi": Method(advi.sample, _needs_pymc, check=advi.check),
    "laplace": Method(laplace.sample, auto.expected_seconds, check=laplace.check),
    "map": Method(point.sample, optimum.seconds, _POINT_OPTIONS, point.check),
    "mle": Method(point.sample, optimum.seconds, _POINT_OPTIONS, point.check),
    "empirical_bayes": Method(
        empirical_bayes.sample, auto.expected_seconds, check=empirical_bayes.check
    ),
}


def check(model: Model, sampling: Sampling) -> None:
    method = METHODS[sampling.method]
    for option in _SPECIAL_OPTIONS:
        if getattr(sampling, option) is not None and option not in method.options:
            takers = " or ".join(f'"{name}"' for name, m in METHODS.items() if option in m.options)
            raise InputError(f"'{option}' needs \"method\": {takers}.", ("sampling", option))
    for name, value in initial_values(model, sampling.init).items():
        support = model.variables[name].prior.support
        given = value if support.rank else value[~np.isnan(value)]
        if not np.isnan(given).any() and not support.contains(given).all():
            raise InputError(
                f"The starting value of '{name}' must be {support.words}.",
                ("sampling", "init", name),
            )
    judged = max(sampling.chains, JUDGED_CHAINS) * max(sampling.draws, JUDGED_DRAWS)
    if sampling.chains * sampling.draws < judged and judged * model.size > _MOST_JUDGED_VALUES:
        raise InputError(
            f"However few are stored, the checks need {judged:,} draws. Of {model.size:,} "
            f"parameters, that is past the limit of {_MOST_JUDGED_VALUES:,} values.",
            ("model",),
        )
    method.check(model, sampling)


def plan(model: Model, sampling: Sampling) -> str:
    """What a fit would begin with, in words."""
    if intention := METHODS[sampling.method].intention:
        return intention(model, sampling)
    return f"The method '{sampling.method}' is used, as asked."


def expected_seconds(model: Model, sampling: Sampling) -> float:
    return METHODS[sampling.method].seconds(model, sampling)


def fit(task: Task, monitor: Monitor) -> Fit:
    """Samples and judges. Default priors that prove to hold the data back are widened first.

    The fit's task has the statements that were sampled.
    """
    widened: dict[str, str] = {}
    for spare in reversed(range(_MOST_FITS)):
        recipe = task.recipe
        run, trace = _sample(task.model(), recipe.sampling, monitor)
        monitor.report("checking", 0)
        with array_work():
            relaxed = {}
            if recipe.sampling.method != "mle" and not _holds_fixed(trace):
                relaxed = relaxation.relax(run.model, trace.posterior, recipe.defaults, run.rng)
            wider = widening.widened(recipe, run.model, relaxed)
            if not wider or not spare:
                notes = conflict.check(run.model, relaxed, run.rng)
                break
        widened |= wider
        task = replace(task, recipe=with_priors(recipe, wider))
    if widened:
        story = f"The default prior of {listing(widened)} held the data back, so it was widened."
        run.plan.insert(0, story)
    return _judged(task, run, trace, notes)


def refit(task: Task, model: Model, monitor: Monitor) -> Fit:
    """Of a changed model, for cross-validation. Its priors stay as they are."""
    return _judged(task, *_sample(model, task.recipe.sampling, monitor), [])


def _holds_fixed(trace: Trace) -> bool:
    return isinstance(trace, Detailed) and trace.holds_fixed


def _sample(model: Model, sampling: Sampling, monitor: Monitor) -> tuple[Run, Trace]:
    kernels.accelerate()
    run = Run(model, sampling, np.random.default_rng(sampling.seed), monitor)
    with array_work():
        return run, METHODS[sampling.method].sample(run)


def _judged(task: Task, run: Run, trace: Trace, notes: list[Caution]) -> Fit:
    model, sampling = run.model, run.sampling
    with array_work():
        failures = failures_of(trace)
        warnings = failures + trace.notes + assumed_orders(model, task.recipe.levels)
        known = {warning.code for warning in warnings}
        if not _holds_fixed(trace):
            by_formula = task.recipe.formula is not None
            found = identification.check(model, trace.posterior, from_formula=by_formula)
            found += zeros.check(model, trace.posterior)
            # Beyond its bound a separated likelihood is flat, which needs no second warning.
            told = {name for note in notes if note.code == "separation" for name in note.parameters}
            found = notes + [w for w in found if not w.parameters or {*w.parameters} - told]
            warnings += [warning for warning in found if warning.code not in known]
    posterior, stats = trace.posterior, trace.stats
    chains, draws = posterior.matrix.shape[1:]
    if (chains, draws) != (sampling.chains, sampling.draws):
        kept = evenly(draws, sampling.draws)
        posterior = Posterior(
            posterior.quantities, np.ascontiguousarray(posterior.matrix[:, : sampling.chains, kept])
        )
        stats = thinned_stats(stats, sampling.chains, kept)
        run.plan.append(
            f"The checks were made on {chains} chains of {draws:,} draws, before fewer were stored."
        )
        if not failures and posterior.draws < convergence.LEAST_ESS:
            warnings.append(_few_draws(posterior.draws))
    verdict = Verdict(
        converged=not failures,
        method=trace.method,
        plan=" ".join(run.plan),
        warnings=warnings,
        acceptance_rates={
            name: rates[: sampling.chains].tolist()
            for name, rates in trace.acceptance_rates.items()
        },
        pareto_k=trace.pareto_k,
        details=trace.details if isinstance(trace, Detailed) else None,
    )
    return Fit(task, verdict, posterior, stats, known_model=model)


def _few_draws(draws: int) -> Caution:
    return Caution(
        code="few_draws",
        message=f"The fit converged, but only {draws} draws were stored, so intervals are rough.",
        remedy=f"Store at least {convergence.LEAST_ESS} draws in all.",
    )


class _Brief(Unwatched):
    def expect_long(self) -> None:
        raise NeedsLongQueue


_REHEARSED = ({"formula": "y ~ x"}, {"formula": "y ~ x + (1|g)", "family": "bernoulli"})


def made_up_task(model: Mapping[str, str], data: dict[str, Any]) -> Task:
    """To rehearse on."""
    request = FitRequest.model_validate({"model": model, "sampling": {"seed": 0}})
    return prepare(request, read_json(data, UNLIMITED), UNLIMITED)[0]


def warm_up(*, with_pymc: bool) -> None:
    """Loads what a job would otherwise wait for."""
    kernels.accelerate()
    # A process's first fit takes several times as long as its later ones.
    rows = np.arange(40)
    data = {"x": np.sin(rows), "g": rows % 4, "y": rows % 3 // 2}
    columns = {name: cells.tolist() for name, cells in data.items()}
    for model in _REHEARSED:
        with suppress(NeedsLongQueue):
            fit(made_up_task(model, columns), _Brief())
    if with_pymc:
        import_module("bayesd.inference.samplers.pymc.compound")
