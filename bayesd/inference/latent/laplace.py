"""Fits a collapsed target's sites and noise to its posterior."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from bayesd.inference.arrays import Array, Values
from bayesd.inference.graph.evaluator import Program
from bayesd.inference.latent.collapsed import Collapsed
from bayesd.inference.latent.quadratic import Factored
from bayesd.inference.latent.residuals import Design
from bayesd.inference.latent.sites import RowLikelihood
from bayesd.inference.model.model import Model
from bayesd.inference.model.prior import draw_prior
from bayesd.inference.model.target import Declined
from bayesd.inference.numerics.cholesky import LANES
from bayesd.inference.optimise.newton import Mode, climb
from bayesd.inference.parallel import WORTH_A_THREAD, in_threads
from bayesd.inference.structure.latent_gaussian import LatentGaussian

MANY_ENTRIES = 300
"""With more, taking them all at their mean misplaces the other parameters by several sds."""
_LINE = np.array([0, 1, 2, 0.5, 0.2, 0.05, 0.01, 1e-3, 1e-4, 1e-6, 1e-9])
_MOST_NEWTON_STEPS = 40
_MOST_ROUNDS = 12
_SETTLED = 0.02
_AVERAGED_PAIRS = 24
_BENDING_DRAWS = 6 * LANES


@dataclass
class Approximation:
    target: Collapsed
    responses: list[RowLikelihood]

    @classmethod
    def of(cls, model: Model, structure: LatentGaussian) -> "Approximation":
        target = Collapsed(model, structure)
        observed = [model.observations[name] for name in structure.predictors]
        return cls(target, [RowLikelihood(target, observation) for observation in observed])

    def values(self, points: Array, latent: Array) -> dict[str, Array]:
        return self.target.space.constrain(points) | self.target.named(latent)

    def expand_at(self, point: Array, values: Values) -> None:
        sites = [site for response in self.responses for site in response.sites(values, point)]
        self.target.anchor(point, sites)

    def start(self, rng: np.random.Generator, *, scattered: bool = False) -> Array:
        """Latent entries at zero, or near it; where their priors forbid that, at their middle."""
        target = self.target
        prior = draw_prior(target.model.variables.values(), target.model.table, 33, rng)
        parts = []
        for variable in target.structure.latent:
            draws = prior[variable.name].reshape(33, -1)
            middle = np.where(any(variable.prior.bounds()), np.median(draws, axis=0), 0)
            parts.append(np.where(scattered & np.isfinite(draws[0]), draws[0], middle))
        return np.concatenate(parts).reshape(-1, 1)

    def first_guess(self, known: Values, rng: np.random.Generator) -> tuple[Array, Array]:
        """A point and latent entries in the middle of the prior, or at these values if better."""
        target = self.target
        plain = target.middle(rng)[0], self.start(rng)
        if not known:
            return plain
        values = {**self.values(plain[0][None], plain[1]), **known}
        latent = np.concatenate([values[v.name].ravel() for v in target.structure.latent])
        guess = target.space.unconstrain(values)[0], latent[:, None]
        return max(plain, guess, key=lambda start: self.heights(*start)[0])

    def is_concave(self, point: Array, latent: Array) -> bool:
        values = self.values(point[None], latent)
        return all(response.is_concave(values) for response in self.responses)

    def settle(self, point: Array, latent: Array) -> tuple[Array, Array]:
        """Climbs in the latent entries and in the other parameters by turns, to a joint mode."""
        factor = None
        for _ in range(_MOST_ROUNDS):
            latent = self.newton(point, latent)
            if not self.target.dimension:
                return point, latent
            before = self.target(point[None])[0]
            modes = climb(self.target, point[None], factor)
            if not modes:
                break
            point, factor = modes[0].point, modes[0].factor
            latent = self._mean(point)
            if modes[0].log_density - before < 5 * _SETTLED:
                return point, latent
        raise Declined("its mode could not be found")

    def heights(self, point: Array, latent: Array) -> Array:
        return self.target.joint(np.tile(point, (latent.shape[1], 1)), self.target.named(latent))

    def _mean(self, point: Array) -> Array:
        return self.target.conditional(point[None], np.zeros((self.target.hidden, 1)))[1].latent

    def newton(self, point: Array, latent: Array) -> Array:
        for _ in range(_MOST_NEWTON_STEPS):
            self.expand_at(point, self.values(point[None], latent))
            trials = latent + (self._mean(point) - latent) * _LINE
            heights = self.heights(point, trials)
            best = int(np.argmax(heights))
            latent = np.array(trials[:, best : best + 1])
            if heights[best] - heights[0] < _SETTLED:
                return latent
        raise Declined("its mode could not be found")

    def average(self, mode: Mode | None, rng: np.random.Generator) -> None:
        """Moves the sites from the mode toward the bulk of a skewed posterior.

        Sites averaged over the approximation's own draws are a step toward the Gaussian nearest
        to the posterior (Opper and Archambeau 2009). Mirrored draws cancel most of the noise.
        """
        target = self.target
        pairs = max(4, _AVERAGED_PAIRS // max(len(each.predictors) for each in self.responses))
        points = np.tile(_near(mode, pairs, rng), (2, 1))
        noise = rng.standard_normal((target.hidden, pairs))
        latent = target.conditional(points, np.concatenate([noise, -noise], axis=1))[1].latent
        self.expand_at(mode.point if mode else np.zeros(0), self.values(points, latent))

    def bend(self, mode: Mode | None, rng: np.random.Generator) -> None:
        """Fits the noise to the skew that no Gaussian can have."""
        target = self.target
        size = _BENDING_DRAWS if target.cost * _BENDING_DRAWS < WORTH_A_THREAD else LANES
        plain = rng.standard_normal((_BENDING_DRAWS // size, target.hidden, size))

        def kicks(batch: tuple[Array, Array]) -> Array:
            points, noise = batch[0], target.noise.bent(batch[1])[0]
            factors = target.factors(points)[1]
            factored = target.form.factored(factors, size)
            return self.kicks(points, factors, factored, factored.latent(noise))

        batches = [(_near(mode, size, rng), each) for each in plain]
        found = in_threads(kicks, batches, cost=3 * size * target.cost)
        target.noise = target.noise.refitted(np.hstack(list(plain)), np.hstack(found))

    def recentred(self, peaks: list[Mode], rng: np.random.Generator) -> list[Mode]:
        """The other parameters' modes, once the sites or the noise have changed."""
        target, noise = self.target, np.zeros((self.target.hidden, 1))
        if target.hidden > MANY_ENTRIES:
            plain = rng.standard_normal(noise.shape)
            noise = target.noise.bent(np.c_[plain, -plain])[0]
        density = partial(target.mean_log_weight, noise=noise)
        return [mode for peak in peaks for mode in climb(density, peak.point[None], peak.factor)]

    def kicks(self, points: Array, factors: Array, factored: Factored, latent: Array) -> Array:
        """For each draw: the slopes, in the noise, of the log of posterior over approximation."""
        target, count = self.target, len(points)
        gradient = np.zeros((target.hidden + 1, count))
        if self.responses:
            values = self.values(points, latent)
            errors = [r.slope_errors(values, points).reshape(-1, count) for r in self.responses]
            gradient = self.design.pull_back(np.concatenate(errors), factors, target.hidden)
        named = target.named(latent)
        for name, program in self._corrections.items():
            step = 1e-6 * (np.abs(named[name]) + 1e-8)
            both = program({name: np.concatenate([named[name], named[name] + step])})[0][0]
            before, after = np.split(both, 2)
            gradient[target.expansion.slices[name]] += (
                ((after - before) / step).reshape(count, -1).T
            )
        return factored.whiten(np.nan_to_num(gradient, nan=0, posinf=0, neginf=0))

    @cached_property
    def design(self) -> Design:
        return Design([predictor for each in self.responses for predictor in each.predictors])

    @cached_property
    def _corrections(self) -> dict[str, Program]:
        table = self.target.model.table
        return {name: Program([node], table) for name, node in self.target.corrections.items()}


def _near(mode: Mode | None, count: int, rng: np.random.Generator) -> Array:
    """Points in the bulk of the other parameters' posterior, if there are any others."""
    if not mode:
        return np.zeros((count, 0))
    noise = rng.standard_normal((count, len(mode.point)))
    return np.asarray(mode.point + 0.7 * noise @ mode.factor.T)
