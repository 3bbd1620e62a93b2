"""Gaussian stand-ins for a likelihood that is not normal in its predictor, one for each row.

They are the pseudo-observations of iteratively reweighted least squares. Their slopes and
curvatures are finite differences of the model's own log likelihood, so any family will do.
"""

from dataclasses import dataclass

import numpy as np

from inference.arrays import Array, Values
from inference.methods.gaussian.collapsed import Collapsed
from inference.methods.gaussian.residuals import Residuals
from inference.methods.gaussian.terms import Term
from inference.methods.modes import Mode, climb
from inference.methods.target import Declined
from inference.model.algebra import apply
from inference.model.compaction import fused, merge_rows
from inference.model.evaluator import Program, Rows
from inference.model.graph import Parameter, parameters_of, rewrite
from inference.model.model import Observation
from inference.model.prior import draw_prior

_SHIFT = "\0shift"
_LINE = np.array([0, 1, 2, 0.5, 0.2, 0.05, 0.01, 1e-3, 1e-4, 1e-6, 1e-9])
_MOST_NEWTON_STEPS = 40
_MOST_ROUNDS = 12
_OTHER_STARTS = 3
_NUDGE = 1e-3
_SETTLED = 0.02


class Response:
    """One response's log likelihood as a function of its predictor, in rows that differ."""

    def __init__(self, target: Collapsed, observation: Observation) -> None:
        table, predictor = target.model.table, target.linearity.predictors[observation.name]
        term = observation.log_likelihood()
        merged = merge_rows([term, predictor], table)
        at = merged.at if merged else None
        self._counts = merged.counts if merged else np.ones(observation.rows)
        self._constant = target.hidden
        self.predictor = Residuals.of(target.expansion.terms(predictor, at), (len(self._counts),))
        shifted = apply("+", predictor, Parameter(_SHIFT))
        [term] = rewrite([term], lambda node: shifted if node is predictor else node)
        self._program = Program(fused([term, predictor]), table, Rows(table, at))
        self._step = 1e-2
        # The coordinates of the law's other parameters, such as cutpoints, and their factors.
        inside = parameters_of(predictor)
        outside = [n for n in parameters_of(term) if n in target.space.slices and n not in inside]
        self._others = [k for n in outside for k in range(target.dimension)[target.space.slices[n]]]
        self._space = target.space
        if self._others:
            [point] = target.expansion.terms(target.space.point)
            self._factors = point.factors[0][0]

    def _around(self, values: Values, shifts: Array) -> tuple[Array, Array]:
        """Each row's log likelihood at each shift, and its predictor: means over the draws."""
        count = len(next(iter(values.values())))
        repeated = {name: np.concatenate([value] * len(shifts)) for name, value in values.items()}
        heights, centres = np.empty((len(self._counts), len(shifts))), np.empty(len(self._counts))
        for rows, (height, centre) in self._program.blocks(
            repeated | {_SHIFT: np.repeat(shifts, count)}
        ):
            heights[rows] = height.reshape(len(height), len(shifts), count).mean(axis=2)
            centres[rows] = centre[:, :count].mean(axis=1)
        return heights, centres

    def sites(self, values: Values, point: Array) -> Residuals:
        """With the slope and curvature that each row has on average over these draws."""
        for _ in range(8):  # The step must suit the predictor's units, which are not known.
            heights, centres = self._around(values, np.array([-self._step, 0, self._step]))
            bends = 2 * heights[:, 1] - heights[:, 0] - heights[:, 2]
            typical = np.mean(np.abs(bends))
            if 1e-8 < typical < 1e-2 or (typical <= 1e-8 and self._step > 1e6):
                break
            self._step *= np.clip(np.sqrt(1e-5 / typical), 1e-3, 30) if typical >= 0 else 1e-3
        if not np.isfinite(bends).all():
            raise Declined("the likelihood is not smooth in its predictor")
        slopes = (heights[:, 2] - heights[:, 0]) / (2 * self._step)
        bends = (
            np.maximum(bends, 0) * min(1, bends.sum() / np.maximum(bends, 0).sum())
            if bends.sum() > 0
            else np.abs(bends)
        )
        # A row with a slope and no curvature would put its pseudo-observation at infinity.
        curvatures = np.maximum(
            bends / self._step**2,
            1e-4 * np.abs(slopes) / np.abs(slopes).max() * typical / self._step**2 + 1e-300,
        )
        self._curvatures = curvatures
        # The best predictor moves with the other parameters, so each pseudo-observation does too.
        self._drift = self._slope_changes(values, point) / curvatures
        self._observed = centres + slopes / curvatures - point[self._others] @ self._drift
        one = np.array([self._constant])
        terms = [*self.predictor.terms, Term(one, -self._observed)]
        terms += [
            Term(one, -d, (self._factors[[k]],))
            for k, d in zip(self._others, self._drift, strict=True)
        ]
        root = Term(one, np.sqrt(curvatures * self._counts))
        return Residuals(len(centres), [term.times(root) for term in terms])

    def _slope_changes(self, values: Values, point: Array) -> Array:
        """The derivative of each row's slope in each of the other coordinates."""
        changes = np.empty((len(self._others), len(self._counts)))
        means = {name: value.mean(axis=0, keepdims=True) for name, value in values.items()}
        for change, k in zip(changes, self._others, strict=True):
            slopes = []
            for nudge in (-_NUDGE, _NUDGE):
                moved = self._space.constrain((point + nudge * (np.arange(len(point)) == k))[None])
                heights, _ = self._around(means | moved, np.array([-self._step, self._step]))
                slopes.append(np.diff(heights)[:, 0] / (2 * self._step))
            change[:] = np.nan_to_num((slopes[1] - slopes[0]) / (2 * _NUDGE))
        return changes

    def slope_errors(self, values: Values, points: Array) -> Array:
        """For each row and draw: the log likelihood's slope in the predictor, less its site's."""
        step = self._step / 100
        observed = self._observed[:, None] + (points[:, self._others] @ self._drift).T
        errors = np.empty((len(self._counts), len(next(iter(values.values())))))
        blocks = (
            self._program.blocks({**values, _SHIFT: np.array([shift])}) for shift in (0, step)
        )
        for (rows, (before, centre)), (_, (after, _)) in zip(*blocks, strict=True):
            site = self._curvatures[rows, None] * (observed[rows] - centre)
            errors[rows] = ((after - before) / step - site) * self._counts[rows, None]
        return errors

    def is_concave(self, values: Values) -> bool:
        """Over a wide range of each row's predictor. If so, the latent part has only one mode."""
        reach = self._step * 30 * 2.0 ** np.arange(8)
        shifts = np.concatenate([-reach[::-1], [0], reach])
        heights = np.maximum(self._around(values, shifts)[0], -1e300)
        slopes = np.diff(heights) / np.diff(shifts)
        usable = np.minimum(heights[:, :-2], heights[:, 2:]) > -1e3 + heights.max(
            axis=1, keepdims=True
        )
        return not (np.diff(slopes) > 1e-6 * (np.abs(slopes[:, 1:]) + 1 / reach[-1]))[usable].any()


@dataclass
class Approximation:
    """Fits a collapsed target's sites to its posterior."""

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
        self.target.anchor(point, [response.sites(values, point) for response in self.responses])

    def start(self, rng: np.random.Generator, *, scattered: bool = False) -> Array:
        """Latent entries at zero, or near it; where their priors forbid that, at their middle."""
        target = self.target
        prior = draw_prior(target.model.variables.values(), target.model.table, 33, rng)
        parts = []
        for variable in target.linearity.latent:
            draws = prior[variable.name].reshape(33, -1)
            bounded = any(variable.prior.bounds())
            parts.append(draws[0] if scattered else np.median(draws, axis=0) * bounded)
        return np.concatenate(parts).reshape(-1, 1)

    def is_concave(self, point: Array, latent: Array) -> bool:
        values = self.values(point[None], latent)
        return all(response.is_concave(values) for response in self.responses)

    def require_one_mode(self, point: Array, latent: Array, rng: np.random.Generator) -> None:
        """Climbs in the latent entries from draws of the prior, and must come to the same place."""
        height = self.target.joint(point[None], self.target.named(latent))[0]
        for _ in range(_OTHER_STARTS):
            other = self._newton(point, self.start(rng, scattered=True))
            path = latent + (other - latent) * np.linspace(0, 1, 5)
            along = self.target.joint(np.tile(point, (5, 1)), self.target.named(path))
            if along[-1] > height + 1 or (
                along[-1] > height - 15 and along.min() < along[-1] - 0.5
            ):
                raise Declined("it has several modes")
        self._newton(point, latent)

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

    def _mean(self, point: Array) -> Array:
        return self.target.conditional(point[None], np.zeros((self.target.hidden, 1)))[1].latent

    def _newton(self, point: Array, latent: Array) -> Array:
        points = np.tile(point, (len(_LINE), 1))
        for _ in range(_MOST_NEWTON_STEPS):
            self.expand_at(point, self.values(point[None], latent))
            trials = latent + (self._mean(point) - latent) * _LINE
            heights = self.target.joint(points, self.target.named(trials))
            best = int(np.argmax(heights))
            latent = np.array(trials[:, best : best + 1])
            if heights[best] - heights[0] < _SETTLED:
                return latent
        raise Declined("its mode could not be found")

    def average(self, mode: Mode | None, rng: np.random.Generator, pairs: int = 24) -> None:
        """Moves the sites from the mode toward the bulk of a skewed posterior.

        Sites averaged over the approximation's own draws are a step toward the Gaussian nearest
        to the posterior (Opper and Archambeau 2009). Mirrored draws cancel most of the noise.
        """
        target = self.target
        centre = mode.point if mode else np.zeros(0)
        offsets = (
            rng.standard_normal((pairs, target.dimension)) @ mode.factor.T
            if mode
            else np.zeros((pairs, 0))
        )
        points = np.tile(centre + 0.7 * offsets, (2, 1))
        noise = rng.standard_normal((target.hidden, pairs))
        latent = target.conditional(points, np.concatenate([noise, -noise], axis=1))[1].latent
        self.expand_at(centre, self.values(points, latent))
