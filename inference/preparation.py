"""From a request to a checked model, and to the task that a worker is given."""

import secrets
from dataclasses import dataclass

from inference.language.parser import parse_statements
from inference.model.building.builder import build_model
from inference.model.building.missing import drop_incomplete, require_complete
from inference.model.building.outline import Outline
from inference.model.model import Model
from inference.model.table import Table
from schemas.fit import FitRequest, Recipe
from schemas.limits import UNLIMITED, Limits


@dataclass(frozen=True)
class Task:
    """All that a fit is made from."""

    recipe: Recipe
    data: bytes
    """A packed `Table`."""

    def model(self) -> Model:
        table = Table.from_bytes(self.data)
        outline = Outline(parse_statements(self.recipe.statements, UNLIMITED), table)
        return build_model(outline, table, self.recipe.levels, self.recipe.frozen)

    def to_bytes(self) -> bytes:
        return self.recipe.model_dump_json().encode() + b"\n" + self.data

    @classmethod
    def from_bytes(cls, packed: bytes) -> "Task":
        recipe, _, data = packed.partition(b"\n")
        return cls(Recipe.model_validate_json(recipe), data)


def prepare(request: FitRequest, table: Table, limits: Limits) -> tuple[Task, Model]:
    """Raises `InputError` for a model or data that cannot be fitted."""
    statements = request.model.statements
    outline = Outline(parse_statements(statements, limits), table)
    dropped: list[int] = []
    if request.missing == "drop":
        table, dropped = drop_incomplete(table, outline.columns)
    require_complete(table, outline.columns, ' Fill them in, or send "missing": "drop".')
    model = build_model(outline, table, request.levels, {})
    sampling = request.sampling
    limits.enforce(
        "max_stored_values", sampling.chains * sampling.draws * model.size, ("sampling",)
    )
    if sampling.seed is None:
        sampling = sampling.model_copy(update={"seed": secrets.randbits(31)})
    recipe = Recipe(
        statements=statements,
        sampling=sampling,
        levels=request.levels,
        frozen=dict(model.frozen),
        dropped_rows=dropped,
    )
    return Task(recipe, table.to_bytes()), model
