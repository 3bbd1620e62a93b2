"""A posterior with its latent Gaussian part integrated out.

What is left is a density over a few other parameters, such as scales, with no funnel in it. Given
them, the latent part is drawn from its conditional distribution. Where that conditional is only
nearly Gaussian, the difference enters each draw's weight, so the target stays exact.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from bayesd.inference.arrays import Array, Values, or_impossible
from bayesd.inference.graph import algebra
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.compaction import compact_total
from bayesd.inference.graph.evaluator import Program
from bayesd.inference.graph.nodes import Node, constant
from bayesd.inference.latent.bases import accurate_form, cheapest_form
from bayesd.inference.latent.noise import Noise
from bayesd.inference.latent.quadratic import Conditional, Quadratic
from bayesd.inference.latent.residuals import Residuals
from bayesd.inference.model.coordinates import POINT, Space
from bayesd.inference.model.distributions.location_scale import NORMAL
from bayesd.inference.model.laws import Distribution, Law
from bayesd.inference.model.model import Model, Observation, Variable
from bayesd.inference.model.target import Declined, Target, cost_of
from bayesd.inference.optimise.newton import Mode
from bayesd.inference.structure.affine import Expansion, Term
from bayesd.inference.structure.latent_gaussian import (
    LatentGaussian,
    is_gaussian,
    multiplied,
    normal_parts,
)

# A result in which fewer digits than this survive counts as zero density, and draws that come near
# to that edge fail the route.
UNUSABLE, _DOUBTFUL = 1e-11, 1e-9
_PRECISION = "\0precision"
LOG_WEIGHT = "\0log weight"


def _standardised(value: Node, mean: Node, scale: Node, *, multivariate: bool) -> Node:
    gap = apply("-", mean, value)
    if multivariate:
        return algebra.dot(gap, algebra.swap(algebra.inverse(scale)))
    return apply("/", gap, scale)


def _at_its_mean(law: Law, residual: Node) -> Node:
    """The log density that a normal law adds to minus half its squared residuals."""
    assert isinstance(law, Distribution)
    zero = constant(np.zeros(law.event))
    centred = Distribution(law.family if law.event else NORMAL, {**law.arguments, "mu": zero})
    batch = residual.shape[: residual.rank - len(law.event)]
    return algebra.reduce("sum", algebra.broadcast(centred.log_density(zero), batch))


def _normal_value(observation: Observation) -> Node:
    value = observation.modelled
    return apply("log", value) if observation.law.traits.of_log else value


def _stand_in(variable: Variable) -> Law | None:
    """The normal prior that a latent variable is drawn under; None for a flat one."""
    if normal_parts(variable.prior):
        return variable.prior
    if stand_in := variable.prior.traits.normal_stand_in:
        mean, sd = stand_in(*variable.prior.nodes)
        return Distribution(NORMAL, {"mu": mean, "sigma": sd})
    return None


class Collapsed(Target):
    def __init__(self, model: Model, structure: LatentGaussian) -> None:
        self.structure = structure
        self.expansion = Expansion(model.table, [variable.node for variable in structure.latent])
        # A residual of zero, so that there is a form even where no term is normal.
        self.residuals = [Residuals(1, [Term(np.array([self.hidden]), np.zeros(1))])]
        density = [variable.log_prior() for variable in structure.hyperparameters]
        density += [compact_total(potential, model.table) for potential in model.potentials]
        self.corrections: dict[str, Node] = {}
        """For each prior that is not normal: its log density less its stand-in's, by entry."""
        reweighted = {variable.name for variable in structure.reweighted}
        for variable in structure.latent:
            if law := _stand_in(variable):
                density.append(self._add_normal(law, variable.node))
            if variable.name in reweighted:
                stand_in = law.log_density(variable.node) if law else 0
                own = variable.prior.log_density(variable.node)
                self.corrections[variable.name] = apply("-", own, stand_in)
        for observation in model.observations.values():
            if observation.name in structure.predictors:
                continue
            if is_gaussian(observation):
                density.append(self._add_observation(model, observation))
            else:
                density.append(compact_total(observation.log_likelihood(), model.table))
        super().__init__(model, Space(structure.hyperparameters, model.table), algebra.add(density))
        correction = algebra.add([algebra.total(node) for node in self.corrections.values()])
        self._correction = Program([correction], model.table) if self.corrections else None
        self.noise = Noise(self.hidden)
        self.form: Quadratic
        self.parts: Array | None = None
        """If the form is `Split`, only Hamiltonian steps may draw from it."""

    def _add_normal(self, law: Law, value: Node, weights: Node | None = None) -> Node:
        residual = _standardised(value, *law.nodes, multivariate=bool(law.event))
        weighted = apply("*", residual, apply("sqrt", weights)) if weights else residual
        shape = (residual.rows or 1, *residual.shape)
        self.residuals.append(Residuals.of(self.expansion.terms(weighted), shape))
        return _at_its_mean(law, residual)

    def _add_observation(self, model: Model, observation: Observation) -> Node:
        weights = observation.weights
        height = self._add_normal(observation.law, _normal_value(observation), weights)
        if height.rows:
            return compact_total(apply("*", height, weights or 1), model.table)
        count = (
            algebra.total(weights)
            if weights and weights.rows
            else apply("*", weights or 1, observation.rows)
        )
        return apply("*", height, count)

    @cached_property
    def _program(self) -> Program:
        return Program([self.node, *self.space.of_point(self.expansion.factors)], self.model.table)

    @cached_property
    def _joint(self) -> tuple[Program, float]:
        """The whole model's log density, in the remaining parameters' coordinates, and its cost."""
        node = apply("+", self.space.of_point([self.model.log_joint])[0], self.space.log_jacobian)
        return Program([node], self.model.table), cost_of(node)

    @property
    def exact(self) -> bool:
        """Whether the latent part's conditional distribution is the one that it is drawn from."""
        return not self.structure.predictors and self._correction is None

    @property
    def cost(self) -> float:
        own = self.form.cost + self._cost
        return own + self.joint_cost if self.structure.predictors else own

    @cached_property
    def _cost(self) -> float:
        return cost_of(self.node, *self.expansion.factors)

    @property
    def joint_cost(self) -> float:
        return self._joint[1]

    @property
    def has_varying_design(self) -> bool:
        """Whether other parameters multiply the flat latent ones."""
        flat = [v.name for v in self.structure.latent if v.prior.flat]
        return any(
            multiplied(node, flat) for o in self.model.observations.values() for node in o.law.nodes
        )

    @property
    def hidden(self) -> int:
        return self.expansion.size

    def sketch(self) -> Target:
        return self

    def factors(self, points: Array) -> tuple[Array, Array]:
        """The part of the density that is not in the quadratic form, and the form's factors."""
        density, *values = self._program({POINT: points})
        rows = [value[0].reshape(value.shape[1], -1).T for value in values]
        count = max((row.shape[1] for row in rows), default=1)
        return density[0], np.concatenate([np.ones((1, count)), *rows])

    def anchor(self, point: Array, sites: Sequence[Residuals] = ()) -> None:
        """Makes the form accurate near a point. `sites` stand in for other likelihoods."""
        factors = self.factors(point[None])[1]
        form = accurate_form([*self.residuals, *sites], self.expansion.owners, factors, self.parts)
        self.form = cheapest_form(form, factors) if self.parts is None else form

    def conditional(self, points: Array, noise: Array | None) -> tuple[Array, Conditional]:
        """The log density with the form integrated out, and the form's conditional distribution."""
        density, factors = self.factors(points)
        found = self.form.condition(factors, len(points), noise)
        marginal = density - found.least_squares / 2 - found.log_determinant
        return np.where(found.precision > UNUSABLE, marginal, -np.inf), found

    def named(self, latent: Array) -> dict[str, Array]:
        return {
            v.name: np.moveaxis(
                latent[self.expansion.slices[v.name]].reshape(*v.node.shape, -1), -1, 0
            )
            for v in self.structure.latent
        }

    def joint(self, points: Array, latent: Values) -> Array:
        density = self._joint[0]({POINT: points, **latent})[0][0]
        return or_impossible(density)

    def correction(self, latent: Values) -> Array | float:
        """The log of the latent entries' priors over their normal stand-ins."""
        return self._correction(latent)[0][0] if self._correction else 0

    def noiseless(self, mode: Mode) -> list[str]:
        """The normal responses that are fitted exactly, so that their scale runs off to zero."""
        latent = self.conditional(mode.point[None], np.zeros((self.hidden, 1)))[1].latent
        values = self.space.constrain(mode.point[None]) | self.named(latent)
        names = []
        for o in filter(is_gaussian, self.model.observations.values()):
            value, mean, scale = Program([_normal_value(o), *o.law.nodes], self.model.table)(values)
            size = np.ptp(value) or np.abs(value).max() or 1
            # Rounding errors may stop the climb, as if they were noise.
            runs_off = not mode.settled or (o.law.nodes[1].varies and scale.max() < 1e-12 * size)
            if runs_off and np.abs(value - mean).max() <= 1e-8 * size:
                names.append(o.name)
        return names

    def _log_density(self, points: Array) -> Array:
        if not self.structure.predictors:
            return self.conditional(points, None)[0]
        # Laplace's approximation, which serves to find the modes.
        return self.mean_log_weight(points, np.zeros((self.hidden, 1)))

    def mean_log_weight(self, points: Array, noise: Array) -> Array:
        """Of each point under the same few draws of noise, less a constant: a smooth function."""
        means, count = np.empty(len(points)), noise.shape[1]
        step = max(1, self.batch // count)
        for start in range(0, len(points), step):
            own = np.repeat(points[start : start + step], count, axis=0)
            marginal, found = self.conditional(own, np.tile(noise, len(own) // count))
            heights = self.joint(own, self.named(found.latent)) - found.log_determinant
            heights = np.where(marginal > -np.inf, heights, -np.inf)
            means[start : start + step] = heights.reshape(-1, count).mean(axis=1)
        return means

    def lengthen_tails(self) -> bool:
        before = self.noise.stretches
        if self.structure.predictors:
            self.noise = self.noise.longer_tailed()
        return self.noise.stretches > before

    def weigh(self, points: Array, rng: np.random.Generator) -> tuple[Array, dict[str, Array]]:
        noise, log_noise = self.noise.draw(len(points), rng)
        density, found = self.conditional(points, noise)
        latent = self.named(found.latent)
        if self.structure.predictors:
            exact = self.joint(points, latent) - found.log_determinant - log_noise
            density = np.where(density > -np.inf, exact, -np.inf)
        else:
            density = density + self.correction(latent)
        density = or_impossible(density)
        expected = density + found.log_determinant + log_noise
        return density, {**latent, _PRECISION: found.precision, LOG_WEIGHT: expected}

    def verify(self, points: Array, drawn: Mapping[str, Array]) -> None:
        """Holds the algebra to the plain model, at a few of the very draws that it has given."""
        if np.mean(drawn[_PRECISION] < _DOUBTFUL) > 1e-3:
            raise Declined("its arithmetic lost too many digits")
        few = np.linspace(0, len(points) - 1, 12).astype(int)
        latent = {v.name: drawn[v.name][few] for v in self.structure.latent}
        self.require_agreement(points[few], latent, drawn[LOG_WEIGHT][few])
        self.require_wide_priors(drawn)

    def require_agreement(self, points: Array, latent: Values, log_density: Array) -> None:
        if not np.ptp(self.joint(points, latent) - log_density) < 0.01:
            raise Declined("its arithmetic did not agree with the model's own density")

    def require_wide_priors(self, drawn: Mapping[str, Array]) -> None:
        """A narrow prior with heavy tails can hold a second mode where no proposal would go."""
        for variable in self.structure.reweighted:
            if variable.prior.traits.heavy_tailed:
                [scale] = Program([variable.prior.nodes[-1]], self.model.table)({})
                if (scale[0, 0] < drawn[variable.name].std(axis=0)).any():
                    raise Declined(f"the prior of {variable.name} is narrower than its likelihood")


class Marginal(Target):
    """A target's density alone, with nothing drawn beside it."""

    def __init__(self, target: Target) -> None:
        self.model, self.space, self._target = target.model, target.space, target

    @property
    def cost(self) -> float:
        return self._target.cost

    def _log_density(self, points: Array) -> Array:
        return self._target(points)
