"""Puts the routes that a model's graph allows in order, the quickest first. It samples nothing."""

from collections.abc import Collection, Iterator
from inspect import isabstract
from typing import Any

from bayesd.inference import costs
from bayesd.inference.graph.compaction import merge_rows
from bayesd.inference.model.coordinates import location_and_scale
from bayesd.inference.model.laws import Cox, innermost
from bayesd.inference.model.model import Model, Observation
from bayesd.inference.model.time.errors import ErrorPart
from bayesd.inference.model.time.history import meanings
from bayesd.inference.optimise.mode_search import search_cost
from bayesd.inference.registry import definitions
from bayesd.inference.routes.formulations import Formulation, LatentPart, Whole
from bayesd.inference.routes.route import ProposalRoute, Route
from bayesd.inference.structure.latent_gaussian import (
    LatentGaussian,
    curves,
    find_latent_gaussian,
    is_curved,
    is_gaussian,
)

ROUTES: dict[str, type[Route[Any]]] = {
    kind.name: kind
    for kind in definitions(__package__)
    if isinstance(kind, type) and issubclass(kind, Route) and not isabstract(kind)
}
"""Every route that a module of this package defines, by name."""
PROPOSAL_ROUTES = [name for name, kind in ROUTES.items() if issubclass(kind, ProposalRoute)]

# With a curve that takes more values than this, each exactly collapsed draw is slow.
_FEW_VALUES = 200
_FEW_DIMENSIONS = 12


def routes(model: Model, names: Collection[str] = ROUTES) -> Iterator[Route[Any]]:
    """Yields those of the named routes that apply. Each is looked into only when its turn comes."""

    def of(formulation: Formulation, *order: str) -> Iterator[Route[Any]]:
        made = (ROUTES[name](formulation) for name in order if name in names)
        return (route for route in made if route.applies())

    whole = Whole(model, has_fallback="hamiltonian" in names)
    yield from of(whole, "closed_form", "enumeration")
    # The many skewed weights of a baseline hazard defeat proposals, but not the general sampler.
    laws = (innermost(observation.law) for observation in model.observations.values())
    is_hopeless = whole.has_fallback and any(isinstance(law, Cox) for law in laws)
    if whole.is_continuous and not is_hopeless and set(names) - {"hamiltonian", "nuts"}:
        is_normal = _is_normal(model)
        covers_first = not is_normal and _covers_first(whole)
        if covers_first:
            yield from of(whole, "independence")
        for structure in _structures(model, is_normal=is_normal):
            part = LatentPart(model, whole.has_fallback, structure)
            yield from of(part, "crossed", "collapsed", "laplace", "split")
        if not covers_first:
            yield from of(whole, "independence")
    yield from of(whole, "hamiltonian", "nuts")


def proposal_routes(model: Model) -> Iterator[ProposalRoute[Any]]:
    """Yields the routes that apply and weigh independent proposals, in the order of `routes`."""
    return (route for route in routes(model, PROPOSAL_ROUTES) if isinstance(route, ProposalRoute))


def _is_normal(model: Model) -> bool:
    """Whether there are data, and every likelihood is cheap to integrate exactly."""
    observed = model.observations.values()
    return bool(observed) and all(
        is_gaussian(o) and not _has_long_curve(model, o) for o in observed
    )


def _covers_first(whole: Whole) -> bool:
    """Whether one proposal for all the parameters is tried before any latent part is sought."""
    observed, target = whole.model.observations.values(), whole.target
    # A curve may have many modes, which only a search in all the parameters would find.
    curved = target.dimension <= _FEW_DIMENSIONS and any(map(is_curved, observed))
    return not target.space.non_centred and (curved or search_cost(target) < costs.CHEAP_SEARCH)


def _structures(model: Model, *, is_normal: bool) -> Iterator[LatentGaussian]:
    """The latent Gaussian parts of a model, the most promising first."""
    exact, later = _latent_parts(model, approximate=False), []
    for structure in exact if is_normal else ():
        # Collapsing exactly is a last resort if it leaves group effects over, with their funnel.
        if any(location_and_scale(v) and v.node.size > 1 for v in structure.hyperparameters):
            later.append(structure)
        else:
            yield structure
    yield from _latent_parts(model, approximate=True)
    yield from later if is_normal else exact


def _latent_parts(model: Model, *, approximate: bool) -> Iterator[LatentGaussian]:
    """Yields structures: first with every prior that can be reweighted, then with normal ones."""
    normal = any(map(is_gaussian, model.observations.values()))
    before = None
    for reweight in (True, False):
        structure = find_latent_gaussian(model, reweight=reweight, approximate=approximate)
        names = [variable.name for variable in structure.latent]
        applies = structure.predictors if approximate else normal or (names and model.observations)
        if applies and names != before:
            before = names
            yield structure


def _has_long_curve(model: Model, observation: Observation) -> bool:
    if meanings(observation.law.nodes, ErrorPart):  # Serial errors leave nothing linear.
        return True
    if observation.rows <= _FEW_VALUES or not (non_linear := curves(observation.law.nodes)):
        return False
    merged = merge_rows(non_linear, model.table)
    return not merged or len(merged.at) > _FEW_VALUES
