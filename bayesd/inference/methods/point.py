"""Point estimates: the posterior's mode (`map`) and the likelihood's (`mle`).

Both are modes in the parameters' own units, so no Jacobian enters, but for that of a Cox baseline.
The stored draws are a normal approximation around the estimate, which lets every other route work.
"""

from dataclasses import replace

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.checks import convergence
from bayesd.inference.graph import algebra
from bayesd.inference.graph.nodes import parameters_of
from bayesd.inference.methods.approximation import approximate
from bayesd.inference.methods.refusals import (
    refusal,
    require_continuous,
    require_known_values,
    require_small,
)
from bayesd.inference.model.coordinates import Space
from bayesd.inference.model.model import Model
from bayesd.inference.model.posterior import Posterior
from bayesd.inference.model.target import Target
from bayesd.inference.optimise import optimum
from bayesd.inference.optimise.annealing import anneal
from bayesd.inference.optimise.mode_search import ModeSearch
from bayesd.inference.optimise.newton import Mode
from bayesd.inference.run import Run, Trace
from bayesd.schemas.errors import listing
from bayesd.schemas.fit import Sampling
from bayesd.schemas.methods import Details, PointEstimate
from bayesd.schemas.results import Caution

WITHOUT_PRIORS = ("mle", "bootstrap")
_STEP = 1e-4
"""The step, in sds, of the differences that carry a standard error to a parameter's own units."""
# Another peak within this much of the highest, in log density, is a rival.
_RIVAL = 2


class Objective(Target):
    """The log posterior density or the log likelihood, over free coordinates with no Jacobian."""

    def __init__(self, model: Model, *, with_priors: bool) -> None:
        super().__init__(model)
        terms = [model.log_joint if with_priors else model.log_likelihood()]
        # In their own units, some of these are nearly always highest at zero, with no peak.
        for own in model.baselines if with_priors else ():
            terms.append(algebra.total(algebra.apply("log", own.node)))
        [self.node] = self.space.of_point([algebra.add(terms)])


def check(model: Model, sampling: Sampling) -> None:
    """Raises `InputError` for a model that cannot be optimised.

    That is one with a discrete parameter, unknown true values or too many dimensions or, under
    `mle`, with a parameter that the likelihood does not use.
    """
    require_known_values(model, sampling.method)
    require_continuous(model, sampling.method)
    if sampling.method in WITHOUT_PRIORS:
        laws = [node for each in model.observations.values() for node in each.law.nodes]
        used = parameters_of(*laws, *model.potentials)
        if unused := [name for name in model.variables if name not in used]:
            hierarchical = any(model.variables[name].parents for name in used)
            raise refusal(
                sampling.method,
                f"it ignores the priors, and the likelihood does not depend on {listing(unused)}",
                f"Use the method '{'empirical_bayes' if hierarchical else 'auto'}'.",
            )
    require_small(model, sampling.method)


def sample(run: Run) -> Trace:
    """Returns the trace that `maximise` gives."""
    return maximise(run)[0]


def maximise(run: Run) -> tuple[Trace, Space, optimum.Optimum]:
    """Finds the maximum, and returns its estimates with normal draws around it, and where it lies.

    Where there is no peak, every draw is the point at which the search stopped, and the trace has a
    fault. Raises `FitError` if the search finds nothing.
    """
    model, sampling = run.model, run.sampling
    target = Objective(model, with_priors=sampling.method == "map")
    found = optimum.search(run, target)
    annealed = sampling.optimizer == "annealing"
    modes = found.modes + (anneal(run, target) if annealed else [])
    best = optimum.polish(optimum.watched(run, found.target), optimum.highest(modes))
    mode, space, peaked = best.mode, target.space, best.kind != "edge"
    noise = _balanced(sampling.chains * sampling.draws, target.dimension, run.rng) * peaked
    values = space.constrain(mode.point + noise @ mode.factor.T)
    what = "posterior density" if sampling.method == "map" else "likelihood"
    how = "Simulated annealing and then " * annealed + "Newton's method"
    reason = f"{how} sought the maximum of the {what}, in the parameters' own units."
    if sampling.method == "map" and model.baselines:
        reason += f" For {listing(own.name for own in model.baselines)}, those are log ratios."
    run.plan.taken(sampling.method, reason, dimension=target.dimension)
    trace = Trace(
        sampling.method,
        model,
        Posterior.from_values(model, values, sampling.chains),
        independent=True,
        holds_fixed=not peaked,
        details=Details(estimates=estimates(model, space, mode, peaked), maximum=mode.log_density),
    )
    caveat = " It lies on a kink, so the standard errors are rough." * (best.kind == "non_smooth")
    trace.notes.append(
        approximate(
            f"These are point estimates, at the maximum of the {what}. The draws and intervals "
            f"come from its curvature there, not from the posterior.{caveat}"
        )
    )
    if not peaked:
        remedy = "Use the method 'auto' with proper priors, which needs no peak."
        trace.faults.append(optimum.no_peak(space, best, remedy))
    elif not found.complete and not annealed:
        trace.faults.append(_unfinished())
    else:
        trace.notes += _rivals(target, modes, mode)
    return trace, space, best


def estimates(model: Model, space: Space, mode: Mode, peaked: bool) -> dict[str, PointEstimate]:
    """Returns the parameters and derived values at a mode, by element.

    If it is `peaked`, they have standard errors by the delta method.
    """
    steps = _STEP * mode.factor.T
    points = mode.point + np.concatenate([np.zeros((1, space.dimension)), steps, -steps])
    around = Posterior.from_values(model, space.constrain(points), 1)
    forward, backward = np.split(around.pooled[:, 1:], 2, axis=1)
    errors = np.linalg.norm(forward - backward, axis=1) / (2 * _STEP)
    return {
        around.names[place]: PointEstimate(
            estimate=around.pooled[place, 0], se=errors[place] if peaked else None
        )
        for place in around.select([])
    }


def _balanced(count: int, dimension: int, rng: np.random.Generator) -> Array:
    """Normal noise in mirrored pairs, so that the draws are centred on the estimate exactly."""
    half = rng.standard_normal((count // 2, dimension))
    if len(half) > 2 * dimension:
        half = np.linalg.solve(np.linalg.cholesky(2 * half.T @ half / (count - 1)), half.T).T
    return rng.permutation(np.concatenate([half, -half, np.zeros((count % 2, dimension))]))


def _rivals(target: Target, modes: list[Mode], best: Mode) -> list[Caution]:
    rivals = [
        mode
        for mode in modes
        if mode.settled
        and mode.log_density > best.log_density - _RIVAL
        and best.squared_distances(mode.point[None])[0] > 4
    ]
    if not rivals:
        return []
    names = ModeSearch(target, [replace(best, settled=True), *rivals], complete=True).differing()
    message = (
        f"Other peaks, which differ in {listing(names)}, are nearly as high. The estimates and "
        "standard errors describe the highest alone."
    )
    return [convergence.multimodal(names).model_copy(update={"message": message})]


def _unfinished() -> Caution:
    return Caution(
        code="multimodal",
        message="The search kept on finding new peaks, so this one may not be the highest.",
        remedy='Add "optimizer": "annealing".',
    )
