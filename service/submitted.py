"""What a job says of its model and data."""

from collections.abc import Iterable, Sequence

from bayesd.inference.analysis.offers import effect_variables, has_lifetime
from bayesd.inference.analysis.view.model import ModelView
from bayesd.inference.fit import Fit
from bayesd.inference.many.batch import Stored
from bayesd.inference.many.division import Divided
from bayesd.inference.model.model import Model
from bayesd.inference.preparation import describe_responses
from bayesd.inference.tables.timeline import Timeline
from bayesd.reading import examples_of
from bayesd.schemas.fit import Recipe
from bayesd.schemas.jobs import Size, Submission


def submission_of(recipe: Recipe, model: Model) -> Submission:
    sampling = recipe.sampling
    assert sampling.seed is not None
    view = ModelView(model)
    rows, cases = view.table_rows, view.table_cases
    return Submission(
        seed=sampling.seed,
        statements=recipe.statements,
        dropped_rows=recipe.dropped_rows,
        responses=describe_responses(model),
        predictors=_predictors(model),
        variables=effect_variables(view),
        time=model.table.time,
        survival=has_lifetime(view),
        size=Size(
            rows=rows,
            cases=None if cases == rows else cases,
            steps=Timeline.of(model.table).grid.size if view.has_history else None,
            parameters=model.size,
            draws=sampling.chains * sampling.draws,
        ),
    )


def submission_of_parts(divided: Divided) -> Submission:
    """The statements and the parameters of one part stand for those of each."""
    division = divided.parts.division
    told = submission_of(divided.task.recipe, divided.model)
    told = _with_labels(told, divided.model, division.request.by)
    seed, parts = division.request.sampling.seed or 0, len(division.labels)
    return _of_all(
        told, seed, parts, divided.rows, parts * told.size.parameters, division.dropped_rows
    )


def submission_of_stored(stored: Stored) -> Submission:
    """What the file of a job tells."""
    fit = stored if isinstance(stored, Fit) else stored.part(stored.fitted[0])
    told = submission_of(fit.task.recipe, fit.model)
    told.size.draws = fit.posterior.draws
    if isinstance(stored, Fit):
        return told
    told = _with_labels(told, fit.model, stored.by)
    rows = sum(entry.rows for entry in stored.entries.values())
    return _of_all(
        told, stored.seed, len(stored.entries), rows, stored.parameters, stored.dropped_rows
    )


def _of_all(
    one: Submission, seed: int, parts: int, rows: int, parameters: int, dropped: Sequence[int]
) -> Submission:
    steps = rows if one.size.steps else None
    size = Size(rows=rows, steps=steps, parameters=parameters, draws=one.size.draws, parts=parts)
    # Each part has responses of its own, and may have other levels.
    return one.model_copy(
        update={"seed": seed, "size": size, "dropped_rows": [*dropped], "responses": {}}
    )


def _predictors(model: Model) -> dict[str, float | str]:
    observed = {name for each in model.observations.values() for name in each.columns}
    return _first_values(model, (name for name in model.columns if name not in observed))


def _with_labels(one: Submission, part: Model, by: list[str]) -> Submission:
    """New rows find their part by its labels. Within a part those never change."""
    predictors = one.predictors | _first_values(part, by)
    variables = [name for name in one.variables if name not in by]
    return one.model_copy(update={"by": by, "predictors": predictors, "variables": variables})


def _first_values(model: Model, names: Iterable[str]) -> dict[str, float | str]:
    return {name: first for name in names for first in examples_of(model.table[name])[:1]}
