"""The ways to redraw one block of variables, given all the others. All chains step at once."""

from abc import ABC, abstractmethod
from typing import override

import numpy as np

from bayesd.inference import costs
from bayesd.inference.arrays import Array
from bayesd.inference.graph.cost import cost_of
from bayesd.inference.graph.evaluator import Program
from bayesd.inference.methods.gibbs.conditional import FullConditional
from bayesd.inference.model.coordinates import POINT, Space
from bayesd.inference.model.distributions.traits import Kernel
from bayesd.inference.tables.table import Table

type State = dict[str, Array]
"""For each variable, its value in each chain."""


class Update(ABC):
    """One step of a Gibbs sweep, which redraws the variables in `names`."""

    names: list[str]
    kind: str
    """What the summary calls it."""
    cost: float
    """Roughly the nanoseconds that it takes for four chains."""

    @abstractmethod
    def draw(self, state: State, rng: np.random.Generator) -> State:
        """Returns new values of the block's own variables, for every chain."""

    def adapt(self, state: State, sweep: int, sweeps: int) -> None:  # noqa: B027
        """Tunes the update after each draw of the warm-up; by default it does nothing."""


class _OneVariable(Update):
    def __init__(self, conditional: FullConditional, kind: str, evaluations: int) -> None:
        self.density, self.variable = conditional, conditional.variable
        self.names, self.kind = [self.variable.name], kind
        self.cost = costs.GIBBS_CALL + 4 * evaluations * cost_of(conditional.total)

    def _entries(self, state: State) -> Array:
        return state[self.variable.name].reshape(-1, self.variable.node.size)

    def _named(self, entries: Array) -> State:
        return {self.variable.name: entries.reshape(-1, *self.variable.node.shape)}


class Conjugate(_OneVariable):
    """An exact draw from a normal, gamma or beta full conditional.

    The graph gives the family, and the log density at three points gives its two parameters.
    """

    def __init__(self, conditional: FullConditional, kernel: Kernel) -> None:
        name = "inverse gamma" if kernel == Kernel("gamma", -1) else kernel.family
        super().__init__(conditional, name, 3)
        self.kernel = kernel
        # The points are put where the last conditional lay, so that their differences keep digits.
        self._scale: Array | None = None

    @override
    def draw(self, state: State, rng: np.random.Generator) -> State:
        now = self._entries(state)
        draw = {"normal": self._normal, "gamma": self._gamma, "beta": self._beta}[
            self.kernel.family
        ]
        new = draw(state, now, rng)
        # A draw that has rounded onto the edge of its support would leave the others no density.
        inside = self.variable.prior.support.contains(new) & (new != 0)
        return self._named(np.where(inside, new, now))

    def _normal(self, state: State, now: Array, rng: np.random.Generator) -> Array:
        step = np.maximum(1, np.abs(now)) if self._scale is None else self._scale
        low, middle, high = self.density(state, np.stack([now - step, now, now + step]))
        second_difference = 2 * middle - low - high
        sd = step / np.sqrt(second_difference)
        self._scale = np.where(np.isfinite(sd) & (sd > 0), sd, 10 * step)
        return np.asarray(
            now
            + step * (high - low) / (2 * second_difference)
            + sd * rng.standard_normal(now.shape)
        )

    def _gamma(self, state: State, now: Array, rng: np.random.Generator) -> Array:
        power = self.kernel.power
        centre = now**power if self._scale is None else self._scale
        low, middle, high = self.density(
            state, np.stack([centre / 2, centre, 2 * centre]) ** (1 / power)
        )
        rate = 2 * (2 * middle - low - high)  # Of the variable's power, in units of the centre.
        shape = (high - middle + rate) / np.log(2) + 1 / power
        valid = (shape > 0) & (rate > 0)
        self._scale = np.where(
            valid, centre * (shape + 1) / rate, centre * np.where(shape > 0, 1e3, 1e-3)
        )
        gammas = rng.standard_gamma(np.where(valid, shape, 1))
        return np.where(valid, (gammas * centre / rate) ** (1 / power), np.nan)

    def _beta(self, state: State, now: Array, rng: np.random.Generator) -> Array:
        points = np.array([0.25, 0.5, 0.75])
        heights = self.density(state, points[:, None, None] + np.zeros_like(now))
        design = np.c_[np.log(points), np.log1p(-points), np.ones(3)]
        shapes = np.tensordot(np.linalg.inv(design)[:2], heights, 1) + 1
        valid = (shapes > 0).all(axis=0)
        new = rng.beta(*np.where(valid, shapes, 1))
        return np.where(valid & (new < 1), new, np.nan)


class Enumeration(_OneVariable):
    """An exact draw of a discrete variable, by the densities of all its values."""

    def __init__(self, conditional: FullConditional, values: range) -> None:
        super().__init__(conditional, "categorical", len(values))
        self._values = np.array(values, dtype=float)

    @override
    def draw(self, state: State, rng: np.random.Generator) -> State:
        heights = self.density(
            state, self._values[:, None, None] + np.zeros_like(self._entries(state))
        )
        return self._named(self._values[(heights + rng.gumbel(size=heights.shape)).argmax(axis=0)])


class RandomWalk(_OneVariable):
    """A random-walk Metropolis step, whose size is tuned toward the acceptance rate `goal`.

    Independent entries step alone, in their own units; others step together, unconstrained.
    """

    def __init__(self, conditional: FullConditional, table: Table, goal: float | None) -> None:
        super().__init__(conditional, "metropolis", 2)
        self.cost += costs.GIBBS_CALL / 2
        by_entry = conditional.separable and self.variable.node.size > 1
        self._space = space = Space([self.variable], table, own_units=by_entry)
        self._forward = Program([space.values[self.variable.name], space.log_jacobian], table)
        # The best rates for a normal target (Gelman, Roberts and Gilks 1996).
        self._goal = goal or 0.234 + 0.206 / (1 if by_entry else space.dimension)
        self._scales = np.full(space.dimension, 1.0 if self.variable.discrete else 0.3)
        self._accepted = np.zeros(0)
        self._window: list[Array] = []
        self.moves, self.tries = np.zeros(1), 0
        """Each chain's accepted steps, and the steps tried, since the warm-up."""

    @override
    def draw(self, state: State, rng: np.random.Generator) -> State:
        now = self._space.unconstrain(state)
        moves = self._scales * rng.standard_normal(now.shape)
        if self.variable.discrete:  # Rounding up or down at random is symmetric.
            moves = np.floor(moves + rng.random(now.shape))
        twice = {name: np.concatenate([state[name]] * 2) for name in self.variable.parents}
        values, log_jacobian = self._forward(twice | {POINT: np.concatenate([now, now + moves])})
        values = values.reshape(2, len(now), -1)
        before, after = self.density(state, values) + np.resize(log_jacobian, (2, len(now), 1))
        self._accepted = before - rng.standard_exponential(before.shape) < after
        self.moves, self.tries = self.moves + self._accepted.mean(axis=1), self.tries + 1
        return self._named(np.where(self._accepted, values[1], self._entries(state)))

    @override
    def adapt(self, state: State, sweep: int, sweeps: int) -> None:
        self.moves, self.tries = np.zeros(1), 0
        self._scales *= np.exp((self._accepted.mean(axis=0) - self._goal) * 3 / np.sqrt(10 + sweep))
        if self.density.separable or 2 * sweep > sweeps:
            return
        # Entries that step together get sizes in proportion to their spread.
        self._window.append(self._space.unconstrain(state))
        if sweep in (sweeps // 8, sweeps // 4, sweeps // 2):
            spread = np.std(self._window, axis=0).mean(axis=0)
            if (spread > 0).all():
                self._scales = spread * np.exp(np.mean(np.log(self._scales / spread)))
            self._window = []
