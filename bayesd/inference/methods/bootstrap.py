"""The nonparametric bootstrap (Efron 1979): `mle`, refitted to resampled rows or whole groups.

A resample only changes how often each row counts, so the likelihood is compiled once, and all
refits climb together. Each draws one unit fewer than there are and scales the counts up, which
makes the variance of a mean unbiased (Rao and Wu 1988).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesd.inference import costs
from bayesd.inference.arrays import LANES, Array
from bayesd.inference.checks.convergence import MOST_NAMED
from bayesd.inference.graph.forms import Form
from bayesd.inference.graph.nodes import Across, walk
from bayesd.inference.methods import point
from bayesd.inference.methods.refusals import refusal
from bayesd.inference.model.building.missing import require_complete
from bayesd.inference.model.model import Model
from bayesd.inference.model.posterior import Posterior
from bayesd.inference.model.rebinding import OpenDensity, counted_likelihood
from bayesd.inference.model.target import Declined
from bayesd.inference.model.time.errors import SerialObservation
from bayesd.inference.model.time.history import is_carried
from bayesd.inference.optimise import lbfgs, optimum
from bayesd.inference.optimise.newton import Mode
from bayesd.inference.run import Run, Trace
from bayesd.inference.tables.factors import combinations
from bayesd.schemas.errors import InputError, listing
from bayesd.schemas.fit import Sampling
from bayesd.schemas.results import Caution

_FEWEST_UNITS, _ENOUGH_UNITS = 5, 30
_COUNTS_AT_ONCE, _REFITS_AT_ONCE = 2**20, 1024
_TURNS, _TOLERANCE = 200, 1e-6
# In standard errors: the step that measures a refit's curvature, and the least that a peak has.
_STEP, _FLAT = 1e-3, 1e-3
_TOLERATED_FAILURES = 0.01


@dataclass(frozen=True)
class _Units:
    """What is resampled."""

    words: str
    count: int
    draw: Callable[[int, np.random.Generator], Array]
    """Gives, for each of so many resamples, the factor of each row's log likelihood."""


def _units(model: Model, sampling: Sampling) -> _Units:
    observations = list(model.observations.values())
    rows = observations[0].rows
    weights = np.array([np.broadcast_to(own.weights_in(model.table), rows) for own in observations])
    if sampling.resample == "cases":
        if sampling.cluster or not observations[0].frequencies or np.ptp(weights, axis=0).any():
            message = "Cases need weights that are whole numbers, and no 'cluster'."
            raise InputError(message, ("sampling", "resample"))
        cases, shares = round(weights[0].sum()), weights[0] / weights[0].sum()
        scales = cases / max(1, cases - 1) / np.maximum(weights[0], 1)
        return _Units("cases", cases, lambda n, rng: rng.multinomial(cases - 1, shares, n) * scales)
    owners, words = np.arange(rows), "rows"
    if name := sampling.cluster:
        if model.table[name].rows != rows:
            raise InputError(f"'{name}' needs one label in each row.", ("sampling", "cluster"))
        require_complete(model.table, [name])
        owners, words = combinations(model.table, [name])[0], f"groups of {name}"
    present = np.unique(owners[weights.any(axis=0)])  # A row of no weight is no row.

    def draw(resamples: int, rng: np.random.Generator) -> Array:
        count = len(present)
        picks = (present[rng.integers(count, size=count - 1)] for _ in range(resamples))
        times = np.array([np.bincount(own, minlength=owners.max() + 1) for own in picks])
        return np.asarray((times[:, owners] if name else times) * (count / (count - 1)))

    return _Units(words, len(present), draw)


def check(model: Model, sampling: Sampling) -> None:
    """Raises `InputError` unless `mle` applies, and the rows are enough and stand alone."""
    point.check(model, sampling)
    observations = model.observations.values()
    terms = [*(own.log_likelihood() for own in observations), *model.potentials]
    lengths = {term.rows for term in terms if term.rows}
    if not observations or len(lengths) > 1:
        raise refusal("bootstrap", "it needs responses that are columns of one table")
    collects = any(is_carried(n) or (isinstance(n, Across) and n.varies) for n in walk(terms))
    if collects or model.baselines or any(isinstance(o, SerialObservation) for o in observations):
        raise refusal("bootstrap", "one row's likelihood depends on others, which a resample lacks")
    if (units := _units(model, sampling)).count < _FEWEST_UNITS:
        reason = f"it needs {_FEWEST_UNITS} {units.words} at least, and there are {units.count}"
        counted = any(own.frequencies for own in observations) and units.words == "rows"
        instead = 'If the weights count cases, add "resample": "cases".'
        raise refusal("bootstrap", reason, *[instead] * counted)


def expected_cost(model: Model, sampling: Sampling) -> float:
    """A first guess at its nanoseconds, from sizes alone."""
    each = costs.REFIT_ROW * model.rows * (10 + model.size)
    return optimum.expected_cost(model, sampling) + sampling.chains * sampling.draws * each


def sample(run: Run) -> Trace:
    """Returns the maximum of the likelihood, with its value in one resample as each draw.

    A resample in which it has none is replaced. If those are many, the trace has a fault.
    """
    model, sampling = run.model, run.sampling
    trace, space, mode = point.maximise(run)
    if trace.holds_fixed:
        return trace
    nodes, units = space.of_point([counted_likelihood(model)]), _units(model, sampling)
    inputs = Form(nodes, model.table).inputs
    sums = [place for place in inputs if place[0].varies]
    density = OpenDensity(nodes, model.table, space.dimension, inputs, sums)
    wanted, tried, found = sampling.chains * sampling.draws, 0, []
    flat: list[int] = []
    at_once = int(np.clip(_COUNTS_AT_ONCE // model.rows, LANES, _REFITS_AT_ONCE))
    while (kept := tried - len(flat)) < wanted and tried < 2 * wanted + _REFITS_AT_ONCE:
        run.monitor.report("resampling", kept / wanted)
        counts = np.tile(units.draw(min(at_once, wanted - kept + LANES), run.rng), len(sums))
        try:
            points, peaked, loosest = _refits(density, mode, counts)
        except Declined as reason:
            raise refusal("bootstrap", str(reason)) from None
        found.append(points[peaked])
        flat += loosest[~peaked].tolist()
        tried += len(counts)
    points = np.resize(np.concatenate(found) if kept else mode.point, (wanted, space.dimension))
    trace.posterior = Posterior.from_values(model, space.constrain(points), sampling.chains)
    assert trace.details and trace.details.estimates is not None
    for name, sd in zip(trace.posterior.names, trace.posterior.pooled.std(axis=1), strict=True):
        if name in trace.details.estimates:
            trace.details.estimates[name].se = float(sd)
    run.plan.taken("bootstrap", f"It was found again in {wanted:,} resamples of the {units.words}.")
    trace.notes[0].message = (
        "These are point estimates, at the maximum of the likelihood. The draws and intervals are "
        f"those of its refits to resampled {units.words}, not of the posterior."
    )
    trace.notes += _cautions(model, sampling, units)
    if len(flat) > _TOLERATED_FAILURES * tried:
        names = [
            n for n, own in space.slices.items() if any(own.start <= k < own.stop for k in flat)
        ]
        trace.faults.append(_no_maximum(len(flat) / tried, names))
    return trace


def _refits(density: OpenDensity, mode: Mode, counts: Array) -> tuple[Array, Array, Array]:
    """Each resample's highest point, whether that is a peak, and its flattest coordinate."""

    def whitened(steps: Array) -> tuple[Array, Array]:
        values, slopes = density.with_gradient(mode.point + steps @ mode.factor.T, counts)
        return values, slopes @ mode.factor

    shape = len(counts), len(mode.point)
    ends = lbfgs.ascend(whitened, np.zeros(shape), np.ones(shape[1]), _TURNS, _TOLERANCE)
    around = ends.points[:, None] + _STEP * np.eye(shape[1] + 1, shape[1], -1)
    slopes = whitened(around.reshape(-1, shape[1]))[1].reshape(around.shape)
    falls = np.nan_to_num((slopes[:, :1] - slopes[:, 1:]) / _STEP, posinf=0, neginf=0)
    curvatures, axes = np.linalg.eigh((falls + falls.swapaxes(1, 2)) / 2)
    peaked = ends.settled & np.isfinite(ends.values) & (curvatures[:, 0] > _FLAT)
    shares = np.abs(axes[:, :, 0] @ mode.factor.T) / np.linalg.norm(mode.factor, axis=1)
    return mode.point + ends.points @ mode.factor.T, peaked, shares.argmax(axis=1)


def _cautions(model: Model, sampling: Sampling, units: _Units) -> list[Caution]:
    found = []
    if units.count < _ENOUGH_UNITS:
        message = f"With only {units.count} {units.words}, bootstrap intervals are too narrow."
        found.append(Caution(code="few_units", message=message, remedy="Use the method 'auto'."))
    is_unsaid = not (sampling.resample or sampling.cluster)
    if is_unsaid and any(own.frequencies for own in model.observations.values()):
        message = "Each row was resampled as one unit that keeps its weight, as in a survey."
        remedy = 'If a weight counts so many equal rows, add "resample": "cases".'
        found.append(Caution(code="whole_weights", message=message, remedy=remedy))
    return found


def _no_maximum(share: float, names: list[str]) -> Caution:
    return Caution(
        code="no_optimum",
        message=f"In {share:.0%} of the resamples the likelihood had no peak in {listing(names)}, "
        "as when a rare level is left out or the outcomes separate. The others alone understate "
        "the uncertainty.",
        parameters=names[:MOST_NAMED],
        remedy="Merge rare levels, or use the method 'auto'.",
    )
