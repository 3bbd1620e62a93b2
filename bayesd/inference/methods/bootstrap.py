"""The nonparametric bootstrap (Efron 1979): `mle`, refitted to resampled rows or whole groups.

A resample only changes how often each row counts, so the likelihood is compiled once, and all
refits climb together. Each draws one unit fewer than there are and scales the counts up, which
makes the variance of a mean unbiased (Rao and Wu 1988).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bayesd.inference import costs
from bayesd.inference.arrays import LANES, Array
from bayesd.inference.checks.convergence import MOST_NAMED
from bayesd.inference.graph.forms import Form
from bayesd.inference.graph.nodes import Across, walk
from bayesd.inference.methods import point
from bayesd.inference.methods.refusals import refusal
from bayesd.inference.model.building.missing import require_complete
from bayesd.inference.model.coordinates import Space
from bayesd.inference.model.model import Model
from bayesd.inference.model.posterior import Posterior
from bayesd.inference.model.rebinding import OpenDensity, counted_likelihood
from bayesd.inference.model.target import Declined
from bayesd.inference.model.time.errors import SerialObservation
from bayesd.inference.model.time.history import is_carried
from bayesd.inference.optimise import lbfgs, optimum
from bayesd.inference.optimise.optimum import Optimum
from bayesd.inference.run import Run, Trace
from bayesd.inference.tables.factors import combinations
from bayesd.schemas.errors import InputError, listing
from bayesd.schemas.fit import Sampling
from bayesd.schemas.results import Caution

_FEWEST_UNITS, _ENOUGH_UNITS = 5, 30
_ENTRIES_AT_ONCE, _REFITS_AT_ONCE = 2**20, 1024
_TURNS, _TOLERANCE = 200, 1e-6
# In standard errors: the step that measures a refit's curvature, a longer one that spans many
# kinks, the least curvature of a peak, and the least spread of the refits.
_STEP, _KINKED_STEP, _FLAT, _STILL = 1e-3, 3, 1e-3, 1e-3
# A climb stalls on a kink, so it is shaken loose by each of these in turn.
_SHAKES = (1, 0.3, 0.1, 0.03)
# However few are stored, the standard errors and the share of failures rest on so many refits.
_FEWEST_REFITS, _TOLERATED_FAILURES = 400, 0.01
_AS_CASES = 'If a weight counts so many equal rows, add "resample": "cases".'


@dataclass(frozen=True)
class _Units:
    """What is resampled."""

    words: str
    count: int
    draw: Callable[[int, np.random.Generator], Array]
    """Gives, for each of so many resamples, the factor of each row's log likelihood."""
    instead: str = "Use the method 'auto'."
    """What to do if they are too few."""


def _units(model: Model, sampling: Sampling) -> _Units:
    observations = list(model.observations.values())
    rows = observations[0].rows
    weights = np.array([np.broadcast_to(own.weights_in(model.table), rows) for own in observations])
    if sampling.resample == "cases":
        return _cases(weights, sampling)
    owners, words = np.arange(rows), "rows"
    if name := sampling.cluster:
        if model.table[name].rows != rows:
            raise InputError(f"'{name}' needs one label in each row.", ("sampling", "cluster"))
        require_complete(model.table, [name])
        owners, words = combinations(model.table, [name])[0], f"groups of {name}"
    # A row of no weight is no row, unless it adds to the target.
    present = np.unique(owners[weights.any(axis=0) | any(term.rows for term in model.potentials)])
    size = owners.max() + 1

    def draw(resamples: int, rng: np.random.Generator) -> Array:
        count = len(present)
        picks = (present[rng.integers(count, size=count - 1)] for _ in range(resamples))
        times = np.array([np.bincount(own, minlength=size) for own in picks])
        return np.asarray((times[:, owners] if name else times) * (count / (count - 1)))

    units = _Units(words, len(present), draw)
    if name:
        return replace(units, instead=f"Use the method 'auto' with a group effect, (1|{name}).")
    if _may_count_cases(model):
        return replace(units, instead=f"{_AS_CASES} Otherwise use the method 'auto'.")
    return units


def _cases(weights: Array, sampling: Sampling) -> _Units:
    loc, counts = ("sampling", "resample"), weights[0].round()
    if sampling.cluster:
        raise InputError("A 'cluster' is resampled with all its cases. Leave 'resample' out.", loc)
    if not np.allclose(weights, counts, rtol=1e-9):
        raise InputError("Cases need weights that are whole, and the same for all responses.", loc)
    cases, shares = int(counts.sum()), counts / counts.sum()
    scales = cases / max(1, cases - 1) / np.maximum(counts, 1)
    return _Units("cases", cases, lambda n, rng: rng.multinomial(cases - 1, shares, n) * scales)


def check(model: Model, sampling: Sampling) -> None:
    """Raises `InputError` unless `mle` applies, and the rows are enough and stand alone."""
    point.check(model, sampling)
    observations = model.observations.values()
    terms = [*(own.log_likelihood() for own in observations), *model.potentials]
    lengths = {own.rows for own in observations} | {term.rows for term in terms if term.rows}
    if not observations or len(lengths) > 1:
        raise refusal("bootstrap", "it needs responses that are columns of one table")
    collects = any(is_carried(n) or (isinstance(n, Across) and n.varies) for n in walk(terms))
    if collects or model.baselines or any(isinstance(o, SerialObservation) for o in observations):
        raise refusal("bootstrap", "one row's likelihood depends on others, which a resample lacks")
    _require_enough(_units(model, sampling), _FEWEST_UNITS)


def _require_enough(units: _Units, fewest: int) -> None:
    if units.count < fewest:
        reason = f"it needs {fewest} {units.words} at least, and there are {units.count}"
        raise refusal("bootstrap", reason, units.instead)


def _may_count_cases(model: Model) -> bool:
    observations = model.observations.values()
    return any(own.frequencies and own.weights_in(model.table).max() > 1 for own in observations)


def expected_cost(model: Model, sampling: Sampling) -> float:
    """A first guess at its nanoseconds, from sizes alone."""
    each = costs.REFIT_ROW * model.rows * (10 + model.size)
    refits = max(sampling.chains * sampling.draws, _FEWEST_REFITS)
    return optimum.expected_cost(model, sampling) + refits * each


def sample(run: Run) -> Trace:
    """Returns the maximum of the likelihood, with its value in one resample as each draw.

    A resample in which it has none is replaced. If those are many, the trace has a fault.
    """
    model, sampling = run.model, run.sampling
    _require_enough(units := _units(model, sampling), 2)  # A fold may have left fewer.
    trace, space, best = point.maximise(run)
    if trace.holds_fixed:
        return trace
    wanted = sampling.chains * sampling.draws
    try:
        points, flat = _resampled(run, space, best, units, max(wanted, _FEWEST_REFITS))
    except Declined as reason:
        raise refusal("bootstrap", str(reason)) from None
    count = len(points)
    still = _unmoved(model, best, points) if count else np.ones(1, dtype=bool)
    if (failed := len(flat) / (len(flat) + len(points))) > _TOLERATED_FAILURES:
        trace.faults.append(
            _no_maximum(failed, space.owners(np.isin(range(space.dimension), flat)))
        )
    elif still.any():
        trace.faults.append(_no_spread(space.owners(still)))
    trace.holds_fixed = bool(still.all())
    points = best.mode.point[None] if trace.holds_fixed else points
    every = np.resize(points, (max(wanted, len(points)), space.dimension))
    trace.posterior = Posterior.from_values(model, space.constrain(every[:wanted]), sampling.chains)
    judged = trace.posterior
    if len(points) > wanted:
        judged = Posterior.from_values(model, space.constrain(points), 1)
    assert trace.details and trace.details.estimates is not None
    for name, sd in zip(judged.names, judged.pooled.std(axis=1), strict=True):
        if name in trace.details.estimates:
            trace.details.estimates[name].se = None if trace.holds_fixed else float(sd)
    run.plan.taken("bootstrap", f"It was found again in {count:,} resamples of the {units.words}.")
    trace.notes[0].message = (
        "These are point estimates, at the maximum of the likelihood. The draws and intervals are "
        f"those of its refits to resampled {units.words}, not of the posterior."
    )
    trace.notes += _cautions(model, sampling, units)
    return trace


def _resampled(
    run: Run, space: Space, best: Optimum, units: _Units, wanted: int
) -> tuple[Array, list[int]]:
    """Up to so many refits' peaks, and the flattest coordinate of each refit that had none."""
    model = run.model
    nodes = space.of_point([counted_likelihood(model)])
    inputs = Form(nodes, model.table).inputs
    sums = [place for place in inputs if place[0].varies]
    density = OpenDensity(nodes, model.table, space.dimension, inputs, sums)
    each = max(model.rows, space.dimension**2)
    at_once = int(np.clip(_ENTRIES_AT_ONCE // each, LANES, _REFITS_AT_ONCE))
    found, kept = [], 0
    flat: list[int] = []
    while kept < wanted and len(flat) < kept + _FEWEST_REFITS:
        run.monitor.report("resampling", kept / wanted)
        counts = np.tile(units.draw(min(at_once, wanted - kept + LANES), run.rng), len(sums))
        points, peaked, loosest = _refits(density, best, counts, run.rng)
        found.append(points[peaked])
        flat += loosest[~peaked].tolist()
        kept += int(peaked.sum())
    return np.concatenate(found)[:wanted], flat


def _refits(
    density: OpenDensity, best: Optimum, counts: Array, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Each resample's highest point, whether that is a peak, and its flattest coordinate."""
    mode, is_kinked = best.mode, best.kind == "non_smooth"
    shape = count, dimension = len(counts), len(mode.point)
    # The curvature's standard errors follow the scale of the weights; the scores' spread does not.
    scores = density.with_gradient(np.tile(mode.point, (count, 1)), counts)[1] @ mode.factor
    unit = max(np.sqrt(np.square(np.nan_to_num(scores, posinf=0, neginf=0)).mean()), _STEP**2)
    factor = unit * mode.factor

    def whitened(steps: Array) -> tuple[Array, Array]:
        values, slopes = density.with_gradient(mode.point + steps @ factor.T, counts)
        return values / unit**2, slopes @ factor / unit**2

    def climbed(starts: Array) -> lbfgs.Ascent:
        return lbfgs.ascend(whitened, starts, np.ones(dimension), _TURNS, _TOLERANCE)

    points, values, settled = climbed(np.zeros(shape))
    for shake in _SHAKES * is_kinked:
        again = climbed(points + shake * rng.standard_normal(shape))
        higher = again.values > values
        points[higher], values[higher] = again.points[higher], again.values[higher]
        settled |= again.settled
    step = _KINKED_STEP if is_kinked else _STEP
    around = points[:, None] + step * np.eye(dimension + 1, dimension, -1)
    slopes = whitened(around.reshape(-1, dimension))[1].reshape(around.shape)
    falls = np.nan_to_num((slopes[:, :1] - slopes[:, 1:]) / step, posinf=0, neginf=0)
    _, curvatures, axes = np.linalg.svd(falls)  # Across kinks they are not symmetric.
    peaked = settled & np.isfinite(values) & (curvatures[:, -1] > _FLAT)
    shares = np.abs(axes[:, -1] @ factor.T) / np.linalg.norm(factor, axis=1)
    return mode.point + points @ factor.T, peaked, shares.argmax(axis=1)


def _unmoved(model: Model, best: Optimum, points: Array) -> Array:
    """Which coordinates are the same in every refit."""
    weight = min(1, *(own.weights_in(model.table).mean() for own in model.observations.values()))
    errors = np.linalg.norm(best.mode.factor, axis=1) * np.sqrt(weight)
    return np.asarray(points.std(axis=0) < _STILL * errors)


def _cautions(model: Model, sampling: Sampling, units: _Units) -> list[Caution]:
    found = []
    if units.count < _ENOUGH_UNITS:
        message = f"With only {units.count} {units.words}, bootstrap intervals are too narrow."
        found.append(Caution(code="few_units", message=message, remedy=units.instead))
    if not (sampling.resample or sampling.cluster) and _may_count_cases(model):
        message = "Each row was resampled as one unit that keeps its weight, as in a survey."
        found.append(Caution(code="whole_weights", message=message, remedy=_AS_CASES))
    return found


def _no_spread(names: list[str]) -> Caution:
    return Caution(
        code="poor_approximation",
        message=f"Every resample gave the same {listing(names)}, as tied values can, so the "
        "bootstrap says nothing of the uncertainty.",
        parameters=names[:MOST_NAMED],
        remedy="Use the method 'auto'.",
    )


def _no_maximum(share: float, names: list[str]) -> Caution:
    return Caution(
        code="no_optimum",
        message=f"In {share:.0%} of the resamples the likelihood had no peak in {listing(names)}, "
        "as when a rare level is left out or the outcomes separate. The others alone understate "
        "the uncertainty.",
        parameters=names[:MOST_NAMED],
        remedy="Merge rare levels, or use the method 'auto'.",
    )
