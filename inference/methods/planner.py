"""Lists the routes that a model's graph allows, the quickest first. It samples nothing."""

from collections.abc import Iterator
from dataclasses import dataclass

from inference.methods.enumeration import Enumerated, can_enumerate
from inference.methods.gaussian.linearity import Linearity, find_linearity, is_gaussian
from inference.methods.reduction import Reduction
from inference.methods.survey import MOST_DIMENSIONS, survey_cost
from inference.methods.target import Target, non_centred_target
from inference.model.model import Model
from schemas.errors import listing

# Nanoseconds within which a search for modes needs no help from the model's structure.
_CHEAP_SEARCH = 1e7


@dataclass(frozen=True)
class Route:
    name: str
    """Completes "... was tried"."""
    story: str
    """Why it applies, and what it does."""
    subject: Linearity | Target
    exact: bool
    """Whether the method `exact` may take it."""


def routes(model: Model) -> Iterator[Route]:
    seen: list[list[str]] = []

    def collapsing(*, approximate: bool) -> Iterator[Route]:
        for reweight in (True, False):
            linearity = find_linearity(model, reweight=reweight, approximate=approximate)
            names = [variable.name for variable in linearity.latent]
            normal = (names and model.observations) or any(
                map(is_gaussian, model.observations.values())
            )
            if (linearity.predictors if approximate else normal) and names not in seen:
                seen.append(names)
                yield _collapsing(model, linearity)

    if any(variable.discrete for variable in model.variables.values()):
        if can_enumerate(model):
            yield from _covering(Enumerated(model))
        return
    if model.observations and all(map(is_gaussian, model.observations.values())):
        yield from collapsing(approximate=False)
        yield from _covering(non_centred_target(model))
        return
    whole = non_centred_target(model)
    simple = not whole.space.non_centred and survey_cost(whole) < _CHEAP_SEARCH
    yield from _covering(whole) if simple else ()
    yield from collapsing(approximate=True)
    yield from collapsing(approximate=False)
    yield from () if simple else _covering(whole)


def _collapsing(model: Model, linearity: Linearity) -> Route:
    names = listing(variable.name for variable in linearity.latent)
    if not names:
        story = "The normal likelihood reduces to its sufficient statistics."
        return Route("Sampling from sufficient statistics", story, linearity, exact=False)
    given = " given the other parameters" * (len(model.variables) > len(linearity.latent))
    if linearity.predictors:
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
    if reweighted := listing(variable.name for variable in linearity.reweighted):
        story += f" The prior of {reweighted} enters through the acceptance ratio."
    return Route(name, story, linearity, exact=not linearity.predictors)


def _covering(target: Target) -> Iterator[Route]:
    if target.dimension > MOST_DIMENSIONS:
        return
    story = f"With {target.dimension} dimension(s), one proposal can cover the whole posterior."
    if discrete := listing(name for name, v in target.model.variables.items() if v.discrete):
        story = f"The values of {discrete} are summed over, and then drawn exactly."
    yield Route("Independence Metropolis", story, target, exact=not target.dimension)


def reduction_story(reduction: Reduction) -> list[str]:
    conjugate, unobserved = (
        listing(variable.name for variable in variables)
        for variables in (reduction.conjugate, reduction.unobserved)
    )
    sentences = {
        conjugate: f"The prior of {conjugate} is conjugate, so it is drawn from its closed form.",
        unobserved: f"No data depend on {unobserved}, so it is drawn straight from the prior.",
    }
    return [sentence for names, sentence in sentences.items() if names]
