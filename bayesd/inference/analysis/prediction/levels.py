"""Reads a vector over levels at a level that it does not have.

A vector such as `mu + tau * z` is taken apart down to its variables, each of which is then given a
value from its population.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from bayesd.inference.analysis.prediction.groups import Groups, key_of
from bayesd.inference.analysis.view.expectation import mean_of
from bayesd.inference.graph import algebra
from bayesd.inference.graph.nodes import Across, Apply, Codes, Constant, Node, Parameter, walk
from bayesd.inference.graph.operations import ELEMENTWISE
from bayesd.inference.model.laws import Distribution, Law
from bayesd.inference.model.laws.numerical import mean_or_median
from bayesd.inference.model.model import Model, Variable
from bayesd.schemas.errors import InputError


class GroupSource(Protocol):
    """What is known of the groups that rows may be of."""

    groups: Groups
    any_level: bool

    @property
    def model(self) -> Model:
        """The model that reads the rows."""

    @property
    def pooled(self) -> set[str]:
        """The names of its group effects."""


class LevelReader(ABC):
    """Rewrites nodes by row, and gives each row's other level its entry of a vector."""

    def __init__(self, source: GroupSource) -> None:
        self._source = source
        self._lifted: dict[tuple[Node, tuple[str, ...]], Node] = {}

    @abstractmethod
    def __call__(self, output: Node) -> Node:
        """Returns the rewritten node."""

    @abstractmethod
    def _drawn(self, variable: Variable, codes: Codes) -> Node:
        """A variable's value in each row's new level."""

    def _unseen(self, codes: Codes, reason: str) -> InputError:
        name, choice = ":".join(key_of(codes)), self._source.groups.of(codes)
        return InputError(
            f"There can be no {choice} group of '{name}', as {reason}. Give each row's own "
            f"'{name}', with 'groups' as 'fitted'.",
            ("groups",),
        )

    def _at_new_level(self, vector: Node, codes: Codes) -> Node:
        """The entry that a vector over levels would have for each row's new level."""
        lifted, by = self._lifted, codes.columns

        def over_levels(node: Node) -> Sequence[Node]:
            passes = isinstance(node, Apply) and (node, by) not in lifted and _has_axis(node, codes)
            if not (passes and isinstance(node, Apply)):
                return ()
            return node.operands[1:] if self._is_related(node, codes) else _level_operands(node)

        for node in walk([vector], over_levels):
            if (node, by) not in lifted:
                lifted[node, by] = self._lift(node, codes)
        return lifted[vector, by]

    def _lift(self, node: Node, codes: Codes) -> Node:
        if node.rows:
            raise self._unseen(codes, "the model has no value for it")
        if not _has_axis(node, codes) or (
            isinstance(node, Constant) and (node.value == node.value[0]).all() and not node.factors
        ):
            return algebra.select(node, 0, -node.rank)
        if isinstance(node, Parameter):
            return self._from_population(self._source.model.variables[node.name], codes)
        if isinstance(node, Across) and node.at is not None and is_declared_by(codes):
            return self(node.operands[0])
        if not isinstance(node, Apply) or not (inner := _level_operands(node)):
            raise self._unseen(codes, "the model has no value for it")
        if self._is_related(node, codes):
            root, effects = node.operands
            assert isinstance(root, Constant)
            gain = np.sqrt(np.square(root.value).sum(axis=1).mean())
            return algebra.apply("*", gain, self._lifted[effects, codes.columns])
        operands = [self._lifted[operand, codes.columns] for operand in inner]
        if node.operation == "reshape":
            return operands[0]
        operands += node.operands[len(inner) :]
        return algebra.operate(node.operation, operands, node.shape[1:], **node.options)

    def _is_related(self, node: Apply, codes: Codes) -> bool:
        """Whether a known matrix mixes centred effects, and the rows are of no level of it.

        They are then related to none, and have the mean of its variances.
        """
        match node.operands:
            case (Constant(shape=(_, _)), Parameter(name) as effects) if node.operation == "dot":
                law = self._source.model.variables[name].prior_by_row
                centre = (
                    law and law.traits.location_scale and not law.traits.of_log and law.nodes[-2]
                )
                is_centred = isinstance(centre, Constant) and not centre.value.any()
                is_own = effects.factors.get(-effects.rank) == codes.factor
                return is_centred and is_own and self._source.groups.of(codes) != "fitted"
        return False

    def _from_population(self, variable: Variable, codes: Codes) -> Node:
        if variable.prior_by_row is None or not variable.prior.proper:
            raise self._unseen(codes, f"'{variable.name}' has no population to draw it from")
        if variable.name not in self._source.pooled and not self._source.any_level:
            raise self._unseen(codes, f"'{variable.name}' is a fixed effect, with no population")
        if self._source.groups.of(codes) != "typical":
            return self._drawn(variable, codes)
        if variable.discrete or variable.ordered:
            raise self._unseen(codes, f"'{variable.name}' is discrete or ordered, unlike its mean")
        law = self._prior(variable, codes)
        may_lack_mean = isinstance(law, Distribution) and not (
            law.traits.scale_mixture or law.event
        )
        centre = mean_or_median(law) if may_lack_mean else mean_of(law, None)
        return algebra.broadcast(centre, variable.node.shape[1:])

    def _prior(self, variable: Variable, codes: Codes) -> Law:
        """The population of each row's new level."""

        def argument(node: Node, _: int) -> Node:
            over_levels = not node.rows and node.factors.get(-node.rank) == codes.factor
            if node.rows and not is_declared_by(codes):
                raise self._unseen(codes, f"the prior of '{variable.name}' needs its own row")
            return self._at_new_level(node, codes) if over_levels else self(node)

        assert variable.prior_by_row is not None
        return variable.prior_by_row.changed(argument)


def is_declared_by(codes: Codes) -> bool:
    """Whether a level's own row is the one at hand; it is not for `attack[away]`."""
    return codes.factor.name == "_".join(key_of(codes))


def _has_axis(node: Node, codes: Codes) -> bool:
    """Whether its first axis runs over the levels, rather than being broadcast over them."""
    if len(codes.factor.levels) > 1:
        return node.shape[0] > 1
    return not isinstance(node, Apply) or node.operation != "expand" or bool(node.factors)


def _level_operands(node: Apply) -> Sequence[Node]:
    """The operands that share its first axis; none if it mixes the entries of that axis."""
    first, operation, options = node.operands[0], node.operation, node.options
    if operation in ELEMENTWISE or (operation == "reshape" and first.shape == node.shape):
        return node.operands
    if operation == "dot":
        return [first] if first.rank > 1 else []
    rank = node.rank if operation in ("expand", "stack") else first.rank
    axes = options.get("axes", [options.get("axis", -1)])
    along_later_axes = operation not in ("gather", "reshape") and min(axes) > -rank
    return node.operands if along_later_axes else []
