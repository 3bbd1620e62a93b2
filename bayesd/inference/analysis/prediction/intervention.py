"""What it means to set one predictor to a value in every row, for effects and for plots."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayesd.inference.analysis.cases import Cases
from bayesd.inference.analysis.expectation import trials_of
from bayesd.inference.analysis.prediction.binding import Binding
from bayesd.inference.analysis.row_inputs import row_inputs
from bayesd.inference.arrays import Array
from bayesd.inference.graph.evaluator import from_data
from bayesd.inference.graph.nodes import Codes, Node, columns_of, parameters_of, walk_rows
from bayesd.inference.model.building.missing import require_complete
from bayesd.inference.model.model import Model, Observation
from bayesd.inference.structure.group_effects import pooled_variables
from bayesd.schemas.errors import InputError, listing
from bayesd.schemas.results import Caution


def own_name(variable: str) -> str:
    """Under this name the rows keep their own values of it. No column ends in a space."""
    return f"{variable} "


def holding_groups(model: Model, nodes: Sequence[Node], variable: str) -> list[Node]:
    """The nodes, in which a row stays in its own group where the variable only helps to name it.

    With subjects numbered within each arm, `(1|arm:subject)` under another arm is another person.
    """
    pooled = [each.node.factors[-each.node.rank] for each in pooled_variables(model)]
    compound = {id(factor) for factor in pooled if factor.width > 1}
    new: dict[Node, Node] = {}
    for node in walk_rows(nodes):
        new[node] = node
        if isinstance(node, Codes) and id(node.factor) in compound and variable in node.columns:
            columns = tuple(own_name(name) if name == variable else name for name in node.columns)
            new[node] = replace(node, columns=columns)
        elif (
            node.rows and (operands := tuple(map(new.__getitem__, node.operands))) != node.operands
        ):
            new[node] = replace(node, operands=operands)
    return [new[node] for node in nodes]


def fitted_weights(model: Model, observation: Observation) -> Array:
    """How much each fitted row counts in an average: its weight, times its trials."""
    trials = trials_of(observation)
    weights = Cases.of(observation, model.table).weights
    return np.asarray(weights * from_data(trials, model.table)) if trials else weights


def stated_weights(rows: Binding, observation: Observation) -> Array:
    """The weights of new rows, times their trials, as far as they hold those columns."""
    weights = np.ones(rows.length)
    for node in filter(None, (observation.weights, trials_of(observation))):
        if node.rows and all(name in rows.table for name in columns_of(node)):
            require_complete(rows.table, columns_of(node))
            weights = weights * from_data(rows(node), rows.table)
    if weights.min() < 0:
        place = rows.table.name_where(weights < 0)
        raise InputError(f"Weights and trials cannot be negative, as in {place}.", ("data",))
    return weights


def held_paths(model: Model, observation: Observation, variable: str) -> list[Caution]:
    """Where the variable also acts through a group's effect or another response."""
    laws = {
        name: model.variables[name].prior_by_row for name in parameters_of(*observation.law.nodes)
    }
    read = columns_of(*observation.law.nodes)
    laws |= {name: other.law for name, other in model.observations.items() if name in read}
    laws.pop(observation.name, None)
    held = [name for name, law in laws.items() if law and variable in columns_of(*law.nodes)]
    if not held:
        return []
    return [
        Caution(
            code="direct_effect",
            message=f"'{variable}' also acts on '{observation.name}' through {listing(held)}, "
            "which is held as it is. So this is only the direct effect.",
            remedy="For the total effect, add the paths with /query.",
        )
    ]


def held_interactions(
    nodes: Sequence[Node], variable: str, singled_out: Sequence[str]
) -> list[Caution]:
    """`(1|site) + (1|site:arm)` is a split plot, or an effect that differs from site to site.

    Their averages over all sites agree, but those of one site do not.
    """
    coded = [set(each.columns) for each in row_inputs(*nodes) if isinstance(each, Codes)]
    held = [own - {own_name(variable)} for own in coded if own_name(variable) in own]
    if not (crossed := [own for own in held if own in coded and own & {*singled_out}]):
        return []
    group = ":".join(sorted(crossed[0]))
    return [
        Caution(
            code="direct_effect",
            message=f"Each row keeps its own effect of {group}:{variable}, as in a split plot. So "
            f"what '{variable}' does is not allowed to differ by {group} here.",
            remedy=f"If it does differ, write (1 + {variable}|{group}) in the model, or set the "
            "combinations against each other with /predict or /query.",
        )
    ]
