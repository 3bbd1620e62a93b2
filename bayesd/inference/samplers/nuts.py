"""The No-U-Turn sampler (Hoffman and Gelman 2014), for any model.

This file chooses the coordinates and the tuning, and tries again when a check fails. PyMC and
nutpie do the sampling.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from bayesd.inference import costs
from bayesd.inference.arrays import Array
from bayesd.inference.checks import convergence
from bayesd.inference.model.coordinates import can_be_non_centred, non_centring, non_centring_shape
from bayesd.inference.model.model import Model
from bayesd.inference.model.posterior import Posterior
from bayesd.inference.model.target import Target, initial_values, non_centred_target
from bayesd.inference.optimise.mode_search import ModeSearch, affordable_search
from bayesd.inference.run import JUDGED_CHAINS, Finding, Run, Trace, evenly, thinned_stats
from bayesd.inference.samplers.tuning import Tuning
from bayesd.schemas.errors import InputError, listing
from bayesd.schemas.fit import Sampling

# The low-rank mass matrix undoes correlations, but its cost soars with the dimension.
_LOW_RANK_DIMENSIONS = 80
_TUNE = {"diag": 400, "low_rank": 500}
_LONG_TUNE = 1000
# One peak in a few dimensions, with no groups, is quickly learnt.
_BRIEF_TUNE, _FEW_DIMENSIONS = 200, 12
_STRICTER = (0.95, 0.99)
_MOST_RUNS = 4
_MOST_THINNING = 16
_MOST_VALUES = 100_000_000
_MOST_WARM_UP_VALUES, _STATISTICS = 250_000_000, 35


_PILOT = Tuning(tune=120, draws=60, target_accept=0.8, adaptation="diag")


def check(model: Model, sampling: Sampling) -> None:
    """Raises `InputError` if the warm-up that is asked for would not fit in memory.

    nutpie holds every step of its warm-up, with its statistics.
    """
    step = max(sampling.chains, JUDGED_CHAINS) * (model.size + _STATISTICS)
    if (sampling.tune or 0) > (most := max(_LONG_TUNE, _MOST_WARM_UP_VALUES // step)):
        message = f"For a model of this size, NUTS takes a 'tune' of at most {most:,}."
        raise InputError(message, ("sampling", "tune"))


def sample(run: Run, found: ModeSearch | None = None, findings: Sequence[Finding] = ()) -> Trace:
    """Samples the whole model, and returns the last run's draws even if they fail a check.

    The draws are held to `findings`, and to the search for modes `found`. If there is none, one is
    made where that is affordable. Raises `NeedsLongQueue` in a worker of quick jobs, and `FitError`
    if the sampler cannot start or go on.
    """
    check(run.model, run.sampling)
    run.monitor.expect_long()
    from bayesd.inference.samplers.pymc import compound, hamiltonian

    model = run.model
    halfway = {
        n: (np.full(non_centring_shape(v), 0.5), np.zeros(non_centring_shape(v)))
        for n, v in model.variables.items()
        if can_be_non_centred(v)
    }
    target = non_centred_target(model, halfway)
    discrete = target.space.discrete.any()
    draw = compound.draw if discrete else hamiltonian.draw
    found = found or affordable_search(non_centred_target(model) if halfway else target, run.rng)
    starts = target.starts(8 * run.chains, run.rng, initial_values(model, run.sampling.init))
    is_simple = bool(
        found and len(found.modes) == len(found.peaks) == 1 and not (halfway or findings)
    )
    tuning = _first_tuning(run, target, is_simple=is_simple)
    account = [_algorithm(target, tuning)]
    if halfway and not discrete:
        target, starts = _recentred(run, target, draw(run, target, starts, _PILOT, "tuning")[0])
        account.append(f"A pilot run set how far to non-centre each entry of {listing(halfway)}.")
    for left in reversed(range(_MOST_RUNS)):
        points, stats = draw(run, target, starts, tuning, "sampling")
        trace = _trace(run, target, points, stats)
        trace.hold_to([*findings, found] if found else findings)
        trace.figures = {
            "dimension": target.dimension,
            "target_accept": tuning.target_accept,
            "thinning": tuning.draws // run.draws,
        }
        if not left or not (retry := _next_tuning(run, tuning, trace)):
            break
        tuning, reason = retry
        if not _is_affordable(run, target, tuning, trace):
            account.append("The checks failed, and a longer run would have cost too much.")
            break
        run.plan.repeated("nuts", reason, **trace.figures)
        if halfway:
            target, starts = _recentred(run, target, points)
    trace.account = " ".join(account)
    return trace


def _algorithm(target: Target, tuning: Tuning) -> str:
    if target.space.discrete.any():
        return "It took Gibbs or Metropolis steps for discrete parameters, and NUTS for the rest."
    matrix = "low-rank" if tuning.adaptation == "low_rank" else "diagonal"
    return f"NUTS sampled {target.dimension:,} dimension(s), with a {matrix} mass matrix."


def _first_tuning(run: Run, target: Target, *, is_simple: bool) -> Tuning:
    low_rank = target.dimension <= _LOW_RANK_DIMENSIONS
    adaptation: Literal["diag", "low_rank"] = "low_rank" if low_rank else "diag"
    if target.space.discrete.any():
        tune = _LONG_TUNE
    else:
        is_brief = is_simple and target.dimension <= _FEW_DIMENSIONS
        tune = _BRIEF_TUNE if is_brief else _TUNE[adaptation]
    asked = run.sampling
    return Tuning(
        tune if asked.tune is None else asked.tune,
        run.draws,
        asked.target_accept or 0.8,
        adaptation,
    )


def _trace(run: Run, target: Target, points: Array, stats: dict[str, Array]) -> Trace:
    kept = evenly(points.shape[1], run.draws)
    values = target.space.constrain(points[:, kept].reshape(-1, target.dimension))
    posterior = Posterior.from_values(run.model, values, run.chains)
    rates = {"all": stats["acceptance_rate"].mean(axis=1)} if "acceptance_rate" in stats else {}
    return Trace(
        "nuts", run.model, posterior, thinned_stats(stats, run.chains, kept), acceptance_rates=rates
    )


def _next_tuning(run: Run, tuning: Tuning, trace: Trace) -> tuple[Tuning, str] | None:
    """The next run's tuning and the reason for it; None if the draws pass or no run would help."""
    codes = {failure.code for failure in trace.failures}
    if not codes or codes & {"multimodal", "improper", "not_finite"}:
        return None
    retry = replace(tuning, tune=_LONG_TUNE) if run.sampling.tune is None else tuning
    if "divergences" in codes:
        stricter = next((rate for rate in _STRICTER if rate > tuning.target_accept), None)
        if stricter is None or run.sampling.target_accept:
            return None
        reason = f"Some transitions diverged, so NUTS ran again with target_accept {stricter}."
        return replace(retry, target_accept=stricter), reason
    if (before := tuning.draws // run.draws) >= _MOST_THINNING:
        return None
    thinning = min(_MOST_THINNING, before * convergence.lengthening(trace.model, trace.posterior))
    return replace(
        retry, draws=run.draws * thinning
    ), "The chains mixed slowly, so NUTS ran longer."


def _is_affordable(run: Run, target: Target, tuning: Tuning, last: Trace) -> bool:
    steps = np.mean(last.stats.get("n_steps", 1)) * run.chains * (tuning.tune + tuning.draws)
    each = costs.NUTS_GRADIENT_EVALUATIONS * target.cost
    each += costs.COMPOUND_STEP if target.space.discrete.any() else costs.NUTS_STEP
    values = run.chains * tuning.draws * target.dimension
    return bool(steps * each <= costs.LONGER_NUTS_RUN and values <= _MOST_VALUES)


def _recentred(run: Run, target: Target, points: Array) -> tuple[Target, Array]:
    """The target in the coordinates that these draws suggest, and some of them as starts."""
    some = points[:, evenly(points.shape[1], min(points.shape[1], 100))]
    values = target.space.constrain(some.reshape(-1, target.dimension))
    better = non_centred_target(
        run.model, non_centring(run.model, run.model.variables.values(), values)
    )
    return better, run.rng.permutation(better.space.unconstrain(values))[: 8 * run.chains]
