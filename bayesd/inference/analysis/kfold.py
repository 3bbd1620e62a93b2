"""Predictive accuracy by refitting without each part of the data in turn."""

from collections.abc import Iterator, Sequence

import numpy as np

from bayesd.inference import engine
from bayesd.inference.analysis.context import QuestionContext, RefitMonitor
from bayesd.inference.analysis.criteria import Scores, log_mean_likelihood
from bayesd.inference.analysis.prediction.binding import Population
from bayesd.inference.analysis.prediction.inputs import as_new_rows, outline_of
from bayesd.inference.analysis.prediction.rows import log_predictive, new_rows
from bayesd.inference.analysis.row_inputs import true_values_in
from bayesd.inference.analysis.view.cases import sampled_counts
from bayesd.inference.analysis.view.fit import FitView
from bayesd.inference.analysis.view.likelihood import Likelihood, keeping
from bayesd.inference.analysis.view.model import ModelView
from bayesd.inference.arrays import Array
from bayesd.inference.graph.nodes import Position, columns_of, walk
from bayesd.inference.model.building.missing import require_complete
from bayesd.inference.model.model import Model
from bayesd.inference.preparation import Task
from bayesd.inference.tables.factors import combinations
from bayesd.schemas.criticism import Folds, Kfold, KfoldRequest
from bayesd.schemas.errors import BayesdError, InputError, listing
from bayesd.schemas.results import Caution

DEFAULT_FOLDS = 10


def _groups(view: FitView, rows: int, column: str) -> Array:
    table = view.model.table
    require_complete(table, [column])
    if table[column].rows != rows:
        message = f"'{column}' must hold a label for each of the {rows} observed rows."
        raise InputError(message, ("group",))
    return combinations(table, [column])[0]


def _number_of_folds(units: int, asked: Folds) -> int:
    k = asked.k or max(2, min(DEFAULT_FOLDS, units))
    if k > units:
        kind = f"levels of '{asked.group}'" if asked.group else "rows"
        raise InputError(f"{k} folds need at least {k} {kind}; the fit has {units}.", ("k",))
    return k


def _deal_whole(units: Array, counts: Array, asked: Folds) -> tuple[int, Array]:
    """The number of folds, and each row's. A unit goes to the fold with the fewest cases so far."""
    sizes = np.bincount(units, counts)
    held = np.flatnonzero(sizes)
    k = _number_of_folds(len(held), asked)
    order = np.random.default_rng(asked.seed).permutation(held)
    folds = np.zeros(len(sizes), dtype=int)
    folds[order] = np.arange(len(held)) % k
    if np.ptp(sizes[held]):
        filled = np.zeros(k)
        for unit in order[np.argsort(-sizes[order], kind="stable")]:
            folds[unit] = filled.argmin()
            filled[folds[unit]] += sizes[unit]
    return k, folds[units]


def _deal_cases(counts: Array, k: int, seed: int) -> Iterator[Array]:
    """For each fold, how many of each row's cases it holds."""
    rng, left = np.random.default_rng(seed), counts
    for remaining in range(k, 1, -1):
        yield (held := sampled_counts(left, round(left.sum()) // remaining, rng))
        left = left - held
    yield left


def _training(view: FitView, part: Likelihood, held: Array, fold: int) -> tuple[Task, Model]:
    """Derived values that nothing needs are left out, as one may name a group that is."""
    model, recipe, outline = view.model, view.task.recipe, outline_of(view)
    categories = {n: o.categories for n, o in view.responses.items() if o.categories}
    needed = (d for d in outline.definitions if d in outline.in_density)
    changes = {
        "statements": [definition.statement.source.text for definition in needed],
        "levels": recipe.levels | {name: list(own.labels) for name, own in categories.items()},
        "sampling": recipe.sampling.model_copy(
            update={"seed": int(view.rng(f"fold {fold}").integers(2**31))}
        ),
    }
    kept = np.flatnonzero(held < part.counts)
    task = Task(recipe.model_copy(update=changes), model.table.take(kept, part.rows).to_bytes())
    return task, task.model()


def _held_out(
    view: FitView, part: Likelihood, held: Array, request: KfoldRequest, monitor: RefitMonitor
) -> tuple[Array, bool]:
    """The score of one case in each row that the fold holds any of; and whether it converged."""
    task, model = _training(view, part, held, monitor.number)
    training = ModelView(model)
    [own], kept = training.likelihoods(request.response), held < part.counts
    shares = 1 - held[kept] / part.counts[kept]
    refit = engine.refit(task, keeping(model, own, shares) if shares.min() < 1 else model, monitor)
    left_out = as_new_rows(view.model.table.take(np.flatnonzero(held), part.rows))
    population = Population(FitView(refit), training, any_level=True)
    rows = new_rows(population, left_out, columns_of(own.term))
    return log_predictive(rows, own.term), refit.converged


def _separable(parts: Sequence[Likelihood]) -> Likelihood:
    if len(parts) > 1:
        raise InputError("The responses differ in length or in weights; choose one.", ("response",))
    if any(isinstance(node, Position) for node in walk([parts[0].term])):
        raise InputError(
            "The model pairs a vector with the rows by position, so rows cannot be left out. "
            "Index that vector by a column, or use /loo."
        )
    return parts[0]


def _require_forward(view: FitView, part: Likelihood) -> None:
    """A held-out row's true values are drawn from their own models, before any of its responses."""
    given = [o for name, o in view.responses.items() if name in columns_of(part.term)]
    drawn = {own.name for own in true_values_in(view.model, [part.term]) if len(own.at)}
    for other in (each for each in given if each.name not in part.responses):
        if shared := drawn & {own.name for own in true_values_in(view.model, other.law.nodes)}:
            raise InputError(
                f"'{other.name}' says something of the true value of '{min(shared)}', and is a "
                "predictor too. Leave 'response' out to score them together, or use /loo.",
                ("response",),
            )


def kfold(view: FitView, request: KfoldRequest, context: QuestionContext) -> Kfold:
    """Returns K-fold cross-validation, by refitting without each fold of cases or of groups.

    Raises `InputError` if the rows cannot be left out, or a fold cannot be predicted.
    """
    if view.has_history:
        raise InputError(
            "In this model each row follows from those before it, so rows cannot be left out at "
            "random. Use /backtest, which tests its forecasts."
        )
    part = _separable(view.likelihoods(request.response))
    _require_forward(view, part)
    view.require_draws()
    counts, folds = part.counts, None
    groups = None if request.group is None else _groups(view, part.rows, request.group)
    if groups is None and counts.max() > 1:
        k = _number_of_folds(round(counts.sum()), request)
        dealt = _deal_cases(counts, k, request.seed)
    else:
        k, folds = _deal_whole(np.arange(part.rows) if groups is None else groups, counts, request)
        dealt = (counts * (folds == fold) for fold in range(k))
    elpd, failed = np.zeros(part.rows), []
    for monitor, held in zip(context.refits(view, k, "fold"), dealt, strict=True):
        try:
            scores, converged = _held_out(view, part, held, request, monitor)
        except BayesdError as error:
            message = f"Fold {monitor.number} cannot be predicted from the others. {error.message}"
            raise InputError(message) from None
        elpd[held > 0] += scores * held[held > 0] / counts[held > 0]
        failed += [] if converged else [monitor.number]
    scored = Scores(view.pointwise([part], log_mean_likelihood), elpd, counts, groups)
    fields = scored.fields(view, request.pointwise, [_unconverged(failed)] if failed else [])
    return Kfold(
        **fields | {"converged": view.converged and not failed},
        k=k,
        folds=folds.tolist() if request.pointwise and folds is not None else None,
    )


def _unconverged(folds: Sequence[int]) -> Caution:
    return Caution(
        code="refit_not_converged",
        message=f"The fit did not converge without fold(s) {listing(folds)}.",
        remedy="Use more folds, so that each refit keeps more rows, or fit with more draws.",
    )
