"""Takes the planner's routes in turn, until the draws of one pass every check.

`exact` and `independence` are the same, with a choice of routes and with no NUTS to fall back on.
"""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

from inference.methods import metropolis, nuts
from inference.methods.attempt import Attempt, Improper, declining
from inference.methods.gaussian.linearity import is_gaussian
from inference.methods.planner import Route, reduction_story, routes
from inference.methods.reduction import Reduction, reduce_model
from inference.methods.refusals import LOC
from inference.methods.run import JUDGED_CHAINS, JUDGED_DRAWS, Run, Trace
from inference.methods.survey import MOST_DIMENSIONS
from inference.methods.target import Declined, Target
from inference.model.model import Model
from schemas.errors import FitError, InputError, listing
from schemas.fit import Sampling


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
            with declining():
                trace = _take(attempt, route)
        except Improper as error:
            return _show_impropriety(attempt.run, error)
        except Declined as error:
            plan[place:] = [f"{route.name} was tried, but {error}."]
            attempt.give_way()
        else:
            plan[place:place] = [*reduction_story(reduction), route.story]
            return trace
    return None


def _show_impropriety(run: Run, error: Improper) -> Trace:
    """No sampler can be right, so the cheapest one gives draws that show where the trouble is."""
    run.plan.append("No sampler can cover this posterior.")
    short = run.sampling.model_copy(update={"tune": 500, "target_accept": None})
    return replace(metropolis.sample(replace(run, sampling=short)), faults=error.cautions)


def _choices(model: Model, method: str) -> tuple[Reduction, Iterable[Route]]:
    """What a method does with a model: the closed forms that it takes, and its routes in order."""
    if method == "independence":  # Routes that weigh all parameters together come first.
        return Reduction(model, [], []), sorted(routes(model), key=lambda route: route.exact)
    reduction = reduce_model(model)
    found = routes(reduction.rest) if reduction.rest.variables else ()
    return reduction, (route for route in found if route.exact or method != "exact")


def sample(run: Run) -> Trace:
    reduction, candidates = _choices(run.model, "auto")
    attempt = Attempt(run, reduction)
    trace = _first_to_pass(attempt, candidates)
    return trace or nuts.sample(run, attempt.survey, attempt.findings)


def sample_by_name(run: Run) -> Trace:
    reduction, candidates = _choices(run.model, run.sampling.method)
    attempt = Attempt(run, reduction, has_other_routes=False)
    trace = _first_to_pass(attempt, candidates) or attempt.failed
    if trace is None:
        raise FitError(f"{' '.join(run.plan)} Use the method 'auto' or 'nuts'.")
    trace.method = run.sampling.method
    return trace


def check_exact(model: Model, _: Sampling) -> None:
    reduction, candidates = _choices(model, "exact")
    if (rest := reduction.rest).variables and not any(candidates):
        laws = listing(dict.fromkeys(o.law.name for o in rest.observations.values())) or "target +="
        raise InputError(
            f"The method 'exact' does not apply: under {laws}, no prior of "
            f"{listing(rest.variables)} is conjugate, and none of them is a linear coefficient of "
            f"a normal mean with at most {MOST_DIMENSIONS} other dimensions. "
            "Use the method 'auto'.",
            LOC,
        )


def check_independence(model: Model, _: Sampling) -> None:
    if not any(routes(model)):
        raise InputError(
            f"The method 'independence' takes up to {MOST_DIMENSIONS} continuous dimensions "
            "besides linear coefficients, and discrete parameters with few values. This model has "
            "more; use the method 'auto'.",
            LOC,
        )


def intention(model: Model, sampling: Sampling) -> str:
    """What would be tried first."""
    reduction, candidates = _choices(model, sampling.method)
    first = [route.story for route in islice(candidates, 1)]
    if reduction.rest.variables and not first:
        return "No shortcut applies, so PyMC samples the model."
    return " ".join(reduction_story(reduction) + first)


def expected_seconds(model: Model, sampling: Sampling) -> float:
    """A first guess, from sizes alone. A route that finds its work to be longer says so itself."""
    draws = max(sampling.chains * sampling.draws, JUDGED_CHAINS * JUDGED_DRAWS)
    per_row = 0 if all(map(is_gaussian, model.observations.values())) else 1e-9
    return 1e-6 * model.rows + draws * (per_row * model.rows + 1.5e-7 * model.size)
