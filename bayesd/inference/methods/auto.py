"""Takes the planner's routes in turn, until the draws of one pass every check.

`exact` and `independence` are the same, with a choice of routes and with no NUTS to fall back on.
"""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

from bayesd.inference.attempt import Attempt, Improper, declining
from bayesd.inference.methods.refusals import LOC
from bayesd.inference.model.model import Model
from bayesd.inference.model.target import Declined, Target
from bayesd.inference.optimise.mode_search import MOST_DIMENSIONS
from bayesd.inference.routes.planner import Route, reduction_story, routes
from bayesd.inference.run import JUDGED_CHAINS, JUDGED_DRAWS, Run, Trace
from bayesd.inference.samplers import nuts, random_walk
from bayesd.inference.structure.conjugacy import Conjugacy, find_conjugacy
from bayesd.inference.structure.latent_gaussian import is_gaussian
from bayesd.schemas.errors import FitError, InputError, listing
from bayesd.schemas.fit import Sampling


def _take(attempt: Attempt, route: Route) -> Trace:
    # These load numba, which the API process does without.
    from bayesd.inference.routes import cascade as gaussian
    from bayesd.inference.samplers import independence

    if isinstance(route.subject, Target):
        return independence.sample(attempt, attempt.search(route.subject), "independence")
    return gaussian.sample(attempt, route.subject)


def _first_to_pass(attempt: Attempt, candidates: Iterable[Route]) -> Trace | None:
    plan, conjugacy = attempt.run.plan, attempt.conjugacy
    if not conjugacy.rest.variables:
        plan += reduction_story(conjugacy)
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
            plan[place:place] = [*reduction_story(conjugacy), route.story]
            return trace
    return None


def _show_impropriety(run: Run, error: Improper) -> Trace:
    """No sampler can be right, so the cheapest one gives draws that show where the trouble is."""
    run.plan.append("No sampler can cover this posterior.")
    short = run.sampling.model_copy(update={"tune": 500, "target_accept": None})
    return replace(random_walk.sample(replace(run, sampling=short)), faults=error.cautions)


def _choices(model: Model, method: str) -> tuple[Conjugacy, Iterable[Route]]:
    """What a method does with a model: the closed forms that it takes, and its routes in order."""
    if method == "independence":  # Routes that weigh all parameters together come first.
        return Conjugacy(model, [], []), sorted(routes(model), key=lambda route: route.exact)
    conjugacy = find_conjugacy(model)
    found = routes(conjugacy.rest) if conjugacy.rest.variables else ()
    return conjugacy, (route for route in found if route.exact or method != "exact")


def sample(run: Run) -> Trace:
    conjugacy, candidates = _choices(run.model, "auto")
    attempt = Attempt(run, conjugacy)
    trace = _first_to_pass(attempt, candidates)
    return trace or nuts.sample(run, attempt.mode_search, attempt.findings)


def sample_by_name(run: Run) -> Trace:
    conjugacy, candidates = _choices(run.model, run.sampling.method)
    attempt = Attempt(run, conjugacy, has_other_routes=False)
    trace = _first_to_pass(attempt, candidates) or attempt.failed
    if trace is None:
        raise FitError(f"{' '.join(run.plan)} Use the method 'auto' or 'nuts'.")
    trace.method = run.sampling.method
    return trace


def check_exact(model: Model, _: Sampling) -> None:
    conjugacy, candidates = _choices(model, "exact")
    if (rest := conjugacy.rest).variables and not any(candidates):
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
    conjugacy, candidates = _choices(model, sampling.method)
    first = [route.story for route in islice(candidates, 1)]
    if conjugacy.rest.variables and not first:
        return "No shortcut applies, so PyMC samples the model."
    return " ".join(reduction_story(conjugacy) + first)


def expected_seconds(model: Model, sampling: Sampling) -> float:
    """A first guess, from sizes alone. A route that finds its work to be longer says so itself."""
    draws = max(sampling.chains * sampling.draws, JUDGED_CHAINS * JUDGED_DRAWS)
    per_row = 0 if all(map(is_gaussian, model.observations.values())) else 1e-9
    return 1e-6 * model.rows + draws * (per_row * model.rows + 1.5e-7 * model.size)
