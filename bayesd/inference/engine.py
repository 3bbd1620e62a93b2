"""Fits a task by the method that it names, and gives the verdict."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, override

import numpy as np

from bayesd.inference.checks import waves
from bayesd.inference.fit import Fit
from bayesd.inference.formulas.defaults import with_priors
from bayesd.inference.methods import (
    advi,
    auto,
    bootstrap,
    empirical_bayes,
    exact,
    importance,
    laplace,
    point,
    rejection,
    smc,
)
from bayesd.inference.methods.gibbs import sampler as gibbs
from bayesd.inference.model.model import Model
from bayesd.inference.model.target import initial_values
from bayesd.inference.numerics import kernels
from bayesd.inference.optimise import optimum
from bayesd.inference.parallel import array_work
from bayesd.inference.plan import Plan
from bayesd.inference.preparation import Task, prepare
from bayesd.inference.priors import conflict, relaxation, widening
from bayesd.inference.run import (
    JUDGED_CHAINS,
    JUDGED_DRAWS,
    Monitor,
    NeedsLongQueue,
    Run,
    Trace,
    Unwatched,
)
from bayesd.inference.samplers import nuts, random_walk
from bayesd.inference.tables.table import read_json
from bayesd.inference.verdict import judged
from bayesd.schemas.errors import FitError, InputError, listing
from bayesd.schemas.fit import FitRequest, Sampling
from bayesd.schemas.limits import UNLIMITED


@dataclass(frozen=True)
class Method:
    """What the engine needs of a method that a request can name."""

    sample: Callable[[Run], Trace]
    cost: Callable[[Model, Sampling], float]
    """Its rough nanoseconds, which pick the queue. A job that proves longer is moved."""
    options: tuple[str, ...] = ()
    """Those of `_SPECIAL_OPTIONS` that it takes."""
    check: Callable[[Model, Sampling], object] = lambda *_: None
    """Raises `InputError` for a model that it cannot fit. It runs before the job is accepted."""
    intention: Callable[[Model, Sampling], str] | None = None
    """What it would try first, in words, if it has a choice."""


def _needs_pymc(*_: object) -> float:
    return np.inf


_MOST_JUDGED_VALUES = 10**9
_MOST_FITS = 5
_WALK_OPTIONS, _POINT_OPTIONS = ("proposal", "proposal_scale"), ("optimizer",)
_BOOTSTRAP_OPTIONS = ("resample", "cluster")
_SPECIAL_OPTIONS = _WALK_OPTIONS + _POINT_OPTIONS + _BOOTSTRAP_OPTIONS


def _planned(planned: auto.Planned, **fields: Any) -> Method:
    method = Method(planned.sample, auto.expected_cost, intention=planned.intention)
    return replace(method, **fields)


METHODS: dict[str, Method] = {
    "auto": _planned(auto.AUTO),
    "exact": _planned(auto.EXACT, sample=exact.sample, check=auto.check_exact),
    "independence": _planned(auto.INDEPENDENCE, check=auto.check_independence),
    "nuts": Method(auto.NUTS.sample, _needs_pymc, check=nuts.check),
    "metropolis": Method(
        random_walk.sample, random_walk.expected_cost, _WALK_OPTIONS, random_walk.check
    ),
    "gibbs": Method(gibbs.sample, gibbs.expected_cost),
    "importance": Method(importance.sample, auto.expected_cost, check=importance.check),
    "rejection": Method(rejection.sample, auto.expected_cost, check=rejection.check),
    "smc": Method(smc.sample, _needs_pymc, check=smc.check),
    "advi": Method(advi.sample, _needs_pymc, check=advi.check),
    "laplace": Method(laplace.sample, auto.expected_cost, check=laplace.check),
    "map": Method(point.sample, optimum.expected_cost, _POINT_OPTIONS, point.check),
    "mle": Method(point.sample, optimum.expected_cost, _POINT_OPTIONS, point.check),
    "bootstrap": Method(
        bootstrap.sample, bootstrap.expected_cost, _BOOTSTRAP_OPTIONS, bootstrap.check
    ),
    "empirical_bayes": Method(
        empirical_bayes.sample, auto.expected_cost, check=empirical_bayes.check
    ),
}


def check(model: Model, sampling: Sampling) -> None:
    """Raises `InputError` if the sampling options do not suit the model or each other."""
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
    needed = max(sampling.chains, JUDGED_CHAINS) * max(sampling.draws, JUDGED_DRAWS)
    if sampling.chains * sampling.draws < needed and needed * model.size > _MOST_JUDGED_VALUES:
        raise InputError(
            f"However few are stored, the checks need {needed:,} draws. Of {model.size:,} "
            f"parameters, that is past the limit of {_MOST_JUDGED_VALUES:,} values.",
            ("model",),
        )
    method.check(model, sampling)


def plan(model: Model, sampling: Sampling) -> str:
    """Returns what a fit would begin with, in words."""
    if intention := METHODS[sampling.method].intention:
        return intention(model, sampling)
    return f"The method '{sampling.method}' is used, as asked."


def expected_seconds(model: Model, sampling: Sampling) -> float:
    """Returns a first guess at a fit's time; infinite if it needs PyMC."""
    return METHODS[sampling.method].cost(model, sampling) / 1e9


class Start(NamedTuple):
    """A task's model that is built already, and perhaps a quicker way to sample it."""

    model: Model
    sample: Callable[[Run], Trace | None] = lambda _: None
    """It gives None to leave the model to the task's method."""


def fit(
    task: Task, monitor: Monitor, routes: Collection[str] | None = None, start: Start | None = None
) -> Fit:
    """Samples the task's model and judges the draws. Raises `FitError` if there are none.

    A default prior that proves to hold the data back is widened for another run, and the fit's
    task has the statements that were sampled. A Gaussian process whose approximation proves poor
    is resized likewise. `routes`, if given, are taken in place of the task's method.
    """
    sample = auto.Planned(routes).sample if routes else METHODS[task.recipe.sampling.method].sample
    earlier = Plan()
    for spare in reversed(range(_MOST_FITS)):
        recipe, start = task.recipe, start or Start(task.model())
        run = _run(start.model, recipe.sampling, monitor, Plan([*earlier.steps]))
        with array_work():
            trace = start.sample(run) or sample(run)
            monitor.report("checking", 0)
            relaxed = {}
            if recipe.sampling.method not in point.WITHOUT_PRIORS and not trace.holds_fixed:
                relaxed = relaxation.relax(
                    run.model, trace.posterior, recipe.defaults, run.rng, trace.prior_pull
                )
            wider = widening.widened(recipe, run.model, relaxed)
            boxes = waves.resized(run.model, trace.posterior)
            if not (wider or boxes) or not spare:
                notes = conflict.check(run.model, relaxed, run.rng)
                break
        reason = f"The default prior of {listing(wider)} held the data back, so it was widened."
        reason = reason if wider else f"The length scale called for other {listing(boxes)}."
        earlier.repeated(run.plan.steps[-1].route, reason)
        recipe = with_priors(recipe, wider).model_copy(update={"frozen": recipe.frozen | boxes})
        task, start = replace(task, recipe=recipe), None
    return judged(task, run, trace, notes)


def refit(task: Task, model: Model, monitor: Monitor) -> Fit:
    """Fits a changed model with a task's options, as for cross-validation. No prior is widened."""
    run = _run(model, task.recipe.sampling, monitor, Plan())
    with array_work():
        trace = METHODS[run.sampling.method].sample(run)
    return judged(task, run, trace, [])


def _run(model: Model, sampling: Sampling, monitor: Monitor, plan: Plan) -> Run:
    kernels.accelerate()
    return Run(model, sampling, np.random.default_rng(sampling.seed), monitor, plan)


class _Brief(Unwatched):
    @override
    def expect_long(self) -> None:
        raise NeedsLongQueue


_GROUPED = {"formula": "y ~ x + (1|g)", "family": "bernoulli"}
_REHEARSED = (({"formula": "y ~ x"}, "collapsed"), (_GROUPED, "laplace"), (_GROUPED, "hamiltonian"))


def made_up_task(model: Mapping[str, str], data: dict[str, Any]) -> Task:
    """Returns the seeded task of a request's `model` and `data`, with no limits, to rehearse on."""
    request = FitRequest.model_validate({"model": model, "sampling": {"seed": 0}})
    return prepare(request, read_json(data, UNLIMITED), UNLIMITED)[0]


def warm_up() -> None:
    """Loads what a job would otherwise wait for, but for PyMC, which few need."""
    kernels.accelerate()
    # A process's first fit takes several times as long as its later ones.
    rows = np.arange(40)
    data = {"x": np.sin(rows), "g": rows % 4, "y": rows % 3 // 2}
    columns = {name: cells.tolist() for name, cells in data.items()}
    for model, route in _REHEARSED:
        with suppress(NeedsLongQueue, FitError):
            fit(made_up_task(model, columns), _Brief(), [route])
