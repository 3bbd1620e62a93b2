"""Random-walk Metropolis (Metropolis et al. 1953), with all chains stepping at once.

Without a given scale, the walk is in unconstrained space, and `tune` adapts its covariance
(Haario, Saksman and Tamminen 2001) and its size. The kept draws come from a fixed proposal.
"""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from bayesd.inference import costs
from bayesd.inference.arrays import Array
from bayesd.inference.model.coordinates import Space
from bayesd.inference.model.distributions.domains import CORRELATION, SIMPLEX
from bayesd.inference.model.model import Model
from bayesd.inference.model.posterior import Posterior, element_names
from bayesd.inference.model.target import Target, initial_values, non_centred_target
from bayesd.inference.optimise.mode_search import ModeSearch, affordable_search
from bayesd.inference.run import Run, Trace
from bayesd.schemas.errors import InputError, did_you_mean, listing
from bayesd.schemas.fit import ProposalCovariance, Sampling

_LOC = ("sampling", "proposal_scale")
_TUNE = 1000
_SEGMENT = 50
# Beyond this many coordinates, a covariance cannot be learnt in the time, and costs too much.
_MOST_CORRELATED = 200


@dataclass
class Walk:
    """Chains of one target, where they now stand."""

    target: Target
    points: Array
    factor: Array
    """Turns standard steps into proposed ones: a matrix, or a vector for a diagonal one."""
    uniform: bool = False

    def advance(self, steps: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        """Moves every chain by so many steps.

        Returns the points, their log densities and whether each step was accepted. The first two
        axes of each are (steps, chains).
        """
        size = (steps, *self.points.shape)
        standard = (
            rng.uniform(-np.sqrt(3), np.sqrt(3), size)
            if self.uniform
            else rng.standard_normal(size)
        )
        moves = standard @ self.factor.T if self.factor.ndim == 2 else standard * self.factor
        if (whole := self.target.space.discrete).any():
            # Rounding up or down at random keeps even a small step able to move, and is symmetric.
            moves[..., whole] = np.floor(moves[..., whole] + rng.random(moves[..., whole].shape))
        thresholds = -rng.standard_exponential(size[:2])
        path, heights, accepted = np.empty(size), np.empty(size[:2]), np.empty(size[:2], dtype=bool)
        points, density = self.points, self.target(self.points)
        for step in range(steps):
            proposed = points + moves[step]
            proposed_density = self.target(proposed)
            accepted[step] = accept = thresholds[step] + density < proposed_density
            path[step] = points = np.where(accept[:, None], proposed, points)
            heights[step] = density = np.where(accept, proposed_density, density)
        self.points = points
        return path, heights, accepted


def expected_cost(model: Model, sampling: Sampling) -> float:
    """A first guess at a run's nanoseconds, from sizes alone."""
    steps = sampling.draws + (1000 if sampling.tune is None else sampling.tune)
    entries = sampling.chains * (model.rows + model.size)
    return steps * (costs.WALK_STEP + costs.WALK_ENTRY * entries)


def check(model: Model, sampling: Sampling) -> None:
    """Raises `InputError` if the request's `proposal_scale` does not suit the model."""
    if sampling.proposal_scale is not None:
        _given_factor(model, sampling)


def _given_factor(model: Model, sampling: Sampling) -> Array:
    for name, variable in model.variables.items():
        if variable.prior.support in (SIMPLEX, CORRELATION):
            message = (
                f"'{name}' cannot step in its own units, as its entries constrain one another."
            )
            raise InputError(f"{message} Leave out proposal_scale, and the step is adapted.", _LOC)
    owners = {e: n for n, v in model.variables.items() for e in element_names(n, v.node)}
    scale = sampling.proposal_scale
    # A uniform step of half-width h has the standard deviation h / sqrt(3).
    unit = 1 / np.sqrt(3) if sampling.proposal == "uniform" else 1
    if isinstance(scale, float):
        return np.full(len(owners), scale * unit)
    assert scale is not None
    keys = scale.vars if isinstance(scale, ProposalCovariance) else list(scale)
    for key in keys:
        if key not in owners and key not in model.variables:
            raise InputError(
                f"The model has no parameter '{key}'.{did_you_mean(key, model.variables)}", _LOC
            )
    named = set(keys)
    if left_out := [e for e, owner in owners.items() if not {e, owner} & named]:
        raise InputError(f"proposal_scale leaves out {listing(left_out)}.", _LOC)
    if not isinstance(scale, ProposalCovariance):
        return np.array([unit * (scale.get(e) or scale[owner]) for e, owner in owners.items()])
    order = [
        e for k in keys for e in ([k] if k in owners else element_names(k, model.variables[k].node))
    ]
    if {len(order), len(scale.cov), *map(len, scale.cov)} != {len(owners)}:
        raise InputError(
            f"'vars' must name each entry once, and 'cov' be {len(owners)} by {len(owners)}.", _LOC
        )
    places = [order.index(element) for element in owners]
    covariance = np.array(scale.cov)[np.ix_(places, places)]
    if not np.allclose(covariance, covariance.T, atol=0) or np.linalg.eigvalsh(covariance)[0] <= 0:
        raise InputError("'cov' must be symmetric and positive definite.", _LOC)
    return np.asarray(np.linalg.cholesky(covariance))


def _adapt(
    walk: Walk, steps: int, rng: np.random.Generator, goal: float, report: Callable[[int], None]
) -> None:
    """Sizes the step after each segment, and reshapes it from ever longer windows of the path."""
    dimension = walk.target.dimension
    segments = -(-steps // _SEGMENT)
    reshaped_at = {int(0.8 * segments / 2**k) for k in range(4)}
    window: list[Array] = []
    for segment in range(segments):
        report(segment * _SEGMENT)
        path, _, accepted = walk.advance(min(_SEGMENT, steps - segment * _SEGMENT), rng)
        window.append(path)
        rate = (accepted.sum() + 0.5) / (accepted.size + 1)
        odds = rate / (1 - rate) * (1 - goal) / goal
        walk.factor = walk.factor * odds ** (0.7 / np.sqrt(len(window)))
        if segment in reshaped_at and len(window) > 1:
            visited = np.concatenate(window)
            centred = (
                (visited - visited.mean(axis=0)).reshape(-1, dimension) * 2.38 / np.sqrt(dimension)
            )
            # The old shape counts as a few points, so that the new one is never singular.
            old = 10 * dimension
            if walk.factor.ndim == 1:
                walk.factor = np.sqrt(
                    (np.square(centred).sum(axis=0) + old * walk.factor**2) / (len(centred) + old)
                )
            else:
                stacked = np.concatenate([centred, np.sqrt(old) * walk.factor.T])
                walk.factor = np.linalg.qr(stacked, mode="r").T / np.sqrt(len(centred) + old)
            window = []


def _start(run: Run, found: ModeSearch | None, chains: int) -> Walk:
    model, sampling = run.model, run.sampling
    free = found.target if found else non_centred_target(model)
    init = initial_values(model, sampling.init)
    points = free.starts(chains, run.rng, init)
    dimension = free.dimension
    factor = 0.1 * (np.eye(dimension) if dimension <= _MOST_CORRELATED else np.ones(dimension))
    if found and found.peaks:
        factor = found.peaks[0].factor * 2.38 / np.sqrt(dimension)
        if not init:  # A walk would take very long to reach a mode from afar.
            homes = [found.peaks[chain % len(found.peaks)] for chain in range(chains)]
            near = np.array(
                [m.point + 2 * m.factor @ run.rng.standard_normal(dimension) for m in homes]
            )
            points = np.where(np.isfinite(free(near))[:, None], near, points)
    uniform = sampling.proposal == "uniform"
    if sampling.proposal_scale is None:
        return Walk(free, points, factor, uniform)
    own = Space(model.variables.values(), model.table, own_units=True)
    return Walk(
        Target(model, own),
        own.unconstrain(free.space.constrain(points)),
        _given_factor(model, sampling),
        uniform,
    )


def _steps(run: Run, walk: Walk, count: int, stage: str) -> Iterator[tuple[Array, Array, Array]]:
    """Yields what `Walk.advance` gives, in segments short enough to report progress."""
    segment = int(np.clip(costs.WALK_STRETCH / (len(walk.points) * walk.target.cost + 1), 1, 1000))
    for step in range(0, count, segment):
        run.monitor.report(stage, step / count)
        yield walk.advance(min(segment, count - step), run.rng)


def _burn_in(run: Run, walk: Walk) -> str:
    """Runs the warm-up, and returns the plan's words for it."""
    sampling, dimension = run.sampling, walk.target.dimension
    if sampling.proposal_scale is not None:
        tune = _TUNE if sampling.tune is None else sampling.tune
        deque(_steps(run, walk, tune, "tuning"), maxlen=0)
        return f"of the given scale, after a burn-in of {tune:,}"
    tune = int(np.clip(200 * dimension, _TUNE, 20_000)) if sampling.tune is None else sampling.tune
    # The best rates for a normal target (Gelman, Roberts and Gilks 1996).
    goal = sampling.target_accept or 0.234 + 0.206 / dimension
    _adapt(walk, tune, run.rng, goal, lambda step: run.monitor.report("tuning", step / tune))
    return f"whose size and shape it adapted over {tune:,} steps"


def sample(run: Run) -> Trace:
    """Runs the method `metropolis`, with just the chains and draws that the request asks for."""
    model, sampling = run.model, run.sampling
    found = affordable_search(non_centred_target(model), run.rng)
    walk = _start(run, found, sampling.chains)
    tuned = _burn_in(run, walk)
    segments = zip(*_steps(run, walk, sampling.draws, "sampling"), strict=True)
    path, heights, accepted = (np.concatenate(each).swapaxes(0, 1) for each in segments)
    reason = f"Random-walk Metropolis took {sampling.proposal or 'normal'} steps {tuned}."
    run.plan.taken("metropolis", reason, acceptance_rate=accepted.mean())
    values = walk.target.space.constrain(path.reshape(-1, walk.target.dimension))
    trace = Trace(
        "metropolis",
        model,
        Posterior.from_values(model, values, sampling.chains),
        stats={"lp": heights, "accepted": accepted},
        acceptance_rates={"all": accepted.mean(axis=1)},
    )
    if found:
        trace.hold_to([found])
    return trace
