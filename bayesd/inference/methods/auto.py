"""The methods that take the planner's routes in turn, until the draws of one pass every check."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from bayesd.inference import costs
from bayesd.inference.attempt import Attempt, Improper
from bayesd.inference.methods.refusals import LOC
from bayesd.inference.model.model import Model
from bayesd.inference.model.target import Declined
from bayesd.inference.optimise.mode_search import MOST_DIMENSIONS
from bayesd.inference.plan import in_words
from bayesd.inference.routes.closed_form import ClosedForm, closed_forms_in_words
from bayesd.inference.routes.crossed import Crossed
from bayesd.inference.routes.hamiltonian import Hamiltonian
from bayesd.inference.routes.nuts import Nuts
from bayesd.inference.routes.planner import PROPOSAL_ROUTES, ROUTES, routes
from bayesd.inference.routes.route import Route, first_to_pass
from bayesd.inference.run import JUDGED_CHAINS, JUDGED_DRAWS, Run, Trace
from bayesd.inference.samplers import random_walk
from bayesd.inference.structure.conjugacy import Conjugacy, find_conjugacy
from bayesd.inference.structure.latent_gaussian import is_gaussian
from bayesd.schemas.errors import FitError, InputError, listing
from bayesd.schemas.fit import Sampling

type Routes = Iterable[Route[Any]]


@dataclass(frozen=True)
class Planned:
    """A method that is a choice among routes."""

    names: Collection[str]
    """The routes that it may take. With `closed_form` among them, it takes closed forms out."""
    arrange: Callable[[Routes], Routes] = iter
    """Selects or reorders those that apply."""
    label: str | None = None
    """What the fit reports as its method, in place of the route's own word."""

    def choices(self, model: Model) -> tuple[Conjugacy, Routes]:
        """The closed forms that it takes, and its routes for the rest, in order."""
        takes_them = ClosedForm.name in self.names
        conjugacy = find_conjugacy(model) if takes_them else Conjugacy(model, [], [])
        return conjugacy, self.arrange(routes(conjugacy.rest, self.names))

    def intention(self, model: Model, _: Sampling) -> str:
        """Returns what the method would try first, in sentences for the user."""
        # Whether groupings cross shows only in a pass over the rows, which a plan must not await.
        names = [name for name in self.names if name != Crossed.name]
        conjugacy, candidates = replace(self, names=names).choices(model)
        [first] = islice(candidates, 1)
        closed_forms = "" if first.general else closed_forms_in_words(conjugacy)
        return f"{closed_forms} {first.reason}".lstrip()

    def sample(self, run: Run) -> Trace:
        """The draws of the first route that passes or, failing that, the last that were made.

        Raises `FitError` if no route made any.
        """
        conjugacy, candidates = self.choices(run.model)
        has_fallback = Hamiltonian.name in self.names
        attempt = Attempt(run, conjugacy) if has_fallback else Attempt.by_name(run, conjugacy)
        try:
            route, trace = first_to_pass(attempt, candidates, lambda route: route.sample(attempt))
        except Improper as improper:
            trace = _show_impropriety(run, improper)
        except Declined:
            if not attempt.failed:
                tried = in_words(run.plan.steps)
                raise FitError(f"{tried} Use the method 'auto' or 'nuts'.".lstrip()) from None
            trace = attempt.failed
            run.plan.taken(
                self.label or trace.method, "Its last draws are kept, with their faults."
            )
        else:
            _record(attempt, route, trace)
        trace.method = self.label or trace.method
        return trace


AUTO = Planned(ROUTES)
EXACT = Planned(
    [ClosedForm.name, *PROPOSAL_ROUTES], lambda found: (r for r in found if r.exact), "exact"
)
# Routes that weigh all the parameters together come first.
INDEPENDENCE = Planned(
    PROPOSAL_ROUTES, lambda found: sorted(found, key=lambda route: route.exact), "independence"
)
NUTS = Planned([Nuts.name])


def _record(attempt: Attempt, route: Route[Any], trace: Trace) -> None:
    closed_forms = "" if route.general else closed_forms_in_words(attempt.conjugacy)
    if closed_forms:
        attempt.run.plan.taken(ClosedForm.name, closed_forms)
    if not (closed_forms and route.name == ClosedForm.name):
        reason = f"{route.reason} {trace.account}".rstrip()
        attempt.run.plan.taken(route.name, reason, **trace.figures)


def _show_impropriety(run: Run, improper: Improper) -> Trace:
    """Draws that show where an improper posterior's trouble is, by the cheapest sampler."""
    short = run.sampling.model_copy(update={"tune": 500, "target_accept": None})
    return replace(random_walk.sample(replace(run, sampling=short)), faults=improper.cautions)


def check_exact(model: Model, _: Sampling) -> None:
    """Raises `InputError` unless the method `exact` has a route for the model."""
    conjugacy, candidates = EXACT.choices(model)
    if not any(candidates):
        rest = conjugacy.rest
        laws = listing(dict.fromkeys(o.law.name for o in rest.observations.values())) or "target +="
        raise InputError(
            f"The method 'exact' does not apply: under {laws}, no prior of "
            f"{listing(rest.variables)} is conjugate, and none of them is a linear coefficient of "
            f"a normal mean with at most {MOST_DIMENSIONS} other dimensions. "
            "Use the method 'auto'.",
            LOC,
        )


def check_independence(model: Model, _: Sampling) -> None:
    """Raises `InputError` unless the method `independence` has a route for the model."""
    if not any(routes(model, INDEPENDENCE.names)):
        raise InputError(
            f"The method 'independence' takes up to {MOST_DIMENSIONS} continuous dimensions "
            "besides linear coefficients, and discrete parameters with few values. This model has "
            "more; use the method 'auto'.",
            LOC,
        )


def expected_cost(model: Model, sampling: Sampling) -> float:
    """Returns a first guess at a fit's nanoseconds, from sizes alone.

    A route that needs longer says so itself.
    """
    draws = max(sampling.chains * sampling.draws, JUDGED_CHAINS * JUDGED_DRAWS)
    is_normal = all(map(is_gaussian, model.observations.values()))
    per_draw = costs.PLANNED_VALUE * model.size
    per_draw += 0 if is_normal else costs.PLANNED_ROW_AND_DRAW * model.rows
    return costs.PLANNED_ROW * model.rows + draws * per_draw
