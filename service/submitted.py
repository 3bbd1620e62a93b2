"""What a job says of its model and data."""

from bayesd.inference.analysis.view.model import ModelView
from bayesd.inference.model.model import Model
from bayesd.inference.preparation import describe_responses
from bayesd.inference.tables.table import Table
from bayesd.inference.tables.timeline import Timeline
from bayesd.reading import describe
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
        size=Size(
            rows=rows,
            cases=None if cases == rows else cases,
            steps=Timeline.of(model.table).grid.size if view.has_history else None,
            parameters=model.size,
            draws=sampling.chains * sampling.draws,
        ),
    )


def _predictors(model: Model) -> dict[str, float | str]:
    observed = {name for each in model.observations.values() for name in each.columns}
    used = {name: model.table[name] for name in model.columns if name not in observed}
    described = describe(Table(used, dates="none"))  # What is text to the model stays text.
    return {each.name: each.examples[0] for each in described.columns if each.examples}
