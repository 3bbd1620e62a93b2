"""Fits a collapsed target's sites and noise to its posterior."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from inference.arrays import Array, Values
from inference.methods.gaussian.cholesky import LANES
from inference.methods.gaussian.collapsed import Collapsed
from inference.methods.gaussian.quadratic import Factored
from inference.methods.gaussian.residuals import Design
from inference.methods.gaussian.sites import Response
from inference.methods.modes import Mode, climb
from inference.methods.target import Declined
from inference.model.evaluator import Program
from inference.model.prior import draw_prior
from inference.parallel import WORTH_A_THREAD, in_threads

MANY_ENTRIES = 300
"""With more, taking them all at their mean misplaces the other parameters by several sds."""
_LINE = np.array([0, 1, 2, 0.5, 0.2, 0.05, 0.01, 1e-3, 1e-4, 1e-6, 1e-9])
_MOST_NEWTON_STEPS = 40
_MOST_ROUNDS = 12
_OTHER_STARTS = 3
_MOST_SCANNED = 24
_SCAN, _FINE_SCAN = (np.geomspace(1, 100, count) for count in (14, 100))
"""In sds."""
# In log density: a dip that draws seldom cross, and a mode too far below the top to matter.
_VALLEY, _SLIGHT = 2, 5
_SETTLED = 0.02
_DEEPEST = 30
"""In log density, for each row."""
_AVERAGED_PAIRS = 24
_BENDING_DRAWS = 6 * LANES


@dataclass
class Approximation:
    target: Collapsed
    responses: list[Response]

    @classmethod
    def of(cls, target: Collapsed) -> "Approximation":
        observed = target.model.observations
        return cls(
            target, [Response(target, observed[name]) for name in target.linearity.predictors]
        )

    def values(self, points: Array, latent: Array) -> dict[str, Array]:
        return self.target.space.constrain(points) | self.target.named(latent)

    def expand_at(self, point: Array, values: Values) -> None:
        sites = [site for response in self.responses for site in response.sites(values, point)]
        self.target.anchor(point, sites)

    def _start(self, rng: np.random.Generator, *, scattered: bool = False) -> Array:
        """Latent entries at zero, or near it; where their priors forbid that, at their middle."""
        target = self.target
        prior = draw_prior(target.model.variables.values(), target.model.table, 33, rng)
        parts = []
        for variable in target.linearity.latent:
            draws = prior[variable.name].reshape(33, -1)
            bounded = any(variable.prior.bounds())
            parts.append(draws[0] if scattered else np.median(draws, axis=0) * bounded)
        return np.concatenate(parts).reshape(-1, 1)

    def first_guess(self, known: Values, rng: np.random.Generator) -> tuple[Array, Array]:
        """A point and latent entries in the middle of the prior, or at these values if better."""
        target = self.target
        plain = target.middle(rng)[0], self._start(rng)
        if not known:
            return plain
        values = {**self.values(plain[0][None], plain[1]), **known}
        latent = np.concatenate([values[v.name].ravel() for v in target.linearity.latent])
        guess = target.space.unconstrain(values)[0], latent[:, None]
        return max(plain, guess, key=lambda start: self._heights(*start)[0])

    def is_concave(self, point: Array, latent: Array) -> bool:
        values = self.values(point[None], latent)
        return all(response.is_concave(values) for response in self.responses)

    def require_one_mode(self, point: Array, latent: Array, rng: np.random.Generator) -> None:
        """Climbs in the latent entries from draws of the prior, and must come to the same place."""
        height = self._heights(point, latent)[0]
        for _ in range(_OTHER_STARTS):
            starts = latent + (self._start(rng, scattered=True) - latent) * 0.6 ** np.arange(12)
            # From an absurd depth, as under exp() of a vague prior, a climb would take too long.
            sane = self._heights(point, starts) > height - _DEEPEST * self.target.model.rows
            other = self._newton(point, starts[:, [sane.argmax() if sane.any() else -1]])
            along = self._heights(point, latent + (other - latent) * np.linspace(0, 1, 9))
            # Even a low mode shows a rugged density, whose highest may not have been found.
            if along[-1] > height + 1 or along.min() < along[-1] - 0.5:
                raise Declined("it has several modes")
        self._newton(point, latent)
        if self._has_split_entry(point, latent, rng):
            raise Declined("it has several modes")

    def _has_split_entry(self, point: Array, latent: Array, rng: np.random.Generator) -> bool:
        """Under heavy tails, a group whose rows disagree has a mode at each of their clusters.

        A climb in all the entries at once may step over the second, so each is moved by itself.
        """
        target, suspects = self.target, self._worst_fitted(point, latent)
        noise = rng.standard_normal((target.hidden, 2 * LANES))
        sds = target.conditional(np.tile(point, (2 * LANES, 1)), noise)[1].latent.std(axis=1)
        entries, steps = np.tile(suspects, 2), np.concatenate([sds[suspects], -sds[suspects]])
        rough = self._moved_singly(point, latent, entries, np.outer(steps, _SCAN))
        risen = (rough > np.minimum.accumulate(rough, axis=1) + 0.5).any(axis=1)
        fine = self._moved_singly(point, latent, entries[risen], np.outer(steps[risen], _FINE_SCAN))
        apart = fine > np.minimum.accumulate(fine, axis=1) + _VALLEY
        return bool((fine[apart] > self._heights(point, latent)[0] - _SLIGHT).any())

    def _moved_singly(self, point: Array, latent: Array, entries: Array, moves: Array) -> Array:
        """The log density when one entry alone makes one move; each has a row of moves."""
        which, heights = np.repeat(entries, moves.shape[1]), np.empty(moves.size)
        for start in range(0, moves.size, self.target.batch):
            own = slice(start, start + self.target.batch)
            moved = np.repeat(latent, len(which[own]), axis=1)
            moved[which[own], np.arange(moved.shape[1])] += moves.ravel()[own]
            heights[own] = self._heights(point, moved)
        return heights.reshape(moves.shape)

    def _worst_fitted(self, point: Array, latent: Array) -> Array:
        """The entries whose rows have the lowest log likelihood, on average."""
        target, values = self.target, self.values(point[None], latent)
        losses = np.concatenate([response.losses(values) for response in self.responses])
        factors = target.factors(point[None])[1]
        total, count = self._design.pull_back(losses, factors, target.hidden)[:-1].T
        return np.argsort(-total / count)[:_MOST_SCANNED]

    def settle(self, point: Array, latent: Array) -> tuple[Array, Array]:
        """Climbs in the latent entries and in the other parameters by turns, to a joint mode."""
        factor = None
        for _ in range(_MOST_ROUNDS):
            latent = self._newton(point, latent)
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

    def _heights(self, point: Array, latent: Array) -> Array:
        return self.target.joint(np.tile(point, (latent.shape[1], 1)), self.target.named(latent))

    def _mean(self, point: Array) -> Array:
        return self.target.conditional(point[None], np.zeros((self.target.hidden, 1)))[1].latent

    def _newton(self, point: Array, latent: Array) -> Array:
        for _ in range(_MOST_NEWTON_STEPS):
            self.expand_at(point, self.values(point[None], latent))
            trials = latent + (self._mean(point) - latent) * _LINE
            heights = self._heights(point, trials)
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
        slopes = np.zeros((target.hidden + 1, count))
        if self.responses:
            values = self.values(points, latent)
            errors = [r.slope_errors(values, points).reshape(-1, count) for r in self.responses]
            slopes = self._design.pull_back(np.concatenate(errors), factors, target.hidden)
        named = target.named(latent)
        for name, program in self._corrections.items():
            step = 1e-6 * (np.abs(named[name]) + 1e-8)
            both = program({name: np.concatenate([named[name], named[name] + step])})[0][0]
            before, after = np.split(both, 2)
            slopes[target.expansion.slices[name]] += ((after - before) / step).reshape(count, -1).T
        return factored.whiten(np.nan_to_num(slopes, nan=0, posinf=0, neginf=0))

    @cached_property
    def _design(self) -> Design:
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
