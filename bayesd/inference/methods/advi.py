"""Automatic differentiation variational inference (Kucukelbir et al. 2017), with a mean field.

PyMC takes the steps. This file chooses their coordinates and sizes, and says when to stop.
"""

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.methods import approximation
from bayesd.inference.methods.refusals import require_continuous
from bayesd.inference.model.model import Model
from bayesd.inference.model.target import Target, initial_values, non_centred_target
from bayesd.inference.optimise.mode_search import ModeSearch, affordable_search
from bayesd.inference.run import Run, Trace
from bayesd.schemas.errors import FitError
from bayesd.schemas.fit import Sampling
from bayesd.schemas.methods import Details, Elbo
from bayesd.schemas.results import Caution

_STEPS = 60_000
_ROUND = 1000
# Each is kept until a round has moved nothing by more than `_SETTLED` sds.
_LEARNING_RATES = (0.1, 0.03, 0.01, 0.003)
_SETTLED = 0.25
_TRACED = 100


def check(model: Model, _: Sampling) -> None:
    """Raises `InputError` if the model has a discrete parameter."""
    require_continuous(model, "advi")


def _start(run: Run, target: Target, found: ModeSearch | None) -> tuple[Array, Array]:
    """The first means and sds. At a mode, the best mean field has the conditional sds."""
    init = initial_values(run.model, run.sampling.init)
    if found and found.peaks and not init:
        mode = found.peaks[0]
        return mode.point, 1 / np.linalg.norm(np.linalg.inv(mode.factor), axis=0)
    return target.starts(1, run.rng, init)[0], target.middle(run.rng)[1] / 3


def sample(run: Run) -> Trace:
    """Fits a mean-field normal, and returns its draws, judged by importance weights.

    The request's `tune` limits the steps. Raises `NeedsLongQueue` in a worker of quick jobs, and
    `FitError` if a step meets a density or a gradient that is not finite.
    """
    run.monitor.expect_long()
    from bayesd.inference.samplers.pymc.variational import MeanField

    target = non_centred_target(run.model)
    found = affordable_search(target, run.rng)
    centre, sds = _start(run, target, found)
    run.monitor.report("compiling", 0)
    field = MeanField(target, run.rng)
    most = run.sampling.tune or _STEPS
    rates, elbo = list(_LEARNING_RATES), np.zeros(0)
    while rates and len(elbo) < most:
        run.monitor.report("sampling", len(elbo) / most)
        new_centre, new_sds, trace = field.improve(
            centre, sds, rates[0], min(_ROUND, most - len(elbo))
        )
        if not np.isfinite([new_centre, new_sds]).all():
            raise FitError(
                "ADVI met a point where the density is zero or has no slope. Keep each parameter "
                "in its range by its prior, or use the method 'auto'."
            )
        moved = max(
            np.abs((new_centre - centre) / new_sds).max(), np.abs(np.log(new_sds / sds)).max()
        )
        # Steps too noisy to settle show as an ELBO that has stopped rising.
        stalled = len(elbo) and np.median(trace) <= np.median(elbo[-_ROUND:])
        if moved < _SETTLED or stalled:
            rates.pop(0)
        centre, sds, elbo = new_centre, new_sds, np.concatenate([elbo, trace])
    reason = f"PyMC's ADVI fitted independent normals, unconstrained, in {len(elbo):,} steps."
    run.plan.taken("advi", reason, steps=len(elbo))
    values, log_weights = approximation.draw_normal(run, target, centre, sds)
    words = "a mean-field approximation, which has no correlations"
    result = approximation.judged(run, "advi", words, values, log_weights, found)
    parts = np.array_split(elbo, min(_TRACED, len(elbo)))
    steps = np.cumsum([len(part) for part in parts]).tolist()
    result.details = Details(elbo=Elbo(steps=steps, values=[part.mean() for part in parts]))
    result.faults += [_unsettled(most)] if rates else []
    return result


def _unsettled(steps: int) -> Caution:
    return Caution(
        code="not_settled",
        message=f"The approximation was still changing after {steps:,} steps.",
        remedy="Raise 'tune', centre and scale the predictors, or use the method 'auto'.",
    )
