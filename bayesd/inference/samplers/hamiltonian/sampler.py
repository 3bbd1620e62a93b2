"""Warms the chains up, and runs them until their draws pass the checks or the budget is spent."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from bayesd.inference import costs
from bayesd.inference.arrays import Array
from bayesd.inference.attempt import Attempt
from bayesd.inference.checks import convergence
from bayesd.inference.model.target import Declined, Target, initial_values
from bayesd.inference.run import Finding, Trace
from bayesd.inference.samplers.hamiltonian.centring import Centring
from bayesd.inference.samplers.hamiltonian.chains import CHAINS, Dynamics, Stretch
from bayesd.inference.samplers.hamiltonian.warm_up import WINDOWS, WarmUp

_TARGET_ACCEPT = 0.8
_MOST_RUNS, _MOST_THINNING = 6, 64
# A run that must be this many times longer has had too poor a warm-up.
_ADAPT_AGAIN = 4
_HOPELESS = {"multimodal", "improper", "not_finite"}


def sample(attempt: Attempt, target: Target, findings: Sequence[Finding]) -> Trace:
    """Returns draws of a fully non-centred target's model, even if they fail a check.

    Raises `Declined` if the density cannot be compiled, and `FitError` if it has no finite point.
    """
    run = attempt.run
    run.monitor.report("compiling", 0)
    centring = Centring(target.model)
    starts = target.starts(CHAINS, run.rng, initial_values(run.model, run.sampling.init))
    _require_agreement(target, centring, starts)
    warm_up = WarmUp(centring, starts, run.sampling.target_accept or _TARGET_ACCEPT, run.rng)
    each = -(-attempt.draws // CHAINS)
    windows = _windows(run.sampling.tune)
    for done, window in enumerate(windows):
        left = sum(windows[done:]) + each
        if _cost(warm_up, warm_up.dynamics) * left > costs.QUICK_JOB:
            run.monitor.expect_long()
        warm_up.window(window, lambda _, at=done: run.monitor.report("tuning", at / len(windows)))  # type: ignore[misc]
    dynamics = _finished(warm_up, attempt)
    thinning = 1
    stretch = warm_up.chains.run(warm_up.points, dynamics, each, attempt.report)
    for left in reversed(range(_MOST_RUNS)):
        trace = _trace(attempt, centring, stretch, dynamics, thinning)
        trace.hold_to(findings)
        codes = {failure.code for failure in trace.failures}
        has_drifted = convergence.has_drifted(stretch.statistics["lp"][None])
        if not left or codes & _HOPELESS or not (codes or has_drifted):
            break
        longer = min(convergence.lengthening(trace.model, trace.posterior), 8)
        longer = min(longer, _MOST_THINNING // thinning)
        steps = stretch.statistics["n_steps"].sum(axis=1).max()
        cost = longer * steps * warm_up.chains.cost(dynamics)
        if longer < 2 or cost > costs.LONGER_HAMILTONIAN_RUN:
            trace.account += " The checks failed, and a longer run would have cost too much."
            break
        if cost > costs.QUICK_JOB:
            run.monitor.expect_long()
        if has_drifted or "divergences" in codes or (thinning == 1 and longer >= _ADAPT_AGAIN):
            reason = "The chains mixed poorly, so they were tuned again."
            run.plan.repeated("hamiltonian", reason, **trace.figures)
            del trace
            warm_up.adapt(stretch)
            dynamics, thinning = _finished(warm_up, attempt), thinning * max(1, longer // 2)
            given = warm_up.points, dynamics, each, attempt.report
            stretch = warm_up.chains.run(*given, thinning=thinning)
        else:
            del trace
            stretch = _extended(warm_up, stretch, dynamics, thinning, longer, attempt.report)
            thinning *= longer
    return trace


def _windows(tune: int | None) -> list[int]:
    scale = 1 if tune is None else tune / sum(WINDOWS)
    return [max(4, round(scale * window)) for window in WINDOWS]


def _cost(warm_up: WarmUp, dynamics: Dynamics) -> float:
    return dynamics.steps * warm_up.chains.cost(dynamics)


def _finished(warm_up: WarmUp, attempt: Attempt) -> Dynamics:
    tuned = warm_up.finish(lambda _: attempt.run.monitor.report("tuning", 1))
    return replace(tuned, halvings=Dynamics.halvings)


def _require_agreement(target: Target, centring: Centring, points: Array) -> None:
    """Holds the machine code to NumPy's evaluation of the same density."""
    compiled, plain = centring.density(points)[0], target(points)
    if not np.isclose(compiled, plain, rtol=1e-7, atol=1e-4).mean() > 0.7:
        raise Declined("its compiled density did not agree with the model's own")


def _extended(
    warm_up: WarmUp,
    old: Stretch,
    dynamics: Dynamics,
    thinning: int,
    longer: int,
    report: Callable[[float], None],
) -> Stretch:
    """As many draws from chains that many times as long, of which the old run is the start."""
    count = old.points.shape[1]
    kept = np.arange(count - 1, longer - 2, -longer)[::-1]
    given = old.points[:, -1], dynamics, count - len(kept), report
    new = warm_up.chains.run(*given, thinning=thinning * longer)
    starts = np.append(0, kept[:-1] + 1)
    statistics = {
        name: np.hstack(
            [
                own[:, kept] if name in ("lp", "energy") else np.add.reduceat(own, starts, axis=1),
                new.statistics[name],
            ]
        )
        for name, own in old.statistics.items()
    }
    return Stretch(np.hstack([old.points[:, kept], new.points]), statistics, new.step_size)


def _trace(
    attempt: Attempt, centring: Centring, stretch: Stretch, dynamics: Dynamics, thinning: int
) -> Trace:
    """The chains are laid end to end, and cut into as many as were asked for.

    R-hat on those compares groups of chains: it is a nested R-hat (Margossian et al. 2024).
    """
    points = stretch.points.reshape(-1, stretch.points.shape[-1])[: attempt.draws]
    trace = attempt.trace("hamiltonian", centring.space.constrain(points))
    found = {
        name: own.ravel()[: attempt.draws].reshape(attempt.run.chains, -1)
        for name, own in stretch.statistics.items()
    }
    rates, refined = found["acceptance_rate"] / thinning, found.pop("refined")
    trace.stats = found | {"acceptance_rate": rates, "diverging": found["diverging"] > 0}
    trace.acceptance_rates = {"all": rates.mean(axis=1)}
    trace.figures = {
        "dimension": centring.density.dimension,
        "metric_rank": len(dynamics.metric.stretches),
        "step_size": dynamics.step_size,
        "leapfrog_steps": found["n_steps"].mean() / thinning,
        "refined_share": refined.mean() / thinning,
        "acceptance_rate": rates.mean(),
        "thinning": thinning,
    }
    return trace
