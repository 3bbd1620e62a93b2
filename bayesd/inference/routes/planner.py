"""Lists the routes that a model's graph allows, the quickest first. It samples nothing."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

from bayesd.inference.graph.compaction import merge_rows
from bayesd.inference.model.coordinates import Space, location_and_scale
from bayesd.inference.model.model import Model, Observation
from bayesd.inference.model.target import Target, non_centred_target
from bayesd.inference.optimise.mode_search import MOST_DIMENSIONS, search_cost
from bayesd.inference.structure.conjugacy import Conjugacy
from bayesd.inference.structure.enumeration import Enumerated, can_enumerate
from bayesd.inference.structure.latent_gaussian import (
    LatentGaussian,
    curves,
    find_latent_gaussian,
    is_gaussian,
)
from bayesd.schemas.errors import listing

# Nanoseconds within which a search for modes needs no help from the model's structure.
_CHEAP_SEARCH = 1e7
# With a curve that takes more values than this, each draw of an exact integral is slow.
_FEW_VALUES = 200
_FEW_DIMENSIONS = 12
_LINKS = ("exp", "expm1", "invlogit", "softmax", "softplus", "/")


@dataclass(frozen=True)
class Route:
    name: str
    """Completes "... was tried"."""
    story: str
    """Why it applies, and what it does."""
    subject: LatentGaussian | Target
    exact: bool
    """Whether the method `exact` may take it."""
    dimension: int
    """Of the parameters that it does not integrate out."""


def routes(model: Model) -> Iterator[Route]:
    return (route for route in _all_routes(model) if route.dimension <= MOST_DIMENSIONS)


def _all_routes(model: Model) -> Iterator[Route]:
    if any(variable.discrete for variable in model.variables.values()):
        yield from [_covering(Enumerated(model))] if can_enumerate(model) else []
        return
    exact, approximate = (_linear_routes(model, approximate=each) for each in (False, True))
    observed = model.observations.values()
    if observed and all(is_gaussian(o) and not _has_long_curve(model, o) for o in observed):
        # An exact integral that leaves group effects over, and so their funnel, is a last resort.
        later = []
        for route in exact:
            if _leaves_groups(route):
                later.append(route)
            else:
                yield route
        yield from chain(approximate, later)
        yield _covering(non_centred_target(model))
        return
    whole = non_centred_target(model)
    # A curve may have many modes, which only a search in all the parameters would find.
    curved = whole.dimension <= _FEW_DIMENSIONS and any(map(_is_curved, observed))
    if not whole.space.non_centred and (curved or search_cost(whole) < _CHEAP_SEARCH):
        yield from chain([_covering(whole)], approximate, exact)
    else:
        yield from chain(approximate, exact, [_covering(whole)])


def _leaves_groups(route: Route) -> bool:
    assert isinstance(route.subject, LatentGaussian)
    return any(location_and_scale(v) and v.node.size > 1 for v in route.subject.hyperparameters)


def _is_curved(observation: Observation) -> bool:
    """Whether it is more than a link function away from being linear."""
    nodes = observation.law.nodes
    if is_gaussian(observation) and curves(nodes[:1]):
        return True
    return any(node.operation not in _LINKS for node in curves(nodes))


def _has_long_curve(model: Model, observation: Observation) -> bool:
    if observation.rows <= _FEW_VALUES or not (bent := curves(observation.law.nodes)):
        return False
    merged = merge_rows(bent, model.table)
    return not merged or len(merged.at) > _FEW_VALUES


def _linear_routes(model: Model, *, approximate: bool) -> Iterator[Route]:
    """First with every prior that can enter by the acceptance ratio, then with normal ones only."""
    normal = any(map(is_gaussian, model.observations.values()))
    before = None
    for reweight in (True, False):
        structure = find_latent_gaussian(model, reweight=reweight, approximate=approximate)
        names = [variable.name for variable in structure.latent]
        applies = structure.predictors if approximate else normal or (names and model.observations)
        if applies and names != before:
            before = names
            yield _collapsing(model, structure)


def _collapsing(model: Model, structure: LatentGaussian) -> Route:
    names = listing(variable.name for variable in structure.latent)
    others = structure.hyperparameters
    dimension = len(others)
    if dimension <= MOST_DIMENSIONS and any(variable.node.rank for variable in others):
        dimension = Space(others, model.table).dimension
    if not names:
        story = "The normal likelihood reduces to its sufficient statistics."
        return Route("Sampling from sufficient statistics", story, structure, False, dimension)
    given = " given the other parameters" * bool(others)
    if structure.predictors:
        name = f"A normal approximation for {names}"
        story = (
            f"The predictor is linear in {names}, so these are proposed from a normal "
            f"approximation{given}, and corrected by the exact likelihood."
        )
    else:
        name = f"Integrating out {names}"
        story = (
            f"The model is linear and normal in {names}, so these are "
            f"{'integrated out, and ' if given else ''}drawn from their exact distribution{given}."
        )
    if reweighted := listing(variable.name for variable in structure.reweighted):
        story += f" The prior of {reweighted} enters through the acceptance ratio."
    return Route(name, story, structure, not structure.predictors, dimension)


def _covering(target: Target) -> Route:
    story = f"With {target.dimension} dimension(s), one proposal can cover the whole posterior."
    if discrete := listing(name for name, v in target.model.variables.items() if v.discrete):
        story = f"The values of {discrete} are summed over, and then drawn exactly."
    return Route("Independence Metropolis", story, target, not target.dimension, target.dimension)


def reduction_story(conjugacy: Conjugacy) -> list[str]:
    conjugate, unobserved = (
        listing(variable.name for variable in variables)
        for variables in (conjugacy.conjugate, conjugacy.unobserved)
    )
    sentences = {
        conjugate: f"The prior of {conjugate} is conjugate, so it is drawn from its closed form.",
        unobserved: f"No data depend on {unobserved}, so it is drawn straight from the prior.",
    }
    return [sentence for names, sentence in sentences.items() if names]
