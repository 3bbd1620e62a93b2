"""PyMC's SMC kernel, which tempers, weighs and resamples, with moves that need no compiling.

PyMC's own moves call a compiled density once for each particle. These evaluate all at once.
"""

from typing import Self, override

import numpy as np
import pymc as pm
from pymc.smc.kernels import SMC_KERNEL

from bayesd.inference.arrays import Array
from bayesd.inference.model.target import Declined, Target
from bayesd.inference.run import Run
from bayesd.inference.samplers.bridge import covering
from bayesd.inference.samplers.proposals import Proposal

_MOST_STAGES = 500
_MOST_MOVES = 60
# The share of particles that may still be where resampling has left them.
_LEFT_BEHIND, _LEFT_BEHIND_AT_LAST = 0.05, 0.005


class Particles(SMC_KERNEL):  # type: ignore[misc]
    """One population of SMC particles, which starts as draws of the prior.

    Making one raises `Declined` if none of them gives the data any density.
    """

    tempered_posterior: Array
    prior_logp: Array
    likelihood_logp: Array

    def __init__(self, run: Run, target: Target, prior: Target) -> None:
        with pm.Model() as stand_in:
            pm.Normal("unused")
        seed = run.rng.integers(2**62)
        super().__init__(run.draws, None, stand_in, seed, compile_kwargs={"mode": "FAST_COMPILE"})
        self._run, self._target, self._prior = run, target, prior
        self._power, self._step = 0.0, 2.38 / np.sqrt(target.dimension)
        self.rate = 0.0
        """The acceptance rate of the independent proposals, in the last stage."""
        self.least_variance = 0.0
        """The log evidence's variance, if the moves left the particles independent."""
        points = target.prior_points(run.draws, self.rng)
        self.prior_logp, self.likelihood_logp = self._densities(points)
        if not np.isfinite(self.likelihood_logp).any():
            raise Declined("no draw of the prior gave the data any density")
        self.tempered_posterior = points

    @override
    def sample_stats(self) -> dict[str, float]:
        return {"beta": self._power, "log_marginal_likelihood": self.log_marginal_likelihood}

    @override
    def sample_settings(self) -> dict[str, float]:
        return {"threshold": self.threshold}

    def _densities(self, points: Array) -> tuple[Array, Array]:
        prior = self._prior(points)
        return prior, np.where(prior > -np.inf, self._target(points) - prior, -np.inf)

    def temper(self, chain: int) -> Self:
        """Takes the particles to the posterior, stage by stage, and returns itself.

        `chain` serves only to report progress. Raises `Declined` if it takes too many stages.
        """
        while self._power < 1:
            if self.iteration == _MOST_STAGES:
                raise Declined(f"{_MOST_STAGES} stages did not reach the posterior")
            self._run.monitor.report("sampling", (chain + self._power) / self._run.chains)
            self._reweigh()
            self.resample()
            self.mutate()
        return self

    def _reweigh(self) -> None:
        """Increases the likelihood's power by one stage, and weighs the particles for it.

        PyMC finds a stage's power to within 1e-6, which under a vague prior is far too coarse. So
        it is asked what share to take of a stride that suits these particles.
        """
        log_likelihood = self.likelihood_logp
        finite = log_likelihood[np.isfinite(log_likelihood)]
        left = 1 - self._power
        stride = min(left, 50 / (finite.max() - np.median(finite) + 1e-300))
        self.beta, self.likelihood_logp = 0.0, stride * log_likelihood
        self.update_beta_and_weights()
        self.likelihood_logp = log_likelihood
        self.least_variance += np.square(self.weights).sum() - 1 / self.draws
        self._power = 1 if self.beta * stride >= left else self._power + self.beta * stride

    @override
    def mutate(self) -> None:
        """Moves each half by proposals fitted to the other, as its own would bias the evidence."""
        halves = np.array_split(np.arange(self.draws), 2)
        proposals = [covering(self.tempered_posterior[half]) for half in halves]
        for half, proposal in zip(halves, reversed(proposals), strict=True):
            self._move(half, proposal)

    def _move(self, chosen: Array, proposal: Proposal) -> None:
        # How much of its past each particle has shed: all at a jump, and a little at a step.
        renewed, rates = np.zeros(len(chosen)), []
        allowed = _LEFT_BEHIND if self._power < 1 else _LEFT_BEHIND_AT_LAST
        factor = proposal.factors[np.argmax(proposal.shares)]
        for _ in range(_MOST_MOVES):
            self._run.monitor.report("sampling", self._power)
            now, new = self.tempered_posterior[chosen], proposal.draw(len(chosen), self.rng)
            jumped = self._try(chosen, new, proposal.log_density(now) - proposal.log_density(new))
            rates.append(jumped.mean())
            renewed += jumped
            if rates[-1] < 0.5:
                steps = self._step * self.rng.standard_normal(now.shape) @ factor.T
                stepped = self._try(chosen, self.tempered_posterior[chosen] + steps, 0)
                renewed += stepped * self._step**2 / 4
                self._step *= np.exp(stepped.mean() - 0.3)
            if np.mean(renewed < 1) <= allowed:
                break
        self.rate = float(np.mean(rates))

    def _try(self, chosen: Array, points: Array, correction: Array | float) -> Array:
        prior, likelihood = self._densities(points)
        gain = prior - self.prior_logp[chosen] + correction
        gain += self._power * (likelihood - self.likelihood_logp[chosen])
        accepted: Array = gain > -self.rng.standard_exponential(len(chosen))
        moved = chosen[accepted]
        self.tempered_posterior[moved] = points[accepted]
        self.prior_logp[moved], self.likelihood_logp[moved] = prior[accepted], likelihood[accepted]
        return accepted
