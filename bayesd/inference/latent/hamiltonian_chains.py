"""Split Hamiltonian Monte Carlo (Shahbaba et al. 2014) around a Gaussian approximation.

The chain's state is the standard noise from which the latent entries are made. The Gaussian is
followed exactly, by a rotation. What it leaves out, be that the cells between crossed groupings or
the error of a likelihood's sites, adds only a small gradient, so a few steps reach a nearly
independent draw. The hyperparameters take independence Metropolis steps with the noise held, which
carries the latent entries along and leaves no funnel.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from bayesd.inference import costs
from bayesd.inference.arrays import LANES, Array
from bayesd.inference.latent.collapsed import UNUSABLE, Collapsed
from bayesd.inference.latent.noise import half_squares
from bayesd.inference.latent.quadratic import Factored
from bayesd.inference.latent.split import Split
from bayesd.inference.model.target import Declined
from bayesd.inference.numerics.kernels import standard_normal
from bayesd.inference.parallel import in_threads
from bayesd.inference.samplers.proposals import Proposal

_WARM_UP = np.array([12, 30, 40, 60])
"""The steps of each window, for one row of lanes. More chains learn faster, and take fewer.

The first only finds the leapfrog steps. Any other ends the warm-up if it leaves nothing to tune.
"""
_POOR_ACCEPTANCE, _FAIR_ACCEPTANCE, _GOOD_ACCEPTANCE = 0.4, 0.55, 0.74
_MOST_STEPS = 8


@dataclass(frozen=True)
class _State:
    """Where each chain of a team stands. The last axis of each array is the chains'."""

    points: Array
    factors: Array
    factored: Factored
    rest: Array
    """As the decomposition gives it."""
    base: Array
    """The log Jacobian of the map from the noise to the latent entries."""
    noise: Array
    latent: Array
    log_weight: Array
    """The log of the posterior over the approximation."""

    def where(self, accepted: Array, other: "_State") -> "_State":
        """Returns the other state in the accepted chains, and this in the rest. It uses that up."""
        if other.factored is not self.factored:  # They are too large to copy.
            other.factored.take_from(self.factored, ~accepted)
        pairs = ((name, own, getattr(other, name)) for name, own in vars(self).items())
        merged = {
            name: np.where(accepted, new, old)
            for name, old, new in pairs
            if old is not new and name != "factored"
        }
        return replace(other, **merged)


@dataclass
class _Tuning:
    proposal: Proposal
    steps: int = 1
    walk: Array | None = None
    """Makes the steps of a random walk, which frees chains that the proposal leaves stuck."""


def _team_size(target: Collapsed) -> tuple[int, int]:
    """How many teams of chains there are, each in a thread, and how many chains each has."""
    cost = LANES * _cost(target)
    # Threads hold each other up at every call, so they pay only where each call has much to do.
    return (
        (2, LANES)
        if cost > costs.HAMILTONIAN_CALLS
        else (1, LANES * (2 if 4 * cost > costs.HAMILTONIAN_CALLS else 4))
    )


def _cost(target: Collapsed) -> float:
    return target.cost + costs.LATENT_ENTRY * target.hidden


def pass_cost(target: Collapsed, draws: int) -> float:
    """Returns the nanoseconds of one evaluation of the target for each of so many draws."""
    return draws * (costs.HAMILTONIAN_CALLS / _team_size(target)[1] + 2 * target.cost)


def _steps_for(steps: int, acceptance: float) -> int:
    """The leapfrog steps that should bring the acceptance rate up to a good one.

    The sd of the energy's error, which the rate shows, falls with the square of the steps.
    """
    now, wanted = special.ndtri([max(acceptance, 0.01) / 2, _GOOD_ACCEPTANCE / 2])
    return max(steps + 1, round(steps * np.sqrt(now / wanted)))


class _Team:
    """Chains that step together, one in each lane of the Cholesky factor."""

    def __init__(
        self, target: Collapsed, proposal: Proposal, count: int, rng: np.random.Generator
    ) -> None:
        self._target, self._whole = target, target.decomposition
        self._count, self._rng = count, rng
        self._state = self._at(proposal.draw(count, rng).T, self._noise())
        for _ in range(20):
            if (finite := np.isfinite(self._state.log_weight)).all():
                return
            fresh = self._at(proposal.draw(count, rng).T, self._noise())
            self._state = self._state.where(~finite, fresh)
        raise Declined("it found no point of finite density")

    def _noise(self) -> Array:
        return standard_normal(self._rng, (self._target.hidden, self._count))

    def _at(self, points: Array, noise: Array) -> _State:
        rest, own = self._whole.factors(points.T)
        factors = np.broadcast_to(own, (len(own), self._count))
        factored = self._target.form.factored(factors, self._count)
        usable = factored.precisions.min(axis=0) > UNUSABLE
        base = np.where(usable, -factored.log_determinant, -np.inf)
        return self._weighed(_State(points, factors, factored, rest, base, *[noise] * 3), noise)

    def _weighed(self, state: _State, noise: Array) -> _State:
        whole, latent = self._whole, state.factored.latent(noise)
        if isinstance(form := self._target.form, Split):  # Then no row need be read.
            squares = form.squares(state.factored, state.factors, noise)
            density = state.rest + whole.correction(whole.named(latent)) - squares / 2
        else:
            density = whole.joint(state.points.T, whole.named(latent))
        log_weight = density + state.base + half_squares(noise)
        return replace(state, noise=noise, latent=latent, log_weight=log_weight)

    def _gradient(self, state: _State, noise: Array) -> Array:
        """That of the log weight. It need not be exact, as the acceptance step is."""
        target, factored, gradient = self._target, state.factored, np.zeros(1)
        if not target.exact:
            latent = factored.latent(noise)
            gradient = target.log_weight_gradient(state.points.T, state.factors, factored, latent)
        if isinstance(target.form, Split):
            gradient = gradient + target.form.gradient(factored, state.factors, noise)
        return gradient

    def _walk(self, factor: Array) -> None:
        old = self._state
        points = old.points + factor @ self._rng.standard_normal(old.points.shape)
        new = self._at(points, old.noise)
        self._accept(new, new.log_weight - old.log_weight)

    def verify(self) -> None:
        """Holds the weights to the plain model, where the chains now stand."""
        state = self._state
        density = state.log_weight - half_squares(state.noise) + state.factored.log_determinant
        self._whole.require_agreement(state.points.T, self._whole.named(state.latent), density)

    def _accept(self, proposed: _State, log_ratio: Array) -> Array:
        accepted = -self._rng.standard_exponential(self._count) < log_ratio
        self._state = self._state.where(accepted, proposed)
        return np.asarray(accepted)

    def _move_noise(self, steps: int) -> Array:
        """To rotate, kick and rotate errs less than the reverse (Casas et al. 2022)."""
        start, noise, momentum = self._state, self._state.noise, self._noise()
        angle = self._rng.uniform(0.8, 1.2) * np.pi / 2 / steps
        energy = half_squares(momentum) + half_squares(noise) - start.log_weight
        for step in range(steps + 1):
            turn = angle if 0 < step < steps else angle / 2
            cosine, sine = np.cos(turn), np.sin(turn)
            noise, momentum = cosine * noise + sine * momentum, cosine * momentum - sine * noise
            if step < steps:
                momentum += angle * self._gradient(start, noise)
        state = self._weighed(start, noise)
        return self._accept(
            state, energy - half_squares(momentum) - half_squares(state.noise) + state.log_weight
        )

    def _move_points(self, proposal: Proposal) -> Array:
        if not self._target.dimension:
            return np.ones(self._count, dtype=bool)
        old = self._state
        new = self._at(proposal.draw(self._count, self._rng).T, old.noise)
        before, after = np.split(
            proposal.log_density(np.concatenate([old.points.T, new.points.T])), 2
        )
        return self._accept(new, new.log_weight - after - old.log_weight + before)

    def advance(self, tuning: _Tuning, thinning: int, kept: Sequence[Array]) -> None:
        """Fills its own part of what `SplitHamiltonian.advance` gives."""
        points, latent, accepted = kept
        recent = np.empty((latent.shape[2], *latent.shape[:2]))
        for draw in range(len(recent)):
            for _ in range(thinning):
                accepted += [self._move_points(tuning.proposal), self._move_noise(tuning.steps)]
                if tuning.walk is not None:
                    self._walk(tuning.walk)
            points[..., draw], recent[draw] = self._state.points, self._state.latent
        latent[:] = np.moveaxis(recent, 0, -1)


class SplitHamiltonian:
    """A split Hamiltonian sampler of 16 or 32 chains, in one or two threads.

    `proposal` is for the hyperparameters. Making one raises `Declined` if a chain finds no start of
    finite density.
    """

    def __init__(self, target: Collapsed, proposal: Proposal, rng: np.random.Generator) -> None:
        self._target, self.tuning = target, _Tuning(proposal)
        teams, each = _team_size(self._target)
        self._teams = [_Team(target, proposal, each, own) for own in rng.spawn(teams)]
        self.chains = teams * each

    def verify(self) -> None:
        """Raises `Declined` unless the chains' present weights agree with the plain model."""
        for team in self._teams:
            team.verify()

    def advance(
        self, draws: int, thinning: int, report: Callable[[float], None]
    ) -> tuple[Array, Array, Array]:
        """Runs every chain for so many kept draws, each after `thinning` transitions.

        Returns the points and the latent entries, each as (entries, chains, draws); and the
        acceptance rates of the hyperparameters and of the latent entries, as (2, chains).
        """
        points = np.empty((self._target.dimension, self.chains, draws))
        latent = np.empty((self._target.hidden, self.chains, draws))
        accepted = np.zeros((2, self.chains))
        evaluations = self.chains * thinning * (self.tuning.steps + 1)
        stride = int(
            np.clip(costs.HAMILTONIAN_STRETCH / (evaluations * _cost(self._target)), 1, 32)
        )
        for start in range(0, draws, stride):
            report(start / draws)
            own = points[..., start : start + stride], latent[..., start : start + stride], accepted
            parts = zip(*(np.split(each, len(self._teams), axis=1) for each in own), strict=True)
            in_threads(
                lambda pair: pair[0].advance(self.tuning, thinning, pair[1]),
                list(zip(self._teams, parts, strict=True)),
            )
        return points, latent, accepted / (draws * thinning)

    def warm_up(self, report: Callable[[float], None]) -> float:
        """Tunes the leapfrog steps and the proposal, and returns the lower acceptance rate.

        Raises `Declined` if the most steps are seldom accepted or, with sites, the proposals.
        """
        tuning = self.tuning
        windows = np.ceil(_WARM_UP * (LANES / self.chains) ** 0.6).astype(int).tolist()
        for turn, window in enumerate(windows):
            while True:
                points, _, accepted = self.advance(window, 1, report)
                of_points, of_noise = accepted.mean(axis=1)
                if of_noise > _GOOD_ACCEPTANCE:
                    break
                if tuning.steps == _MOST_STEPS:
                    raise Declined("the posterior was too far from normal")
                tuning.steps = min(_MOST_STEPS, _steps_for(tuning.steps, of_noise))
            if not turn:
                continue
            if of_points < _POOR_ACCEPTANCE and not isinstance(self._target.form, Split):
                raise Declined("its approximation did not follow the hyperparameters")
            if of_points > _GOOD_ACCEPTANCE:
                break
            visited = points[..., window // 4 :].reshape(len(points), -1).T
            even = np.full(len(visited), 1 / len(visited))
            tuning.proposal = tuning.proposal.refitted(visited, even).widened(1.1)
            if of_points > _FAIR_ACCEPTANCE:
                break
            spread = np.linalg.qr(visited - even @ visited, mode="r").T
            tuning.walk = 1.7 * spread / np.sqrt(visited.size)
        tuning.walk = tuning.walk if of_points < _FAIR_ACCEPTANCE else None
        return max(0.01, float(min(of_points, of_noise)))
