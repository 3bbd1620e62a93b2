"""The weights of a response's rows: frequencies, or shares of a sample."""

from collections.abc import Iterator, Mapping

import numpy as np

from bayesd.inference.arrays import Array
from bayesd.inference.graph.algebra import apply
from bayesd.inference.graph.evaluator import from_data
from bayesd.inference.graph.nodes import Apply, GraphError, Node, parameters_of, walk_rows
from bayesd.inference.language.syntax import Expression
from bayesd.inference.model.building.arguments import split_options
from bayesd.inference.model.building.expressions import Translator
from bayesd.inference.model.building.outline import Definition, Outline
from bayesd.inference.model.model import Model, Observation
from bayesd.inference.tables.names import spell
from bayesd.schemas.errors import InputError

OPTIONS = ("weights", "scale_weights")
# Fractional weights whose mean is larger than this stand for a population, and not for rows.
_LARGEST_MEAN = 3
_LARGE_FREQUENCY = 10


def weights_of(
    options: Mapping[str, Expression], translator: Translator
) -> tuple[Node | None, bool]:
    """Returns a response's weights, if it has any, and whether they are frequencies.

    They are scaled so that the positive ones have a mean of 1, if that is asked for. Raises
    `GraphError` unless they are one number for each row, from the data alone.
    """
    if "weights" not in options:
        if "scale_weights" in options:
            raise GraphError("scale_weights= goes with weights=.")
        return None, False
    weights = translator.node(options["weights"])
    if weights.varies or weights.rank:
        raise GraphError("weights must be one number for each row, from the data alone.")
    cells = translator.scope.cells(weights)
    if "scale_weights" in options and translator.integer(options["scale_weights"]):
        return apply("/", weights, cells[cells > 0].mean() if cells.max() > 0 else 1), False
    return weights, bool((np.abs(cells - np.round(cells)) < 1e-9 * np.maximum(cells, 1)).all())


def _weighted(model: Model, outline: Outline) -> Iterator[tuple[Definition, Array, bool]]:
    """Each response with weights, those weights, and whether the user has said how to take them."""
    for definition in (d for d in outline.definitions if d.role == "observation"):
        observation = model.observations.get(definition.name)
        if observation and observation.weights:
            cells = np.broadcast_to(observation.weights_in(model.table), observation.rows)
            stated = "scale_weights" in split_options(definition.statement.right, OPTIONS)[1]
            yield definition, cells, stated


def _is_survey(observation: Observation, cells: Array, stated: bool) -> bool:
    is_large = cells.sum() > _LARGEST_MEAN * np.count_nonzero(cells)
    return bool(is_large and not stated and not observation.frequencies)


def large_frequencies(model: Model, outline: Outline) -> dict[str, Array]:
    """Returns, by response, the whole weights that are mostly large and were not declared."""
    return {
        definition.name: cells
        for definition, cells, stated in _weighted(model, outline)
        if model.observations[definition.name].frequencies and not stated
        if np.median(cells) > _LARGE_FREQUENCY
    }


def scaled_surveys(model: Model, outline: Outline) -> dict[str, str]:
    """Returns each statement whose weights look like a survey's, and its form that scales them."""
    found = {}
    for definition, cells, stated in _weighted(model, outline):
        if _is_survey(model.observations[definition.name], cells, stated):
            text, end = definition.statement.source.text, definition.statement.right.end - 1
            found[text] = f"{text[:end].rstrip(', ')}, scale_weights=true{text[end:]}"
    return found


def _meets_every_row(model: Model, observation: Observation, counted: Array) -> bool:
    """Whether the noise has one free scale, and no two rows share some effect in the mean."""
    arguments = {each.name: each.node for each in observation.law.inputs()}
    mean, noise = arguments.get("mu"), arguments.get("sigma")
    if not (mean and noise and noise.varies) or noise.rows or observation.law.support.discrete:
        return False
    for node in walk_rows([mean]):
        if isinstance(node, Apply) and node.operation == "gather" and node.rows:
            effects, places = node.operands
            most = max((model.variables[n].node.size for n in parameters_of(effects)), default=0)
            if most >= counted.sum() and not (effects.rows or places.varies or places.rank):
                codes = from_data(places, model.table)[counted]
                if len(np.unique(codes)) == len(codes):
                    return True
    return False


def require_plain_meaning(model: Model, outline: Outline, *, in_formula: bool) -> None:
    """Raises `InputError` for weights that are all zero, or cannot be frequencies as they stand."""
    for definition, cells, stated in _weighted(model, outline):
        total, rows, name = cells.sum(), np.count_nonzero(cells), spell(definition.name)
        if not rows:
            raise InputError(f"All weights of {name} are zero, so no row would count.", ("data",))
        observation = model.observations[definition.name]
        option = "add scale={} inside weights(...)" if in_formula else "add scale_weights={}"
        if total > rows + 1 / 2 and not stated and _meets_every_row(model, observation, cells > 0):
            raise InputError(
                f"The mean of {name} has an effect for each row, so it can meet every row exactly. "
                "A weight above 1 counts as copies of a row, which would show that there is no "
                "noise, so there is no posterior. If a row is the mean of w values, drop the "
                "weights and divide sigma by sqrt(w), as in sigma ~ offset(-log(w) / 2). For "
                f"survey weights, {option.format('true')}.",
                ("model",),
            )
        if _is_survey(observation, cells, stated):
            raise InputError(
                f"The weights of {name} are fractional, and add up to {total:,.0f} in {rows:,} "
                f"rows, as survey weights do. As they stand they would count as {total:,.0f} "
                "observations, and make every interval too narrow. To scale them to a mean of 1, "
                f"{option.format('true')}; to keep them as they are, {option.format('false')}.",
                ("model",),
            )
