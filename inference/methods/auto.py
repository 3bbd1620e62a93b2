"""Picks the quickest route whose draws pass every check, from the model's graph alone."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from inference.methods import metropolis, nuts
from inference.methods.enumeration import Enumerated, can_enumerate
from inference.methods.gaussian.linearity import Linearity, find_linearity, is_gaussian
from inference.methods.reduction import Reduction, reduce_model
from inference.methods.run import Run, Trace
from inference.methods.survey import MOST_DIMENSIONS, survey_cost
from inference.methods.target import Declined, Target
from inference.model.graph import constant
from inference.model.model import Model
from inference.model.space import Space, location_and_scale
from schemas.errors import FitError, InputError, listing
from schemas.fit import Sampling
from schemas.results import Caution

if TYPE_CHECKING:
    from inference.methods.routes import Router

# Nanoseconds within which a search for modes needs no help from the model's structure.
_CHEAP_SEARCH = 3e6


@dataclass(frozen=True)
class Route:
    name: str
    """Completes "... was tried"."""
    story: str
    """What was done, if it succeeds."""
    take: Callable[["Router"], Trace]
    exact: bool = False
    """Whether the method `exact` may take it."""


def _collapsing(model: Model, linearity: Linearity) -> Route:
    names = listing(variable.name for variable in linearity.latent)
    others = len(model.variables) > len(linearity.latent)
    if linearity.predictors:
        story = f"The predictor is linear in {names}, so they were proposed from a normal approximation{' given the other parameters' * others}, and corrected by the exact likelihood."
    elif linearity.latent:
        done = (
            "integrated out, and then drawn exactly given the other parameters"
            if others
            else "drawn from their exact normal distribution"
        )
        story = f"The model is linear and normal in {names}, so they were {done}."
    else:
        story = "The normal likelihood was reduced to its sufficient statistics."
    if reweighted := [variable.name for variable in linearity.reweighted]:
        story += f" The prior of {listing(reweighted)} entered through the acceptance ratio."
    name = (
        f"A normal {'approximation' if linearity.predictors else 'integral'} over {names}"
        if names
        else "Sampling from sufficient statistics"
    )
    return Route(
        name,
        story,
        lambda router: router.collapsed(linearity),
        exact=bool(names) and not linearity.predictors,
    )


def _plain(model: Model) -> tuple[Route, Target] | None:
    if any(variable.discrete for variable in model.variables.values()):
        if not can_enumerate(model):
            return None
        target: Target = Enumerated(model)
        discrete = listing(name for name, variable in model.variables.items() if variable.discrete)
        story = f"The values of {discrete} were summed over, and then drawn exactly."
    else:
        # Only in non-centred coordinates does a model with groups have a mode.
        degrees = {
            name: constant(1) for name, v in model.variables.items() if location_and_scale(v)
        }
        target = Target(model, Space(model.variables.values(), model.table, degrees))
        story = f"With {target.dimension} dimension{'s' * (target.dimension > 1)}, the posterior could be covered by one proposal."
    if target.dimension > MOST_DIMENSIONS:
        return None
    return Route(
        "Independence Metropolis",
        story,
        lambda router: router.plain(target),
        exact=not target.dimension,
    ), target


def routes(model: Model) -> Iterator[Route]:
    """In the order in which they are tried."""
    taken: list[list[str]] = []

    def collapsing(*, approximate: bool) -> Iterator[Route]:
        for reweight in (True, False):
            linearity = find_linearity(model, reweight=reweight, approximate=approximate)
            names = [variable.name for variable in linearity.latent]
            useful = (
                linearity.predictors
                if approximate
                else names or any(map(is_gaussian, model.observations.values()))
            )
            if useful and names not in taken:
                taken.append(names)
                yield _collapsing(model, linearity)

    discrete = any(variable.discrete for variable in model.variables.values())
    gaussian = all(map(is_gaussian, model.observations.values()))
    if gaussian and not discrete:
        yield from collapsing(approximate=False)
    plain = _plain(model)
    simple = plain and not plain[1].space.non_centred and survey_cost(plain[1]) < _CHEAP_SEARCH
    if plain and simple:
        yield plain[0]
    if not gaussian and not discrete:
        yield from collapsing(approximate=True)
        yield from collapsing(approximate=False)
    if plain and not simple:
        yield plain[0]


def _tell_reduction(run: Run, reduction: Reduction) -> None:
    if names := [variable.name for variable in reduction.conjugate]:
        run.plan.append(
            f"The prior of {listing(names)} is conjugate, so the draws come from the closed form."
        )
    if names := [variable.name for variable in reduction.unobserved]:
        run.plan.append(
            f"No data depend on {listing(names)}, so the draws come straight from the prior."
        )


def _first_to_pass(
    run: Run, reduction: Reduction, admits: Callable[[Route], bool]
) -> tuple[Trace | None, "Router"]:
    from inference.methods.gaussian.terms import TooLarge
    from inference.methods.routes import Improper, Router

    router = Router(run, reduction)
    if not reduction.rest.variables:
        _tell_reduction(run, reduction)
        return router.trace("exact", {}, independent=True), router
    for route in filter(admits, routes(reduction.rest)):
        place = len(run.plan)
        try:
            trace = route.take(router)
        except Improper as error:
            return _show_impropriety(run, error.caution), router
        except (Declined, TooLarge, FitError, np.linalg.LinAlgError) as error:
            reason = (
                error
                if isinstance(error, Declined)
                else "it would have taken too long"
                if isinstance(error, TooLarge)
                else "it found no point of finite density"
            )
            run.plan[place:] = [f"{route.name} was tried, but {reason}."]
        else:
            run.plan.insert(place, route.story)
            _tell_reduction(run, reduction)
            return trace, router
    return None, router


def _show_impropriety(run: Run, caution: Caution) -> Trace:
    """No sampler can be right, so the cheapest one gives draws that show where the trouble is."""
    run.plan.append("The posterior is improper.")
    short = run.sampling.model_copy(update={"tune": 500, "target_accept": None})
    trace = metropolis.sample(replace(run, sampling=short))
    trace.faults = [caution]
    return trace


def sample(run: Run) -> Trace:
    trace, router = _first_to_pass(run, reduce_model(run.model), lambda _: True)
    return trace or nuts.sample(run, router.survey)


def _named(run: Run, method: str, reduction: Reduction, admits: Callable[[Route], bool]) -> Trace:
    trace, router = _first_to_pass(run, reduction, admits)
    if not (trace := trace or router.fallback):
        raise FitError(f"{' '.join(run.plan)} Use the method 'auto' or 'nuts'.")
    trace.method = method if trace.method != "metropolis" else trace.method
    return trace


def sample_exact(run: Run) -> Trace:
    return _named(run, "exact", reduce_model(run.model), lambda route: route.exact)


def sample_independence(run: Run) -> Trace:
    return _named(run, "independence", Reduction(run.model, [], []), lambda route: not route.exact)


def check_exact(model: Model, _: Sampling) -> None:
    rest = reduce_model(model).rest
    if rest.variables and not any(route.exact for route in routes(rest)):
        laws = listing(
            {observation.law.name for observation in rest.observations.values()} or ["its target"]
        )
        raise InputError(
            f"The method 'exact' does not apply: with {laws}, no prior of {listing(rest.variables)} is conjugate, "
            "and none of them is a linear coefficient of a normal mean. Use the method 'auto'.",
            ("sampling", "method"),
        )


def check_independence(model: Model, _: Sampling) -> None:
    if not any(not route.exact for route in routes(model)):
        raise InputError(
            f"The method 'independence' takes up to {MOST_DIMENSIONS} continuous dimensions, and discrete "
            "parameters with few values; this model has more. Use the method 'auto'.",
            ("sampling", "method"),
        )


def expected_seconds(model: Model, sampling: Sampling) -> float:
    """A first guess, from sizes alone. A route that finds its work to be longer says so itself."""
    draws = max(sampling.chains * sampling.draws, 4000)
    per_draw = 0 if all(map(is_gaussian, model.observations.values())) else 1e-9 * model.rows
    return 1e-6 * model.rows + draws * (per_draw + 1.5e-7 * model.size)
