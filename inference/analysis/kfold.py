"""Predictive accuracy by refitting without each part of the data in turn."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from inference import engine
from inference.analysis.criteria import log_mean_likelihood, totals
from inference.analysis.inquiry import Inquiry
from inference.analysis.prediction.binding import Population
from inference.analysis.prediction.inputs import outline_of
from inference.analysis.prediction.rows import log_predictive, new_rows
from inference.analysis.responses import by_row, require_draws, responses
from inference.arrays import Array
from inference.fit import Fit
from inference.methods.run import Monitor
from inference.model import algebra
from inference.model.building.missing import require_complete
from inference.model.factors import combinations
from inference.model.graph import Position, columns_of, walk
from inference.model.model import Observation
from inference.preparation import Task
from schemas.criticism import Folds, Kfold, KfoldRequest
from schemas.errors import BayesdError, InputError, listing
from schemas.results import Caution

DEFAULT_FOLDS = 10
# Refits that take longer than this in all make way for other results.
_LONG_SECONDS = 3


@dataclass(frozen=True)
class _FoldMonitor:
    whole: Monitor
    fold: int
    folds: int

    def report(self, stage: str, fraction: float) -> None:
        self.whole.report(f"fold {self.fold + 1} of {self.folds}: {stage}", fraction)

    def expect_long(self) -> None:
        self.whole.expect_long()


def deal(fit: Fit, rows: int, asked: Folds) -> Array:
    """Each row's fold. A group goes whole to the fold that has the fewest rows so far."""
    table, units = fit.model.table, np.arange(rows)
    if asked.group is not None:
        require_complete(table, [asked.group])
        if table[asked.group].rows != rows:
            message = f"'{asked.group}' must hold a label for each of the {rows} observed rows."
            raise InputError(message, ("group",))
        units = combinations(table, [asked.group])[0]
    sizes = np.bincount(units)
    k = asked.k or max(2, min(DEFAULT_FOLDS, len(sizes)))
    if k > len(sizes):
        kind = f"levels of '{asked.group}'" if asked.group else "rows"
        raise InputError(f"{k} folds need at least {k} {kind}; the fit has {len(sizes)}.", ("k",))
    order = np.random.default_rng(asked.seed).permutation(len(sizes))
    folds = np.empty(len(sizes), dtype=int)
    folds[order] = np.arange(len(sizes)) % k
    if np.ptp(sizes):
        filled = np.zeros(k)
        for unit in order[np.argsort(-sizes[order], kind="stable")]:
            folds[unit] = filled.argmin()
            filled[folds[unit]] += sizes[unit]
    return folds[units]


def _training_task(fit: Fit, kept: Array, rows: int, fold: int) -> Task:
    """Derived values that nothing needs are left out, as one may name a group that is."""
    model, recipe, outline = fit.model, fit.task.recipe, outline_of(fit)
    categories = {n: o.categories for n, o in model.observations.items() if o.categories}
    changes = {
        "statements": [
            d.statement.source.text for d in outline.definitions if d in outline.in_density
        ],
        "levels": recipe.levels | {name: list(own.labels) for name, own in categories.items()},
        "sampling": recipe.sampling.model_copy(
            update={"seed": int(fit.rng(f"fold {fold}").integers(2**31))}
        ),
    }
    return Task(recipe.model_copy(update=changes), model.table.take(kept, rows).to_bytes())


def _held_out(refit: Fit, fit: Fit, chosen: Sequence[Observation], at: Array) -> Array:
    term = algebra.add([refit.model.observations[o.name].log_likelihood() for o in chosen])
    population = Population(refit, refit.model, any_level=True)
    left_out = fit.model.table.take(at, chosen[0].rows)
    return log_predictive(new_rows(population, left_out, columns_of(term)), term)


def _require_separable(chosen: Sequence[Observation]) -> None:
    if len({observation.rows for observation in chosen}) > 1:
        raise InputError("The responses differ in length; choose one.", ("response",))
    if any(isinstance(n, Position) for n in walk([o.log_likelihood() for o in chosen])):
        raise InputError(
            "The model pairs a vector with the rows by position, so rows cannot be left out. "
            "Index that vector by a column, or use /loo."
        )


def kfold(fit: Fit, request: KfoldRequest, inquiry: Inquiry) -> Kfold:
    chosen = responses(fit.model, request.response)
    require_draws(fit)
    _require_separable(chosen)
    rows = chosen[0].rows
    folds = deal(fit, rows, request)
    k = int(folds.max()) + 1
    if k * engine.expected_seconds(fit.model, fit.task.recipe.sampling) > _LONG_SECONDS:
        inquiry.monitor.expect_long()
    elpd, failed = np.empty(rows), []
    for fold in range(k):
        monitor, at = _FoldMonitor(inquiry.monitor, fold, k), np.flatnonzero(folds == fold)
        monitor.report("starting", 0)
        try:
            refit = engine.fit(
                _training_task(fit, np.flatnonzero(folds != fold), rows, fold), monitor
            )
            elpd[at] = _held_out(refit, fit, chosen, at)
        except BayesdError as error:
            raise InputError(
                f"Fold {fold} cannot be predicted from the others. {error.message}"
            ) from None
        if not refit.converged:
            failed.append(fold)
    within = by_row(fit, chosen, log_mean_likelihood)
    return Kfold(
        **totals(fit, within, elpd) | {"converged": fit.converged and not failed},
        k=k,
        warnings=[_unconverged(failed)] if failed else [],
        pointwise={"elpd": elpd.tolist()} if request.pointwise else None,
        folds=folds.tolist() if request.pointwise else None,
    )


def _unconverged(folds: Sequence[int]) -> Caution:
    return Caution(
        code="refit_not_converged",
        message=f"The fit did not converge without fold(s) {listing(folds)}.",
        remedy="Use more folds, so that each refit keeps more rows, or fit with more draws.",
    )
