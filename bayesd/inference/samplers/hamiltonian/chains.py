"""Runs all the chains, a team of lanes in each thread, with progress and cancel."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayesd.inference import costs
from bayesd.inference.arrays import LANES, Array
from bayesd.inference.graph.native.kernel import Workspace
from bayesd.inference.model.compiled import TEAMS, CompiledDensity
from bayesd.inference.numerics.lanes import aligned
from bayesd.inference.parallel import in_threads
from bayesd.inference.samplers.hamiltonian import transitions
from bayesd.inference.samplers.hamiltonian.metric import Metric

CHAINS = TEAMS * LANES
MOST_STEPS = 1024


@dataclass(frozen=True)
class Dynamics:
    """All that decides a transition."""

    metric: Metric
    step_size: float
    duration: float
    """The mean time of a trajectory."""
    most_steps: int = MOST_STEPS
    energy_range: float = 4
    """The most over which a trajectory's energy may range before its steps are halved."""
    halvings: int = 10

    @property
    def steps(self) -> float:
        """The mean number of leapfrog steps in a trajectory that is not refined."""
        return float(np.clip(self.duration / self.step_size, 1, self.most_steps))


class Stretch(NamedTuple):
    """Some draws of every chain."""

    points: Array
    """(chains, draws, dimension)"""
    statistics: dict[str, Array]
    """Each of `transitions.STATISTICS`, as (chains, draws)."""
    step_size: float
    """The one that it ran with or, if that was adapted, the one to go on with."""

    def thinned(self, kept: Array) -> "Stretch":
        """Returns these draws of each chain. Their counts include the dropped ones before them."""
        starts = np.append(0, kept[:-1] + 1)
        statistics = {
            name: own[:, kept] if name in ("lp", "energy") else np.add.reduceat(own, starts, axis=1)
            for name, own in self.statistics.items()
        }
        return Stretch(self.points[:, kept], statistics, self.step_size)

    def followed_by(self, *later: "Stretch") -> "Stretch":
        """Returns each chain's draws here, and then its later ones."""
        parts = self, *later
        statistics = {n: np.hstack([own.statistics[n] for own in parts]) for n in self.statistics}
        return Stretch(np.hstack([own.points for own in parts]), statistics, parts[-1].step_size)


class Chains:
    """`CHAINS` chains on one density. Their draws do not depend on the number of cores."""

    def __init__(
        self, density: CompiledDensity, rng: np.random.Generator, *, has_edges: bool = False
    ) -> None:
        self.density, dimension = density, density.dimension
        self._has_edges = has_edges
        shape = transitions.MOVING_PARTS, dimension, LANES
        self._moving = [aligned(shape[0] * dimension).reshape(shape) for _ in range(TEAMS)]
        self._generators = rng.spawn(TEAMS)

    def cost(self, dynamics: Dynamics) -> float:
        """The nanoseconds of one leapfrog step of a team."""
        return self.density.cost + dynamics.metric.cost + costs.LEAPFROG_TURN

    def _system(self, team: int, metric: Metric) -> tuple[Any, ...]:
        own: Workspace = self.density.workspaces[team]
        compiled = own.kernel.address, own.table.ctypes.data, own.inputs[0], *own.outputs
        return *compiled, metric.scales, metric.axes, metric.stretches, self._moving[team]

    def _place(self, points: Array) -> None:
        for workspace, own in zip(self.density.workspaces, np.split(points, TEAMS), strict=True):
            workspace.inputs[0][:] = own.T

    def u_turn(self, points: Array, dynamics: Dynamics) -> float:
        """Returns the median time after which a trajectory from these points turns back, or NaN."""
        self._place(points)

        def probe(team: int) -> Array:
            limits = dynamics.step_size, 2 * dynamics.most_steps, self._generators[team]
            arguments: tuple[Any, ...] = (*self._system(team, dynamics.metric), *limits)
            return transitions.u_turns(*arguments)

        cost = 2 * dynamics.steps * self.cost(dynamics)
        steps = np.concatenate(in_threads(probe, range(TEAMS), cost))
        steps = steps[~np.isnan(steps)]
        return float(np.median(steps) * dynamics.step_size) if len(steps) else np.nan

    def run(
        self,
        points: Array,
        dynamics: Dynamics,
        count: int,
        report: Callable[[float], None],
        *,
        thinning: int = 1,
        target_accept: float = 0,
    ) -> Stretch:
        """Makes that many draws in each chain. With a `target_accept`, the step size adapts."""
        self._place(points)
        dimension = self.density.dimension
        draws = np.empty((TEAMS, LANES, count, dimension))
        statistics = np.zeros((TEAMS, LANES, count, len(transitions.STATISTICS)))
        saved = np.zeros((TEAMS, LANES, transitions.SAVED_PARTS, dimension))
        state = np.zeros((TEAMS, LANES, transitions.STATE_PARTS))
        # Each thread's small arrays are its own, or they would share a cache line with another's.
        sizes = [aligned(2)[0] for _ in range(TEAMS)]
        tunings = [self._tuning(dynamics, target_accept) for _ in range(TEAMS)]
        cost = self.cost(dynamics)
        turns = max(1, int(costs.HAMILTONIAN_STRETCH / cost))

        def advance(team: int) -> bool:
            own = (
                saved[team],
                state[team],
                sizes[team],
                tunings[team],
                draws[team],
                statistics[team],
            )
            arguments: tuple[Any, ...] = (
                *self._system(team, dynamics.metric),
                *own,
                thinning,
                turns,
                self._generators[team],
            )
            return transitions.advance(*arguments)

        busy, work = list(range(TEAMS)), count * thinning * dynamics.steps * cost
        while busy:
            report(state[..., transitions.TRANSITIONS].mean() / (count * thinning))
            done = in_threads(advance, busy, 4 * work)
            busy = [team for team, is_done in zip(busy, done, strict=True) if not is_done]
        step_size = dynamics.step_size
        updates, sums = np.transpose(tunings)[[transitions.UPDATES, transitions.LOG_STEP_SUM]]
        if updates.any():
            step_size = float(np.exp(sums.sum() / (updates @ (updates + 1) / 2)))
        by_name = np.moveaxis(statistics.reshape(CHAINS, count, -1), -1, 0)
        named = dict(zip(transitions.STATISTICS, by_name, strict=True))
        return Stretch(draws.reshape(CHAINS, count, dimension), named, step_size)

    def _tuning(self, dynamics: Dynamics, target_accept: float) -> Array:
        tuning = aligned(2).ravel()[: transitions.TUNING_PARTS]
        tuning[transitions.LOG_STEP_SIZE] = np.log(dynamics.step_size)
        tuning[transitions.DURATION] = dynamics.duration
        tuning[transitions.MOST_STEPS] = dynamics.most_steps
        tuning[transitions.ENERGY_RANGE] = dynamics.energy_range
        tuning[transitions.FINEST_LEVEL] = dynamics.halvings
        tuning[transitions.HAS_EDGES] = self._has_edges
        tuning[transitions.TARGET_ACCEPT] = target_accept
        return tuning
