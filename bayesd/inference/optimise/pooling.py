"""Searches a curved model for modes, with its groups pooled so that few parameters are left.

Sites or chains that stand at one mode miss any other that the latent entries and the
hyperparameters can reach only together, as when two decays swap roles or a sigmoid is turned over.
"""

import numpy as np

from bayesd.inference.graph import algebra
from bayesd.inference.graph.nodes import Apply, Constant, Node, walk
from bayesd.inference.model.laws import Law, Mixture
from bayesd.inference.model.model import Model, Variable
from bayesd.inference.model.pinning import pinned
from bayesd.inference.model.target import non_centred_target
from bayesd.inference.optimise.mode_search import (
    MOST_DIMENSIONS,
    ModeSearch,
    search_modes,
)
from bayesd.inference.structure.conjugacy import find_conjugacy
from bayesd.inference.structure.latent_gaussian import LatentGaussian, normal_parts

SLIGHT_SHARE = 1e-4
"""Pooling changes the modes' masses, so even one with this share may matter."""


def has_rivals(model: Model, structure: LatentGaussian) -> bool:
    """Whether other parameters can take over the part of some predictor, or turn it over."""
    laws = ((model.observations[name].law, nodes) for name, nodes in structure.predictors.items())
    return any(_has_rival(model, *each) for each in laws)


def pooled_search(model: Model, rng: np.random.Generator) -> ModeSearch | None:
    """Returns the modes of the completely pooled model; None if it has too many dimensions."""
    target = non_centred_target(_pooled(model))
    return search_modes(target, rng) if 0 < target.dimension <= MOST_DIMENSIONS else None


def _has_rival(model: Model, law: Law, predictors: list[Node]) -> bool:
    """A rival is another component of a mixture, another term of a sum, or a factor of any sign.

    A positive factor, such as the shape in a gamma's rate, is none.
    """
    signed = {v.node for v in model.variables.values() if not any(v.prior.bounds())}
    above = set(predictors)
    for node in walk(law.nodes, lambda node: () if node in predictors else node.operands):
        if isinstance(node, Apply) and above.intersection(node.operands):
            above.add(node)
            beside = {each for each in node.operands if each.varies and each not in above}
            if (beside and node.operation in ("+", "-")) or beside & signed:
                return True
    return isinstance(law, Mixture)


def _pooled(model: Model) -> Model:
    for name in list(model.variables):
        variable = model.variables[name]
        if centre := _centre_of_groups(variable):
            model = pinned(model, {name: algebra.broadcast(centre, variable.node.shape)})
    return find_conjugacy(model).rest


def _centre_of_groups(variable: Variable) -> Node | None:
    """The prior mean of effects that have a common scale, or are standard so as to take one."""
    if not variable.columns or not (parts := normal_parts(variable.prior)):
        return None
    centre, scale = parts
    standard = isinstance(scale, Constant) and np.all(scale.value == 1)
    return centre if variable.parents or standard else None
