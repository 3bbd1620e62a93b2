"""Takes the planner's routes in turn, until the draws of one pass every check.

`exact` and `independence` are the same, with a choice of routes and with no NUTS to fall back on.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from inference.methods import metropolis, nuts
from inference.methods.attempt import Attempt, Improper
from inference.methods.gaussian.linearity import is_gaussian
from inference.methods.gaussian.terms import TooLarge
from inference.methods.planner import Route, reduction_story, routes
from inference.methods.reduction import Reduction, reduce_model
from inference.methods.run import Run, Trace
from inference.methods.survey import MOST_DIMENSIONS
from inference.methods.target import Declined, Target
from inference.model.model import Model
from schemas.errors import FitError, InputError, listing
from schemas.fit import Sampling

REASONS: dict[type[Exception], str] = {
    TooLarge: "it would have taken too long",
    FitError: "it found no point of finite density",
    np.linalg.LinAlgError: "its proposal became singular",
}
_LOC = ("sampling", "method")


def _take(attempt: Attempt, route: Route) -> Trace:
    # These load numba, which the API process does without.
    from inference.methods import independence
    from inference.methods.gaussian import route as gaussian

    if isinstance(route.subject, Target):
        return independence.sample(attempt, attempt.search(route.subject), "independence")
    return gaussian.sample(attempt, route.subject)


def _first_to_pass(attempt: Attempt, candidates: Iterable[Route]) -> Trace | None:
    plan, reduction = attempt.run.plan, attempt.reduction
    if not reduction.rest.variables:
        plan += reduction_story(reduction)
        return replace(attempt.trace("exact", {}), independent=True)
    for route in candidates:
        place = len(plan)
        try:
            trace = _take(attempt, route)
        except Improper as error:
            return _show_impropriety(attempt.run, error)
        except (Declined, TooLarge, FitError, np.linalg.LinAlgError) as error:
            plan[place:] = [f"{route.name} was tried, but {REASONS.get(type(error), error)}."]
        else:
            plan[place:place] = [*reduction_story(reduction), route.story]
            return trace
    return None


def _show_impropriety(run: Run, error: Improper) -> Trace:
    """No sampler can be right, so the cheapest one gives draws that show where the trouble is."""
    run.plan.append("The posterior is improper.")
    short = run.sampling.model_copy(update={"tune": 500, "target_accept": None})
    return replace(metropolis.sample(replace(run, sampling=short)), faults=error.cautions)


def sample(run: Run) -> Trace:
    attempt = Attempt(run, reduce_model(run.model))
    trace = _first_to_pass(attempt, routes(attempt.reduction.rest))
    return trace or nuts.sample(run, attempt.survey)


def _exact_routes(model: Model) -> list[Route]:
    return [route for route in routes(model) if route.exact]


def _independence_routes(model: Model) -> list[Route]:
    """Those that weigh all parameters together, or else the ones that integrate some out."""
    found = list(routes(model))
    return sorted(found, key=lambda route: route.exact)


def _by_name(method: str, attempt: Attempt, candidates: Iterable[Route]) -> Trace:
    trace = _first_to_pass(attempt, candidates) or attempt.failed
    if trace is None:
        raise FitError(f"{' '.join(attempt.run.plan)} Use the method 'auto' or 'nuts'.")
    trace.method = method
    return trace


def sample_exact(run: Run) -> Trace:
    attempt = Attempt(run, reduce_model(run.model), has_other_routes=False)
    return _by_name("exact", attempt, _exact_routes(attempt.reduction.rest))


def sample_independence(run: Run) -> Trace:
    attempt = Attempt(run, Reduction(run.model, [], []), has_other_routes=False)
    return _by_name("independence", attempt, _independence_routes(run.model))


def check_exact(model: Model, _: Sampling) -> None:
    rest = reduce_model(model).rest
    if rest.variables and not _exact_routes(rest):
        laws = listing(dict.fromkeys(o.law.name for o in rest.observations.values())) or "target +="
        raise InputError(
            f"The method 'exact' does not apply: under {laws}, no prior of "
            f"{listing(rest.variables)} is conjugate, and none of them is a linear coefficient of "
            "a normal mean. Use the method 'auto'.",
            _LOC,
        )


def check_independence(model: Model, _: Sampling) -> None:
    if not _independence_routes(model):
        raise InputError(
            f"The method 'independence' takes up to {MOST_DIMENSIONS} continuous dimensions "
            "besides linear coefficients, and discrete parameters with few values. This model has "
            "more; use the method 'auto'.",
            _LOC,
        )


def intention(model: Model, sampling: Sampling) -> str:
    """What would be tried first."""
    reduction = (
        Reduction(model, [], []) if sampling.method == "independence" else reduce_model(model)
    )
    choose = {"exact": _exact_routes, "independence": _independence_routes}.get(
        sampling.method, routes
    )
    if not reduction.rest.variables:
        return " ".join(reduction_story(reduction))
    if first := next(iter(choose(reduction.rest)), None):
        return " ".join([*reduction_story(reduction), first.story])
    return "No shortcut applies, so PyMC samples the model."


def expected_seconds(model: Model, sampling: Sampling) -> float:
    """A first guess, from sizes alone. A route that finds its work to be longer says so itself."""
    draws = max(sampling.chains * sampling.draws, 4000)
    per_row = 0 if all(map(is_gaussian, model.observations.values())) else 1e-9
    return 1e-6 * model.rows + draws * (per_row * model.rows + 1.5e-7 * model.size)
