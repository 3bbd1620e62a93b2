"""From a request to a checked model, and to the task that a worker is given."""

import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from bayesd.inference.formulas.defaults import with_priors
from bayesd.inference.formulas.formula import Formula
from bayesd.inference.graph.budget import allowance
from bayesd.inference.graph.evaluator import from_data
from bayesd.inference.intake import take_in
from bayesd.inference.language.parser import parse_statement, parse_statements
from bayesd.inference.language.syntax import Call, Source, Statement, as_name
from bayesd.inference.model.building.bases import outgrown
from bayesd.inference.model.building.builder import build_model
from bayesd.inference.model.building.imputations import numbered
from bayesd.inference.model.building.labels import settle_labels
from bayesd.inference.model.building.missing import Missing, complete_rows
from bayesd.inference.model.building.ordinals import require_ranks
from bayesd.inference.model.building.outline import Outline
from bayesd.inference.model.building.probing import require_sound_arguments
from bayesd.inference.model.building.timing import claims_of, timed
from bayesd.inference.model.building.weights import require_plain_meaning, scaled_surveys
from bayesd.inference.model.laws import Censored
from bayesd.inference.model.model import Model, Observation
from bayesd.inference.tables.conventions import CONVENTIONS, FORMAT
from bayesd.inference.tables.spelling import label_of
from bayesd.inference.tables.table import Table
from bayesd.schemas.errors import InputError
from bayesd.schemas.fit import FitRequest, Levels, Recipe, Response
from bayesd.schemas.limits import UNLIMITED, Limits


@dataclass(frozen=True)
class Task:
    """All that a fit is made from."""

    recipe: Recipe
    data: bytes | memoryview
    """A packed `Table`."""

    def model(self) -> Model:
        """Builds the task's model anew, from its statements and its table."""
        table = replace(Table.from_bytes(self.data), conventions=CONVENTIONS[self.recipe.format])
        outline = Outline(parse_statements(self.recipe.statements, UNLIMITED), table)
        recipe = self.recipe
        return build_model(outline, table, recipe.levels, recipe.frozen, recipe.dropped_rows)

    def to_bytes(self) -> bytes:
        """Returns its stored form: the recipe as one line of JSON, and then the packed table."""
        return b"\n".join([self.recipe.model_dump_json().encode(), self.data])

    @classmethod
    def from_bytes(cls, packed: bytes) -> "Task":
        """Reads what `to_bytes` gave. The task's data are a view of those bytes."""
        end = packed.index(b"\n")  # The data may be hundreds of megabytes, so they are not copied.
        return cls(Recipe.model_validate_json(packed[:end]), memoryview(packed)[end + 1 :])


class TakenIn(NamedTuple):
    """A request's model as it was written, and what `take_in` gives for it."""

    written: Formula | list[Statement]
    table: Table
    levels: Levels
    dropped: list[int]


def taken_in(request: FitRequest, table: Table, limits: Limits) -> TakenIn:
    """Parses a request's model, and settles the table for it. Raises `InputError` for either."""
    if texts := request.model.statements:
        statements = parse_statements(texts, limits)
        table = timed(table, request.time, request.series, claims_of(statements))
        outline = Outline(statements, table)
        return TakenIn(
            statements, *take_in(request, table, outline.complete_columns, outline.excused())
        )
    # Within a part these are constant, so `y ~ .` does not mean them.
    formula = Formula(request.model, [n for n in table.names if n not in request.by], limits)
    table = timed(table, request.time, request.series, formula.claims())
    used, excused = formula.columns(table), formula.true_values.excused(table)
    return TakenIn(formula, *take_in(request, table, used, excused, formula.idle_rows))


def prepare(
    request: FitRequest, table: Table, limits: Limits, codings: Mapping[str, int] | None = None
) -> tuple[Task, Model]:
    """Builds and checks a request's model, and returns it with the task for a worker.

    A seed is chosen if the request has none. `codings` are a formula's, if the rows are part of a
    larger table. Raises `InputError` for a model or data that cannot be fitted.
    """
    sampling = request.sampling
    if sampling.seed is None:
        sampling = sampling.model_copy(update={"seed": secrets.randbits(31)})
    defaults: list[str] = []
    frozen: dict[str, Any] = {}
    written, table, levels, dropped = taken_in(request, table, limits)
    if not isinstance(written, Formula):
        texts, statements = request.model.statements or [], written
    else:
        script = written.expand(table, levels, codings or {})
        texts, defaults = script.statements, list(script.defaults)
        sources = (Source(text, ("model", "formula"), "the formula's statement") for text in texts)
        statements = [parse_statement(source, limits) for source in sources]
        # What it has learnt from the columns need not be learnt again.
        calls = {
            s.source.quote(p) for s in statements for p in s.right.walk() if isinstance(p, Call)
        }
        frozen = {
            k: v for k, v in script.scope.frozen.items() if k in calls and isinstance(v, dict)
        }
    recipe = Recipe(
        statements=texts,
        formula=request.model if request.model.formula else None,
        defaults=defaults,
        sampling=sampling,
        levels=levels,
        frozen=frozen,
        dropped_rows=dropped,
        format=FORMAT,
    )
    task, model = _bind(recipe, statements, table, limits, request.missing)
    if unranked := {
        n: levels[n] for n in levels if n not in request.levels and table[n].is_nominal
    }:
        parts = (part for statement in statements for part in statement.right.walk())
        steps = (part for part in parts if isinstance(part, Call) and part.function == "steps")
        graded = (name.name for call in steps for name in map(as_name, call.children()) if name)
        require_ranks(model, graded, unranked)
    if any(observation.weights for observation in model.observations.values()):
        outline = Outline(statements, model.table)
        if sampling.method == "bootstrap" and (scaled := scaled_surveys(model, outline)):
            recipe = recipe.model_copy(update={"statements": [scaled.get(t, t) for t in texts]})
            statements = parse_statements(recipe.statements, UNLIMITED)
            task, model = _bind(recipe, statements, table, limits, request.missing)
            outline = Outline(statements, model.table)
        require_plain_meaning(model, outline, in_formula=bool(recipe.formula))
    return task, model


def prepare_again(recipe: Recipe, table: Table, limits: Limits) -> tuple[Task, Model]:
    """Returns the task and model of a stored recipe on other rows. Raises as `prepare` does.

    It keeps its statements, the user's priors, and the frozen values that its density uses, but
    for the knots of a formula's spline that the rows have outgrown. New groups are added, and
    default priors are derived again. A formula in time is expanded anew if the rows give a season
    other harmonics, or a trend other changes.
    """
    table, levels = replace(table, conventions=CONVENTIONS[recipe.format]), {}
    for name in filter(table.__contains__, recipe.levels):
        listed = recipe.levels[name]
        new = {*table[name].held} - set(map(label_of, listed))
        levels[name] = [*listed, *sorted(new, key=table.conventions.sort_key)]
    frozen = Outline(parse_statements(recipe.statements, UNLIMITED), table).in_force(recipe.frozen)
    recipe = recipe.model_copy(update={"levels": levels, "frozen": frozen, "dropped_rows": []})
    if recipe.formula:
        # A formula that was stored under other rules may be refused. Its priors are still checked.
        with suppress(InputError):
            formula = Formula(recipe.formula, table.names, limits)
            lasting = {text: own for text, own in frozen.items() if not text.startswith("season(")}
            script = formula.expand(table, levels, lasting)
            recipe = recipe.model_copy(update={"defaults": list(script.defaults)})
            may_grow = table.time or len(lasting) < len(frozen)
            if may_grow and _shapes(script.statements) != _shapes(recipe.statements):
                frozen = lasting
                recipe = recipe.model_copy(
                    update={"statements": script.statements, "frozen": frozen}
                )
            else:
                recipe = with_priors(recipe, script.defaults)
    statements = parse_statements(recipe.statements, UNLIMITED)
    task, model = _bind(recipe, statements, table, limits, "error")
    if recipe.formula and (thawed := outgrown(model)):
        frozen = {text: value for text, value in frozen.items() if text not in thawed}
        return prepare_again(recipe.model_copy(update={"frozen": frozen}), table, limits)
    return task, model


def _shapes(texts: Sequence[str]) -> list[str]:
    """The shapes and labels that the statements give their parameters."""
    return sorted(
        statement.source.quote(value)
        for statement in parse_statements(texts, UNLIMITED)
        if isinstance(statement.right, Call)
        for key, value in statement.right.keywords
        if key in ("shape", "labels")
    )


def _bind(
    recipe: Recipe, statements: Sequence[Statement], table: Table, limits: Limits, missing: Missing
) -> tuple[Task, Model]:
    outline = Outline(statements, table)
    table, dropped = complete_rows(table, outline.complete_columns, missing, outline.excused())
    dropped = recipe.dropped_rows + dropped
    with allowance(table):
        model = build_model(outline, table, recipe.levels, recipe.frozen, dropped)
        require_sound_arguments(model, outline)
    if quoted := settle_labels(model, recipe.levels):
        table = replace(table, columns={**table.columns, **quoted})
        model = replace(model, table=numbered(table, outline.inferring, dropped))
    draws = recipe.sampling.chains * recipe.sampling.draws
    limits.enforce("max_stored_values", draws * model.size, ("sampling",))
    found = {"frozen": dict(model.frozen), "dropped_rows": dropped}
    # A fit's rows are known by their numbers, as the file is no longer at hand.
    return Task(recipe.model_copy(update=found), replace(table, lines=None).to_bytes()), model


def describe_responses(model: Model) -> dict[str, Response]:
    """Returns, by name, each response's count of rows, censored rows and levels."""
    marginals = (each for whole in model.responses.values() for each in whole.marginals())
    return {each.name: _describe(each, model.table) for each in marginals}


def _describe(observation: Observation, table: Table) -> Response:
    law, response = observation.law, Response(rows=observation.rows)
    if isinstance(law, Censored):
        censored = from_data(law.count(), table)
        response.censored = int(censored.sum()) * observation.rows // len(censored)
    kind = law.traits.categories
    if observation.categories:
        response.levels = list(observation.categories.labels)
    elif kind == "binary":
        response.levels = ["false", "true"] if table[observation.name].is_boolean else ["0", "1"]
    if response.levels and kind in ("binary", "nominal"):
        response.reference = response.levels[0]
        response.success = response.levels[1] if kind == "binary" else None
    return response
