"""What the methods share that do not draw from the exact posterior."""

import numpy as np

from bayesd.inference.arrays import Array, Values
from bayesd.inference.checks import convergence
from bayesd.inference.model.model import Model
from bayesd.inference.model.posterior import Posterior
from bayesd.inference.model.target import Target
from bayesd.inference.optimise.mode_search import ModeSearch
from bayesd.inference.run import Run, Trace
from bayesd.inference.samplers.adaptive_importance import Weighted
from bayesd.inference.statistics import psis
from bayesd.schemas.errors import listing
from bayesd.schemas.results import Caution

GREATEST_K = 0.7
# Weights as even as this have no tail to speak of, whatever shape is fitted to it.
_EVEN = 0.95
# How far the weights may move a mean, in sds, and by what factor they may change an sd.
_MOST_SHIFT, _MOST_STRETCH = 0.3, 1.25


def approximate(message: str, names: list[str] | None = None) -> Caution:
    """Returns the warning that the draws are not from the exact posterior, with this message."""
    return Caution(
        code="approximation",
        message=message,
        parameters=(names or [])[: convergence.MOST_NAMED],
        remedy="The method 'auto' draws from the exact posterior.",
    )


def has_heavy_tail(weighted: Weighted) -> bool:
    """Whether importance weights fail PSIS's test of Pareto k, and are uneven enough to matter."""
    return not weighted.efficiency > _EVEN and not weighted.pareto_k < GREATEST_K


def about_k(weighted: Weighted) -> str:
    """Returns a sentence on the weights' Pareto k, after a space; empty if they have none."""
    if not np.isfinite(k := weighted.pareto_k):
        return ""
    moot = k >= GREATEST_K and not has_heavy_tail(weighted)
    return f" The Pareto k is {k:.2f}{', but the weights are too even for it to matter' * moot}."


def heavy_weights(k: float) -> Caution:
    """Returns the fault that an approximation's importance weights have this high a Pareto k."""
    return Caution(
        code="pareto_k",
        message="The approximation misses part of the posterior: its importance weights have a "
        f"Pareto k of {k:.2f}, which should be below {GREATEST_K}.",
        remedy="Use the method 'auto'.",
    )


def draw_normal(
    run: Run, target: Target, centre: Array, factor: Array
) -> tuple[dict[str, Array], Array]:
    """Draws from a normal in a target's coordinates. Returns the values and their log weights.

    The factor times its transpose is the covariance; a vector stands for a diagonal factor.
    Variables that the target integrates out are drawn too.
    """
    noise = run.rng.standard_normal((run.chains * run.draws, target.dimension))
    points = centre + (noise @ factor.T if factor.ndim == 2 else noise * factor)
    parts = []
    for start in range(0, len(points), target.batch):
        run.monitor.report("sampling", start / len(points))
        parts.append(target.weigh(points[start : start + target.batch], run.rng))
    names = parts[0][1].keys() & target.model.variables.keys()
    drawn = {name: np.concatenate([part[1][name] for part in parts]) for name in names}
    density = np.concatenate([part[0] for part in parts])
    return target.space.constrain(points) | drawn, density + np.square(noise).sum(axis=1) / 2


def judged(
    run: Run, method: str, words: str, values: Values, log_weights: Array, found: ModeSearch | None
) -> Trace:
    """Returns an approximation's draws, with faults if the weights show it to be poor.

    The draws are not reweighted. `words` name the approximation in its warning. A second mode or an
    impropriety that `found` shows is a fault too.
    """
    posterior = Posterior.from_values(run.model, values, run.chains)
    weighted = Weighted(np.empty((len(log_weights), 0)), log_weights)
    k = weighted.pareto_k
    note = approximate(
        f"The draws are from {words}, not from the posterior itself.{about_k(weighted)}"
    )
    trace = Trace(method, run.model, posterior, independent=True, pareto_k=k, notes=[note])
    if has_heavy_tail(weighted):
        trace.faults.append(heavy_weights(k))
    else:
        trace.faults += _distortion(run.model, posterior, log_weights)
    if found and found.target.dimension:
        several = found.shares[1:].sum() > 0.01
        trace.faults += [convergence.multimodal(found.differing())] * bool(several)
        trace.faults += found.impropriety()
    return trace


def _distortion(model: Model, posterior: Posterior, log_weights: Array) -> list[Caution]:
    """A fault if the weights would move a mean or an sd too far.

    A small k says only that weights could mend the draws; an approximation that is too wide has it
    too.
    """
    weights = psis.smooth(log_weights[None])[0][0]
    places = np.r_[tuple(posterior.slices[name] for name in model.variables)]
    standard = posterior.pooled[places]
    standard -= standard.mean(axis=1, keepdims=True)
    standard /= standard.std(axis=1, keepdims=True)
    shift = standard @ weights
    stretch = np.sqrt(np.square(standard) @ weights - shift**2)
    badness = np.maximum(
        np.abs(shift) / _MOST_SHIFT, np.abs(np.log(stretch) / np.log(_MOST_STRETCH))
    )
    if not (badness > 1).any():
        return []
    order = np.argsort(-np.nan_to_num(badness))[: np.count_nonzero(badness > 1)]
    names, worst = [posterior.names[place] for place in places[order]], order[0]
    return [
        Caution(
            code="poor_approximation",
            message=f"The approximation is off in {listing(names)}: the posterior's mean of "
            f"{names[0]} is about {abs(shift[worst]):.1f} sds away, and its sd "
            f"{stretch[worst]:.2f} times as large.",
            parameters=names[: convergence.MOST_NAMED],
            remedy="Use the method 'auto'.",
        )
    ]
