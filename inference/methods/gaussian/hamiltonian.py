"""Split Hamiltonian Monte Carlo (Shahbaba et al. 2014) around a normal approximation.

With very many latent entries, the small errors of the approximation add up until hardly any
independent proposal is accepted. Here the chain's state is the standard noise from which the latent
entries are made. Its Gaussian part is followed exactly, by a rotation, and the errors give small
kicks, so a few steps reach a nearly independent draw. The other parameters take independence
Metropolis steps with the noise held, which carries the latent entries along and leaves no funnel.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields

import numpy as np

from inference.arrays import Array
from inference.methods.gaussian.approximation import Approximation
from inference.methods.gaussian.cholesky import LANES
from inference.methods.gaussian.collapsed import UNUSABLE, Collapsed
from inference.methods.gaussian.noise import half_squares
from inference.methods.gaussian.quadratic import Factored
from inference.methods.proposals import Proposal
from inference.methods.target import Declined

_WARM_UP = np.array([30, 40, 60])
"""For one row of lanes. More chains learn more in a step, and take fewer."""
# The nanoseconds of a step's calls, whatever they compute.
_CALL_COST = 5e5
_GOOD_ACCEPTANCE = 0.7
_MOST_STEPS = 8


@dataclass(frozen=True)
class _State:
    """Of each chain; the last axis of each array is the chains'."""

    points: Array
    factors: Array
    factor: Array
    base: Array
    """The part of the log weight that the noise does not change."""
    noise: Array
    latent: Array
    log_weight: Array
    """The log of the posterior over the approximation."""
    kick: Array
    """Its slope in the noise. It need not be exact: the acceptance step is."""

    def where(self, accepted: Array, other: "_State") -> "_State":
        pairs = ((getattr(self, field.name), getattr(other, field.name)) for field in fields(self))
        return _State(*(old if old is new else np.where(accepted, new, old) for old, new in pairs))


def chains_for(target: Collapsed) -> int:
    return LANES * int(np.clip(_CALL_COST // (2 * LANES * target.cost), 1, 5))


def pass_cost(target: Collapsed, draws: int) -> float:
    """The nanoseconds of one evaluation for each draw."""
    return draws * (_CALL_COST / chains_for(target) + 2 * target.cost)


class SplitHamiltonian:
    """Runs a chain in each lane of the Cholesky factor, and several where steps are cheap."""

    def __init__(
        self, approximation: Approximation, proposal: Proposal, rng: np.random.Generator
    ) -> None:
        self._approximation, self._target = approximation, approximation.target
        self._proposal, self._rng = proposal, rng
        self.steps = 1
        self.chains = chains_for(self._target)
        self._state = self._at(proposal.draw(self.chains, rng).T, self._noise())
        for _ in range(20):
            fresh = self._at(proposal.draw(self.chains, rng).T, self._noise())
            self._state = self._state.where(~np.isfinite(self._state.log_weight), fresh)
            if np.isfinite(self._state.log_weight).all():
                return
        raise Declined("it found no point of finite density")

    def _noise(self) -> Array:
        return self._rng.standard_normal((self._target.hidden, self.chains))

    def _at(self, points: Array, noise: Array) -> _State:
        factors = np.broadcast_to(
            (own := self._target.factors(points.T)[1]), (len(own), self.chains)
        )
        factored = self._target.form.factored(factors, self.chains)
        usable = factored.shares[:-1].min(axis=0) > UNUSABLE
        base = np.where(usable, -np.log(factored.diagonal[:-1]).sum(axis=0), -np.inf)
        return self._moved(_State(points, factors, factored.factor, base, *[noise] * 4), noise)

    def _moved(self, state: _State, noise: Array, *, weighed: bool = True) -> _State:
        target, points = self._target, state.points.T
        factored = Factored(target.form, state.factor, np.empty(0))
        latent = factored.latent(noise)
        kick = self._approximation.kicks(points, state.factors, factored, latent)
        weight = state.base
        if weighed:
            weight = weight + target.joint(points, target.named(latent)) + half_squares(noise)
        return _State(
            state.points, state.factors, state.factor, state.base, noise, latent, weight, kick
        )

    def _accept(self, proposed: _State, log_ratio: Array) -> Array:
        accepted = -self._rng.standard_exponential(self.chains) < log_ratio
        self._state = self._state.where(accepted, proposed)
        return np.asarray(accepted)

    def _move_noise(self) -> Array:
        start = state = self._state
        angle = self._rng.uniform(0.8, 1.2) * np.pi / 2 / self.steps
        momentum = self._noise()
        energy = half_squares(momentum) + half_squares(start.noise) - start.log_weight
        for step in range(self.steps):
            momentum = momentum + angle / 2 * state.kick
            noise = np.cos(angle) * state.noise + np.sin(angle) * momentum
            momentum = np.cos(angle) * momentum - np.sin(angle) * state.noise
            state = self._moved(state, noise, weighed=step == self.steps - 1)
            momentum += angle / 2 * state.kick
        return self._accept(
            state, energy - half_squares(momentum) - half_squares(state.noise) + state.log_weight
        )

    def _move_points(self) -> Array:
        if not self._target.dimension:
            return np.ones(self.chains, dtype=bool)
        old = self._state
        new = self._at(self._proposal.draw(self.chains, self._rng).T, old.noise)
        before, after = np.split(
            self._proposal.log_density(np.concatenate([old.points.T, new.points.T])), 2
        )
        return self._accept(new, new.log_weight - after - old.log_weight + before)

    def advance(
        self, draws: int, thinning: int, report: Callable[[float], None]
    ) -> tuple[Array, Array, Array]:
        """Points and latent entries as (entries, chains, draws), and both acceptance rates."""
        points = np.empty((draws, self._target.dimension, self.chains))
        latent = np.empty((draws, self._target.hidden, self.chains))
        accepted = np.zeros((2, self.chains))
        for draw in range(draws):
            report(draw / draws)
            for _ in range(thinning):
                accepted += [self._move_points(), self._move_noise()]
            points[draw], latent[draw] = self._state.points, self._state.latent
        return np.moveaxis(points, 0, -1), np.moveaxis(latent, 0, -1), accepted / (draws * thinning)

    def warm_up(self, report: Callable[[float], None]) -> float:
        """Sets the number of steps and refits the proposal. Gives the lower acceptance rate."""
        for window in np.ceil(_WARM_UP * (LANES / self.chains) ** 0.6).astype(int).tolist():
            while True:
                points, _, accepted = self.advance(window, 1, report)
                if accepted[1].mean() > _GOOD_ACCEPTANCE:
                    break
                if self.steps == _MOST_STEPS:
                    raise Declined("the posterior was too far from normal")
                self.steps = min(
                    _MOST_STEPS, self.steps + 1 + self.steps // 2 + (accepted[1].mean() < 0.2)
                )
            if self._target.dimension:
                visited = points[..., window // 4 :].reshape(len(points), -1).T
                self._proposal = self._proposal.refitted(
                    visited, np.full(len(visited), 1 / len(visited))
                ).widened(1.1)
        return max(0.01, float(accepted.mean(axis=1).min()))
