"""Warms the chains up, and runs them until their draws pass the checks or the budget is spent."""

from functools import partial

import numpy as np

from bayesd.inference import costs
from bayesd.inference.arrays import Array
from bayesd.inference.attempt import Attempt
from bayesd.inference.checks import convergence
from bayesd.inference.model.compiled import CompiledTarget
from bayesd.inference.model.target import Declined, Target
from bayesd.inference.run import Trace
from bayesd.inference.samplers.hamiltonian import jumps
from bayesd.inference.samplers.hamiltonian.centring import Centring
from bayesd.inference.samplers.hamiltonian.chains import CHAINS, Stretch
from bayesd.inference.samplers.hamiltonian.scouting import require_propriety, scout
from bayesd.inference.samplers.hamiltonian.warm_up import WINDOWS, WarmUp
from bayesd.inference.statistics.mixing import mixing

_TARGET_ACCEPT = 0.8
_MOST_ROUNDS, _MOST_THINNING, _MOST_EXTRA_WINDOWS = 10, 128, 3
# Chains that are cheap beside the rest of a fit are thinned from the start, up to this.
_CHEAP_THINNING = 6
# A first run that must be this many times longer has had too poor a warm-up.
_ADAPT_AGAIN = 8
_SCREENED = 12
# A cheap run is lengthened toward this, as most of a small fit's time is fixed.
_AMPLE_ESS = 3000
# Chains that have not met by this thinning are taken to be in modes of their own.
_PATIENT_THINNING = 4
_HOPELESS = {"multimodal", "improper", "not_finite"}


def sample(attempt: Attempt, target: Target) -> Trace:
    """Returns draws of a fully non-centred target, even if they fail a check.

    Raises `Declined` if the density cannot be compiled or has no finite point, and `Improper`.
    """
    run = attempt.run
    run.monitor.report("compiling", 0)
    centring = Centring(target)
    compiled = CompiledTarget(target, centring.density)
    starts, findings = scout(attempt, compiled)
    _require_agreement(target, compiled, starts)
    warm_up = WarmUp(centring, starts, run.sampling.target_accept or _TARGET_ACCEPT, run.rng)
    require_propriety(compiled, warm_up.points[0], warm_up.dynamics.metric.scales, run.rng)
    sampler = _Sampler(attempt, warm_up)
    for left in reversed(range(_MOST_ROUNDS)):
        # The full checks cost more than a longer run of the few coordinates that would fail them.
        apart = sampler.separate_modes()
        longer = 1 if apart or not left else sampler.screen()
        if left and (apart or longer > 1) and sampler.add_jumps():
            continue
        if longer > 1 and sampler.lengthen(longer):
            continue
        trace = sampler.trace(target)
        trace.faults += [convergence.multimodal(apart)] if apart else []
        trace.hold_to(findings)
        codes = {failure.code for failure in trace.failures}
        if not codes or not left or codes & _HOPELESS:
            break
        longer = convergence.lengthening(trace.model, trace.posterior)
        if not sampler.lengthen(min(longer, 3), again="divergences" in codes):
            trace.account += " The checks failed, and a longer run would have cost too much."
            break
    return trace


class _Sampler:
    """Chains that have been warmed up, and their draws so far."""

    def __init__(self, attempt: Attempt, warm_up: WarmUp) -> None:
        self._attempt, self._warm_up, self._chains = attempt, warm_up, warm_up.chains
        self._each, self._retunings = -(-attempt.draws // CHAINS), 0
        self._gaps: dict[int, float] = {}
        tune = attempt.run.sampling.tune
        share = 1 if tune is None else tune / sum(WINDOWS)
        windows = [max(4, round(own * share)) for own in WINDOWS]
        for done, window in enumerate(windows):
            # Early windows take more steps than later ones will, and most runs are thinned.
            steps = np.clip(warm_up.dynamics.steps, 4, 12)
            transitions = 3 * self._each + sum(windows[done:])
            self._expect(transitions * steps * self._chains.cost(warm_up.dynamics))
            warm_up.window(window, partial(self._report_tuning, done / len(windows)))
        for _ in range(_MOST_EXTRA_WINDOWS):
            if warm_up.is_cramped:
                warm_up.window(windows[-1], partial(self._report_tuning, 1))
        warm_up.finish(partial(self._report_tuning, 1))
        spare = costs.CHEAP_CHAINS / (self._each * self._cost)
        self._start(int(np.clip(spare, 1, _CHEAP_THINNING)))

    @property
    def _cost(self) -> float:
        """Of one transition."""
        return self._warm_up.dynamics.steps * self._chains.cost(self._warm_up.dynamics)

    @property
    def _spent(self) -> float:
        """On the draws so far."""
        steps = self._stretch.statistics["n_steps"].sum(axis=1).max()
        return float(steps * self._chains.cost(self._warm_up.dynamics))

    def _report_tuning(self, fraction: float, _: float) -> None:
        self._attempt.run.monitor.report("tuning", fraction)

    def _expect(self, nanoseconds: float) -> None:
        if nanoseconds > costs.QUICK_CHAINS:
            self._attempt.run.monitor.expect_long()

    def _start(self, thinning: int) -> None:
        self._thinning = thinning
        self._stretch = self._run(self._warm_up.points, self._each)

    def _run(self, points: Array, count: int) -> Stretch:
        self._expect(count * self._thinning * self._cost / 2)
        run = partial(self._chains.run, dynamics=self._warm_up.dynamics, thinning=self._thinning)
        if not self._gaps:
            return run(points, count=count, report=self._attempt.report)
        draws: list[Stretch] = []
        for _ in range(count):
            points = jumps.jumped(self._chains.density, points, self._gaps, self._attempt.run.rng)
            draws.append(run(points, count=1, report=lambda _: None))
            points = draws[-1].points[:, -1]
            self._attempt.report(len(draws) / count)
        return Stretch.followed_by(*draws)

    def add_jumps(self) -> bool:
        """Starts again with jumps, if a slow coordinate has two modes. Returns whether one has."""
        run, points = self._attempt.run, self._stretch.points
        slowest = [own for own in _slowest(points).tolist() if own not in self._gaps]
        pooled = points.reshape(-1, points.shape[2])
        if not (found := jumps.useful_gaps(self._chains.density, pooled, slowest, run.rng)):
            return False
        self._gaps |= found
        run.plan.repeated("hamiltonian", "An entry had two modes, so the chains jump between them.")
        self._stretch = self._run(points[:, -1], self._each)
        return True

    def screen(self) -> int:
        """How many times longer the slowest few coordinates call for the run to be."""
        points = self._joined(self._stretch.points)
        slowest = points[..., _slowest(points)] if points.shape[2] > 2 * _SCREENED else points
        found = mixing(np.ascontiguousarray(slowest.transpose(2, 0, 1)))
        least = np.nan_to_num(np.minimum(found.ess_bulk, found.ess_tail), nan=1).min()
        if least >= convergence.LEAST_ESS and (found.r_hat < convergence.GREATEST_R_HAT).all():
            if self._has_drifted:
                return 2
            return int(min(_AMPLE_ESS / least, costs.CHEAP_LENGTHENING / self._spent, 4))
        return int(max(2, np.ceil(2 * convergence.LEAST_ESS / least)))

    def separate_modes(self) -> list[str]:
        """The variables in which the chains each mix well, but in different places."""
        accepted = self._stretch.statistics["acceptance_rate"].mean() / self._thinning
        if self._thinning < _PATIENT_THINNING or accepted < _TARGET_ACCEPT / 2:
            return []
        space = self._warm_up.centring.space
        quarters = self._stretch.points[:, : self._each // 4 * 4].reshape(
            CHAINS, 4, -1, space.dimension
        )
        means = quarters.mean(axis=2)
        within = np.median(quarters[:, :, ::5].std(axis=2), axis=(0, 1))
        wander = np.ptp(means, axis=1).max(axis=0)
        return space.owners(
            (np.ptp(means.mean(axis=1), axis=0) > 4 * within) & (wander < 1.5 * within)
        )

    @property
    def _has_drifted(self) -> bool:
        return convergence.has_drifted(self._stretch.statistics["lp"][None])

    def lengthen(self, longer: int, *, again: bool = False) -> bool:
        """Makes the chains about that many times longer, and returns false if that costs too much.

        If need be, or if asked `again`, the draws so far serve only to tune them anew.
        """
        old, run = self._stretch, self._attempt.run
        is_poor = longer >= _ADAPT_AGAIN and not self._retunings
        room = min(_MOST_THINNING / self._thinning, costs.LONGER_HAMILTONIAN_RUN / self._spent)
        is_hopeless = self._retunings > 1 if again else longer > 4 * room and not is_poor
        longer = int(min(longer, 4, room))
        if longer < 2 or is_hopeless:
            return False
        if again or is_poor or self._has_drifted:
            self._retunings += 1
            run.plan.repeated("hamiltonian", "The chains mixed poorly, so they were tuned again.")
            self._warm_up.adapt(old)
            self._warm_up.finish(partial(self._report_tuning, 1))
            self._start(self._thinning * (longer // 2))
            return True
        self._thinning *= longer
        kept = np.arange(self._each - 1, longer - 2, -longer)[::-1]
        old = self._stretch = old.thinned(kept)
        self._stretch = old.followed_by(self._run(old.points[:, -1], self._each - len(kept)))
        return True

    def _joined(self, by_chain: Array) -> Array:
        """The chains laid end to end, and cut into as many as were asked for.

        R-hat on those compares groups of chains: it is a nested R-hat (Margossian et al. 2024).
        """
        rest = by_chain.shape[2:]
        kept = by_chain.reshape(-1, *rest)[: self._attempt.draws]
        return kept.reshape(self._attempt.run.chains, -1, *rest)

    def trace(self, target: Target) -> Trace:
        """Returns the draws so far."""
        space, dynamics = self._warm_up.centring.space, self._warm_up.dynamics
        values = space.constrain(self._joined(self._stretch.points).reshape(-1, space.dimension))
        values |= target.draw_hidden(values, self._attempt.run.rng)
        trace = self._attempt.trace("hamiltonian", values)
        found = {name: self._joined(own) for name, own in self._stretch.statistics.items()}
        rates, refined = (
            found.pop(name) / self._thinning for name in ("acceptance_rate", "refined")
        )
        trace.stats = found | {"acceptance_rate": rates, "diverging": found["diverging"] > 0}
        trace.acceptance_rates = {"all": rates.mean(axis=1)}
        trace.figures = {
            "dimension": space.dimension,
            "metric_rank": len(dynamics.metric.stretches),
            "step_size": dynamics.step_size,
            "leapfrog_steps": found["n_steps"].mean() / self._thinning,
            "refined_share": refined.mean(),
            "acceptance_rate": rates.mean(),
            "thinning": self._thinning,
        }
        return trace


def _slowest(points: Array) -> Array:
    """The coordinates in whose mean or spread the halves of the chains differ most."""
    chains, count, dimension = points.shape
    halves = points[:, : count // 2 * 2].reshape(2 * chains, -1, dimension)
    means = halves.mean(axis=1)
    spreads = np.array([np.abs(half - means.mean(axis=0)).mean(axis=0) for half in halves])
    gaps = (own.std(axis=0) / spreads.mean(axis=0) for own in (means, spreads))
    return np.unique([np.argsort(-own)[:_SCREENED] for own in gaps])


def _require_agreement(plain: Target, compiled: Target, points: Array) -> None:
    """Holds the machine code to NumPy's evaluation of the same density."""
    if not np.isclose(compiled(points), plain(points), rtol=1e-7, atol=1e-4).mean() > 0.7:
        raise Declined("its compiled density did not agree with the model's own")
