"""What it means to set one predictor to a value in every row, for effects and for plots."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from inference.analysis.cases import Cases
from inference.analysis.expectation import trials_of
from inference.analysis.prediction.pooling import pooled_variables
from inference.arrays import Array
from inference.model.evaluator import from_data
from inference.model.graph import Codes, Node, walk
from inference.model.model import Model, Observation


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
    for node in walk(nodes, lambda each: each.operands if each.rows else ()):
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
