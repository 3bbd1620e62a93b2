"""The No-U-Turn sampler (Hoffman and Gelman 2014), for any model.

This file chooses the coordinates and the tuning, and tries again when a check fails. PyMC and
nutpie do the sampling.
"""

from dataclasses import replace

import numpy as np

from inference.arrays import Array, Values
from inference.methods import convergence
from inference.methods.run import Run, Trace, evenly, thinned_stats
from inference.methods.survey import Survey, affordable_survey
from inference.methods.target import Target, initial_values
from inference.model.algebra import apply, diagonal, reduce
from inference.model.evaluator import Program
from inference.model.graph import constant
from inference.model.model import Model
from inference.model.space import Space, location_and_scale
from inference.posterior import Posterior
from schemas.errors import listing

# The low-rank mass matrix undoes correlations, but its cost soars with the dimension.
_LOW_RANK_DIMENSIONS = 80
_TUNE = {"diag": 400, "low_rank": 500}
_PILOT = (120, 60)
_STRICTER = (0.95, 0.99)
_MOST_ATTEMPTS = 4
_MOST_THINNING = 16
# No further attempt starts if it would take more nanoseconds than this, by the model's own count.
_EFFORT = 2e11
_MOST_VALUES = 100_000_000


def _target(model: Model, degrees: Values) -> Target:
    nodes = {name: constant(degree) for name, degree in degrees.items()}
    return Target(model, Space(model.variables.values(), model.table, nodes))


def _degrees(model: Model, values: Values) -> dict[str, Array]:
    """How far to non-centre each group effect: the share of its prior variance that the data leave."""
    degrees = {}
    for name, variable in model.variables.items():
        if found := location_and_scale(variable):
            location, scale = found
            if variable.prior.event:
                scale = diagonal(scale)
            value = (
                apply("log", variable.node) if variable.prior.name == "LogNormal" else variable.node
            )
            outputs = [apply("/", apply("-", value, location), scale), reduce("sum", scale)]
            standard, sizes = (each[0] for each in Program(outputs, model.table)(values))
            # The neck of the funnel is where the scale is small, so those draws decide.
            narrow = standard[np.broadcast_to(sizes <= np.quantile(sizes, 0.3), len(standard))]
            share = np.nan_to_num(narrow.var(axis=0), nan=1)
            degrees[name] = np.where(share > 0.6, 1, share)
    return degrees


def sample(run: Run, found: Survey | None = None) -> Trace:
    run.monitor.expect_long()
    from inference.methods.pymc import compound, hamiltonian

    model, sampling = run.model, run.sampling
    grouped = {n: v.node for n, v in model.variables.items() if location_and_scale(v)}
    target = _target(model, {name: np.full(node.shape, 0.5) for name, node in grouped.items()})
    discrete = target.space.discrete.any()
    draw = compound.draw if discrete else hamiltonian.draw
    found = found or affordable_survey(
        _target(model, {n: np.ones(v.shape) for n, v in grouped.items()}) if grouped else target,
        run.rng,
    )
    init = initial_values(model, sampling.init)
    starts = target.starts(8 * run.chains, run.rng, init)
    tuning = hamiltonian.Tuning(
        0,
        run.draws,
        sampling.target_accept or 0.8,
        "low_rank" if target.dimension <= _LOW_RANK_DIMENSIONS else "diag",
    )
    tuning = replace(
        tuning,
        tune=(1000 if discrete else _TUNE[tuning.adaptation])
        if sampling.tune is None
        else sampling.tune,
    )
    run.plan.append(
        "PyMC sampled the discrete parameters by Gibbs or Metropolis steps, and the rest by NUTS."
        if discrete
        else f"NUTS sampled {target.dimension:,} dimensions, with a "
        f"{'low-rank' if tuning.adaptation == 'low_rank' else 'diagonal'} mass matrix."
    )

    def recentred(points: Array) -> tuple[Target, Array]:
        """The target in the coordinates that these draws suggest, and some of them as starts."""
        values = target.space.constrain(
            points[:, evenly(points.shape[1], min(points.shape[1], 100))].reshape(
                -1, target.dimension
            )
        )
        better = _target(model, _degrees(model, values))
        return better, run.rng.permutation(better.space.unconstrain(values))[: len(starts)]

    if grouped and not discrete:
        pilot = hamiltonian.Tuning(*_PILOT, target_accept=0.8, adaptation="diag")
        target, starts = recentred(draw(run, target, starts, pilot, "tuning")[0])
        run.plan.append(f"A pilot run set how far to non-centre each entry of {listing(grouped)}.")

    for attempt in range(1, _MOST_ATTEMPTS + 1):
        points, stats = draw(run, target, starts, tuning, "sampling")
        kept = evenly(tuning.draws, run.draws)
        values = target.space.constrain(points[:, kept].reshape(-1, target.dimension))
        trace = Trace(
            "nuts",
            model,
            Posterior.from_values(model, values, run.chains),
            thinned_stats(stats, run.chains, kept),
        )
        if "acceptance_rate" in stats:
            trace.acceptance_rates = {"all": stats["acceptance_rate"].mean(axis=1)}
        if found:
            trace.faults += found.impropriety() + found.missed_by(
                trace.posterior, mixed=not trace.failed_checks
            )
        codes = {failure.code for failure in trace.failures}
        if (
            not codes
            or codes & {"multimodal", "improper", "not_finite"}
            or attempt == _MOST_ATTEMPTS
        ):
            break
        stricter = next((rate for rate in _STRICTER if rate > tuning.target_accept), None)
        if "divergences" in codes and sampling.target_accept is None and stricter:
            retry = replace(
                tuning,
                target_accept=stricter,
                tune=tuning.tune if sampling.tune is not None else 1000,
            )
            story = f"Some transitions diverged, so it ran again with target_accept {stricter}."
        elif "divergences" not in codes and tuning.draws < _MOST_THINNING * run.draws:
            retry = replace(
                tuning,
                draws=run.draws * _thinning(trace, tuning.draws // run.draws),
                tune=tuning.tune if sampling.tune is not None else 1000,
            )
            story = f"The chains mixed slowly, so it ran again and kept 1 draw in {retry.draws // run.draws}."
        else:
            break
        steps = np.mean(stats.get("n_steps", 1)) * run.chains * (retry.tune + retry.draws)
        if (
            steps * (3 * target.cost + 1000) > _EFFORT
            or run.chains * retry.draws * target.dimension > _MOST_VALUES
        ):
            run.plan.append("The checks failed, and a longer run would have cost too much.")
            break
        run.plan.append(story)
        tuning = retry
        if grouped:
            target, starts = recentred(points)
    return trace


def _thinning(trace: Trace, before: int) -> int:
    """Enough for twice the effective draws that are required."""
    found, required = convergence.judged_mixing(trace.model, trace.posterior)
    least = np.nan_to_num(np.minimum(found.ess_bulk, found.ess_tail)[required], nan=1).min()
    return int(min(_MOST_THINNING, before * max(2, np.ceil(2.5 * convergence.LEAST_ESS / least))))
