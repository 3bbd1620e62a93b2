"""Searches a curved model for modes, with its groups pooled so that few parameters are left.

Sites are anchored at one mode. They hide any other that the latent entries and the remaining
parameters can reach only together, as when two decays swap roles or a sigmoid is turned over.
"""

import numpy as np

from inference.arrays import Values
from inference.methods.attempt import Attempt
from inference.methods.convergence import multimodal
from inference.methods.gaussian.linearity import Linearity, normal_parts
from inference.methods.pinning import pinned
from inference.methods.reduction import reduce_model
from inference.methods.survey import (
    MOST_DIMENSIONS,
    SHARE_THAT_MATTERS,
    Survey,
    survey,
    survey_cost,
)
from inference.methods.target import Declined, non_centred_target
from inference.model import algebra
from inference.model.graph import Apply, Constant, Node, walk
from inference.model.laws import Law, Mixture
from inference.model.model import Model, Variable
from inference.posterior import Posterior
from schemas.results import Caution

# Pooling changes the modes' masses, so even a slight one rules out sites.
_SLIGHT_SHARE = 1e-3


class _PooledSurvey(Survey):
    def faults(self, posterior: Posterior, *, mixed: bool) -> list[Caution]:
        """The whole model's modes are only near these, so each draw counts for the nearest."""
        points = self.target.space.unconstrain(posterior.spread(4000))
        nearest = np.argmin([peak.squared_distances(points) for peak in self.peaks], axis=0)
        reached = np.isin(np.flatnonzero(self.shares > SHARE_THAT_MATTERS), nearest).all()
        return [] if mixed and reached else [multimodal(self.differing())]


def pooled_mode(attempt: Attempt, linearity: Linearity) -> Values:
    """Values to start from; none if no search is called for. Several modes raise `Declined`."""
    model = attempt.reduction.rest
    laws = ((model.observations[name].law, nodes) for name, nodes in linearity.predictors.items())
    if not any(_has_rival(model, *each) for each in laws):
        return {}
    target = non_centred_target(_pooled(model))
    if not 0 < target.dimension <= MOST_DIMENSIONS:
        return {}
    attempt.afford(survey_cost(target))
    found = survey(target, attempt.run.rng)
    if found.shares[1:].sum() > _SLIGHT_SHARE:
        attempt.findings.append(_PooledSurvey(target, found.modes, found.complete))
        raise Declined("it has several modes")
    return target.space.constrain(found.peaks[0].point[None]) if found.peaks else {}


def _has_rival(model: Model, law: Law, predictors: list[Node]) -> bool:
    """Whether other parameters can take over a predictor's part, or turn it over.

    They can as another component of a mixture, as another term of a sum, or as a factor of either
    sign. A positive factor, such as the shape in a gamma's rate, cannot.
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
    return reduce_model(model).rest


def _centre_of_groups(variable: Variable) -> Node | None:
    """For effects that have a common scale, or are standard so as to be multiplied by one."""
    if not variable.columns or not (parts := normal_parts(variable.prior)):
        return None
    centre, scale = parts
    standard = isinstance(scale, Constant) and np.all(scale.value == 1)
    return centre if variable.parents or standard else None
