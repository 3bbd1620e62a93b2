"""One short warm-up that all the chains share: coordinates, metric, step size and duration."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.model.compiled import CompiledDensity
from bayesd.inference.optimise.lbfgs import ascend
from bayesd.inference.samplers.hamiltonian.centring import Centring
from bayesd.inference.samplers.hamiltonian.chains import MOST_STEPS, Chains, Dynamics, Stretch
from bayesd.inference.samplers.hamiltonian.metric import Metric, fisher_metric, fisher_scales

WINDOWS = (10, 14, 22, 40)
"""Transitions of each chain between one adaptation and the next."""
_LAST_WINDOW = 12
_ASCENTS, _ASCENT_TURNS = 8, 25
_NUDGE, _NUDGES = 1e-5, 4
# The numbers in the draws from which a metric is taken.
_MOST_VALUES, _LEAST_DRAWS = 1_500_000, 64
# A trajectory lasts this share of the time to a U-turn, on average.
_SHARE_OF_U_TURN = 0.6
_ACCEPTED_AMONG_EDGES = 0.4
# In log mass: a chain that is this far below the best, beyond the noise, is in a negligible place.
_NEGLIGIBLE = 15
# For each dimension: no width makes up for such a depth in log density.
_ABYSS = 100


class WarmUp:
    """The chains' points and their dynamics, as they are adapted window by window."""

    def __init__(
        self, centring: Centring, starts: Array, target_accept: float, rng: np.random.Generator
    ) -> None:
        self.centring, self._target_accept, self._rng = centring, target_accept, rng
        self._reach = _SHARE_OF_U_TURN
        self.chains = Chains(centring.density, rng, has_edges=centring.has_edges)
        self.points, metric = _approach(centring.density, starts, centring.space.bounded, rng)
        size = self._usual_step = 0.5 * centring.density.dimension**-0.25
        # Far from the bulk, energy falls by any amount, and a finer step would gain nothing.
        self.dynamics = Dynamics(metric, size, 2, most_steps=16, energy_range=np.inf, halvings=0)

    def window(self, count: int, report: Callable[[float], None]) -> None:
        """Makes that many transitions, and adapts to them."""
        self.adapt(self._run(count, report), skipped=count // 4)

    @property
    def is_cramped(self) -> bool:
        """Whether a trajectory would take more steps than the windows so far were allowed."""
        wanted = self.dynamics.duration / self.dynamics.step_size
        return wanted > self.dynamics.most_steps / 2 and self.dynamics.most_steps < MOST_STEPS

    def finish(self, report: Callable[[float], None]) -> None:
        """Suits the step size to the last metric, and lifts the limits of the warm-up."""
        self._run(_LAST_WINDOW, report)
        own = self.dynamics
        self.dynamics = self._timed(Dynamics(own.metric, own.step_size, own.duration))

    def _run(self, count: int, report: Callable[[float], None]) -> Stretch:
        given = self.points, self.dynamics, count, report
        stretch = self.chains.run(*given, target_accept=self._target_accept)
        self.points = stretch.points[:, -1]
        size = stretch.step_size
        if self.centring.has_edges and self.dynamics.halvings:
            # Jumps cost acceptance at any step size, so it is the trajectories that must shorten.
            size = max(size, self._usual_step / 8)
            rate = stretch.statistics["acceptance_rate"].mean() / _ACCEPTED_AMONG_EDGES
            self._reach = min(_SHARE_OF_U_TURN, self._reach * max(rate, 0.4))
        self.dynamics = replace(self.dynamics, step_size=size)
        return stretch

    def adapt(self, stretch: Stretch, skipped: int = 0) -> None:
        """Takes the coordinates, the metric and the duration that these draws suggest."""
        density, (chains, count, dimension) = self.centring.density, stretch.points.shape
        kept = max(_LEAST_DRAWS, _MOST_VALUES // dimension) // chains
        chosen = np.unique(np.linspace(count - 1, skipped, min(kept, 64)).round().astype(int))
        points = stretch.points[:, chosen]
        # In a short early window, a chain that is low may only be late.
        sound = _sound_chains(density, points, has_settled=count >= WINDOWS[2])
        points = self.centring.adapt(points[sound])
        self.points = points[np.arange(chains) * len(points) // chains, -1]
        points = points.reshape(-1, dimension)
        values, gradients = density(points)
        is_finite = np.isfinite(values) & np.isfinite(gradients).all(axis=1)
        points, gradients = points[is_finite], gradients[is_finite]
        moves, changes = points - points.mean(axis=0), gradients - gradients.mean(axis=0)
        if self.centring.has_edges:
            changes = _with_edges(moves, changes)
        scales = fisher_scales(moves, changes, self.dynamics.metric.scales)
        metric = fisher_metric(moves, changes, scales, density.cost, self._rng)
        # A metric from few draws may call for far more steps than a better one will.
        most_steps = min(2 * self.dynamics.most_steps, MOST_STEPS)
        # A step size falls quickly and grows slowly, so one that suited a poor metric is dropped.
        size = max(self.dynamics.step_size, self._usual_step / 4)
        dynamics = Dynamics(metric, size, self.dynamics.duration, most_steps)
        self.dynamics = self._timed(replace(dynamics, halvings=min(6, dynamics.halvings)))

    def _timed(self, dynamics: Dynamics) -> Dynamics:
        time = self._reach * self.chains.u_turn(self.points, dynamics)
        return replace(dynamics, duration=time) if time > 0 else dynamics


def _with_edges(moves: Array, changes: Array) -> Array:
    """Centred gradients, with a normal's added where jumps hem a coordinate in.

    Under a smooth density, each coordinate's covariance with its own gradient is -1.
    """
    lacking = (1 + (moves * changes).mean(axis=0)).clip(0, 1)
    return np.asarray(changes - lacking * moves / moves.var(axis=0).clip(1e-300))


def _sound_chains(density: CompiledDensity, points: Array, *, has_settled: bool) -> Array:
    """Which chains have moved, and are not in a place that holds next to no mass."""
    chains, count, dimension = points.shape
    has_moved = (points[:, 0] != points[:, -1]).any(axis=1)
    few = points[:, -min(count, 16) :]
    values, gradients = density(few.reshape(-1, dimension))
    # A place's width in each coordinate is about the inverse of the gradient's size there.
    widths = -0.5 * np.log(np.square(gradients.reshape(few.shape)).mean(axis=1) + 1e-300)
    heights = values.reshape(chains, -1).mean(axis=1)
    masses = heights + widths.sum(axis=1)
    margin = _NEGLIGIBLE + np.sqrt(dimension) if has_settled else _ABYSS * (1 + dimension)
    is_low = (heights < heights.max() - margin / 2) & (masses < masses.max() - margin)
    sound = has_moved & ~is_low
    return sound if sound.any() else np.ones(chains, dtype=bool)


def _approach(
    density: CompiledDensity, starts: Array, bounded: Array, rng: np.random.Generator
) -> tuple[Array, Metric]:
    """Climbs until the gradient is no steeper than in the bulk, and takes the curvature there.

    The mode itself may lie far from the bulk, as it does where groups are small.
    """
    points, dimension = starts, density.dimension
    scales = np.ones(starts.shape) / 10
    for _ in range(_ASCENTS):
        moves, changes = _nudged(density, points, scales, rng)
        widest = np.where(bounded, 1, 10 * np.maximum(1, np.abs(points)))
        scales = np.minimum(fisher_scales(moves, changes, widest), widest)
        before = points
        points, values, settled = ascend(density, points, scales, _ASCENT_TURNS, dimension / 2)
        if (points == before).all(axis=1).mean() > 0.7 and settled.mean() > 0.7:
            break
    # A climb that is still on its way, from far below, would only spoil the shared step size.
    arrived = np.flatnonzero(settled | (values >= values.max() - _NEGLIGIBLE - dimension))
    arrived = arrived[values[arrived] >= values.max() - _ABYSS * (1 + dimension)]
    chosen = arrived[np.arange(len(points)) * len(arrived) // len(points)]
    return points[chosen], Metric.diagonal(np.median(scales[chosen], axis=0))


def _nudged(
    density: CompiledDensity, points: Array, scales: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Tiny moves from each point and their changes of gradient, as (nudges, points, dimension)."""
    moves = _NUDGE * scales * rng.choice([-1.0, 1.0], (_NUDGES, *points.shape))
    tried = np.concatenate([points[None], points + moves])
    gradients = density(tried.reshape(-1, points.shape[1]))[1].reshape(tried.shape)
    return moves, gradients[1:] - gradients[0]
